#!/usr/bin/env bash
# docs.sh SOURCE_DIR: prints each link or name in the documentation that leads nowhere, and each
# page, header or Python name that it fails to list. Fails if there is any.
set -euo pipefail
cd "$1"

checks=0
faults=0

# expect FAULT COMMAND...
expect() {
  checks=$((checks + 1))
  "${@:2}" && return
  echo "$1"
  faults=$((faults + 1))
}

# prose PAGE: its lines that are in no code block.
prose() { awk '/^ *```/ { in_code = !in_code; next } !in_code' "$1"; }

# The key "PAGE#ANCHOR" for each heading, as GitHub names it.
declare -A anchors
for page in README.md docs/*.md; do
  while read -r anchor; do
    anchors[$page#$anchor]=1
  done < <(prose "$page" | sed -nE '/^#+ /{ s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p }')
done

for page in README.md docs/*.md; do
  while read -r link; do
    file=${link%%#*}
    file=$(realpath --canonicalize-missing --relative-to . "$(dirname "$page")/${file:-${page##*/}}")
    expect "$page: there is no $file" test -e "$file"
    if [[ $link == *#* ]]; then
      expect "$page: $file has no heading #${link#*#}" test -n "${anchors[$file#${link#*#}]:-}"
    fi
  done < <(prose "$page" | grep -oP '\]\(\K(?!\w+://)[^)]+')
done

for page in docs/*.md; do
  expect "README.md does not list $page" grep -qF "($page)" README.md
done

# A name of four capitalised words or more is a test's.
while read -r name; do
  expect "there is no test $name" grep -rqw --include '*.cpp' --include CMakeLists.txt "$name" tests
done < <(grep -ohP '\b([A-Z][a-z]*){4,}(?<=[a-z])(?=`)' docs/{guarantees,contributing}.md)

# The site has an entry for each header and Python name, and this page must lead to it.
while read -r header; do
  expect "docs/reference.md has no link to $header" grep -qF "](.$header)" docs/reference.md
done < <(find ./*/include -name detail -prune -o -name '*.hpp' -print)

while read -r name; do
  expect "docs/reference.md lacks baton.$name" grep -qF "\`$name\`" docs/reference.md
done < <(sed -n '/^__all__/,/^]/p' python/baton/__init__.py | grep -oP '"\K\w+(?=")')

echo "$faults of $checks checks of the documentation fail"
((faults == 0))
