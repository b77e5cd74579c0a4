"""Tasks of one event loop that wait for something of which each takes a part, such as room.

Waking them all at each change would take quadratic time. So they stand in a line, and are woken
from its head for as long as they succeed. Each makes its own attempt, so one that is cancelled has
taken nothing.
"""

from __future__ import annotations

import itertools
import types
from collections import OrderedDict
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Final

if TYPE_CHECKING:
    import asyncio

# What an attempt gives in the place of a result.
BLOCKED: Final[Any] = object()


@types.coroutine
def next_iteration() -> Generator[None, None, None]:
    """Lets the loop's other tasks run once.

    That often ends a wait, and costs a fraction of being woken through a descriptor.
    """
    yield


class Place:
    """One task's place in a line."""

    __slots__ = ("is_overdue", "sleep")

    def __init__(self) -> None:
        self.sleep: asyncio.Future[None] | None = None
        self.is_overdue = False

    def note_overdue(self) -> None:
        """Has the task make an attempt, though it is not its turn."""
        self.is_overdue = True
        self.wake()

    def wake(self, error: Exception | None = None) -> None:
        sleep = self.sleep
        # A task that a closed loop has left behind leaves its line when it is collected.
        if sleep is not None and not sleep.done() and not sleep.get_loop().is_closed():
            sleep.set_result(None) if error is None else sleep.set_exception(error)


class Line:
    """For tasks that all wait for the same: when one is blocked, so are those behind it."""

    def __init__(self) -> None:
        self.places: OrderedDict[Place, None] = OrderedDict()
        self.descriptor: int | None = None  # The one that the loop watches for it, if any.
        self._woken: set[Place] = set()
        self._is_open = True  # No attempt has been blocked since the last change.
        self._served = 0  # Since the last that was blocked.
        self._served_before = 0  # Between the last two that were blocked.

    def note_change(self) -> None:
        self._is_open = True
        self._wake_next()

    def fail(self, error: Exception) -> None:
        for place in self.places:
            place.wake(error)

    async def serve(
        self, loop: asyncio.AbstractEventLoop, attempt: Callable[[], Any], place: Place
    ) -> Any:
        """Calls `attempt` in each turn, until it is not `BLOCKED`.

        An attempt that is blocked must have made sure of a `note_change`.
        """
        has_turn = not self.places and self._is_open
        self.places[place] = None
        try:
            if has_turn:
                self._woken.add(place)
                await next_iteration()
            while True:
                if (has_turn and self._is_open) or place.is_overdue:
                    if (result := attempt()) is not BLOCKED:
                        return result
                    self._note_blocked(place)
                place.sleep = loop.create_future()
                self._woken.discard(place)
                self._wake_next()
                await place.sleep
                has_turn = True
        finally:
            self._served += place in self._woken
            del self.places[place]
            self._woken.discard(place)
            self._wake_next()

    def _note_blocked(self, place: Place) -> None:
        self._is_open = False
        self._served_before, self._served = self._served, 0

    def _wake_next(self) -> None:
        if self._woken or not self._is_open:
            return
        # As many as were served last time, then 1, 1, 2, 4...: few are woken in vain.
        count = abs(self._served_before - self._served) or 1
        self._woken.update(places := list(itertools.islice(self.places, count)))
        for place in places:
            place.wake()


class PoolLine(Line):
    """For tasks that want room in the pool. One may fit where another does not, so they rotate.

    They look after a pause, for they cannot be notified: an attempt that fails frees the snapshots
    that it has made, and so would wake itself.
    """

    _MOST_BLOCKED_FOR_A_PAUSE: Final = 16
    _SHORTEST_PAUSE: Final = 0.001
    _LONGEST_PAUSE: Final = 0.02

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._loop = loop
        self._pause = self._SHORTEST_PAUSE
        self._blocked = 0
        self._timer: asyncio.TimerHandle | None = None
        self._begin_pause()

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _note_blocked(self, place: Place) -> None:
        self.places.move_to_end(place)
        if self._served:
            self._served, self._pause = 0, self._SHORTEST_PAUSE
        self._blocked += 1
        if self._blocked >= min(len(self.places), self._MOST_BLOCKED_FOR_A_PAUSE):
            self._begin_pause()

    def _begin_pause(self) -> None:
        self._is_open, self._blocked = False, 0
        self._timer = self._loop.call_later(self._pause, self.note_change)
        self._pause = min(2 * self._pause, self._LONGEST_PAUSE)
