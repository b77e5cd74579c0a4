"""Lets go of what this process keeps for a pickle, once that pickle will never be loaded.

Bytes can be copied, so only the way that they took can tell: to a process that is being started,
into a connection, or somewhere unknown.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing import connection, context, parent_process, util
from types import FrameType, MethodType
from typing import Any

from baton import _core
from baton._children.failed_starts import Start
from baton._children.frames import variables_of

# Seconds for which a pickle can be loaded once its connection is closed here, or if it has none.
_AFTER_CONNECTION = 60.0
_WITHOUT_CONNECTION = 600.0
# Seconds for which a child that is exiting waits for what it has sent to be loaded.
_AT_EXIT = 5.0

# Seconds for which the exit code of a process that has ended without loading is waited for.
_FOR_EXIT_CODE = 0.5

# Seconds between looks. No event says that a pickle is no longer wanted.
_PAUSE = 0.1
_PAUSE_PER_PICKLE = 1e-4
_MOST_FRAMES = 10


@dataclass
class _Pickle:
    ticket: _core.Ticket
    way: weakref.ref[Any] | None  # A `Popen` or a `Connection`. None once that has ended.
    life: float  # From then on.
    since: float
    senders: Sequence[_core.SenderInTransit]
    start: Start | None

    def is_wanted(self, now: float) -> bool:
        if self.way is not None:
            self.since = now
            if _has_ended(self.way()):
                self.way = None
        if not _core.is_deposited(self.ticket):
            return False
        if self.way is None and self.start is not None:
            return now < self.since + _FOR_EXIT_CODE and not self.start.is_end_known()
        return self.way is not None or now < self.since + self.life

    def give_up(self) -> None:
        if self.start is not None:
            self.start.give_up()
        _core.discard(self.ticket)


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
                    pickle.give_up()
            with self._lock:
                self._pickles[: len(looked_at)] = wanted
                if not self._pickles:
                    return

    def give_up_ended(self) -> None:
        """For an exit, which does not wait for the thread's next look."""
        for pickle in self._pickles[:]:
            if pickle.start is not None and _has_ended(pickle.way and pickle.way()):
                pickle.give_up()

    def wait_for_readers(self) -> None:
        deadline = time.monotonic() + _AT_EXIT
        for pickle in self._pickles[:]:
            is_sent = pickle.life == _AFTER_CONNECTION
            while is_sent and _core.is_deposited(pickle.ticket) and time.monotonic() < deadline:
                time.sleep(0.005)


_unloaded = _Unloaded()


def watch(ticket: _core.Ticket, senders: Sequence[_core.SenderInTransit] = ()) -> _core.Ticket:
    """Discards `ticket` in time, unless it is collected. Call it while its pickle is being made."""
    way: object = context.get_spawning_popen()
    life, start = 0.0, None
    if way is not None:
        start = Start(way, ticket, senders)
        util.Finalize(way, start.give_up)
    else:
        way = _connection_in_use()
        life = _WITHOUT_CONNECTION if way is None else _AFTER_CONNECTION
    weak_way = None if way is None else weakref.ref(way)
    _unloaded.add(_Pickle(ticket, weak_way, life, time.monotonic(), senders, start))
    return ticket


def wait_for_readers() -> None:
    """A child that has put something in a queue or returned it from a task often exits at once."""
    _unloaded.give_up_ended()
    if parent_process() is not None:
        _unloaded.wait_for_readers()


def _forget() -> None:
    global _unloaded
    _unloaded = _Unloaded()


atexit.register(lambda: _unloaded.give_up_ended())
os.register_at_fork(after_in_child=_forget)
