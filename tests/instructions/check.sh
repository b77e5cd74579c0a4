#!/usr/bin/env bash
# check.sh PROGRAM: fails if either side of counted_trips' round trip takes 10% more instructions
# than recorded.txt says. With BATON_RECORD=1 it writes that file instead.
set -euo pipefail

here=$(dirname "$0")
counts=$("$here/../../bench/callgrind/count.sh" "$1")
read -r caller callee <<<"$counts"
if [[ ${BATON_RECORD:-} == 1 ]]; then
  printf 'caller %d\ncallee %d\n' "$caller" "$callee" >"$here/recorded.txt"
fi

declare -A counted=([caller]=$caller [callee]=$callee)
status=0
while read -r side recorded; do
  echo "The $side takes ${counted[$side]} instructions, and $recorded are recorded."
  if ((10 * counted[$side] >= 11 * recorded)); then
    echo "FAILED with a rise of 10%. To see where they go: callgrind_annotate ${1%/*}/$side.callgrind"
    status=1
  fi
done <"$here/recorded.txt"
exit "$status"
