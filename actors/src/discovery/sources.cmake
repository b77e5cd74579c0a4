target_sources(baton_actors PRIVATE
  src/discovery/call.cpp
  src/discovery/directory.cpp
  src/discovery/export_handle.cpp
  src/discovery/offering.cpp
  src/discovery/porch.cpp
  src/discovery/seeking.cpp)
