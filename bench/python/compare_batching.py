"""Batched inference beside a loop that stacks pickled requests from a pipe."""

import itertools

from contender import running
from report import Report, interleave

PEERS: list[str] = []
ROUNDS = 5


def compare(report: Report) -> None:
    with running("batching.py", "pipe") as pipe, running("batching.py", "baton") as baton:
        for observation, size in itertools.product(("17 floats", "a frame"), (8, 80)):
            workload = f"{size} {observation}"
            rounds = {"Pickle over a pipe": pipe(workload), "Baton": baton(workload)}
            heading = f"Batched inference: each of {size} requests with {observation}"
            report.compare(heading, interleave(ROUNDS, rounds), None)
        rounds = {"Pickle over a pipe": pipe("padded"), "Baton": baton("padded")}
        heading = "Batched inference: each of 32 requests with 8 to 512 tokens, padded and cut"
        report.compare(heading, interleave(ROUNDS, rounds), None)
