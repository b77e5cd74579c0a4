"""Events, locks and what is built on them, in the pool's memory instead of `/dev/shm`."""

from __future__ import annotations

import operator
from multiprocessing import ProcessError, context, synchronize
from typing import Any

from baton import _core

# These have the standard classes' methods but not their state, which the stubs do not show.
_standard: Any = synchronize

_MOST_SLEEPERS = 2**31 - 1


class PoisonedError(ProcessError):
    """The process that the message names ended while it held the lock.

    Nobody gets the lock until its `clear_poison` is called.
    """

    __module__ = "baton.multiprocessing"


class Event(synchronize.Event):
    """A flag that processes wait for. It has no lock, so no death can leave it stuck."""

    def __init__(self) -> None:
        # Odd while it is set. It counts on, so a waiter sees a set that has been cleared again.
        self._word = _core.Region(0)

    def __getstate__(self) -> dict[str, Any]:
        context.assert_spawning(self)
        return self.__dict__

    def is_set(self) -> bool:
        """Whether the flag is set."""
        return self._word.load() % 2 == 1

    def set(self) -> None:
        """Sets the flag, which ends every wait."""
        self._word.make_odd()

    def clear(self) -> None:
        """Clears the flag."""
        if (seen := self._word.load()) % 2 == 1:
            self._word.replace(seen, (seen + 1) % 2**32)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits up to `timeout` seconds for the flag, and says whether it came to be set."""
        seen = self._word.load()
        while seen % 2 == 0 and self._word.load() == seen:
            if not self._word.sleep_while(seen, timeout, None):
                return False
        return True


class _InPool:
    """Gives a standard lock one of Baton's in the place of its POSIX semaphore."""

    _native: Any

    def __getstate__(self) -> tuple[Any, ...]:
        context.assert_spawning(self)
        return self._state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._state = state
        self._semlock: Any = self._native(*state)
        # As the standard locks do, so that a call runs no Python, unless a class overrides these.
        if (type(self).acquire, type(self).release) == _OWN_METHODS:
            _standard.SemLock._make_methods(self)

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        """Waits up to `timeout` seconds, unless `block` is false, and says if it was acquired."""
        acquired: bool = self._semlock.acquire(block, timeout)
        return acquired

    def release(self) -> None:
        """Undoes one `acquire`."""
        self._semlock.release()


_OWN_METHODS = _InPool.acquire, _InPool.release


class _Mutex(_InPool):
    _native = _core.Mutex

    def is_poisoned(self) -> bool:
        """Whether a process has ended while it held the lock, so that `acquire` raises."""
        poisoned: bool = self._semlock.is_poisoned()
        return poisoned

    def clear_poison(self) -> bool:
        """Frees the lock if it is poisoned, and says whether this call did so."""
        cleared: bool = self._semlock.clear_poison()
        return cleared


class Lock(_Mutex, synchronize.Lock):
    def __init__(self) -> None:
        self.__setstate__((_core.Region(_core.Mutex.SIZE), 0, False))


class RLock(_Mutex, synchronize.RLock):
    def __init__(self) -> None:
        self.__setstate__((_core.Region(_core.Mutex.SIZE), 0, True))


class _Counting(_InPool):
    _native = _core.Semaphore

    def _open(self, value: int, most: int) -> None:
        if not 0 <= operator.index(value) <= _standard.SEM_VALUE_MAX:
            raise ValueError(
                f"a semaphore's value is at least 0 and at most {_standard.SEM_VALUE_MAX}, "
                f"not {value}"
            )
        self.__setstate__((_core.Region(_core.Semaphore.SIZE), value, most))


class Semaphore(_Counting, synchronize.Semaphore):
    def __init__(self, value: int = 1) -> None:
        self._open(value, _standard.SEM_VALUE_MAX)


class BoundedSemaphore(_Counting, synchronize.BoundedSemaphore):
    def __init__(self, value: int = 1) -> None:
        self._open(value, value)


class Condition(synchronize.Condition):
    """A condition whose `notify` waits for nobody, and so not for a waiter that has been killed."""

    def __init__(self, lock: Any = None) -> None:
        self.__setstate__((lock or RLock(), _core.Region(0)))

    def __getstate__(self) -> tuple[Any, _core.Region]:
        context.assert_spawning(self)
        return self._lock, self._notices

    def __setstate__(self, state: tuple[Any, _core.Region]) -> None:
        self._lock: Any = state[0]
        self._notices: _core.Region = state[1]
        _standard.Condition._make_methods(self)

    def __repr__(self) -> str:
        return f"<Condition({self._lock})>"

    def is_poisoned(self) -> bool:
        """As its lock's."""
        return isinstance(self._lock, _Mutex) and self._lock.is_poisoned()

    def clear_poison(self) -> bool:
        """As its lock's."""
        return isinstance(self._lock, _Mutex) and self._lock.clear_poison()

    def wait(self, timeout: float | None = None) -> bool:
        """Releases the lock until it is notified. False if `timeout` seconds pass first.

        If the lock is poisoned meanwhile, this raises without it, and releasing it does nothing.
        """
        native = self._lock._semlock
        assert native._is_mine(), "must acquire() condition before using wait()"
        is_batons = isinstance(native, _core.Mutex)
        seen = self._notices.load()
        depth = native._count()
        for _ in range(depth):
            self._lock.release()
        try:
            return self._notices.sleep_while(seen, timeout, self._look if is_batons else None)
        finally:
            try:
                for _ in range(depth):
                    self.acquire()
            except BaseException:
                if is_batons and not native._is_mine():
                    native.forfeit(depth)
                raise

    def _look(self) -> None:
        self._lock._semlock.check_poison()

    def notify(self, n: int = 1) -> None:
        """Wakes `n` waiters. The caller holds the lock."""
        assert self._lock._semlock._is_mine(), "lock is not owned"
        if n > 0:
            self._notices.notify(min(n, _MOST_SLEEPERS))
