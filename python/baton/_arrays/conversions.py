"""The NumPy arrays that are sent for arrays which C++ could not read as they are."""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from baton import _core
from baton._arrays.libraries import DTYPE_NAMES
from baton._arrays.ndarrays import DTYPES, Array, code_of


def is_of_ml_dtypes(dtype: np.dtype[Any]) -> bool:
    """Whether it is that library's form of a dtype which Baton has and NumPy lacks."""
    is_known = dtype.name in DTYPE_NAMES and dtype.isnative and dtype.metadata is None
    return is_known and dtype.type is getattr(sys.modules.get("ml_dtypes"), dtype.name, None)


def bits_of(array: Array) -> Array | None:
    """A view of `array` with a dtype of Baton's, if there is one that means the same."""
    if is_of_ml_dtypes(array.dtype):
        return array.view(DTYPES[DTYPE_NAMES.index(array.dtype.name)])
    return None if code_of(array.dtype) is None else array


def with_ml_dtype(bits: Any) -> Any:
    """Undoes `bits_of`. Pairs of 4-bit floats, which ml_dtypes lacks, are copied apart."""
    if not isinstance(bits, np.ndarray) or bits.dtype.names is None:
        return bits
    name = bits.dtype.names[0]
    if name == "float4_e2m1fn_x2":
        pairs = np.atleast_1d(bits[name])
        shape = (*pairs.shape[:-1], 2 * pairs.shape[-1])
        bits, name = np.stack([pairs & 15, pairs >> 4], -1).reshape(shape), "float4_e2m1fn"
    return bits.view(getattr(import_module("ml_dtypes"), name))


def dense(array: Array) -> Array:
    """`array` for where only its elements count, without what would have it pickled."""
    if isinstance(array, np.memmap):
        array = np.asarray(array)
    is_field = any(step % (array.itemsize or 1) for step in array.strides)  # Of packed records.
    must_stay_unaligned = not array.flags.aligned and _core.block_of(array) is not None
    return array.copy("K") if is_field or must_stay_unaligned else array
