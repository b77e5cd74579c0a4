if(NOT TARGET baton_cli)
  return()
endif()

baton_add_test(inspector
  SOURCES command.cpp main.cpp inspect_server_test.cpp ps_test.cpp
  LIBRARIES baton_test_support nlohmann_json::nlohmann_json
  PROPERTIES ENVIRONMENT_MODIFICATION "${BATON_ON_SIMULATOR}")
target_compile_definitions(inspector_test PRIVATE BATON_COMMAND="$<TARGET_FILE:baton_cli>")
add_dependencies(inspector_test baton_cli baton_gpu_simulator)
