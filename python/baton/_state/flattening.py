"""Takes a state apart into named arrays and a structure."""

import collections
import enum
import json
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from baton._arrays import mappings, records
from baton._arrays.libraries import derives_from, library
from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._state import MAX_DEPTH, classes, leaves, values
from baton._state.values import Node

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_SEQUENCES = (list, tuple, set, frozenset)

# A learner publishes one model again and again: its node's start, `_metadata` and structure.
_last_model: tuple[Node, dict[str, Any], str] | None = None


class Flat(NamedTuple):
    arrays: dict[str, Any]
    structure: str | None  # None for a plain dict of NumPy arrays, which is as from C++.


def flatten(state: Any) -> Flat:
    """`state` is a container, or an object that has a `state_dict`."""
    if type(state) is not dict and _has_state_dict(state):
        state = state.state_dict()
    if isinstance(state, dict) or mappings.is_mapping_class(type(state)):
        if (flat := _of_arrays_alone(state)) is not None:
            return flat
    elif leaves.is_array(state) or values.node_of(state) is not NotImplemented:
        raise TypeMismatchError(
            f"expected a model or a dict, or another container, not {type(state).__name__}"
        )
    walk = _Walk()
    node = walk.node_of(state, ())
    return Flat(leaves.make_dense(walk.arrays), _to_json(node))


def _has_state_dict(value: Any) -> bool:
    return hasattr(value, "state_dict") and not mappings.is_mapping_class(type(value))


def _take_apart(mapping: Any) -> tuple[str, dict[Any, Any]]:
    label, entries = mappings.take_apart(mapping)
    if derives_from(
        type(mapping), "flax.nnx", "State"
    ):  # It holds dicts, and shows them as States.
        return label, dict(mapping.raw_mapping)
    source = mapping if isinstance(mapping, Mapping) else mapping._tensordict  # A tensorclass.
    if derives_from(type(source), "tensordict", "TensorDictBase"):
        # A value that is no tensor stays one value, and is not repeated for each row.
        for key, value in source.items():
            if derives_from(type(value), "tensordict", "NonTensorData"):
                entries[key] = value.data
    return label, entries


def _of_arrays_alone(state: Any) -> Flat | None:
    """The usual case, which needs no node for each array. None if `state` is another."""
    label, entries = (None, state) if type(state) is dict else _take_apart(state)
    if not entries:
        raise InvalidArgumentError("a version of weights needs at least one array or value")
    if set(map(type, entries)) != {str}:
        return None
    arrays = dict(entries)
    is_plain = leaves.are_plain_numpy(arrays.values())
    if (kind := "numpy" if is_plain else leaves.common_library(arrays.values())) is None:
        return None
    if not is_plain and kind != "torch":
        leaves.make_dense(arrays)
    if label is None:
        return Flat(arrays, None if kind == "numpy" else f'["flat","{kind}"]')
    structure = _flat_structure(state, ["flat", kind, label, list(entries)])
    return None if structure is None else Flat(arrays, structure)


def _flat_structure(state: Any, start: Node) -> str | None:
    """None if the mapping's attributes hold arrays too."""
    global _last_model
    metadata: Any = getattr(state, "__dict__", {}).get("_metadata")
    if (last := _last_model) is not None and last[:2] == (start, metadata):
        return last[2]
    walk = _Walk()
    attributes = walk.attributes_of(state, ())
    if walk.arrays:
        return None
    structure = _to_json([*start, attributes])
    if attributes.get("_metadata", [None])[0] == "torch.versions":
        _last_model = start, {module: dict(entry) for module, entry in metadata.items()}, structure
    return structure


def _place_of(path: tuple[Any, ...]) -> str:
    return "state" + "".join(f"[{key!r}]" for key in path)


