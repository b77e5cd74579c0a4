find_package(CLI11 REQUIRED)

add_executable(baton_pipeline main.cpp report.cpp settings.cpp)
baton_configure(baton_pipeline)
target_link_libraries(baton_pipeline PRIVATE baton::baton CLI11::CLI11 fmt::fmt)
