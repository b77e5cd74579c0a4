"""Pickles that travel by other means than Baton's, and the shared things that they name."""

from __future__ import annotations

from multiprocessing import context, reduction, util
from typing import Any

from baton import _core
from baton._arrays.pickling import take_apart


def pack(obj: object) -> tuple[bytes, list[object]]:
    """A pickle, and the arrays and refs that it leaves out. Tensors become shared."""
    try:
        return take_apart(obj, share_torch=True)
    finally:
        _core.end_view_search()


def for_child(ticket: _core.Ticket) -> _core.Ticket:
    """If a process is being started, what it has not collected goes when its `Process` does."""
    if (popen := context.get_spawning_popen()) is not None:
        util.Finalize(popen, _core.discard, (ticket,))
    return ticket


def by_ticket(obj: object) -> tuple[Any, ...]:
    """Reduces what only Baton can send. This process keeps it until the pickle is loaded."""
    return _collect, (for_child(_core.deposit(obj)),)


def _collect(ticket: _core.Ticket) -> Any:
    return _core.collect(ticket)


def _reduce_native(obj: _core.Inheritable) -> tuple[Any, ...]:
    home = obj.ticket if isinstance(obj, _core.QueueEnd) else None
    return _rebuild_native, (home, for_child(_core.Inheritable.lend([obj])))


def _rebuild_native(home: _core.Ticket | None, ticket: _core.Ticket) -> _core.Inheritable:
    obj = _core.Region() if home is None else _core.QueueEnd(home)
    _core.Inheritable.adopt([obj], ticket)
    return obj


reduction.register(_core.Region, _reduce_native)
reduction.register(_core.QueueEnd, _reduce_native)
