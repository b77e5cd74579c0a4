"""Lets a child's parent see that the child is handling Ctrl-C or SIGTERM.

Only running the Python handler shows that: a child that is stuck in native code receives the signal
and never acts on it. So each handler of the two is wrapped. The functions of `signal` call those of
`_signal`, which are replaced here, and the program sees only its own handlers.

A handler that the child has set itself is worth waiting for, so there the signal's arrival is shown
too.
"""

from __future__ import annotations

import importlib
import os
import signal
from collections.abc import Callable
from types import FrameType
from typing import Any

from baton.multiprocessing import _parent_pipe
from baton.multiprocessing._parent_pipe import Handling

SIGNALS = (signal.SIGINT, signal.SIGTERM)

_native: Any = importlib.import_module("_signal")
_set_handler, _get_handler = _native.signal, _native.getsignal

_is_idle = False
_has_shown = False
_inherited: dict[int, object] = {}


class _ReportingHandler:
    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        global _has_shown
        _has_shown = True
        before = _parent_pipe.handling()
        if before is Handling.PENDING:
            before = Handling.NONE
        _parent_pipe.show(Handling.RUNNING)
        self.handler(number, frame)
        _parent_pipe.show(max(before, Handling.NONE if _is_idle else Handling.RETURNED))


def _unwrapped(handler: Any) -> Any:
    return handler.handler if isinstance(handler, _ReportingHandler) else handler


def _is_own(number: int, handler: object) -> bool:
    # `asyncio.run` sets one that only stands in for the default.
    is_asyncios = getattr(getattr(handler, "func", None), "__module__", "") == "asyncio.runners"
    return not is_asyncios and handler not in (signal.default_int_handler, _inherited.get(number))


def _signal(number: int, handler: Any, /) -> Any:
    is_shown = number in SIGNALS and callable(handler)
    before = _set_handler(number, _ReportingHandler(handler) if is_shown else handler)
    if is_shown and _is_own(number, handler):
        _parent_pipe.show_when_pending(number)
    return _unwrapped(before)


def _getsignal(number: int, /) -> Any:
    return _unwrapped(_get_handler(number))


def watch() -> None:
    """For the main thread of a new child."""
    _native.signal, _native.getsignal = _signal, _getsignal
    for number in SIGNALS:
        handler = _inherited[number] = _getsignal(number)
        if callable(handler):
            _signal(number, handler)


def set_idle(is_idle: bool) -> None:
    """A pool's worker that has no task has nothing to finish, once its handler has returned."""
    global _is_idle, _has_shown
    _is_idle = is_idle
    if is_idle and _has_shown:
        _has_shown = False
        _parent_pipe.show(Handling.NONE)


os.register_at_fork(after_in_child=lambda: set_idle(False))
