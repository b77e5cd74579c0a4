"""JAX's arrays. One on the host travels as a NumPy array, and arrives as it would from a pickle.

That is on the default device, not committed to it, and weakly typed if it was. DLPack would commit
it and lose the weak type.
"""

from typing import Any

import jax
import numpy as np

from baton import _core
from baton._arrays.libraries import DTYPE_NAMES, PADDED_NAMES, Rights


def has_numbers(array: Any) -> bool:
    """Unlike an array of random keys, whose pickle holds one that has."""
    return isinstance(array.dtype, np.dtype)


def is_on_host(array: Any) -> bool:
    return all(device.platform == "cpu" for device in array.devices())


def suits_dlpack(array: Any) -> bool:
    name = array.dtype.name
    return name in DTYPE_NAMES and name not in PADDED_NAMES and not array.weak_type


def reduce(array: Any) -> Any:
    return from_numpy, (np.asarray(array), array.weak_type)


def from_numpy(elements: Any, is_weak: bool) -> Any:
    if not isinstance(elements, np.ndarray):  # A batch or a sample, on a GPU or for PyTorch.
        return jax.numpy.from_dlpack(elements)
    # JAX keeps the memory that it is given, and takes it that nobody writes there.
    block = _core.block_of(elements)
    if block is not None and block.rights == Rights.SHARED:
        elements = elements.copy()
    array = jax.device_put(elements)
    if is_weak:
        array.aval = array.aval.update(weak_type=True)  # As JAX does when it unpickles.
    return array
