"""One worker's process: asking it, and telling whether it has died or hangs."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from baton import _core
from baton._errors import ClosedError, TimedOutError
from baton._future import Future
from baton._refs import ActorRef, join, kill, monitor
from baton._waiting import wait
from baton.envs._worker import EnvWorker

# The most that one look adds to a worker's time, so that Ctrl-Z does not make it seem to hang.
_LONGEST_GAP = 0.5
_LOOK_PERIOD = 0.05
# An ask may fail just before the monitor hears why.
_DOWN_LAG = 1.0


class WorkerLostError(Exception):
    """It has died or hangs. The text is the cause."""

    def __init__(self, cause: str, is_hung: bool = False) -> None:
        super().__init__(cause)
        self.is_hung = is_hung

    def bare(self) -> WorkerLostError:
        """A copy to keep. A traceback would keep the caller's variables too."""
        return WorkerLostError(str(self), self.is_hung)

    def for_user(self, consequence: str) -> Exception:
        return (TimedOutError if self.is_hung else ClosedError)(f"{self}, {consequence}")


@contextlib.contextmanager
def cancelling(futures: list[Future[Any]]) -> Iterator[list[Future[Any]]]:
    """After one failure the others are not news, and would be logged as unread."""
    try:
        yield futures
    except BaseException:
        for future in futures:
            _core.dismiss(future)  # First, since a failure that follows a cancel is logged at once.
            future.cancel()
        raise


class Stopwatch:
    """Measures for how long a sign of progress has been the same."""

    def __init__(self) -> None:
        self._sign: object = None
        self._seconds = 0.0
        self._looked_at = time.monotonic()

    def look(self, sign: object) -> float:
        now = time.monotonic()
        gap, self._looked_at = min(now - self._looked_at, _LONGEST_GAP), now
        self._seconds = self._seconds + gap if sign == self._sign else 0.0
        self._sign = sign
        return self._seconds


class Process:
    def __init__(self, ref: ActorRef[EnvWorker], rank: int, timeout: float | None) -> None:
        self.ref = ref
        self.dispatcher: _core.EnvDispatcher | None = None  # Set while it serves a queue.
        self._rank = rank
        self._timeout = timeout
        self._down = monitor(ref)
        self._stopwatch = Stopwatch()

    def check(self) -> bool:
        """Whether it has requests. Raises `WorkerLostError` if it is dead or stuck in one."""
        done, env = self.dispatcher.progress(self._rank) if self.dispatcher else (0, None)
        place = "" if env is None else f" at environment {env}"
        if self._down.is_ready():
            raise WorkerLostError(f"worker {self._rank} {self._down.get().reason}{place}")
        seconds = self._stopwatch.look((done, env))
        if env is not None and self._timeout is not None and seconds > self._timeout:
            raise self._hung(self._timeout, place)
        return env is not None

    def ask(self, method: str, *args: object) -> Future[Any]:
        """The worker first serves the requests that it has."""
        if self.dispatcher is not None:
            self.dispatcher.recall(self._rank)
        future: Future[Any] = getattr(self.ref, method).ask(*args)
        return future

    def reply(self, future: Future[Any], limit: float | None) -> Any:
        """Raises what the method raised, or `WorkerLostError`."""
        stopwatch = Stopwatch()
        while not wait([future], timeout=_LOOK_PERIOD)[0]:
            try:
                is_stepping = self.check()
            except WorkerLostError:
                future.cancel()
                raise
            if stopwatch.look(is_stepping) > (limit or float("inf")) and not is_stepping:
                future.cancel()
                raise self._hung(limit or 0, "")
        try:
            return future.get()
        except ClosedError as error:
            if error.__cause__ is None:
                wait([self._down], timeout=_DOWN_LAG)
            self.check()
            raise

    def call(self, method: str, *args: object) -> Any:
        return self.reply(self.ask(method, *args), self._timeout)

    def hurry(self, seconds: float) -> None:
        """From now on a request may take no longer than this."""
        self._timeout = min(seconds, self._timeout or seconds)

    def kill(self) -> None:
        kill(self.ref)
        join(self.ref)

    def _hung(self, seconds: float, place: str) -> WorkerLostError:
        cause = f"worker {self._rank} hung{place} for over {seconds:g} s, which is the timeout"
        return WorkerLostError(cause, is_hung=True)
