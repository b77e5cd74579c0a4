if(NOT TARGET baton_python)
  return()
endif()

add_subdirectory(programs)

# One test a file, because each starts an interpreter, and may import PyTorch.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
if(BATON_SANITIZE)
  # Each of its many processes imports PyTorch, and other files reach the native code beneath it.
  list(FILTER files EXCLUDE REGEX "data_parallel|impala|multiprocessing_torch")
  # Its interpreter is not linked with the sanitizers.
  list(FILTER files EXCLUDE REGEX "test_conda")
endif()
foreach(file IN LISTS files)
  cmake_path(GET file STEM stem)
  string(REGEX REPLACE "^test_" "Python." test "${stem}")
  # Hypothesis works without its plugin, which would import it for every file.
  baton_add_python_test(${test} -m pytest --quiet --disable-plugin-autoload "${file}")
  # pytest's status when the whole file is skipped.
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 5)
  if(stem MATCHES "_gpu$")
    set_tests_properties(${test} PROPERTIES ENVIRONMENT_MODIFICATION "${BATON_ON_SIMULATOR}")
  endif()
  if(BATON_SANITIZE AND stem MATCHES "_(dlpack|paddle)$")
    # PaddlePaddle frees an array with `delete` as it exits. And it loads its math library by a
    # search path that the sanitizer's `dlopen` does not follow.
    set(for_paddle "ASAN_OPTIONS=path_list_append:alloc_dealloc_mismatch=0"
      "LD_LIBRARY_PATH=path_list_append:${Python_SITEARCH}/paddle/libs")
    set_tests_properties(${test} PROPERTIES ENVIRONMENT_MODIFICATION "${for_paddle}")
  endif()
  if(NOT DEFINED ENV{BATON_SOAK})
    set_tests_properties(${test} PROPERTIES TIMEOUT 400)
  endif()
endforeach()
