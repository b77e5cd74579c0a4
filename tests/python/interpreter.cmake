# Chooses the interpreter that tests run, and defines baton_add_python_test.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(test_interpreter "${Python_EXECUTABLE}")

# A sanitized module needs the sanitizer in its program. Preloading it would reach every program
# that a test starts, so the interpreter is linked anew, in a venv with the original's packages.
if(BATON_SANITIZE)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Embed)
  set(venv "${CMAKE_CURRENT_BINARY_DIR}/sanitized_venv")
  set(test_interpreter "${venv}/bin/python")

  add_executable(sanitized_python "${CMAKE_CURRENT_LIST_DIR}/interpreter.cpp")
  baton_configure(sanitized_python)
  target_link_libraries(sanitized_python PRIVATE Python::Python)
  # The sanitizer looks for the C++ runtime's `throw` when the program starts.
  target_link_options(sanitized_python PRIVATE "LINKER:--no-as-needed")
  set_target_properties(sanitized_python PROPERTIES
    OUTPUT_NAME python RUNTIME_OUTPUT_DIRECTORY "${venv}/bin")

  file(REAL_PATH "${Python_EXECUTABLE}" original)
  cmake_path(GET original PARENT_PATH home)
  file(WRITE "${venv}/pyvenv.cfg" "home = ${home}\ninclude-system-site-packages = false\n")
  set(library "${venv}/lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}")
  file(MAKE_DIRECTORY "${library}")
  file(CREATE_LINK "${Python_SITEARCH}" "${library}/site-packages" SYMBOLIC)
endif()

# Declares a test that runs Python with the arguments that follow, and this build's package.
function(baton_add_python_test name)
  add_test(NAME ${name} COMMAND "${test_interpreter}" ${ARGN})
  # Many containers turn bytecode off, and each child would then compile all that it imports.
  set(environment "PYTHONPATH=${PROJECT_BINARY_DIR}/python" PYTHONDONTWRITEBYTECODE=
    "PYTHONPYCACHEPREFIX=${PROJECT_SOURCE_DIR}/build/cache/bytecode")
  # NumPy's threads would spin for a twentieth of a second in each process that imports it.
  list(APPEND environment OPENBLAS_THREAD_TIMEOUT=4)
  set_tests_properties(${name} PROPERTIES LABELS python ENVIRONMENT "${environment}")
endfunction()
