"""The classes and functions of a main module that has no file, such as a notebook's.

Nobody can import those, so a message carries their definitions: see `_definitions`. A process
whose own main module has the name uses its own.
"""

import functools
import io
import pickle
import sys
from importlib import import_module
from types import FunctionType
from typing import Any

from baton import _main_module
from baton._errors import UnsupportedError, summary_of

Definable = type | FunctionType

# Begins what is sent for a definition that could not be made, as no pickle does. Then the cause.
_FAILURE = b"\0"


def needs_definition(thing: Definable) -> bool:
    is_global = thing.__module__ == "__main__" and "<" not in thing.__qualname__
    return is_global and _lacks_file(sys.modules["__main__"])


@functools.lru_cache(maxsize=1)
def _lacks_file(_main: object) -> bool:
    return _main_module.describe() is None


def definition_of(thing: Definable) -> bytes | None:
    """As `thing` is now. None for what can be imported, and without cloudpickle."""
    if not needs_definition(thing):
        return None
    try:
        import_module("cloudpickle")
    except ImportError:
        return None
    try:
        return bytes(import_module("baton._definitions").dumps(thing))
    except Exception as error:
        # Its name still serves this process, its forks and C++.
        return _FAILURE + summary_of(error).encode(errors="replace")


def find(name: str, definition: bytes) -> Any:
    """This process's own class or function of that name, or else the one that is defined."""
    found: object = sys.modules["__main__"]
    for part in name.split("."):
        found = getattr(found, part, None)
    if isinstance(found, Definable):
        return found
    if definition.startswith(_FAILURE):
        raise UnsupportedError(
            f"the sender could not pickle {name} with the globals that it uses "
            f"({definition[1:].decode(errors='replace')}): put it in a module"
        )
    return load(definition)


def load(definition: bytes) -> Any:
    return import_module("baton._definitions").loads(definition)


class _Whole:
    def __init__(self, cls: type) -> None:
        self._cls = cls

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (import_module("baton._definitions").dumps(self._cls),)


def dumps_whole(cls: type) -> bytes:
    """A pickle of any class, with its definition. Raises what pickling that raises."""
    return pickle.dumps(_Whole(cls))


def reduce(thing: Definable) -> Any:
    """What a pickler's `reducer_override` gives for `thing`."""
    definition = definition_of(thing)
    return NotImplemented if definition is None else (find, (thing.__qualname__, definition))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return reduce(value) if isinstance(value, Definable) else NotImplemented


def dumps(value: object) -> bytes:
    """As `pickle.dumps`, with the definitions of such classes and functions."""
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()
