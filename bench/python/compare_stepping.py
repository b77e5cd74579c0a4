"""Batched inference for environments, beside torch.multiprocessing and Gymnasium."""

import contextlib
from collections.abc import Sequence

from compare_queues import TORCH_SETTINGS
from contender import running
from report import Report, interleave

PEERS = ["torch", "gymnasium"]
ROUNDS = 7


def compare(report: Report) -> None:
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
