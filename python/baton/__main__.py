"""The `baton` command, which is a program of its own inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

import numpy as np

import baton


def _check_python() -> str:
    """Tries a node in this interpreter, and returns the option that tells `doctor` the outcome.

    The program cannot find that out: an interpreter, conda's for one, may bring its own libraries.
    """
    try:
        baton.empty((1,), np.uint8).fill(1)
        baton.shutdown()
    except Exception as error:
        return f"--python-fails=no node works in {sys.executable}: {type(error).__name__}: {error}"
    return f"--python-works=a node works in {sys.executable}"


def main() -> NoReturn:
    """Becomes that program."""
    arguments = sys.argv[1:]
    if arguments[:1] == ["doctor"]:
        arguments.insert(1, _check_python())
    # Python ignores it, and the program would go on doing so.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = Path(__file__).parent / "_bin" / "baton"
    try:
        os.execv(program, ["baton", *arguments])
    except OSError as error:
        sys.exit(f"baton: cannot run {program}: {error.strerror}; install the package again")


if __name__ == "__main__":
    main()
