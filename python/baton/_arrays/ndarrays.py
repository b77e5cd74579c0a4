"""NumPy's arrays: their dtypes, and those that are more than a tensor."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from baton._arrays.libraries import DTYPE_NAMES, derives_from
from baton._arrays.rebuilders import set_attributes
from baton._arrays.record_state import PICKLING_METHODS
from baton._errors import TypeMismatchError

Array = NDArray[Any]

# NumPy lacks these of Baton's dtypes. A record of that name holds their bits.
_BITS = {name: "u1" for name in DTYPE_NAMES if name.startswith("float") and "_e" in name}
_BITS["bfloat16"] = "u2"
DTYPES = tuple(np.dtype([(name, _BITS[name])] if name in _BITS else name) for name in DTYPE_NAMES)
_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
_MAX_DIMENSIONS = 32 if np.__version__.startswith("1.") else 64


def code_of(dtype: np.dtype[Any]) -> int | None:
    """The number of Baton's dtype, if that says all there is to say of `dtype`."""
    code = _CODES.get(dtype)
    if code is None or dtype.metadata is not None or dtype.names != DTYPES[code].names:
        return None
    return code


def sample_of(dtype: Any) -> Array:
    """No elements of `dtype`, in which a string has got its size and a subarray is unfolded."""
    sample: Array = np.empty(0, dtype)
    _check_holds_no_objects(sample)
    return sample


def _check_holds_no_objects(array: Array) -> None:
    if array.dtype.hasobject:
        raise TypeMismatchError(
            f"an array of {array.dtype} points to memory of this process, and so cannot be in "
            "shared memory: send it as it is, which pickles it"
        )


def given_away(itemsize: int) -> np.dtype[Any]:
    """A type that converts to no number, and whose name says why."""
    return np.dtype([("given away", f"V{itemsize}"), ("with baton.move", "V0")])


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
