"""A reply that has been asked for, and the duty to give one."""

from __future__ import annotations

import pickle
from collections.abc import Generator
from typing import Any, Generic, NoReturn, TypeVar, cast

from baton import _by_value, _core
from baton._async_waits import until_ready
from baton._errors import RemoteTraceback, TypeMismatchError, from_native, to_native
from baton._native import native

T = TypeVar("T")


# A failure as it travels: the kind of error, its text, and the exception's pickle if it has one.
Failure = tuple[int, str, bytes | None]


def rebuild(failure: Failure) -> BaseException:
    kind, text, pickled = failure
    if pickled is not None:
        try:
            exception: BaseException = pickle.loads(pickled)
            exception.__cause__ = RemoteTraceback(text)
            if text.startswith("rank "):  # From `ask_all`.
                notes = [*getattr(exception, "__notes__", ()), text.partition(":")[0]]
                vars(exception)["__notes__"] = notes
        except Exception:
            return from_native(kind, text)
        return exception
    return from_native(kind, text)


def describe(exception: BaseException) -> Failure:
    try:
        pickled = _by_value.dumps(exception)
    except Exception:
        pickled = None
    return *to_native(exception), pickled


class Future(_core.Slot, Generic[T]):
    """A reply that has been asked for: `get` it, or `await` it. Any thread may do either.

    Dropping it discards the reply, but a failure that nobody reads is logged. A method that returns
    one answers its own request with whatever the future comes to hold, which is then no longer here
    to get, and passes its deadline and its cancellation on to it.

    Cancelling a task that awaits it cancels the ask too, unless `asyncio.shield` is between them.
    """

    __slots__ = ()

    @native(_core.future_get)
    def get(self, timeout: float | None = None) -> T:
        """Waits up to `timeout` seconds for the reply, and may be called again.

        Raises what the actor raised, with the actor's traceback as its cause; `ClosedError`, naming
        the actor and why, if the actor ends first; `CancelledError` after `cancel`; or
        `TimedOutError`, which leaves the ask as it is.
        """

    @native(_core.future_is_ready)
    def is_ready(self) -> bool:
        """Whether `get` would return at once."""

    @native(_core.future_cancel)
    def cancel(self) -> bool:
        """Withdraws the ask, and fails the future at once with `baton.CancelledError`.

        An ask that has not begun is never run, and a method that has begun is told that it may
        stop. Gives False, and does nothing, if the future is ready already.
        """

    def as_argument(self) -> T:
        """The same future, which a type checker takes for its reply: for a `TypedRef`'s calls."""
        return cast(T, self)

    def __reduce__(self) -> NoReturn:
        raise TypeMismatchError(
            "a future cannot be sent inside a container or an object, or as a channel's item: pass "
            "it as an argument of its own, or send what `get` gives"
        )

    def __await__(self) -> Generator[Any, None, T]:
        try:
            yield from until_ready(self).__await__()
        except BaseException as error:
            import asyncio  # A coroutine has awaited, so this costs nothing.

            _core.give_up(self)
            if isinstance(error, asyncio.CancelledError):
                self.cancel()
            raise
        return self.get()


class Promise:
    """The duty to answer one request later, from any thread: see `Context.defer`.

    Only the first call counts. Dropping it unanswered fails the asker with `ClosedError`.
    """

    __slots__ = ("_request",)

    def __init__(self, request: _core.Request, /) -> None:
        self._request = request

    def reply(self, value: object = None) -> None:
        """Raises, and leaves the request open, if `value` cannot be sent."""
        self._request.answer(value)

    def fail(self, exception: BaseException) -> None:
        """Has the asker's `get` raise `exception`."""
        if not isinstance(exception, BaseException):
            raise TypeMismatchError(f"expected an exception, found {exception!r}")
        self._request.fail(describe(exception))

    def is_asker_gone(self) -> bool:
        """Whether the asker's process is known to have ended, so that the work may be skipped."""
        return self._request.is_asker_gone()

    def is_cancelled(self) -> bool:
        """Whether the asker has cancelled its future, so that the work may be skipped."""
        return self._request.is_cancelled()
