# The target `baton_python` leaves an importable package in <build>/python/baton.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(baton_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN baton ${sources})
baton_configure(baton_python)
target_compile_definitions(baton_python PRIVATE BATON_VERSION="${PROJECT_VERSION}")
target_link_libraries(baton_python PRIVATE baton::baton baton::gpu fmt::fmt)
target_include_directories(baton_python SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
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
