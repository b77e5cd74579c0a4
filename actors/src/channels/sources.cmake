target_sources(baton_actors PRIVATE
  src/channels/cursor.cpp
  src/channels/ends.cpp
  src/channels/history.cpp
  src/channels/hub.cpp
  src/channels/queue.cpp
  src/channels/reading.cpp)
