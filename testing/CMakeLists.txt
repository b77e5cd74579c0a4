baton_add_library(testing
  src/checked_node.cpp
  src/code_address.cpp
  src/coordinator.cpp
  src/manual_node.cpp
  src/rank_socket.cpp
  src/rank_workers.cpp
  src/ranks.cpp
  src/resources.cpp
  src/serve_rank.cpp
  src/stacks.cpp
  src/testing.cpp)
target_link_libraries(baton_testing PUBLIC baton::actors GTest::gtest PRIVATE PkgConfig::libdw)
