# A user's project. It gets Baton from the repository BATON_URL if that is set, and else from where
# it was installed.
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)

if(BATON_URL)
  include(FetchContent)
  FetchContent_Declare(baton GIT_REPOSITORY "${BATON_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(baton)

  foreach(unwanted IN ITEMS tests examples bench testing)
    if(EXISTS "${baton_BINARY_DIR}/${unwanted}")
      message(FATAL_ERROR "Baton builds its ${unwanted}/ inside a user's project")
    endif()
  endforeach()
else()
  find_package(baton 0.1 REQUIRED)
  find_package(baton REQUIRED COMPONENTS ${BATON_COMPONENTS})
endif()

add_executable(example "${EXAMPLE}")
target_link_libraries(example PRIVATE baton::baton)
foreach(component IN LISTS BATON_COMPONENTS)
  target_link_libraries(example PRIVATE baton::${component})
endforeach()
