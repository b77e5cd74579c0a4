"""The way to the first process's log for a process with no link: a fork, or one that is exiting."""

import _thread
import contextlib
import os
import select
import signal
import sys
import threading
from collections.abc import Iterable

from baton._debugging import log_records

# A path under /proc and its inode, since the path may come to name another file.
Address = tuple[str, int]

_CHECK_READER_EVERY_MS = 100


class Reader:
    """Raises `OSError`, or `RuntimeError` if no thread can be started."""

    def __init__(self) -> None:
        self._reading, self._writing = os.pipe()
        self.address = f"/proc/{os.getpid()}/fd/{self._reading}", os.fstat(self._reading).st_ino
        self._has_ended = threading.Event()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            # Not one of `threading`'s, which a wind-down would take for the program's.
            self._thread = _thread.start_new_thread(self._read, ())
        except RuntimeError:
            self.close()
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _read(self) -> None:
        rest, is_ending = b"", False
        with contextlib.suppress(OSError):
            while not is_ending and (more := os.read(self._reading, 1 << 16)):
                *lines, rest = (rest + more).split(b"\n")
                is_ending = b"" in lines
                for line in filter(None, lines):
                    try:
                        log_records.take_line(line.decode())
                    except BaseException:  # A handler's, which must not end the reading.
                        sys.excepthook(*sys.exc_info())
        self._has_ended.set()

    def finish(self) -> None:
        """Waits until the handlers have had what was written so far."""
        with contextlib.suppress(OSError):
            os.write(self._writing, b"\n")
            if threading.get_ident() != self._thread:
                self._has_ended.wait()
                self.close()

    def close(self) -> None:
        for descriptor in (self._reading, self._writing):
            with contextlib.suppress(OSError):
                os.close(descriptor)


def send(address: Address, lines: Iterable[str]) -> bool:
    """False if the reader has gone. A line is short enough to be written in one piece."""
    path, inode = address
    try:
        if os.stat(path).st_ino != inode:
            return False
        # For reading too, so that no write raises SIGPIPE.
        with open(os.open(path, os.O_RDWR | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            room = select.poll()
            room.register(pipe, select.POLLOUT)
            for line in lines:
                while not pipe.write(f"{line}\n".encode()):
                    if not room.poll(_CHECK_READER_EVERY_MS) and os.stat(path).st_ino != inode:
                        return False
    except OSError:
        return False
    return True
