"""Lets actors' processes see that SIGTERM has come to a parent that handles it itself.

A native handler notes the signal and calls Python's. Setting a handler replaces that one, so the
function of `_signal` that `signal.signal` calls is wrapped, to put it back.
"""

import importlib
import signal
from typing import Any

from baton import _core

_native: Any = importlib.import_module("_signal")
_wrapper: object = None


def watch() -> None:
    """Called before an actor gets a process."""
    global _wrapper
    _core.overhear_sigterm()
    set_handler = _native.signal
    if set_handler is _wrapper:
        return

    def wrapper(number: int, handler: Any, /) -> Any:
        former = set_handler(number, handler)
        if number == signal.SIGTERM:
            _core.overhear_sigterm()
        return former

    _native.signal = _wrapper = wrapper
