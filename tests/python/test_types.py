"""What mypy and pyright make of a program that declares its methods."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typed_user

import baton

PROGRAM = Path(typed_user.__file__)
ROOT = PROGRAM.parents[2]
WRONG = {
    number
    for number, line in enumerate(PROGRAM.read_text().splitlines(), 1)
    if line.endswith("# wrong")
}


def check(*command):
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=ROOT, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def test_mypy_refuses_each_mistake_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    said = check("mypy", f"--cache-dir={tmp_path}", "--follow-imports=silent", PROGRAM)
    assert {int(number) for number in re.findall(r":(\d+): error", said)} == WRONG, said


def test_pyright_refuses_each_mistake_and_nothing_else(tmp_path):
    pytest.importorskip("pyright")
    project = tmp_path / "pyrightconfig.json"
    project.write_text(json.dumps({"extraPaths": [str(ROOT / "python")]}))
    said = check("pyright", "--outputjson", "--project", project, PROGRAM)
    found = json.loads(said)["generalDiagnostics"]
    assert {each["range"]["start"]["line"] + 1 for each in found} == WRONG, said


def test_a_typed_program_runs_as_any_other():
    assert typed_user.uses() == [5, 1, 4, 4, 1, 6, 10, 8, 4, 4, 8]


def test_a_ref_is_not_typed_as_another_class():
    counter = baton.spawn(typed_user.Counter, 0, options=typed_user.HERE)
    with pytest.raises(baton.TypeMismatchError, match="for a Counter, and not a Doubler"):
        baton.typed(counter, typed_user.Doubler)


def test_arguments_beside_a_bound_class_are_refused():
    with pytest.raises(baton.TypeMismatchError, match="arguments to `bind`"):
        baton.spawn(baton.bind(typed_user.Counter, 0), step=2)
