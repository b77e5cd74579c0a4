"""Saving and loading a replay, beside cpprb's `save_transitions` and `load_transitions`."""

import contextlib

from contender import running
from report import Report, interleave

PEERS = ["cpprb"]
ROUNDS = 3

ROWS = (
    ("save frames", "Replay: save 10,000 records with an 84x84 frame, to the disk"),
    ("load frames", "Replay: load them"),
    ("save small", "Replay: save 200,000 records with 17 floats, to the disk"),
    ("load small", "Replay: load them"),
)


def compare(report: Report) -> None:
    with contextlib.ExitStack() as stack:
        contenders = {
            name: stack.enter_context(running("replay_files.py", argument))
            for name, argument in (("cpprb", "cpprb"), ("Baton", "baton"))
        }
        for workload, heading in ROWS:
            rounds = {name: rounds_of(workload) for name, rounds_of in contenders.items()}
            report.compare(heading, interleave(ROUNDS, rounds), None)
