"""Cuts off the streams of the senders that an asked method drops by raising."""

from __future__ import annotations

import copy
import traceback
import weakref

from baton import _channels, _core
from baton._children.reachable import handles_in

_MOST_OBJECTS = 1000


class DroppedSenders:
    """Make it while `error` is handled, and call `cut_off` once that and `arguments` are gone."""

    def __init__(self, error: Exception, arguments: list[object]) -> None:
        handles = handles_in(arguments, _MOST_OBJECTS, enters_functions=False)
        # The copies keep the streams open meanwhile.
        self._senders = [
            (weakref.ref(each), copy.copy(each))
            for each in handles
            if isinstance(each, _channels.AnySender) and not each._is_closed_here()
        ]
        self._what_happened = _channels.failure_of(error) if self._senders else ""
        if self._what_happened:
            traceback.clear_frames(error.__traceback__)  # They may be in a cycle with it.

    def cut_off(self) -> None:
        """But not those that the actor still has."""
        for original, kept in self._senders:
            if self._what_happened and original() is None:
                _core.leave_sender(kept._handle, self._what_happened)
            kept.close()
