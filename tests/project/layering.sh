#!/usr/bin/env bash
# layering.sh SOURCE_DIR: prints each #include that breaks the project's layers, each file that is in
# no layer, and each include cycle that is too large. Fails if there is any.
set -euo pipefail
cd "$1"

# The folders whose headers each folder may include, besides its own.
declare -Ar below=(
  [tensor]=""
  [serialization]="tensor"
  [transport]="tensor serialization"
  [gpu]="tensor"
  [actors]="tensor serialization transport gpu"
  [patterns]="tensor serialization transport gpu actors"
  [testing]="tensor serialization transport gpu actors"
  [python]="tensor serialization transport gpu actors patterns"
  [cli]="tensor serialization transport gpu actors"
  [examples]="tensor serialization transport gpu actors patterns testing"
)
# The layers inside a library, lowest first. Each may include only itself and those before it.
declare -Ar layers=(
  [transport]="os memory peer ledger link fork tls"
  [actors]="runtime mailbox actor gpu memory wire remote channels streams work_queue discovery hosts
            hangs wind_down inspection node signals supervision spawn actor_pool pipeline binding"
)
readonly largest_cycle=4
readonly binding_header=actors/src/binding/binding.hpp
readonly core_header=actors/src/node/core.hpp
readonly on_public_api_alone='^(patterns|examples)$'
readonly private_header='(^|/)src/|^baton/schema/'
readonly private_dependency='^(caf|capnp|kj|fmt|gloo|hwy|nlohmann|openssl)/|^(cuda|nccl|xxhash)'

# Sets `to` to the folder that HEADER is in, or to nothing for another project's.
find_folder_of() {
  local header=$1 folder
  to=""
  if [[ $header == baton/schema/* ]]; then to=serialization; fi
  for folder in "${!below[@]}" tests bench; do
    if [[ $header == "$folder"/* || -e $folder/include/$header ]]; then to=$folder; fi
  done
}

# Sets `rank` to the place of the layer that PATH is in, or to nothing.
find_rank_of() {
  local library=${1%%/*} layer place=0
  rank=""
  for layer in ${layers[$library]:-}; do
    if [[ $1 == "$library/src/$layer"/* ]]; then rank=$place; fi
    place=$((place + 1))
  done
}

is_in_a_higher_layer() {
  local rank own
  find_rank_of "$2"
  own=$rank
  find_rank_of "$1"
  [[ ${1%%/*} == "${2%%/*}" && -n $own && -n $rank ]] && ((rank > own))
}

# Prints the modules of each include cycle in the layered libraries, a cycle to a line. A module is a
# header with its sources: actor.hpp, actor.cpp and actor_plans.cpp, which has no header of its own.
list_cycles() {
  { grep -rsoE '^#include "[^"]+' "${libraries[@]}" || true; } | sed 's/:#include "/ /' | awk '
    function module(path,  stem, line) {
      sub(/\.[ch]pp$/, "", path)
      for (stem = path; (getline line <(stem ".hpp")) < 0;) if (!sub(/_[a-z]+$/, "", stem)) return path
      close(stem ".hpp")
      return stem
    }
    { from = module($1); to = module($2); all[from]; reaches[from, to] }
    END {
      for (via in all) for (a in all) if ((a, via) in reaches)
        for (b in all) if ((via, b) in reaches) reaches[a, b]
      for (a in all) {
        if (a in seen) continue
        cycle = a
        for (b in all) if (b != a && (a, b) in reaches && (b, a) in reaches) { cycle = cycle " " b; seen[b] }
        if (cycle != a) print cycle
      }
    }'
}

# Sets `why` to what is wrong with FILE including HEADER, or to nothing.
find_fault() {
  local file=$1 header=$2 from=${1%%/*} to
  find_folder_of "$header"
  why=""
  if [[ $header == *../* ]]; then
    why="name it from the root, or from include/"
  elif [[ -n $to && " $from ${below[$from]} " != *" $to "* ]]; then
    why="$from may not depend on $to"
  elif [[ $file == */include/* && $header =~ $private_header|$private_dependency ]]; then
    why="a public header may not include what is private"
  elif [[ $from =~ $on_public_api_alone && $to != "$from" && $header =~ $private_header ]]; then
    why="$from may use only the public API"
  elif [[ $from != gpu && $from != examples && $header =~ ^(cuda|nccl) ]]; then
    why="only gpu knows CUDA"
  elif [[ $header == caf/* && $file != actors/src/*.cpp ]]; then
    why="only sources of actors know CAF"
  elif is_in_a_higher_layer "$header" "$file"; then
    why="a layer may not include one above it"
  elif [[ $header == "$core_header" && $file == actors/*.hpp && $file != "$binding_header" ]]; then
    why="a part takes what it needs, and not all of Core"
  elif [[ $from == python && $header =~ ^(actors|transport)/src/ && $header != "$binding_header" ]]; then
    why="the binding reaches the core through $binding_header"
  fi
}

includes=0
faults=0
for folder in "${!below[@]}"; do
  while IFS=: read -r file line directive; do
    includes=$((includes + 1))
    header=${directive#*[<\"]}
    find_fault "$file" "$header"
    if [[ -n $why ]]; then
      echo "$file:$line: $header: $why"
      faults=$((faults + 1))
    fi
  done < <(grep -rsInoE '^\s*#\s*include\s*[<"][^>"]+' "$folder")
done

libraries=(actors/src transport/src)
while read -r file; do
  find_rank_of "$file"
  [[ -z $rank ]] || continue
  echo "$file: it is in no layer"
  faults=$((faults + 1))
done < <(find "${libraries[@]}" -type f 2>/dev/null)

largest=0
while read -ra cycle; do
  largest=$((${#cycle[@]} > largest ? ${#cycle[@]} : largest))
  ((${#cycle[@]} > largest_cycle)) || continue
  echo "an include cycle has more than $largest_cycle modules: ${cycle[*]}"
  faults=$((faults + 1))
done < <(list_cycles)

echo "$faults faults in $includes includes; the largest cycle has $largest modules"
((includes > 0 && faults == 0))
