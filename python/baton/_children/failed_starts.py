"""Cuts off the senders among the arguments of a process that dies before it has loaded them."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

from baton import _core
from baton._children import workers
from baton._children.frames import variables_of


def _process_being_started() -> Any:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name == "_launch" and "process_obj" in frame.f_code.co_varnames:
            launched = variables_of(frame)["process_obj"]
            return getattr(launched, "_process", launched)  # Baton's own start a `Launch`.
        frame = frame.f_back
    return None


def _exit_code(state: dict[str, Any]) -> int | None:
    """It reaps nothing, since `Popen` cannot be polled while another thread joins it."""
    if state.get("returncode") is None:
        try:
            ended = os.waitid(os.P_PID, state["pid"], os.WEXITED | os.WNOWAIT | os.WNOHANG)
        except ChildProcessError:  # It has just been joined, or is a fork server's.
            ended = None
        if ended is not None:
            return ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status
    code: int | None = state.get("returncode")
    return code


class Start:
    """Make it while the arguments of `popen` are being pickled."""

    def __init__(
        self, popen: object, ticket: _core.Ticket, senders: Sequence[_core.SenderInTransit]
    ) -> None:
        process = _process_being_started()
        self._name = getattr(process, "name", "a process")
        self._state = vars(popen)  # Which outlasts it.
        self._ticket = ticket
        self._senders = () if workers.is_pool_worker(process) else senders

    def is_end_known(self) -> bool:
        return not self._senders or "pid" not in self._state or _exit_code(self._state) is not None

    def give_up(self) -> None:
        """The process has ended, or could not be started."""
        if self._senders and "pid" in self._state and _core.is_deposited(self._ticket):
            self._cut_off(_exit_code(self._state))
        _core.discard(self._ticket)

    def _cut_off(self, code: int | None) -> None:
        if code == 0:
            return
        if code is None:
            end = "ended"
        elif code < 0:
            end = f"died of signal {-code} ({signal.strsignal(-code)})"
        else:
            end = f"exited with code {code}"
        why = (
            f'a sender was lost with "{self._name}" (pid {self._state["pid"]}), which {end} '
            "before it had loaded its arguments"
        )
        for sender in self._senders:
            sender.cut_off(why.encode(errors="replace").decode())
