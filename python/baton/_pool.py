"""Many supervised actors of one class behind one ref."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Generic, SupportsIndex, TypeVar, overload

from baton import _core
from baton._actor import Actor, check_method, wire_name
from baton._arguments import count_of
from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._options import ChildOptions, SpawnOptions, checked
from baton._pool_method import PoolMethod, pool_method_class
from baton._references import CALL, MESSAGE
from baton._refs import ActorRef, AnyRef, method_class
from baton._spawning import plan_actor
from baton._supervisor import end_block, restart_of
from baton._typed import Bound, unbind

A = TypeVar("A", bound=Actor)


@dataclass(frozen=True, kw_only=True)
class PoolOptions(ChildOptions):
    """The `options` of `spawn_pool`, which takes its base classes too.

    Attributes:
        max_restarts: Each member's own budget. Rather than restart more often than this in
            `restart_period` seconds, that member ends for good, and the others go on.
    """

    max_restarts: int = 5
    restart_period: float | None = 10.0


class ActorPool(AnyRef, Generic[A], wraps=(_core.PoolHandle, "")):
    """A ref to a pool of actors. Any thread may use it, and it can be sent.

    Every public attribute is one of the members' methods, so all else is a function or an
    operator: `len(pool)`, `pool[rank]`, iteration, `baton.resize`, `baton.stop` and its like. The
    pool ends once its work is done and no process has it. A `with` block ends it as it would a
    `Supervisor`.

    >>> with baton.spawn_pool(Counter, 2) as pool:
    ...     pool[1].add.tell(10)
    ...     pool.add.ask_all(1).get()
    [1, 11]
    """

    _handle: _core.PoolHandle

    def __init__(self, handle: _core.PoolHandle, cls: type | None = None, /) -> None:
        super().__init__(handle)
        self._cls = cls

    def __getattr__(self, name: str) -> PoolMethod:
        check_method(name, cls := self.__dict__.get("_cls"))
        kind = pool_method_class(method_class(cls, name))
        method = self.__dict__[name] = kind(self._handle, CALL, name, None)
        return method

    @overload
    def __getitem__(self, key: SupportsIndex, /) -> ActorRef[A]: ...
    @overload
    def __getitem__(self, key: slice, /) -> list[ActorRef[A]]: ...
    @overload
    def __getitem__(self, key: str | type, /) -> PoolMethod: ...
    def __getitem__(self, key: Any, /) -> Any:
        """The ref of the member of a rank, or the handler of a wire name or a dataclass."""
        if isinstance(key, slice):
            return list(self)[key]
        if isinstance(key, (str, type)) or not isinstance(key, SupportsIndex):
            return PoolMethod(self._handle, MESSAGE, wire_name(key), None)
        members, rank = self._handle.members(), operator.index(key)
        if not -len(members) <= rank < len(members):
            raise IndexError(f"{self!r} has {len(members)} members, and so no rank {rank}")
        return ActorRef(members[rank], self._cls, self)

    def __iter__(self) -> Iterator[ActorRef[A]]:
        return iter([ActorRef(member, self._cls, self) for member in self._handle.members()])

    def __len__(self) -> int:
        return len(self._handle.members())

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> ActorPool[A]:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        end_block(self._handle, exception)


def _size_of(size: int) -> int:
    if not 1 <= count_of("a pool's size", size) <= _core.MAX_POOL_SIZE:
        raise InvalidArgumentError(
            f"a pool has from 1 to {_core.MAX_POOL_SIZE} members, not {size}"
        )
    return int(size)


class _Planner:
    """Gives the core each rank's blueprint, without the arguments, and when to restart it."""

    def __init__(
        self, cls: type, options: SpawnOptions | Callable[[int], SpawnOptions] | None, size: int
    ) -> None:
        self._cls = cls
        self._options = options
        self._template = _core.ProcessTemplate()
        self.first = self._options_of(0)
        # Now, so that what is wrong with any of them is raised as it is.
        self._ready = {0: self._plan(self.first)}
        self._ready |= {rank: self(rank) for rank in range(1, size)}

    def __call__(self, rank: int) -> tuple[_core.Blueprint, int]:
        return self._ready.pop(rank, None) or self._plan(self._options_of(rank))

    def _options_of(self, rank: int) -> SpawnOptions:
        options = self._options
        return checked(options(rank) if callable(options) else options, ChildOptions)

    def _plan(self, options: SpawnOptions) -> tuple[_core.Blueprint, int]:
        if options.own_process != self.first.own_process:
            raise InvalidArgumentError("`own_process` has to be the same for every rank")
        blueprint = plan_actor(
            self._cls, (), {}, options, is_repeated=True, template=self._template
        )
        return blueprint, restart_of(options)


def spawn_pool(
    cls: type[A] | Bound[A],
    size: int,
    /,
    *args: object,
    options: SpawnOptions | Callable[[int], SpawnOptions] | None = None,
    **kwargs: object,
) -> ActorPool[A]:
    """Starts `size` supervised actors side by side, each as `cls(*args, **kwargs)`.

    A member has its rank in `baton.context().rank`, and in its name. `options` may be a function of
    the rank: the pool's own name, mailbox and restart budget are then those of rank 0.

    Waits until all are constructed. If one raises, so does this, and no member is left.

    >>> pool = baton.spawn_pool(Counter, 2, total=10)
    >>> pool.add.ask(1).get()
    11
    """
    cls, args, kwargs = unbind(cls, args, kwargs)
    planner = _Planner(cls, options, _size_of(size))
    budget = planner.first if isinstance(planner.first, PoolOptions) else PoolOptions()
    handle = _core.PoolHandle.start(
        plan_actor(cls, args, kwargs, planner.first, is_repeated=True),
        planner,
        _size_of(size),
        count_of("max_restarts", budget.max_restarts),
        budget.restart_period,
    )
    return ActorPool(handle, cls)


def resize(pool: ActorPool[Any], size: int) -> None:
    """Gives `pool` that many members, for every process that has it.

    The highest ranks leave at once, and end when they have handled what they were sent. New ranks,
    and those that have ended for good, start side by side, and this waits for them. If one cannot
    start, this raises, and none is added.
    """
    if not isinstance(pool, ActorPool):
        raise TypeMismatchError(f"expected an ActorPool, found {type(pool).__name__}")
    pool._handle.resize(_size_of(size)).get()
