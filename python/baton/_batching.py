"""Methods that handle many callers' requests at once. src/batching.cpp does the work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, NamedTuple, TypeVar, overload

from baton._actor import check_method
from baton._arguments import count_of, device_index
from baton._errors import InvalidArgumentError, TypeMismatchError

F = TypeVar("F", bound=Callable[..., Any])

_BATCHED: Final = "_baton_batched"
_MAX_SIZE: Final = 1 << 16


class BatchOptions(NamedTuple):
    max_size: int
    max_delay: float | None
    device: int | None


@overload
def batched(method: F, /) -> F: ...
@overload
def batched(
    *, max_size: int = 32, max_delay: float | None = 0.0, device: object = None
) -> Callable[[F], F]: ...
def batched(
    method: Any = None,
    /,
    *,
    max_size: int = 32,
    max_delay: float | None = 0.0,
    device: object = None,
) -> Any:
    """Has an actor's method handle many calls at once. Its other methods run between batches.

    Each array and number in its arguments has a new first dimension, with a row for each caller.
    Each caller gets what it returns, with a read-only view of its own row in place of each array
    and its own item in place of each list, or else what it raises. Only calls that differ in
    nothing but their numbers and elements share a batch, so one with a wrong dtype or shape fails
    nobody else. Dead callers are left out.

    Args:
        max_size: A batch runs as soon as it has this many calls: from 1 to 65,536.
        max_delay: Or once its first call has waited this many seconds. With 0, it takes what is in
            the mailbox and waits for no more. With `None`, it waits until it is full.
        device: Where the batch is allocated, such as "cuda:0". With `None`, where the arrays are.
    """
    if not 1 <= count_of("max_size", max_size) <= _MAX_SIZE:
        raise InvalidArgumentError(f"max_size is from 1 to {_MAX_SIZE}, not {max_size}")
    if max_delay is not None and not max_delay >= 0:
        raise InvalidArgumentError(f"max_delay is None, or 0 or more seconds, not {max_delay}")
    options = BatchOptions(
        int(max_size), max_delay, None if device is None else device_index(device)
    )

    def mark(function: F) -> F:
        if not callable(function):
            raise TypeMismatchError(f"expected a method, found {function!r}: options are keywords")
        setattr(function, _BATCHED, options)
        return function

    return mark if method is None else mark(method)


def batched_methods(cls: type) -> dict[str, BatchOptions]:
    """By name. An override is batched only if it is marked itself."""
    members = {
        name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()
    }
    found = {}
    for name, member in members.items():
        is_wrapper = isinstance(member, staticmethod | classmethod)
        for marked in (member, member.__func__) if is_wrapper else (member,):
            if options := getattr(marked, "__dict__", {}).get(_BATCHED):
                check_method(name, cls)
                found[name] = options
    return found
