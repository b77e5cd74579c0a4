"""The channels that have many receivers: a watch and a broadcast."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from baton import _core
from baton._arguments import count_of, deadline_after
from baton._async_waits import until_done
from baton._channels import AnySender, Stream
from baton._errors import LaggedError, TimedOutError, WouldBlockError
from baton._future import Future
from baton._references import Reference

T = TypeVar("T")


class WatchReceiver(Reference[_core.Cursor], Generic[T], wraps=(_core.Cursor, "watch")):
    """Observes a `watch`. Give each thread a `copy.copy`, which has seen what this has."""

    __slots__ = ()

    def get(self, timeout: float | None = None) -> T:
        """The latest value that has reached this process, which is now seen.

        It succeeds after the close too. Only a receiver that has just arrived has to wait.
        """
        return self._handle.latest(timeout)  # type: ignore[no-any-return]

    def has_changed(self) -> bool:
        """Whether there is a value that this has not seen. `ClosedError` if there never will be."""
        return self._handle.has_changed()

    def changed(self, timeout: float | None = None) -> None:
        """Waits for such a value, and marks it seen. Raises `ClosedError` or `TimedOutError`."""
        self._handle.await_change(timeout)

    async def changed_async(self) -> None:
        """As `changed`, for a coroutine."""
        await until_done(self._try_changed, self._handle)

    def wait_for(self, predicate: Callable[[T], object], timeout: float | None = None) -> T:
        """The first value that `predicate` accepts, from the current one on. Fails as `changed`."""
        deadline = deadline_after(timeout)
        value = self.get(timeout)
        while not predicate(value):
            if (left := deadline - time.monotonic()) <= 0:
                raise TimedOutError("timed out waiting for a value")
            self.changed(left)
            value = self.get()
        return value

    def _try_changed(self) -> None:
        if not self.has_changed():
            raise WouldBlockError
        self.changed()

    def __copy__(self) -> WatchReceiver[T]:
        return WatchReceiver(self._handle.clone())


class WatchSender(AnySender[T], wraps=(_core.StrongRef, "watch")):
    """Replaces the value of a `watch`, and never waits for a receiver."""

    __slots__ = ()

    def subscribe(self) -> Future[WatchReceiver[T]]:
        """A receiver that has seen the current value. `ClosedError` if every receiver is gone."""
        return _core.subscribe(self._handle)


class BroadcastReceiver(Reference[_core.Cursor], Stream[T], wraps=(_core.Cursor, "broadcast")):
    """Gets every item of a `broadcast`. Give each thread a `copy.copy`, which goes on from here."""

    __slots__ = ()

    def _step(self, timeout: float | None, waits: bool) -> T:
        missed, item = self._handle.step(timeout, waits)
        if missed:
            raise LaggedError(missed)
        return item  # type: ignore[no-any-return]

    def recv(self, timeout: float | None = None) -> T:
        """As `Receiver.recv`, and raises `LaggedError` once for each run of items it has missed."""
        return self._step(timeout, True)

    def try_recv(self) -> T:
        """As `recv`, but raises `WouldBlockError` rather than wait."""
        return self._step(None, False)

    async def recv_async(self) -> T:
        """As `recv`, for a coroutine. If it is cancelled, no item is lost."""
        return await until_done(self.try_recv, self._handle)

    def resubscribe(self) -> BroadcastReceiver[T]:
        """A receiver that starts after the last item to have reached this process."""
        return BroadcastReceiver(self._handle.at_end())

    def __copy__(self) -> BroadcastReceiver[T]:
        return BroadcastReceiver(self._handle.clone())


class BroadcastSender(AnySender[T], wraps=(_core.StrongRef, "broadcast")):
    """Sends to every receiver of a `broadcast`, and never waits for one."""

    __slots__ = ()

    def subscribe(self) -> Future[BroadcastReceiver[T]]:
        """A receiver of what is sent from now on. `ClosedError` if every receiver is gone."""
        return _core.subscribe(self._handle)


def watch(initial: T) -> tuple[WatchSender[T], WatchReceiver[T]]:
    """One value that senders replace and receivers observe. The receiver has seen `initial`."""
    return _core.open_watch(initial)


def broadcast(capacity: int) -> tuple[BroadcastSender[Any], BroadcastReceiver[Any]]:
    """A channel whose receivers each get every item. The last `capacity` items are kept."""
    return _core.open_broadcast(count_of("capacity", capacity))
