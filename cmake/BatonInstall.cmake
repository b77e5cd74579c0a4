# Installs the libraries as the CMake package `baton`, with baton::testing as its component
# `testing`.
include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/baton")

function(baton_install_libraries export)
  install(TARGETS ${ARGN} EXPORT ${export})
  install(EXPORT ${export} NAMESPACE baton:: DESTINATION "${package_dir}")
  foreach(library IN LISTS ARGN)
    get_target_property(folder ${library} SOURCE_DIR)
    if(EXISTS "${folder}/include")
      install(DIRECTORY "${folder}/include/" TYPE INCLUDE)
    endif()
  endforeach()
endfunction()

get_target_property(libraries baton_libraries MANUALLY_ADDED_DEPENDENCIES)
list(REMOVE_ITEM libraries baton_testing)
baton_install_libraries(baton-targets baton ${libraries})
if(TARGET baton_testing)
  baton_install_libraries(baton-testing-targets baton_testing)
endif()

write_basic_package_version_file(baton-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/baton-config.cmake cmake/FindCAF.cmake
              "${PROJECT_BINARY_DIR}/baton-config-version.cmake"
        DESTINATION "${package_dir}")
