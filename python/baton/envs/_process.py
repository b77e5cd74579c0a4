"""One worker's process: starting it, asking it, and telling whether it has died or hangs."""

from __future__ import annotations

import dataclasses
import io
import pickle
import sys
import time
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from baton import _by_value, _core
from baton._errors import ClosedError, TimedOutError
from baton._future import Future
from baton._importable import Definable, is_importable
from baton._options import SpawnOptions
from baton._refs import ActorRef, join, kill, monitor
from baton._spawning import plan_actor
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


class _Imported:
    def __init__(self, module: str) -> None:
        self._module = module

    def __reduce__(self) -> tuple[Any, ...]:
        return __import__, (self._module,)


class _ImportFinder(_by_value.Pickler):
    """Notes what a worker would import to load a value."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO(), 5, buffer_callback=lambda _: None)
        self.found: dict[object, object] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            self.found[value] = _Imported(value.__name__)
            return tuple, ()
        if isinstance(value, Definable) and is_importable(value):
            self.found[value] = value
        elif type(value).__module__.startswith("baton."):  # A handle, which only a message takes.
            return tuple, ()
        return super().reducer_override(value)


class Template:
    """The process that workers are forked from, which imports what `env_fns` need just once."""

    def __init__(self, env_fns: Sequence[object]) -> None:
        finder = _ImportFinder()
        try:
            finder.dump(env_fns)
            imports = pickle.dumps([EnvWorker, *finder.found.values()])
        except Exception:  # Sending the functions says what is wrong with them, if anything is.
            imports = pickle.dumps(EnvWorker)
        self._preload = pickle.dumps(("__main__", imports, True))
        self._process = _core.ProcessTemplate()

    def spawn(self, rank: int, first_env: int, options: SpawnOptions) -> ActorRef[EnvWorker]:
        named = dataclasses.replace(options, name=f"{options.name or 'EnvWorker'}[{rank}]")
        blueprint = plan_actor(EnvWorker, (first_env,), {}, named)
        blueprint.use_template(self._process, self._preload)
        return ActorRef(blueprint.spawn(), EnvWorker)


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

    def hurry(self, seconds: float) -> None:
        """From now on a request may take no longer than this."""
        self._timeout = min(seconds, self._timeout or seconds)

    def kill(self) -> None:
        kill(self.ref)
        join(self.ref)

    def _hung(self, seconds: float, place: str) -> WorkerLostError:
        cause = f"worker {self._rank} hung{place} for over {seconds:g} s, which is the timeout"
        return WorkerLostError(cause, is_hung=True)
