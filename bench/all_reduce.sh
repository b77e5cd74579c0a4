#!/usr/bin/env bash
# all_reduce.sh PROGRAM MECHANISM: runs two ranks of PROGRAM under mpirun, on the loopback and shared
# memory alone, and in a network namespace of their own if one can be made. MECHANISM is how Open MPI
# moves large messages: cma has the kernel copy them once, and none copies them through a buffer.
set -euo pipefail

if [[ ${3:-} == --alone ]]; then
  ip link set lo up
else
  isolated=(unshare --net)
  ((EUID == 0)) || isolated+=(--map-root-user)
  if "${isolated[@]}" ip link set lo up 2>/dev/null; then
    exec "${isolated[@]}" "$0" "$1" "$2" --alone
  fi
fi

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
# Bound to one core, Gloo's thread would wait for its rank's.
TMPDIR=$folder mpirun --allow-run-as-root -n 2 --use-hwthread-cpus --oversubscribe --bind-to none \
  --mca pml ob1 --mca btl self,vader --mca btl_vader_single_copy_mechanism "$2" \
  --mca coll_tuned_use_dynamic_rules 1 --mca oob_tcp_if_include lo "$1" "$folder" </dev/null
