# Finds what the libraries are built on. One error names all that is missing, because whoever runs
# `pip install` has seen no list.
find_package(Threads REQUIRED)

set(baton_missing "")
set(baton_missing_packages "")

# baton_find(DEBIAN_PACKAGES NAME [VERSION]). A macro, because a package may set variables.
macro(baton_find packages name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    string(JOIN " " baton_wanted ${name} ${ARGN})
    list(APPEND baton_missing "${baton_wanted}")
    string(APPEND baton_missing_packages " ${packages}")
  endif()
endmacro()

# The same for a library that has no CMake package. It gives the target PkgConfig::MODULE.
macro(baton_find_by_pkg_config package module)
  find_package(PkgConfig QUIET)
  pkg_check_modules(${module} QUIET IMPORTED_TARGET ${module})
  if(NOT ${module}_FOUND)
    list(APPEND baton_missing ${module})
    string(APPEND baton_missing_packages " pkg-config ${package}")
  endif()
endmacro()

baton_find(libcaf-dev CAF 0.17.6...<0.18)
baton_find(libdlpack-dev dlpack)
baton_find(libexpected-dev tl-expected)
baton_find(libfmt-dev fmt)
baton_find(libssl-dev OpenSSL 3)
baton_find(libhwy-dev hwy)
baton_find(nlohmann-json3-dev nlohmann_json)
baton_find_by_pkg_config(libxxhash-dev libxxhash)

find_package(Gloo QUIET)
option(BATON_WITH_GLOO "Build the collectives' back end for several hosts" ${Gloo_FOUND})
if(BATON_WITH_GLOO)
  baton_find(libgloo-dev Gloo)
endif()
if(BATON_BUILD_CLI OR BATON_BUILD_BENCH)
  baton_find(libcli11-dev CLI11)
  baton_find_by_pkg_config(libcpp-httplib-dev cpp-httplib)
endif()
if(BATON_BUILD_TESTING_LIBRARY OR BATON_BUILD_TESTS)
  baton_find_by_pkg_config(libdw-dev libdw)
endif()

# Debian's package probes for libatomic in a way that only a C compiler passes.
set(FOUND_LIBATOMIC TRUE)
# Debian's package fails if it is found twice, as it would be in a project that uses it too.
if(NOT TARGET CapnProto::capnp)
  baton_find("libcapnp-dev capnproto" CapnProto 0.9)
endif()
# The schema compiler is a package of its own.
if(IS_ABSOLUTE "${CAPNP_EXECUTABLE}" AND NOT EXISTS "${CAPNP_EXECUTABLE}")
  list(APPEND baton_missing "${CAPNP_EXECUTABLE}")
  string(APPEND baton_missing_packages " capnproto")
endif()

if(baton_missing)
  list(JOIN baton_missing ", " baton_missing)
  message(FATAL_ERROR "Baton cannot be built without ${baton_missing}. On Debian, run:\n"
                      "  sudo apt-get install${baton_missing_packages}\n"
                      "Elsewhere, install them and name their prefix in CMAKE_PREFIX_PATH.")
endif()
