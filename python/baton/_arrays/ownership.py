"""Arrays in Baton's memory, and the three words that send one without a copy."""

import sys
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Generic, SupportsIndex, TypeVar, cast

from baton import _core
from baton._arrays.libraries import derives_from, is_ndarray, is_tensor, library
from baton._core import Claim as Claim
from baton._errors import TypeMismatchError

T = TypeVar("T")

# Before Python 3.11 a caller keeps a reference to each argument, in no variable.
_ARGUMENT_REFERENCES = 1 if sys.version_info < (3, 11) else 0


def is_one_array(value: Any) -> bool:
    """Whether `value`, of any class, is one array over one allocation."""
    if is_ndarray(value):
        return not derives_from(type(value), "numpy.ma", "MaskedArray")
    return is_tensor(value) and bool(library("pytorch").is_strided(value))


def empty(
    shape: SupportsIndex | Iterable[SupportsIndex],
    dtype: Any = float,
    *,
    device: Any = None,
    timeout: float | None = None,
) -> Any:
    """An uninitialised array in Baton's memory, which `move`, `freeze` and `share` need not copy.

    It is a PyTorch tensor for a PyTorch `dtype`, and then may be on a CUDA `device`; otherwise it
    is a NumPy array. Waits up to `timeout` seconds for room in the pool, then raises
    `TimedOutError`. A size that can never fit raises `ExhaustedError` at once.

    >>> frame = baton.empty((84, 84), "uint8")
    >>> frame[:] = 0
    """
    return _core.empty(shape, dtype, device, timeout)


def freeze(value: T, *, timeout: float | None = None) -> T:
    """A read-only form of an array, which any number of sends pass on without a copy.

    An array in Baton's memory is frozen itself if nothing else can reach its elements. Any other is
    copied once, and so is each array in a container; `timeout` is then as for `empty`. A library
    that writes to the result all the same, as PyTorch does, writes to a copy for that holder alone.

    >>> baton.freeze(baton.empty(4)).flags.writeable
    False
    """
    if _core.freeze_in_place([value], _ARGUMENT_REFERENCES):
        return value
    return _core.with_rights(value, False, timeout)


def share(value: T, *, timeout: float | None = None) -> T:
    """A form of an array that every receiver may write to, seeing the others' writes.

    Ordering those is up to you. An array in Baton's memory becomes shared itself, unless it is
    frozen. Its other views do too, but not a NumPy array's that arrived small or has been through a
    fork. Any other array is copied once, and `timeout` is then as for `empty`. `value` may also be
    anything that holds arrays.
    """
    if not _core.is_unique(value):
        return _core.with_rights(value, True, timeout)
    if is_tensor(value):
        _core.share_storage(cast(Any, value).untyped_storage(), value, timeout)
        return value
    if cast(_core.View, _core.block_of(value)).try_share():
        return value
    is_reached = not _core.is_out_of_reach([value], _ARGUMENT_REFERENCES)
    displaced = _core.with_rights(value, True, timeout)
    _core.swap_ndarrays(value, displaced)
    if is_reached:  # What points to the old elements may count on `value` to keep them.
        weakref.finalize(value, type, displaced).atexit = False
    return value


if TYPE_CHECKING:  # It may be given for a declared method's parameter of any type.
    _AnyArgument = Any
else:
    _AnyArgument = object


class Moved(Generic[T], _AnyArgument):  # type: ignore[misc]
    """What `move` gives: put it anywhere in a message. The receiver gets the array itself."""

    __slots__ = ("_array",)  # src/tensor_ownership.cpp sets it, and takes the array from it.

    def __init__(self, array: T, /) -> None:
        self._array: T | None = _core.move(array)._array

    def __reduce__(self) -> str:
        raise TypeMismatchError("only a send of Baton's can give an array away")


def move(array: T) -> Moved[T]:
    """Marks `array` to be given away by the send that it is part of.

    Once that has succeeded a PyTorch tensor is empty, and a NumPy array is read-only and may have
    lost its elements. A send that fails leaves it as it was. It is copied once unless it is in
    Baton's memory and nothing else can reach its elements. Raises `InvalidArgumentError`, here and
    at the send, if another view of it lives or it is shared.

    >>> sender, receiver = baton.channel(1)
    >>> frame = baton.empty((1024, 1024), "float32")
    >>> sender.send(baton.move(frame))
    >>> frame.flags.writeable, receiver.recv().flags.writeable
    (False, True)
    """
    return _core.move(array)  # type: ignore[no-any-return]
