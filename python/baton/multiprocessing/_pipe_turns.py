"""Keeps the messages of a pipe whole, with several writers or readers, and with deaths."""

from __future__ import annotations

import os
import select

from baton import _core
from baton.multiprocessing._shared_text import SharedText

# The kernel writes a message of up to this size, with its header, whole or not at all.
WHOLE_BYTES = select.PIPE_BUF - 4

_LOOK_EVERY_MS = 100

_NAME_AT = _core.Mutex.SIZE
_FLAG_AT = _NAME_AT + SharedText.SIZE
_SIZE = _FLAG_AT + 8


class Turn:
    """The right to write, or to read. It is *torn* for good once a message is left half done."""

    def __init__(self, region: _core.Region, offset: int, verb: str) -> None:
        self._lock = _core.Mutex(region, offset, True)
        self._culprit = SharedText(region, offset + _NAME_AT)
        self._verb = verb
        self.is_midway = region.create_memoryview()[offset + _FLAG_AT :]
        self.release = self._lock.release

    def take(self, timeout: float | None = None) -> bool:
        """Raises `BrokenPipeError` if it is torn."""
        dead = self._lock.seize(timeout)
        if dead is None or not self.is_midway[0]:
            return dead is not None
        if dead and not self._culprit.get():
            self._culprit.set(dead)
        self.release()
        who = f"{culprit} died" if (culprit := self._culprit.get()) else "a call failed"
        raise BrokenPipeError(
            f"{who} while it was {self._verb} a message, so the pipe is out of step: make a new "
            "one, or use a Queue, which no death breaks"
        )


class Turns:
    """For one direction of a pipe."""

    def __init__(self, region: _core.Region | None = None) -> None:
        self._region = region or _core.Region(2 * _SIZE)
        self.writing = Turn(self._region, 0, "sending")
        self.reading = Turn(self._region, _SIZE, "receiving")

    def __reduce__(self) -> tuple[type, tuple[_core.Region]]:
        return Turns, (self._region,)

    def read_rest(self, descriptor: int, size: int) -> bytes:
        """As `os.read`, for part of a message that its writer may never finish."""
        poll = select.poll()
        poll.register(descriptor, select.POLLIN)
        while not poll.poll(_LOOK_EVERY_MS):
            try:
                self._check_writer()
            except BrokenPipeError:
                if not poll.poll(0):
                    raise
        if not (part := os.read(descriptor, size)):
            self._check_writer()
        return part

    def _check_writer(self) -> None:
        if self.writing.take(0):
            self.writing.release()
