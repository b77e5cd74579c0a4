"""Where and how an actor runs."""

from __future__ import annotations

import inspect
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from baton._arguments import count_of, number_of, os_bytes_of, text_of
from baton._channels import Overflow
from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._node import GpuSharing

Restart = Literal["on_failure", "always", "never"]


@dataclass(frozen=True, kw_only=True)
class SpawnOptions:
    """The `options` of `spawn`. Those after `start_timeout` concern a process of its own.

    Attributes:
        name: For errors, logs and `Down`. If empty, the name of the class.
        own_process: If false, the actor gets a thread of this process, and shares its GIL.
        mailbox: How many messages from each sending process may wait.
        overflow: What a full mailbox does with one more.
        max_concurrency: How many messages may be in hand at once. `async` methods interleave, and
            plain ones run on that many threads.
        start_timeout: Seconds for the program to start and the actor to be constructed.
        executable: The Python interpreter to run. If empty, this one.
        environment: Added to this process's environment.
        threads: As in `configure`, for the child. So are the three after it.
        kill_when_stalled_for: Kills the process once it has been stopped, or stuck in one method,
            for that many seconds.
        dedicated_thread: Lets a C++ actor block, as a Python one always may.
        cores: The cores that all its threads run on, from among this process's.
        numa_node: The NUMA node that its memory and its pool come from, while that has room.
            Without `cores`, it also runs on that node's.
        gpus: The GPUs that it sees, by their indices in this process. An empty list hides all.
        math_threads: Threads for OpenMP, MKL, OpenBLAS, PyTorch and the like. By default, what the
            user has set in the environment, or else one for each of `cores`, or else 1.
    """

    name: str = ""
    own_process: bool = True
    mailbox: int = 256
    overflow: Overflow = "wait"
    max_concurrency: int = 1
    start_timeout: float | None = 60.0
    executable: str | os.PathLike[str] = ""
    environment: Mapping[str, str] = field(default_factory=dict)
    threads: int = 1
    pool_bytes: int = 0
    gpu_pool_bytes: int = 0
    gpu_sharing: GpuSharing = "best"
    kill_when_stalled_for: float | None = None
    dedicated_thread: bool = False
    cores: Collection[int] | None = None
    numa_node: int | None = None
    gpus: Sequence[int] | None = None
    math_threads: int | None = None


@dataclass(frozen=True, kw_only=True)
class ChildOptions(SpawnOptions):
    """The `options` of `Supervisor.spawn`.

    Attributes:
        restart: When a child that has ended is started again.
    """

    restart: Restart = "on_failure"


@dataclass(frozen=True, kw_only=True)
class StageOptions(SpawnOptions):
    """The `options` of a pipeline's stage. The pipeline sets `mailbox` and `overflow` itself.

    Attributes:
        replicas: Copies of the role. Those of a relay or a consumer take the items by turns.
    """

    replicas: int = 1


def checked(options: SpawnOptions | None, heeded: type = SpawnOptions) -> SpawnOptions:
    """`options`, unless they ask for more than the class `heeded` can say."""
    if options is None:
        return SpawnOptions()
    if not isinstance(options, SpawnOptions):
        raise TypeMismatchError(
            f"`options` is for baton.SpawnOptions, not {type(options).__name__}: pass a "
            "constructor's argument of that name by position"
        )
    if isinstance(options, ChildOptions) and heeded is not ChildOptions:
        raise TypeMismatchError("only Supervisor.spawn heeds `restart`: use baton.SpawnOptions")
    if isinstance(options, StageOptions) and heeded is not StageOptions and options.replicas != 1:
        raise TypeMismatchError("only a pipeline heeds `replicas`: spawn each one")
    return options


def check_keywords(cls: type, keywords: Iterable[str]) -> None:
    """Raises for an option that was passed as if it were an argument of the constructor."""
    homes = (StageOptions, ChildOptions, SpawnOptions)
    home_of = {option.name: home for home in homes for option in fields(home)}
    for keyword in filter(home_of.__contains__, keywords):
        try:
            inspect.signature(cls).bind_partial(**{keyword: None})
        except ValueError:  # It has no signature to go by.
            return
        except TypeError:
            raise TypeMismatchError(
                f"{cls.__name__}() takes no argument `{keyword}`: for Baton's option, pass "
                f"options=baton.{home_of[keyword].__name__}({keyword}=...)"
            ) from None


def _indices_of(name: str, indices: Collection[int] | None) -> list[int] | None:
    if indices is None:
        return None
    if isinstance(indices, (str, bytes)) or not isinstance(indices, Collection):
        raise TypeMismatchError(f"{name} is a list of ints, not {indices!r}")
    return [count_of(f"each of {name}", index) for index in indices]


def _native_placement(options: SpawnOptions) -> dict[str, Any]:
    cores, node, threads = (
        _indices_of("cores", options.cores),
        options.numa_node,
        options.math_threads,
    )
    if cores == []:
        raise InvalidArgumentError("`cores` is empty: name at least one, or leave it out")
    if threads is not None and count_of("math_threads", threads) == 0:
        raise InvalidArgumentError("math_threads is at least 1, or None")
    return {
        "cores": cores or [],
        "numa_node": None if node is None else count_of("numa_node", node),
        "gpus": _indices_of("gpus", options.gpus),
        "math_threads": int(threads or 0),
    }


def native_options(options: SpawnOptions, name: str, **environment: str) -> dict[str, Any]:
    """What `blueprint_of` in spawning.cpp reads. `name` serves if the options have none."""
    if not isinstance(options.environment, Mapping):
        raise TypeMismatchError(f"an environment is a dict, not {options.environment!r}")
    variables = {**options.environment, **environment}
    return {
        "name": text_of("a name", options.name) or name[:48],
        "mailbox": count_of("mailbox", options.mailbox),
        "overflow": number_of("overflow", options.overflow, Overflow),
        "dedicated_thread": bool(options.dedicated_thread),
        "max_concurrency": count_of("max_concurrency", options.max_concurrency),
        "environment": [
            [os_bytes_of("each name and value of an environment", text) for text in entry]
            for entry in variables.items()
        ],
        "threads": count_of("threads", options.threads),
        "pool_bytes": count_of("pool_bytes", options.pool_bytes, 64),
        "gpu_pool_bytes": count_of("gpu_pool_bytes", options.gpu_pool_bytes, 64),
        "gpu_sharing": number_of("gpu_sharing", options.gpu_sharing, GpuSharing),
        "start_timeout": options.start_timeout,
        "kill_when_stalled_for": options.kill_when_stalled_for,
        **_native_placement(options),
    }
