"""Calls of an actor in another process: `actors.py baton`, or `actors.py ray`."""

import contextlib
import fcntl
import functools
import os
import socket
import struct
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from contender import answer_rounds, time_calls

import baton

Call = Callable[[Any], Any]


class Echo:
    def echo(self, value: Any) -> Any:
        return value


class BatonEcho(Echo, baton.Actor):
    pass


@contextlib.contextmanager
def baton_calls() -> Iterator[dict[str, Call]]:
    actor = baton.spawn(BatonEcho)
    yield {"call": lambda value: actor.echo.ask(value).get()}


def raise_loopback() -> None:
    """A new network namespace has only that interface, and it is down."""
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("Ray is run only in a network namespace of its own: start main.py")
    set_flags, up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


@contextlib.contextmanager
def ray_started(store_bytes: int = 100 << 20) -> Iterator[None]:
    raise_loopback()
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Has it use loopback, on Linux too.
    os.environ["RAY_AUTH_MODE"] = "disabled"  # Faster, and it saves no token in the home folder.
    import ray

    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        ray.init(
            address="local",
            num_cpus=2,
            num_gpus=0,
            object_store_memory=store_bytes,
            include_dashboard=False,
            log_to_driver=False,
            logging_level="ERROR",
            _temp_dir=folder,
        ),
    ):
        yield


@contextlib.contextmanager
def ray_calls() -> Iterator[dict[str, Call]]:
    with ray_started():
        import ray
        import ray.dag

        # A compiled graph takes its actor over, so each way has its own.
        plain, compiled = (
            ray.remote(Echo).options(enable_task_events=False).remote() for _ in range(2)
        )
        with ray.dag.InputNode() as argument:
            output = compiled.echo.bind(argument)
        graph = output.experimental_compile()
        yield {
            "call": lambda value: ray.get(plain.echo.remote(value)),
            "graph": lambda value: graph.execute(value).get(),
        }
        graph.teardown()


def time_echoes(make: Callable[[int], Any], call: Call) -> list[float]:
    assert np.array_equal(call(make(7)), make(7))
    return time_calls(make, call)


if __name__ == "__main__":
    makers: dict[str, Callable[[int], Any]] = {"number": int, "array": lambda n: np.full(5, n)}
    with {"baton": baton_calls, "ray": ray_calls}[sys.argv[1]]() as calls:
        answer_rounds(
            {
                f"{way} {argument}": functools.partial(time_echoes, make, call)
                for way, call in calls.items()
                for argument, make in makers.items()
            }
        )
