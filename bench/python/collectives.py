"""Two ranks that sum an array: `collectives.py baton`, or `collectives.py torch` for
torch.distributed with Gloo on the loopback."""

import functools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from contender import answer_rounds

import baton

# The bytes of the array, and the number of sums in a round.
SIZES = {"64 B": (64, 100), "1 MiB": (1 << 20, 30), "10 MiB": (10 << 20, 5)}


def join(meeting: Path, rank: int) -> tuple[Callable[[], object], Callable[[Any], object]]:
    """The barrier, and the all-reduce of an array on the heap."""
    if sys.argv[1] == "baton":
        group = baton.Group(meeting, rank, 2)
        return group.barrier, group.all_reduce
    import torch
    import torch.distributed as distributed

    distributed.init_process_group("gloo", init_method=meeting.as_uri(), rank=rank, world_size=2)
    return distributed.barrier, lambda array: distributed.all_reduce(torch.from_numpy(array))


def run_rank(meeting: Path, rank: int, pipe: Connection) -> None:
    barrier, all_reduce = join(meeting, rank)
    while True:
        size, count = SIZES[pipe.recv()]
        array = np.empty(size // 4, np.float32)
        times = []
        for _ in range(count):
            array.fill(rank + 1)
            barrier()
            start = time.perf_counter()
            all_reduce(array)
            times.append((time.perf_counter() - start) * 1e6)
        assert (array == 3).all()
        pipe.send(times)


def start_rank(meeting: Path, rank: int) -> Connection:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=run_rank, args=(meeting, rank, theirs), daemon=True).start()
    theirs.close()
    return ours


def time_sums(ranks: list[Connection], size: str) -> list[float]:
    """The slower rank's time for each."""
    for rank in ranks:
        rank.send(size)
    return list(map(max, *(rank.recv() for rank in ranks)))


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        pipes = [start_rank(Path(folder, "meeting"), rank) for rank in range(2)]
        answer_rounds({size: functools.partial(time_sums, pipes, size) for size in SIZES})
