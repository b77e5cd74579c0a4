"""The consumer's end of a stream."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import Any, Final, Generic, NoReturn, TypeVar

from baton import _core
from baton._async_waits import until_ready
from baton._errors import TypeMismatchError
from baton._future import Future
from baton._native import native
from baton._references import Closing
from baton._wait_lines import BLOCKED, next_iteration

T_co = TypeVar("T_co", covariant=True)

# A task that always finds an item would keep the others from running, and could not be cancelled.
_ITEMS_IN_A_ROW: Final = 32


def raise_failure(failure: Future[object]) -> None:
    """Raises what the generator raised, but never as what a loop would take for the end."""
    try:
        failure.get()
    except (StopIteration, StopAsyncIteration) as error:
        raise RuntimeError(f"the stream failed with {type(error).__name__}") from error


class Items(Generic[T_co]):
    """What a stream and a loop over it have in common."""

    __slots__ = ("_owner", "_reader", "_taken_in_a_row")

    def __init__(self, reader: _core.StreamReader, owner: object, /) -> None:
        self._reader = reader
        self._owner = owner  # A supervisor, which stops when it is dropped.
        self._taken_in_a_row = 0

    @native(_core.stream_next)
    def __next__(self) -> T_co:
        """Waits for the next item."""

    @native(_core.stream_next_or)
    def _next_or(self, if_empty: Any) -> T_co:
        """It does not wait, and raises `StopAsyncIteration` at the end."""

    async def __anext__(self) -> T_co:
        self._taken_in_a_row += 1
        if self._taken_in_a_row % _ITEMS_IN_A_ROW == 0:
            await next_iteration()
        while (item := self._next_or(BLOCKED)) is BLOCKED:
            self._taken_in_a_row = 0
            await until_ready(self._ready())
        return item

    def _ready(self) -> Future[None]:
        return self._reader.ready()


class _Loop(Items[T_co]):
    """Python drops it when its loop is left, even if the stream has a name."""

    __slots__ = ()

    def __iter__(self) -> Iterator[T_co]:
        return self

    def __aiter__(self) -> AsyncIterator[T_co]:
        return self

    async def __anext__(self) -> T_co:
        try:
            return await Items.__anext__(self)
        except BaseException:
            self._reader.leave()  # The traceback keeps this object.
            raise

    def __del__(self) -> None:
        self._reader.leave()


class Stream(Items[T_co], Closing):
    """The items of a generator method, from `ref.method.stream(...)`, for `for` or `async for`.

    The generator runs a bounded way ahead of the reader. Leaving the loop closes the stream, and so
    does dropping it. To take only some items and go on later, use `next` or `anext`. In
    `baton.wait`, a stream is ready when `next` would not wait.

    After the items before it, reading raises what the generator raised; `ClosedError` if the actor
    ends or is restarted; or `TimedOutError` if the time given to `within` has passed.
    """

    __slots__ = ("__weakref__",)

    @native(_core.stream_next)
    def next(self, timeout: float | None = None) -> T_co:
        """Waits up to `timeout` seconds for an item, and raises `StopIteration` at the end.

        After that `TimedOutError` the stream is still open, and no item is lost.
        """

    def close(self) -> None:
        """Drops the unread items, and has the actor close the generator, without waiting for that.

        Any thread may call it. A loop over the stream then ends.
        """
        self._reader.close()

    def __iter__(self) -> Iterator[T_co]:
        return _Loop(self._reader, self._owner)

    def __aiter__(self) -> AsyncIterator[T_co]:
        return _Loop(self._reader, self._owner)

    def __reduce__(self) -> NoReturn:
        raise TypeMismatchError(
            "a stream cannot be sent: pass its items on with `yield from`, or send the ref"
        )
