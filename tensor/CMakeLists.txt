baton_add_library(tensor
  src/dlpack.cpp
  src/error.cpp
  src/gather.cpp
  src/heap_pool.cpp
  src/layout.cpp
  src/layout_views.cpp
  src/to_string.cpp
  src/sparse_tensor.cpp
  src/tensor.cpp
  src/text.cpp)
target_link_libraries(baton_tensor PUBLIC tl::expected PRIVATE $<BUILD_INTERFACE:dlpack::dlpack>)
