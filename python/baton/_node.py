"""The process's node, which starts when it is first needed and ends with the interpreter."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable
from typing import Literal

from baton import _core, _debugging, _exit
from baton._arguments import count_of, device_index, number_of
from baton._debugging import log_records
from baton._errors import TypeMismatchError
from baton._logging_locks import logging_unlocked

GpuSharing = Literal["best", "classic", "staging"]


def configure(
    *,
    pool_bytes: int = 0,
    threads: int = 1,
    stall_after: float | None = 10.0,
    trusted_users: Iterable[int] = (),
    gpu_pool_bytes: int = 0,
    gpu_sharing: GpuSharing = "best",
    inspectable: bool = True,
    credentials: str | os.PathLike[str] = "",
    lost_after: float | None = 10.0,
    unpickle_from_hosts: bool = False,
    stop_timeout: float | None = 30.0,
) -> None:
    """Sets the options of this process's node, and of those that its forked children start.

    Raises `InvalidArgumentError` once the node has started.

    Args:
        pool_bytes: The most that this process's arrays may take. It costs nothing until it is
            used. With 0, half of the memory that the machine or the cgroup has.
        threads: Workers for supervisors and the like: with 0, one a core. A Python actor has a
            thread of its own.
        stall_after: Seconds after which an actor that finishes none of this process's messages
            is reported as stalled, and a wait that is likely to be a deadlock is logged.
        trusted_users: Ids of other users who may be peers, and so write to this process's pool.
        gpu_pool_bytes: The most that the pool may take of each GPU. With 0, all of it.
        gpu_sharing: How GPU arrays reach other processes.
        inspectable: Whether the `baton` command of this user can see the node, and the actors that
            it spawns.
        credentials: A folder from `make_credentials`, for `tls://` addresses. If empty, the one
            that `BATON_CREDENTIALS` names. Spawned processes inherit it, and the next two.
        lost_after: Seconds of silence after which a node on another host is lost.
        unpickle_from_hosts: Whether to load pickles from other hosts, which can run any code.
        stop_timeout: Seconds for which `shutdown` and the program's exit wait for a handler, or
            for backlogs that do not shrink. Spawned processes inherit it.
    """
    if not isinstance(unpickle_from_hosts, bool):
        raise TypeMismatchError(f"unpickle_from_hosts is a bool, not {unpickle_from_hosts!r}")
    _core.configure(
        count_of("threads", threads),
        count_of("pool_bytes", pool_bytes, 64),
        stall_after,
        [count_of("a user id", user) for user in trusted_users],
        count_of("gpu_pool_bytes", gpu_pool_bytes, 64),
        number_of("gpu_sharing", gpu_sharing, GpuSharing),
        bool(inspectable),
        os.fsencode(credentials),
        lost_after,
        unpickle_from_hosts,
        stop_timeout,
    )


def shutdown() -> None:
    """Has the actors finish what was sent to them, then stops them, and waits for all that.

    Timers stop, and a wait that can no longer succeed raises `ClosedError`. What outlasts
    `stop_timeout` is logged and given up. Refs and channel ends are closed from then on, and arrays
    stay valid. The next use of Baton starts a new node. The interpreter does this by itself when it
    exits, unless an exception ends it.
    """
    _exit.expect_other_threads()
    with logging_unlocked():
        _core.shutdown(None, False, False)
        _debugging.finish_log()


def stats() -> dict[str, int]:
    """The node's counters, such as `live_blocks`, `live_bytes` and `bytes_copied`."""
    return _core.stats()


def gpu_stats(device: object = "cuda") -> dict[str, int]:
    """The counters of the node's pool on a GPU. Raises `UnsupportedError` if there is no such GPU.

    `allocated_bytes` are in this process's arrays. `active_bytes` add those that other processes or
    unfinished work hold, and are `requested_bytes` before rounding. `reserved_bytes` are taken
    from the driver, up to `budget_bytes`. All but the last have a `peak_` too.
    """
    return _core.gpu_stats(device_index(device))


def empty_gpu_cache(device: object = "cuda") -> None:
    """Gives the driver back what the pool has reserved and can spare. It fails as `gpu_stats`."""
    _core.empty_gpu_cache(device_index(device))


def log(level: int, text: str) -> None:
    """Takes what no caller can be told: a failed actor, a lost link, a dropped message."""
    if text.startswith(log_records.PREFIX):
        _debugging.take_log_line(text)
        return
    levels = (logging.INFO, logging.WARNING, logging.ERROR)
    logging.getLogger("baton").log(levels[min(level, len(levels) - 1)], "%s", text)
