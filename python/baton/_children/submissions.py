"""Keeps a sender that has been submitted to a pool or put in a standard queue until it is pickled.

Those pickle later, on a thread of their own, by when `with sender:` may have closed it. So their
methods are wrapped, in a process that has had a sender, to take a hold of each that they are given.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from baton import _core
from baton._arrays.after_import import after_import
from baton._children.reachable import handles_in

# How far to search. A queue's items are many, and each search delays its `put`.
_MOST_OBJECTS_OF_AN_ITEM = 200
_MOST_OBJECTS_OF_A_TASK = 1000
_MOST_OBJECTS_OF_A_MAP = 10_000

_HOLDER = "a task or a queue's item that is yet to be pickled"


class _UntilPickled:
    """A pickler keeps all that it has met until it is done."""

    def __init__(self, holds: list[_core.SenderInTransit]) -> None:
        self._holds = holds

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


class _Holding:
    """Loads as `value`. It holds while it lives, or if it `is_pickled_once`, until then."""

    def __init__(
        self, value: object, holds: list[_core.SenderInTransit], is_pickled_once: bool
    ) -> None:
        self._value = value
        self._holds = holds
        self._is_pickled_once = is_pickled_once

    def __reduce__(self) -> tuple[Any, ...]:
        last = _UntilPickled(self._holds)
        if self._is_pickled_once:
            self._holds = []
        return operator.getitem, ((self._value, last), 0)


def _holding(value: object, roots: list[object], most_objects: int, once: bool) -> object:
    holds = []
    for handle in handles_in([value, *roots], most_objects, enters_functions=False):
        if hold := getattr(handle, "_hold", None):
            holds += hold(_HOLDER)
    return _Holding(value, holds, once) if holds else value


def _wrap_put(standard: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(standard)
    def put(self: object, obj: object, *args: Any, **kwargs: Any) -> None:
        standard(self, _holding(obj, [], _MOST_OBJECTS_OF_AN_ITEM, True), *args, **kwargs)

    return put


def _adapt_queues(queues: Any) -> None:
    for cls in (queues.Queue, queues.JoinableQueue):
        cls.put = _wrap_put(cls.put)


def _adapt_executor(process: Any) -> None:
    standard = process.ProcessPoolExecutor.submit

    @functools.wraps(standard)
    def submit(self: object, fn: object, /, *args: Any, **kwargs: Any) -> Any:
        fn = _holding(fn, [args, kwargs], _MOST_OBJECTS_OF_A_TASK, True)
        return standard(self, fn, *args, **kwargs)

    process.ProcessPoolExecutor.submit = submit


def _adapt_pool(pool: Any) -> None:
    """A pool keeps a job's function until it has pickled the last of its tasks."""

    def wrap(name: str, most_objects: int) -> None:
        standard = getattr(pool.Pool, name)

        @functools.wraps(standard)
        def submit(self: object, func: object, *args: Any, **kwargs: Any) -> Any:
            if not isinstance(self, pool.ThreadPool):
                if name == "_map_async" and not hasattr(args[0], "__len__"):
                    args = list(args[0]), *args[1:]  # As the pool itself is about to.
                func = _holding(func, [args, kwargs], most_objects, False)
            return standard(self, func, *args, **kwargs)

        setattr(pool.Pool, name, submit)

    wrap("apply_async", _MOST_OBJECTS_OF_A_TASK)
    for name in ("_map_async", "imap", "imap_unordered"):
        wrap(name, _MOST_OBJECTS_OF_A_MAP)


def adapt() -> None:
    after_import("multiprocessing.queues", _adapt_queues)
    after_import("multiprocessing.pool", _adapt_pool)
    after_import("concurrent.futures.process", _adapt_executor)
