"""The objects of the classes that a structure names.

A structure may come from a stranger's file. So it can have only the modules of `_IMPORTED`
imported, and no constructor of a named tuple, a dataclass or a variable runs.
"""

import collections
import contextlib
import dataclasses
import enum
import functools
import logging
import sys
from importlib import import_module
from typing import Any

from baton._arrays import mappings, record_state, records
from baton._arrays.libraries import derives_from

_IMPORTED = ("optax", "flax.nnx")


def is_variable(cls: type) -> bool:
    return derives_from(cls, "flax.nnx", "Variable")


def is_dataclass(cls: type) -> bool:
    """Whether it is one that its fields describe."""
    return dataclasses.is_dataclass(cls) and record_state.storage_of(cls) is not None


def mapping(label: str, entries: dict[Any, Any]) -> Any:
    _import_for(label.removeprefix(mappings.PREFIX))
    return mappings.build(label, entries)


def named_tuple(path: str, fields: dict[str, Any]) -> Any:
    cls: Any = _find(path)
    if cls is None or not records.is_named_tuple(cls) or set(cls._fields) != fields.keys():
        _warn_once(path, "a named tuple of Baton's making")
        cls = _stand_in(path.replace(":", ".").rpartition(".")[2], tuple(fields))
        return cls(*fields.values())
    return tuple.__new__(cls, map(fields.get, cls._fields))


def dataclass(path: str, fields: dict[str, Any]) -> Any:
    cls = _find(path)
    if cls is None or not is_dataclass(cls) or set(records.field_names(cls) or ()) != fields.keys():
        _warn_once(path, "a dict")
        return fields
    made: object = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


def member(path: str, value: Any) -> Any:
    cls = _find(path)
    if cls is not None and issubclass(cls, enum.Enum):
        with contextlib.suppress(ValueError):
            return cls(value)
    _warn_once(path, "its value")
    return value


def variable(path: str, value: Any, metadata: dict[str, Any]) -> Any:
    cls: Any = _find(path)
    if cls is None or not is_variable(cls):
        _warn_once(path, "its value")
        return value
    return cls.from_metadata(value, metadata)


def _import_for(path: str) -> None:
    for module in _IMPORTED:
        if path.startswith(f"{module}.") and module not in sys.modules:
            with contextlib.suppress(ImportError):
                import_module(module)


def _find(path: str) -> type | None:
    _import_for(path)
    return mappings.find_class(path, may_import=True)


@functools.lru_cache(maxsize=1024)
def _stand_in(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)


@functools.lru_cache(maxsize=1024)
def _warn_once(path: str, instead: str) -> None:
    logging.getLogger("baton").warning(
        "the weights hold a %r, which this process has not imported or which has changed since, "
        "so it arrives as %s",
        path,
        instead,
    )
