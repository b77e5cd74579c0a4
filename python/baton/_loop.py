"""An actor's event loop. It runs on the actor's own thread, a step at a time between messages.

Importing this imports asyncio, so only an actor that needs a loop does it.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import logging
import threading
import traceback
from collections.abc import Callable, Coroutine
from typing import Any, Final

from baton import _core
from baton._async_waits import let_waits_be_cut, waits_of
from baton._errors import CancelledError, ClosedError, Error
from baton._late_threads import let_loop_use_threads_at_exit
from baton._scope import Scope, current_scope
from baton._torch_modes import CoroutineWithOwnModes

# The numbers of `ActorLoop::State`.
_IDLE, _AWAITS_BATON, _WORKING = range(3)

# No object has this address, which any other token is.
_ABORT_TOKEN: Final = 1

# Seconds that the tasks of a killed actor have for their `finally` blocks.
_GRACE: Final = 2.0

AnyCoroutine = Coroutine[Any, Any, Any]


class ActorLoop(asyncio.SelectorEventLoop):
    """src/actor_loop.cpp calls `step`, `cut` and `abandon`."""

    _ready: Any
    _scheduled: list[asyncio.TimerHandle]
    _selector: Any
    _write_to_self: Callable[[], None]

    runs_in_background = True

    def __init__(self, thread: int) -> None:
        """`thread` is the ident of the actor's own."""
        super().__init__()
        self._thread = thread
        self._name = _core.ref_to_self().name()
        self._is_driven = False
        self._tasks: set[asyncio.Task[Any]] = set()  # asyncio keeps only weak references.
        self._in_hand: dict[asyncio.Task[Any], AnyCoroutine] = {}
        self._native: _core.ActorLoop | None = None
        self._waits = waits_of(self)
        self._waits.on_token[_ABORT_TOKEN] = self._fail_waits_of_killed
        let_waits_be_cut(self)
        let_loop_use_threads_at_exit(self)
        fd = self._selector.fileno()
        self._native = _core.ActorLoop.attach(fd, self, self._waits.native, _ABORT_TOKEN)

    # A plain method may give the loop work, on any of the actor's threads.

    def call_soon(self, *args: Any, **kwargs: Any) -> asyncio.Handle:  # type: ignore[override]
        handle = super().call_soon(*args, **kwargs)
        self._note_work()
        return handle

    def call_at(self, *args: Any, **kwargs: Any) -> asyncio.TimerHandle:  # type: ignore[override]
        handle = super().call_at(*args, **kwargs)
        self._note_work()
        return handle

    def _note_work(self) -> None:
        if threading.get_ident() != self._thread:
            self._write_to_self()
        elif not self._is_driven and self._native is not None:
            self._native.wake()

    def create_task(self, coro: Any, **kwargs: Any) -> asyncio.Task[Any]:
        if asyncio.iscoroutine(coro):  # Or asyncio says what is wrong with it.
            coro = CoroutineWithOwnModes(coro)
        task: asyncio.Task[Any] = super().create_task(coro, **kwargs)
        self._tasks.add(task)
        task.add_done_callback(self._note_done)
        return task

    def _note_done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        scope = current_scope.get()
        # A method that is still running may yet await it. Any other waiter does so next.
        if _is_unretrieved(task) and (scope is None or scope.is_over):
            self.call_soon(self._log_if_unretrieved, task)

    def _log_if_unretrieved(self, task: asyncio.Task[Any]) -> None:
        if not _is_unretrieved(task):
            return
        error = task.exception()
        if isinstance(error, SystemExit) or (
            isinstance(error, ClosedError) and _core.is_of_cut_wait(ascii(str(error)))
        ):
            return
        name = getattr(task.get_coro(), "__qualname__", task.get_name())
        line = 'nobody read the failure of the task %s of "%s"'
        logging.getLogger("baton").error(line, name, self._name, exc_info=error)

    def _drive(self, run: Callable[[], Any]) -> Any:
        was_driven, self._is_driven = self._is_driven, True
        try:
            return run()
        finally:
            self._is_driven = was_driven
            self._plan()

    def _plan(self) -> None:
        if self._native is None:
            return
        has_timer = any(not timer.cancelled() for timer in self._scheduled)
        if self._ready:
            delay: float | None = 0.0
        else:
            delay = max(self._scheduled[0].when() - self.time(), 0.0) if has_timer else None
        if delay is not None or (self._tasks and self._waits.has_foreign_work(self)):
            self._native.plan(delay, _WORKING)
        else:
            self._native.plan(None, _AWAITS_BATON if self._waits.is_waiting() else _IDLE)

    def step(self) -> None:
        self.stop()  # So that `run_forever` polls once, and runs what is ready.
        try:
            self._drive(self.run_forever)
        except SystemExit as error:
            if error.code:
                raise
            _core.stop_self()

    def cut(self) -> None:
        self._waits.fail(ClosedError(_core.cut_text()))
        self.step()

    def _fail_waits_of_killed(self) -> None:
        self._waits.fail(
            ClosedError("stopped waiting: the node has shut down, or this actor has been killed")
        )

    def _begin(self, coroutine: AnyCoroutine, scope: Scope) -> asyncio.Task[Any]:
        context = contextvars.copy_context()
        context.run(current_scope.set, scope)
        task = context.run(super().create_task, coroutine)
        self._tasks.add(task)
        if scope.call is not None:
            self._waits.on_token[id(scope)] = functools.partial(self._cancel, task, scope.call)
            scope.call.post_when_cancelled(self._waits.native, id(scope))
        return task

    def _cancel(self, task: asyncio.Task[Any], call: _core.Call) -> None:
        if _core.is_cancelled(call):  # The token may have been another's.
            task.cancel()

    def _end(self, task: asyncio.Task[Any], scope: Scope) -> None:
        self._tasks.discard(task)
        self._waits.on_token.pop(id(scope), None)
        scope.end()

    def complete(self, coroutine: AnyCoroutine, call: _core.Call | None) -> Any:
        """Runs `coroutine` to its end. The other tasks go on meanwhile, but no message begins."""
        return self._drive(functools.partial(self._complete, coroutine, Scope(call)))

    def _complete(self, coroutine: AnyCoroutine, scope: Scope) -> Any:
        task = self._begin(coroutine, scope)
        try:
            return self.run_until_complete(task)
        except asyncio.CancelledError as error:
            raise _failure_for_cancelled(coroutine, scope.call) from error
        finally:
            self._end(task, scope)
            del task  # It has the exception, whose traceback has this frame.

    def start(self, coroutine: AnyCoroutine, call: _core.Call) -> None:
        """Runs a method's `coroutine` beside the others, and has `call` finished with it."""
        scope = Scope(call)
        served = CoroutineWithOwnModes(self._serve(coroutine, call, scope))
        self._in_hand[self._begin(served, scope)] = coroutine

    async def _serve(self, coroutine: AnyCoroutine, call: _core.Call, scope: Scope) -> None:
        arguments = call.arguments()  # `move` has to find every reference to an array.
        has_raised = True
        try:
            call.set_result(await coroutine)
            has_raised = False
        except asyncio.CancelledError as error:
            call.set_result(_failure_for_cancelled(coroutine, call, error))
        except GeneratorExit:
            raise
        except BaseException as error:
            call.set_result(error)
        del arguments
        task = asyncio.current_task()
        assert task is not None
        del self._in_hand[task]
        self._end(task, scope)
        call.finish(has_raised)

    def abandon(self) -> None:
        in_hand = dict(self._in_hand)
        self._waits.on_token.clear()
        self._drive(lambda: self._cancel_and_wait(set(in_hand), _GRACE))
        for task, coroutine in in_hand.items():
            if task.cancelled():  # It had not begun.
                coroutine.close()
                self._tasks.discard(task)
                del self._in_hand[task]

    def _cancel_and_wait(self, tasks: set[asyncio.Task[Any]], limit: float | None) -> None:
        for task in tasks:
            task.cancel()
        if tasks:
            self.run_until_complete(asyncio.wait(tasks, timeout=limit))
        for task in filter(asyncio.Task.cancelled, tasks):
            try:
                task.result()
            except asyncio.CancelledError as error:
                # The frames would keep their promises and senders in a cycle with the task.
                traceback.clear_frames(error.__traceback__)

    def end(self) -> None:
        """Cancels the tasks that are left, lets them unwind, and closes the loop."""
        self._native = None
        self._waits.on_token.clear()
        if self.is_closed():
            return
        self._cancel_and_wait(asyncio.all_tasks(self), None)
        self.run_until_complete(self.shutdown_asyncgens())
        self.close()


def _is_unretrieved(task: asyncio.Task[Any]) -> bool:
    return bool(getattr(task, "_log_traceback", False))


def _failure_for_cancelled(
    coroutine: AnyCoroutine, call: _core.Call | None, cause: BaseException | None = None
) -> Error:
    """asyncio's own is no `Exception`: it would end the actor, or cancel the task that asks."""
    kind = CancelledError if call is not None and _core.is_cancelled(call) else Error
    failure = kind(f"{getattr(coroutine, '__qualname__', 'the method')} was cancelled")
    failure.__cause__ = cause
    return failure
