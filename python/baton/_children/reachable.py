"""Finds the handles that an object leads to, as pickling it would, but runs none of its code."""

from __future__ import annotations

import collections
import dis
import functools
import gc
import itertools
from collections.abc import Iterable
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from baton._references import Reference
from baton._refs import Method

# Their objects hold what is on its way to others, such as an executor's tasks, or nothing of use.
_OPAQUE_PACKAGES = frozenset(
    ("asyncio", "baton", "concurrent", "logging", "multiprocessing", "queue", "threading")
)


@functools.lru_cache(maxsize=1024)
def _globals_read_by(code: CodeType) -> frozenset[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"}
    inner = (_globals_read_by(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(names.union(*inner))


def _used_by(function: FunctionType) -> list[object]:
    """Its closure and defaults, and the globals that it reads, but no other module's functions."""
    scope = function.__globals__
    read = (scope.get(name) for name in _globals_read_by(function.__code__))
    return [
        function.__closure__,
        function.__defaults__,
        function.__kwdefaults__,
        function.__dict__,
        *(each for each in read if type(each) is not FunctionType or each.__globals__ is scope),
    ]


def _is_opaque(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] in _OPAQUE_PACKAGES


def _has_opaque_objects(kind: type) -> bool:
    """PyTorch's queues, and a program's own processes, derive from the standard ones."""
    return (
        issubclass(kind, (type, ModuleType, FrameType))
        or _is_opaque(kind.__module__)
        or any(str(base.__module__).startswith("multiprocessing.") for base in kind.__mro__)
    )


def _referents(value: object, most: int) -> Iterable[object]:
    if type(value) is FunctionType:
        return [value.__closure__] if _is_opaque(value.__module__) else _used_by(value)
    if type(value) is dict:
        return list(itertools.islice(value.values(), most))
    if type(value) is list or type(value) is tuple:
        return value[:most]
    if _has_opaque_objects(type(value)):
        return ()
    return gc.get_referents(value)[:most]


def handles_in(
    roots: Iterable[object], most_objects: int, enters_functions: bool = True
) -> list[Reference[Any] | Method]:
    """The handles among the `most_objects` that are nearest to `roots`."""
    handles: list[Any] = []
    seen: dict[int, object] = {}  # It keeps them, so that no id comes to mean another.
    waiting = collections.deque(filter(gc.is_tracked, roots))
    left = most_objects
    while waiting:
        value = waiting.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if issubclass(type(value), (Reference, Method)):
            if getattr(value, "_handle", None) is not None:
                handles.append(value)
        elif left > 0 and (enters_functions or type(value) is not FunctionType):
            found = list(filter(gc.is_tracked, _referents(value, most_objects)))
            left -= len(found)
            waiting += found
    return handles
