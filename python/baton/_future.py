"""A reply that has been asked for, and the duty to give one."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Generator
from typing import Any, Generic, NoReturn, TypeVar

from baton import _by_value, _core
from baton._async_waits import until_ready
from baton._errors import RemoteTraceback, TypeMismatchError, from_native, to_native

T = TypeVar("T")


def _rebuild(kind: int, text: str, pickled: bytes | None) -> BaseException:
    if pickled is not None:
        try:
            exception: BaseException = pickle.loads(pickled)
            exception.__cause__ = RemoteTraceback(text)
        except Exception:
            return from_native(kind, text)
        return exception
    return from_native(kind, text)


def fail(request: _core.Request, exception: BaseException) -> None:
    try:
        pickled = _by_value.dumps(exception)
    except Exception:
        pickled = None
    request.fail(*to_native(exception), pickled)


def answer(request: _core.Request, reply: object) -> None:
    """Replies, with what a future comes to hold if `reply` is one."""
    if not isinstance(reply, Future):
        request.reply(reply)
    elif reply._outcome is None:
        request.forward(reply._slot)
    elif reply._outcome[0]:
        request.reply(reply._outcome[1])
    else:
        request.fail(*reply._outcome[1])


class Future(Generic[T]):
    """A reply that has been asked for: `get` it, or `await` it. Any thread may do either.

    Dropping it discards the reply, but a failure that nobody reads is logged. A method that returns
    one answers its own request with whatever the future comes to hold, which is then no longer here
    to get, and passes its deadline on to it.
    """

    __slots__ = ("_lock", "_outcome", "_ready_fd", "_slot")

    def __init__(self, slot: _core.Slot, /) -> None:
        self._slot = slot
        self._ready_fd: _core.ReadyFd | None = None  # The last that `wait` has had it post to.
        self._lock = threading.Lock()
        self._outcome: tuple[bool, Any] | None = None

    def get(self, timeout: float | None = None) -> T:
        """Waits up to `timeout` seconds for the reply, and may be called again.

        Raises what the actor raised, with the actor's traceback as its cause; `ClosedError`, naming
        the actor and why, if the actor ends first; or `TimedOutError`.
        """
        if self._outcome is None:
            self._slot.wait(timeout)
            with self._lock:
                if self._outcome is None:
                    try:
                        self._outcome = self._slot.take()
                    except BaseException as error:
                        self._outcome = False, (*to_native(error), None)
                        raise
        succeeded, content = self._outcome
        if succeeded:
            return content  # type: ignore[no-any-return]
        # A new one each time: one that was kept would keep the caller's frames in a cycle.
        raise _rebuild(*content)

    def is_ready(self) -> bool:
        """Whether `get` would return at once."""
        return self._slot.is_ready()

    def __reduce__(self) -> NoReturn:
        raise TypeMismatchError(
            "a future cannot be sent: send what `get` gives, or the ref for the other side to ask"
        )

    def __await__(self) -> Generator[Any, None, T]:
        try:
            yield from until_ready(self._slot).__await__()
        except BaseException:
            self._slot.give_up()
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
        answer(self._request, value)

    def fail(self, exception: BaseException) -> None:
        """Has the asker's `get` raise `exception`."""
        if not isinstance(exception, BaseException):
            raise TypeMismatchError(f"expected an exception, found {exception!r}")
        fail(self._request, exception)

    def is_asker_gone(self) -> bool:
        """Whether the asker's process is known to have ended, so that the work may be skipped."""
        return self._request.is_asker_gone()
