"""Pickles lambdas, closures and local classes in place, with cloudpickle's reducers.

What they capture is so a part of the message's own pickle, and its arrays and refs are carried
beside that like any others.
"""

import dataclasses
import functools
import io
import marshal
import typing
import weakref
from collections.abc import Callable
from importlib.util import MAGIC_NUMBER
from types import CellType, CodeType, FunctionType
from typing import Any

import cloudpickle  # type: ignore[import-not-found,import-untyped,unused-ignore]

from baton import _main_module
from baton._class_hooks import make_class
from baton._errors import UnsupportedError
from baton._importable import CachedFunction, is_importable

# Later formats depend on reference counts, so equal code would not give equal bytes.
_MARSHAL_FORMAT = 2

_REDUCERS = cloudpickle.Pickler.dispatch_table.maps[0]
_NEW_TYPE: Any = typing.NewType
_DISPATCHER_CODE = functools.singledispatch(id).__code__  # type: ignore[attr-defined]

# Both by cloudpickle's id. Those that were made here are never changed by a message.
_own_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_received_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


def class_id_in(reduced: tuple[Any, ...]) -> str:
    """The id by which cloudpickle makes one class of all the pickles of a class."""
    return str(reduced[1][-2])


def reduce_part(value: Any) -> Any:
    """For the parts of a definition that cloudpickle would refuse or spoil."""
    if type(value) is CodeType:  # It may drop the file's name, which tracebacks and pdb need.
        return _code, (MAGIC_NUMBER, marshal.dumps(value, _MARSHAL_FORMAT))
    if type(value) is functools.cached_property:  # Before Python 3.12 it has a lock.
        return type(value), (value.func,), {"attrname": value.attrname}
    if value is dataclasses.MISSING:
        return getattr, (dataclasses, "MISSING")
    if type(value) is _NEW_TYPE and not is_importable(value):
        return _NEW_TYPE, (value.__name__, value.__supertype__), vars(value)
    return (
        _reduce_wrapper(value)
        if _is_wrapper(value) and not is_importable(value)
        else NotImplemented
    )


def _is_wrapper(value: Any) -> bool:
    kind = type(value)
    return kind is CachedFunction or (kind is FunctionType and value.__code__ is _DISPATCHER_CODE)


def _reduce_wrapper(wrapper: Any) -> Any:
    """It is made anew, with an empty cache. What it wraps may be incomplete until it is set."""
    names = {
        name: getattr(wrapper, name, None) for name in ("__module__", "__name__", "__qualname__")
    }
    names = {name: value for name, value in names.items() if value is not None}
    is_cache = type(wrapper) is CachedFunction
    own = ("cache_parameters", "register", "dispatch", "registry", "_clear_cache")
    attributes = names | {name: value for name, value in vars(wrapper).items() if name not in own}
    state = attributes, {} if is_cache else dict(wrapper.registry)
    arguments = wrapper.__wrapped__, wrapper.cache_parameters() if is_cache else None
    return _wrapper, arguments, state, None, None, _set_wrapper


def _wrapper(function: Callable[..., Any], cache: dict[str, Any] | None) -> object:
    return functools.lru_cache(**cache)(function) if cache else functools.singledispatch(function)


def _set_wrapper(wrapper: Any, state: tuple[dict[str, Any], dict[type, Any]]) -> None:
    attributes, registry = state
    for name, value in attributes.items():
        setattr(wrapper, name, value)
    for cls, function in registry.items():
        wrapper.register(cls, function)


def _code(magic_number: bytes, marshalled: bytes) -> Any:
    if magic_number != MAGIC_NUMBER:
        raise UnsupportedError(
            "the message has a function that another version of Python has compiled: run one "
            "version on both sides, or put the function at the top level of a module"
        )
    return marshal.loads(marshalled)


def _class(class_id: str, name: str, make: Callable[..., type], arguments: tuple[Any, ...]) -> type:
    known = _own_classes.get(class_id, _received_classes.get(class_id))
    if known is None:
        known = _received_classes.setdefault(class_id, make_class(make, arguments))
        known.__qualname__ = name  # By which a cache knows not to keep a local class.
    return known


def _set_class(cls: type, state: tuple[str, Callable[[type, Any], object], Any]) -> None:
    class_id, set_state, attributes = state
    if class_id not in _own_classes:
        set_state(cls, attributes)


class Reducer:
    """Serves one pickle."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._cloudpickler = cloudpickle.Pickler(io.BytesIO())  # Only its reducers are used.
        self._script_functions: set[FunctionType] = set()
        # By the id of a function's cell: that cell, and the one that is sent for it.
        self._cells: dict[int, tuple[CellType, CellType]] = {}

    def reduce_other(self, value: Any) -> Any:
        """For what `pickle` alone would refuse, or would name though a definition needs it."""
        if type(value) is FunctionType and value in self._script_functions:
            return self.reduce_function(value)
        if _is_wrapper(value):  # As a definition, it keeps its cache in the receiver.
            return NotImplemented
        if (reduced := reduce_part(value)) is not NotImplemented:
            return reduced
        reducer = _REDUCERS.get(type(value))
        return NotImplemented if reducer is None else reducer(value)

    def reduce_class(self, cls: type) -> Any:
        reduced = self._cloudpickler.reducer_override(cls)
        if reduced is NotImplemented or len(reduced) != 6:  # It is pickled by name.
            return reduced
        self.names.append(cls.__qualname__)
        make, arguments, state, _, _, set_state = reduced
        class_id = class_id_in(reduced)
        if class_id not in _received_classes:
            _own_classes[class_id] = cls
        state[0].pop("__slotnames__", None)  # A note that pickle leaves on a class.
        for attribute in state[0].values():
            self._note_if_of_script(attribute)
        full_state = class_id, set_state, state
        return (
            _class,
            (class_id, cls.__qualname__, make, arguments),
            full_state,
            None,
            None,
            _set_class,
        )

    def reduce_function(self, function: Any) -> Any:
        if _is_wrapper(function):
            self._note_if_of_script(function.__wrapped__)
            return _reduce_wrapper(function)
        self.names.append(function.__qualname__)
        make, (*arguments, _), state, *rest = self._cloudpickler._dynamic_function_reduce(function)
        for used in state[1]["__globals__"].values():
            self._note_if_of_script(used)
        # Functions that share a variable go on sharing it.
        cells = [
            self._cells.setdefault(id(cell), (cell, CellType()))[1]
            for cell in function.__closure__ or ()
        ]
        return make, (*arguments, tuple(cells) or None), state, *rest

    def _note_if_of_script(self, used: object) -> None:
        """By name, such a function would see the receiver's values of the script's globals."""
        if type(used) is FunctionType and used.__module__ in ("__main__", _main_module.ALIAS):
            self._script_functions.add(used)
