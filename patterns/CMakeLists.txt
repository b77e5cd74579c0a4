baton_add_library(patterns
  src/nesting.cpp

  src/batching/cutting.cpp
  src/batching/dealing.cpp
  src/batching/joining.cpp
  src/batching/padding.cpp
  src/batching/queue.cpp
  src/batching/stacking.cpp
  src/batching/varying.cpp

  src/collectives/backend.cpp
  src/collectives/file_store.cpp
  src/collectives/fold.cpp
  src/collectives/fold_vectors.cpp
  src/collectives/group.cpp
  src/collectives/launchers.cpp
  src/collectives/link_control_plane.cpp
  src/collectives/lockstep.cpp
  src/collectives/meeting.cpp
  src/collectives/member.cpp
  src/collectives/nccl_backend.cpp
  src/collectives/request.cpp
  src/collectives/runner.cpp
  src/collectives/shared_memory_backend.cpp
  src/collectives/sparse_sum.cpp
  src/collectives/staging.cpp
  src/collectives/tcp_connection.cpp
  src/collectives/tcp_control_plane.cpp
  src/collectives/tcp_store.cpp

  src/replay/appending.cpp
  src/replay/byte_bound.cpp
  src/replay/byte_queue.cpp
  src/replay/call.cpp
  src/replay/cbor.cpp
  src/replay/checksum.cpp
  src/replay/column_spec.cpp
  src/replay/columns.cpp
  src/replay/copy_threads.cpp
  src/replay/elements.cpp
  src/replay/episode_index.cpp
  src/replay/episode_records.cpp
  src/replay/episode_writer.cpp
  src/replay/file_blocks.cpp
  src/replay/file_form.cpp
  src/replay/file_items.cpp
  src/replay/first_record.cpp
  src/replay/fixed_column.cpp
  src/replay/leaves.cpp
  src/replay/loading.cpp
  src/replay/new_steps.cpp
  src/replay/options.cpp
  src/replay/packed_strings.cpp
  src/replay/path_claim.cpp
  src/replay/replay.cpp
  src/replay/retry.cpp
  src/replay/rows.cpp
  src/replay/saver.cpp
  src/replay/saves.cpp
  src/replay/snapshot.cpp
  src/replay/step_fields.cpp
  src/replay/streaming_copy.cpp
  src/replay/supervised_table.cpp
  src/replay/table.cpp
  src/replay/varying_column.cpp
  src/replay/varying_rows.cpp

  src/weights/checkpoint.cpp
  src/weights/server.cpp
  src/weights/ties.cpp
  src/weights/weights.cpp
)
target_link_libraries(baton_patterns PUBLIC baton::actors)

# Always optimised, and with no fused multiply-add, which would round otherwise on other processors.
set_source_files_properties(src/collectives/fold.cpp src/collectives/fold_vectors.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "-O2;-ffp-contract=off")
set_source_files_properties(src/replay/checksum.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2)
target_include_directories(baton_patterns SYSTEM PRIVATE ${libxxhash_INCLUDE_DIRS}
  "$<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>")

if(BATON_WITH_GLOO)
  target_sources(baton_patterns PRIVATE src/collectives/gloo_backend.cpp)
  # A program that takes nothing from this library then loads neither Gloo nor what that needs.
  target_link_libraries(baton_patterns PRIVATE -Wl,--push-state,--as-needed gloo -Wl,--pop-state)
else()
  target_sources(baton_patterns PRIVATE src/collectives/without_gloo.cpp)
endif()
