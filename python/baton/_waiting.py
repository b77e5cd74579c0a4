"""Waiting for the first of several futures."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from baton import _core
from baton._arguments import count_of, deadline_after
from baton._async_waits import listed_wait
from baton._errors import TimedOutError, TypeMismatchError
from baton._future import Future
from baton._stream import Stream

T = TypeVar("T")
W = TypeVar("W", bound=Future[Any] | Stream[Any])


def _list_of(futures: Iterable[Future[T]], function: str) -> list[Future[T]]:
    if isinstance(futures, Future):
        raise TypeMismatchError(f"baton.{function} takes a list of futures: for one, use its `get`")
    given = list(futures)
    for future in given:
        if not isinstance(future, Future):
            raise TypeMismatchError(f"expected a baton.Future, found {type(future).__name__}")
    return given


def _future_for(awaited: Future[Any] | Stream[Any]) -> Future[Any]:
    return awaited._ready() if isinstance(awaited, Stream) else awaited


def _take(futures: _core.FutureSet, deadline: float, needed: Future[Any] | None) -> list[int]:
    """If a future is `needed` and its reply cannot come, the wait is reported as a deadlock."""
    if needed is None or not _core.in_actor():
        return futures.take(deadline - time.monotonic())
    with listed_wait() as listed:
        listed.for_reply(needed)
        return futures.take(deadline - time.monotonic())


def wait(
    futures: Iterable[W], *, count: int = 1, timeout: float | None = None
) -> tuple[list[W], list[W]]:
    """Waits until `count` futures are ready, or all if there are fewer. Gives `(done, pending)`.

    `done` has `count` at most, and fewer after `timeout` seconds, which raises nothing. `pending`
    has the rest, ready or not. Both keep the order given. A future that has failed is ready.
    A `Stream` may be among them, and is ready when it has an item or has ended.

    >>> counter = baton.spawn(Counter)
    >>> done, pending = baton.wait([counter.add.ask(1), counter.add.ask(1)], count=2)
    >>> [future.get() for future in done]
    [1, 2]
    """
    if isinstance(futures, Future | Stream):
        raise TypeMismatchError("baton.wait takes a list of futures: for one, use its `get`")
    originals = list(futures)
    given = _list_of([_future_for(each) for each in originals], "wait")
    count = min(count_of("count", count), len(given))
    deadline = deadline_after(timeout)
    unready = [future for future in given if not future.is_ready()]
    missing = count - (len(given) - len(unready))
    if missing == len(unready):
        for future in unready:
            if not future.is_ready() and not _take(_core.FutureSet([future]), deadline, future):
                break
    elif missing > 0:
        awaited = _core.FutureSet(unready)
        while missing > 0 and (ready := _take(awaited, deadline, None)):
            missing -= len(ready)
    done: list[W] = []
    pending: list[W] = []
    for original, future in zip(originals, given, strict=True):
        (done if len(done) < count and future.is_ready() else pending).append(original)
    return done, pending


def as_completed(futures: Iterable[Future[T]], timeout: float | None = None) -> Iterator[Future[T]]:
    """Gives each future once, as it becomes ready. Those that are ready already come first.

    A future that has failed is ready. If none is left ready once `timeout` seconds have passed
    since this call, the iterator raises `TimedOutError`. It keeps no future that it has given.

    >>> counter = baton.spawn(Counter)
    >>> asked = [counter.add.ask(1), counter.add.ask(1)]
    >>> [future.get() for future in baton.as_completed(asked, timeout=30)]
    [1, 2]
    """
    distinct = list(dict.fromkeys(_list_of(futures, "as_completed")))
    deadline = deadline_after(timeout)
    return _in_order_of_completion(_core.FutureSet(distinct), dict(enumerate(distinct)), deadline)


def _in_order_of_completion(
    awaited: _core.FutureSet, pending: dict[int, Future[T]], deadline: float
) -> Iterator[Future[T]]:
    total = len(pending)
    while pending:
        ready = _take(
            awaited, deadline, next(iter(pending.values())) if len(pending) == 1 else None
        )
        if not ready:
            raise TimedOutError(f"timed out waiting for {len(pending)} of {total} futures")
        for index in ready:
            if index in pending:
                yield pending.pop(index)
