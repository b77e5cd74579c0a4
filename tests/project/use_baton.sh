#!/usr/bin/env bash
# Builds and runs a program in another project, which gets Baton the way a user's would.
#
#   use_baton.sh installed|fetched BUILD_DIR [CMAKE ARGS]
#
# It works in a folder of the current directory, and leaves that behind if it fails.
set -euo pipefail

here=$(dirname "$0")
readonly way=$1 build=$2 source=${here%/tests/project} scratch=$PWD/$1
options=("${@:3}")
rm -rf "$scratch"
mkdir "$scratch"

case $way in
  installed)
    # Moved afterwards, because nothing in a package may depend on where it was installed.
    cmake --install "$build" --prefix "$scratch/staged"
    mv "$scratch/staged" "$scratch/prefix"
    options+=("-DCMAKE_PREFIX_PATH=$scratch/prefix")
    ;;
  fetched)
    # A new repository of the working tree, so that changes not yet committed are tested too.
    export GIT_CONFIG_GLOBAL=/dev/null
    git init --quiet --bare --initial-branch main "$scratch/baton.git"
    git=(git -C "$source" --git-dir "$scratch/baton.git" --work-tree .)
    "${git[@]}" add --all
    "${git[@]}" -c user.name=test -c user.email=test@example.invalid commit --quiet --message Baton
    options+=("-DBATON_URL=file://$scratch/baton.git")

    if command -v ccache >/dev/null; then
      launcher="$here/reuse_objects.sh;$scratch/build/_deps;$source;$build"
      options+=("-DCMAKE_CXX_COMPILER_LAUNCHER=$launcher")
    fi
    ;;
esac

cmake -S "$here/user" -B "$scratch/build" "${options[@]}"
cmake --build "$scratch/build" --parallel 2
"$scratch/build/example"
rm -rf "$scratch"
