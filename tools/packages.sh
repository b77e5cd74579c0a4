# shellcheck shell=bash
# What `./dev` installs, and how. It is sourced by that script, in the project's root.

# Earlier versions of clang-tidy also check every system header, and take four times as long.
readonly clang_tidy=clang-tidy-22 clang_format=clang-format-19

readonly venv=$PWD/build/venv
readonly python=${BATON_PYTHON:-$venv/bin/python}

# need PURPOSE...: installs what they lack.
need() {
  local purpose
  for purpose; do "need_for_$purpose"; done
}

need_for_build() {
  from_debian g++ cmake ninja-build ccache pkg-config libcaf-dev capnproto libcapnp-dev libfmt-dev \
    libexpected-dev libdlpack-dev libssl-dev nlohmann-json3-dev libcli11-dev libhwy-dev \
    libxxhash-dev libgloo-dev libcpp-httplib-dev
}

need_for_library() {
  need build
  from_debian libgtest-dev libgmock-dev libdw-dev
}

need_for_test() {
  need library wheel
  from_debian librapidcheck-dev spin git iproute2 mold openssl valgrind
  from_pypi test
}

need_for_frameworks() { from_pypi frameworks; }

need_for_soak() { from_pypi soak; }

need_for_sanitize() {
  need test
  from_debian clang-19 libclang-rt-19-dev llvm-19 # The last has the symbolizer.
}

need_for_format() {
  from_debian "$clang_format"
  from_pypi format
}

need_for_lint() {
  need test format
  from_debian clang-19 libclang-rt-19-dev "$clang_tidy" libclang-rt-22-dev shellcheck \
    libiceoryx-posh-dev iceoryx libopenmpi-dev
  from_pypi lint
}

need_for_docs() {
  from_debian doxygen
  from_pypi docs
}

need_for_bench() {
  need build
  from_debian libiceoryx-posh-dev iceoryx libopenmpi-dev openmpi-bin iproute2 valgrind
}

need_for_python_bench() {
  need build
  from_debian iproute2
  from_pypi bench
}

need_for_python_examples() {
  need build
  from_pypi examples
}

need_for_gpu_bundle() {
  need library
  from_debian librapidcheck-dev spin git patchelf valgrind
}

need_for_wheel() {
  need build
  from_pypi wheel
}

# with_older_torch RELEASE: makes build/torch-RELEASE, an environment for the tests.
with_older_torch() {
  local environment=$PWD/build/torch-$1
  [[ ! $environment/installed -nt pyproject.toml ]] || return 0
  say "installing PyTorch $1 into $environment"
  "$python" -m venv --without-pip "$environment"
  "$python" -m pip --python "$environment" install --quiet --disable-pip-version-check \
    --group examples "torch==$1.*" >&2
  touch "$environment/installed"
}

# from_debian PACKAGE...: installs those that are missing.
from_debian() {
  if ! has apt-get; then
    say "there is no apt here, so make sure that you have what Debian calls: $*"
    return
  fi

  local package missing=() as_root=()
  for package; do
    dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -x installed >/dev/null || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    has sudo || fail "there is no sudo here, so run this as root: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  if [[ ! -v has_package_lists ]]; then
    "${as_root[@]}" apt-get update -qq >&2 || say "going on with the package lists as they are"
    has_package_lists=yes
  fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# from_pypi GROUP: installs that group of pyproject.toml, unless the user has named an interpreter.
from_pypi() {
  if [[ -n ${BATON_PYTHON:-} ]]; then
    [[ $python == /* && -x $python ]] ||
      fail "BATON_PYTHON must be the absolute path of an interpreter, and '$python' is not"
    return
  fi

  local receipt=$venv/$1.installed
  local install=("$python" -m pip install --quiet --disable-pip-version-check)
  if [[ ! -x $python || ! -e $venv/pip.installed ]]; then
    from_debian python3-venv python3-dev
    python3 -m venv --clear "$venv"
    "${install[@]}" 'pip>=25.1' >&2 # The first that reads groups.
    touch "$venv/pip.installed"
  fi
  [[ ! $receipt -nt pyproject.toml ]] || return 0
  say "installing the group '$1' of pyproject.toml into $venv"
  "${install[@]}" --no-compile --group "$1" >&2
  touch "$receipt"
}
