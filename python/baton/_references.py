"""What refs and channel ends have in common: a native handle that travels in messages."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Final, Generic, TypeVar

from baton import _core
from baton._children import ending, pickles
from baton._errors import TypeMismatchError

H = TypeVar("H")
C = TypeVar("C", bound="Closing")

# What a message is to its receiver: see `Delivery` in sending.hpp.
ITEM: Final = 0
CALL: Final = 1
MESSAGE: Final = 2

_WRAPPERS: dict[tuple[type, str], Callable[[Any], object]] = {}


class Reference(Generic[H]):
    __slots__ = ("__weakref__", "_handle")

    def __init_subclass__(cls, wraps: tuple[type, str] | None = None) -> None:
        """`wraps` is the type of handle that arrives as this class, and its kind of channel."""
        super().__init_subclass__()
        if wraps:
            _WRAPPERS[wraps] = cls

    def __init__(self, handle: H, /) -> None:
        self._handle = handle

    def _in_transit(self, holder: str) -> list[_core.SenderInTransit]:
        """Empty but for a sender."""
        return []

    def _is_closed_here(self) -> bool:
        return False

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: object) -> Any:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        context = sys.modules.get("multiprocessing.context")
        if context is not None and context.get_spawning_popen() is not None:
            return reduce_for_process(self)  # Inside another pickler's, such as cloudpickle's.
        raise TypeMismatchError(
            f"this {type(self).__name__} cannot be stored in a pickle, which could outlive what it "
            "names. Pass it in a message, or to a process, pool or queue of multiprocessing. To "
            "reach another program, use baton.expose and baton.lookup"
        )


def reduce_for_process(wrapper: Reference[Any]) -> tuple[Any, ...]:
    """Reduces a handle for `multiprocessing`."""
    if (popen := sys.modules["multiprocessing.context"].get_spawning_popen()) is not None:
        ending.outlive(popen, [wrapper])
    is_cursor = isinstance(wrapper._handle, _core.Cursor)  # Which is somewhere else each time.
    senders = wrapper._in_transit(pickles.HOLDER)
    reduced = pickles.by_ticket(wrapper, object() if is_cursor else None, senders)
    if wrapper._is_closed_here():  # Before or meanwhile, by another thread.
        pickles.withdraw(wrapper)
    return reduced


class Closing(ABC):
    """Has the end of a `with` block call `close`."""

    __slots__ = ()

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self: C) -> C:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def wrap(handle: object, kind: str = "") -> object:
    """The ref or the channel end for a native handle."""
    if isinstance(handle, _core.StrongRef) and not handle.is_actor():
        kind = handle.name()
    wrapper = _WRAPPERS.get((type(handle), kind)) or _WRAPPERS[type(handle), ""]
    return wrapper(handle)
