"""A stream of items from producers, through relays, to consumers."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from baton import _core
from baton._arguments import count_of, deadline_after
from baton._arrays import Record
from baton._async_waits import until_ready
from baton._down import Down
from baton._errors import ClosedError, Error, InvalidArgumentError, TimedOutError, TypeMismatchError
from baton._exit import is_failure
from baton._options import SpawnOptions, StageOptions, checked
from baton._references import CALL
from baton._refs import ActorRef, Method
from baton._runner import STEPS
from baton._spawning import Command, plan_class, plan_command

Role = Literal["producer", "relay", "consumer"]
_ROLES: tuple[Role, ...] = get_args(Role)
_PRODUCER, _RELAY, _CONSUMER = range(3)

_RESULTS_PAUSE = 0.001


@dataclass(frozen=True)
class Program:
    """A stage that another program runs: `role` names a type in its `baton::host` call."""

    command: Command
    role: str


@dataclass(frozen=True)
class Stage:
    """One replica of one stage, at one moment.

    Attributes:
        ref: For its name, or to watch or kill it. A restarted relay has a new one.
        stats: Its node's counters as it ended. None until then, and if its process was killed.
    """

    role: Role
    ref: ActorRef[Any]
    pid: int
    restarts: int
    stats: dict[str, int] | None


def stage_of(
    role: int, handle: _core.StrongRef, pid: int, restarts: int, stats: dict[str, int] | None
) -> Stage:
    return Stage(_ROLES[role], ActorRef(handle), pid, restarts, stats)


class _ActorIsGone(BaseException):
    """Ends a relay, where an `Exception` would fail the pipeline."""


class _Asking:
    """The role that stands in for an actor's method."""

    def __init__(self, method: Method) -> None:
        self._method = method

    def produce(self) -> Any:
        request = () if self._method._form == CALL else (Record(self._method._name),)
        return self._method.ask(*request).get()

    def relay(self, item: object) -> Any:
        try:
            return self._method.ask(item).get()
        except ClosedError as error:
            raise _ActorIsGone(str(error)) from None

    def consume(self, item: object) -> None:
        self._method.ask(item).get()


class _Planned(NamedTuple):
    role: int
    what: type | Program
    args: tuple[object, ...]
    kwargs: dict[str, object]
    options: SpawnOptions

    def follow(self, lossless: bool) -> tuple[_core.Blueprint, int, int, bool]:
        role, what, args, kwargs, options = self
        replicas = count_of("replicas", getattr(options, "replicas", 1))
        repeats = replicas > 1 or (lossless and role == _RELAY)
        if isinstance(what, Program):
            blueprint = plan_command(what.command, what.role, args, options, is_repeated=repeats)
        else:
            blueprint = plan_class(what, args, kwargs, options, role=role, is_repeated=repeats)
        may_finish = isinstance(what, Program) or hasattr(what, "finish")
        return blueprint, role, replicas, role == _CONSUMER and may_finish


class RunningPipeline:
    """A pipeline that has started.

    Dropping it has the items under way consumed, and ends every stage without `finish`. So does the
    end of a `with` block, which waits. An exception in the block ends the stages at once.
    """

    def __init__(self, run: _core.Run, /) -> None:
        self._run: _core.Run | None = run
        self._stages: list[Stage] = []
        self._results: list[Any] | None = None

    def join(self, timeout: float | None = None) -> Any:
        """Waits until every stage has ended, and gives what the consumer's `finish` returned.

        Raises `baton.Error` with the traceback if a role raised, `ClosedError` naming the stage if
        one died, and `TimedOutError`, after which it may be called again.
        """
        results = self.join_all(timeout)
        if len(results) > 1:
            raise InvalidArgumentError(f"{len(results)} consumers each give a result: use join_all")
        return results[0] if results else None

    def join_all(self, timeout: float | None = None) -> list[Any]:
        """As `join`, with the result of each consumer and replica that has a `finish`."""
        if self._results is None:
            if self._run is None:
                raise ClosedError("the pipeline's `with` block has ended: join it inside")
            deadline = deadline_after(timeout)
            try:
                self._results = self._run.join(timeout)
            except Error:
                # A failure is known before the other stages have left.
                with contextlib.suppress(Error):
                    self._await_stages(deadline)
                raise
        return list(self._results)

    async def join_async(self) -> Any:
        """As `join`, for a coroutine. If it is cancelled, the pipeline goes on."""
        await self.join_all_async()
        return self.join()

    async def join_all_async(self) -> list[Any]:
        """As `join_all`, for a coroutine."""
        import asyncio

        while True:
            for stage in self.stages():
                await until_ready(stage.ref._handle.monitor())
            # The results take a moment longer, and a relay may have been replaced meanwhile.
            with contextlib.suppress(TimedOutError):
                return self.join_all(0)
            await asyncio.sleep(_RESULTS_PAUSE)

    def _await_stages(self, deadline: float = math.inf) -> None:
        for stage in self.stages():
            stage.ref._handle.join(deadline - time.monotonic())

    def stop(self) -> None:
        """Ends the stream early, and does not wait. What is under way is still consumed."""
        if self._run is not None:
            self._run.stop()

    def stages(self) -> list[Stage]:
        """The producers, relays and consumers in the order given, with one for each replica."""
        return list(self._stages) if self._run is None else self._run.stages()

    def __enter__(self) -> RunningPipeline:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, exception: BaseException | None, *details: object
    ) -> None:
        self._stages = self.stages()
        if self._run is not None and is_failure(exception):
            self._run.cancel()
        self._run = None
        if kind is not KeyboardInterrupt:
            self._await_stages()


