"""Queues from many senders to one receiver, in any threads and processes."""

from __future__ import annotations

import contextlib
import logging
import threading
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, MutableMapping
from importlib import import_module
from typing import Any, Generic, Literal, TypeVar

from baton import _core
from baton._arguments import count_of, number_of
from baton._async_waits import until_encoded, until_received, until_sent
from baton._children import pickles
from baton._errors import ClosedError, CutOffError, WouldBlockError, summary_of
from baton._native import native
from baton._references import ITEM, Closing, Reference
from baton._wait_lines import BLOCKED

T = TypeVar("T")
S = TypeVar("S", bound="AnySender[Any]")

Overflow = Literal["wait", "refuse", "drop_oldest"]

has_had_senders = False


class _ThisThread(threading.local):
    # On an actor's thread, the senders that have come into being there, by `id`.
    senders: MutableMapping[int, AnySender[Any]] | None = None


this_thread = _ThisThread()


def _is_way_to_finish(error: BaseException) -> bool:
    """Whether a loop that has done all its work may end with `error`."""
    if isinstance(error, SystemExit):
        return not error.code
    if isinstance(error, ClosedError):
        return not (isinstance(error, CutOffError) or _core.is_of_cut_wait(ascii(str(error))))
    return isinstance(error, (GeneratorExit, StopIteration, StopAsyncIteration))


def failure_of(error: BaseException) -> str:
    """What a stream that `error` cuts off says of it. Empty if it cuts none."""
    return "" if _is_way_to_finish(error) else f"raised {summary_of(error)}"


def _note_first_sender() -> None:
    """A program that has no channel pays nothing for them."""
    global has_had_senders
    has_had_senders = True
    import_module("baton._children.submissions").adapt()


class AnySender(Reference[_core.StrongRef], Closing, Generic[T]):
    """The sender of any kind of channel. The channel closes when no process has one.

    One that is sent stays good here too, so `close` it, or use `with`, when it has served.
    """

    __slots__ = ()

    def __init__(self, handle: _core.StrongRef, /) -> None:
        self._handle = handle
        if not has_had_senders:
            _note_first_sender()
        if (senders := this_thread.senders) is not None:
            senders[id(self)] = self

    @native(_core.sender_send)
    def send(self, item: T, timeout: float | None = None) -> None:
        """Waits up to `timeout` seconds for room. Raises `ClosedError` if no receiver is left."""

    @native(_core.sender_try_send)
    def try_send(self, item: T) -> None:
        """As `send`, but raises `FullError` rather than wait."""

    async def send_async(self, item: T) -> None:
        """As `send`, for a coroutine. If it is cancelled, nothing was sent."""
        outgoing, _ = await until_encoded(self._handle, ITEM, "", item, None)
        with outgoing:
            if not outgoing.offer():
                await until_sent(outgoing)
        self._after_send()

    def is_closed(self) -> bool:
        """Whether `send` is known to fail. Word from another process takes a moment."""
        return _core.is_closed(self._handle)

    def wait_closed(self, timeout: float | None = None) -> None:
        """Waits until `is_closed`, or raises `TimedOutError`."""
        _core.await_close(self._handle, timeout)

    def close(self) -> None:
        """Gives up this sender, as dropping it would. Its copies stay open."""
        self._handle.release()
        pickles.withdraw(self)

    def __exit__(self, *exception: object) -> None:
        """Closes it. An exception that leaves the block cuts the stream off."""
        error = exception[1] if len(exception) > 1 else None
        if not (isinstance(error, BaseException) and self._cut_off_by(error)):
            _core.leave_sender(self._handle, "")
        self.close()

    def _cut_off_by(self, error: BaseException) -> bool:
        """False if `error` is a way to finish. It does nothing to a sender that is closed."""
        if what_happened := failure_of(error):
            _core.leave_sender(self._handle, what_happened)
        return bool(what_happened)

    def _is_closed_here(self) -> bool:
        return self._handle.is_released()

    def _in_transit(self, holder: str) -> list[_core.SenderInTransit]:
        try:
            return [_core.SenderInTransit(self._handle, holder)]
        except ClosedError:
            text = (
                "this sender has been closed, or used up, before it was pickled. If it is closed "
                "once it has been handed to a pool or a queue, hand over copy.copy(sender)"
            )
            if threading.current_thread() is not threading.main_thread():
                logging.getLogger("baton").error(text)  # A feeder's error may go unread.
            raise ClosedError(text) from None

    def _hold(self, holder: str) -> list[_core.SenderInTransit]:
        """While that lives, the sender can be pickled though it has been closed."""
        with contextlib.suppress(ClosedError):
            hold = _core.SenderInTransit(self._handle, holder)
            hold.keep_sendable(self._handle)
            return [hold]
        return []

    def _after_send(self) -> None:
        pass

    def __copy__(self: S) -> S:
        return type(self)(self._handle.clone())


class Sender(AnySender[T], wraps=(_core.StrongRef, "channel")):
    """The sender of a `channel`. Any thread may use it."""

    __slots__ = ()


