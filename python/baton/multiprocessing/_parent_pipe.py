"""Ends a child with its parent, whatever the child is doing.

The parent holds the only writing end of a pipe, and the kernel is asked to send the child SIGKILL
when that closes. `PR_SET_PDEATHSIG` would fire when the thread that started the child ends, and a
watching thread could not run while the child imports its modules or keeps the GIL.

The parent keeps the reading end too, so the two share its settings. The child shows in its flags
whether it is handling a signal. A parent that SIGTERM is ending has it send another signal than
SIGKILL, after which the child lives for as long as it handles one: see python/src/termination.cpp.
"""

from __future__ import annotations

import contextlib
import enum
import fcntl
import os
import select
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from baton import _core

# How long the parent's descriptors may take to close, once the first has.
_DYING = 0.5

_lock = threading.RLock()
_open: set[ParentPipe] = set()
_this_thread = threading.local()

# This process's own end, if it is a child.
_held: int | None = None


class Handling(enum.IntEnum):
    """What a child has made of Ctrl-C or SIGTERM. The flags have no effect on its end."""

    NONE = 0
    RETURNED = os.O_APPEND  # A handler has run, and may have told the program to finish.
    PENDING = os.O_NONBLOCK  # Its own handler will run when a native call returns.
    RUNNING = os.O_APPEND | os.O_NONBLOCK  # It still runs, or it has raised.


def _handling_at(childs_end: int) -> Handling:
    return Handling(fcntl.fcntl(childs_end, fcntl.F_GETFL) & Handling.RUNNING)


class ParentPipe:
    """The parent's side, which no forked process keeps."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.pid = 0
        with _lock:
            self.childs_end, self._parents_end = os.pipe()
            _open.add(self)
        fcntl.fcntl(self.childs_end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self.childs_end, fcntl.F_SETFL, os.O_ASYNC)
        _core.list_parent_pipe(self.childs_end, True)
        _core.catch_sigterm()

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """A process that this thread forks meanwhile keeps the child's end."""
        _this_thread.starts = self
        try:
            yield
        finally:
            _this_thread.starts = None

    def set_child(self, pid: int) -> None:
        """The child does so too, so that there is no moment without it."""
        self.pid = pid
        with contextlib.suppress(ProcessLookupError):
            fcntl.fcntl(self.childs_end, fcntl.F_SETOWN, pid)

    def close(self, *, keep_childs_end: bool = False) -> None:
        with _lock:
            if self not in _open:
                return
            _open.remove(self)
            _core.list_parent_pipe(self.childs_end, False)
            if not keep_childs_end:
                os.close(self.childs_end)
            os.close(self._parents_end)

    def handling(self) -> Handling:
        with _lock:
            return _handling_at(self.childs_end) if self in _open else Handling.NONE

    def is_child_running(self) -> bool:
        return self._status().get("State", "Z")[0] not in "ZX"

    def has_signal_pending(self) -> bool:
        pending = int(self._status().get("ShdPnd", "0"), 16)
        return any(pending >> (number - 1) & 1 for number in (signal.SIGINT, signal.SIGTERM))

    def _status(self) -> dict[str, str]:
        with _lock, contextlib.suppress(OSError):
            # The kernel forgets the owner when it is reaped, so the pid is nobody else's.
            if self in _open and fcntl.fcntl(self.childs_end, fcntl.F_GETOWN) != 0:
                text = Path(f"/proc/{self.pid}/status").read_text(errors="replace")
                return dict(line.partition(":\t")[::2] for line in text.splitlines())
        return {}


def of_children() -> list[ParentPipe]:
    with _lock:
        return list(_open)


def hold(childs_end: int) -> None:
    """Has this process end with its parent, and at once if the parent has gone already."""
    global _held
    _held = childs_end
    os.set_inheritable(childs_end, False)
    fcntl.fcntl(childs_end, fcntl.F_SETOWN, os.getpid())
    _core.prepare_for_orphaning()
    _end_if_orphaned()


def _end_if_orphaned() -> None:
    if _held is None or handling():
        return
    poll = select.poll()
    poll.register(_held, select.POLLIN)
    if poll.poll(0):
        os.kill(os.getpid(), signal.SIGKILL)


def handling() -> Handling:
    """What this process has last shown."""
    with contextlib.suppress(OSError):  # The program may have closed all its descriptors.
        if _held is not None:
            return _handling_at(_held)
    return Handling.NONE


def show(handling: Handling) -> None:
    _core.set_handling_signal(bool(handling))
    with contextlib.suppress(OSError):
        if _held is not None:
            fcntl.fcntl(_held, fcntl.F_SETFL, os.O_ASYNC | handling)


def show_when_pending(number: int) -> None:
    """Until another handler is set for that signal."""
    if _held is not None:
        _core.show_when_pending(number, _held, _core.stop_timeout())


def linger() -> None:
    """Something has closed. If the parent's death did that, this never returns to report it.

    It does if this process is handling a signal, for the error may have cost it its checkpoint.
    """
    time.sleep(_DYING)
    _end_if_orphaned()


def _enter_forked_child() -> None:
    global _held
    _held = None
    own, _this_thread.starts = getattr(_this_thread, "starts", None), None
    for pipe in of_children():
        pipe.close(keep_childs_end=pipe is own)
    _lock.release()


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_enter_forked_child
)
