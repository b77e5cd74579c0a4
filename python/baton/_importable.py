"""Whether another process can find a class or a function by its name."""

import functools
import sys
from importlib import import_module
from types import FunctionType

from baton import _main_module

CachedFunction = functools._lru_cache_wrapper
Definable = type | FunctionType | CachedFunction  # type: ignore[type-arg]


@functools.lru_cache(maxsize=1)
def _describe(_main: object) -> list[str] | None:
    return _main_module.describe()


def _name_of(thing: Definable) -> str:
    return getattr(thing, "__qualname__", "<unnamed>")  # A cache around a `partial` has none.


def _is_missing_in_children(thing: Definable) -> bool:
    """For a name of the main module."""
    main = _describe(sys.modules["__main__"])
    if main is None:
        return True
    guarded = import_module("baton._main_guard").guarded_names(main[1])
    return _name_of(thing).partition(".")[0] in guarded


def needs_definition(thing: Definable) -> bool:
    if thing.__module__ != "__main__" or "<" in _name_of(thing):
        return False
    if isinstance(thing, type):
        return _is_missing_in_children(thing)
    return _describe(sys.modules["__main__"]) is None


def is_importable(thing: Definable) -> bool:
    name = _name_of(thing)
    if "<" in name:
        return False
    is_of_main = thing.__module__ == "__main__"
    found: object = sys.modules.get(thing.__module__)
    # Asking a spawned process's main module for a name that it lacks would run it.
    if is_of_main and name.partition(".")[0] not in vars(found):
        return False
    for part in name.split("."):
        found = getattr(found, part, None)
    return found is thing and not (is_of_main and _is_missing_in_children(thing))