class OneshotSender(AnySender[T], wraps=(_core.StrongRef, "oneshot")):
    """The sender of a `oneshot`, which a send that succeeds uses up."""

    __slots__ = ()

    def _after_send(self) -> None:
        self.close()


def _is_finish(error: ClosedError) -> bool:
    """Not if the stream is cut off, or the receiver is out of reach, which only words tell."""
    is_anothers = "taken this receiver over" in str(error) or "inherited receiver" in str(error)
    return not is_anothers and not isinstance(error, CutOffError)


class Stream(ABC, Generic[T]):
    """Iteration, for a receiver. It ends when the stream has finished, or raises `CutOffError`."""

    __slots__ = ()

    @abstractmethod
    def recv(self, timeout: float | None = None) -> T: ...

    @abstractmethod
    def try_recv(self) -> T: ...

    @abstractmethod
    async def recv_async(self) -> T: ...

    def __iter__(self) -> Iterator[T]:
        return self

    def __next__(self) -> T:
        try:
            return self.recv()
        except ClosedError as error:
            if _is_finish(error):
                with contextlib.suppress(WouldBlockError):
                    return self._next_or(StopIteration)
            raise

    def __aiter__(self) -> AsyncIterator[T]:
        return self

    async def __anext__(self) -> T:
        try:
            return await self.recv_async()
        except ClosedError as error:
            if _is_finish(error):
                with contextlib.suppress(WouldBlockError):
                    return self._next_or(StopAsyncIteration)
            raise

    def _next_or(self, end: type[Exception]) -> T:
        """Asks the channel itself: a wait that an actor's end cuts short raises as a close does."""
        try:
            return self.try_recv()
        except ClosedError as error:
            if _is_finish(error):
                raise end from None
            raise


class Receiver(Reference[_core.Reading], Closing, Stream[T], wraps=(_core.Reading, "channel")):
    """The receiver of a `channel`. Threads may share it: each item then goes to one of them.

    It can be sent, and the first process to use it there takes it over. Dropping it closes the
    channel and drops what is queued.
    """

    __slots__ = ("_postponed",)

    def __init__(self, handle: _core.Reading, /) -> None:
        super().__init__(handle)
        # Why `recv_many` could not read an item, when it already had others to give.
        self._postponed: list[Exception] = []

    def _raise_postponed(self) -> None:
        try:
            failure = self._postponed.pop(0)
        except IndexError:  # Another thread has been told.
            return
        try:
            raise failure
        finally:
            del failure  # Its traceback holds this frame, and so the receiver.

    @native(_core.receiver_recv_or)
    def _recv_or(self, if_empty: Any) -> T:
        """As `try_recv`, but gives `if_empty` in the place of a `WouldBlockError`."""

    @native(_core.receiver_recv)
    def recv(self, timeout: float | None = None) -> T:
        """Waits up to `timeout` seconds for an item, or raises `TimedOutError`.

        Raises `ClosedError` once every sender is gone and all that they sent has been received:
        a `CutOffError` if one of them was lost.
        """

    @native(_core.receiver_try_recv)
    def try_recv(self) -> T:
        """As `recv`, but raises `WouldBlockError` if the channel is empty and still open."""

    def recv_many(self, limit: int, timeout: float | None = None) -> list[T]:
        """Waits as `recv` does for one item, and gives it and those behind it, `limit` at most.

        An item that cannot be read ends the batch, and the next call raises its error.
        """
        items = [self.recv(timeout)] if count_of("limit", limit, 64) else []
        try:
            while len(items) < limit and (item := self._recv_or(BLOCKED)) is not BLOCKED:
                items.append(item)
        except ClosedError:
            pass
        except Exception as error:
            self._postponed.append(error.with_traceback(None))
        return items

    async def recv_async(self) -> T:
        """As `recv`, for a coroutine. If it is cancelled, no item is lost."""
        if (item := self._recv_or(BLOCKED)) is not BLOCKED:
            return item
        return await until_received(self._recv_or, self._handle)

    def close(self) -> None:
        """Makes later sends fail, as the end of a `with` block does. What is queued stays."""
        self._handle.close()

    def fileno(self) -> int:
        """A descriptor for `select`, readable while there is an item or the close to report."""
        return self._handle.fileno()


class OneshotReceiver(Receiver[T], wraps=(_core.Reading, "oneshot")):
    """The receiver of a `oneshot`. It is closed once it has given its item."""

    __slots__ = ()


def channel(capacity: int, *, overflow: Overflow = "wait") -> tuple[Sender[Any], Receiver[Any]]:
    """A queue that holds `capacity` items from each sending process.

    When it is full a sender waits, is refused with `FullError`, or displaces the oldest item.

    >>> sender, receiver = baton.channel(16)
    >>> sender.send("step")
    >>> sender.close()
    >>> list(receiver)  # Until no sender is left.
    ['step']
    """
    return _core.open_channel(
        count_of("capacity", capacity), number_of("overflow", overflow, Overflow)
    )


def oneshot() -> tuple[OneshotSender[Any], OneshotReceiver[Any]]:
    """A channel for one item."""
    return _core.open_oneshot()
