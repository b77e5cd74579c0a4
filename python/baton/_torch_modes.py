"""Keeps a `with torch.no_grad():` around a `yield` or an `await` to the code inside it.

PyTorch keeps such modes for each thread. An actor runs other code on the thread while a generator
or a task is suspended, and may resume a generator on another thread.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Coroutine, Generator
from typing import Any, NamedTuple, TypeVar, cast

T = TypeVar("T")

_AUTOCAST_DEVICES = ("cpu", "cuda")


class _Modes(NamedTuple):
    grad: bool = True
    inference: bool = False
    autocast: tuple[tuple[str, Any], ...] = ()  # Each device that has it, with its dtype.
    autocast_depth: int = 0  # At 0, PyTorch forgets the weights that it has cast.
    function_modes: tuple[Any, ...] = ()  # Such as that of `with torch.device(...)`.
    stream: Any = None


def _loaded_torch() -> Any:
    torch: Any = sys.modules.get("torch")
    return None if torch is None or getattr(torch.__spec__, "_initializing", False) else torch


def _read(torch: Any) -> _Modes:
    torch.autocast_increment_nesting()
    return _Modes(
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        tuple(
            (device, torch.get_autocast_dtype(device))
            for device in _AUTOCAST_DEVICES
            if torch.is_autocast_enabled(device)
        ),
        torch.autocast_decrement_nesting(),
        tuple(map(torch._C._get_function_stack_at, range(torch._C._len_torch_function_stack()))),
        torch.cuda.current_stream() if torch.cuda.is_initialized() else None,
    )


def _change(torch: Any, now: _Modes, wanted: _Modes) -> None:
    """All but inference mode, which only a guard can set."""
    torch.set_grad_enabled(wanted.grad)
    dtypes = dict(wanted.autocast)
    for device in _AUTOCAST_DEVICES:
        torch.set_autocast_enabled(device, device in dtypes)
        if device in dtypes:
            torch.set_autocast_dtype(device, dtypes[device])
    for _ in range(now.autocast_depth, wanted.autocast_depth):
        torch.autocast_increment_nesting()
    for _ in range(wanted.autocast_depth, now.autocast_depth):
        torch.autocast_decrement_nesting()
    torch.clear_autocast_cache()
    for _ in now.function_modes:
        torch._C._pop_torch_function_stack()
    for mode in wanted.function_modes:
        torch._C._push_on_torch_function_stack(mode)
    if now.stream != wanted.stream and now.stream is not None:
        torch.cuda.set_stream(wanted.stream or torch.cuda.default_stream())


class OwnModes:
    """The modes that one generator or coroutine has set, while it is suspended."""

    __slots__ = ("_guard", "_own")

    def __init__(self) -> None:
        self._own: _Modes | None = None
        self._guard: Any = None

    def resume(self, run: Callable[..., T], *args: object) -> T:
        """Calls `run` under them. If it is the end and it had none, what it has set stays."""
        torch = _loaded_torch()
        outer = _Modes() if torch is None else _read(torch)
        own, self._own = self._own, None
        if own is not None:
            if (guard := self._guard) is not None:
                self._guard = None
                guard.__exit__(None, None, None)
            _change(torch, outer, own)
        try:
            result = run(*args)
        except BaseException:
            if own is not None:
                _change(torch, _read(torch), outer)
            raise
        if (torch := torch or _loaded_torch()) is not None and (now := _read(torch)) != outer:
            if now.inference != outer.inference:
                self._guard = torch._C._InferenceMode(outer.inference)
                self._guard.__enter__()
            _change(torch, now, outer)
            self._own = now
        return result


class CoroutineWithOwnModes(Coroutine[Any, Any, T]):
    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._coroutine = coroutine
        self._modes = OwnModes()

    def send(self, value: Any) -> Any:
        return self._modes.resume(self._coroutine.send, value)

    def throw(self, *exception: Any) -> Any:
        return self._modes.resume(self._coroutine.throw, *exception)

    def close(self) -> None:
        self._modes.resume(self._coroutine.close)

    def __await__(self) -> Generator[Any, Any, T]:
        return cast("Generator[Any, Any, T]", self)

    def __next__(self) -> Any:
        return self.send(None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)
