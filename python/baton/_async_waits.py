"""How coroutines wait: the core makes a descriptor readable, for which it needs no GIL."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
import weakref
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

from baton import _core
from baton._errors import ClosedError, TimedOutError, WouldBlockError
from baton._scope import Listing, Listings, current_scope
from baton._wait_lines import BLOCKED, Line, Place, PoolLine, next_iteration

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")

# Seconds. A timeout of zero would also have a full mailbox refuse the message.
_LEAST_TIMEOUT = 1e-6


class _LoopWaits:
    """The waits of one event loop.

    Each has a token: the address of what it awaits. An address may be used again, so a task that is
    woken looks whether its wait is over.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.native = _core.ReadyFd()
        self.lines: dict[int, Line] = {}
        self.for_replies: dict[int, dict[asyncio.Future[None], None]] = {}
        self.for_pool: PoolLine | None = None
        self.descriptors: dict[int, set[Line]] = {}  # Those of channels, which the loop watches.
        self.listings: Listings = {}  # Those of the tasks that have no `Scope`.
        self.on_token: dict[int, Callable[[], object]] = {}
        loop.add_reader(self.native.fileno(), self._wake_posted)

    def _wake_posted(self) -> None:
        for token in self.native.take():
            if call := self.on_token.get(token):
                call()
            if line := self.lines.get(token):
                line.note_change()
            for sleep in self.for_replies.get(token, ()):
                if not sleep.done():
                    sleep.set_result(None)

    def is_waiting(self) -> bool:
        return bool(self.lines or self.for_replies)

    def has_foreign_work(self, loop: asyncio.AbstractEventLoop) -> bool:
        """Whether a descriptor or a thread that is not Baton's may wake `loop`."""
        known_of_loop = vars(loop)
        if known_of_loop.get("_default_executor") or "has_own_threads" in known_of_loop:
            return True
        # The loop has a descriptor of its own, beside `native` and those of channels.
        return len(known_of_loop["_selector"].get_map()) != 2 + len(self.descriptors)

    def fail(self, error: ClosedError) -> None:
        for line in self.lines.values():
            line.fail(error)
        for sleeps in self.for_replies.values():
            for sleep in sleeps:
                if not sleep.done():
                    sleep.set_exception(error)

    async def until_ready(self, future: _core.Slot) -> None:
        token = id(future)
        while not _core.is_ready(future):
            self.native.post_when_ready(future, token)
            sleep = _running_loop().create_future()
            sleeps = self.for_replies.setdefault(token, {})
            sleeps[sleep] = None
            try:
                await sleep
            finally:
                del sleeps[sleep]
                if not sleeps:
                    del self.for_replies[token]

    async def in_line(self, token: int, attempt: Callable[[], Any]) -> Any:
        loop = _running_loop()
        if (line := self.lines.get(token)) is None:
            line = self.lines[token] = Line()
        try:
            return await line.serve(loop, attempt, Place())
        finally:
            if not line.places:
                del self.lines[token]
                if line.descriptor is not None:
                    self._stop_watching(loop, line.descriptor, line)

    def watch(self, descriptor: int, line: Line) -> None:
        """Has `line` note a change whenever `descriptor` is readable, until the line is empty."""
        if descriptor not in self.descriptors:
            _running_loop().add_reader(descriptor, self._note_readable, descriptor)
        self.descriptors.setdefault(descriptor, set()).add(line)
        line.descriptor = descriptor

    def _note_readable(self, descriptor: int) -> None:
        for line in self.descriptors[descriptor]:
            line.note_change()

    def _stop_watching(self, loop: asyncio.AbstractEventLoop, descriptor: int, line: Line) -> None:
        self.descriptors[descriptor].remove(line)
        if not self.descriptors[descriptor]:
            del self.descriptors[descriptor]
            loop.remove_reader(descriptor)

    @contextlib.contextmanager
    def listed(self, kind: str, awaited: int) -> Iterator[_core.Wait]:
        key, scope = (kind, awaited), current_scope.get()
        listings = self.listings if scope is None or kind == "pool" else scope.listings
        listing = listings.get(key) or listings.setdefault(key, Listing())
        listing.tasks += 1
        try:
            yield listing.wait
            listing.wait.renew()
        finally:
            listing.tasks -= 1
            if not listing.tasks:
                listings.pop(key).wait.end()


_waits_by_loop: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _LoopWaits]
_waits_by_loop = weakref.WeakKeyDictionary()


def _running_loop() -> asyncio.AbstractEventLoop:
    import asyncio  # It takes longer to import than all of Baton.

    return asyncio.get_running_loop()


def waits_of(loop: asyncio.AbstractEventLoop) -> _LoopWaits:
    return _waits_by_loop.get(loop) or _waits_by_loop.setdefault(loop, _LoopWaits(loop))


def _loop_waits() -> _LoopWaits:
    return waits_of(_running_loop())


def _holds_up_actor() -> bool:
    """Whether the calling task is part of a handler, as one in the background is not."""
    if not _core.in_actor():
        return False
    scope = current_scope.get()
    return not (hasattr(_running_loop(), "runs_in_background") if scope is None else scope.is_over)


