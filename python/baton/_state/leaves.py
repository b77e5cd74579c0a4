"""The arrays of a state: which library each is of, and the form in which C++ reads it."""

import functools
import operator
import sys
from collections.abc import Collection
from typing import Any

from baton._arrays.libraries import derives_from, is_tensor, library
from baton._state import classes, ties

_dtype_of, _flags_of = operator.attrgetter("dtype"), operator.attrgetter("flags.num")
_CONTIGUOUS_AND_ALIGNED = 0x101  # NPY_ARRAY_CARRAY_RO


def is_array(value: Any) -> bool:
    return hasattr(type(value), "__dlpack__") and not classes.is_variable(type(value))


def is_random_key(value: Any) -> bool:
    is_jax = derives_from(type(value), "jax", "Array")
    return is_jax and not library("jax_arrays").has_numbers(value)


def library_of(array: Any) -> str:
    """The kind of an array's node. Those of other libraries arrive as NumPy's."""
    cls = type(array)
    if derives_from(cls, "torch", "Tensor"):
        return "torch"
    if derives_from(cls, "jax", "Array"):
        return "jax.weak" if array.weak_type else "jax"
    is_ndarray = derives_from(cls, "numpy", "ndarray")
    return "ml_dtypes" if is_ndarray and _is_of_ml_dtypes(array.dtype) else "numpy"


def _is_of_ml_dtypes(dtype: Any) -> bool:
    return dtype.isbuiltin == 2 and bool(library("conversions").is_of_ml_dtypes(dtype))


def are_plain_numpy(arrays: Collection[Any]) -> bool:
    """Whether C++ can read each as it is. This runs no Python code for each, and so is quick."""
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
    if type(next(iter(arrays))) is not ndarray or len(set(map(type, arrays))) != 1:
        return False
    if "ml_dtypes" in sys.modules and any(map(_is_of_ml_dtypes, set(map(_dtype_of, arrays)))):
        return False
    flags: int = functools.reduce(operator.and_, set(map(_flags_of, arrays)))
    return flags & _CONTIGUOUS_AND_ALIGNED == _CONTIGUOUS_AND_ALIGNED


def common_library(arrays: Collection[Any]) -> str | None:
    """None unless they are arrays of one library."""
    if all(derives_from(cls, "torch", "Tensor") for cls in set(map(type, arrays))):
        return "torch"
    if not all(map(is_array, arrays)) or any(map(is_random_key, arrays)):
        return None
    kind, *others = set(map(library_of, arrays))
    return None if others else kind


def make_dense(arrays: dict[str, Any]) -> dict[str, Any]:
    """Replaces those of NumPy's that C++ could not read as they are."""
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", ())
    # By id, so that tied ones are converted once. Each is kept, so that no other gets its id.
    dense: dict[int, tuple[Any, Any]] = {}
    for name, array in arrays.items():
        is_plain = type(array) is ndarray and (flags := array.flags).c_contiguous and flags.aligned
        if not is_plain and isinstance(array, ndarray):
            if id(array) not in dense:
                dense[id(array)] = (array, library("conversions").dense(array))
            arrays[name] = dense[id(array)][1]
    return arrays


def on_host(arrays: dict[str, Any]) -> dict[str, Any]:
    """The same elements in a form that a file is written from with no copy in a pool."""
    copies: dict[object, Any] = {}

    def convert(array: Any) -> Any:
        if is_tensor(array) and not array.is_cpu and not array.is_meta and ties.can_tie(array):
            if (key := ties.key_of(array)) not in copies:
                copies[key] = array.detach().cpu()
            return copies[key]
        if derives_from(type(array), "jax", "Array"):
            bits = library("conversions").bits_of(sys.modules["numpy"].asarray(array))
            return array if bits is None else bits
        return array

    return {name: convert(array) for name, array in arrays.items()}
