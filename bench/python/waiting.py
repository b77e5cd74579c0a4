"""Many tasks or futures that wait at once: `waiting.py baton`, or `waiting.py standard`."""

import asyncio
import concurrent.futures
import functools
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

from contender import answer_rounds

import baton

CAPACITY = 8
SIZES = (300, 3000)

Ends = tuple[Callable[[int], Awaitable[None]], Callable[[], Awaitable[int]]]


def negate(number: int) -> int:
    return -number


class Negator(baton.Actor):
    def negate(self, number: int) -> int:
        return -number


class Standard:
    """`asyncio.Queue`, and a `ProcessPoolExecutor` of one worker."""

    def __init__(self) -> None:
        self._pool = concurrent.futures.ProcessPoolExecutor(1)

    def channel(self) -> Ends:
        queue: asyncio.Queue[int] = asyncio.Queue(CAPACITY)
        return queue.put, queue.get

    def ask(self, number: int) -> Awaitable[int]:
        return asyncio.wrap_future(self._pool.submit(negate, number))

    def as_completed(self, numbers: Iterable[int]) -> list[int]:
        asked = [self._pool.submit(negate, number) for number in numbers]
        return [future.result() for future in concurrent.futures.as_completed(asked)]


class Baton:
    """A channel, and an actor in another process."""

    def __init__(self) -> None:
        self._negate = baton.spawn(Negator).negate

    def channel(self) -> Ends:
        sender, receiver = baton.channel(CAPACITY)
        return sender.send_async, receiver.recv_async

    def ask(self, number: int) -> Awaitable[int]:
        return self._negate.ask_async(number)

    def as_completed(self, numbers: Iterable[int]) -> list[int]:
        asked = [self._negate.ask(number) for number in numbers]
        return [future.get() for future in baton.as_completed(asked)]


# Each workload gives the numbers below `count`, in any order.


async def in_turn(call: Callable[[int], Awaitable[Any]], count: int) -> list[Any]:
    return [await call(number) for number in range(count)]


async def at_once(call: Callable[[int], Awaitable[Any]], count: int) -> list[Any]:
    return await asyncio.gather(*map(call, range(count)))


def through_channel(sending: Any, receiving: Any) -> Callable[..., Coroutine[Any, Any, list[int]]]:
    async def workload(library: Standard | Baton, count: int) -> list[int]:
        send, recv = library.channel()
        items, _ = await asyncio.gather(receiving(lambda _: recv(), count), sending(send, count))
        return list(items)

    return workload


def asks(asking: Any) -> Callable[..., Coroutine[Any, Any, list[int]]]:
    async def workload(library: Standard | Baton, count: int) -> list[int]:
        return [-reply for reply in await asking(library.ask, count)]

    return workload


async def as_completed(library: Standard | Baton, count: int) -> list[int]:
    return [-reply for reply in library.as_completed(range(count))]


WORKLOADS = {
    "senders": through_channel(at_once, in_turn),
    "receivers": through_channel(in_turn, at_once),
    "pair": through_channel(in_turn, in_turn),
    "asks": asks(at_once),
    "ask": asks(in_turn),
    "as_completed": as_completed,
}


def main(library: Standard | Baton) -> None:
    loop = asyncio.new_event_loop()

    def one_round(name: str, count: int) -> list[float]:
        start = time.perf_counter()
        numbers = loop.run_until_complete(WORKLOADS[name](library, count))
        seconds = time.perf_counter() - start
        assert sorted(numbers) == list(range(count))
        return [seconds * 1e6 / count]

    answer_rounds(
        {
            f"{name} {count}": functools.partial(one_round, name, count)
            for name in WORKLOADS
            for count in SIZES
        }
    )


if __name__ == "__main__":
    chosen = Baton() if sys.argv[1] == "baton" else Standard()  # It lasts until the exit.
    main(chosen)
