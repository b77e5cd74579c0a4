"""An actor's view of itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from baton import _core
from baton._arguments import count_of, real_of
from baton._channels import AnySender
from baton._errors import TypeMismatchError
from baton._future import Future, Promise
from baton._references import ITEM
from baton._refs import ActorRef, EitherRef, Method, strong_ref_of
from baton._runner import current
from baton._scope import current_call, current_scope, is_cancelled

T = TypeVar("T")


class TimerId(int):
    """Names a timer, for `Context.cancel`."""

    __slots__ = ()


def _bind_callback(callback: Callable[..., object], *args: object) -> Callable[[], object]:
    if not callable(callback):
        raise TypeMismatchError(f"expected something to call, found {type(callback).__name__}")
    return lambda: current().complete(callback(*args))


class Context:
    """What `baton.context()` gives. Only the actor's own threads may use it.

    What it says of the ask in hand is of the calling task's or thread's own. A callback runs on the
    thread of the hooks, beside no method unless `max_concurrency` is above 1, and an exception in
    it ends the actor.
    """

    __slots__ = ()

    @property
    def ref(self) -> ActorRef[Any]:
        """A ref to this actor. An actor that stores its own ref runs until it is stopped.

        For a supervised actor it is the ref that `Supervisor.spawn` gave, which outlasts restarts.
        """
        return ActorRef(_core.ref_to_self(), current().cls)

    @property
    def rank(self) -> int:
        """The actor's place in its pool, which is the same after a restart. 0 outside a pool."""
        current()
        return _core.member_rank()

    @property
    def deadline(self) -> float:
        """The seconds left until the ask in hand times out, which `within` and `get` take.

        It is 0 once that has passed, and `math.inf` for an ask with no timeout, a tell or a
        callback. In a batched method it is that of the caller who waits longest.
        """
        return _core.time_left(current_call())

    def is_cancelled(self) -> bool:
        """Whether the asker has cancelled the ask in hand, or the actor is being killed.

        A long plain method polls this, and returns. An `async` one is cancelled at its `await`.
        """
        return is_cancelled()

    def tell(self, to: Method | AnySender[Any], /, *args: object, **kwargs: object) -> None:
        """Calls `to`, such as `ref.method`, or sends one item to a channel, and waits for no room.

        What does not fit waits in this actor's outbox, and the actor takes no new message until
        that has drained, but from actors that its sends wait for in turn. A failure reaches
        `on_undelivered`, or the log.
        """
        if isinstance(to, Method):
            _core.post(to._handle, to._form, to._name, to._content(*args, **kwargs))
        elif isinstance(to, AnySender) and len(args) == 1 and not kwargs:
            _core.post(to._handle, ITEM, "", args[0])
            to._after_send()
        else:
            raise TypeMismatchError(
                "expected ref.method and its arguments, or a sender and an item"
            )

    def then(self, future: Future[T], callback: Callable[[Future[T]], object]) -> None:
        """Calls `callback(future)` once it is ready. The actor handles messages meanwhile."""
        if not isinstance(future, Future):
            raise TypeMismatchError(f"expected a baton.Future, found {type(future).__name__}")
        _core.then(future, _bind_callback(callback, future))

    def defer(self) -> Promise:
        """Takes over the current request: the promise answers it, and not what is returned."""
        current()
        return Promise(_core.defer(current_call()))

    def after(self, delay: float, callback: Callable[..., object], *args: object) -> TimerId:
        """Calls `callback(*args)` once, in `delay` seconds. The actor keeps running until then."""
        return TimerId(
            _core.start_timer(real_of("delay", delay), False, _bind_callback(callback, *args))
        )

    def every(self, period: float, callback: Callable[..., object], *args: object) -> TimerId:
        """Calls `callback(*args)` every `period` seconds, skipping the ticks it is too busy for.

        This alone does not keep the actor running.
        """
        return TimerId(
            _core.start_timer(real_of("period", period), True, _bind_callback(callback, *args))
        )

    def cancel(self, timer: TimerId) -> None:
        """The callback is not called after this, even if it is due."""
        _core.cancel_timer(count_of("a timer", timer, 64))

    def monitor(self, other: EitherRef) -> None:
        """Has `on_down` called when `other` ends, and `on_stalled` whenever it stalls."""
        _core.monitor(strong_ref_of(other))

    def demonitor(self, other: EitherRef) -> None:
        """Undoes `monitor`."""
        _core.demonitor(strong_ref_of(other))

    def link(self, other: EitherRef) -> None:
        """Ties two fates: when either actor ends for any cause but `normal`, so does the other."""
        _core.link(strong_ref_of(other))

    def stop(self) -> None:
        """Ends this actor when the methods that have begun return."""
        _core.stop_self()


def context() -> Context:
    """The context of the actor or the stage that calls it, from `__init__` on."""
    if current_scope.get() is None:  # A function under `asyncio.to_thread` may poll its request.
        current()
    return Context()
