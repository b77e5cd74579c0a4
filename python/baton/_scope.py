"""Which request a task of an actor's event loop works for."""

from __future__ import annotations

from contextvars import ContextVar

from baton import _core


class Listing:
    """One entry in the node's list of waits, for all of a scope's tasks that await the same."""

    def __init__(self) -> None:
        self.wait = _core.Wait()
        self.tasks = 0


Listings = dict[tuple[str, int], Listing]


class Scope:
    """A coroutine that the actor has in hand, with the tasks that it starts.

    Those that outlast it go on in the background, where their waits hold up nobody.

    Attributes:
        call: None for a hook or a callback.
    """

    __slots__ = ("call", "is_over", "listings", "was_cancelled")

    def __init__(self, call: _core.Call | None) -> None:
        self.call = call
        self.is_over = False
        self.was_cancelled = False
        self.listings: Listings = {}

    def end(self) -> None:
        self.was_cancelled = self.call is not None and _core.is_cancelled(self.call)
        self.call, self.is_over = None, True
        for listing in self.listings.values():
            listing.wait.end()


current_scope: ContextVar[Scope | None] = ContextVar("baton_scope", default=None)


def is_cancelled() -> bool:
    """A function under `asyncio.to_thread` outlasts a cancelled method, and has yet to hear."""
    scope = current_scope.get()
    if scope is None:
        return _core.is_cancelled(None)
    call = scope.call
    return scope.was_cancelled if call is None else _core.is_cancelled(call)


def current_call() -> _core.Call | None:
    scope = current_scope.get()
    return None if scope is None else scope.call
