#!/usr/bin/env bash
# reuse_objects.sh DEPS_DIR SOURCE_DIR BUILD_DIR COMPILER [ARGS]
#
# A compiler launcher for a project that has fetched a copy of SOURCE_DIR into DEPS_DIR. It names
# each file by its original, so that ccache finds the objects that BUILD_DIR has just compiled.
set -euo pipefail

readonly deps=$1 source=$2 build=$3
shift 3
set -- "${@//"$deps/baton-src"/"$source"}"
exec ccache "${@//"$deps/baton-build"/"$build"}"
