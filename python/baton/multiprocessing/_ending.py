"""Ending child processes, but for those that are handling Ctrl-C or SIGTERM."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from multiprocessing import active_children, connection, util
from multiprocessing.process import BaseProcess
from types import FrameType

from baton import _core, _exit
from baton._node import log
from baton.multiprocessing import _handlers, _parent_pipe
from baton.multiprocessing._parent_pipe import Handling, ParentPipe

# All in seconds. What a child gets to begin handling a signal, or to leave once it has finished.
_GRACE = 0.8
# The same where nothing suggests that it has had one.
_SHORT_GRACE = 0.05
# From SIGTERM to SIGKILL: when Ctrl-C or an exception ends the parent, and at its normal exit.
_HASTY_TERMINATION = 0.4
_TERMINATION = 5
_LOOK_EVERY = 0.02
_LOG_AFTER = 2

_WARNING = 1
_ENDED_BY_SIGNAL = {-signal.SIGINT, -signal.SIGTERM, 128 + signal.SIGINT, 128 + signal.SIGTERM}

_at_exit: util.Finalize | None = None


def failure() -> BaseException | None:
    """The exception that is being handled or is ending this process, but no `sys.exit(0)`."""
    error = sys.exc_info()[1] or _exit.noted_cause() or getattr(sys, "last_value", None)
    return None if isinstance(error, SystemExit) and not error.code else error


class _Child:
    """Gets SIGTERM after `grace`, and SIGKILL after `termination` more, unless it is spared."""

    def __init__(
        self,
        child: BaseProcess | ParentPipe,
        grace: float,
        termination: float,
        spared_after_sigterm: Handling,
    ) -> None:
        self.process = None if isinstance(child, ParentPipe) else child
        self.pipe = child if isinstance(child, ParentPipe) else _pipe_of(child)
        self.pid = child.pid or 0
        self.name = f'process "{child.name}" (pid {child.pid})'
        if self.pipe is not None and self.pipe.has_signal_pending():
            grace = max(grace, _GRACE)
        self._due = time.monotonic() + grace
        self._termination = termination
        self._spared = Handling.RETURNED
        self._spared_after_sigterm = spared_after_sigterm
        self._next_signal = signal.SIGTERM
        self._pending_until = math.inf

    def seems_alive(self) -> bool:
        return self.process is not None and self.process.is_alive()

    def is_alive(self) -> bool:
        return self.seems_alive() or (self.pipe is not None and self.pipe.is_child_running())

    def is_spared(self) -> bool:
        handling = self._handling()
        if handling is Handling.PENDING:
            return time.monotonic() < self._pending_until
        return handling >= self._spared

    def _handling(self) -> Handling:
        return Handling.NONE if self.pipe is None else self.pipe.handling()

    def _limit_pending(self, now: float) -> None:
        if self._handling() is not Handling.PENDING:
            return
        limit = _core.stop_timeout()
        self._pending_until = min(self._pending_until, now + limit)
        if now >= self._pending_until > 0:
            self._pending_until = 0
            why = f"its signal handler has not begun in {limit:g} s (stop_timeout)"
            log(_WARNING, f"gave up waiting for {self.name}: {why}")

    def press(self) -> None:
        now = time.monotonic()
        self._limit_pending(now)
        if self.is_spared():
            self._due = max(self._due, now + _GRACE)
        elif now >= self._due:
            self.send(self._next_signal)
            self._due, self._next_signal = now + self._termination, signal.SIGKILL
            self._spared = self._spared_after_sigterm

    def send(self, number: int) -> None:
        if self.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)


def _pipe_of(process: BaseProcess) -> ParentPipe | None:
    return getattr(getattr(process, "_popen", None), "parent_pipe", None)


def _kill_with_all_handling(children: list[_Child]) -> None:
    others = [
        _Child(one, 0, 0, Handling.NONE) for one in _parent_pipe.of_children() if one.handling()
    ]
    for child in children + others:
        child.send(signal.SIGKILL)


@contextlib.contextmanager
def _killing_at_next_signal(children: list[_Child]) -> Iterator[None]:
    """The signal then does to this process what it would have done."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {
        number: handler
        for number in _handlers.SIGNALS
        if is_main and (handler := signal.getsignal(number)) not in (None, signal.SIG_IGN)
    }

    def restore() -> None:
        while before:
            signal.signal(*before.popitem())
        _core.catch_sigterm()

    def kill(number: int, _frame: FrameType | None) -> None:
        _kill_with_all_handling(children)
        restore()
        signal.raise_signal(number)

    try:
        for number in list(before):
            signal.signal(number, kill)
        yield
    finally:
        restore()


