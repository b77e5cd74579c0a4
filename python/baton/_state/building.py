"""Puts a state together again from a version's arrays and its structure."""

from __future__ import annotations

import collections
import functools
import json
from collections.abc import Callable, Collection, Iterator
from importlib import import_module
from typing import Any

from baton import _core
from baton._arrays.libraries import derives_from, library
from baton._errors import Error, MalformedError
from baton._state import STRUCTURE_KEY, classes, ties, values
from baton._state.values import Node

_ARRAYS = ("torch", "numpy", "ml_dtypes", "jax", "jax.weak")
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_NO_STRUCTURE = ["flat", "numpy"]


def array_name_of(node: Node) -> str | None:
    """None unless it is an array's node."""
    return node[1] if type(node) is list and node[0] in _ARRAYS else None


@functools.lru_cache(maxsize=8)
def _parse(text: str) -> Node:
    """The versions of one run have the same text. Nothing may change the result."""
    return json.loads(text)


class Builder:
    """Its arrays are its own: a write to one reaches no other builder's, except as `state` says."""

    def __init__(self, version: _core.WeightsVersion) -> None:
        self._version = version
        self._text = version.metadata().get(STRUCTURE_KEY)
        self._arrays: dict[bool, dict[str, Any]] = {}
        self._copies: dict[object, Any] = {}
        self._used: set[str] = set()

    def arrays(self, as_torch: bool) -> dict[str, Any]:
        if as_torch not in self._arrays:
            self._arrays[as_torch] = self._version.arrays(as_torch)
        return self._arrays[as_torch]

    def state(self, flat_as_torch: bool) -> Any:
        """The whole. Only that of a flat mapping shares the version's memory on a GPU."""
        return self._checked(self._state, flat_as_torch)

    def is_flat(self) -> bool:
        """Whether it is one mapping of the version's arrays. Ask `entries` first, which checks."""
        return bool(self._root()[0] == "flat")

    def part(self, node: Node) -> Any:
        return self._checked(self._build, node)

    def entries(self, unopened: Collection[str]) -> dict[str, Node]:
        """The nodes by their dotted names. Mappings are opened, but for those under such a key."""
        entries: dict[str, Node] = self._checked(self._entries, unopened)
        return entries

    def torch_metadata(self) -> Any:
        """The `_metadata` of a `state_dict`, or None."""
        return self._checked(self._torch_metadata)

    def _checked(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except Error:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise self._damaged(f"{type(error).__name__}: {error}") from error
        except RecursionError:
            raise self._damaged("it is nested too deeply") from None

    def _damaged(self, cause: str) -> MalformedError:
        return MalformedError(
            f"the structure of version {self._version.number} does not describe it ({cause}): "
            "`arrays()` still gives its arrays by name"
        )

    def _root(self) -> Node:
        return _NO_STRUCTURE if self._text is None else _parse(self._text)

    def _state(self, flat_as_torch: bool) -> Any:
        root = self._root()
        if root[0] == "flat":
            return self._flat("torch" if flat_as_torch else root[1], *root[2:])
        if flat_as_torch and root[0] in ("dict", "mapping") and _names_its_arrays(*root[1:3]):
            return self._flat("torch", *([root[3], root[1], root[4]] if root[3:] else []))
        state = self._build(root)
        if len(self._used) != self._version.count:
            extra = min(set(self._version.names()) - self._used)
            raise self._damaged(f"it has no place for the array {extra!r}")
        return state

    def _flat(self, kind: str, *mapping: Any) -> Any:
        """It goes by the arrays that there are, since C++ or another tool may have changed them."""
        arrays = self.arrays(kind == "torch")
        if kind not in ("torch", "numpy"):
            arrays = {name: self._array(kind, name) for name in arrays}
        if not mapping:
            return arrays
        label, keys, attributes = mapping
        in_order = {key: arrays[key] for key in keys if key in arrays}
        return self._mapping(in_order | arrays, label, attributes)

    def _entries(self, unopened: Collection[str]) -> dict[str, Node]:
        def walk(node: Node, prefix: str) -> Iterator[tuple[str, Node]]:
            for key, value in zip(map(self._build, node[1]), node[2], strict=True):
                is_mapping = type(value) is list and value[0] in ("dict", "mapping")
                if is_mapping and str(key).rpartition(".")[2] not in unopened:
                    yield from walk(value, f"{prefix}{key}.")
                    continue
                if (name := array_name_of(value)) is not None and name not in names:
                    raise self._damaged(f"there is no array {name!r}")
                yield f"{prefix}{key}", value

        root = self._root()
        if root[0] not in ("dict", "mapping"):
            kind = root[1] if root[0] == "flat" else "torch"
            return {name: [kind, name] for name in self._version.names()}
        names = set(self._version.names())
        return dict(walk(root, ""))

    def _torch_metadata(self) -> Any:
        root = self._root()
        has_attributes = root[0] in ("flat", "mapping") and len(root) == 5
        return self._build(root[4].get("_metadata")) if has_attributes else None

    def _build(self, node: Node) -> Any:
        if type(node) is dict:
            raise ValueError("an object is no node")
        if type(node) is not list:
            return node
        kind, *rest = node
        if kind in _ARRAYS:
            return self._array(kind, *rest)
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(self._build, rest))
        if kind in values.MAKERS:
            return values.MAKERS[kind](*rest)
        match node:
            case ["dict", keys, items]:
                return self._dict(keys, items)
            case ["mapping", keys, items, label, attributes]:
                return self._mapping(self._dict(keys, items), label, attributes)
            case ["namedtuple", keys, items, path]:
                return classes.named_tuple(path, self._dict(keys, items))
            case ["dataclass", keys, items, path]:
                return classes.dataclass(path, self._dict(keys, items))
            case ["enum", path, value]:
                return classes.member(path, self._build(value))
            case ["variable", path, value, metadata]:
                return classes.variable(path, self._build(value), self._build(metadata))
            case ["deque", most, *items]:
                return collections.deque(map(self._build, items), most)
            case ["jax.key", name, impl]:
                bits = self._array("jax", name)
                return import_module("jax").random.wrap_key_data(bits, impl=impl)
            case ["torch.versions", versions]:
                return collections.OrderedDict({k: {"version": v} for k, v in versions.items()})
        raise ValueError(f"{kind!r} is no kind of node that has {len(rest)} items")

    def _dict(self, keys: list[Node], items: list[Node]) -> dict[Any, Any]:
        return dict(zip(map(self._build, keys), map(self._build, items), strict=True))

    def _mapping(self, entries: dict[Any, Any], label: str, attributes: dict[str, Node]) -> Any:
        made = classes.mapping(label, entries)
        if derives_from(type(made), "tensordict", "TensorDictBase") and "names" in attributes:
            made.batch_size = self._build(attributes["batch_size"])
            if attributes["names"] is not None:
                made.names = self._build(attributes["names"])
        elif "_metadata" in attributes and hasattr(made, "__dict__"):
            vars(made)["_metadata"] = self._build(attributes["_metadata"])
        return made

    def _array(self, kind: str, name: str, *order: int) -> Any:
        array = self.arrays(kind == "torch").get(name)
        if array is None:
            raise self._damaged(f"there is no array {name!r}")
        self._used.add(name)
        if kind == "torch":
            return self._own_tensor(array, order) if order or array.is_cuda else array
        if kind != "numpy":
            array = library("conversions").with_ml_dtype(array)
        if kind in ("jax", "jax.weak"):
            return library("jax_arrays").from_numpy(array, kind == "jax.weak")
        return array

    def _own_tensor(self, tensor: Any, order: tuple[int, ...]) -> Any:
        """With its dimensions in that order in memory, and on a GPU in memory of its own.

        An optimizer writes to the very tensors that it loads, and a GPU has no copy on write.
        """
        if order and sorted(order) != list(range(tensor.ndim)):
            raise ValueError(f"{order} is no order of {tensor.ndim} dimensions")
        key = ties.key_of(tensor), order
        if key not in self._copies:
            made = tensor
            if order:
                back = sorted(range(len(order)), key=order.__getitem__)
                made = tensor.permute(order).contiguous().permute(back)
            is_shared = made.is_cuda and made.data_ptr() == tensor.data_ptr()
            self._copies[key] = made.clone() if is_shared else made
        return self._copies[key]


def _names_its_arrays(keys: list[Node], items: list[Node]) -> bool:
    """Whether a mapping is flat, though its arrays are of several libraries."""
    return all(
        type(key) is str and array_name_of(item) == key
        for key, item in zip(keys, items, strict=True)
    )
