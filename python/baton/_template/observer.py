"""Watches an import for what would have come out differently in each fresh process."""

from __future__ import annotations

import contextlib
import operator
import os
import random
import sys
import sysconfig
import time
from collections.abc import Callable, ItemsView, Iterator
from types import FrameType
from typing import Any

from baton._template.random_streams import RandomStreams
from baton._template.sources import namespaces


class _Spy:
    """Stands in for a built-in function. Unlike a `def`, it does not become a method in a class."""

    def __init__(self, function: Callable[..., Any], note: Callable[[FrameType], None]) -> None:
        self.__wrapped__ = function
        self.note: Callable[[FrameType], None] | None = note

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.note is not None and (caller := sys._getframe().f_back) is not None:
            self.note(caller)
        return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, ([self.__wrapped__], 0)


def _importer(frame: FrameType | None) -> dict[str, Any]:
    """The globals of the module whose import has led to `frame`. Empty if none has."""
    while frame is not None:
        if frame.f_code.co_name == "<module>" and "__file__" in frame.f_globals:
            return frame.f_globals
        frame = frame.f_back
    return {}


class Observer:
    """`module` is the name of the class's own, which is the program's wherever it is installed."""

    def __init__(self, module: str) -> None:
        self.streams = RandomStreams(lambda frame: self.is_programs(_importer(frame)))
        self.has_used_cores = False
        self._package = module.partition(".")[0]
        self._standard_library = sysconfig.get_path("stdlib") + os.sep
        self._variables: set[bytes] = set()
        self._prefixes: tuple[bytes, ...] = ()  # Of the variables that it may have searched for.
        self._hazard: str | None = None

    def is_programs(self, namespace: dict[str, Any]) -> bool:
        """Whether a module is the user's. Libraries are taken to know that they may be forked."""
        package, path = str(namespace.get("__name__")).partition(".")[0], namespace.get("__file__")
        if package in (self._package, "__main__", "__mp_main__"):
            return True
        if package == "baton" or not isinstance(path, str):
            return False
        is_installed = "/site-packages/" in path or "/dist-packages/" in path
        return not is_installed and not path.startswith(self._standard_library)

    def has_used(self, variable: bytes) -> bool:
        return variable in self._variables or variable.startswith(self._prefixes)

    def hazard(self) -> str | None:
        return self._hazard or self.streams.hazard()

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        cores = os.sched_getaffinity(0)
        with self._spying_on_functions(), self._spying_on_environment(), self.streams.observing():
            yield
        self.has_used_cores |= os.sched_getaffinity(0) != cores

    def _note_identity(self, caller: FrameType) -> None:
        is_temporary_name = caller.f_globals.get("__name__") == "tempfile"
        if self.is_programs(_importer(caller) if is_temporary_name else caller.f_globals):
            self._hazard = "has taken the process's id, the time or a temporary name"

    def _note_entropy(self, caller: FrameType) -> None:
        importer = _importer(caller)
        # That is how NumPy seeds a generator, and only its global one can be seeded again.
        is_generator = caller.f_code.co_name == "getrandbits" and importer
        is_global = str(importer.get("__name__")).startswith("numpy.random")
        if self.is_programs(importer) or (is_generator and not is_global):
            self._hazard = (
                f"has drawn random numbers or made a generator, in {importer['__file__']}"
            )

    def _note_listing(self, caller: FrameType) -> None:
        # A library looks for its own, as tqdm, which PyTorch imports, does for `TQDM_`.
        importer = _importer(caller)
        package = str(importer.get("__name__")).partition(".")[0]
        self._prefixes += (b"" if self.is_programs(importer) else package.upper().encode(),)

    def _note_cores(self, caller: FrameType) -> None:
        self.has_used_cores |= self.is_programs(_importer(caller))

    @contextlib.contextmanager
    def _spying_on_functions(self) -> Iterator[None]:
        spies = []
        for module, name, note in (
            (os, "getpid", self._note_identity),
            (time, "time", self._note_identity),
            (time, "time_ns", self._note_identity),
            (os, "urandom", self._note_entropy),
            (random, "_urandom", self._note_entropy),
            (os, "sched_getaffinity", self._note_cores),
        ):
            spies.append(_Spy(getattr(module, name), note))
            setattr(module, name, spies[-1])
        try:
            yield
        finally:
            for spy in spies:
                spy.note = None
            for namespace in namespaces():  # Also where `from os import getpid` has put one.
                for name in [name for name, value in namespace.items() if type(value) is _Spy]:
                    namespace[name] = namespace[name].__wrapped__

    @contextlib.contextmanager
    def _spying_on_environment(self) -> Iterator[None]:
        observer = self
        plain: Any = type(os.environ)

        class Watched(plain):  # type: ignore[misc]
            def __getitem__(self, name: Any) -> Any:
                if sys._getframe(1).f_code is not ItemsView.__iter__.__code__:
                    observer._variables.add(self.encodekey(name))
                return super().__getitem__(name)

            def __setitem__(self, name: Any, value: Any) -> None:
                observer._variables.add(self.encodekey(name))
                super().__setitem__(name, value)

            def __iter__(self) -> Any:
                observer._note_listing(sys._getframe(1))
                return super().__iter__()

        os.environ.__class__ = os.environb.__class__ = Watched
        try:
            yield
        finally:
            os.environ.__class__ = os.environb.__class__ = plain
