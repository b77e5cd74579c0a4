"""PaddlePaddle's tensors and parameters.

They leave by DLPack, but on the host they do not arrive that way. PaddlePaddle keeps one deleter
for each address that it has imported, and so would never free two tensors at one address, as an
array and its first row are.
"""

import json
import math
import os
import threading
from typing import Any

import numpy as np
import paddle
from paddle import Tensor
from paddle.base import core
from paddle.base.framework import EagerParamBase

from baton import _core
from baton._arrays import frameworks
from baton._arrays.libraries import DTYPE_NAMES, Rights, is_paddle
from baton._arrays.rebuilders import set_attributes
from baton._errors import MalformedError, NonLeafError

Shape = tuple[int, ...]

DTYPES = tuple(getattr(core.DataType, name.upper(), None) for name in DTYPE_NAMES)
_DLPACK_HOST = (1, 0)

# For those that PaddlePaddle does not take from NumPy as they are: a type of the same width.
_BITS = {
    "uint16": "int16",
    "uint32": "int32",
    "uint64": "int64",
    "bfloat16": "int16",
    "float8_e4m3fn": "int8",
    "float8_e5m2": "int8",
}

_moving = threading.Lock()
os.register_at_fork(
    before=_moving.acquire, after_in_parent=_moving.release, after_in_child=_moving.release
)


def _is_dense(tensor: Any) -> bool:
    has_memory = tensor.is_dense() and (tensor._is_initialized() or 0 in tensor.shape)
    return bool(has_memory and not tensor.is_dist() and tensor.dtype in DTYPES)


def _is_on_host(tensor: Any) -> bool:
    return bool(tensor.place.is_cpu_place())


def _is_plain_data(value: object) -> bool:
    """Whether JSON gives it back as it is."""
    if type(value) is dict:
        return all(type(key) is str and _is_plain_data(item) for key, item in value.items())
    return type(value) in (type(None), bool, int, float, str)


def _flags_of(tensor: Any) -> list[Any]:
    """Only a parameter's name is kept, by which an optimizer knows it."""
    name = tensor.name if type(tensor) is EagerParamBase else None
    return [name, tensor.stop_gradient, tensor.persistable]


def export(tensor: Any) -> tuple[str, object] | None:
    """What `tensor` is besides its elements, and a capsule. None if it takes a pickle."""
    if not _is_dense(tensor) or not _is_plain_data(vars(tensor)):
        return None
    capsule = frameworks.capsule_of(tensor.detach())
    if capsule is None or not _core.can_read_capsule(capsule):
        return None
    return json.dumps([*_flags_of(tensor), vars(tensor)], separators=(",", ":")), capsule


def make(view: _core.View, description: str) -> Any:
    try:
        name, stop_gradient, persistable, attributes = json.loads(description)
    except (TypeError, ValueError) as error:
        raise MalformedError("the message has a damaged tensor of PaddlePaddle's") from error
    is_on_host = view.__dlpack_device__() == _DLPACK_HOST
    elements = _on_host(view) if is_on_host else paddle.from_dlpack(view)
    tensor = _finish(elements, name, stop_gradient, persistable)
    if name is not None:
        vars(tensor).clear()  # What its constructor has set is among `attributes` too.
    set_attributes(tensor, attributes)
    return tensor


def _on_host(view: _core.View) -> Any:
    code, offset, shape, strides = view.layout
    name = DTYPE_NAMES[code]
    bits = np.dtype(_BITS.get(name, name))
    if 0 in shape:
        tensor = paddle.to_tensor(np.empty(shape, bits), place=core.CPUPlace())
    else:
        tensor = _over(view, bits, offset, shape, strides)
    return paddle.view(tensor, DTYPES[code]) if name in _BITS else tensor


def _over(block: Any, dtype: Any, offset: int, shape: Shape, strides: Shape) -> Any:
    """A tensor over part of `block`, which it keeps alive through a NumPy array."""
    reaches = [(size - 1) * step for size, step in zip(shape, strides, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    span = np.frombuffer(
        block, dtype, sum(map(abs, reaches)) + 1, (offset - before) * dtype.itemsize
    )
    tensor = Tensor()
    tensor.get_tensor().set(span, core.CPUPlace(), zero_copy=True)
    if any(step != math.prod(shape[axis + 1 :]) for axis, step in enumerate(strides)):
        return paddle.as_strided(tensor, shape, strides, before * dtype.itemsize)
    tensor.get_tensor()._set_dims(shape)
    return tensor


def _finish(elements: Any, name: str | None, stop_gradient: bool, persistable: bool) -> Any:
    tensor = elements
    if name is not None:
        tensor = EagerParamBase(list(elements.shape), elements.dtype, name=name)
        elements._share_underline_tensor_to(tensor)
    tensor.stop_gradient, tensor.persistable = stop_gradient, persistable
    return tensor


def _needs_graph(tensor: Any) -> bool:
    return not tensor.stop_gradient and not tensor.is_leaf


def _rights_of(tensor: Any) -> int | None:
    """None unless it is in Baton's memory."""
    block = _core.find_block(tensor.data_ptr(), 1) if tensor.size else None
    return None if block is None else block.rights


def _is_private(tensor: Any) -> bool:
    return bool(tensor.size) and _rights_of(tensor) not in (Rights.SHARED, Rights.FROZEN)


def is_shared(tensor: Any) -> bool:
    return _is_dense(tensor) and _is_on_host(tensor) and _rights_of(tensor) == Rights.SHARED


def can_be_queued(tensor: Any) -> bool:
    """Whether `multiprocessing` can send it as it is, with no call of `share_in_place`."""
    is_dense_here = _is_dense(tensor) and _is_on_host(tensor)
    return is_dense_here and not _needs_graph(tensor) and not _is_private(tensor)


def reduce(tensor: Any, for_queue: bool, carry: Any) -> Any:
    """How to pickle `tensor`, whose elements `carry` sends beside the pickle."""
    if for_queue and _needs_graph(tensor):
        raise NonLeafError(
            "a non-leaf tensor that needs a gradient cannot be sent, since autograd does not cross "
            "processes: send tensor.detach()"
        )
    if not _is_dense(tensor) or (for_queue and not _is_on_host(tensor)):
        return NotImplemented
    if _is_plain_data(vars(tensor)):
        return NotImplemented if export(tensor) is None else carry(tensor)
    return _finish, (tensor.detach(), *_flags_of(tensor)), vars(tensor), None, None, set_attributes


def share_in_place(carried: list[object], timeout: float | None) -> None:
    """Moves the tensors among `carried` into the pool. Those that overlap still do."""
    tensors: list[Any] = [each for each in carried if is_paddle(type(each)) and _is_private(each)]
    if not tensors:
        return
    copies = _core.with_rights([tensor.detach() for tensor in tensors], True, timeout)
    with _moving:
        for tensor, copy in zip(tensors, copies, strict=True):
            if _is_private(tensor):  # Another thread may have been first.
                tensor.get_tensor()._share_data_with(copy.get_tensor())
