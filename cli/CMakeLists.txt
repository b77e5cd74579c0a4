# Apart, so that it is optimised: a recording has a million events.
add_library(baton_timeline OBJECT src/lanes.cpp src/perfetto.cpp src/timeline.cpp)
baton_configure(baton_timeline)
target_link_libraries(baton_timeline PRIVATE baton::actors fmt::fmt)

# The `baton` command.
add_executable(baton_cli
  src/attachment.cpp
  src/credentials.cpp
  src/deadlocks.cpp
  src/doctor.cpp
  src/endpoint.cpp
  src/format_json.cpp
  src/format_metrics.cpp
  src/format_text.cpp
  src/holdings.cpp
  src/machine_checks.cpp
  src/main.cpp
  src/methods.cpp
  src/metrics.cpp
  src/overview.cpp
  src/process.cpp
  src/ps.cpp
  src/recorder.cpp
  src/screen.cpp
  src/survey.cpp
  src/table.cpp
  src/top.cpp
  src/trace.cpp
)
baton_configure(baton_cli)
set_target_properties(baton_cli PROPERTIES OUTPUT_NAME baton INSTALL_RPATH_USE_LINK_PATH ON)
target_compile_definitions(baton_cli PRIVATE BATON_VERSION="${PROJECT_VERSION}")
# Optimising CLI11 takes longer than all the time that it would ever save.
target_compile_options(baton_cli PRIVATE -O0)
target_link_libraries(baton_cli PRIVATE
  baton_timeline baton::actors CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::cpp-httplib)

if(BATON_INSTALL)
  install(TARGETS baton_cli)
endif()

# Where the package's __main__.py finds it.
if(SKBUILD)
  install(TARGETS baton_cli RUNTIME DESTINATION baton/_bin COMPONENT python)
endif()
