"""Pickles that travel by other means than Baton's, and the shared things that they name."""

from __future__ import annotations

from multiprocessing import reduction
from typing import Any

from baton import _core
from baton._arrays.pickling import take_apart
from baton._children import unloaded


def pack(obj: object) -> tuple[bytes, list[object]]:
    """A pickle, and the arrays and refs that it leaves out. Tensors become shared."""
    try:
        return take_apart(obj, share_torch=True)
    finally:
        _core.end_view_search()


def _reduce_native(obj: _core.Inheritable) -> tuple[Any, ...]:
    broker = obj.ticket if isinstance(obj, _core.QueueEnd) else None
    return _rebuild_native, (broker, unloaded.watch(_core.Inheritable.lend([obj])))


def _rebuild_native(broker: _core.Ticket | None, ticket: _core.Ticket) -> _core.Inheritable:
    obj = _core.Region() if broker is None else _core.QueueEnd(broker)
    _core.Inheritable.adopt([obj], ticket)
    return obj


reduction.register(_core.Region, _reduce_native)
reduction.register(_core.QueueEnd, _reduce_native)
