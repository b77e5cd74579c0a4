"""Keeps PaddlePaddle's own pickler from moving a tensor out of the pool, away from its sharers."""

import functools
from collections.abc import Callable
from multiprocessing import reduction
from typing import Any

from baton._arrays.libraries import library
from baton.multiprocessing import _pickling


def _reduce(by_file: Callable[[Any], Any], tensor: Any) -> Any:
    is_shared = library("paddlepaddle").is_shared(tensor)
    return _pickling.by_ticket(tensor) if is_shared else by_file(tensor)


def adapt(paddle: Any) -> None:
    reducers = reduction.ForkingPickler._extra_reducers  # type: ignore[attr-defined]
    for cls in reducers.keys() & {paddle.Tensor, paddle.base.framework.EagerParamBase}:
        reduction.register(cls, functools.partial(_reduce, reducers[cls]))
