"""NumPy's arrays: their dtypes, their views, and those that are more than a tensor."""

import functools
import sys
from math import prod
from typing import Any, cast

import numpy as np
from numpy import ndarray as ndarray
from numpy.typing import NDArray

from baton import _core
from baton._arrays.libraries import BYTE, DTYPE_NAMES, HOST, derives_from
from baton._arrays.rebuilders import set_attributes
from baton._arrays.record_state import PICKLING_METHODS
from baton._errors import TypeMismatchError

Array = NDArray[Any]

# NumPy lacks three of Baton's dtypes. A record of that name holds their bits.
_BITS = {"float8_e4m3fn": "u1", "float8_e5m2": "u1", "bfloat16": "u2"}
DTYPES = tuple(np.dtype([(name, _BITS[name])] if name in _BITS else name) for name in DTYPE_NAMES)
_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
_MAX_DIMENSIONS = 32 if np.__version__.startswith("1.") else 64


def code_of(dtype: np.dtype[Any]) -> int | None:
    """The number of Baton's dtype, if that says all there is to say of `dtype`."""
    code = _CODES.get(dtype)
    if code is None or dtype.metadata is not None or dtype.names != DTYPES[code].names:
        return None
    return code


def empty(shape: tuple[int, ...], dtype: Any, timeout: float | None) -> Array:
    sample = np.empty(0, dtype)  # Which gives a string its size, and unfolds a subarray.
    _check_holds_no_objects(sample)
    shape += sample.shape[1:]
    extents = [extent for extent in shape if extent != 1]  # Which leaves room for one more.
    view: Any = _core.empty(BYTE, (*extents, sample.itemsize), HOST, 0, timeout)
    size = prod(shape) * sample.itemsize
    if size == 0:
        return np.empty(shape, sample.dtype)
    return ndarray(shape, sample.dtype, ndarray(size, np.uint8, view))


def _check_holds_no_objects(array: Array) -> None:
    if array.dtype.hasobject:
        raise TypeMismatchError(
            f"an array of {array.dtype} points to memory of this process, and so cannot be in "
            "shared memory: send it as it is, which pickles it"
        )


def block_of(array: Array) -> _core.View | None:
    """The block that `array` was made from by Baton, and not by way of another library."""
    base = array.base
    while isinstance(base, ndarray):
        base = base.base
    return base if isinstance(base, _core.View) else None


def _holders(array: Array) -> list[int]:
    """How many refer to each array that `array` is a view of, plus a constant."""
    counts = []
    base: object = array.base
    while isinstance(base, ndarray):
        counts.append(sys.getrefcount(base))
        base = base.base
    return counts


_ALONE = _holders(np.empty(1)[:])[0]


def has_other_view(array: Array) -> bool:
    return any(count > _ALONE for count in _holders(array))


def may_have_alias(holder: list[Array], known: int) -> bool:
    """Whether another library may point to the elements of the one array in `holder`."""
    return not _core.is_only_named(holder, known)


def _bytes_of(block: Any) -> Array:
    return ndarray(memoryview(block).nbytes, np.uint8, block)


def _relocate(array: Array, to: Any) -> None:
    """Has `array` lie where it does in its block, but in `to`."""
    block: Any = block_of(array)
    if to.address != block.address:
        offset = array.__array_interface__["data"][0] - block.address
        there = ndarray(array.shape, array.dtype, _bytes_of(to), offset, array.strides)
        _core.swap_ndarrays(array, there)


def freeze(array: Array) -> None:
    """Freezes the block of `array`, which is all that can reach it."""
    _relocate(array, cast(_core.View, block_of(array)).freeze())
    lock(array)


@functools.lru_cache(maxsize=64)
def _nothing_left(itemsize: int) -> tuple[np.dtype[Any], Array]:
    """One element of a type that converts to no number, and whose name says why."""
    zeros = _core.zeros_on_heap(itemsize)
    zeros.is_moved = True
    return np.dtype([("given away", f"V{itemsize}"), ("with baton.move", "V0")]), _bytes_of(zeros)


def vacate(array: Array, copy: _core.View | None) -> None:
    """Has `array` neither show nor spoil its block. Without a `copy` it keeps only its shape."""
    if copy is not None:
        copy.is_moved = True
        return _relocate(array, copy)
    dtype, element = _nothing_left(array.itemsize)
    return _core.swap_ndarrays(array, ndarray(array.shape, dtype, element, 0, (0,) * array.ndim))


def lock(array: Array) -> None:
    """Makes `array` read-only: for good, if its block has become so."""
    array.setflags(write=False)
    if block_of(array) is not None:
        while isinstance(array.base, ndarray):
            array = array.base
            array.setflags(write=False)


def reduce(array: Array, must_share: bool) -> Any:
    """How to pickle what is no plain tensor, so that its elements still travel as one."""
    cls = type(array)
    if cls is ndarray:
        return _reduce_elements(array, must_share)
    # Asking for `np.ma` would import it.
    is_masked = derives_from(cls, "numpy.ma", "MaskedArray")
    if not _pickles_like(cls, np.ma.MaskedArray if is_masked else ndarray):
        return NotImplemented
    # A file's mapping stays behind, as it does when NumPy pickles one.
    state = {} if isinstance(array, np.memmap) else getattr(array, "__dict__", {})
    return _as_subclass, (ndarray.view(array, ndarray), cls), state, None, None, set_attributes


def _reduce_elements(array: Array, must_share: bool) -> Any:
    if must_share:
        _check_holds_no_objects(array)
    if not array.dtype.hasobject and array.itemsize != 0:
        if array.ndim == _MAX_DIMENSIONS:
            if 1 not in array.shape:  # It has no elements, or is broadcast.
                return NotImplemented
            axis = array.shape.index(1)
            return np.expand_dims, (array.squeeze(axis), axis)
        # A last axis of bytes suits any strides, and keeps the views of one allocation together.
        return _from_bytes, (array[..., np.newaxis].view(np.uint8), array.dtype)
    return NotImplemented if array.flags.writeable else (_locked, (array.copy("K"),))


def _pickles_like(cls: type, base: type) -> bool:
    return all(getattr(cls, name, None) is getattr(base, name, None) for name in PICKLING_METHODS)


def _from_bytes(raw: Array, dtype: np.dtype[Any]) -> Array:
    return raw.view(dtype)[..., 0]


def _locked(array: Array) -> Array:
    array.setflags(write=False)
    return array


def _as_subclass(array: Array, cls: type[Array]) -> Array:
    return array.view(cls)
