"""Standard streams that write whole lines at once, and lose nothing when their process is killed.

The start of a line waits in the node's shared memory, where the parent finds it after a death. So
the lines of several processes do not tear each other, though `print` writes each in several parts.
"""

import _thread
import atexit
import contextlib
import io
import os
import select
import sys
import threading
import time
from typing import Any

from baton import _core

# Seconds for which an unbuffered stream waits for the rest of a line.
_PATIENCE = 0.1


class _LineWriter(io.BufferedIOBase):
    def __init__(self, raw: io.RawIOBase) -> None:
        self.raw = raw
        self._descriptor = raw.fileno()
        self._lock = threading.RLock()
        self._unfinished = b""
        self._writes = 0
        self._has_parent = True
        os.register_at_fork(after_in_child=self._forget_parent)

    def _forget_parent(self) -> None:
        self._lock, self._unfinished, self._has_parent = threading.RLock(), b"", False

    @property
    def name(self) -> Any:
        return getattr(self.raw, "name", self._descriptor)

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return self.raw.isatty()

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        added = bytes(data)
        with self._lock:
            text = self._unfinished + added
            if b"\n" in added:
                end = text.rindex(b"\n") + 1
                self._write_out(text[:end])
                text = text[end:]
            if text and not self._keep(text):
                self._write_out(text)
        return len(added)

    def flush(self) -> None:
        with self._lock:
            if self._unfinished:
                self._write_out(self._unfinished)

    def _keep(self, line: bytes) -> bool:
        is_short = len(line) < select.PIPE_BUF
        if is_short:
            self._unfinished = line
            if self._has_parent:
                _core.keep_unfinished_line(self._descriptor, line)
        return is_short

    def _write_out(self, text: bytes) -> None:
        """In runs of lines that a pipe takes in one piece."""
        self._keep(b"")
        self._writes += 1
        start = 0
        while start < len(text):
            most = start + select.PIPE_BUF
            end = text.rfind(b"\n", start, most) + 1 or text.find(b"\n", most) + 1 or len(text)
            try:
                start += os.write(self._descriptor, memoryview(text)[start:end])
            except BlockingIOError:
                select.select([], [self._descriptor], [])


class _UnbufferedLineWriter(_LineWriter):
    """For `python -u`: the start of a line is written soon, with no `flush`."""

    def __init__(self, raw: io.RawIOBase) -> None:
        super().__init__(raw)
        self._may_wait = True
        self._is_watched = False
        atexit.register(self._stop_waiting)

    def _forget_parent(self) -> None:
        super()._forget_parent()
        self._may_wait = False

    def _stop_waiting(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._may_wait = False
            self.flush()

    def _keep(self, line: bytes) -> bool:
        if line and self._may_wait and not self._is_watched:
            try:
                # Not one of `threading`'s, which a wind-down would take for the program's.
                _thread.start_new_thread(self._watch, ())
            except RuntimeError:
                return False
            self._is_watched = True
        return (self._may_wait or not line) and super()._keep(line)

    def _watch(self) -> None:
        while self._may_wait:
            earlier = self._writes
            time.sleep(_PATIENCE)
            if not self._may_wait:
                return
            with self._lock:
                if not self._unfinished or self._writes == earlier:
                    self._is_watched = False
                    with contextlib.suppress(OSError):
                        self.flush()
                    return


def keep_through_a_kill() -> None:
    """Leaves a stream alone that the program has replaced."""
    for name in ("stdout", "stderr"):
        old = getattr(sys, name)
        is_original = isinstance(old, io.TextIOWrapper) and old is getattr(sys, f"__{name}__")
        if not is_original or old.closed:
            continue
        old.reconfigure(line_buffering=True)  # Which flushes it. A handler of the log may have it.
        raw: Any = getattr(old.buffer, "raw", old.buffer)
        writer: Any = _UnbufferedLineWriter(raw) if raw is old.buffer else _LineWriter(raw)
        writer.replaces = old  # Dropping that would close the raw file.
        new = io.TextIOWrapper(writer, old.encoding, old.errors, "\n", write_through=True)
        new.mode = "w"  # type: ignore[misc]
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
