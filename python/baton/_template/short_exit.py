"""Spares each copy the destructors of PyTorch's globals, which are most of the cost of its exit.

They take each operator out of a table, and so copy the pages that were shared with the template.
"""

from __future__ import annotations

import contextlib
import re
import sys
import weakref
from collections.abc import Iterator
from pathlib import Path

from baton import _core
from baton._arrays.after_import import after_import

# NumPy, Python's own modules, and the system's libraries that those use.
_HAS_NOTHING_TO_SAVE = re.compile(
    rb"/(numpy|numpy\.libs|lib-dynload)/"
    rb"|/lib(z|bz2|lzma|zstd|ffi|ssl|crypto|uuid|expat|mpdec|m|dl|rt|util|pthread)\.so"
)


def _libraries() -> set[bytes]:
    lines = (line.split(None, 5) for line in Path("/proc/self/maps").read_bytes().splitlines())
    return {line[5] for line in lines if len(line) == 6 and b"x" in line[1]}


class _Watcher:
    """A finder that finds nothing, and notes what is loaded as PyTorch's import begins."""

    def __init__(self) -> None:
        self._own = _libraries()
        self._may_skip = False

    def find_spec(self, fullname: str, *_: object) -> None:
        if fullname == "torch":
            self._may_skip = all(map(_HAS_NOTHING_TO_SAVE.search, _libraries() - self._own))

    def finish(self, _torch: object) -> None:
        if self._may_skip and self in sys.meta_path:
            _core.skip_earlier_exit_handlers()


@contextlib.contextmanager
def shortening_exit_after_torch() -> Iterator[None]:
    """Unless other native code is loaded before PyTorch, whose handlers would be skipped too."""
    watcher = _Watcher()
    sys.meta_path.insert(0, watcher)
    after_import("torch", watcher.finish)
    yield
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not watcher]
    for finalizer, known in list(vars(weakref.finalize)["_registry"].items()):
        if getattr(known.func, "__module__", None) == "torch.library":  # For operators in Python.
            finalizer.atexit = False
