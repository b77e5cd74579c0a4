"""Actors that are started again when they fail."""

from __future__ import annotations

import logging
from collections.abc import Callable
from types import TracebackType
from typing import Any, Literal, TypeVar, overload

from baton import _core
from baton._actor import Actor
from baton._arguments import count_of, number_of, text_of
from baton._down import Down
from baton._errors import TimedOutError, TypeMismatchError
from baton._exit import FAILED_GRACE, expect_other_threads, is_failure
from baton._future import Future
from baton._logging_locks import logging_unlocked
from baton._options import ChildOptions, Restart, SpawnOptions, checked
from baton._refs import ActorRef, AnyRef, EitherRef, strong_ref_of
from baton._spawning import Command, plan_actor, plan_command
from baton._typed import Bound, TypedRef, unbind

A = TypeVar("A", bound=Actor)

Strategy = Literal["one_for_one", "one_for_all", "rest_for_one"]


def restart_of(options: SpawnOptions) -> int:
    return number_of("restart", getattr(options, "restart", ChildOptions.restart), Restart)


def checked_for_child(options: SpawnOptions | None) -> SpawnOptions:
    if hasattr(options, "max_restarts"):
        raise TypeMismatchError("only spawn_pool heeds PoolOptions: use baton.ChildOptions")
    return checked(options, ChildOptions)


class Supervisor(AnyRef):
    """Owns actors, and starts them again when they fail. Any thread may use it.

    It is also a ref: `drain` has the children finish their work, as `baton.shutdown` does, `stop`
    and `kill` do the same to each child, and then it ends. It drains at the end of a `with` block,
    which waits for that, or when it and the refs that it has given are all dropped. An exception
    that leaves the block stops it instead, and soon kills it. A replay still makes its last save.

    >>> with baton.Supervisor(max_restarts=3) as supervisor:
    ...     counter = supervisor.spawn(Counter, total=10)  # A restart makes another such Counter.
    ...     counter.add.ask(1).get()
    11

    Args:
        name: For errors and the log.
        strategy: Which children restart with one that has to: none, all, or those after it.
        max_restarts: The budget, for all children together. Rather than restart more often than
            this in `restart_period` seconds, the supervisor stops its children and fails.
        min_backoff: Seconds before a restart. It doubles each time, up to `max_backoff`.
        stop_timeout: Seconds for a child's handler when the child is to end, before it is killed.
            A backlog may take longer, while it shrinks.
        on_restart: Called on the supervisor's thread for each child that is running again, with
            why it had ended. An exception fails the supervisor.
    """

    __slots__ = ("_replays", "_supervisor")

    def __init__(
        self,
        *,
        name: str = "Supervisor",
        strategy: Strategy = "one_for_one",
        max_restarts: int = 5,
        restart_period: float | None = 10.0,
        min_backoff: float = 0.01,
        max_backoff: float = 5.0,
        stop_timeout: float | None = 30.0,
        on_restart: Callable[[Down], object] | None = None,
    ) -> None:
        self._supervisor = _core.SupervisorHandle(
            text_of("a name", name),
            number_of("strategy", strategy, Strategy),
            count_of("max_restarts", max_restarts),
            restart_period,
            min_backoff,
            max_backoff,
            stop_timeout,
            on_restart,
        )
        self._replays: list[_core.Replay] = []
        super().__init__(self._supervisor.strong_ref())

    @overload
    def spawn(self, cls: Bound[A], /, *, options: SpawnOptions | None = None) -> TypedRef[A]: ...
    @overload
    def spawn(
        self, cls: type[A], /, *args: object, options: SpawnOptions | None = None, **kwargs: object
    ) -> ActorRef[A]: ...
    def spawn(
        self,
        cls: type[A] | Bound[A],
        /,
        *args: object,
        options: SpawnOptions | None = None,
        **kwargs: object,
    ) -> Any:
        """As `baton.spawn`, with `ChildOptions`. Each restart uses the arguments again.

        The ref stays good through restarts. Only the message that the child was handling when it
        ended fails; all others wait for its successor. `drain` and `stop` end the child for good,
        and `kill` only as a crash would.
        """
        options = checked_for_child(options)
        cls, args, kwargs = unbind(cls, args, kwargs)
        blueprint = plan_actor(cls, args, kwargs, options, is_repeated=True)
        return ActorRef(self._supervisor.adopt(blueprint, restart_of(options)), cls, self)

    def spawn_command(
        self,
        command: Command,
        /,
        *args: object,
        actor: str = "",
        options: SpawnOptions | None = None,
    ) -> ActorRef[Any]:
        """As `spawn`, for another program: see `baton.spawn_command`."""
        options = checked_for_child(options)
        blueprint = plan_command(command, actor, args, options, is_repeated=True)
        return ActorRef(self._supervisor.adopt(blueprint, restart_of(options)), None, self)

    def restart(self, child: EitherRef) -> Future[None]:
        """Replaces a child gracefully, to run new code for one. It does not wait.

        The child finishes its current message and its `on_stop`, within `stop_timeout`, and its
        successor takes over the mailbox at once. That spends no budget, and leaves siblings alone.

        The future is ready once the successor runs and `on_restart` has returned. If the start
        fails, so does the future, and that is then a failure of the child like any other.
        """
        return self._supervisor.restart(strong_ref_of(child))

    def __enter__(self) -> Supervisor:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            end_block(self._handle, exception, joins_killed=not self._replays)
        finally:
            if self._replays and not self._handle.is_inherited():
                self._await_last_saves()

    def _await_last_saves(self) -> None:
        """Even a supervisor that has been killed lets its replays save."""
        try:
            with logging_unlocked():
                try:
                    self._handle.join(FAILED_GRACE)
                except TimedOutError:
                    logging.getLogger("baton").warning(
                        "waiting for the last save of a replay: a second Ctrl-C gives it up"
                    )
                    self._handle.join(None)
        except KeyboardInterrupt:
            for replay in self._replays:
                _core.kill_replay(replay)
            raise


def end_block(
    handle: _core.StrongRef, exception: BaseException | None, joins_killed: bool = True
) -> None:
    """Ends a supervisor or a pool whose `with` block is left, and waits for that."""
    if handle.is_inherited():  # A forked child is leaving its parent's block.
        return
    if isinstance(exception, KeyboardInterrupt):
        handle.kill()
        return
    leaving = None
    try:
        with logging_unlocked():
            if is_failure(exception):
                handle.stop()
                try:
                    handle.join(FAILED_GRACE)
                except TimedOutError:
                    handle.kill()
                    if not joins_killed:
                        return
            else:
                expect_other_threads()
                handle.drain()
            try:
                handle.join(None)
            except SystemExit as first:  # A signal's handler asks for what is under way.
                leaving = first
                handle.join(None)
    except BaseException:
        handle.kill()
        raise
    if leaving is not None:
        raise leaving
