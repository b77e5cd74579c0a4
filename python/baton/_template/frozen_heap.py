"""Keeps the import's objects from the collector, whose writes would copy their pages."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from baton._template.sources import namespaces


class _Finalizer:
    """Drops the data in the program's globals and classes, so that a file there is closed at exit.

    A collection would do that, but to thaw and collect all of PyTorch doubles the cost of an exit.
    """

    def __init__(self, programs: list[dict[str, Any]]) -> None:
        self._programs = programs

    def __del__(self) -> None:
        for namespace in self._programs:
            for name, value in reversed(list(namespace.items())):
                if isinstance(value, type) and value.__module__ == namespace["__name__"]:
                    for attribute, held in list(vars(value).items()):
                        if self._is_data(attribute, held):
                            type.__delattr__(value, attribute)
                elif self._is_data(name, value):
                    del namespace[name]

    @staticmethod
    def _is_data(name: str, value: object) -> bool:
        """Whether it may be or hold something to finalize, and is not what a `__del__` runs on."""
        is_plain = isinstance(value, (str, bytes, int, float, ModuleType, type(None)))
        is_code = callable(value) or hasattr(type(value), "__get__")
        return not (is_plain or is_code or name.startswith("__"))


def freeze_heap(is_programs: Callable[[dict[str, Any]], bool]) -> None:
    # The interpreter drops this module once it has run the exit handlers.
    holder = ModuleType(f"{__name__}_finalizer")
    vars(holder)["finalizer"] = _Finalizer([*filter(is_programs, namespaces())])
    sys.modules[holder.__name__] = holder
    gc.freeze()
