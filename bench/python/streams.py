"""Streams from an actor in another process: `streams.py baton`, or `streams.py ray`."""

import contextlib
import functools
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import numpy as np
from actors import ray_started
from contender import answer_rounds

import baton

# From a method's name and a count to the items.
Open = Callable[[str, int], Iterator[Any]]


class Source:
    def __init__(self) -> None:
        self.array = np.ones(1 << 20, np.uint8)

    def numbers(self, count: int) -> Iterator[int]:
        for number in range(count):  # noqa: UP028 - Ray calls `send`, which a range lacks.
            yield number

    def arrays(self, count: int) -> Iterator[Any]:
        """Each side copies the array once, into its shared memory."""
        for _ in range(count):
            yield self.array


class AsyncSource:
    async def async_numbers(self, count: int) -> AsyncIterator[int]:
        for number in range(count):
            yield number


class BatonSource(Source, AsyncSource, baton.Actor):
    pass


@contextlib.contextmanager
def baton_streams() -> Iterator[Open]:
    actor = baton.spawn(BatonSource)
    yield lambda method, count: iter(getattr(actor, method).stream(count))


@contextlib.contextmanager
def ray_streams() -> Iterator[Open]:
    """With no back-pressure, which is faster, and a store in which a round never spills."""
    with ray_started(store_bytes=500 << 20):
        import ray

        # One async method would put all of an actor's methods on an event loop.
        plain, looping = (
            ray.remote(cls).options(enable_task_events=False).remote()
            for cls in (Source, AsyncSource)
        )

        def open_stream(method: str, count: int) -> Iterator[Any]:
            actor = looping if hasattr(AsyncSource, method) else plain
            return map(ray.get, getattr(actor, method).remote(count))

        yield open_stream


def time_items(open_stream: Open, method: str, count: int) -> list[float]:
    """From the call to the end of the stream, for each item."""
    start = time.perf_counter()
    taken = sum(1 for _ in open_stream(method, count))
    elapsed = time.perf_counter() - start
    assert taken == count
    return [elapsed / count * 1e6]


def time_first_items(open_stream: Open) -> list[float]:
    times = []
    for _ in range(100):
        start = time.perf_counter()
        items = open_stream("numbers", 4)
        first = next(items)
        times.append((time.perf_counter() - start) * 1e6)
        assert [first, *items] == [0, 1, 2, 3]
    return times


if __name__ == "__main__":
    with {"baton": baton_streams, "ray": ray_streams}[sys.argv[1]]() as opener:
        answer_rounds(
            {
                "numbers": functools.partial(time_items, opener, "numbers", 2000),
                "async": functools.partial(time_items, opener, "async_numbers", 2000),
                "first": functools.partial(time_first_items, opener),
                "arrays": functools.partial(time_items, opener, "arrays", 200),
            }
        )
