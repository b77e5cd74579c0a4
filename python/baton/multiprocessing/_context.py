"""What `get_context` gives: the standard contexts, making Baton's objects.

`Pool` is here too, because a context makes pools and a pool takes a context.
"""

from __future__ import annotations

import functools
import multiprocessing.pool
import os
from collections.abc import Callable, Iterable
from multiprocessing import util
from multiprocessing.context import BaseContext
from typing import Any

from baton._children.context_names import NAMES
from baton.multiprocessing import _barrier, _locks, _pipe, _process, _values, queue
from baton.multiprocessing._pool_workers import PoolWorkers

# The stubs of the standard library promise its own classes.
# mypy: disable-error-code="override"
# ruff: noqa: N802

_standard: Any = multiprocessing.pool


class Context(BaseContext):
    """The calls of `baton.multiprocessing`, for one way of starting processes."""

    Process: type[multiprocessing.process.BaseProcess]
    _name: str  # What `multiprocessing.get_start_method` gives while this context is the default.

    def get_context(self, method: str | None = None) -> Context:
        """The context for a start method: "fork", "spawn" or "forkserver".

        It also takes their names in the standard library, such as "baton-fork".
        """
        if method is None:
            return self
        if method == "baton":  # This leaves the program free to set a start method later.
            method = multiprocessing.get_start_method(True) or self.get_all_start_methods()[0]
        if method not in _BY_NAME:
            raise ValueError(f"cannot find context for {method!r}")
        return _BY_NAME[method]

    def get_start_method(self, allow_none: bool = False) -> str | None:
        """The plain name, such as "fork", since libraries compare it with those."""
        return self._name.removeprefix("baton-")

    def get_all_start_methods(self) -> list[str]:
        """The ways of starting a process, with the default first."""
        return [method for method in multiprocessing.get_all_start_methods() if method not in NAMES]

    def Queue(self, maxsize: int = 0) -> queue.Queue[Any]:
        """A queue of at most `maxsize` objects, or of any number."""
        return queue.Queue(maxsize)

    def JoinableQueue(self, maxsize: int = 0) -> queue.JoinableQueue[Any]:
        """A queue with `task_done` and `join`."""
        return queue.JoinableQueue(maxsize)

    def SimpleQueue(self) -> queue.SimpleQueue[Any]:
        """A queue without a bound or timeouts."""
        return queue.SimpleQueue()

    def Pipe(self, duplex: bool = True) -> tuple[_pipe.Connection, _pipe.Connection]:
        """Two connected ends. Unless `duplex`, the first receives and the second sends."""
        return _pipe.pair(duplex)

    def Pool(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        maxtasksperchild: int | None = None,
    ) -> multiprocessing.pool.Pool:
        """Worker processes. A task whose worker dies fails with `ProcessExitedException`."""
        return Pool(processes, initializer, initargs, maxtasksperchild, self.get_context())

    def Event(self) -> _locks.Event:
        return _locks.Event()

    def Lock(self) -> _locks.Lock:
        return _locks.Lock()

    def RLock(self) -> _locks.RLock:
        return _locks.RLock()

    def Semaphore(self, value: int = 1) -> _locks.Semaphore:
        return _locks.Semaphore(value)

    def BoundedSemaphore(self, value: int = 1) -> _locks.BoundedSemaphore:
        return _locks.BoundedSemaphore(value)

    def Condition(self, lock: Any = None) -> _locks.Condition:
        return _locks.Condition(lock)

    def Barrier(
        self,
        parties: int,
        action: Callable[[], object] | None = None,
        timeout: float | None = None,
    ) -> _barrier.Barrier:
        return _barrier.Barrier(parties, action, timeout)

    def RawValue(self, typecode_or_type: Any, *args: Any) -> Any:
        return _values.raw_value(typecode_or_type, *args)

    def RawArray(self, typecode_or_type: Any, size_or_initializer: Any) -> Any:
        return _values.raw_array(typecode_or_type, size_or_initializer)

    def Value(self, typecode_or_type: Any, *args: Any, lock: Any = True) -> Any:
        return _values.guarded(self.RawValue(typecode_or_type, *args), lock, self)

    def Array(self, typecode_or_type: Any, size_or_initializer: Any, *, lock: Any = True) -> Any:
        return _values.guarded(self.RawArray(typecode_or_type, size_or_initializer), lock, self)


class ForkContext(Context):
    _name = "baton-fork"
    Process = _process.ForkProcess


class SpawnContext(Context):
    _name = "baton-spawn"
    Process = _process.SpawnProcess


class ForkServerContext(Context):
    _name = "baton-forkserver"
    Process = _process.ForkServerProcess


class DefaultContext(Context):
    """Shares its start method with the standard library, as PyTorch's does."""

    Process = _process.Process

    def get_context(self, method: str | None = None) -> Context:
        """The context for a start method, or for the one that is set."""
        return super().get_context(multiprocessing.get_start_method() if method is None else method)

    def get_start_method(self, allow_none: bool = False) -> str | None:
        """The method by which `Process` starts, here and in the standard library."""
        return multiprocessing.get_start_method(allow_none)

    def set_start_method(self, method: str | None, force: bool = False) -> None:
        """Sets that method, for the standard library too."""
        multiprocessing.set_start_method(method, force)


_BY_NAME = {
    name: context
    for context in (ForkContext(), SpawnContext(), ForkServerContext())
    for name in (context._name, context.get_start_method())
}
DEFAULT = DefaultContext()


class Pool(multiprocessing.pool.Pool):
    """Worker processes, with the methods of `multiprocessing.pool.Pool`.

    A task whose worker dies fails with `ProcessExitedException`, and the worker is replaced.
    """

    def __init__(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        maxtasksperchild: int | None = None,
        context: BaseContext | None = None,
    ) -> None:
        self._state = _standard.INIT
        self._processes = (os.cpu_count() or 1) if processes is None else processes
        if self._processes < 1:
            raise ValueError("Number of processes must be at least 1")
        if maxtasksperchild is not None and not (
            isinstance(maxtasksperchild, int) and maxtasksperchild > 0
        ):
            raise ValueError("maxtasksperchild must be a positive int or None")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")

        if not isinstance(context, Context):
            context = DEFAULT.get_context(context.get_start_method() if context else None)
        self._ctx = context
        make_process = functools.partial(self.Process, context)  # type: ignore[arg-type]
        self._workers = PoolWorkers(make_process, (initializer, tuple(initargs), maxtasksperchild))
        # What the inherited methods work with.
        self._taskqueue = self._workers.jobs
        self._cache = self._workers.results
        self._pool = self._workers.processes
        self._terminate = util.Finalize(self, self._workers.terminate, exitpriority=15)
        try:
            self._workers.start(self._processes)
        except BaseException:
            self._terminate()
            raise
        self._state = _standard.RUN

    def close(self) -> None:
        """Takes no more tasks. The workers exit once they have done those that they were given."""
        if self._state == _standard.RUN:
            self._state = _standard.CLOSE
            self._taskqueue.put(None)

    def join(self) -> None:
        """Waits for the workers to exit, after `close` or `terminate`."""
        if self._state == _standard.RUN:
            raise ValueError("Pool is still running")
        self._workers.join()
