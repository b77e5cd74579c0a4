"""Arrays in Baton's memory, and the three words that send one without a copy."""

import operator
import sys
import weakref
from collections.abc import Iterable
from typing import Any, Generic, SupportsIndex, TypeVar, cast

from baton import _core
from baton._arrays.libraries import Rights, derives_from, is_ndarray, is_tensor, library
from baton._errors import InvalidArgumentError, TypeMismatchError

T = TypeVar("T")

# Before Python 3.11 a caller keeps a reference to each argument, in no variable.
_ARGUMENT_REFERENCES = 1 if sys.version_info < (3, 11) else 0


def _library_of(value: Any) -> Any:
    """The module that knows the views of `value`, if it is one array over one allocation."""
    if is_ndarray(value) and not derives_from(type(value), "numpy.ma", "MaskedArray"):
        return library("ndarrays")
    if is_tensor(value) and library("pytorch").is_strided(value):
        return library("pytorch")
    return None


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
    try:
        extents: tuple[int, ...] = (operator.index(cast(SupportsIndex, shape)),)
    except TypeError:
        extents = tuple(map(operator.index, cast(Iterable[SupportsIndex], shape)))
    if any(extent < 0 for extent in extents):
        raise InvalidArgumentError(f"the shape {extents} has a negative extent")
    if derives_from(type(dtype), "torch", "dtype"):
        return library("pytorch").empty(extents, dtype, device, timeout)
    if device is not None and str(device) != "cpu":
        raise InvalidArgumentError(f"NumPy has no arrays on {device}: give a PyTorch dtype")
    return library("ndarrays").empty(extents, dtype, timeout)


def _address_if_unique(views: Any, array: Any) -> int | None:
    """Where the block of `array` is, if nobody has frozen or shared it. Keeps no handle to it."""
    block = views.block_of(array)
    if block is None:
        return None
    if block.is_moved:
        raise InvalidArgumentError("the array has already been given away with baton.move")
    return cast(int, block.address) if block.rights == Rights.UNIQUE else None


def _is_alone(views: Any, array: Any) -> bool:
    address = _address_if_unique(views, array)
    return not views.has_other_view(array) and (address is None or _core.is_held_once(address))


def freeze(value: T, *, timeout: float | None = None) -> T:
    """A read-only form of an array, which any number of sends pass on without a copy.

    An array in Baton's memory is frozen itself if nothing else can reach its elements. Any other is
    copied once, and so is each array in a container; `timeout` is then as for `empty`. A library
    that writes to the result all the same, as PyTorch does, writes to a copy for that holder alone.

    >>> baton.freeze(baton.empty(4)).flags.writeable
    False
    """
    views = _library_of(value)
    if (
        views
        and _address_if_unique(views, value) is not None
        and _is_alone(views, value)
        and not views.may_have_alias([value], _ARGUMENT_REFERENCES)
    ):
        views.freeze(value)
        return value
    return _core.with_rights(value, False, timeout)


def share(value: T, *, timeout: float | None = None) -> T:
    """A form of an array that every receiver may write to, seeing the others' writes.

    Ordering those is up to you. An array in Baton's memory becomes shared itself, unless it is
    frozen. Its other views do too, but not a NumPy array's that arrived small or has been through a
    fork. Any other array is copied once, and `timeout` is then as for `empty`. `value` may also be
    anything that holds arrays.
    """
    views = _library_of(value)
    if not views or _address_if_unique(views, value) is None:
        return _core.with_rights(value, True, timeout)
    if is_tensor(value):
        _core.share_storage(cast(Any, value).untyped_storage(), value, timeout)
        return value
    if views.block_of(value).try_share():
        return value
    is_reached = not _is_alone(views, value) or views.may_have_alias([value], _ARGUMENT_REFERENCES)
    displaced = _core.with_rights(value, True, timeout)
    _core.swap_ndarrays(value, displaced)
    if is_reached:  # What points to the old elements may count on `value` to keep them.
        weakref.finalize(value, type, displaced).atexit = False
    return value


def _is_shared_by_torch(array: Any) -> bool:
    return is_tensor(array) and library("torch_files").stays_shared(array.untyped_storage())


def _rights_to_move(array: Any) -> int | None:
    """Those of its block, if it is in one. Raises if `array` cannot be given away."""
    views = _library_of(array)
    block = views and views.block_of(array)
    if array is None or (block is not None and block.is_moved):
        raise InvalidArgumentError("the array has already been given away with baton.move")
    rights = None if block is None else block.rights
    del block  # It would count as a view.
    if rights == Rights.SHARED or (rights is None and _is_shared_by_torch(array)):
        raise InvalidArgumentError("a shared array cannot be given away: send it as it is")
    if rights != Rights.FROZEN and not _is_alone(views, array):
        raise InvalidArgumentError(
            "the array cannot be given away while another view of its memory lives: delete "
            "the others, or send it without baton.move"
        )
    return rights


class Claim:
    """The right of one message to give an array away. Without a `block`, the message copies it."""

    __slots__ = ("block", "copy", "moved", "use")

    def __init__(self, moved: "Moved[Any]") -> None:
        is_unique = _rights_to_move(moved._array) == Rights.UNIQUE
        views = _library_of(moved._array)
        is_safe = is_unique and not views.may_have_alias([moved._array], 0)
        self.moved = moved
        self.block = block = views.block_of(moved._array) if is_safe else None
        self.use = block and block.use()
        # A small NumPy array can afford to keep its values, but only before the receiver has it.
        keeps_values = (
            block and block.is_small and block.writes_to_block and is_ndarray(moved._array)
        )
        self.copy = block.freeze() if block and keeps_values else None

    def commit(self) -> None:
        block, copy, array = self.block, self.copy, self.moved._array
        self.block = self.copy = self.moved._array = None
        if block is not None:
            block.is_moved = True
        if is_tensor(array):
            library("pytorch").vacate(array)
        elif array is not None and block is not None and block.writes_to_block:
            library("ndarrays").vacate(array, copy)
        elif array is not None:
            library("ndarrays").lock(array)
        self.use = None


class Moved(Generic[T]):
    """What `move` gives: put it anywhere in a message. The receiver gets the array itself."""

    __slots__ = ("_array",)

    def __init__(self, array: T, /) -> None:
        if _library_of(array) is None:
            raise TypeMismatchError(
                f"baton.move takes one NumPy array or dense PyTorch tensor, not a "
                f"{type(array).__qualname__}: move each array that it holds"
            )
        self._array: T | None = array
        _rights_to_move(array)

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
    return Moved(array)
