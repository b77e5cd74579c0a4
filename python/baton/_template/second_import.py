"""Runs the program's own modules once more, in a fork, to see whether they come out the same.

So it makes no difference by what means an import has got something that differs between processes.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import resource
import signal
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from baton import _main_module
from baton._template.fingerprints import Fingerprints, HoldsGeneratorError

_PR_SET_PDEATHSIG = 1
_SAME = "same"


class SecondImport:
    """Made before the first."""

    def __init__(self, is_programs: Callable[[dict[str, Any]], bool]) -> None:
        self._is_programs = is_programs
        self._earlier = set(sys.modules)
        main = vars(sys.modules["__main__"])
        self._main: tuple[str, str] | None = None  # What `install` was given.
        if main["__name__"] == _main_module.ALIAS:
            self._main = getattr(main["__spec__"], "name", ""), main["__file__"]

    def hazard(self, part_ways: Callable[[], None]) -> str | None:
        """After the first import. `part_ways` gives a fork its own random streams."""
        if not self._modules():
            return None
        reading, writing = os.pipe()
        if (pid := os.fork()) == 0:
            try:
                _become_quiet_helper()
                part_ways()
                os.write(writing, self._verdict().encode(errors="replace")[:800])
            finally:
                os._exit(0)
        os.close(writing)
        verdict = os.read(reading, 800).decode(errors="replace")
        os.close(reading)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(pid, 0)
        return None if verdict == _SAME else verdict or "cannot be repeated"

    def _modules(self) -> dict[str, dict[str, Any]]:
        """The globals of the program's Python modules that have run."""
        found = {}
        for name, module in list(sys.modules.items()):
            if not issubclass(type(module), ModuleType):
                continue
            namespace = ModuleType.__getattribute__(module, "__dict__")
            is_new = name not in self._earlier or (name == "__main__" and self._main is not None)
            if is_new and "__builtins__" in namespace and self._is_programs(namespace):
                found[name] = namespace
        return found

    def _fingerprints(self) -> dict[str, bytes]:
        modules = self._modules()
        prints = Fingerprints({namespace.get("__name__") for namespace in modules.values()})
        found = {"os.environ": prints.of(dict(os.environ))}
        for module, namespace in sorted(modules.items()):
            for name, value in list(namespace.items()):
                if not str(name).startswith("__"):
                    found[f"{module}.{name}"] = prints.of(value)
        return found

    def _verdict(self) -> str:
        try:
            first = self._fingerprints()
            self._import_again()
            second = self._fingerprints()
        except HoldsGeneratorError:
            return "has made a random generator"
        except BaseException as error:
            return f"cannot be repeated to check it ({error!r})"
        if resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt:
            return "has run a command"
        differing = (name for name in first if first[name] != second.get(name))
        return next((f"gives {name} another value each time" for name in differing), _SAME)

    def _import_again(self) -> None:
        modules = self._modules()
        has_main_run = modules.pop("__main__", None) is not None
        for name in modules:
            del sys.modules[name]
        if self._main is not None:
            _main_module.install(*self._main)
        if has_main_run:
            getattr(sys.modules["__main__"], "any_name", None)
        for name in reversed(modules):  # An importer is listed after what it imports.
            importlib.import_module(name)


def _become_quiet_helper() -> None:
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(nowhere, standard)
