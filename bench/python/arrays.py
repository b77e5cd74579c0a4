"""The ways to send an array, and forks that inherit some: `arrays.py baton` or `arrays.py pipe`."""

import functools
import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from contender import answer_rounds, time_calls

import baton

SIZES = {"1 KiB": 1 << 10, "1 MiB": 1 << 20, "64 MiB": 64 << 20}
HELD = {"200,000 small": (200_000, 32), "2,000 large": (2_000, 64 << 10)}

Call = Callable[[str, Any], Any]


class Server(baton.Actor):
    def ends(self, array: Any) -> int:
        return int(array[0]) + int(array[-1])

    def arrays(self, request: tuple[int, int]) -> list[Any]:
        return [np.ones(request[1], np.uint8) for _ in range(request[0])]


def serve(pipe: Connection) -> None:
    while True:
        method, argument = pipe.recv()
        pipe.send(getattr(Server(), method)(argument))


def pipe_call() -> Call:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()

    def call(method: str, argument: Any) -> Any:
        ours.send((method, argument))
        return ours.recv()

    return call


def baton_call() -> Call:
    server = baton.spawn(Server)
    return lambda method, argument: getattr(server, method).ask(argument).get()


def time_each(step: Callable[[], object]) -> list[float]:
    return time_calls(int, lambda _: step())


def time_sends(call: Call, is_baton: bool, way: str, size: int) -> list[float]:
    """A moved array is new each time, and only its ends are written. The others are sent again."""
    if way != "move":
        kept = np.ones(size, np.uint8)
        kept = baton.freeze(kept) if is_baton and way == "freeze" else kept
        return time_each(lambda: call("ends", kept))

    def send_new() -> None:
        array = (baton.empty if is_baton else np.empty)(size, np.uint8)
        array[0] = array[-1] = 1
        call("ends", baton.move(array) if is_baton else array)

    return time_each(send_new)


def time_forks(call: Call, count: int, size: int) -> list[float]:
    held = [array for _ in range(100) for array in call("arrays", (count // 100, size))]
    times = time_each(lambda: os.waitpid(os.fork() or os._exit(0), 0))
    assert len(held) == count
    return times


if __name__ == "__main__":
    warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork beside threads.
    uses_baton = sys.argv[1] == "baton"
    server_call = baton_call() if uses_baton else pipe_call()
    sends = {
        f"{way} {name}": functools.partial(time_sends, server_call, uses_baton, way, size)
        for way in ("plain", "move", "freeze")
        for name, size in SIZES.items()
    }
    forks = {
        f"fork {name}": functools.partial(time_forks, server_call, *HELD[name]) for name in HELD
    }
    answer_rounds({**sends, **forks})
