"""What the standard library needs before a context of Baton's can be its default.

`set_start_method` only stores the context that a name gives. The functions of `multiprocessing`
would then build standard queues and pools from Baton's locks, and a spawned child would be told a
name that it does not know yet.
"""

from __future__ import annotations

import functools
import multiprocessing
from multiprocessing import context, spawn
from typing import Any

from baton._children.context_names import replace_function
from baton.multiprocessing._context import DEFAULT, Context

_FACTORIES = (
    "Array",
    "Barrier",
    "BoundedSemaphore",
    "Condition",
    "Event",
    "JoinableQueue",
    "Lock",
    "Pipe",
    "Pool",
    "Queue",
    "RLock",
    "RawArray",
    "RawValue",
    "Semaphore",
    "SimpleQueue",
    "Value",
)

_default: Any = context._default_context


def context_named(name: str) -> Context:
    """For a name that the program has given to the standard library."""
    _adapt()
    return DEFAULT.get_context(name)


def _forward(name: str) -> None:
    standard = getattr(multiprocessing, name)

    @functools.wraps(standard)
    def make(*args: Any, **kwargs: Any) -> Any:
        chosen = _default._actual_context
        return (getattr(chosen, name) if isinstance(chosen, Context) else standard)(*args, **kwargs)

    replace_function(name, make)


def _context_for_standard_objects(method: str | None = None) -> Any:
    """What `multiprocessing.Process` and a function that was imported earlier by name work with."""
    chosen = multiprocessing.get_context(method)
    if method is None and isinstance(chosen, Context):
        return _standard_but_for_processes(chosen)
    return chosen


@functools.cache
def _standard_but_for_processes(ours: Context) -> Any:
    standard: Any = type(multiprocessing.get_context(ours.get_start_method()))()
    standard.Process = ours.Process
    return standard


@functools.cache
def _adapt() -> None:
    standard_preparation = spawn.get_preparation_data

    @functools.wraps(standard_preparation)
    def get_preparation_data(name: str) -> dict[str, Any]:
        method = multiprocessing.get_context().get_start_method()
        return {**standard_preparation(name), "start_method": method}

    spawn.get_preparation_data = get_preparation_data
    _default.get_context = _context_for_standard_objects
    for name in _FACTORIES:
        _forward(name)
