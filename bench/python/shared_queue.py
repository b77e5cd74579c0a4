"""Four children write to one queue and four read it: `shared_queue.py baton|fifo [MIB] [many]`."""

import contextlib
import functools
import importlib
import pickle
import sys
import time
from collections.abc import Callable
from multiprocessing import Pipe
from queue import Empty
from typing import Any

import numpy as np
from contender import answer_rounds

WRITERS = READERS = 4
BOUND = 64
BATCH = 100
ROUND_SECONDS = 0.1

# Each begins with its number.
ITEMS: dict[str, Callable[[int], tuple[Any, ...]]] = {
    "tuple": lambda number: (number, 0.5, "name"),
    "step": functools.partial(lambda array, number: (number, array, 1.0), np.zeros(17, np.float32)),
    "frame": functools.partial(lambda array, number: (number, array), np.ones((4, 84, 84), "u1")),
    "mebibyte": functools.partial(lambda array, number: (number, array), np.ones(1 << 20, "u1")),
}


def write(queue: Any, item: str, count: int) -> None:
    make = ITEMS[item]
    for number in range(count):
        queue.put(make(number))


def write_many(queue: Any, item: str, count: int) -> None:
    make = ITEMS[item]
    for first in range(0, count, BATCH):
        queue.put_many([make(number) for number in range(first, min(first + BATCH, count))])


def read(queue: Any) -> int:
    total = 0
    while True:
        with contextlib.suppress(Empty):  # faster-fifo raises it when its own buffer has to grow.
            while (item := queue.get()) is not None:
                total += item[0]
            return total


def read_many(queue: Any) -> int:
    total = 0
    while True:
        try:
            items = queue.get_many(max_messages_to_get=BATCH)
        except Empty:
            continue
        total += sum(item[0] for item in items if item is not None)
        if items[-1] is None:
            for _ in range(items.count(None) - 1):  # Those are the other readers'.
                queue.put(None)
            return total


def obey(orders: Any, queues: dict[bool, Any], work: Callable[..., object]) -> None:
    while True:
        is_bounded, *arguments = orders.recv()
        orders.send(work(queues[is_bounded], *arguments))


class Workloads:
    def __init__(self, library: str, mebibytes: str = "0", calls: str = "single") -> None:
        module = "baton.multiprocessing" if library == "baton" else "multiprocessing"
        context = importlib.import_module(module).get_context("fork")
        if library == "baton":
            self._queues = {False: context.Queue(), True: context.Queue(BOUND)}
        else:
            make = functools.partial(
                importlib.import_module("faster_fifo").Queue,
                int(mebibytes) << 20,
                loads=pickle.loads,
                dumps=functools.partial(pickle.dumps, protocol=5),
            )
            self._queues = {False: make(), True: make(maxsize=BOUND)}

        def start(work: Callable[..., object]) -> Any:
            mine, theirs = Pipe()
            context.Process(target=obey, args=(theirs, self._queues, work), daemon=True).start()
            return mine

        self._writers = [start(write_many if calls == "many" else write) for _ in range(WRITERS)]
        self._readers = [start(read_many if calls == "many" else read) for _ in range(READERS)]
        self._counts: dict[tuple[str, bool], int] = {}

    def run(self, item: str, is_bounded: bool) -> list[float]:
        count = self._counts.get((item, is_bounded), 100)
        start = time.perf_counter()
        for reader in self._readers:
            reader.send((is_bounded,))
        for writer in self._writers:
            writer.send((is_bounded, item, count))
        for writer in self._writers:
            writer.recv()
        for _ in self._readers:
            self._queues[is_bounded].put(None)
        total = sum(reader.recv() for reader in self._readers)
        each = (time.perf_counter() - start) / (WRITERS * count)
        assert total == WRITERS * count * (count - 1) // 2
        self._counts[item, is_bounded] = max(int(ROUND_SECONDS / each / WRITERS), 20)
        return [each * 1e6]


if __name__ == "__main__":
    workloads = Workloads(*sys.argv[1:])
    answer_rounds(
        {
            **{item: functools.partial(workloads.run, item, False) for item in ITEMS},
            "bounded": functools.partial(workloads.run, "tuple", True),
        }
    )
