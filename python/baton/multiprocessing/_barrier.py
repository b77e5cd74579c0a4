"""The standard barrier, which breaks when a party dies."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from multiprocessing import context, synchronize, util
from typing import Any

from baton import _core
from baton._node import log
from baton.multiprocessing import _ending
from baton.multiprocessing._locks import Condition
from baton.multiprocessing._shared_text import SharedText

# The standard class's states.
_BROKEN, _RESETTING, _FILLING = -2, -1, 0

# The shared memory: the state and the number of the round, why it broke, and the parties.
_CAUSE_AT = 16
_PARTIES_AT = _CAUSE_AT + SharedText.SIZE
_SPARE_ENTRIES = 64

# Seconds.
_LOOK_EVERY = 0.1
_LOG_AFTER = 2

_WARNING = 1


class _BarrierCondition(Condition):
    """A barrier's condition. Its waits are short, and a holder's death breaks the barrier."""

    def __init__(self, condition: Condition, region: _core.Region) -> None:
        self._lock, self._notices = condition._lock, condition._notices
        self.words = region.create_memoryview()[:_CAUSE_AT].cast("q")
        self.cause = SharedText(region, _CAUSE_AT)
        # An entry counts its process's threads that wait, and notes the last round that they came
        # to: negated, once it has left in order.
        self.parties = _core.ProcessTable(region, _PARTIES_AT)

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        if dead := self._lock._semlock.seize(None):
            self.break_for(f"{dead} died while it waited")
        return True

    def __enter__(self) -> bool:
        return self.acquire()

    def _look(self) -> None:
        pass

    def wait(self, timeout: float | None = None) -> bool:
        is_notified = super().wait(_LOOK_EVERY if timeout is None else min(timeout, _LOOK_EVERY))
        if not is_notified:
            self.find_dead_waiters()
        return is_notified

    def count_sleepers(self) -> int:
        return self._notices.count_sleepers()

    def find_dead_waiters(self) -> None:
        for party in self.parties.named():
            if party.count > 0 and party.has_ended():
                if self.words[0] != _RESETTING:
                    self.break_for(f"{party.describe()} died while it waited")
                party.count = 0
        if self.words[0] == _RESETTING and self.parties.total() == 0:
            self.words[0] = _FILLING
            self.notify_all()

    def break_for(self, cause: str) -> None:
        if self.words[0] != _BROKEN:
            self.cause.set(cause)
            self.words[0] = _BROKEN
        self.notify_all()


def _leave(party: _core.ProcessEntry) -> None:
    if _ending.failure() is None:
        party.round = -abs(party.round)


_Standard: Any = synchronize.Barrier


class Barrier(synchronize.Barrier):
    """Breaks when a party dies in `wait`, or when the others wait for one that has died since."""

    def __init__(
        self, parties: int, action: Callable[[], object] | None, timeout: float | None
    ) -> None:
        size = _PARTIES_AT + (max(parties, 0) + _SPARE_ENTRIES) * _core.ProcessTable.ENTRY_SIZE
        self.__setstate__((parties, action, timeout, Condition(), _core.Region(size)))

    def __getstate__(self) -> tuple[Any, ...]:
        context.assert_spawning(self)
        return self._made_of

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._made_of = state
        self._parties, self._action, self._timeout, condition, region = state
        self._cond = _BarrierCondition(condition, region)
        self._array = self._cond.words
        self._entered_in = 0

    @property
    def _count(self) -> int:
        return self._cond.parties.total()

    @_count.setter
    def _count(self, count: int) -> None:
        self._cond.parties.own().count += count - self._count

    @property
    def broken(self) -> bool:
        """Whether `wait` raises `BrokenBarrierError`, until `reset`."""
        with self._cond:
            self._cond.find_dead_waiters()
            return self._array[0] == _BROKEN

    def wait(self, timeout: float | None = None) -> int:
        """As the standard one. If a death has broken the barrier, the error names the process."""
        if self._entered_in != os.getpid():
            self._entered_in = os.getpid()
            util.Finalize(self, _leave, (self._cond.parties.own(),), exitpriority=-1)
        try:
            return super().wait(timeout)
        except threading.BrokenBarrierError as error:
            if not error.args and (cause := self._cond.cause.get()):
                error.args = (f"the barrier is broken: {cause}",)
            raise

    def reset(self) -> None:
        """As the standard one. It forgets the parties that have died."""
        with self._cond:
            self._cond.find_dead_waiters()
            self._forget_cause()
            self._array[1] += 2  # So that no party is expected because of an earlier round.
            super().reset()

    def _forget_cause(self) -> None:
        """Only once all that it was for have raised it."""
        if self._array[0] >= _FILLING:
            self._cond.cause.set("")

    def _break(self) -> None:
        self._forget_cause()
        _Standard._break(self)

    def _enter(self) -> None:
        _Standard._enter(self)
        # Asking /proc about each party is slow, and needless for those that the kernel has asleep.
        if (count := self._count) + 1 == self._parties and self._cond.count_sleepers() != count:
            self._cond.find_dead_waiters()
            _Standard._enter(self)

    def _release(self) -> None:
        self._array[1] += 1
        self._cond.parties.own().round = self._array[1]
        _Standard._release(self)

    def _wait(self, timeout: float | None) -> None:
        own, last_round = self._cond.parties.own(), self._array[1]
        was_in_last_round = abs(own.round) >= last_round
        own.round = last_round + 1
        began, is_logged = time.monotonic(), False
        while self._array[0] == _FILLING:
            waited = time.monotonic() - began
            if timeout is not None and waited >= timeout:
                self._break()
                break
            is_notified = self._cond.wait(None if timeout is None else timeout - waited)
            if is_notified or self._array[0] != _FILLING:
                continue
            if (missing := self._find_missing(last_round)) is None:
                continue
            # One that was not there with it may belong to a new set of parties.
            if missing.round > 0 and was_in_last_round:
                self._cond.break_for(f"{missing.describe()} died after the last round")
            elif not is_logged and waited >= _LOG_AFTER:
                is_logged = True
                log(
                    _WARNING,
                    f"waiting at a barrier with {self._count} of {self._parties} parties: "
                    f"{missing.describe()}, which came to the last round, has ended",
                )
        if self._array[0] < _FILLING:
            raise threading.BrokenBarrierError

    def _find_missing(self, last_round: int) -> _core.ProcessEntry | None:
        """A party of the last round that has ended, if too few are left. One that died is first."""
        known = [party for party in self._cond.parties.named() if party.round != 0]
        ended = [party for party in known if party.has_ended()]
        if len(known) - len(ended) >= self._parties:
            return None
        missing = [party for party in ended if abs(party.round) == last_round]
        return max(missing, key=lambda party: party.round, default=None)
