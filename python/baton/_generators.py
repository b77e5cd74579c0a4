"""The actor's end of a stream. The core runs each step of a generator as it would a method."""

from __future__ import annotations

import contextvars
import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import TYPE_CHECKING, Any

from baton import _core
from baton._errors import Error, TypeMismatchError
from baton._future import describe
from baton._scope import Scope, current_call, current_scope
from baton._torch_modes import OwnModes

if TYPE_CHECKING:
    import asyncio


def is_generator(method: object) -> bool:
    return inspect.isgeneratorfunction(method) or inspect.isasyncgenfunction(method)


def generator_behind(method: Any) -> object | None:
    """The generator function that `method` is, or that its decorators wrap."""
    inner = inspect.unwrap(method, stop=is_generator)
    return inner if is_generator(inner) else None


def use_stream(name: str) -> TypeMismatchError:
    return TypeMismatchError(f"{name} is a generator: use stream(...), and not ask or tell")


def use_ask(name: str) -> TypeMismatchError:
    return TypeMismatchError(f"{name} is no generator: use ask(...), and not stream")


def _name_of(method: object) -> str:
    return getattr(method, "__name__", "the method")


class Steps:
    """Of a plain generator, which keeps its own context variables and PyTorch modes."""

    def __init__(self, method: Callable[..., Any], sink: _core.StreamSink) -> None:
        self._method = method
        self._sink = sink
        self._generator: Generator[object] | None = None
        self._context = contextvars.copy_context()
        self._modes = OwnModes()
        self._is_in_step = False

    def begin(self, /, *args: object, **kwargs: object) -> None:
        generator = self._method(*args, **kwargs)
        if not isinstance(generator, Generator):
            raise use_ask(_name_of(self._method))
        self._generator = generator
        self.step()

    def step(self) -> None:
        self._is_in_step = True
        try:
            self._modes.resume(self._context.run, self._sink.take_from, self._generator)
        finally:
            self._is_in_step = False

    def close(self) -> None:
        # An actor that is killed does not wait for a step on another of its threads.
        if self._generator is not None and not self._is_in_step:
            self._modes.resume(self._context.run, self._generator.close)


class AsyncSteps:
    """Of an async generator, which runs in one task from its start to its end.

    Its context variables, timeouts and task groups count on that. The task waits between steps.
    """

    def __init__(self, method: Callable[..., Any], sink: _core.StreamSink) -> None:
        self._method = method
        self._sink = sink
        self._task: asyncio.Task[None] | None = None
        self._step_end: asyncio.Future[None] | None = None
        self._next_step: asyncio.Future[None] | None = None  # Set between two steps.
        self._is_closing = False
        self._scope: Scope | None = None  # Of the latest step.

    async def begin(self, /, *args: object, **kwargs: object) -> None:
        import asyncio

        generator = self._method(*args, **kwargs)
        if not isinstance(generator, AsyncGenerator):
            raise use_ask(_name_of(self._method))
        self._task = asyncio.create_task(self._run(generator))
        self._task.add_done_callback(self._end_step)
        await self.step()

    async def step(self) -> None:
        import asyncio

        assert self._task is not None
        self._scope = current_scope.get()
        self._step_end = self._task.get_loop().create_future()
        self._resume()
        try:
            if not self._task.done():
                await self._step_end
        except asyncio.CancelledError:
            await self.close()
            raise
        if self._task.done():
            self._sink.finish()
            task, self._task = self._task, None
            if task.cancelled():
                name = getattr(self._method, "__qualname__", "the generator")
                raise Error(f"{name} was cancelled")
            task.result()

    async def close(self) -> None:
        import asyncio

        task, self._task = self._task, None
        if task is None:
            return
        self._is_closing = True
        if not self._resume():
            task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    def _resume(self) -> bool:
        next_step, self._next_step = self._next_step, None
        if next_step is None or next_step.done():
            return False
        next_step.set_result(None)
        return True

    def _end_step(self, _task: object = None) -> None:
        if self._step_end is not None and not self._step_end.done():
            self._step_end.set_result(None)

    async def _run(self, generator: AsyncGenerator[object]) -> None:
        advance = generator.__anext__
        try:
            while not self._is_closing:
                wants_more = self._sink.put(await advance(), generator)
                advance = generator.__anext__
                if not wants_more and not self._is_closing and (error := await self._pause()):
                    advance = functools.partial(generator.athrow, error)
        except StopAsyncIteration:
            pass
        finally:
            await generator.aclose()

    async def _pause(self) -> BaseException | None:
        """Gives the cancellation that has come meanwhile, as from a timeout of the generator's."""
        import asyncio

        self._end_step()
        self._next_step = waited = asyncio.get_running_loop().create_future()
        try:
            await waited
        except asyncio.CancelledError as error:
            if self._next_step is waited:
                self._next_step = asyncio.get_running_loop().create_future()
                await self._next_step
            return error
        finally:
            current_scope.set(self._scope)
        return None


class _GeneratorGuard:
    """Stands for a generator method, and refuses an ask or a tell without ending the actor."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method
        self.steps = AsyncSteps if inspect.isasyncgenfunction(generator_behind(method)) else Steps

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        if not is_generator(self.method):  # A decorator may read the generator itself.
            result = self.method(*args, **kwargs)
            if not isinstance(result, Generator | AsyncGenerator):
                return result
        _core.defer(current_call()).fail(describe(use_stream(_name_of(self.method))))
        return None


def guard_generator(method: Callable[..., Any]) -> Callable[..., Any]:
    """What the core is to call for a message to `method`, or to give to `steps_of`."""
    return _GeneratorGuard(method) if generator_behind(method) else method


def steps_of(method: Callable[..., Any], sink: _core.StreamSink) -> Steps | AsyncSteps:
    if isinstance(method, _GeneratorGuard):
        return method.steps(method.method, sink)

    def refuse(*_args: object, **_kwargs: object) -> None:
        raise use_ask(_name_of(method))

    return Steps(refuse, sink)
