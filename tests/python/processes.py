"""What the tests of baton.multiprocessing share."""

import gc
import os
import re
import signal
from pathlib import Path

import pytest
from support import PATIENCE, eventually, status_of

import baton
import baton.multiprocessing as mp

FORK = mp.get_context("fork")

every_method = pytest.mark.parametrize(
    "context",
    [mp.get_context(method) for method in ("fork", "spawn", "forkserver")],
    ids=lambda context: context.get_start_method(),
)


def started(target, *args, context=FORK):
    process = context.Process(target=target, args=args, daemon=True)
    process.start()
    return process


def finish(*processes):
    for process in processes:
        process.join(PATIENCE)
        assert process.exitcode == 0


def kill(process):
    process.kill()
    process.join(PATIENCE)
    assert process.exitcode == -signal.SIGKILL


def await_sleep(process):
    """Until its main thread sleeps on a futex, as every wait of Baton's does."""
    wchan = Path(f"/proc/{process.pid}/wchan")
    eventually(
        lambda: status_of(process.pid)[0] == "S" and re.search("futex|^0", wchan.read_text())
    )


def stop(process):
    os.kill(process.pid, signal.SIGSTOP)
    eventually(lambda: status_of(process.pid)[0] == "T")


def mappings():
    return Path("/proc/self/maps").read_text().splitlines()


def in_dev_shm():
    """What this process has mapped from there, whether or not it still has a name."""
    return [line for line in mappings() if "/dev/shm" in line]


def resources():
    gc.collect()
    stats = baton.stats()
    return {
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
        "shared mappings": sum("memfd:" in line for line in mappings()),
        "/dev/shm": in_dev_shm(),
        "blocks": stats["live_blocks"] + stats["borrowed_blocks"],
    }


def echo(requests, replies):
    while (message := requests.get()) is not None:
        replies.put(message)


def put_all(target, messages):
    for message in messages:
        target.put(message)


def take_on_request(requests, source, replies):
    for count in iter(requests.get, None):
        replies.put([source.get() for _ in range(count)])