class _Walk:
    """Makes nodes, and gathers the arrays that they name."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}

    def node_of(self, value: Any, path: tuple[Any, ...]) -> Node:
        if leaves.is_random_key(value):
            random = sys.modules["jax"].random
            name = self._add(random.key_data(value), path)
            return ["jax.key", name, str(random.key_impl(value))]
        if leaves.is_array(value):
            return self._array(value, path)
        if (node := values.node_of(value)) is not NotImplemented:
            return node
        if len(path) >= MAX_DEPTH:
            raise InvalidArgumentError(
                f"{_place_of(path[:4])} holds itself, or is nested more than {MAX_DEPTH} deep"
            )
        return self._container(value, path)

    def attributes_of(self, mapping: Any, path: tuple[Any, ...]) -> dict[str, Node]:
        """What a mapping's label leaves out."""
        if derives_from(type(mapping), "tensordict", "TensorDictBase"):
            return {
                "batch_size": ["list", *mapping.batch_size],
                "names": ["list", *mapping.names] if any(mapping.names) else None,
            }
        metadata = getattr(mapping, "__dict__", {}).get("_metadata")
        if not isinstance(metadata, dict):
            return {}
        versions = {
            module: entry["version"]
            for module, entry in metadata.items()
            if type(module) is str and type(entry) is dict and len(entry) == 1
            if type(entry.get("version")) is int
        }
        if len(versions) == len(metadata):
            return {"_metadata": ["torch.versions", versions]}
        return {"_metadata": self.node_of(metadata, (*path, "_metadata"))}

    def _container(self, value: Any, path: tuple[Any, ...]) -> Node:
        cls = type(value)
        if cls is dict:
            return ["dict", *self._entries(value, path)]
        if cls in _SEQUENCES:
            return [cls.__name__, *self._items(value, path)]
        if cls is collections.deque:
            return ["deque", value.maxlen, *self._items(value, path)]
        if mappings.is_mapping_class(cls):
            label, entries = _take_apart(value)
            return [
                "mapping",
                *self._entries(entries, path),
                label,
                self.attributes_of(value, path),
            ]
        if classes.is_variable(cls):
            held = self.node_of(value.get_raw_value(), path)
            metadata = self.node_of(dict(value.get_metadata()), (*path, "metadata"))
            return ["variable", mappings.path_of(cls), held, metadata]
        if isinstance(value, enum.Enum):
            return ["enum", mappings.path_of(cls), self.node_of(value.value, (*path, "value"))]
        if _has_state_dict(value):
            return self.node_of(value.state_dict(), path)
        if records.is_named_tuple(cls) or classes.is_dataclass(cls):
            fields = {name: getattr(value, name) for name in records.field_names(cls) or ()}
            kind = "namedtuple" if records.is_named_tuple(cls) else "dataclass"
            if getattr(value, "__dict__", {}).keys() <= fields.keys():
                return [kind, *self._entries(fields, path), mappings.path_of(cls)]
        raise TypeMismatchError(
            f"{_place_of(path)} is a {cls.__name__}, which only a pickle could hold. Weights are "
            "arrays, numbers, text and containers of those: leave it out, or convert it"
        )

    def _items(self, items: Any, path: tuple[Any, ...]) -> list[Node]:
        return [self.node_of(item, (*path, index)) for index, item in enumerate(items)]

    def _entries(self, entries: dict[Any, Any], path: tuple[Any, ...]) -> list[list[Node]]:
        count = len(self.arrays)
        keys = [key if type(key) is str else self.node_of(key, (*path, key)) for key in entries]
        if len(self.arrays) != count:
            raise TypeMismatchError(f"{_place_of(path)} has an array for a key: use its name")
        return [keys, [self.node_of(value, (*path, key)) for key, value in entries.items()]]

    def _array(self, array: Any, path: tuple[Any, ...]) -> Node:
        kind, order = leaves.library_of(array), ()
        is_dense = True
        if kind == "torch":
            is_dense = library("pytorch").is_strided(array) and not array.is_quantized
            # A file has rows, and a fused optimizer needs its state laid out as its parameters are.
            order = array.dim_order() if is_dense and not array.is_contiguous() else ()
        elif derives_from(type(array), "numpy", "ndarray"):
            is_dense = library("conversions").bits_of(array) is not None
            if min(array.strides, default=0) < 0:  # PyTorch could then read none of the version.
                array = array.copy()
        if not is_dense:
            raise TypeMismatchError(
                f"weights are dense arrays of numbers, unlike {_place_of(path)}: convert it"
            )
        return [kind, self._add(array, path), *order]

    def _add(self, array: Any, path: tuple[Any, ...]) -> str:
        name = wanted = ".".join(map(str, path))
        repeats = 1
        while name in self.arrays:
            repeats += 1
            name = f"{wanted}#{repeats}"
        self.arrays[name] = array
        return name
