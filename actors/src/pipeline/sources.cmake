target_sources(baton_actors PRIVATE
  src/pipeline/consumer.cpp
  src/pipeline/coordinator.cpp
  src/pipeline/coordinator_start.cpp
  src/pipeline/member.cpp
  src/pipeline/pipeline.cpp
  src/pipeline/producer.cpp
  src/pipeline/relay.cpp
  src/pipeline/window.cpp)
