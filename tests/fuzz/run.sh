#!/usr/bin/env bash
# run.sh FUZZER TARGET: fuzzes one parser for BATON_FUZZ_SECONDS. An input that fails is left in the
# current folder, and `FUZZER --target=TARGET FILE` runs it again.
set -euo pipefail
readonly fuzzer=$1 target=$2 corpus=corpus/$2

# A soak builds on what earlier runs found, and with 0 libFuzzer chooses a seed and prints it.
if [[ -v BATON_SOAK ]]; then
  seed=0
else
  seed=1
  rm -rf "$corpus"
fi

exec "$fuzzer" --target="$target" --seeds="$corpus" -seed="${BATON_SEED:-$seed}" \
  -max_total_time="${BATON_FUZZ_SECONDS:-5}" -max_len=16384 -timeout=30 \
  -artifact_prefix="$target-" -print_final_stats=1 "$corpus"
