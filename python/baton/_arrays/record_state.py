"""Where a dataclass or a named tuple keeps its state, for src/payload_records.cpp to go by."""

import contextlib
import dataclasses
import functools
import inspect
from types import BuiltinFunctionType, MemberDescriptorType
from typing import NamedTuple

from baton._arrays import records

PICKLING_METHODS = (
    *("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"),
    *("__getnewargs__", "__getnewargs_ex__"),
)

_ABSENT = object()


class Storage(NamedTuple):
    """Where the objects of one class keep their state."""

    fields: tuple[str, ...]
    field_slots: tuple[MemberDescriptorType | None, ...]  # None for one in the `__dict__`.
    other_slots: tuple[MemberDescriptorType, ...]
    has_dict: bool
    is_tuple: bool


@functools.lru_cache(maxsize=1024)
def storage_of(cls: type) -> Storage | None:
    """None unless the fields of a `cls` may be all that pickle would send of it."""
    fields = records.field_names(cls)
    if fields is None or _has_own_pickling(cls):
        return None
    is_tuple = records.is_named_tuple(cls) and not dataclasses.is_dataclass(cls)
    # A base that is written in C, such as `deque`, has state of its own.
    native = (b for b in cls.__mro__ if isinstance(vars(b).get("__new__"), BuiltinFunctionType))
    if next(native) is not (tuple if is_tuple else object):
        return None
    slots = {
        name: slot
        for base in reversed(cls.__mro__)
        for name, slot in vars(base).items()
        if isinstance(slot, MemberDescriptorType)
    }
    field_slots = tuple(slots.pop(name, None) for name in fields)
    has_dict = any("__dict__" in vars(base) for base in cls.__mro__)
    return Storage(fields, field_slots, tuple(slots.values()), has_dict, is_tuple)


def _has_own_pickling(cls: type) -> bool:
    def is_stock(name: str) -> bool:
        method = getattr(cls, name, None)
        is_generated = getattr(method, "__module__", None) in ("dataclasses", "collections")
        return is_generated or method is getattr(object, name, None)

    return not all(map(is_stock, PICKLING_METHODS))


def unset(names: list[str], made: object) -> object:
    """Leaves these fields of an object that has arrived to its class again."""
    if not dataclasses.is_dataclass(made):
        return made
    for name in names:
        value = getattr(made, "__dict__", {}).pop(name, _ABSENT)
        descriptor = inspect.getattr_static(type(made), name, None)
        # A property computes its value. Another descriptor may keep it outside the object.
        keeps_value = hasattr(descriptor, "__set__") and not isinstance(descriptor, property)
        if keeps_value and value is not _ABSENT:
            with contextlib.suppress(AttributeError):
                object.__setattr__(made, name, value)
    return made
