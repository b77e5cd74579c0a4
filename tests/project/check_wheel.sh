#!/usr/bin/env bash
# check_wheel.sh PYTHON WHEEL: installs the wheel in a new venv with only its dependencies, and uses it.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
readonly python=$1 wheel=$2
venv=$(mktemp -d)
trap 'rm -rf "$venv"' EXIT
unset PYTHONPATH

"$python" -m venv --without-pip "$venv"
# PYTHON's own, so that the check needs no network.
numpy=$("$python" -c 'import numpy; print(numpy.__path__[0])')
ln -s "$numpy" "$numpy".libs "$numpy"-*.dist-info "$venv"/lib/python*/site-packages
cloudpickle=$("$python" -c 'import cloudpickle; print(cloudpickle.__path__[0])')
ln -s "$cloudpickle" "$cloudpickle"-*.dist-info "$venv"/lib/python*/site-packages
"$python" -m pip --python "$venv/bin/python" install --quiet --disable-pip-version-check \
  --no-index "$wheel"

cd "$venv"
bin/python "$here/wheel_user.py"
