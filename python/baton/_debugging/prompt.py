"""Gives pdb in an actor the terminal, one actor at a time.

Only the terminal's foreground process group may read it, and an actor's process has a group of its
own. For the prompt it joins its program's group. So the terminal never changes hands, and nothing
has to be put right if the process is killed there.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, TextIO

from baton import _core

_RETRY_AFTER = 0.05
# Seconds for which a debugger keeps its turn after a step, which may wait for another's breakpoint.
_STEP_PATIENCE = 1.0

# In an actor's own process: the id of its program's first process.
_program: int | None = None


def _forget_program() -> None:
    global _program
    _program = None


class _Turn:
    """One thread's hold on the terminal."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._terminal: TextIO | None = None
        self._timer: threading.Timer | None = None

    def take(self) -> TextIO:
        """Waits for the turn, and gives the terminal to write to. `OSError` if there is none."""
        with self._lock:
            if self._timer is not None:
                self._timer.cancel()
            self._timer = None
            if self._terminal is None:
                self._terminal = open("/dev/tty", "w", buffering=1)  # noqa: SIM115
            terminal = self._terminal
        while not _core.try_lock_prompt(terminal.fileno()):
            time.sleep(_RETRY_AFTER)
        return terminal

    def give_up(self) -> None:
        with self._lock:
            self._unlock()

    def give_up_soon(self) -> None:
        with self._lock:
            self._timer = threading.Timer(_STEP_PATIENCE, self._expire)
            self._timer.daemon = True
            self._timer.start()

    def _expire(self) -> None:
        with self._lock:
            if self._timer is threading.current_thread():
                self._unlock()

    def _unlock(self) -> None:
        if self._terminal is not None:
            _core.unlock_prompt(self._terminal.fileno())
            self._terminal.close()
        self._terminal = None


_thread = threading.local()


def _join_foreground(terminal: int) -> None:
    """Raises `OSError` if the program is a job in the background."""
    if _program is not None:
        group = os.getpgid(_program)
        if os.tcgetpgrp(terminal) != group:
            raise OSError("the program is in the background")
        os.setpgid(0, group)


@contextlib.contextmanager
def _at_terminal(debugger: Any) -> Iterator[TextIO]:
    turn: _Turn = vars(_thread).setdefault("turn", _Turn())
    group = None
    try:
        terminal = turn.take()
        group = os.getpgrp()
        _join_foreground(terminal.fileno())
        yield terminal
    finally:
        if group is not None and group != os.getpgrp():
            os.setpgid(0, group)
        is_stepping = getattr(debugger, "stoplineno", -1) != -1 or debugger.breaks
        turn.give_up_soon() if is_stepping and not debugger.quitting else turn.give_up()


@contextlib.contextmanager
def _using(debugger: Any, terminal: TextIO) -> Iterator[None]:
    """Without readline, which would leave the terminal raw after a kill."""
    before = debugger.stdin, debugger.stdout, debugger.use_rawinput
    # Unbuffered, so that what is typed ahead is left for the next reader.
    with open("/dev/tty", "rb", buffering=0) as keys:
        debugger.stdin, debugger.stdout, debugger.use_rawinput = _Lines(keys), terminal, False
        try:
            yield
        finally:
            debugger.stdin, debugger.stdout, debugger.use_rawinput = before


class _Lines:
    def __init__(self, keys: Any) -> None:
        self._keys = keys

    def readline(self) -> str:
        return str(self._keys.readline().decode(errors="replace"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._keys, name)


def _pass_by(debugger: Any, frame: Any, error: OSError) -> None:
    where = "" if frame is None else f" at {frame.f_code.co_filename}:{frame.f_lineno}"
    why = "there is no terminal" if error.errno else str(error)
    name = _core.actor_name()
    print(f'"{name}" goes on past the breakpoint{where}: {why}', file=sys.stderr, flush=True)
    debugger.set_continue()


def adapt(pdb: ModuleType) -> None:
    """Every debugger that is built on pdb, as ipdb is, prompts through `interaction`."""
    interact = pdb.Pdb.interaction

    @functools.wraps(interact)
    def interaction(self: Any, frame: Any, traceback: Any) -> None:
        is_of_actor = _program is not None or _core.in_actor()
        # One with another `stdin` is driven through that, as over a socket.
        if not is_of_actor or self.stdin is not sys.stdin:
            interact(self, frame, traceback)
            return
        self.nosigint = True  # Ctrl-C is the program's.
        with contextlib.ExitStack() as stack:
            try:
                terminal = stack.enter_context(_at_terminal(self))
            except OSError as error:
                if _program is not None:
                    _pass_by(self, frame, error)
                    return
            else:
                print(f'"{_core.actor_name()}" (process {os.getpid()}) has stopped', file=terminal)
                if _program is not None and type(self) is pdb.Pdb:
                    stack.enter_context(_using(self, terminal))
            interact(self, frame, traceback)

    pdb.Pdb.interaction = interaction


class _BreakpointHook:
    """For a debugger that `PYTHONBREAKPOINT` names, which may not be built on pdb. Nothing says
    when that is done with the terminal, so the process stays in the foreground."""

    @property
    def __call__(self) -> Callable[..., Any]:  # A method's frame would be the one to debug.
        if os.environ.get("PYTHONBREAKPOINT", "") not in ("", "0", "pdb.set_trace"):
            with contextlib.suppress(OSError), open("/dev/tty", "rb") as terminal:
                _join_foreground(terminal.fileno())
        return sys.__breakpointhook__


def serve_process(program: int) -> None:
    global _program
    _program = program
    os.register_at_fork(after_in_child=_forget_program)
    if sys.breakpointhook is sys.__breakpointhook__:
        sys.breakpointhook = _BreakpointHook()
