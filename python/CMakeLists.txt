# The target `baton_python` leaves an importable package in <build>/python/baton.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(baton_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN baton
  src/actor.cpp
  src/batching.cpp
  src/channels.cpp
  src/copied_pages.cpp
  src/discovery.cpp
  src/errors.cpp
  src/forks.cpp
  src/future.cpp
  src/gil.cpp
  src/group.cpp
  src/log.cpp
  src/module.cpp
  src/multiprocessing/bind.cpp
  src/multiprocessing/handles.cpp
  src/multiprocessing/locks/bind.cpp
  src/multiprocessing/locks/process_mark.cpp
  src/multiprocessing/locks/sleepers.cpp
  src/multiprocessing/ticket_server.cpp
  src/named_references.cpp
  src/node.cpp
  src/payload.cpp
  src/payload_arrays.cpp
  src/payload_decode.cpp
  src/payload_encode.cpp
  src/payload_forms.cpp
  src/payload_incoming.cpp
  src/payload_repeats.cpp
  src/payload_table.cpp
  src/tensor_dlpack.cpp
  src/tensor_gpu.cpp
  src/tensor_holding.cpp
  src/tensor_numpy.cpp
  src/tensor_snapshot.cpp
  src/tensor_torch.cpp
  src/tensor_torch_files.cpp
  src/tensor_view.cpp
  src/tensor_window.cpp
  src/pipeline.cpp
  src/references.cpp
  src/replay.cpp
  src/sending.cpp
  src/signal_wakeup.cpp
  src/spawning.cpp
  src/supervisor.cpp
  src/termination.cpp
  src/waits.cpp
  src/weights.cpp
)
baton_configure(baton_python)
target_compile_definitions(baton_python PRIVATE BATON_VERSION="${PROJECT_VERSION}")
target_link_libraries(baton_python PRIVATE baton::baton baton::gpu fmt::fmt)
# Another extension in the process may have a Baton of its own.
target_link_options(baton_python PRIVATE "LINKER:--exclude-libs,ALL")

set(package "${CMAKE_CURRENT_BINARY_DIR}/baton")
set_target_properties(baton_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}")

# A wheel takes the module from here, and the rest from baton/.
if(SKBUILD)
  install(TARGETS baton_python LIBRARY DESTINATION baton COMPONENT python)
  set_target_properties(baton_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

# Links, so that an edit to a Python file needs no build.
file(MAKE_DIRECTORY "${package}")
file(GLOB entries CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/baton" "baton/*")
list(REMOVE_ITEM entries __pycache__)
if(TARGET baton_cli)
  file(CREATE_LINK "${PROJECT_BINARY_DIR}/cli" "${package}/_bin" SYMBOLIC)
endif()
foreach(entry IN LISTS entries)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/baton/${entry}" "${package}/${entry}" SYMBOLIC)
endforeach()
