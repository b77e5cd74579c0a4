"""Queues for any number of writers and readers, which share no lock."""

from __future__ import annotations

import operator
import threading
from multiprocessing import ProcessError, connection, context, util
from queue import Empty, Full
from typing import Any, Generic, NoReturn, TypeVar

from baton import _core
from baton._errors import ClosedError, TimedOutError

__all__ = ["JoinableQueue", "Queue", "SimpleQueue"]

T = TypeVar("T")

_NOTHING = object()


def _give_up(error: ClosedError) -> NoReturn:
    """A daemon thread that still waits when the program ends is no news."""
    if util.is_exiting() and threading.current_thread().daemon:
        raise SystemExit
    raise error


class _Base(Generic[T]):
    def __init__(self, maxsize: int) -> None:
        self._maxsize = min(max(operator.index(maxsize), 0), 2**32 - 1)
        self._end: _core.QueueEnd | None = _core.QueueEnd(self._maxsize)

    def __getstate__(self) -> dict[str, Any]:
        context.assert_spawning(self)
        return self.__dict__

    def _refuse(self) -> NoReturn:
        raise NotImplementedError

    def _put(self, obj: T, timeout: float | None) -> None:
        try:
            if not (self._end or self._refuse()).put(obj, timeout):
                raise Full
        except TimedOutError as error:
            raise Full(str(error)) from None
        except ClosedError as error:
            _give_up(error)

    def _get(self, timeout: float | None) -> T:
        try:
            obj: T = (self._end or self._refuse()).get(timeout, _NOTHING)
        except ClosedError as error:
            _give_up(error)
        if obj is _NOTHING:
            raise Empty
        return obj

    def empty(self) -> bool:
        """Whether all that has been put has been taken."""
        return (self._end or self._refuse()).size() == 0

    def close(self) -> None:
        """Ends this process's use of the queue. What it has put stays for the others."""
        self._end = None

    @property
    def _reader(self) -> _Reader[T]:
        return _Reader(self)


class _Reader(Generic[T]):
    """What `concurrent.futures`, and many a program, take from a standard queue to wait on it."""

    def __init__(self, queue: _Base[T]) -> None:
        self._queue = queue

    def fileno(self) -> int:
        return (self._queue._end or self._queue._refuse()).watch()

    def poll(self, timeout: float | None = 0.0) -> bool:
        waited: Any = self
        return not self._queue.empty() or (
            timeout != 0 and bool(connection.wait([waited], timeout))
        )

    def recv(self) -> T:
        return self._queue._get(None)

    def close(self) -> None:
        pass


class SimpleQueue(_Base[T]):
    """A queue without a bound or timeouts."""

    def __init__(self, *, ctx: object = None) -> None:
        super().__init__(0)

    def _refuse(self) -> NoReturn:
        raise OSError("handle is closed")

    def put(self, obj: T) -> None:
        """Adds `obj`. Once this returns, it arrives even if this process dies."""
        self._put(obj, None)

    def get(self) -> T:
        """Waits for the next object."""
        return self._get(None)


class Queue(_Base[T]):
    """A queue of at most `maxsize` objects, or of any number if that is 0.

    It lives in the process that made it. In a process that has outlived that one, calls raise
    `baton.ClosedError`.
    """

    def __init__(self, maxsize: int = 0, *, ctx: object = None) -> None:
        super().__init__(maxsize)

    def _refuse(self) -> NoReturn:
        raise ValueError(f"Queue {self!r} is closed")

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """Adds `obj`, or raises `queue.Full` if the queue or the pool has no room in time.

        What cannot be sent raises here. Once this returns, `obj` arrives even if this process dies.
        """
        self._put(obj, timeout if block else 0)

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        """Takes the next object, or raises `queue.Empty` if there is none in time."""
        return self._get(timeout if block else 0)

    def put_nowait(self, obj: T) -> None:
        """As `put`, without waiting."""
        self.put(obj, False)

    def get_nowait(self) -> T:
        """As `get`, without waiting."""
        return self.get(False)

    def qsize(self) -> int:
        """How many objects have been put and not taken."""
        size = (self._end or self._refuse()).size()
        return min(size, self._maxsize or size)

    def full(self) -> bool:
        """Whether it has a bound, and holds that many."""
        return 0 < self._maxsize == self.qsize()

    def join_thread(self) -> None:
        """Does nothing: `put` leaves no work to a thread."""

    def cancel_join_thread(self) -> None:
        """Does nothing: no process waits for its readers when it exits."""


class JoinableQueue(Queue[T]):
    """A queue that knows when all that was put has been dealt with."""

    def task_done(self) -> None:
        """Says that an object from `get` has been dealt with."""
        if not (self._end or self._refuse()).finish_task():
            raise ValueError("task_done() called too many times")

    def join(self) -> None:
        """Waits for a `task_done` for each `put`.

        Raises `ProcessError`, once the rest is done, if a process failed between the two.
        """
        try:
            abandoned = (self._end or self._refuse()).await_tasks()
        except ClosedError as error:
            _give_up(error)
        if abandoned:
            raise ProcessError(
                f"{abandoned} of the tasks went to a process that failed or was killed"
            )
