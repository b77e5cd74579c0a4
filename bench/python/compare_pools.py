"""A pool of two actors beside Ray's actors and its ActorPool, and the start of a large pool."""

import importlib.util

from compare_actors import isolation
from contender import running
from report import Report, interleave

PEERS = ["ray"]
ROUNDS = 7
START_ROUNDS = 3


def compare_calls(report: Report) -> None:
    if (under := isolation()) is None:
        print("\nSkipped pools: Ray is run only in namespaces, which `unshare` cannot make here")
        return
    with running("pools.py", "ray", under=under) as ray, running("pools.py", "baton") as baton:
        for workload, heading, target in (
            ("ask", "Call of either of two actors, which returns its argument", 20),
            ("map", "Map of that method over 2,000 numbers, for each", 20),
            ("all", "Call of both actors with a number", 20),
            ("large", "The same with a NumPy array of 8 MiB, which is copied once", None),
        ):
            rounds = {"Ray, by hand": ray(workload)}
            if workload in ("ask", "map"):
                rounds["ray.util.ActorPool"] = ray(f"{workload} pool")
            rounds["Baton pool"] = baton(workload)
            report.compare(heading, interleave(ROUNDS, rounds), target)


def compare_starts(report: Report) -> None:
    if importlib.util.find_spec("torch") is None:
        print("\nSkipped the start of a pool: torch is not installed")
        return
    with running("pools.py", "start") as start:
        rounds = {"one plain actor": start("one"), "a pool of 32": start("pool")}
        heading = "Start of actors that import PyTorch: 32 in at most 3x the time of one"
        report.compare(heading, interleave(START_ROUNDS, rounds), 0.334)


def compare(report: Report) -> None:
    compare_calls(report)
    compare_starts(report)
