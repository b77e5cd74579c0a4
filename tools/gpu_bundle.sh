#!/usr/bin/env bash
# gpu_bundle.sh FOLDER SIMULATOR EXPERIMENTS BENCHMARK TEST...: makes FOLDER hold those programs and
# every library that they need, the C library included, with a script that runs them.
set -euo pipefail
shopt -s inherit_errexit

readonly folder=$1 simulator=$2 experiments=$3 benchmark=$4 tests=("${@:5}")
readonly most_mebibytes=50 loader=ld-linux-x86-64.so.2
tools=$(dirname "$(readlink -f "$0")")

fail() {
  echo "gpu_bundle.sh: $*" >&2
  exit 1
}

# The libraries that those files need. NVIDIA's driver needs four parts of the C library too, and a
# host's own would not fit this one.
libraries_of() {
  local libraries libc
  libraries=$(ldd "$@" | grep -o '/[^ ]* (0x' | cut -d ' ' -f 1)
  libc=$(grep -m 1 '/libc\.so' <<<"$libraries")
  printf '%s\n' "$libraries" "${libc%/*}"/lib{dl.so.2,m.so.6,pthread.so.0,rt.so.1} | sort -u
}

add_library() {
  local package
  cp --dereference "$1" "$folder/lib/"
  package=$(dpkg-query --search "$1" "/usr$1" 2>/dev/null | sed -n '1s/:.*//p') || true
  [[ -z $package ]] || cp "/usr/share/doc/$package/copyright" "$folder/licenses/$package.txt"
}

# add_program FILE NAME. Programs run themselves again through /proc/self/exe, so the loader has to
# be their own interpreter, whose path is taken from the working directory. An RPATH, unlike a
# RUNPATH, also serves the libraries that the driver needs.
add_program() {
  strip -o "$folder/$2" "$1" # The symbols are half of a test.
  # shellcheck disable=SC2016
  patchelf --set-interpreter "lib/$loader" --force-rpath --set-rpath '$ORIGIN/../lib' "$folder/$2"
}

[[ $(uname -m) == x86_64 ]] || fail "a bundle can be made only on x86-64"
if [[ -n $(ls -A "$folder" 2>/dev/null) ]]; then
  [[ -e $folder/lib/$loader && -e $folder/simulator ]] ||
    fail "$folder is neither empty nor an earlier bundle: name another folder"
  rm -rf "${folder:?}"/{bin,lib,licenses,simulator}
fi
mkdir -p "$folder"/{bin,lib,licenses,simulator,tests}

libraries=$(libraries_of "$simulator" "$experiments" "$benchmark" "${tests[@]}")
while read -r library; do add_library "$library"; done <<<"$libraries"
strip --strip-debug -o "$folder/simulator/libcuda.so.1" "$simulator"
# The real NCCL is four times the size of a bundle, so on hardware it is the host's.
simulated_nccl=$(dirname "$simulator")/libnccl.so.2
if [[ -e $simulated_nccl ]]; then
  strip --strip-debug -o "$folder/simulator/libnccl.so.2" "$simulated_nccl"
  patchelf --remove-rpath "$folder/simulator/libnccl.so.2"
fi
add_program "$experiments" bin/experiments
add_program "$benchmark" bin/benchmark
for test in "${tests[@]}"; do add_program "$test" "tests/$(basename "$test")"; done
# Each holds most of the library, so unpacked they would be two thirds of the bundle.
tar --create --gzip --remove-files --directory "$folder" --file "$folder/tests.tar.gz" tests
cp "$tools/../bench/gpu/torch_peer.py" "$folder/bin/"
cp "$tools/gpu_bundle_run.sh" "$folder/run"

size=$(du --summarize --apparent-size --block-size=1M "$folder" | cut -f 1)
((size < most_mebibytes)) || fail "the bundle has $size MiB, and should have under $most_mebibytes"
echo "$folder has $size MiB. Copy it to a machine with a GPU, and there start its script 'run'."
