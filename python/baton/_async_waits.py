"""How coroutines wait: the core makes a descriptor readable, for which it needs no GIL."""

from __future__ import annotations

import contextlib
import functools
import itertools
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from baton import _core
from baton._errors import ClosedError, TimedOutError, WouldBlockError

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

# The token of every wait that ends by looking again. A descriptor's is below it, a future's above.
_ANY_CHANGE = 0

# Seconds. A timeout of zero would also have a full mailbox refuse the message.
_LEAST_TIMEOUT = 1e-6
# A send looks for room in the pool after pauses that grow between these. It cannot be notified: an
# attempt that fails frees the snapshots that it has made, and so would wake itself.
_SHORTEST_PAUSE = 0.001
_LONGEST_PAUSE = 0.02


class _LoopWaits:
    """The waits of one event loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.native = _core.ReadyFd()
        self.tokens = itertools.count(_ANY_CHANGE + 1)
        self.waiters: dict[int, dict[asyncio.Future[None], None]] = {}
        loop.add_reader(self.native.fileno(), self._wake_posted)

    def _wake_posted(self) -> None:
        for token in self.native.take():
            self.wake(token)

    def wake(self, token: int) -> None:
        for waiter in self.waiters.get(token, ()):
            if not waiter.done():
                waiter.set_result(None)

    def fail(self, error: ClosedError) -> None:
        for waiters in self.waiters.values():
            for waiter in waiters:
                if not waiter.done():
                    waiter.set_exception(error)

    async def woken(self, token: int) -> None:
        waiter = _running_loop().create_future()
        waiters = self.waiters.setdefault(token, {})
        waiters[waiter] = None
        try:
            await waiter
        finally:
            del waiters[waiter]
            if not waiters:
                del self.waiters[token]


_waits_by_loop: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopWaits]
_waits_by_loop = weakref.WeakKeyDictionary()


def _running_loop() -> asyncio.AbstractEventLoop:
    import asyncio  # It takes longer to import than all of Baton.

    return asyncio.get_running_loop()


def _loop_waits() -> _LoopWaits:
    loop = _running_loop()
    return _waits_by_loop.get(loop) or _waits_by_loop.setdefault(loop, _LoopWaits(loop))


@contextlib.contextmanager
def listed_wait() -> Iterator[_core.Wait]:
    """Tells the node of a wait that the core does not see, so that it can tell when that hangs."""
    wait = _core.Wait()
    try:
        yield wait
    finally:
        wait.end()


def let_waits_be_cut(loop: asyncio.AbstractEventLoop) -> None:
    """For an actor's loop: while it awaits only Baton, it sleeps where a wind-down can see it."""
    selector = getattr(loop, "_selector", None)
    if not hasattr(selector, "fileno"):
        return
    assert selector is not None
    select = selector.select

    def awaits_only(waits: _LoopWaits) -> bool:
        # The loop has a descriptor of its own, beside `waits.native` and those of channels.
        known = 2 + sum(token < _ANY_CHANGE for token in waits.waiters)
        known_of_loop = vars(_running_loop())
        has_threads = known_of_loop.get("_default_executor") or "has_own_threads" in known_of_loop
        return bool(waits.waiters) and len(selector.get_map()) == known and not has_threads

    def select_visibly(timeout: float | None = None) -> object:
        waits = _waits_by_loop.get(_running_loop())
        if timeout is not None or not (waits and awaits_only(waits) and _core.in_actor()):
            return select(timeout)
        try:
            _core.sleep_until_readable(selector.fileno(), None)
        except ClosedError as error:
            waits.fail(error)
        return select(0)

    selector.select = select_visibly


async def until_ready(slot: _core.Slot) -> None:
    if not slot.is_ready():
        waits = _loop_waits()
        token = next(waits.tokens)
        slot.post_when_ready(waits.native, token)
        if not _core.in_actor():
            await waits.woken(token)
            return
        with listed_wait() as wait:
            wait.for_reply(slot)
            await waits.woken(token)


async def until_readable(fd: int) -> None:
    loop, waits, token = _running_loop(), _loop_waits(), -1 - fd
    if token not in waits.waiters:
        loop.add_reader(fd, waits.wake, token)
    try:
        await waits.woken(token)
    finally:
        if token not in waits.waiters:
            loop.remove_reader(fd)


async def until_done(
    attempt: Callable[[], T], wake_on_change: Callable[[_core.ReadyFd], None]
) -> T:
    """Calls `attempt` after each change, until it does not raise `WouldBlockError`."""
    waits = None
    while True:
        try:
            return attempt()
        except WouldBlockError:
            pass
        # A change before `wake_on_change` wakes nothing, so look once more before waiting.
        if waits is None:
            waits = _loop_waits()
        else:
            await waits.woken(_ANY_CHANGE)
        wake_on_change(waits.native)


async def until_pool_has_room(
    attempt: Callable[[float, float | None], T], timeout: float | None
) -> T:
    """Calls `attempt` until its snapshots fit, with how long they may wait and the time left."""
    import asyncio

    begun, left, pause = time.monotonic(), timeout, _SHORTEST_PAUSE
    try:
        return attempt(_LEAST_TIMEOUT if left is None else min(left, _LEAST_TIMEOUT), left)
    except TimedOutError:
        if left is not None and left <= _LEAST_TIMEOUT:
            raise
    with listed_wait() as wait:
        while True:
            await asyncio.sleep(pause if left is None else min(pause, left))
            pause = min(2 * pause, _LONGEST_PAUSE)
            if timeout is not None:
                left = max(timeout - (time.monotonic() - begun), _LEAST_TIMEOUT)
            is_last = left is not None and left <= _LEAST_TIMEOUT
            try:
                result: T = wait.retry(functools.partial(attempt, _LEAST_TIMEOUT, left), is_last)
            except TimedOutError:
                if is_last:
                    raise
            else:
                return result


async def until_encoded(
    to: _core.StrongRef, form: int, name: str, content: object, timeout: float | None
) -> tuple[_core.Outgoing, float | None]:
    """The message, once the pool has room for its snapshots, and what is left of `timeout`."""
    return await until_pool_has_room(
        lambda for_pool, left: (_core.Outgoing(to, form, name, content, for_pool), left), timeout
    )


async def until_sent(outgoing: _core.Outgoing) -> None:
    def offer() -> None:
        if not outgoing.offer():
            raise WouldBlockError

    if outgoing.offer():
        return
    with listed_wait() as wait:
        if _core.in_actor():
            wait.for_room(outgoing)
        await until_done(offer, outgoing.wake_on_room)


def in_daemon_thread(
    call: Callable[[], T], loop: asyncio.AbstractEventLoop | None = None
) -> asyncio.Future[T]:
    """For what wakes no `ReadyFd`. Its thread, unlike an executor's, does not hold up an exit."""
    import asyncio
    import concurrent.futures

    def run(outcome: concurrent.futures.Future[T]) -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    threading.Thread(target=run, args=(outcome,), daemon=True).start()
    return asyncio.wrap_future(outcome, loop=loop)
