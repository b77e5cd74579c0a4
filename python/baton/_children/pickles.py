"""Pickles of what only Baton can send. Each holds tickets, for which its loader asks this process.

One ticket is the pickle's own, and is good for one load even if the object has been dropped here.
The other is the object's, and is good for any number while it has not.
"""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import Any

from baton import _core
from baton._children import workers
from baton._errors import ClosedError

HOLDER = "a pickle that is yet to be loaded, such as that of a pool's queued task"

# By the id of each object that has been pickled, its ticket for each state in which it was.
_standing: dict[int, dict[Hashable, _core.Ticket]] = {}
os.register_at_fork(after_in_child=_standing.clear)


def _standing_ticket(obj: object, state: Hashable) -> _core.Ticket:
    fresh: dict[Hashable, _core.Ticket] = {}
    tickets = _standing.setdefault(id(obj), fresh)
    if tickets is fresh:
        weakref.finalize(obj, _drop, id(obj)).atexit = False
    if state in tickets and not _core.is_deposited(tickets[state]):  # Its node has shut down.
        tickets.pop(state, None)
    if state not in tickets:
        made = _core.deposit(obj, True)
        if tickets.setdefault(state, made) is not made:  # Another thread was faster.
            _core.discard(made)
    return tickets[state]


def _drop(key: int) -> None:
    for ticket in _standing.pop(key, {}).values():
        _core.discard(ticket)


def withdraw(obj: object) -> None:
    """For an object that has been closed: its pickles keep nothing once they have been loaded."""
    _drop(id(obj))


def by_ticket(
    obj: object, state: Hashable = None, senders: Sequence[_core.SenderInTransit] = ()
) -> tuple[Any, ...]:
    """Reduces `obj`. Its pickles share a ticket while `state`, all that can change, is equal."""
    own = import_module("baton._children.unloaded").watch(_core.deposit(obj), senders)
    return _load_sender if senders else _load, (own, _standing_ticket(obj, state))


def _load_sender(own: _core.Ticket, standing: _core.Ticket) -> Any:
    sender = _load(own, standing)
    workers.note_loaded(sender)
    return sender


def _load(own: _core.Ticket, standing: _core.Ticket) -> Any:
    for ticket in (own, standing):
        with contextlib.suppress(ClosedError):
            return _core.collect(ticket)
    raise ClosedError(
        "this pickle names a shared tensor or a handle that its sender no longer has: the sender "
        "has ended, or has dropped it and the pickle was loaded before or too late. Keep both "
        "until the last load, or use a queue of baton.multiprocessing"
    )
