baton_add_library(gpu
  src/broadcast_reduce.cpp
  src/communicator.cpp
  src/completions.cpp
  src/copy.cpp
  src/device.cpp
  src/driver.cpp
  src/event.cpp
  src/foreign.cpp
  src/gpu_heap.cpp
  src/ipc.cpp
  src/launch.cpp
  src/memory_ticket.cpp
  src/scatter_gather.cpp
  src/scratch.cpp
  src/segment.cpp
  src/sparse.cpp
  src/stream.cpp
  src/walk.cpp)
target_link_libraries(baton_gpu PUBLIC baton::tensor Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
baton_embed_kernels(baton_gpu baton_strided_kernels src/strided_kernels.cu)
