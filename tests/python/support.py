"""What tests of every subject need."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

# Seconds for a wait that has to succeed, on however loaded a machine.
PATIENCE = 30


def scaled(usual, full):
    return full if os.environ.get("BATON_SOAK") == "1" else usual


def eventually(condition, describe=lambda: "it never came true"):
    """Polls for what no event announces, and returns what `condition` gave."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.005)
    return result


def _read_of(pid, name):
    """The kernel cuts a process's name at a byte, and any process may be the one that is read."""
    return Path(f"/proc/{pid}/{name}").read_text(errors="replace")


def status_of(pid):
    """The state and the parent of a process, or None if there is no such process."""
    try:
        state, parent = _read_of(pid, "stat").rpartition(")")[2].split()[:2]
    except OSError:
        return None
    return state, int(parent)


def is_gone(pid):
    status = status_of(pid)
    return status is None or status[0] == "Z"


def stop_all_threads(pid):
    """Some threads of a process run on for a while after SIGSTOP has been sent."""
    os.kill(pid, signal.SIGSTOP)
    tasks = Path(f"/proc/{pid}/task")
    eventually(lambda: all((status_of(task.name) or "T")[0] == "T" for task in tasks.iterdir()))


def children(parent=None):
    """The command line of each living child, by its id."""
    found = {}
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        status = status_of(pid)
        if status and status[0] != "Z" and status[1] == (parent or os.getpid()):
            try:
                found[pid] = _read_of(pid, "cmdline").replace("\0", " ")
            except OSError:
                continue
    return found


def python_environment():
    """For a program that imports what the tests can."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}


def start_program(folder, source, *args):
    """Starts `source` as a script of its own, with pipes for its output."""
    script = folder / "program.py"
    script.write_text(textwrap.dedent(source))
    return subprocess.Popen(
        [sys.executable, script, *map(str, args)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=python_environment(),
    )


def finish(program):
    """Its exit code, output and errors, once it and all that share its pipes are gone."""
    with program:
        try:
            output, errors = program.communicate(timeout=PATIENCE)
        finally:
            program.kill()
    return program.returncode, output, errors
