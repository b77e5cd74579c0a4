#!/usr/bin/env bash
# Searches every history of a model with spin. A search whose name begins with `claims` is one of
# claims.pml, one that begins with `waking` of waking.pml, and any other of ledger.pml.
#
#   search.sh SEARCH                 passes if no property breaks, or else prints the history
#   search.sh SEARCH RULE            the same without RULE, which shows why the rule is there
#   search.sh SEARCH RULE PROPERTY   passes only if PROPERTY breaks without RULE
#
# With BATON_SOAK=1 the first form searches at the larger size.
set -euo pipefail

readonly search=${1:?name a search} rule=${2:-} expected=${3:-}

# Account n lends from the nth of the lenders to the nth of the holders. Process 0 is the owner.
#                lenders  holders  blocks journal sends kills cuts shortages reuses shutdowns
declare -Ar small=(
  [relay]="      0,1      1,2      1      1       3     1     1    1         0      0"
  [reuse]="      0,1      1,2      1      2       3     1     0    0         1      0"
  [two_blocks]=" 0        1        2      1       2     1     1    0         1      0"
  [back]="       0,1      1,0      1      1       2     1     1    1         0      0"
  [twin]="       0,0,1    1,1,2    1      2       3     0     0    0         0      0"
  [two_relays]=" 0,1,2    1,2,3    1      1       3     1     0    0         0      0"
  [cycle]="      0,1,2    1,2,1    1      1       3     0     0    0         0      0"
  [shutdown]="   0,1      1,2      1      1       2     1     1    1         1      1"
  [claims]="     0,1      1,2      1      0       2     2     0    1         0      1"
  [claims_back]="0,1,2    1,2,1    1      0       3     1     0    0         0      0"
)
declare -Ar large=(
  [relay]="      0,1      1,2      1      1       5     2     2    1         0      0"
  [reuse]="      0,1      1,2      1      2       4     2     1    1         2      0"
  [two_blocks]=" 0,1      1,2      2      1       3     2     1    1         1      0"
  [back]="       0,1,2    1,2,0    1      1       3     2     1    1         0      0"
  [twin]="       0,0,1    1,1,2    1      2       3     1     1    0         0      0"
  [two_relays]=" 0,1,2    1,2,3    1      1       4     2     1    1         0      0"
  [cycle]="      0,1,2    1,2,1    1      1       4     1     1    0         0      0"
  [shutdown]="   0,1      1,2      1      2       4     1     1    1         1      1"
  [claims]="     0,1,2    1,2,3    1      0       3     2     0    0         0      0"
  [claims_back]="0,1,2    1,2,1    1      0       4     1     0    0         0      1"
)

#                     workers callers bystanders readers links new frames jobs kills alerts spurious
declare -Ar small_waking=(
  [waking_worker]="   1       0       0          0       1     0   2      0    0     0      0"
  [waking_caller]="   0       1       0          0       1     0   2      0    0     0      0"
  [waking_jobs]="     2       0       0          0       0     0   0      2    0     0      0"
  [waking_both]="     1       1       0          0       1     0   1      0    0     0      0"
  [waking_spurious]=" 1       0       0          0       1     0   1      0    0     0      1"
  [waking_links]="    0       0       1          0       2     0   2      0    0     0      0"
  [waking_kill]="     0       1       0          0       1     1   1      0    1     0      0"
  [waking_alerts]="   0       1       0          1       0     0   0      0    0     2      1"
)
declare -Ar large_waking=(
  [waking_worker]="   1       0       0          0       1     0   2      1    0     0      0"
  [waking_caller]="   0       2       0          0       1     0   2      0    0     0      0"
  [waking_jobs]="     2       0       0          0       0     0   0      4    0     0      1"
  [waking_both]="     1       1       0          0       1     0   1      0    0     0      1"
  [waking_spurious]=" 2       0       0          0       1     0   1      0    0     0      1"
  [waking_links]="    1       0       0          0       2     0   2      0    0     0      0"
  [waking_kill]="     1       0       0          0       1     1   2      0    1     0      0"
  [waking_alerts]="   0       1       1          1       0     0   0      1    0     2      1"
)

is_large=false flags=(-O0) table_bits=19
if [[ ${BATON_SOAK:-} == 1 && -z $rule ]]; then
  is_large=true flags=(-O2) table_bits=24
fi

if [[ $search == waking* ]]; then
  model=waking.pml size=${small_waking[$search]:?is not a search}
  if $is_large; then
    size=${large_waking[$search]} flags=(-O1)
  else
    flags+=(-DNOCOMP) table_bits=21 # Faster, for more memory.
  fi
  flags+=(-DP_REVERSE) # It tries stopping the traffic first, and so finds a lost wake-up sooner.
  read -r workers callers bystanders readers links new frames jobs kills alerts spurious <<<"$size"
  defines=(
    "-DWORKERS=$workers" "-DCALLERS=$callers" "-DBYSTANDERS=$bystanders" "-DREADERS=$readers"
    "-DLINKS=$links" "-DNEW_LINKS=$new" "-DFRAMES=$frames" "-DJOBS=$jobs" "-DKILLS=$kills"
    "-DALERTS=$alerts" "-DSPURIOUS=$spurious"
  )
else
  model=ledger.pml size=${small[$search]:?is not a search}
  [[ $search != claims* ]] || model=claims.pml
  ! $is_large || size=${large[$search]}
  read -r lenders holders blocks journal sends kills cuts shortages reuses shutdowns <<<"$size"
  accounts=$(tr , '\n' <<<"$holders" | wc -l)
  last_process=$(tr , '\n' <<<"$holders" | sort -n | tail -n 1)
  defines=(
    "-DLENDERS=$lenders" "-DHOLDERS=$holders" "-DACCOUNTS=$accounts" "-DPROCESSES=$((last_process + 1))"
    "-DBLOCKS=$blocks" "-DJOURNAL=$journal" "-DSENDS=$sends" "-DKILLS=$kills" "-DCUTS=$cuts"
    "-DSHORTAGES=$shortages" "-DREUSES=$reuses" "-DSHUTDOWNS=$shutdowns"
  )
fi
defines+=("-DWITHOUT=${rule:-0}" ${expected:+"-DONLY=$expected"})

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$(dirname "$0")"/*.pml "$scratch"
cd "$scratch"

spin "${defines[@]}" -a "$model"
gcc "${flags[@]}" -w -DSAFETY -DNOREDUCE -DNOFAIR -o pan pan.c
# -E: every process ends up waiting, which is no error; `check_settled` judges that state.
./pan -E -n "-w$table_bits" | tee report

if [[ -n $expected ]]; then
  grep -q 'assertion violated' report
elif [[ -e $model.trail ]]; then
  # The guard of each step, then the variables at the end.
  spin "${defines[@]}" -t -p "$model" | awk '$2 != "proc" || (!/:init:/ && !seen[$1]++)'
  exit 1
else
  grep -q 'errors: 0$' report && ! grep -Eq 'not completed|depth too small' report
fi
