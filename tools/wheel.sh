#!/usr/bin/env bash
# wheel.sh PYTHON SOURCE FOLDER [PIP ARGS]: builds SOURCE, a path or a URL, into a wheel that holds
# the native libraries it needs and their licences. Leaves it in FOLDER, and prints its path.
set -euo pipefail
shopt -s inherit_errexit

readonly python=$1 source=$2 folder=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
PATH=$(dirname "$python"):$PATH # For patchelf.

# Their headers are compiled into the module and the command.
readonly header_packages=(libcli11-dev libdlpack-dev libexpected-dev libhwy-dev libxxhash-dev
  nlohmann-json3-dev)

# The Debian package that a bundled library came from. auditwheel has put a hash in its name.
package_of() {
  local name
  name=$(basename "$1" | sed -E 's/-[0-9a-f]{8}\././')
  dpkg-query --search "*/$name" | sed -n '1s/:.*//p'
}

# copy_notices UNPACKED_WHEEL
copy_notices() {
  local notices library package packages=("${header_packages[@]}")
  notices=$(echo "$1"/*.dist-info)/licenses
  mkdir -p "$notices"

  for library in "$1"/*.libs/*; do packages+=("$(package_of "$library")"); done
  for package in "${packages[@]}"; do
    cp "/usr/share/doc/$package/copyright" "$notices/$package.txt"
  done
  # Debian's notices refer to these instead of quoting them. They name the GPL only for the scripts
  # that build a package.
  grep -oh '/usr/share/common-licenses/[A-Za-z0-9.-]*[A-Za-z0-9]' "$notices"/* |
    sed '/\/GPL/d' | sort -u | xargs -r cp -t "$notices"

  local nanobind
  nanobind=$(dirname "$("$python" -m nanobind --include_dir)")
  cp "$nanobind"-*.dist-info/licenses/LICENSE "$notices/nanobind.txt"
  sed '/\*\//q' "$nanobind/ext/robin_map/include/tsl/robin_map.h" >"$notices/robin-map.txt"
}

{
  "$python" -m pip wheel --verbose --disable-pip-version-check --no-build-isolation --no-deps \
    --no-cache-dir --wheel-dir "$scratch/plain" "${@:4}" "$source"
  # The CUDA driver is opened at run time, so it is not among what this finds.
  "$python" -m auditwheel repair --wheel-dir "$scratch/bundled" "$scratch"/plain/*.whl
  "$python" -m wheel unpack --dest "$scratch/unpacked" "$scratch"/bundled/*.whl
  copy_notices "$scratch"/unpacked/*
  mkdir -p "$scratch/packed" "$folder"
  "$python" -m wheel pack --dest-dir "$scratch/packed" "$scratch"/unpacked/*
} >&2

cp "$scratch"/packed/*.whl "$folder"
echo "$folder/$(basename "$scratch"/packed/*.whl)"
