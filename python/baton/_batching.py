"""Methods that handle many callers' requests at once. src/batching.cpp does the work."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Final, Literal, NamedTuple, TypeVar, overload

from baton._actor import check_method
from baton._arguments import count_of, device_index, number_of, real_of
from baton._batch_paths import Parameters, names_in
from baton._errors import InvalidArgumentError, TypeMismatchError

F = TypeVar("F", bound=Callable[..., Any])
Side = Literal["right", "left"]

_BATCHED: Final = "_baton_batched"
_MAX_SIZE: Final = 1 << 16
_MAX_AXIS: Final = 64


class BatchOptions(NamedTuple):
    max_size: int
    max_delay: float | None
    device: int | None
    pad: list[tuple[str, float]]
    pad_side: int
    pad_axis: int
    max_length: int | None
    result_side: int
    as_list: list[str]


@overload
def batched(method: F, /) -> F: ...
@overload
def batched(
    *,
    max_size: int = 32,
    max_delay: float | None = 0.0,
    device: object = None,
    pad: bool | str | Iterable[str] = False,
    pad_value: float | Mapping[str, float] = 0,
    pad_side: Side = "right",
    pad_axis: int = 0,
    max_length: int | None = None,
    result_side: Side | None = None,
    as_list: bool | str | Iterable[str] = False,
) -> Callable[[F], F]: ...
def batched(
    method: Any = None,
    /,
    *,
    max_size: int = 32,
    max_delay: float | None = 0.0,
    device: object = None,
    pad: bool | str | Iterable[str] = False,
    pad_value: float | Mapping[str, float] = 0,
    pad_side: Side = "right",
    pad_axis: int = 0,
    max_length: int | None = None,
    result_side: Side | None = None,
    as_list: bool | str | Iterable[str] = False,
) -> Any:
    """Has an actor's method handle many calls at once. Its other methods run between batches.

    Each array and number in its arguments has a new first dimension, with a row for each caller.
    Each caller gets what it returns, with a read-only view of its own row in place of each array
    or `Padded` and its own item in place of each list, or else what it raises. Only calls that
    differ in nothing but their numbers, their elements and the sizes that may vary share a batch,
    so one with a wrong dtype or shape fails nobody else. Dead callers are left out.

    Args:
        max_size: A batch runs as soon as it has this many calls: from 1 to 65,536.
        max_delay: Or once its first call has waited this many seconds. With 0, it takes what is in
            the mailbox and waits for no more. With `None`, it waits until it is full.
        device: Where the batch is allocated, such as "cuda:0". With `None`, where the arrays are.
        pad: The arguments whose arrays and lists of numbers vary in length, and arrive as `Padded`:
            names such as "tokens" or "obs.points", or `True` for all.
        pad_value: What fills the gaps: a number, or a dict of one by name, with 0 for the others.
        pad_side: Where the gaps are. A language model that generates wants them on the left.
        pad_axis: The dimension that varies, in a caller's array and in its row of a result.
        max_length: A call with a longer array to pad fails at once, and so fails nobody else.
        result_side: Where the gaps of a `Padded` result are. With `None`, at `pad_side`.
        as_list: The arguments that arrive as a list with an item for each caller, such as strings,
            bytes and arrays of any size. They are named as for `pad`.
    """
    if not 1 <= count_of("max_size", max_size) <= _MAX_SIZE:
        raise InvalidArgumentError(f"max_size is from 1 to {_MAX_SIZE}, not {max_size}")
    if max_delay is not None and not max_delay >= 0:
        raise InvalidArgumentError(f"max_delay is None, or 0 or more seconds, not {max_delay}")
    if type(pad_axis) is not int or abs(pad_axis) > _MAX_AXIS:
        raise InvalidArgumentError(f"pad_axis is the index of a dimension, not {pad_axis!r}")
    padded, listed = names_in("pad", pad), names_in("as_list", as_list)
    if not padded and (pad_value != 0 or max_length is not None):
        raise InvalidArgumentError("pad_value and max_length are for what `pad` names: give that")
    values = pad_value if isinstance(pad_value, Mapping) else {"": pad_value}
    reals = {name: real_of("pad_value", value) for name, value in values.items()}
    options = BatchOptions(
        max_size=int(max_size),
        max_delay=max_delay,
        device=None if device is None else device_index(device),
        pad=[],
        pad_side=number_of("pad_side", pad_side, Side),
        pad_axis=pad_axis,
        max_length=None if max_length is None else count_of("max_length", max_length, 64),
        result_side=number_of("result_side", result_side or pad_side, Side),
        as_list=[],
    )

    def mark(function: F) -> F:
        if not callable(function):
            raise TypeMismatchError(f"expected a method, found {function!r}: options are keywords")
        setattr(function, _BATCHED, (options, padded, reals, listed))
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
            if mark := getattr(marked, "__dict__", {}).get(_BATCHED):
                check_method(name, cls)
                options, padded, values, listed = mark
                if padded or listed:
                    parameters = Parameters(member)
                    options = options._replace(
                        pad=parameters.padded_paths(padded, values),
                        as_list=parameters.listed_paths(listed, padded),
                    )
                found[name] = options
    return found
