"""Dataclasses, named tuples and enums, which C++ reads as structs and numbers."""

import dataclasses
import enum
import sys
import types
import typing
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, TypeVar, overload

from baton._errors import InvalidArgumentError, TypeMismatchError

Class = TypeVar("Class", bound=type)

_classes: dict[str, type] = {}


class Record(types.SimpleNamespace):
    """A C++ struct for which `message` has named no class. Its fields are attributes.

    `Record("Step", reward=1.0)` is sent as the struct of that wire name, which `_name` holds.
    """

    __slots__ = ("_name",)

    def __init__(self, name: str, /, **fields: Any) -> None:
        super().__init__(**fields)
        self._name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and (self._name, vars(self)) == (other._name, vars(other))

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        fields = "".join(f", {name}={value!r}" for name, value in vars(self).items())
        return f"Record({self._name!r}{fields})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._name,), vars(self)


class Variant(NamedTuple):
    """What a C++ variant holds, under the wire name of its type: `Variant("i32", 7)`."""

    name: str
    value: Any


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def field_names(cls: type) -> tuple[str, ...] | None:
    """None unless `cls` is a dataclass or a named tuple."""
    if dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls))
    return tuple(cls._fields) if is_named_tuple(cls) else None  # type: ignore[attr-defined]


def wire_name_of(cls: object) -> str | None:
    if not isinstance(cls, type) or field_names(cls) is None:
        return None
    return wire_name_of_record(cls)


def wire_name_of_record(cls: type) -> str:
    name: str = vars(cls).get("__baton_name__", cls.__name__)
    return name


def is_registered(cls: type) -> bool:
    return _classes.get(wire_name_of(cls) or "") is cls


@overload
def message(target: Class, /) -> Class: ...
@overload
def message(target: str, /) -> Callable[[Class], Class]: ...
def message(target: Any, /) -> Any:
    """Makes a dataclass or a named tuple the type in which a C++ struct of its name arrives.

    `@message("Step")` gives it another wire name than its own. Fields match by name: one that only
    the sender has is skipped, and one that only the class has needs a default or an optional type.
    The last class that is given a name has it. Between Python processes none of this is needed.
    """

    def register(cls: Class) -> Class:
        if wire_name_of(cls) is None:
            raise TypeMismatchError(
                f"{cls!r} is no dataclass or named tuple: put @baton.message above @dataclass"
            )
        name = target if isinstance(target, str) else cls.__name__
        cls.__baton_name__ = name  # type: ignore[attr-defined]
        _classes[name] = cls
        return cls

    if not isinstance(target, str):
        return register(target)
    if not target or "\0" in target:
        raise InvalidArgumentError(f"{target!r} is no wire name: it is empty or has a NUL")
    return register


def path_of(cls: type) -> str | None:
    """By what another process finds `cls`. None for a class that is local to a function."""
    path = f"{cls.__module__}:{cls.__qualname__}"
    return path if find_class(path, may_import=False) is cls else None


def find_class(path: str, may_import: bool) -> type | None:
    """The dataclass, named tuple or enum at `path`. Without `may_import` it runs no code."""
    module, _, name = path.partition(":")
    found: object = sys.modules.get(module) or (import_module(module) if may_import else None)
    for part in name.split("."):
        # A spawned process runs its main module when an attribute of it is first asked for.
        found = (
            getattr(found, part, None) if may_import else getattr(found, "__dict__", {}).get(part)
        )
    if not isinstance(found, type):
        return None
    is_record = dataclasses.is_dataclass(found) or is_named_tuple(found)
    return found if is_record or issubclass(found, enum.Enum) else None


def adopt(name: str, fields: dict[str, Any]) -> object:
    """A record of which only the wire name is known, perhaps after its "{namespace}"."""
    cls = _classes.get(name)
    if cls is None and name.startswith("{"):
        name = name.partition("}")[2]
        cls = _classes.get(name)
    return Record(name, **fields) if cls is None else construct(cls, fields)


def construct(cls: type, fields: dict[str, Any]) -> object:
    """Calls `cls` with those of `fields` that it has."""
    if dataclasses.is_dataclass(cls):
        missing = dataclasses.MISSING
        required = {
            field.name: field.default is missing and field.default_factory is missing
            for field in dataclasses.fields(cls)
            if field.init
        }
    else:
        defaults = getattr(cls, "_field_defaults", {})
        required = {name: name not in defaults for name in field_names(cls) or ()}
    arguments = {name: fields[name] for name in required if name in fields}
    for name, is_required in required.items():
        if is_required and name not in fields:
            if not _is_optional(cls, name):
                raise TypeMismatchError(f"{wire_name_of(cls)}.{name}: the sender has no such field")
            arguments[name] = None
    made = cls(**arguments)
    for name in field_names(cls) or ():
        if name in fields and name not in required:
            object.__setattr__(made, name, fields[name])
    return made


def _is_optional(cls: type, field: str) -> bool:
    try:
        hint = typing.get_type_hints(cls).get(field)
    except NameError:  # An annotation names what is imported only for type checkers.
        return False
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return is_union and type(None) in typing.get_args(hint)
