"""Takes a state apart into named arrays and a structure."""

import collections
import enum
import json
import sys
from collections.abc import Collection
from operator import attrgetter
from typing import Any, NamedTuple

from baton._arrays import mappings, records
from baton._arrays.libraries import derives_from, is_tensor, library
from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._state import MAX_DEPTH, classes, ties, values
from baton._state.values import Node

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_SEQUENCES = (list, tuple, set, frozenset)


class Flat(NamedTuple):
    arrays: dict[str, Any]
    structure: str | None  # None for a plain dict of NumPy arrays, which is as from C++.


def flatten(state: Any) -> Flat:
    """`state` is a container, or an object that has a `state_dict`."""
    if type(state) is not dict and _has_state_dict(state):
        state = state.state_dict()
    if type(state) is dict or mappings.is_mapping_class(type(state)):
        if (flat := _of_arrays_alone(state)) is not None:
            return flat
    elif _is_array(state) or values.node_of(state) is not NotImplemented:
        raise TypeMismatchError(
            f"expected a model or a dict, or another container, not {type(state).__name__}"
        )
    walk = _Walk()
    node = walk.node_of(state, ())
    return Flat(_dense(walk.arrays), _to_json(node))


def on_host(arrays: dict[str, Any]) -> dict[str, Any]:
    """The same elements in a form that a file is written from with no copy in a pool."""
    copies: dict[object, Any] = {}

    def convert(array: Any) -> Any:
        if is_tensor(array) and not array.is_cpu and not array.is_meta and ties.can_tie(array):
            if (key := ties.key_of(array)) not in copies:
                copies[key] = array.detach().cpu()
            return copies[key]
        if derives_from(type(array), "jax", "Array"):
            bits = library("conversions").bits_of(sys.modules["numpy"].asarray(array))
            return array if bits is None else bits
        return array

    return {name: convert(array) for name, array in arrays.items()}


def _has_state_dict(value: Any) -> bool:
    return hasattr(value, "state_dict") and not mappings.is_mapping_class(type(value))


def _take_apart(mapping: Any) -> tuple[str, dict[Any, Any]]:
    label, entries = mappings.take_apart(mapping)
    if derives_from(
        type(mapping), "flax.nnx", "State"
    ):  # It holds dicts, and shows them as States.
        return label, dict(mapping.raw_mapping)
    return label, entries


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "__dlpack__") and not classes.is_variable(type(value))


def _is_random_key(value: Any) -> bool:
    is_jax = derives_from(type(value), "jax", "Array")
    return is_jax and not library("jax_arrays").has_numbers(value)


def _library_of(array: Any) -> str:
    """The kind of an array's node. Those of other libraries arrive as NumPy's."""
    cls = type(array)
    if derives_from(cls, "torch", "Tensor"):
        return "torch"
    if derives_from(cls, "jax", "Array"):
        return "jax.weak" if array.weak_type else "jax"
    is_ndarray = derives_from(cls, "numpy", "ndarray")
    return "ml_dtypes" if is_ndarray and _is_of_ml_dtypes(array.dtype) else "numpy"


def _is_of_ml_dtypes(dtype: Any) -> bool:
    return dtype.isbuiltin == 2 and bool(library("conversions").is_of_ml_dtypes(dtype))


def _common_library(arrays: Collection[Any]) -> str | None:
    """None unless they are arrays of one library. Mostly their classes tell, which is quick."""
    types = set(map(type, arrays))
    if all(derives_from(cls, "torch", "Tensor") for cls in types):
        return "torch"
    if types == {getattr(sys.modules.get("numpy"), "ndarray", None)} and (
        "ml_dtypes" not in sys.modules
        or not any(map(_is_of_ml_dtypes, set(map(attrgetter("dtype"), arrays))))
    ):
        return "numpy"
    if not all(map(_is_array, arrays)) or any(map(_is_random_key, arrays)):
        return None
    kind, *others = set(map(_library_of, arrays))
    return None if others else kind


def _of_arrays_alone(state: Any) -> Flat | None:
    """The usual case, which needs no node for each array. None if `state` is another."""
    label, entries = (None, state) if type(state) is dict else _take_apart(state)
    if not entries:
        raise InvalidArgumentError("a version of weights needs at least one array or value")
    if set(map(type, entries)) != {str} or (kind := _common_library(entries.values())) is None:
        return None
    arrays = dict(entries) if kind == "torch" else _dense(dict(entries))
    if label is None:
        return Flat(arrays, None if kind == "numpy" else f'["flat","{kind}"]')
    walk = _Walk()
    attributes = walk.attributes_of(state, ())
    if walk.arrays:
        return None
    return Flat(arrays, _to_json(["flat", kind, label, list(entries), attributes]))


def _dense(arrays: dict[str, Any]) -> dict[str, Any]:
    """Replaces those of NumPy's that C++ could not read as they are."""
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", ())
    # By id, so that tied ones are converted once. Each is kept, so that no other gets its id.
    dense: dict[int, tuple[Any, Any]] = {}
    for name, array in arrays.items():
        is_plain = type(array) is ndarray and (flags := array.flags).c_contiguous and flags.aligned
        if not is_plain and isinstance(array, ndarray):
            if id(array) not in dense:
                dense[id(array)] = (array, library("conversions").dense(array))
            arrays[name] = dense[id(array)][1]
    return arrays


def _place_of(path: tuple[Any, ...]) -> str:
    return "state" + "".join(f"[{key!r}]" for key in path)


class _Walk:
    """Makes nodes, and gathers the arrays that they name."""

    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}

    def node_of(self, value: Any, path: tuple[Any, ...]) -> Node:
        if _is_random_key(value):
            random = sys.modules["jax"].random
            name = self._add(random.key_data(value), path)
            return ["jax.key", name, str(random.key_impl(value))]
        if _is_array(value):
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
        kind, order = _library_of(array), ()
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
