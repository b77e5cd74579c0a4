"""Pickles for what is neither an array nor a number: infos, exceptions and unusual actions."""

from __future__ import annotations

import contextlib
import io
import pickle
import sys
from typing import Any, NoReturn

from baton import _by_value
from baton._future import describe, rebuild

_PROTOCOL = 5  # Under earlier ones an array loses its byte order.

loads = pickle.loads


class _Pickler(_by_value.Pickler):
    def reducer_override(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or type(value) is not torch.Tensor:
            return super().reducer_override(value)
        # PyTorch's own pickle of one row is slow, and has the whole batch.
        if not value.requires_grad:
            with contextlib.suppress(TypeError, RuntimeError):
                return torch.from_numpy, (value.numpy().copy(),)
        row = value.detach().clone().requires_grad_(value.requires_grad)
        return row.__reduce_ex__(_PROTOCOL)


class _WithoutConstructor:
    def __init__(self, exception: BaseException) -> None:
        self._exception = exception

    def __reduce__(self) -> tuple[Any, ...]:
        exception = self._exception
        return _new_exception, (type(exception), exception.args), vars(exception)


def _new_exception(cls: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    exception = cls.__new__(cls)
    exception.args = args
    return exception


def dumps(value: object) -> bytes:
    if type(value) in (int, float):  # As from a list of actions.
        return pickle.dumps(value)
    file = io.BytesIO()
    _Pickler(file, _PROTOCOL).dump(value)
    return file.getvalue()


def dump_exception(exception: BaseException) -> bytes:
    kind, text, pickled = describe(exception)
    try:
        loads(pickled or b"")
    except Exception:  # As when its constructor takes other arguments than it passes on.
        with contextlib.suppress(Exception):
            pickled = dumps(_WithoutConstructor(exception))
    return pickle.dumps((kind, text, pickled))


def raise_exception(note: bytes, env: int) -> NoReturn:
    exception = rebuild(loads(note))
    notes = [*getattr(exception, "__notes__", ()), f"It was raised by environment {env}."]
    vars(exception).update(env_id=env, __notes__=notes)
    try:
        raise exception
    finally:
        del exception  # Or its traceback would keep the vector until the next collection.
