target_sources(baton_actors PRIVATE
  src/supervision/overseer.cpp
  src/supervision/stand_in.cpp
  src/supervision/supervisor.cpp
  src/supervision/task_run.cpp
  src/supervision/ward.cpp)
