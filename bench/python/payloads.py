"""Calls that return their argument: `payloads.py baton`, or `payloads.py pipe` for pickles."""

import dataclasses
import functools
import multiprocessing
import pickle
import random
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
from contender import answer_rounds, time_calls

import baton

Call = Callable[[Any], Any]


@dataclasses.dataclass
class Transition:
    step: int
    reward: float
    done: bool
    note: str


class Sample:
    def __init__(self, step: int) -> None:
        self.step, self.reward = step, random.random()

    def __eq__(self, other: object) -> bool:
        return vars(self) == vars(other)


class Point(NamedTuple):
    x: float
    y: float
    label: int


def _numbers(count: int, below: int) -> list[int]:
    return [random.randrange(below) for _ in range(count)]


def _words(count: int) -> list[str]:
    return [f"word{number}" for number in _numbers(count, 10**6)]


def _fields(step: int) -> dict[str, Any]:
    return {"step": step, "reward": random.random(), "done": step % 7 == 0, "note": "ok"}


PAYLOADS: dict[str, Callable[[], Any]] = {
    "100,000 floats": lambda: [random.random() for _ in range(100_000)],
    "100,000 integers below 100": lambda: _numbers(100_000, 100),
    "1,000 lists of 200 integers": lambda: [_numbers(200, 50_000) for _ in range(1000)],
    "2,000 small dicts": lambda: [_fields(step) for step in range(2000)],
    "2,000 dataclasses": lambda: [Transition(**_fields(step)) for step in range(2000)],
    "1,000 small arrays": lambda: [np.full(8, number, np.float32) for number in range(1000)],
    "16 MiB of bytes": lambda: random.randbytes(16 << 20),
    "one small array": lambda: np.arange(5.0),
    "a step's result": lambda: (np.ones(4, np.float32), 1.0, False, {}),
    "a command with a NumPy scalar": lambda: ("step", np.int64(1)),
    "2,000 NumPy scalars": lambda: list(np.arange(2000, dtype=np.float32)),
    "10,000 strings": lambda: _words(10_000),
    "10,000 strings, 10 distinct": lambda: _words(10) * 1000,
    "4 MiB of text": lambda: "naïve text. " * ((4 << 20) // 12),
    "5,000 mixed tuples": lambda: [(n, str(n), n / 2, None) for n in range(5000)],
    "2,000 named tuples": lambda: [Point(n / 2, n / 3, n) for n in range(2000)],
    "2,000 objects of a plain class": lambda: [Sample(step) for step in range(2000)],
    "a dict of 10,000 keys": lambda: {word: len(word) for word in _words(10_000)},
    "a set of 10,000 integers": lambda: set(_numbers(10_000, 10**9)),
    "a small set": lambda: {1, 2, 3},
}


class Echo(baton.Actor):
    def echo(self, value: Any) -> Any:
        return value


def baton_call() -> Call:
    ask = baton.spawn(Echo).echo.ask
    return lambda value: ask(value).get()


def serve(pipe: Connection) -> None:
    while True:
        pipe.send_bytes(pickle.dumps(pickle.loads(pipe.recv_bytes()), pickle.HIGHEST_PROTOCOL))


def pipe_call() -> Call:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()

    def call(value: Any) -> Any:
        ours.send_bytes(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        return pickle.loads(ours.recv_bytes())

    return call


def are_equal(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        return first.dtype == second.dtype and np.array_equal(first, second)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(are_equal, first, second))
    return bool(first == second)


@functools.lru_cache(maxsize=1)
def checked_payload(call: Call, name: str) -> Any:
    random.seed(1)
    payload = PAYLOADS[name]()
    assert are_equal(call(payload), payload)
    return payload


def time_echoes(call: Call, name: str) -> list[float]:
    payload = checked_payload(call, name)
    return time_calls(lambda _: payload, call)


if __name__ == "__main__":
    echo = {"baton": baton_call, "pipe": pipe_call}[sys.argv[1]]()
    answer_rounds({name: functools.partial(time_echoes, echo, name) for name in PAYLOADS})
