"""Notices that code has changed on disk, so that a restart runs what a fresh process would."""

import os
import sys
import time
from collections.abc import Iterator
from types import ModuleType
from typing import Any


def namespaces() -> Iterator[dict[str, Any]]:
    """Those of all modules, without waking any that loads itself on first use."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            yield ModuleType.__getattribute__(module, "__dict__")


def _version_of(path: str) -> tuple[int, int, int]:
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0, 0
    return status.st_ctime_ns, status.st_ino, status.st_size


class Sources:
    """Made before the import."""

    def __init__(self) -> None:
        self._began = time.time_ns()
        self._versions: dict[str, tuple[int, int, int]] = {}
        self._changed_meanwhile = False

    def record(self) -> None:
        """After the import."""
        paths = (namespace.get("__file__") for namespace in namespaces())
        self._versions = {path: _version_of(path) for path in paths if isinstance(path, str)}
        during = range(self._began, time.time_ns())
        self._changed_meanwhile = any(version[0] in during for version in self._versions.values())

    def have_changed(self) -> bool:
        return self._changed_meanwhile or any(
            _version_of(path) != version for path, version in self._versions.items()
        )
