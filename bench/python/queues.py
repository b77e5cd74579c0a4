"""One program for both modules: `queues.py MODULE QUEUE_CLASS SHARING_STRATEGY`.

What travels is a new tensor, a new NumPy array, which PyTorch pickles, or only the index of a
buffer that was shared before the processes started.
"""

import functools
import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from contender import answer_rounds, time_calls
from report import Round

SMALL = 5
LARGE = (1 << 20) // 8
DEPTH = 256
STREAM_SECONDS = 0.15
SHORTEST_STREAM = 200

FILLED: dict[str, Callable[[tuple[int], int], Any]] = {"tensor": torch.full, "ndarray": np.full}


def forward(source: Any, target: Any) -> None:
    while True:
        target.put(source.get())


def produce(orders: Any, target: Any, free: Any, shared: Any) -> None:
    buffers = shared.numpy()
    while True:
        style, count = orders.get()
        for number in range(count):
            if style == "index":
                index = free.get()
                buffers[index] = number
                target.put(index)
            else:
                target.put(FILLED[style]((SMALL,), number))


class Workloads:
    def __init__(self, module: str, queue_class: str, strategy: str) -> None:
        mp = importlib.import_module(module)
        mp.set_sharing_strategy(strategy)
        context = mp.get_context("fork")
        make = context.SimpleQueue if queue_class == "SimpleQueue" else lambda: context.Queue(DEPTH)
        self._requests, self._replies = make(), make()
        self._orders, produced, self._relayed, self._free = make(), make(), make(), make()
        shared = torch.zeros((DEPTH, SMALL), dtype=torch.int64).share_memory_()
        self._buffers = shared.numpy()
        for target, arguments in (
            (forward, (self._requests, self._replies)),
            (produce, (self._orders, produced, self._free, shared)),
            (forward, (produced, self._relayed)),
        ):
            context.Process(target=target, args=arguments, daemon=True).start()
        for index in range(DEPTH):
            self._free.put(index)
        self._stream_lengths: dict[str, int] = {}

    def _echo(self, item: Any) -> Any:
        self._requests.put(item)
        return self._replies.get()

    def round_trips(self, style: str, elements: int) -> list[float]:
        filled = functools.partial(FILLED[style], (elements,))
        assert (self._echo(filled(7)) == filled(7)).all()
        return time_calls(filled, self._echo)

    def index_round_trips(self) -> list[float]:
        """No round trip times the filling of its array, so a buffer's size makes no difference."""
        assert self._echo(7) == 7
        return time_calls(lambda number: number % DEPTH, self._echo)

    def _consume_array(self) -> Any:
        return self._relayed.get().tolist()[0]

    def _consume_index(self) -> Any:
        index = self._relayed.get()
        first = self._buffers[index].tolist()[0]
        self._free.put(index)
        return first

    def stream(self, style: str) -> list[float]:
        count = self._stream_lengths.get(style, SHORTEST_STREAM)
        consume = self._consume_index if style == "index" else self._consume_array
        start = time.perf_counter()
        self._orders.put((style, count))
        total = sum(consume() for _ in range(count))
        each = (time.perf_counter() - start) / count
        assert total == count * (count - 1) // 2
        self._stream_lengths[style] = max(int(STREAM_SECONDS / each), SHORTEST_STREAM)
        return [each * 1e6]


if __name__ == "__main__":
    workloads = Workloads(*sys.argv[1:])
    rounds: dict[str, Round] = {"index small": workloads.index_round_trips}
    for name in FILLED:
        rounds[f"{name} small"] = functools.partial(workloads.round_trips, name, SMALL)
        rounds[f"{name} large"] = functools.partial(workloads.round_trips, name, LARGE)
    for name in (*FILLED, "index"):
        rounds[f"{name} stream"] = functools.partial(workloads.stream, name)
    answer_rounds(rounds)
