baton_add_library(tensor
  src/error.cpp)
target_link_libraries(baton_tensor PUBLIC tl::expected)
