"""Keeps PaddlePaddle's own pickler from moving a tensor out of the pool, away from its sharers."""

import functools
from collections.abc import Callable
from multiprocessing import reduction
from typing import Any

from baton._arrays.libraries import library
from baton._children.pickles import by_ticket


def _reduce(by_file: Callable[[Any], Any], tensor: Any) -> Any:
    if not library("paddlepaddle").is_shared(tensor):
        return by_file(tensor)
    layout = tuple(tensor.shape), tuple(tensor.strides), str(tensor.dtype)
    return by_ticket(tensor, (tensor.data_ptr(), layout, tensor.stop_gradient))


def adapt(paddle: Any) -> None:
    reducers = reduction.ForkingPickler._extra_reducers  # type: ignore[attr-defined]
    for cls in reducers.keys() & {paddle.Tensor, paddle.base.framework.EagerParamBase}:
        reduction.register(cls, functools.partial(_reduce, reducers[cls]))
