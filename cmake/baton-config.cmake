# find_package(baton [COMPONENTS testing]) gives baton::baton, and baton::testing if asked.
include(CMakeFindDependencyMacro)

# The libraries are static, so their users link even their private dependencies.
find_dependency(Threads)
find_dependency(fmt)
find_dependency(OpenSSL 3)
find_dependency(tl-expected)
# Debian's package fails when it is found twice, and probes for libatomic in a way that needs C.
if(NOT TARGET CapnProto::capnp)
  set(FOUND_LIBATOMIC TRUE)
  find_dependency(CapnProto)
endif()
list(PREPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")
find_dependency(CAF MODULE)
list(POP_FRONT CMAKE_MODULE_PATH)

include("${CMAKE_CURRENT_LIST_DIR}/baton-targets.cmake")

get_target_property(baton_patterns_needs baton::patterns INTERFACE_LINK_LIBRARIES)
if(baton_patterns_needs MATCHES "LINK_ONLY:gloo")
  find_dependency(Gloo)
endif()

if("testing" IN_LIST baton_FIND_COMPONENTS
   AND EXISTS "${CMAKE_CURRENT_LIST_DIR}/baton-testing-targets.cmake")
  find_package(GTest QUIET)
  find_package(PkgConfig QUIET)
  pkg_check_modules(libdw QUIET IMPORTED_TARGET libdw)
  if(GTest_FOUND AND libdw_FOUND)
    include("${CMAKE_CURRENT_LIST_DIR}/baton-testing-targets.cmake")
    set(baton_testing_FOUND TRUE)
  endif()
endif()

foreach(baton_component IN LISTS baton_FIND_COMPONENTS)
  if(baton_FIND_REQUIRED_${baton_component} AND NOT baton_${baton_component}_FOUND)
    set(baton_FOUND FALSE)
    string(CONCAT baton_NOT_FOUND_MESSAGE
      "The component '${baton_component}' is missing. The only one is 'testing', which needs "
      "GoogleTest, pkg-config, libdw, and Baton built with -DBATON_BUILD_TESTING_LIBRARY=ON.")
  endif()
endforeach()
