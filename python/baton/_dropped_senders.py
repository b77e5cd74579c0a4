"""Cuts off the streams of senders that an actor drops where the core would not know why."""

from __future__ import annotations

import copy
import gc
import traceback
import weakref
from typing import Any

from baton import _channels, _core
from baton._children.reachable import handles_in
from baton._errors import ClosedError

_MOST_OBJECTS = 1000


class DroppedSenders:
    """Those that an asked method drops by raising.

    Make it while `error` is handled, and call `cut_off` once that and `arguments` are gone.
    """

    def __init__(self, error: Exception, arguments: list[object]) -> None:
        if isinstance(error, ClosedError):
            _core.note_closed_error(ascii(str(error)))  # An end may have given the method up.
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


class SendersInCycles:
    """Make it on an actor's thread, and drop it after all else that the actor has.

    A later collection would drop them as if their streams had finished, however the actor ended.
    """

    def __init__(self) -> None:
        self._senders = weakref.WeakValueDictionary[int, _channels.AnySender[Any]]()
        _channels.this_thread.senders = self._senders

    def __del__(self) -> None:
        if not all(each._is_closed_here() for each in self._senders.values()):
            gc.collect()
