"""Baton's replay beside cpprb's multi-process buffers, with each of their kinds of memory."""

import contextlib

from contender import running
from report import Report, Samples, interleave

PEERS = ["cpprb"]
ROUNDS = 5

ROWS = (
    ("insert small", "Replay: insert a record with 17 floats", None),
    ("insert frames", "Replay: insert a record with a 4x84x84 frame", 2),
    ("insert bare frames", "Replay: insert a 4x84x84 frame alone", 2),
    ("insert first", "Replay: make one for 4,000 records with frames, and fill it", None),
    ("insert_batch frames", "Replay: insert a batch of 100 records with frames", None),
    ("sample small", "Replay: sample 256 records with 17 floats", 2),
    ("sample frames", "Replay: sample 32 records with frames", 1),
    ("learn 256", "Replay: sample 256 records by priority, and update their priorities", None),
    ("learn 2560", "Replay: the same with 2,560 records", None),
)

EPISODE_ROWS = (
    ("append", "Episodes: append a step of Atari", 2),
    ("append 16", "Episodes: append a step of each of 16 Atari environments", 2),
    ("sample 32", "Episodes: sample 32 Atari transitions", 1),
    ("sample 512", "Episodes: sample 512 Atari transitions", 1),
    ("learn 32", "Episodes: sample 32 by priority, and update their priorities", 1),
)


def compare(report: Report) -> None:
    compare_records(report)
    compare_episodes(report)


def compare_episodes(report: Report) -> None:
    """Only cpprb's buffers for one process share frames."""
    with running("episodes.py", "cpprb") as peer, running("episodes.py", "baton") as ours:
        contenders = {"cpprb, in one process": peer, "Baton": ours}
        print("\nEpisodes: the memory of 100,000 Atari transitions")
        for name, rounds_of in contenders.items():
            memory = Samples()
            memory.add_round(rounds_of("memory")())
            print(f"  {name:<36}{memory.describe('MiB')}")
        for workload, heading, target in EPISODE_ROWS:
            rounds = {name: rounds_of(workload) for name, rounds_of in contenders.items()}
            report.compare(heading, interleave(ROUNDS, rounds), target)


def compare_records(report: Report) -> None:
    with contextlib.ExitStack() as stack:
        contenders = {
            f"cpprb, {backend}": stack.enter_context(running("replay.py", "cpprb", backend))
            for backend in ("sharedctypes", "SharedMemory")
        }
        contenders["Baton"] = stack.enter_context(running("replay.py", "baton"))
        for workload, heading, target in ROWS:
            rounds = {name: rounds_of(workload) for name, rounds_of in contenders.items()}
            report.compare(heading, interleave(ROUNDS, rounds), target)
