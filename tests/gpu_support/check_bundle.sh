#!/usr/bin/env bash
# check_bundle.sh PATCHELF SIMULATOR EXPERIMENTS BENCHMARK TEST: bundles those outside the checkout,
# moves the bundle, and runs it on its own simulator.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

PATH=$(dirname "$1"):$PATH "$(dirname "$0")/../../tools/gpu_bundle.sh" "$scratch/made" "${@:2}"
mv "$scratch/made" "$scratch/a bundle"
cd "$scratch"

BATON_SIM_DEVICES=1 "a bundle/run" --simulated results
grep '^passed .*AGateHolds' results/tests.txt
grep '^skipped .*needs two GPUs' results/report.txt

if BATON_SIM_DEVICES=0 "a bundle/run" --simulated without; then exit 1; fi
grep '^No GPU can be used' without/report.txt

# No library is the host's.
cd "a bundle"
tar --extract --file tests.tar.gz
for program in bin/experiments bin/benchmark tests/*; do
  libraries=$(LD_TRACE_LOADED_OBJECTS=1 "$program" | grep '=>')
  if grep -vF "$(pwd -P)" <<<"$libraries"; then exit 1; fi
done
