"""The fields of a dataclass or a named tuple, read and restored as pickle would its state."""

import contextlib
import dataclasses
import functools
import inspect
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any

from baton._arrays import records

PICKLING_METHODS = (
    *("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"),
    *("__getnewargs__", "__getnewargs_ex__"),
)

_ABSENT = object()


@dataclasses.dataclass(frozen=True)
class Storage:
    """Where the objects of one class keep their state."""

    fields: tuple[str, ...]
    slots: dict[str, MemberDescriptorType]
    is_tuple: bool

    def read(self, value: Any) -> tuple[dict[str, Any], list[str]] | None:
        """Its fields, and which of them only its class has. None if it is more than those."""
        stored = getattr(value, "__dict__", {})
        if self.is_tuple:
            if stored or tuple.__len__(value) != len(self.fields):
                return None
            return dict(zip(self.fields, tuple.__iter__(value), strict=True)), []
        if self.slots:
            if not stored.keys().isdisjoint(self.slots):
                return None
            stored = dict(stored)
            for name, slot in self.slots.items():
                with contextlib.suppress(AttributeError):
                    stored[name] = slot.__get__(value)
        fields, unset = {}, []
        for name in self.fields:
            field = fields[name] = getattr(value, name, _ABSENT)
            if field is _ABSENT or stored.get(name, field) is not field:
                return None  # Or a descriptor shows something else than it stores.
            if name not in stored:
                unset.append(name)
        return (fields, unset) if len(stored) + len(unset) == len(fields) else None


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
    return Storage(fields, slots, is_tuple)


def _has_own_pickling(cls: type) -> bool:
    def is_stock(name: str) -> bool:
        method = getattr(cls, name, None)
        is_generated = getattr(method, "__module__", None) in ("dataclasses", "collections")
        return is_generated or method is getattr(object, name, None)

    return not all(map(is_stock, PICKLING_METHODS))


def restore(cls: type, fields: dict[str, Any]) -> object:
    """An object as another Python process had it. As in unpickling, no `__init__` runs."""
    storage = storage_of(cls)
    if storage is None or tuple(fields) != storage.fields:
        return records.construct(cls, fields)  # The sender has another version of the class.
    if storage.is_tuple:
        return tuple.__new__(cls, fields.values())
    try:
        made: object = cls.__new__(cls)  # type: ignore[call-overload]
    except TypeError:  # It takes arguments.
        made = object.__new__(cls)
    for name, value in fields.items():
        if name in storage.slots:
            storage.slots[name].__set__(made, value)
        elif hasattr(made, "__dict__"):
            vars(made)[name] = value
    return made


def unset(made: object, names: list[str]) -> None:
    """Leaves these fields of what `restore` made to its class again."""
    if not dataclasses.is_dataclass(made):
        return
    for name in names:
        value = getattr(made, "__dict__", {}).pop(name, _ABSENT)
        descriptor = inspect.getattr_static(type(made), name, None)
        # A property computes its value. Another descriptor may keep it outside the object.
        keeps_value = hasattr(descriptor, "__set__") and not isinstance(descriptor, property)
        if keeps_value and value is not _ABSENT:
            with contextlib.suppress(AttributeError):
                object.__setattr__(made, name, value)
