"""Hashes of what objects hold, which do not depend on where in memory they are."""

from __future__ import annotations

import contextlib
import hashlib
import random
from collections.abc import Iterable, Iterator
from types import CellType, FunctionType, ModuleType
from typing import Any

_PLAIN = (str, float, complex, bool, type(None))
_GENERATORS = {("numpy", "BitGenerator"), ("torch", "Generator")}


class HoldsGeneratorError(Exception):
    """One of NumPy's or PyTorch's, which cannot tell where its seed has come from."""


class Fingerprints:
    """`modules` names those whose classes and functions are looked into.

    An object counts only for the first value in which it is found.
    """

    def __init__(self, modules: set[Any]) -> None:
        self._modules = modules
        self._seen: dict[int, object] = {}

    def of(self, value: object) -> bytes:
        digest, waiting = hashlib.sha256(), [value]
        while waiting:
            value = waiting.pop()
            if type(value) in _PLAIN:
                digest.update(ascii(value).encode())
            elif type(value) is int:
                digest.update(hex(value).encode())
            elif type(value) in (bytes, memoryview):
                digest.update(value)  # type: ignore[arg-type]
            elif type(value) is tuple:  # Equal constants may or may not be one object.
                waiting += value
            elif id(value) not in self._seen:
                self._seen[id(value)] = value
                waiting += self._parts_of(value)
        return digest.digest()

    def _parts_of(self, value: Any) -> Iterable[object]:
        kind = type(value)
        if kind is list:
            return list(value)
        if kind is dict:
            return list(value.items())
        if kind in (set, frozenset):  # Only these have an order that is the same each time.
            return sorted(ascii(each) for each in value if type(each) in (*_PLAIN, int, bytes))
        if issubclass(kind, ModuleType | random.Random):  # `RandomStreams` sees to the second.
            return ()
        if issubclass(kind, type):
            return self._parts_of_class(value) if value.__module__ in self._modules else ()
        if kind is FunctionType:
            own = value.__defaults__, value.__kwdefaults__, value.__closure__, vars(value)
            return own if value.__module__ in self._modules else ()
        return _state_of(value)

    @staticmethod
    def _parts_of_class(cls: type) -> list[object]:
        return [
            getattr(held, "__func__", None) if type(held) in (staticmethod, classmethod) else held
            for name, held in vars(cls).items()
            if not name.startswith("__") or type(held) is FunctionType
        ]


def _state_of(value: Any) -> Iterable[object]:
    bases = {
        (str(base.__module__).partition(".")[0], base.__name__) for base in type(value).__mro__
    }
    if bases & _GENERATORS:
        raise HoldsGeneratorError
    with contextlib.suppress(Exception):
        if type(value) is CellType:
            return [value.cell_contents]
        if ("torch", "Tensor") in bases:  # Its pickle has its address.
            import torch

            return [value.detach().reshape(-1).view(torch.uint8).numpy()]
        if ("numpy", "ndarray") in bases and not value.dtype.hasobject:
            return [memoryview(value.ravel().view("u1"))]
        reduced = value.__reduce_ex__(4)
        parts = () if isinstance(reduced, str) else reduced[1:]
        return [list(part) if isinstance(part, Iterator) else part for part in parts]
    with contextlib.suppress(Exception):
        return [vars(value)]
    return ()
