"""An all-reduce from Python beside torch.distributed's. bench/all_reduce.cpp has Open MPI."""

from contender import running
from report import Report, interleave

PEERS = ["torch"]
ROUNDS = 5


def compare(report: Report) -> None:
    with running("collectives.py", "torch") as torch, running("collectives.py", "baton") as baton:
        for size in ("64 B", "1 MiB", "10 MiB"):
            rounds = {"torch.distributed, Gloo": torch(size), "Baton": baton(size)}
            heading = f"All-reduce of a NumPy array of {size}, 2 ranks"
            report.compare(heading, interleave(ROUNDS, rounds), None)
