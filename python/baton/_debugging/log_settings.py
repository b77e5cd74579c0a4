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

from baton import _core
from baton._debugging import log_pipe
from baton._debugging.log_handlers import Signature, all_loggers, log_files, signature_of
from baton._errors import Error

# A checksum of the settings, their size, and their JSON. Only the pages in use take memory.
_SIZE = 1 << 20
_WORD = 4


class Settings(NamedTuple):
    levels: dict[str, int]  # Of the loggers that have one of their own.
    disabled_up_to: int
    handlers: frozenset[Signature]
    files: list[str]
    pipe: log_pipe.Address | None


_lock = threading.RLock()
_descriptor: int | None = None
_reader: log_pipe.Reader | None = None


def _forget_descriptors() -> None:
    global _lock, _descriptor, _reader
    if _descriptor is not None:
        with contextlib.suppress(OSError):
            os.close(_descriptor)
    if _reader is not None:
        _reader.close()
    _lock, _descriptor, _reader = threading.RLock(), None, None


os.register_at_fork(after_in_child=_forget_descriptors)


def _encoded_settings() -> bytes:
    import json

    loggers = all_loggers()
    levels = {each.name: each.level for each in loggers if each.level or each is logging.root}
    handlers = [signature_of(each, handler) for each in loggers for handler in each.handlers]
    files, pipe = [*map(os.fsdecode, log_files())], _reader and _reader.address
    return json.dumps([levels, logging.root.manager.disable, handlers, files, pipe]).encode()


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
    global _descriptor, _reader
    import json  # noqa: F401  # Now, and not under the lock or as the interpreter exits.

    try:
        with _lock:
            if _descriptor is None:
                _descriptor = _core.create_log_settings(_SIZE)
                _follow_changes()
            with contextlib.suppress(OSError, RuntimeError):
                _reader = _reader or log_pipe.Reader()
            _write()
            return f"/proc/{os.getpid()}/fd/{_descriptor}"
    except (OSError, Error):
        return ""


def stop_reading() -> None:
    global _reader
    with _lock:
        reader, _reader = _reader, None
    if reader is not None:
        reader.finish()


def owner_of(path: str) -> int:
    return int(path.split("/")[2])


class Subscription:
    """Raises `OSError` or `ValueError` if this process cannot map the settings."""

    def __init__(self, path: str) -> None:
        self.owner = owner_of(path)
        with open(path, "rb") as file:
            self._memory = mmap.mmap(file.fileno(), _SIZE, access=mmap.ACCESS_READ)
        self._latest = b"", Settings({"root": logging.WARNING}, 0, frozenset(), [], None)

    def read(self) -> Settings:
        checksum, settings = self._latest
        return settings if self._memory[:_WORD] == checksum else self._read_anew()

    def _read_anew(self) -> Settings:
        import json

        checksum = self._memory[:_WORD]
        size = int.from_bytes(self._memory[_WORD : 2 * _WORD], "little")
        text = self._memory[2 * _WORD : 2 * _WORD + size]
        if size and zlib.crc32(text) == int.from_bytes(checksum, "little"):  # Or it is changing.
            levels, disabled_up_to, handlers, files, pipe = json.loads(text)
            signatures = frozenset(map(tuple, handlers))
            self._latest = checksum, Settings(levels, disabled_up_to, signatures, files, pipe)
        return self._latest[1]