class Pipeline:
    """Builds a pipeline: producers, then any relays, then consumers, then `start`.

    A stage is a class with its constructor's arguments, a `Program`, or an actor's method, which
    is asked with each item. It has a process of its own, unless its `StageOptions` say otherwise.

    Args:
        depth: How many of each producer's items may be under way.
        ordered: Whether a consumer gets each producer's items in order.
        lossless: Has producers keep each item until it is consumed. A relay that dies is restarted,
            and consumers see nothing lost, repeated or out of order.
        max_restarts: The most that one relay may need within `restart_period` seconds.
        on_down: Told of each stage that ends before its time, on a thread of the pipeline's own.
        on_restart: Told likewise of each relay that has taken the place of one.
    """

    def __init__(
        self,
        *,
        depth: int = 16,
        ordered: bool = True,
        lossless: bool = False,
        max_restarts: int = 5,
        restart_period: float | None = 60.0,
        on_down: Callable[[Down], object] | None = None,
        on_restart: Callable[[Stage], object] | None = None,
    ) -> None:
        self._lossless = bool(lossless)
        self._flow = count_of("depth", depth), bool(ordered), self._lossless
        self._restarts = count_of("max_restarts", max_restarts), restart_period
        self._callbacks = on_down, on_restart
        self._stages: list[_Planned] = []

    def producer(
        self,
        role: type | Program | Method,
        /,
        *args: object,
        options: SpawnOptions | None = None,
        **kwargs: object,
    ) -> Pipeline:
        """Adds a stage whose `produce()` returns items until it returns None, or yields them."""
        return self._add(_PRODUCER, role, args, kwargs, options)

    def relay(
        self,
        role: type | Program | Method,
        /,
        *args: object,
        options: SpawnOptions | None = None,
        **kwargs: object,
    ) -> Pipeline:
        """Adds a stage whose `relay(item)` returns the item to pass on, or None for none."""
        return self._add(_RELAY, role, args, kwargs, options)

    def consumer(
        self,
        role: type | Program | Method,
        /,
        *args: object,
        options: SpawnOptions | None = None,
        **kwargs: object,
    ) -> Pipeline:
        """Adds a stage whose `consume(item)` gets every item, and whose `finish()` runs last."""
        return self._add(_CONSUMER, role, args, kwargs, options)

    def start(self) -> RunningPipeline:
        """Constructs every stage, then lets the items flow. If one fails, the others are ended."""
        if not self._stages or self._stages[-1].role != _CONSUMER:
            raise InvalidArgumentError(
                "a pipeline needs a producer and a consumer, and starts once"
            )
        stages = [stage.follow(self._lossless) for stage in self._stages]
        run = _core.Run.start(stages, *self._flow, *self._restarts, *self._callbacks)
        self._stages = []
        return RunningPipeline(run)

    def _add(
        self,
        role: int,
        what: type | Program | Method,
        args: tuple[object, ...],
        kwargs: dict[str, object],
        options: SpawnOptions | None,
    ) -> Pipeline:
        options = checked(options, StageOptions)
        if role < self._stages[-1].role if self._stages else role != _PRODUCER:
            raise InvalidArgumentError("add the producers first, then relays, then consumers")
        if isinstance(what, Method):
            if args or kwargs:
                raise InvalidArgumentError("an actor's method is a stage with no arguments")
            name = options.name or what._handle.name()
            options = dataclasses.replace(options, own_process=False, name=name)
            what, args = _Asking, (what,)
        elif isinstance(what, Program):
            if kwargs:
                raise InvalidArgumentError("a Program's role takes its arguments by position")
        elif not (isinstance(what, type) and hasattr(what, STEPS[role])):
            raise TypeMismatchError(
                f"a {_ROLES[role]} is a class that has `{STEPS[role]}`, a Program or an actor's "
                f"method, not {what!r}"
            )
        self._stages.append(_Planned(role, what, args, kwargs, options))
        return self
