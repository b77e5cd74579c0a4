"""Baton beside torch.multiprocessing, Ray and Gymnasium. Exits with 1 if a target is missed."""

import argparse
import contextlib
import importlib.util
import itertools
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from contender import running
from report import Report, interleave

ROUNDS = 9
TORCH_SETTINGS = list(
    itertools.product(("Queue", "SimpleQueue"), ("file_descriptor", "file_system"))
)


def queues(report: Report) -> None:
    with contextlib.ExitStack() as stack:
        contenders = {
            f"torch {kind}, {strategy}": stack.enter_context(
                running("queues.py", "torch.multiprocessing", kind, strategy)
            )
            for kind, strategy in TORCH_SETTINGS
        }
        contenders["Baton Queue"] = stack.enter_context(
            running("queues.py", "baton.multiprocessing", "Queue", "file_descriptor")
        )
        in_cpp = stack.enter_context(running(os.environ["BENCH_CPP"], "--relay-rounds"))
        for workload, heading, target in (
            ("small", "Round trip through two queues, with a new tensor of 5 elements", 25),
            ("large", "The same with a new tensor of 1 MiB", 20),
            ("stream", "Producer, relay and consumer: the time for each tensor of 5 elements", 50),
        ):
            rounds = {name: rounds_of(workload) for name, rounds_of in contenders.items()}
            if workload == "stream":
                rounds["Baton in C++"] = in_cpp(workload)
            samples = interleave(ROUNDS, rounds)
            cpp = samples.pop("Baton in C++", None)
            report.compare(heading, samples, target)
            if cpp is not None:
                del samples["Baton Queue"]
                report.compare("The same as a pipeline in C++", {**samples, "Baton": cpp}, 1000)


def stepping(report: Report) -> None:
    arguments: dict[str, Sequence[str]] = {
        f"torch {kind}, {strategy}": ("torch", kind, strategy, "tensors")
        for kind, strategy in TORCH_SETTINGS
    }
    queued = list(arguments)
    pickled, vector, ours = "torch SimpleQueue, pickled ndarrays", "AsyncVectorEnv", "Baton batched"
    arguments[pickled] = ("torch", "SimpleQueue", "file_system", "ndarrays")
    with contextlib.ExitStack() as stack:
        rounds = {
            name: stack.enter_context(running("stepping.py", *words))("steps")
            for name, words in {**arguments, vector: ["gymnasium"], ours: ["baton"]}.items()
        }
        samples = interleave(ROUNDS, rounds)

    heading = "Step of 8 environments with 84x84x4 observations and batched inference"
    print(f"\n{heading}")
    for name, times in samples.items():
        print(f"  {name:<36}{times.describe('us')}, {1e6 / times.median():,.0f} steps a second")
    best = min(queued, key=lambda name: samples[name].median())
    for peer, label, target in (
        (best, "queues", 5),
        (vector, vector, 1),
        (pickled, "pickles", None),
    ):
        report.verdict(f"{heading}, against {label}", samples[ours], peer, samples[peer], target)


def isolation() -> list[str] | None:
    """A command that keeps Ray's ports to itself, and ends all of its processes with the first."""
    command = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        command.append("--map-root-user")
    works = shutil.which("unshare") and subprocess.run([*command, "true"]).returncode == 0
    return command if works else None


def actors(report: Report) -> None:
    if (under := isolation()) is None:
        print("\nSkipped actors: Ray is run only in namespaces, which `unshare` cannot make here")
        return
    with running("actors.py", "ray", under=under) as ray, running("actors.py", "baton") as baton:
        for workload, heading, target in (
            ("number", "Call of an actor in another process, which returns its argument", 30),
            ("array", "The same with a NumPy array of 5 elements", None),
        ):
            rounds = {"Ray": ray(workload), "Baton ask": baton(workload)}
            report.compare(heading, interleave(2 * ROUNDS, rounds), target)


def arrays(report: Report) -> None:
    with running("arrays.py", "pipe") as pipe, running("arrays.py", "baton") as baton:
        for size in ("1 KiB", "1 MiB", "64 MiB"):
            for way in ("plain", "move", "freeze"):
                rounds = {
                    "Pickle over a pipe": pipe(f"{way} {size}"),
                    "Baton": baton(f"{way} {size}"),
                }
                heading = f"Call with an array of {size}, sent by {way}, whose ends are read"
                report.compare(heading, interleave(ROUNDS, rounds), None)
        for held in ("200,000 small", "2,000 large"):
            rounds = {"Ordinary arrays": pipe(f"fork {held}"), "Baton's": baton(f"fork {held}")}
            heading = (
                f"Fork of a process that has received {held} arrays, until the child has exited"
            )
            report.compare(heading, interleave(ROUNDS, rounds), None)


def main() -> int:
    benchmarks = {
        "queues": (queues, ["torch"]),
        "actors": (actors, ["ray"]),
        "arrays": (arrays, []),
        "stepping": (stepping, ["torch", "gymnasium"]),
    }
    for file in sorted(Path(__file__).parent.glob("compare_*.py")):
        module = importlib.import_module(file.stem)
        benchmarks[file.stem.removeprefix("compare_")] = (module.compare, module.PEERS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", choices=list(benchmarks))
    only = parser.parse_args().only
    report = Report()
    for name, (benchmark, peers) in benchmarks.items():
        if only not in (None, name):
            continue
        if missing := [peer for peer in peers if importlib.util.find_spec(peer) is None]:
            print(f"\nSkipped {name}: {missing[0]} is not installed")
        else:
            benchmark(report)
    if file := os.environ.get("BENCH_JSON"):
        report.add_to_json(Path(file))
    return 0 if report.all_met else 1


if __name__ == "__main__":
    sys.exit(main())
