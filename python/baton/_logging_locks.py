"""Keeps a signal that came in the middle of a log line from blocking the log during an end."""

import contextlib
import logging
import sys
import traceback
from collections.abc import Iterator
from typing import Any


def is_in_logging() -> bool:
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") == "logging" for frame, _ in frames)


@contextlib.contextmanager
def logging_unlocked() -> Iterator[None]:
    """Lets other threads have the locks of `logging` that this one holds.

    Either it is in a signal's handler, and needs them back, or that handler has raised between
    the taking of a lock and the `try` that would have released it.
    """
    module: Any = logging
    handlers = [each() for each in list(module._handlerList)]
    locks: list[Any] = [module._lock, *(getattr(each, "lock", None) for each in handlers)]
    released = []
    for lock in locks:
        while hasattr(lock, "_is_owned") and lock._is_owned():
            lock.release()
            released.append(lock)
    try:
        yield
    finally:
        if released and is_in_logging():
            for lock in released:
                lock.acquire()
