"""One program under baton.multiprocessing and torch.multiprocessing, in three styles."""

import contextlib
import itertools

from contender import running
from report import Report, interleave

PEERS = ["torch"]
ROUNDS = 7
TORCH_SETTINGS = list(
    itertools.product(("Queue", "SimpleQueue"), ("file_descriptor", "file_system"))
)

ROUND_TRIP = "Round trip through two queues"
STREAM = "Producer, relay and consumer"
ROWS = (
    ("tensor small", f"{ROUND_TRIP}, with a new tensor of 5 elements", 25),
    ("tensor large", f"{ROUND_TRIP}, with a new tensor of 1 MiB", 20),
    ("tensor stream", f"{STREAM}: the time for each tensor of 5 elements", 50),
    ("ndarray small", f"{ROUND_TRIP}, with a new NumPy array of 5 elements", 2),
    ("ndarray large", f"{ROUND_TRIP}, with a new NumPy array of 1 MiB", 2),
    ("ndarray stream", f"{STREAM}: the time for each NumPy array of 5 elements", 2),
    ("index small", f"{ROUND_TRIP}, with the index of a buffer that was shared before", 2),
    ("index stream", f"{STREAM}: the time for each such index, which a third queue returns", 2),
)


def compare(report: Report) -> None:
    with contextlib.ExitStack() as stack:
        peers = {
            settings: stack.enter_context(running("queues.py", "torch.multiprocessing", *settings))
            for settings in TORCH_SETTINGS
        }
        baton = stack.enter_context(
            running("queues.py", "baton.multiprocessing", "Queue", "file_descriptor")
        )
        for workload, heading, target in ROWS:
            rounds = {
                f"torch {kind}, {strategy}": rounds_of(workload)
                for (kind, strategy), rounds_of in peers.items()
                # The strategy matters only where a tensor is sent.
                if workload.startswith("tensor") or strategy == "file_system"
            }
            rounds["Baton Queue"] = baton(workload)
            report.compare(heading, interleave(ROUNDS, rounds), target)
