"""Waiting for the first of several futures."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterable
from typing import Any, TypeVar

from baton import _core
from baton._arguments import count_of, deadline_after
from baton._async_waits import listed_wait
from baton._errors import TypeMismatchError
from baton._future import Future

T = TypeVar("T")

# Each thread has one `ReadyFd`, because a future keeps every descriptor that it is to post to.
_thread = threading.local()


def _sleep_until_one(pending: list[Future[Any]], seconds: float) -> None:
    """May return early."""
    # Taken out meanwhile, or a signal handler or a finalizer that waits too could empty it.
    name = f"ready_fd_of_{os.getpid()}"
    ready_fd = vars(_thread).pop(name, None) or _core.ReadyFd()
    try:
        for future in pending:
            if future.is_ready():
                return
            if future._ready_fd is not ready_fd:
                future._slot.post_when_ready(ready_fd, 0)
                future._ready_fd = ready_fd
        _core.sleep_until_readable(ready_fd.fileno(), seconds)
        ready_fd.take()
    finally:
        setattr(_thread, name, ready_fd)


def wait(
    futures: Iterable[Future[T]], *, count: int = 1, timeout: float | None = None
) -> tuple[list[Future[T]], list[Future[T]]]:
    """Waits until `count` futures are ready, or all if there are fewer. Gives `(done, pending)`.

    `done` has `count` at most, and fewer after `timeout` seconds, which raises nothing. `pending`
    has the rest, ready or not. Both keep the order given. A future that has failed is ready.

    >>> counter = baton.spawn(Counter)
    >>> done, pending = baton.wait([counter.add.ask(1), counter.add.ask(1)], count=2)
    >>> [future.get() for future in done]
    [1, 2]
    """
    if isinstance(futures, Future):
        raise TypeMismatchError("baton.wait takes a list of futures: for one, use its `get`")
    given = list(futures)
    for future in given:
        if not isinstance(future, Future):
            raise TypeMismatchError(f"expected a baton.Future, found {type(future).__name__}")
    count = min(count_of("count", count), len(given))
    deadline = deadline_after(timeout)
    unready = given
    while unready := [future for future in unready if not future.is_ready()]:
        left = deadline - time.monotonic()
        if len(given) - len(unready) >= count or left <= 0:
            break
        if count < len(given) or not _core.in_actor():
            _sleep_until_one(unready, left)
            continue
        with (
            listed_wait() as listed
        ):  # It needs every reply, so one that cannot come is a deadlock.
            listed.for_reply(unready[0]._slot)
            while not unready[0].is_ready() and (left := deadline - time.monotonic()) > 0:
                _sleep_until_one(unready[:1], left)
    done: list[Future[T]] = []
    pending: list[Future[T]] = []
    for future in given:
        (done if len(done) < count and future.is_ready() else pending).append(future)
    return done, pending
