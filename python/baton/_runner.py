"""What the core calls to run a Python actor or a stage of a pipeline, on that one's own thread."""

from __future__ import annotations

import contextlib
import logging
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any, Final

from baton import _channels, _core
from baton._actor import Actor, Undelivered, check_method, handlers_of
from baton._async_waits import let_waits_be_cut
from baton._batching import batched_methods
from baton._down import ActorId, Down, Reason, Stalled
from baton._dropped_senders import DroppedSenders, SendersInCycles
from baton._errors import Error, InvalidArgumentError, TypeMismatchError, summary_of
from baton._generators import guard_generator
from baton._late_threads import let_loop_use_threads_at_exit, starting_no_daemons

if TYPE_CHECKING:
    import asyncio

# Each role's method, in the order of the roles' numbers.
STEPS: Final = ("produce", "relay", "consume")

_thread = threading.local()


class Runner:
    role: int | None = None

    def __init__(self, cls: type, args: Any, kwargs: dict[str, Any]) -> None:
        # Weak, so that the object goes with the actor and not with the thread.
        _thread.runner = weakref.ref(self)
        self.cls = cls
        self._loop: asyncio.AbstractEventLoop | None = None
        self.object = cls(*args, **kwargs)

    def complete(self, result: Any) -> Any:
        """`result`, or what it returns if it is a coroutine."""
        if type(result) is not CoroutineType:
            return result
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            asyncio.set_event_loop(self._loop)
            let_waits_be_cut(self._loop)
            let_loop_use_threads_at_exit(self._loop)
            weakref.finalize(self, _close, self._loop).atexit = False
        try:
            return self._loop.run_until_complete(result)
        except asyncio.CancelledError as error:
            # That is no `Exception`: it would end the actor, or cancel the task that awaits it.
            raise Error(f"{result.__qualname__} was cancelled") from error


def _close(loop: asyncio.AbstractEventLoop) -> None:
    import asyncio

    if tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks))
    loop.close()


def current() -> Runner:
    runner: Runner | None = _thread.runner() if hasattr(_thread, "runner") else None
    if runner is None or not _core.in_actor():
        raise InvalidArgumentError(
            "there is a context only on an actor's own thread: from elsewhere, use a ref"
        )
    return runner


def report(exception: BaseException) -> str:
    """Logs the traceback of what ends an actor, and gives the one line that monitors are told."""
    name = _core.ref_to_self().name()
    logging.getLogger("baton").error('"%s" ends with an exception', name, exc_info=exception)
    # A handler of the log may keep the frames, whose senders and arrays have to go with the actor.
    traceback.clear_frames(exception.__traceback__)
    return summary_of(exception)


def failure_for(error: BaseException) -> Exception | None:
    """What the asker of a method that has raised `error` is to get. `None` ends the actor."""
    if isinstance(error, Exception):
        return error
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or not isinstance(error, asyncio.CancelledError):
        return None
    failure = Error("the method was cancelled")  # As itself, it would cancel the task that asks.
    failure.__cause__ = error
    return failure


def senders_dropped_by(error: Exception, arguments: object) -> DroppedSenders | None:
    """For an asked method that has raised."""
    return DroppedSenders(error, [arguments]) if _channels.has_had_senders else None


class ActorRunner(Runner):
    """src/call_dispatch.cpp calls the methods that this finds."""

    def __init__(self, cls: type, args: Any, kwargs: dict[str, Any]) -> None:
        self.senders_in_cycles = SendersInCycles()
        super().__init__(cls, args, kwargs)
        hook = getattr(cls, "on_stop", Actor.on_stop)
        self.stop_hook = "" if hook is Actor.on_stop else f"{cls.__module__}.{cls.__qualname__}"
        # The core gives `find` the id of the name among these that a message matches.
        self.handled = handlers_of(cls)
        handlers = {_core.wire_id(name): method for name, method in self.handled.items()}
        self._handlers: dict[int, Callable[..., Any]] = {
            wire_id: getattr(self.object, method) for wire_id, method in handlers.items()
        }
        # The core stacks the requests for these, and makes one call of each batch.
        self.batched = [
            (name, [wire_id for wire_id, method in handlers.items() if method == name], options)
            for name, options in batched_methods(cls).items()
        ]

    def find(self, key: str | int) -> Any:
        """The method for a name, or for the id of a wire name. Raises if there is none to call."""
        if isinstance(key, str):
            check_method(key, self.cls)
            return guard_generator(getattr(self.object, key))
        if key not in self._handlers:
            handled = ", ".join(self.handled) or "no wire name"
            raise LookupError(f"{self.cls.__name__} handles {handled}: see @baton.handles")
        return guard_generator(self._handlers[key])

    def on_start(self) -> None:
        self.complete(self.object.on_start())

    def on_stop(self, reason: Reason) -> None:
        with starting_no_daemons() if self.stop_hook else contextlib.nullcontext():
            self.complete(self.object.on_stop(reason))

    def on_down(self, down: Down) -> None:
        self.complete(self.object.on_down(down))

    def on_stalled(self, actor: ActorId, name: str, duration: float) -> None:
        self.complete(self.object.on_stalled(Stalled(actor, name, duration)))

    def on_undelivered(self, to: object, error: Error, method: str | None, content: Any) -> bool:
        """`content` is a call's, or a tuple of a channel's item, or None."""
        if type(self.object).on_undelivered is Actor.on_undelivered:
            return False
        kwargs = None if method is None else content.pop(0)
        undelivered = Undelivered(to, error, method, tuple(content or ()), kwargs or {})
        self.complete(self.object.on_undelivered(undelivered))
        return True


class StageRunner(Runner):
    def __init__(self, role: int, cls: type, args: Any, kwargs: dict[str, Any]) -> None:
        super().__init__(cls, args, kwargs)
        self.role = role
        self._step = getattr(self.object, STEPS[role])
        self._stream: Iterator[Any] | None = None

    def step(self, item: tuple[Any, ...] = ()) -> Any:
        if self._stream is not None:
            return self._next(self._stream)
        result = self.complete(self._step(*item))
        if type(result) not in (GeneratorType, AsyncGeneratorType):
            return result
        if item or type(result) is AsyncGeneratorType:
            raise TypeMismatchError(
                f"{result.__qualname__} yields, which only a `produce` that is not `async` may: "
                "return one item from each call"
            )
        self._stream = result
        return self.step()

    def _next(self, stream: Iterator[Any]) -> Any:
        for item in stream:
            if item is None:
                raise InvalidArgumentError(
                    f"{self.cls.__name__}.produce yielded None, which is never an item: "
                    "wrap it, or return to end the stream"
                )
            return item
        return None

    def finish(self) -> Any:
        return self.complete(self.object.finish()) if hasattr(self.object, "finish") else None


def make_runner(role: int | None, cls: type, args: Any, kwargs: dict[str, Any]) -> Runner:
    return ActorRunner(cls, args, kwargs) if role is None else StageRunner(role, cls, args, kwargs)
