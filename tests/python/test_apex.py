"""examples/apex. Under `BATON_SOAK=1` it also takes some steps on Pong."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import PATIENCE, children, eventually, is_gone, python_environment, scaled

import baton

for library in ("torch", "ale_py", "cv2", "tqdm"):
    pytest.importorskip(library)
events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")

EXAMPLE = Path(__file__).parents[2] / "examples" / "apex" / "apex.py"


def start(folder, *arguments):
    command = [sys.executable, EXAMPLE, "--folder", folder, *arguments]
    with (folder / "output").open("w") as output:
        return subprocess.Popen(command, stdout=output, stderr=output, env=python_environment())


def family_of(pid):
    return [pid, *(each for child in children(pid) for each in family_of(child))]


def kill_whole(program):
    """Stops them all first, so that none can save on hearing of another's death."""
    family = family_of(program.pid)
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in family:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    program.wait()
    eventually(lambda: all(map(is_gone, family)))


def run(folder, *arguments):
    program = start(folder, *arguments)
    try:
        program.wait(10 * PATIENCE)
    finally:
        if program.poll() is None:
            kill_whole(program)
        print(output := (folder / "output").read_text())
    assert "Traceback" not in output and "baton" not in output.lower()
    return program.returncode, output


def saved_state(folder):
    path = folder / "learner.safetensors"
    return baton.load_weights(path).state() if path.exists() else {"updates": 0}


def test_it_is_killed_whole_then_resumes_and_learns_cartpole(tmp_path):
    first = start(tmp_path, "--env=CartPole-v1", "--save-every=0.2")
    try:
        eventually(lambda: (tmp_path / "replay").exists())
        eventually(lambda: saved_state(tmp_path)["updates"] >= 4)
        eventually(lambda: baton.load_replay(tmp_path / "replay").stats().size >= 1000)
    finally:
        kill_whole(first)
    updates = saved_state(tmp_path)["updates"]
    size = baton.load_replay(tmp_path / "replay").stats().size

    code, output = run(tmp_path, "--env=CartPole-v1", "--updates=20000")
    assert f"starting at update {updates}, with {size} transitions" in output
    assert (code, output.splitlines()[-1]) == (0, "solved")
    state = saved_state(tmp_path)
    assert state["optimizer"]["state"][0]["step"] == state["updates"] > updates
    inserted = int(re.findall(r"steps=(\d+)", output)[-1])
    assert baton.load_replay(tmp_path / "replay").stats().size >= inserted > size

    board = events.EventAccumulator(str(tmp_path)).Reload()
    assert board.Scalars("loss")[-1].step == state["updates"]
    assert sum(each.value for each in board.Scalars("return")[-10:]) >= 4750


@pytest.mark.skipif(not scaled(False, True), reason="Pong runs only with BATON_SOAK=1")
def test_it_trains_on_pong_and_stores_each_frame_once(tmp_path):
    code, output = run(tmp_path, "--updates=8")
    assert (code, output.splitlines()[-1]) == (1, "not solved")
    replay = baton.load_replay(tmp_path / "replay")
    assert replay.sample(2).records["next_obs"].shape == (2, 4, 84, 84)
    assert (tmp_path / "replay").stat().st_size < 1.1 * 84 * 84 * replay.stats().size


def test_it_has_under_200_lines():
    assert len(EXAMPLE.read_text().splitlines()) < 200
