"""A stand-in for `torch.multiprocessing` and `paddle.incubate.multiprocessing`: change the import.

A tensor that is sent becomes shared, as it does there. It costs no descriptor and nothing in
`/dev/shm`, its sender may exit first, and a process that is killed leaves nobody waiting for ever.
Neither framework is needed.
"""

from __future__ import annotations

from multiprocessing import (
    AuthenticationError,
    BufferTooShort,
    ProcessError,
    TimeoutError,
    active_children,
    current_process,
    parent_process,
)

from baton._arrays.after_import import after_import
from baton._errors import InvalidArgumentError
from baton.multiprocessing import _paddle, _torch
from baton.multiprocessing import pool as pool
from baton.multiprocessing._context import DEFAULT as _DEFAULT
from baton.multiprocessing._locks import PoisonedError
from baton.multiprocessing._process import Process
from baton.multiprocessing.spawn import (
    ProcessContext,
    ProcessException,
    ProcessExitedException,
    ProcessRaisedException,
    SpawnContext,
    spawn,
    start_processes,
)

__all__ = [
    "ENV_VAR_PARALLEL_START",
    "Array",
    "AuthenticationError",
    "Barrier",
    "BoundedSemaphore",
    "BufferTooShort",
    "Condition",
    "Event",
    "JoinableQueue",
    "Lock",
    "Manager",
    "Pipe",
    "PoisonedError",
    "Pool",
    "Process",
    "ProcessContext",
    "ProcessError",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "Queue",
    "RLock",
    "RawArray",
    "RawValue",
    "Semaphore",
    "SimpleQueue",
    "SpawnContext",
    "TimeoutError",
    "Value",
    "active_children",
    "allow_connection_pickling",
    "cpu_count",
    "current_process",
    "freeze_support",
    "get_all_sharing_strategies",
    "get_all_start_methods",
    "get_context",
    "get_logger",
    "get_sharing_strategy",
    "get_start_method",
    "log_to_stderr",
    "parent_process",
    "reducer",
    "set_executable",
    "set_forkserver_preload",
    "set_sharing_strategy",
    "set_start_method",
    "spawn",
    "start_processes",
]

ENV_VAR_PARALLEL_START = "TORCH_MP_PARALLEL_START"

Array = _DEFAULT.Array
Barrier = _DEFAULT.Barrier
BoundedSemaphore = _DEFAULT.BoundedSemaphore
Condition = _DEFAULT.Condition
Event = _DEFAULT.Event
JoinableQueue = _DEFAULT.JoinableQueue
Lock = _DEFAULT.Lock
Manager = _DEFAULT.Manager
Pipe = _DEFAULT.Pipe
Pool = _DEFAULT.Pool
Queue = _DEFAULT.Queue
RLock = _DEFAULT.RLock
RawArray = _DEFAULT.RawArray
RawValue = _DEFAULT.RawValue
Semaphore = _DEFAULT.Semaphore
SimpleQueue = _DEFAULT.SimpleQueue
Value = _DEFAULT.Value
allow_connection_pickling = _DEFAULT.allow_connection_pickling
cpu_count = _DEFAULT.cpu_count
freeze_support = _DEFAULT.freeze_support
get_all_start_methods = _DEFAULT.get_all_start_methods
get_context = _DEFAULT.get_context
get_logger = _DEFAULT.get_logger
get_start_method = _DEFAULT.get_start_method
log_to_stderr = _DEFAULT.log_to_stderr
reducer = _DEFAULT.reducer
set_executable = _DEFAULT.set_executable
set_forkserver_preload = _DEFAULT.set_forkserver_preload
set_start_method = _DEFAULT.set_start_method

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that PyTorch has for them."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """What was last set."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Changes nothing but what `get_sharing_strategy` says: all tensors go by Baton's pool."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        known = " or ".join(sorted(get_all_sharing_strategies()))
        raise InvalidArgumentError(f"a sharing strategy is {known}, not {new_strategy!r}")
    _strategy = new_strategy


after_import("torch", _torch.adapt)
after_import("paddle", _paddle.adapt)
