"""Running one function in several processes, which fail together."""

from __future__ import annotations

import contextlib
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from multiprocessing import connection, get_context
from multiprocessing.process import BaseProcess
from queue import Empty
from typing import Any

from baton._errors import ClosedError
from baton.multiprocessing import _ending, _process
from baton.multiprocessing.queue import Queue

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "spawn",
    "start_processes",
]

# Seconds from SIGTERM to SIGKILL, unless a grace period is given.
_TERMINATION = 30


class ProcessException(Exception):  # noqa: N818
    """A process has failed: the one with `error_index`, whose id was `error_pid`."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg)
        self.msg = msg
        self.error_index = error_index
        self.error_pid = error_pid

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.error_pid)


class ProcessRaisedException(ProcessException):
    """It raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException):
    """It exited with `exit_code`, which is negative if the signal `signal_name` ended it."""

    def __init__(
        self,
        msg: str,
        error_index: int,
        error_pid: int,
        exit_code: int,
        signal_name: str | None = None,
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code = exit_code
        self.signal_name = signal_name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (*super().__reduce__()[1], self.exit_code, self.signal_name)


def _exit_of(process: BaseProcess, index: int, who: str) -> ProcessExitedException:
    code = process.exitcode or 0
    name = None
    if code < 0:
        names = {member.value: member.name for member in signal.Signals}
        name = names.get(-code, f"<Unknown signal {-code}>")
    how = f"signal {name}" if name else f"exit code {code}"
    return ProcessExitedException(
        f"{who} terminated with {how}", index, process.pid or 0, code, name
    )


class ProcessContext:
    """The processes of one call of `spawn` or `start_processes`."""

    def __init__(
        self, processes: Sequence[BaseProcess], tracebacks: Queue[tuple[int, str]], /
    ) -> None:
        self.processes = processes
        self.sentinels = {process.sentinel: index for index, process in enumerate(processes)}
        self._tracebacks = tracebacks
        self._raised: dict[int, str] = {}

    def pids(self) -> list[int]:
        """The id of each process."""
        return [process.pid or 0 for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits up to `timeout` for any to end, and says whether all have.

        If one has failed, the others get `grace_period` seconds, then SIGTERM, then as long again
        (or 30), then SIGKILL, and a `ProcessException` is raised for the one that failed. One
        that is handling Ctrl-C or SIGTERM is waited for, until a second signal comes.
        """
        ended: list[Any] = connection.wait(self.sentinels, timeout) if self.sentinels else []
        for index in (self.sentinels.pop(sentinel) for sentinel in ended):
            self.processes[index].join()
            if self.processes[index].exitcode != 0:
                termination = _TERMINATION if grace_period is None else grace_period
                _ending.end(self.processes, grace_period or 0, termination)
                raise self._failure_of(index)
        return not self.sentinels

    def _failure_of(self, index: int) -> ProcessException:
        process = self.processes[index]
        with contextlib.suppress(Empty):
            while True:
                self._raised.update([self._tracebacks.get_nowait()])
        if index not in self._raised:
            return _exit_of(process, index, f"process {index}")
        heading = f"\n\n-- Process {index} terminated with the following error:\n"
        return ProcessRaisedException(heading + self._raised[index], index, process.pid or 0)


SpawnContext = ProcessContext


def _run(
    fn: Callable[..., object],
    index: int,
    args: Iterable[Any],
    tracebacks: Queue[tuple[int, str]],
) -> None:
    try:
        fn(index, *args)
    except (Exception, KeyboardInterrupt) as error:
        text = traceback.format_exc()
        try:
            tracebacks.put((index, text))
        except ClosedError:  # The parent has ended.
            raise error from None
        if isinstance(error, Exception):
            sys.exit(1)
        _ending.leave_after_ctrl_c()
        sys.exit(128 + signal.SIGINT)


def start_processes(
    fn: Callable[..., object],
    args: Iterable[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Calls `fn(index, *args)` in each of `nprocs` processes.

    With `join`, waits for them all and raises as `ProcessContext.join` does.
    """
    process_class = _process.BY_METHOD[get_context(start_method).get_start_method()]
    tracebacks: Queue[tuple[int, str]] = Queue()
    processes = [
        process_class(target=_run, args=(fn, index, args, tracebacks), daemon=daemon)
        for index in range(nprocs)
    ]
    for process in processes:
        process.start()
    started = ProcessContext(processes, tracebacks)
    if not join:
        return started
    while not started.join():
        pass
    return None


def spawn(
    fn: Callable[..., object],
    args: Iterable[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """As `start_processes`, but always by spawning, whatever `start_method` says."""
    return start_processes(fn, args, nprocs, join, daemon)
