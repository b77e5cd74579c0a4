# shellcheck shell=bash disable=SC2154 # `./dev` sources this, and sets the variables.
# Runs clang-tidy on all the code. Most of its time goes on headers, so it reads each target's
# sources as one file.

readonly using='using [a-z_:]*::(\w+);'

# Four checks see only the file that clang-tidy was given, so a source that has what they look for
# is also checked alone, by those checks only. Tests have just the first.
tidy_alone() {
  local status=0 checks='--checks=-*,misc-unused-alias-decls' alias='namespace \w+ ='
  sources '*.cpp' | grep '^tests/' | xargs grep -lE "^\s*$alias" |
    tidy_among lint "$checks" || status=$?
  checks+=,misc-unused-using-decls,modernize-macro-to-enum,readability-redundant-preprocessor
  {
    sources '*.cpp' | grep -v '^tests/' | xargs grep -lE "^\s*($alias|#\s*(if|define))"
    sources '*.cpp' | grep -v '^tests/' | xargs grep -lE "^\s*$using" | with_a_lone_using
  } | tidy_among lint "$checks" || status=$?
  return "$status"
}

# Those of the files on its input that never write, unqualified, a name that a `using` brings in.
with_a_lone_using() {
  local file name
  while read -r file; do
    while read -r name; do
      grep -qE "^[^/]*(^|[^:[:alnum:]_])$name\b" "$file" || echo "$file"
    done < <(sed -nE "s/^\s*$using.*/\1/p" "$file")
  done
}

# tidy_among PRESET [OPTION]: checks those of the files on its input that the preset compiles.
tidy_among() {
  local database=build/$1/compile_commands.json
  # Largest first, so that the jobs end together.
  grep -Fx -f <(sed -n "s|^ *\"file\": \"$PWD/\(.*\)\",\?$|\1|p" "$database") |
    xargs ls -S |
    xargs -P "$(job_count)" -n 1 "$clang_tidy" -p "build/$1" --quiet "${@:2}"
}

tidy() {
  local preset status=0
  for preset in tidy lint; do
    configure "$preset" "${with_python[@]}"
    compile "$preset" baton_schema_headers
  done
  cp tests/.clang-tidy build/tidy/tests/ # A file's rules are those of the folder that it is in.

  { sources '*.cpp' && find build/tidy -name 'unity_*.cxx'; } | tidy_among tidy || status=$?
  tidy_alone || status=$?
  return "$status"
}
