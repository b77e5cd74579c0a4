"""One method of a pool's members."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from typing import Any, ClassVar, cast

from baton import _core
from baton._arguments import count_of
from baton._errors import InvalidArgumentError
from baton._future import Future
from baton._references import Reference, wrap
from baton._refs import Method, P, R_co


class PoolMethod(Method[P, R_co]):
    """`pool.name`. What it has from `Method` goes to the least busy member."""

    __slots__ = ("_for_all",)

    _for_one_actor: ClassVar[type[Method]] = Method

    @property
    def _pool(self) -> _core.PoolHandle:
        return cast(_core.PoolHandle, self._handle)

    def _to_all(self) -> Method:
        if not hasattr(self, "_for_all"):
            self._for_all: Method = self._for_one_actor(
                self._pool.for_all(), self._form, self._name, self._timeout
            )
        return self._for_all

    def tell_all(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """As `tell`, to every member, with one copy of the arguments.

        A member that writes to an array among them changes only its own.
        """
        self._to_all().tell(*args, **kwargs)

    def ask_all(self, /, *args: P.args, **kwargs: P.kwargs) -> Future[list[R_co]]:
        """Sends as `tell_all` does, and gives one future of the list of replies, by rank.

        The first failure completes it, with its own type and a note of the rank. Cancelling the
        future cancels every member's ask.
        """
        return self._to_all().ask(*args, **kwargs)

    def map(
        self, iterable: Iterable[Any], /, *iterables: Iterable[Any], in_flight: int | None = None
    ) -> Generator[R_co, None, None]:
        """As the built-in `map`, with each call made by the least busy member.

        Items are taken only while it is iterated, so they may be endless. An exception is raised
        in its turn, and ends it. Closing or dropping it cancels what is in flight.

        Args:
            in_flight: How many items may have been sent whose replies have not been given yet. By
                default each member gets its next item when it is free, and up to 32 replies for
                each may wait behind a slow one.
        """
        return _replies(self._pool, map(self.ask, iterable, *iterables), True, _limit(in_flight))

    def map_unordered(
        self, iterable: Iterable[Any], /, *iterables: Iterable[Any], in_flight: int | None = None
    ) -> Generator[R_co, None, None]:
        """As `map`, but it gives the replies as they come."""
        return _replies(self._pool, map(self.ask, iterable, *iterables), False, _limit(in_flight))

    def within(self, timeout: float | None) -> PoolMethod[P, R_co]:
        """As `Method.within`. Under `map`, each item has `timeout` seconds of its own."""
        return type(self)(self._handle, self._form, self._name, timeout)

    def __reduce__(self) -> tuple[Any, ...]:
        if not hasattr(self, "_pickled"):  # As in `Method`.
            self._pickled = cast(Any, wrap(self._handle))
        return _pool_method_of, (self._pickled, self._form, self._name, self._timeout)


_CLASSES: dict[type[Method], type[PoolMethod]] = {Method: PoolMethod}


def pool_method_class(kind: type[Method]) -> type[PoolMethod]:
    """One that refuses what `kind` does, such as to `ask` a generator."""
    if kind not in _CLASSES:
        members = {"__slots__": (), "_for_one_actor": kind}
        _CLASSES[kind] = type("PoolMethod", (kind, PoolMethod), members)
    return _CLASSES[kind]


def _pool_method_of(
    pool: Reference[Any], form: int, name: str, timeout: float | None
) -> PoolMethod:
    return PoolMethod(pool._handle, form, name, timeout)


def _limit(in_flight: int | None) -> int:
    if in_flight is not None and count_of("in_flight", in_flight) == 0:
        raise InvalidArgumentError("in_flight is at least 1, or None")
    return int(in_flight or 0)


def _replies(
    pool: _core.PoolHandle, asked: Iterator[Future[Any]], is_ordered: bool, in_flight: int
) -> Generator[Any, None, None]:
    window = _core.MapWindow(pool, is_ordered, in_flight)
    held: list[Future[Any] | None] = []
    failures: list[Exception] = []
    try:
        while (future := window.next(asked, held, failures)) is not None:
            yield future.get()
        if failures:
            raise failures.pop()
    finally:
        for future in held:
            if future is not None and not future.cancel():
                _core.dismiss(future)
