"""How a pool's tasks and their outcomes travel, and the loop in which a worker runs them.

Plain data travels as it is. Anything else is pickled apart from its task's number, so that what
cannot be loaded fails only that task.
"""

from __future__ import annotations

import itertools
import multiprocessing.pool
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any

from baton import _core
from baton._arrays.pickling import put_together
from baton._children import workers
from baton.multiprocessing import _handlers, _pickling
from baton.multiprocessing.queue import Queue

_standard: Any = multiprocessing.pool

# What is to be done with a task's function: call it, or map it over a chunk in one of two ways.
_CALL = 0
_MAPPERS = (None, _standard.mapstar, _standard.starmapstar)

# Its number, then that way, the function's module and name, and the arguments or the chunk. Or its
# number, a pickle of the whole call, and what that leaves out.
Task = tuple[Any, ...]
# The task's number, whether it succeeded, and the value. Or its number, None, and those two packed.
Outcome = tuple[int, bool | None, Any]

# What any task is taken to hold on to, in bytes.
_LEAST_WEIGHT = 4 << 10


def task_of(number: int, function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Task, int]:
    """With about how many bytes it keeps in use until it is done."""
    way, named, arguments = _CALL, function, (args, kwargs or None)
    if function is _standard.mapstar or function is _standard.starmapstar:
        way, (named, arguments) = _MAPPERS.index(function), args[0]
    if type(named) is FunctionType or type(named) is BuiltinFunctionType:
        module, name = named.__module__, named.__qualname__
        task = number, way, module, name, arguments
        if getattr(sys.modules.get(module), name, None) is named and (
            size := _core.plain_size_of(task)
        ):
            return task, _LEAST_WEIGHT + size
    data, carried = _pickling.pack((function, args, kwargs))
    weight = _LEAST_WEIGHT + len(data) + sum(map(_weight_of, carried))
    return (number, data, carried), weight


def _weight_of(carried: object) -> int:
    size = getattr(carried, "nbytes", None)
    return size if type(size) is int else sys.maxsize


def _function_at(module: str, name: str) -> Any:
    try:
        return getattr(sys.modules[module], name)
    except (KeyError, AttributeError):
        pass
    # Its pickle imports the module, or fails as any other would.
    return put_together(b"\x80\x04c" + f"{module}\n{name}\n.".encode(), [])


def _run(task: Task) -> object:
    if len(task) == 3:
        function, args, kwargs = put_together(task[1], task[2])
        return function(*args, **kwargs)
    _, way, module, name, arguments = task
    function = _function_at(module, name)
    if way != _CALL:
        return _MAPPERS[way]((function, arguments))  # type: ignore[misc]
    return function(*arguments[0], **(arguments[1] or {}))


def _outcome_of(task: Task) -> Outcome:
    try:
        return task[0], True, _run(task)
    except Exception as error:
        workers.fail_task(task[2] if len(task) == 3 else (), error)
        return task[0], False, _standard.ExceptionWithTraceback(error, error.__traceback__)


def _report(reports: Queue[Any], outcome: Outcome) -> None:
    try:
        is_plain = _core.plain_size_of(outcome) != 0
        reports.put(outcome if is_plain else (outcome[0], None, _pickling.pack(outcome[1:])))
    except Exception as error:
        failure = _standard.MaybeEncodingError(error, outcome[2])
        reports.put((outcome[0], None, _pickling.pack((False, failure))))


def unpacked(packed: tuple[bytes, list[object]]) -> tuple[bool, object]:
    try:
        outcome: tuple[bool, object] = put_together(*packed)
    except Exception as error:
        return False, error
    return outcome


def work(
    mark: int,
    tasks: _core.QueueEnd,
    reports: Queue[Any],
    termination: _core.Region,
    initializer: Callable[..., object] | None,
    initargs: tuple[Any, ...],
    most_tasks: int | None,
) -> None:
    if initializer is not None:
        initializer(*initargs)
    tasks.set_mark(mark)
    is_terminated = termination.create_memoryview()
    _handlers.set_idle(True)
    for _ in itertools.repeat(None) if most_tasks is None else range(most_tasks):
        if (task := tasks.get(None, None)) is None:
            return
        if not is_terminated[0]:
            _handlers.set_idle(False)
            workers.set_has_task(True)
            outcome = _outcome_of(task)
            workers.set_has_task(False)
            _handlers.set_idle(True)
            _report(reports, outcome)
            del outcome
        del task
