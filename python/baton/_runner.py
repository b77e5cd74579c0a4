"""What the core calls to run a Python actor or a stage of a pipeline, on that one's own thread."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from types import AsyncGeneratorType, CoroutineType, FunctionType, GeneratorType
from typing import TYPE_CHECKING, Any, Final

from baton import _channels, _core
from baton._actor import Actor, Undelivered, check_method, handlers_of
from baton._arrays.after_import import after_import
from baton._batching import batched_methods
from baton._down import ActorId, Down, Reason, Stalled
from baton._dropped_senders import DroppedSenders, SendersInCycles
from baton._errors import Error, InvalidArgumentError, TypeMismatchError, summary_of
from baton._generators import guard_generator
from baton._late_threads import starting_no_daemons

if TYPE_CHECKING:
    from baton._loop import ActorLoop

# Each role's method, in the order of the roles' numbers.
STEPS: Final = ("produce", "relay", "consume")

# `inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR`.
_ASYNC: Final = 0x80 | 0x200

_thread = threading.local()


class Runner:
    role: int | None = None

    def __init__(self, cls: type, args: Any, kwargs: dict[str, Any]) -> None:
        self.cls = cls
        self._loop: ActorLoop | None = None
        self._loop_lock = threading.Lock()
        self._own_thread = threading.get_ident()
        # Weak, so that the object goes with the actor and not with the thread.
        _thread.runner = weakref.ref(self)
        _let_plain_code_create_tasks()
        if "asyncio" in sys.modules and _has_async_def(cls):
            self.loop()  # For `asyncio.get_event_loop`, which would make one that never runs.
        try:
            self.object = cls(*args, **kwargs)
        except BaseException:
            self._end_loop()
            raise

    def __del__(self) -> None:
        self._end_loop()

    def _end_loop(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None:
            loop.end()

    def loop(self) -> ActorLoop:
        """The actor's event loop, which the first call makes."""
        if self._loop is None:
            import asyncio

            from baton._loop import ActorLoop

            with self._loop_lock:
                self._loop = self._loop or ActorLoop(self._own_thread)
            if threading.get_ident() == self._own_thread:
                asyncio.set_event_loop(self._loop)
        return self._loop

    def complete(self, result: Any, call: _core.Call | None = None) -> Any:
        """`result`, or what it returns if it is a coroutine."""
        return self.loop().complete(result, call) if type(result) is CoroutineType else result

    def thread_adopter(self) -> Callable[[], None]:
        """What each further thread of the actor calls first."""
        runner, senders = _thread.runner, _channels.this_thread.senders

        def adopt() -> None:
            _thread.runner, _channels.this_thread.senders = runner, senders

        return adopt


def _has_async_def(cls: type) -> bool:
    members = (member for base in cls.__mro__ for member in vars(base).values())
    return any(type(each) is FunctionType and each.__code__.co_flags & _ASYNC for each in members)


@functools.cache
def _let_plain_code_create_tasks() -> None:
    """Has `asyncio.create_task` find the actor's loop in `__init__` and in plain methods.

    To mark that loop as running there would do it too, but would make `asyncio.run` fail.
    """

    def adapt(asyncio: Any) -> None:
        usual = asyncio.events.get_running_loop
        running = asyncio.events._get_running_loop

        def get_running_loop() -> Any:
            return running() or (runner.loop() if (runner := _own_runner()) else usual())

        asyncio.events.get_running_loop = get_running_loop

    after_import("asyncio", adapt)


def _own_runner() -> Runner | None:
    return _thread.runner() if hasattr(_thread, "runner") and _core.in_actor() else None


def current() -> Runner:
    runner = _own_runner()
    if runner is None:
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
