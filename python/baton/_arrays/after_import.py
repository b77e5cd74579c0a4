"""Calls that wait for a library, which takes seconds to import and which a program may not use."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

Callback = Callable[[Any], None]


# Neither class derives from `importlib.abc`, whose import would slow the start of every actor.
class _Finder:
    """Finds a module as the other finders would, and has its loader make the calls."""

    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callback]] = {}
        self._asked_for: set[str] = set()

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> Any:
        if fullname not in self.callbacks or fullname in self._asked_for:
            return None
        self._asked_for.add(fullname)
        try:
            spec: Any = import_module("importlib.util").find_spec(fullname)
        finally:
            self._asked_for.remove(fullname)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self.callbacks[fullname])
        return spec


class _Loader:
    def __init__(self, loader: Any, callbacks: list[Callback]) -> None:
        self._loader = loader
        self._callbacks = callbacks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for callback in self._callbacks:
            callback(module)


_FINDER = _Finder()


def after_import(name: str, callback: Callback) -> None:
    """Calls `callback` with the module of that name: now, or once the program has imported it."""
    if sys.modules.get(name) is not None:
        callback(sys.modules[name])
        return
    _FINDER.callbacks.setdefault(name, []).append(callback)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
