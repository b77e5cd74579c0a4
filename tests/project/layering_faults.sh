#!/usr/bin/env bash
# Gives layering.sh one wrong include at a time, and fails unless it refuses each for the right cause.
set -euo pipefail
layering=$(dirname "$0")/layering.sh
tree=$(mktemp -d)
trap 'rm -r "$tree"' EXIT

mkdir -p "$tree/patterns/include/baton"
touch "$tree/patterns/include/baton/group.hpp"

while read -r file header cause; do
  mkdir -p "$tree/${file%/*}"
  echo "#include <$header>" >"$tree/$file"
  if said=$("$layering" "$tree") || [[ $said != *"$file:1: $header: $cause"* ]]; then
    echo "$file including $header should give \"$cause\", but gives: $said"
    exit 1
  fi
  rm "$tree/$file"
done <<'CASES'
tensor/src/a.cpp serialization/src/b.hpp tensor may not depend on serialization
serialization/src/a.cpp transport/src/b.hpp serialization may not depend on transport
transport/src/a.cpp gpu/src/b.hpp transport may not depend on gpu
gpu/src/a.cpp baton/schema/b.h gpu may not depend on serialization
actors/src/a.cpp baton/group.hpp actors may not depend on patterns
patterns/src/a.cpp python/src/b.hpp patterns may not depend on python
testing/src/a.cpp tests/support/b.hpp testing may not depend on tests
python/src/a.cpp cli/src/b.hpp python may not depend on cli
cli/src/a.cpp baton/group.hpp cli may not depend on patterns
patterns/src/a.cpp actors/src/b.hpp patterns may use only the public API
examples/a/a.cpp transport/src/b.hpp examples may use only the public API
actors/include/baton/a.hpp actors/src/b.hpp a public header may not include what is private
tensor/include/baton/a.hpp fmt/core.h a public header may not include what is private
actors/src/a.cpp ../b.hpp name it from the root
transport/src/a.cpp cuda.h only gpu knows CUDA
actors/src/a.hpp caf/all.hpp only sources of actors know CAF
actors/src/runtime/a.cpp actors/src/mailbox/b.hpp a layer may not include one above it
transport/src/memory/a.hpp transport/src/ledger/b.hpp a layer may not include one above it
actors/src/spawn/a.hpp actors/src/node/core.hpp a part takes what it needs
python/src/a.cpp actors/src/node/core.hpp the binding reaches the core through
CASES

# expect_fault CAUSE
expect_fault() {
  if said=$("$layering" "$tree") || [[ $said != *"$1"* ]]; then
    echo "the tree should give \"$1\", but gives: $said"
    exit 1
  fi
}

# ring NAME...: each module's source includes the next one's header. A source may have a suffix.
ring() {
  local name last=${*: -1}
  for name; do
    touch "$tree/actors/src/mailbox/$name.hpp"
    echo "#include \"actors/src/mailbox/$name.hpp\"" >"$tree/actors/src/mailbox/${last}_part.cpp"
    last=$name
  done
}

mkdir -p "$tree/actors/src/mailbox"
ring a b c d
"$layering" "$tree"
ring a b c d e
expect_fault "an include cycle has more than 4 modules"
touch "$tree/transport/src/loose.hpp"
expect_fault "transport/src/loose.hpp: it is in no layer"
