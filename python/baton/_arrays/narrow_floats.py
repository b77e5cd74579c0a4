"""The floats that NumPy lacks, for programs that use ml_dtypes or JAX."""

from typing import Any

from baton._arrays.libraries import is_ndarray, library


def to_ml_dtypes(array: Any) -> Any:
    """A NumPy array of the bits of a float that NumPy lacks, with ml_dtypes' type for that float.

    It is a view, except that pairs of 4-bit floats are copied apart, which doubles the last extent.
    Anything else is returned as it is.
    """
    is_batons = is_ndarray(array) and library("ndarrays").code_of(array.dtype) is not None
    return library("conversions").with_ml_dtype(array) if is_batons else array
