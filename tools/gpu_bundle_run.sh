#!/usr/bin/env bash
# Runs Baton's GPU tests, its benchmark and its experiments on the driver, in under eight minutes.
set -uo pipefail

usage() {
  echo "Usage: $0 [--simulated] [FOLDER FOR THE RESULTS]" >&2
  exit 2
}

# Seconds from the start by which each part has to end, and for one test.
readonly tests_end=240 benchmark_end=320 experiments_end=465 longest_test=60

bundle=$(dirname "$(readlink -f "$0")")
if [[ ${1:-} == --simulated ]]; then
  export LD_LIBRARY_PATH=$bundle/simulator${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  shift
fi
[[ $# -le 1 && ${1:-} != -* ]] || usage
results=${1:-$(mktemp -d -t baton-gpu-XXXXXX)}
mkdir -p "$results/tests" && results=$(readlink -f "$results") || exit 2
unpacked=$(mktemp -d -t baton-gpu-tests-XXXXXX) || exit 2
trap 'rm -rf "$unpacked"' EXIT
cd "$unpacked" || exit 2 # The programs find their loader from here.
tar --extract --file "$bundle/tests.tar.gz" && ln -s "$bundle"/{bin,lib} . || exit 2

# A context takes a while to start, and no test needs more than two.
CUDA_VISIBLE_DEVICES=$(cut -d , -f 1,2 <<<"${CUDA_VISIBLE_DEVICES-0,1}")
export CUDA_VISIBLE_DEVICES
export CUDA_DEVICE_MAX_CONNECTIONS=32 # Streams that share one would wait at each other's gates.
unset LD_PRELOAD # It may need a later C library than the bundle's.

# until_second END COMMAND...: 124 if the time runs out.
until_second() {
  (($1 > SECONDS)) || return 124
  timeout --kill-after 3 $(($1 - SECONDS)) "${@:2}" </dev/null
}

# Prints "PROGRAM TEST" for every test.
list_tests() {
  local program name suite names
  for program in tests/*; do
    names=$("$program" --gtest_list_tests) || echo "$program cannot-be-listed"
    while read -r name _; do
      if [[ $name == *. ]]; then suite=$name; elif [[ -n $name ]]; then echo "$program $suite$name"; fi
    done <<<"$names"
  done
}

# run_test PROGRAM TEST [SUFFIX OF ITS LOG]: prints how it ended, and its arguments.
run_test() {
  local log=$results/tests/${1##*/}.${2//\//_}${3:-}.txt end=$((SECONDS + longest_test)) verdict=FAILED
  if ((SECONDS >= tests_end)); then
    verdict=NOT-RUN
  elif until_second $((end < tests_end ? end : tests_end)) "$1" "--gtest_filter=$2" &>"$log"; then
    grep -q '^\[       OK \]' "$log" && verdict=passed
    grep -q '^\[  SKIPPED \]' "$log" && verdict=skipped
  fi
  echo "$verdict $1 $2"
}

# Side by side, since most of a test's time goes to starting CUDA. Tests that watch the device's
# free memory may disturb each other, so one that fails is run again alone, and reported as such.
run_tests() {
  local program name verdict running=0 jobs
  jobs=$(($(nproc) < 6 ? $(nproc) : 6))
  : >"$results/first.txt"
  while read -r program name; do
    if ((running++ >= jobs)); then wait -n; fi
    run_test "$program" "$name" >>"$results/first.txt" &
  done < <(list_tests)
  wait

  while read -r verdict program name; do
    if [[ $verdict == FAILED && $(run_test "$program" "$name" .alone) == passed* ]]; then
      verdict=passed-only-alone
    fi
    echo "$verdict $program $name"
  done <"$results/first.txt" | sort >"$results/tests.txt"
  rm "$results/first.txt"

  grep -v '^passed ' "$results/tests.txt"
  cut -d ' ' -f 1 "$results/tests.txt" | uniq -c
  grep -q '^passed ' "$results/tests.txt" && ! grep -q '^FAILED\|^NOT-RUN' "$results/tests.txt"
}

run_all() {
  local tests=passed benchmark experiments=finished nccl
  uname -sr
  until_second 15 nvidia-smi --query-gpu=name,driver_version,compute_mode --format=csv 2>/dev/null
  if ! until_second 30 bin/experiments --describe; then
    echo "No GPU can be used here. It takes NVIDIA's driver for CUDA 12 or later, or --simulated."
    return 2
  fi

  # PyTorch's NCCL serves, or else the host's. Without either, the tests of NCCL are skipped.
  nccl=$(until_second 40 python3 -c 'import nvidia.nccl as n; print(list(n.__path__)[0])' 2>/dev/null)
  [[ -z $nccl ]] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$nccl/lib

  echo $'\n== Tests'
  run_tests || tests=FAILED

  echo $'\n== Benchmark'
  until_second "$benchmark_end" bin/benchmark 'timeout 55 python3 bin/torch_peer.py'
  case $? in
    0) benchmark='missed no target that it could check' ;;
    1) benchmark='MISSED A TARGET' ;;
    *) benchmark=FAILED ;;
  esac

  echo $'\n== Experiments'
  until_second "$experiments_end" bin/experiments || experiments=FAILED

  printf '\nTests: %s\nBenchmark: %s\nExperiments: %s\n' "$tests" "$benchmark" "$experiments"
  echo "It took $SECONDS s. This report and each test's output are in $results"
  [[ "$tests $benchmark $experiments" != *FAILED* && $benchmark != MISSED* ]]
}

run_all 2>&1 | tee "$results/report.txt"
