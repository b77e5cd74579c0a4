"""Finds what an import has left in the process that a fork would lose, or would wrongly share."""

from __future__ import annotations

import fcntl
import os
import signal
import stat
import sys
import threading
import time
from pathlib import Path

from baton import _core

_STATELESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)

# Seconds for which a thread that has been joined may still be listed.
_THREAD_LINGERS_FOR = 0.1


class Resources:
    """Made before the import."""

    def __init__(self) -> None:
        self._descriptors = _descriptors()
        self._mappings = _shared_mappings()

    def hazard(self) -> str | None:
        """After the import: what it has done, as in "has started a thread"."""
        if _core.is_started():
            return "has started Baton's node"
        if "paddle" in sys.modules:
            return "has started PaddlePaddle's runtime"
        if _has_started_cuda():
            return "has started CUDA"
        if _has_children():
            return "has started a process"
        if _has_other_threads():  # Such as an OpenMP team, or JAX's runtime.
            return "has started a thread"
        if any(signal.getitimer(timer)[0] for timer in _TIMERS):
            return "has set a timer"
        for number, target in _descriptors() - self._descriptors:
            if target not in _STATELESS_DEVICES and not _is_log(number):
                return f"has left {target} open"
        if _shared_mappings() - self._mappings:
            return "has mapped shared memory"
        return None


def _descriptors() -> set[tuple[int, str]]:
    found = set()
    for name in os.listdir("/proc/self/fd"):
        try:
            found.add((int(name), os.readlink(f"/proc/self/fd/{name}")))
        except FileNotFoundError:  # The listing's own.
            continue
    return found


def _is_log(number: int) -> bool:
    """Whether it can only be appended to, so that a shared position makes no difference."""
    mode = fcntl.fcntl(number, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
    status = os.fstat(number)
    return (
        mode == os.O_WRONLY | os.O_APPEND
        and stat.S_ISREG(status.st_mode)
        and b"lock:" not in Path(f"/proc/self/fdinfo/{number}").read_bytes()
    )


def _shared_mappings() -> set[bytes]:
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    return {line for line in lines if line.split(None, 2)[1][1::2] == b"ws"}


def _has_started_cuda() -> bool:
    import ctypes

    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == 0)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _is_alone() -> bool:
    return len(os.listdir("/proc/self/task")) == 1


def _has_other_threads() -> bool:
    if _is_alone():
        return False
    if threading.active_count() > 1:
        return True
    # OpenBLAS starts threads as it loads, ends them at a fork, and starts more when it needs them.
    import ctypes

    if (pid := ctypes.PyDLL(None).fork()) == 0:
        os._exit(0)
    if pid > 0:
        os.waitpid(pid, 0)
    deadline = time.monotonic() + _THREAD_LINGERS_FOR
    while not _is_alone() and time.monotonic() < deadline:
        time.sleep(0.001)
    return not _is_alone()