def _report(children: list[_Child]) -> None:
    for child in children:
        why = (
            "which is handling Ctrl-C or SIGTERM: a second one ends it at once"
            if child.is_spared()
            else "which is still running"
        )
        log(_WARNING, f"waiting for {child.name}, {why}")


def _await_end(children: list[_Child]) -> None:
    began = time.monotonic()
    is_armed = is_reported = False
    with contextlib.ExitStack() as stack:
        if isinstance(failure(), KeyboardInterrupt):
            is_armed = True
            stack.enter_context(_killing_at_next_signal(children))
        while left := [child for child in children if child.is_alive()]:
            for child in left:
                child.press()
            waited = time.monotonic() - began
            # Not at once: a signal that is sent to each process in turn may reach this one last.
            if not is_armed and waited > _SHORT_GRACE and any(map(_Child.is_spared, left)):
                is_armed = True
                stack.enter_context(_killing_at_next_signal(children))
            if not is_reported and waited >= _LOG_AFTER:
                is_reported = True
                _report(left)
            sentinels = [one.process.sentinel for one in left if one.process and one.seems_alive()]
            if len(sentinels) == len(left) and connection.wait(sentinels, _LOOK_EVERY):
                time.sleep(0.0002)  # Its descriptors close a moment before it can be reaped.
            elif len(sentinels) != len(left):
                time.sleep(_LOOK_EVERY)


def _least_grace(processes: Sequence[BaseProcess], is_busy: bool) -> float:
    if isinstance(failure(), KeyboardInterrupt) or any(
        process.exitcode in _ENDED_BY_SIGNAL for process in processes
    ):
        return _GRACE
    return _SHORT_GRACE if is_busy else 0


def end(
    processes: Sequence[BaseProcess], grace: float, termination: float, *, is_busy: bool = True
) -> None:
    """Waits for `grace` seconds, sends SIGTERM, and after `termination` seconds SIGKILL.

    A process that is handling a signal is waited for instead. If that is this SIGTERM, a handler
    that returns does not count: it may be one that the process has merely inherited.
    """
    grace = max(grace, _least_grace(processes, is_busy))
    _await_end([_Child(process, grace, termination, Handling.RUNNING) for process in processes])


def _end_children() -> None:
    cause = failure()
    is_interrupted = isinstance(cause, KeyboardInterrupt)
    processes = {pipe: one for one in active_children() if (pipe := _pipe_of(one))}
    grace = _least_grace([], is_busy=True)
    termination = _TERMINATION if cause is None else _HASTY_TERMINATION
    children = []
    for pipe in _parent_pipe.of_children():
        process = processes.get(pipe)
        if process is None or process.daemon or is_interrupted:
            children.append(_Child(process or pipe, grace, termination, Handling.RETURNED))
        elif cause is not None or pipe.handling() or pipe.has_signal_pending():
            # The standard library would wait for it too, but in silence.
            children.append(_Child(process, math.inf, termination, Handling.RETURNED))
    _await_end(children)


def end_children_at_exit() -> None:
    """After pools and managers have ended theirs, and before the standard library sends SIGTERM."""
    global _at_exit
    if _at_exit is None or not _at_exit.still_active():
        _at_exit = util.Finalize(None, _end_children, exitpriority=0)


def leave_after_ctrl_c() -> None:
    """For a child whose `KeyboardInterrupt` nothing has caught, while that is being handled."""
    util._run_finalizers(0)  # type: ignore[attr-defined]
    _parent_pipe.show(Handling.NONE)
