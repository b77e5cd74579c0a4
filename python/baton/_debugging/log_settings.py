"""The levels and handlers of a program's first process, in memory that its actors' processes map.

So a level that is set later counts for the very next message, and no process has to be told.
"""

import contextlib
import logging
import mmap
import os
import threading
import zlib
from typing import Any, NamedTuple

# A checksum of the settings, their size, and their JSON. Only the pages in use take memory.
_SIZE = 1 << 20
_WORD = 4

# A logger's name, a handler's class, and where that writes.
Signature = tuple[str, str, str]


class Settings(NamedTuple):
    levels: dict[str, int]  # Of the loggers that have one of their own.
    disabled_up_to: int
    handlers: frozenset[Signature]


def signature_of(logger: logging.Logger, handler: logging.Handler) -> Signature:
    stream = getattr(handler, "stream", None)
    place = getattr(handler, "baseFilename", None) or getattr(stream, "name", "")
    return logger.name, type(handler).__qualname__, str(place)


def _encoded_settings() -> bytes:
    import json

    manager = logging.root.manager
    known = [logging.root, *manager.loggerDict.copy().values()]
    loggers = [each for each in known if isinstance(each, logging.Logger)]
    levels = {each.name: each.level for each in loggers if each.level or each is logging.root}
    handlers = [signature_of(each, handler) for each in loggers for handler in each.handlers]
    return json.dumps([levels, manager.disable, handlers]).encode()


_lock = threading.RLock()
_descriptor: int | None = None


def _forget_descriptor() -> None:
    global _lock, _descriptor
    if _descriptor is not None:
        with contextlib.suppress(OSError):
            os.close(_descriptor)
    _lock, _descriptor = threading.RLock(), None


os.register_at_fork(after_in_child=_forget_descriptor)


def _write() -> None:
    with _lock:
        if _descriptor is not None and len(text := _encoded_settings()) <= _SIZE - 2 * _WORD:
            words = (word.to_bytes(_WORD, "little") for word in (zlib.crc32(text), len(text)))
            os.pwrite(_descriptor, b"".join(words) + text, 0)


def _follow_changes() -> None:
    """`logging` clears its caches whenever a level changes."""
    manager: Any = logging.root.manager
    if "_clear_cache" in vars(manager):
        return
    clear_cache = manager._clear_cache

    def clear_cache_and_write() -> None:
        clear_cache()
        with contextlib.suppress(OSError):
            _write()

    manager._clear_cache = clear_cache_and_write


def publish() -> str:
    """The path at which children find the settings. Empty if there can be none."""
    global _descriptor
    import json  # noqa: F401  # Now, and not under the lock or as the interpreter exits.

    try:
        with _lock:
            if _descriptor is None:
                _descriptor = os.memfd_create("log settings")
                _follow_changes()
            os.ftruncate(_descriptor, _SIZE)
            _write()
            return f"/proc/{os.getpid()}/fd/{_descriptor}"
    except OSError:
        return ""


def owner_of(path: str) -> int:
    return int(path.split("/")[2])


class Subscription:
    """Raises `OSError` or `ValueError` if this process cannot map the settings."""

    def __init__(self, path: str) -> None:
        self.owner = owner_of(path)
        with open(path, "rb") as file:
            self._memory = mmap.mmap(file.fileno(), _SIZE, access=mmap.ACCESS_READ)
        self._latest = b"", Settings({"root": logging.WARNING}, 0, frozenset())

    def read(self) -> Settings:
        checksum, settings = self._latest
        return settings if self._memory[:_WORD] == checksum else self._read_anew()

    def _read_anew(self) -> Settings:
        import json

        checksum = self._memory[:_WORD]
        size = int.from_bytes(self._memory[_WORD : 2 * _WORD], "little")
        text = self._memory[2 * _WORD : 2 * _WORD + size]
        if size and zlib.crc32(text) == int.from_bytes(checksum, "little"):  # Or it is changing.
            levels, disabled_up_to, handlers = json.loads(text)
            signatures = frozenset(map(tuple, handlers))
            self._latest = checksum, Settings(levels, disabled_up_to, signatures)
        return self._latest[1]
