baton_add_library(testing
  src/checked_node.cpp
  src/resources.cpp
  src/testing.cpp)
target_link_libraries(baton_testing PUBLIC baton::actors GTest::gtest)
