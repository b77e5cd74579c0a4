find_package(iceoryx_posh REQUIRED)
find_program(IOX_ROUDI iox-roudi REQUIRED)

add_executable(baton_bench
  all_reduce.cpp
  batching.cpp
  chart.cpp
  crowd.cpp
  death.cpp
  footprint.cpp
  hosts.cpp
  iceoryx_peer.cpp
  in_process.cpp
  instructions.cpp
  json.cpp
  main.cpp
  messaging.cpp
  pools.cpp
  relaying.cpp
  replay.cpp
  report.cpp
  scale.cpp
  sizes.cpp
  steady_state.cpp
  streams.cpp
  waking.cpp
  watching.cpp
  weights.cpp
  work_queue.cpp)
baton_configure(baton_bench)
target_compile_definitions(baton_bench PRIVATE IOX_ROUDI="${IOX_ROUDI}")
target_compile_definitions(baton_bench PRIVATE BATON_COMMAND="$<TARGET_FILE:baton_cli>")
add_dependencies(baton_bench baton_cli)
target_link_libraries(baton_bench PRIVATE
  baton::baton CAF::core fmt::fmt iceoryx_posh::iceoryx_posh nlohmann_json::nlohmann_json)

add_subdirectory(callgrind)
add_dependencies(baton_bench counted_trips)
set(counted "${CMAKE_CURRENT_BINARY_DIR}/callgrind")
target_compile_definitions(baton_bench PRIVATE CALLGRIND_FOLDER="${counted}"
  COUNT_COMMAND="'${CMAKE_CURRENT_SOURCE_DIR}/callgrind/count.sh' '${counted}/counted_trips'")

# A program of its own, so that the other benchmarks do not load MPI.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
find_package(Gloo REQUIRED)
add_executable(all_reduce_ranks all_reduce_ranks.cpp)
baton_configure(all_reduce_ranks)
target_link_libraries(all_reduce_ranks PRIVATE baton::baton fmt::fmt gloo MPI::MPI_CXX)
add_dependencies(baton_bench all_reduce_ranks)
target_compile_definitions(baton_bench PRIVATE
  ALL_REDUCE_COMMAND="'${CMAKE_CURRENT_SOURCE_DIR}/all_reduce.sh' '$<TARGET_FILE:all_reduce_ranks>'")