def _list(begin: Callable[[T], None], awaited: T) -> None:
    """Calls `begin`, which lists a wait, on behalf of the calling task's request."""
    scope = current_scope.get()
    if scope is None or scope.call is None:
        return begin(awaited)
    _core.set_handling(scope.call.handling)
    try:
        begin(awaited)
    finally:
        _core.set_handling(0)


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
    selector = vars(loop)["_selector"]
    select = selector.select

    def select_visibly(timeout: float | None = None) -> object:
        if timeout is not None:
            return select(timeout)
        waits = _loop_waits()
        if (
            not waits.is_waiting()
            or waits.has_foreign_work(_running_loop())
            or not _core.in_actor()
        ):
            return select(timeout)
        try:
            _core.sleep_until_readable(selector.fileno(), None)
        except ClosedError as error:
            waits.fail(error)
        return select(0)

    selector.select = select_visibly


async def until_ready(future: _core.Slot) -> None:
    if _core.is_ready(future):
        return
    await next_iteration()
    if _core.is_ready(future):
        return
    waits = _loop_waits()
    if not _holds_up_actor():
        await waits.until_ready(future)
        return
    with waits.listed("reply", _core.awaited_by(future)) as wait:
        _list(wait.for_reply, future)
        await waits.until_ready(future)


def until_received(attempt: Callable[[Any], T], reading: _core.Reading) -> Awaitable[T]:
    """Calls `attempt(BLOCKED)` when the channel may have an item, until it gives something else."""
    waits, token = _loop_waits(), id(reading)

    def attempt_or_watch() -> T:
        item = attempt(BLOCKED)
        if item is BLOCKED and (line := waits.lines[token]).descriptor is None:
            waits.watch(reading.fileno(), line)
        return item

    return waits.in_line(token, attempt_or_watch)


async def until_done(attempt: Callable[[], T], cursor: _core.Cursor) -> T:
    """Calls `attempt` after a change to the channel, until it does not raise `WouldBlockError`."""

    def attempt_or_watch() -> T:
        # In this order, since a change before `wake_on_change` wakes nothing.
        cursor.wake_on_change(waits.native, id(cursor))
        try:
            return attempt()
        except WouldBlockError:
            return cast(T, BLOCKED)

    try:
        return attempt()
    except WouldBlockError:
        waits = _loop_waits()
    return cast(T, await waits.in_line(id(cursor), attempt_or_watch))


def _patience_for_pool(timeout: float | None) -> float:
    return _LEAST_TIMEOUT if timeout is None else min(timeout, _LEAST_TIMEOUT)


async def until_pool_has_room(
    attempt: Callable[[float, float | None], T], timeout: float | None
) -> T:
    """Calls `attempt` until its snapshots fit, with how long they may wait and the time left."""
    begun = time.monotonic()
    try:
        return attempt(_patience_for_pool(timeout), timeout)
    except TimedOutError:
        if timeout is not None and timeout <= _LEAST_TIMEOUT:
            raise
    loop, waits, place = _running_loop(), _loop_waits(), Place()
    line = waits.for_pool = waits.for_pool or PoolLine(loop)

    def retry() -> Any:
        left = None if timeout is None else max(timeout - time.monotonic() + begun, _LEAST_TIMEOUT)
        is_last = place.is_overdue or (left is not None and left <= _LEAST_TIMEOUT)
        try:
            return wait.retry(lambda: attempt(_LEAST_TIMEOUT, left), is_last)
        except TimedOutError:
            if is_last:
                raise
            return BLOCKED

    timer = None if timeout is None else loop.call_later(timeout, place.note_overdue)
    try:
        with waits.listed("pool", 0) as wait:
            return cast(T, await line.serve(loop, retry, place))
    finally:
        if timer is not None:
            timer.cancel()
        if not line.places:
            line.close()
            waits.for_pool = None


async def until_encoded(
    to: _core.StrongRef, form: int, name: str, content: object, timeout: float | None
) -> tuple[_core.Outgoing, float | None]:
    """The message, once the pool has room for its snapshots, and what is left of `timeout`."""
    try:
        return _core.Outgoing(to, form, name, content, _patience_for_pool(timeout)), timeout
    except TimedOutError:
        pass
    return await until_pool_has_room(functools.partial(_encode, to, form, name, content), timeout)


def _encode(
    to: _core.StrongRef, form: int, name: str, content: object, patience: float, left: float | None
) -> tuple[_core.Outgoing, float | None]:
    return _core.Outgoing(to, form, name, content, patience), left


async def until_sent(outgoing: _core.Outgoing) -> None:
    """For a message whose first offer has found no room."""
    waits, token = _loop_waits(), outgoing.target_address()

    def offer() -> object:
        if outgoing.offer():
            return None
        outgoing.wake_on_room(waits.native, token)
        return None if outgoing.offer() else BLOCKED  # Room before that has woken nothing.

    if not _holds_up_actor():
        await waits.in_line(token, offer)
        return
    with waits.listed("room", token) as wait:
        _list(wait.for_room, outgoing)
        await waits.in_line(token, offer)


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
            except StopIteration as error:  # An asyncio future cannot hold one.
                failure = RuntimeError(f"the call raised {type(error).__name__}")
                failure.__cause__ = error
                outcome.set_exception(failure)
            except BaseException as error:
                outcome.set_exception(error)

    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    threading.Thread(target=run, args=(outcome,), daemon=True).start()
    return asyncio.wrap_future(outcome, loop=loop)
