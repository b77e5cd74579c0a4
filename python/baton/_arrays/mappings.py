"""Any mapping as a label and a dict, and back again.

A label is "#mapping:MODULE:CLASS", perhaps followed by a space and a JSON object. Files store
labels, so the format stays as it is, and a label is never trusted: it can name only a mapping's
class, and have only the modules of `_IMPORTED` imported.
"""

import collections
import contextlib
import functools
import json
import re
import sys
import types
import weakref
from collections.abc import Callable, Mapping, MutableMapping
from importlib import import_module
from typing import Any

from baton._arrays.libraries import derives_from, library
from baton._errors import MalformedError

PREFIX = "#mapping:"

Entries = dict[Any, Any]
State = dict[str, Any]

_IMPORTED = re.compile(
    r"flax\.core\.frozen_dict|transformers\.(tokenization_utils_base|feature_extraction_utils"
    r"|image_processing_base|modeling_outputs|generation\.utils|models\.\w+\.modeling_\w+)"
)
_FACTORIES = {cls.__name__: cls for cls in (bool, int, float, str, list, tuple, set, dict)}
_PLAIN = (type(None), bool, int, float, str)

# Those that this process has taken apart. A class that is local to a function is found only here.
_met = weakref.WeakValueDictionary[str, type]()


def is_mapping_class(cls: type) -> bool:
    """A tensorclass counts as one."""
    return issubclass(cls, Mapping) or _is_tensorclass(cls)


def take_apart(mapping: Any) -> tuple[str, Entries]:
    """Its label and its entries, one level deep. Rows that are added or taken keep a label true."""
    cls = type(mapping)
    if derives_from(cls, "tensordict", "TensorDictBase") or _is_tensorclass(cls):
        state, entries = library("tensordicts").take_apart(mapping)
    else:
        entries = dict(mapping.items())
        state = _state_of(mapping, entries)
    label = PREFIX + path_of(cls)
    if state:
        label += " " + json.dumps(state, sort_keys=True, separators=(",", ":"))
    return label, entries


def build(label: str, entries: Entries) -> Any:
    """A mapping of that kind, or `entries` if its class is not to be had."""
    return builder(label)(entries)


def builder(label: str, may_import: bool = True) -> Callable[[Entries], Any]:
    """`build` for one label. What it gives has a `takes_torch` if it wants PyTorch's tensors."""
    path, state = _parse(label)
    cls = find_class(path, may_import)
    if "tensordict" in state:
        if may_import and "tensordict" not in sys.modules:
            with contextlib.suppress(ImportError):
                import_module("tensordict")
        if sys.modules.get("tensordict") is None:
            return dict
        made: Callable[[Entries], Any] = library("tensordicts").Builder(cls, state["tensordict"])
        return made
    if cls is None or not issubclass(cls, Mapping):
        return dict
    return functools.partial(_build, cls, state)


def _is_tensorclass(cls: type) -> bool:
    tensordict = sys.modules.get("tensordict")
    return tensordict is not None and bool(tensordict.is_tensorclass(cls))


def path_of(cls: type) -> str:
    if cls is types.MappingProxyType:
        return "types:MappingProxyType"
    if cls.__module__.partition(".")[0] == "tensordict":  # Its lazy stacks and views come dense.
        return "tensordict:TensorDict"
    path = f"{cls.__module__}:{cls.__qualname__}".replace(" ", "_")
    if _met.get(path) is not cls:
        _met[path] = cls
    return path


def _state_of(mapping: Any, entries: Entries) -> State:
    state: State = {}
    if isinstance(mapping, collections.defaultdict):
        factory = mapping.default_factory
        if factory is not None and factory in _FACTORIES.values():
            state["default"] = factory.__name__
    attributes = {
        name: value
        for name, value in getattr(mapping, "__dict__", {}).items()
        if type(value) in _PLAIN and name not in entries
        if not (value is None and getattr(type(mapping), name, ...) is None)
    }
    return state | {"attributes": attributes} if attributes else state


@functools.lru_cache(maxsize=1024)
def _parse(label: str) -> tuple[str, State]:
    path, _, text = label.removeprefix(PREFIX).partition(" ")
    with contextlib.suppress(ValueError, RecursionError):
        state = json.loads(text or "{}")
        if label.startswith(PREFIX) and isinstance(state, dict):
            return path, state
    raise MalformedError(f"{label[:200]!r} is no label of a mapping")


def find_class(path: str, may_import: bool) -> type | None:
    module, _, name = path.partition(":")
    if may_import and module not in sys.modules and _IMPORTED.fullmatch(module):
        with contextlib.suppress(ImportError):
            import_module(module)
    found: object = sys.modules.get(module)
    if may_import and module == "__main__":  # A spawned process runs it when it is first asked.
        getattr(found, name.partition(".")[0], None)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else _met.get(path)


def _build(cls: Any, state: State, entries: Entries) -> Any:
    """No constructor suits every class, so the first way that gives the same keys is taken."""
    ways = (_fill_empty, _construct, _fill_bare)
    for way in ways if issubclass(cls, MutableMapping) else (_construct, _construct_by_name):
        with contextlib.suppress(Exception):
            made = way(cls, state, entries)
            if len(made) == len(entries) and all(key in made for key in entries):
                return made
    return entries


def _fill_empty(cls: Any, state: State, entries: Entries) -> Any:
    return _fill(cls(), state, entries)


def _construct(cls: Any, state: State, entries: Entries) -> Any:
    return _restore(cls(entries), state)


def _construct_by_name(cls: Any, state: State, entries: Entries) -> Any:
    return _restore(cls(**entries), state)


def _fill_bare(cls: Any, state: State, entries: Entries) -> Any:
    made = cls.__new__(cls)
    if isinstance(made, collections.UserDict):
        made.data = {}
    return _fill(made, state, entries)


def _fill(made: Any, state: State, entries: Entries) -> Any:
    _restore(made, state)
    for key, value in entries.items():
        made[key] = value
    return made


def _restore(made: Any, state: State) -> Any:
    if isinstance(made, collections.defaultdict) and "default" in state:
        made.default_factory = _FACTORIES.get(state["default"])
    if "attributes" in state:
        vars(made).update(state["attributes"])
    return made
