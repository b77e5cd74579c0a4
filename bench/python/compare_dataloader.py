"""PyTorch's `DataLoader` on Baton's context, beside the same loader on its own."""

import contextlib
from collections.abc import Iterable

from contender import running
from report import Report, Samples, interleave

PEERS = ["torch"]
ROUNDS = 5
WORKERS = ("1", "2")

_WORKLOADS = (
    ("rows", "a batch of 32 rows of 16 floats, with labels", 2),
    ("tokens", "a dict of 3 tensors of 32x512 tokens", 2),
    ("dicts", "a dict of 50 tensors of 32x16 floats", 2),
    ("small images", "a batch of 128 images of 3x32x32 floats", 1.5),
    ("images", "a batch of 64 images of 3x224x224 floats", 2),
    ("whole", "a batch of 5 MiB that the data set has made, with batch_size=None", 1),
    ("costly", "a batch of 32 images of 3x224x224 floats, each resized from 512x512", None),
    ("text", "a batch of 32 strings of 1,000 characters", None),
    ("epochs", "an epoch of 10 small batches, with the start and end of its workers", None),
)


def compare(report: Report) -> None:
    theirs = {
        f"torch, {strategy}, num_workers={workers}": ("fork", workers, strategy)
        for strategy in ("file_descriptor", "file_system")
        for workers in WORKERS
    }
    ours = {f"Baton, num_workers={workers}": ("baton-fork", workers) for workers in WORKERS}
    # For scale: it sends nothing, but loads nothing while the trainer works.
    alone = {"no workers": ("fork", "0", "file_descriptor")}
    with contextlib.ExitStack() as stack:
        contenders = {
            name: stack.enter_context(running("dataloader.py", *arguments))
            for name, arguments in {**alone, **theirs, **ours}.items()
        }
        for workload, title, target in _WORKLOADS:
            samples = interleave(ROUNDS, {name: run(workload) for name, run in contenders.items()})
            heading = f"DataLoader: {title}"
            print(f"\n{heading}")
            for name, times in samples.items():
                print(f"  {name:<38}{times.describe('us')}")
            best, peer = _fastest(ours, samples), _fastest(theirs, samples)
            report.verdict(heading, samples[best], peer, samples[peer], target)


def _fastest(names: Iterable[str], samples: dict[str, Samples]) -> str:
    return min(names, key=lambda name: samples[name].median())
