add_test(NAME Project.IncludesFollowTheLayers
         COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/layering.sh" "${PROJECT_SOURCE_DIR}")

# Writes the nth ```cpp block of a page to <page>_<n>.cpp, and lists those files in `out`.
function(baton_extract_examples page out)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
  cmake_path(GET page STEM stem)
  file(READ "${page}" text)
  set(rest "\n${text}")
  set(files "")
  while(rest MATCHES "\n *```cpp\n(.*)")
    set(rest "${CMAKE_MATCH_1}")
    string(FIND "${rest}" "```" length)
    string(SUBSTRING "${rest}" 0 ${length} code)

    # So that the compiler's errors point into the page.
    string(FIND "${text}" "${rest}" start REVERSE)
    string(SUBSTRING "${text}" 0 ${start} before)
    string(REGEX REPLACE "[^\n]" "" newlines "${before}")
    string(LENGTH "\n${newlines}" line)

    list(LENGTH files count)
    math(EXPR number "${count} + 1")
    set(file "${CMAKE_CURRENT_BINARY_DIR}/${stem}_${number}.cpp")
    file(CONFIGURE OUTPUT "${file}" CONTENT "#line @line@ \"@page@\"\n@code@" @ONLY)
    list(APPEND files "${file}")
  endwhile()
  set(${out} "${files}" PARENT_SCOPE)
endfunction()

# Every example in the documentation is a whole program, which must exit with 0.
file(GLOB pages CONFIGURE_DEPENDS
  "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page IN LISTS pages)
  baton_extract_examples("${page}" examples)
  foreach(example IN LISTS examples)
    cmake_path(GET example STEM name)
    add_executable(docs_${name} "${example}")
    baton_configure(docs_${name})
    target_compile_options(docs_${name} PRIVATE -O0)
    target_link_libraries(docs_${name} PRIVATE baton::baton baton::testing)
    # Supplies `main` to an example that is a test.
    target_link_libraries(docs_${name} PRIVATE GTest::gtest_main)
    add_test(NAME Docs.ExampleRuns/${name} COMMAND docs_${name})
  endforeach()
endforeach()

# A user's project has no sanitizer to share with these libraries.
if(BATON_SANITIZE)
  return()
endif()

set(use_baton "${CMAKE_CURRENT_SOURCE_DIR}/use_baton.sh")
set(user_options
  -G "${CMAKE_GENERATOR}" "-DEXAMPLE=${CMAKE_CURRENT_BINARY_DIR}/README_1.cpp"
  "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}" "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
  "-DCMAKE_BUILD_TYPE=${CMAKE_BUILD_TYPE}")

if(BATON_INSTALL)
  add_test(NAME Project.ReadmeExampleRunsAgainstAnInstall
           COMMAND "${use_baton}" installed "${PROJECT_BINARY_DIR}" ${user_options}
                   -DBATON_COMPONENTS=testing)
endif()

add_test(NAME Project.ReadmeExampleRunsWithFetchContent
         COMMAND "${use_baton}" fetched "${PROJECT_BINARY_DIR}" ${user_options}
                 "-DBATON_WERROR=${BATON_WERROR}")
set_tests_properties(Project.ReadmeExampleRunsWithFetchContent PROPERTIES PROCESSORS 2 TIMEOUT 900)
