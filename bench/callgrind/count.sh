#!/usr/bin/env bash
# count.sh PROGRAM: runs counted_trips under callgrind, and prints the instructions that a round
# trip takes in its caller and in its callee. It leaves their profiles beside the program, as
# caller.callgrind and callee.callgrind.
set -euo pipefail

program=$1
threads=$(mktemp --directory)
trap 'rm -r "$threads"' EXIT

trips=$(timeout 100 valgrind --quiet --tool=callgrind --collect-atstart=no --separate-threads=yes \
  --callgrind-out-file="$threads/thread" "$program")

# The caller is the main thread, and the callee is the only other that counted.
mapfile -t profiles < <(grep --files-with-matches '^totals: [1-9]' "$threads"/thread-*)
if ((${#profiles[@]} != 2)); then
  echo "count.sh: ${#profiles[@]} threads counted instructions, where two should have" >&2
  exit 1
fi
cp "${profiles[0]}" "${program%/*}/caller.callgrind"
cp "${profiles[1]}" "${program%/*}/callee.callgrind"
awk -v trips="$trips" '/^totals:/ { printf "%.0f\n", $2 / trips }' "${profiles[@]}" | paste -s -d ' '
