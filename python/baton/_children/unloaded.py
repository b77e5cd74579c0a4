"""Lets go of what this process keeps for a pickle, once that pickle will never be loaded.

Bytes can be copied, so only the way that they took can tell: to a process that is being started,
into a connection, or somewhere unknown.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
import weakref
from dataclasses import dataclass
from multiprocessing import connection, context, parent_process, util
from types import FrameType, MethodType
from typing import Any

from baton import _core
from baton._children.frames import variables_of

# Seconds for which a pickle can be loaded once its connection is closed here, or if it has none.
_AFTER_CONNECTION = 60.0
_WITHOUT_CONNECTION = 600.0
# Seconds for which a child that is exiting waits for what it has sent to be loaded.
_AT_EXIT = 5.0

_PAUSE = 0.1
_PAUSE_PER_PICKLE = 1e-4
_MOST_FRAMES = 10


@dataclass
class _Pickle:
    ticket: _core.Ticket
    way: weakref.ref[Any] | None  # A `Popen` or a `Connection`. None once that has ended.
    life: float  # From then on.
    since: float

    def is_wanted(self, now: float) -> bool:
        if self.way is not None:
            self.since = now
            if _has_ended(self.way()):
                self.way = None
        return _core.is_deposited(self.ticket) and (
            self.way is not None or now < self.since + self.life
        )


def _has_ended(way: Any) -> bool:
    if way is None or isinstance(way, connection.Connection):
        return way is None or way.closed
    try:
        is_started = hasattr(way, "pid") and hasattr(way, "sentinel")
        return is_started and (
            way.returncode is not None or bool(connection.wait([way.sentinel], 0))
        )
    except (OSError, ValueError):  # Its sentinel has been closed.
        return True


def _connection_in_use() -> object:
    """Where the standard queue or pipe that is pickling on this thread will write."""
    frame: FrameType | None = sys._getframe()
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        if frame.f_globals.get("__name__") in (connection.__name__, "multiprocessing.queues"):
            variables = variables_of(frame)
            owner = variables.get("self", variables.get("send_bytes"))
            owner = owner.__self__ if isinstance(owner, MethodType) else owner
            return getattr(owner, "_writer", owner)
        frame = frame.f_back
    return None


class _Unloaded:
    """It has a thread while it has pickles."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pickles: list[_Pickle] = []

    def add(self, pickle: _Pickle) -> None:
        with self._lock:
            self._pickles.append(pickle)
            is_first = len(self._pickles) == 1
        if is_first:
            with contextlib.suppress(RuntimeError):  # The interpreter is exiting.
                threading.Thread(target=self._run, name="baton-pickles", daemon=True).start()

    def _run(self) -> None:
        while True:
            time.sleep(_PAUSE + _PAUSE_PER_PICKLE * len(self._pickles))
            looked_at, now, wanted = self._pickles[:], time.monotonic(), []
            for pickle in looked_at:
                if pickle.is_wanted(now):
                    wanted.append(pickle)
                else:
                    _core.discard(pickle.ticket)
            with self._lock:
                self._pickles[: len(looked_at)] = wanted
                if not self._pickles:
                    return

    def wait_for_readers(self) -> None:
        deadline = time.monotonic() + _AT_EXIT
        for pickle in self._pickles[:]:
            is_sent = pickle.life == _AFTER_CONNECTION
            while is_sent and _core.is_deposited(pickle.ticket) and time.monotonic() < deadline:
                time.sleep(0.005)


_unloaded = _Unloaded()


def watch(ticket: _core.Ticket) -> _core.Ticket:
    """Discards `ticket` in time, unless it is collected. Call it while its pickle is being made."""
    way: object = context.get_spawning_popen()
    life = 0.0
    if way is not None:
        util.Finalize(way, _core.discard, (ticket,))
    else:
        way = _connection_in_use()
        life = _WITHOUT_CONNECTION if way is None else _AFTER_CONNECTION
    _unloaded.add(
        _Pickle(ticket, None if way is None else weakref.ref(way), life, time.monotonic())
    )
    return ticket


def wait_for_readers() -> None:
    """A child that has put something in a queue or returned it from a task often exits at once."""
    if parent_process() is not None:
        _unloaded.wait_for_readers()


def _forget() -> None:
    global _unloaded
    _unloaded = _Unloaded()


os.register_at_fork(after_in_child=_forget)
