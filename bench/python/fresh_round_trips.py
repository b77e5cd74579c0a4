"""Round trips with fresh shared memory each way: `fresh_round_trips.py baton` or `iceoryx2`.

Each side allocates, writes a number to the first 8 bytes and sends. The other reads the number and
lets go of the memory, within the time that is measured. iceoryx2 polls without ever sleeping.
"""

import contextlib
import ctypes
import functools
import importlib
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from contender import answer_rounds, time_calls
from report import Round

import baton

COUNTS = {"1 KiB": (1 << 10) // 8, "1 MiB": (1 << 20) // 8}
STYLES = ("arrays", "payload", "addresses")
END_OF_ROUND = -1


class Incrementer(baton.Actor):
    def increment(self, request: Any) -> Any:
        reply = baton.empty(len(request), np.int64)
        reply[0] = request.item(0) + 1
        return baton.move(reply)


def time_baton(ask: Callable[[Any], Any], count: int) -> list[float]:
    def round_trip(number: int) -> None:
        request = baton.empty(count, np.int64)
        request[0] = number
        assert ask(baton.move(request)).get().item(0) == number + 1

    times = time_calls(int, round_trip)
    assert baton.stats()["bytes_copied"] == 0
    return times


@contextlib.contextmanager
def baton_rounds() -> Iterator[dict[str, Round]]:
    actor = baton.spawn(Incrementer)
    ask = actor.increment.ask
    yield {size: functools.partial(time_baton, ask, count) for size, count in COUNTS.items()}


class Ports:
    """One side's publisher and subscriber for each size, with the least that they need."""

    def __init__(self, folder: str, out: str, back: str) -> None:
        iox = importlib.import_module("iceoryx2")
        iox.set_log_level(iox.LogLevel.Error)
        config = iox.config.default()
        config.global_cfg.root_path = iox.Path.new(folder)
        config.global_cfg.prefix = iox.FileName.new(os.path.basename(folder))
        builder = iox.NodeBuilder.new().signal_handling_mode(iox.SignalHandlingMode.Disabled)
        self.node = builder.config(config).create(iox.ServiceType.Ipc)

        def service(name: str, count: int) -> Any:
            named = self.node.service_builder(iox.ServiceName.new(f"{name} {count}"))
            return (
                named.publish_subscribe(ctypes.c_int64 * count)
                .max_publishers(1)
                .max_subscribers(1)
                .history_size(0)
                .subscriber_max_buffer_size(1)
                .enable_safe_overflow(False)
                .open_or_create()
            )

        self.by_count = {
            count: (
                service(out, count).publisher_builder().create(),
                service(back, count).subscriber_builder().create(),
            )
            for count in COUNTS.values()
        }

    def ends(self, style: str, count: int) -> tuple[Callable[[int], None], Callable[[], int]]:
        """What sends a number and what receives one, by one of three ways to reach a payload."""
        publisher, subscriber = self.by_count[count]
        loan, poll = publisher.loan_uninit, subscriber.receive
        at = ctypes.c_int64.from_address
        all_at: Any = (ctypes.c_int64 * count).from_address

        def send(number: int) -> None:
            sample = loan()
            if style == "addresses":
                at(sample.payload_ptr).value = number
            elif style == "payload":
                sample.payload().contents[0] = number
            else:
                np.frombuffer(all_at(sample.payload_ptr), np.int64)[0] = number
            sample.assume_init().send()

        def receive() -> Any:
            while (sample := poll()) is None:
                pass
            if style == "addresses":
                return at(sample.payload_ptr).value
            if style == "payload":
                return sample.payload().contents[0]
            return np.frombuffer(all_at(sample.payload_ptr), np.int64).item(0)

        return send, receive


def serve_iceoryx2(folder: str, pipe: Connection) -> None:
    """It polls only during a round, and so takes no core from the other contender."""
    ports = Ports(folder, "replies", "requests")
    pipe.send(None)
    while workload := pipe.recv():
        send, receive = ports.ends(*workload)
        pipe.send(None)
        while (number := receive()) != END_OF_ROUND:
            send(number + 1)


def time_iceoryx2(ports: Ports, pipe: Connection, style: str, count: int) -> list[float]:
    send, receive = ports.ends(style, count)

    def round_trip(number: int) -> None:
        send(number)
        assert receive() == number + 1

    pipe.send((style, count))
    pipe.recv()
    try:
        return time_calls(int, round_trip)
    finally:
        send(END_OF_ROUND)


@contextlib.contextmanager
def iceoryx2_rounds() -> Iterator[dict[str, Round]]:
    with tempfile.TemporaryDirectory() as folder:
        pipe, theirs = multiprocessing.Pipe()
        spawning = multiprocessing.get_context("spawn")
        server = spawning.Process(target=serve_iceoryx2, args=(folder, theirs), daemon=True)
        server.start()
        theirs.close()
        pipe.recv()
        ports = Ports(folder, "requests", "replies")
        yield {
            f"{style} {size}": functools.partial(time_iceoryx2, ports, pipe, style, count)
            for style in STYLES
            for size, count in COUNTS.items()
        }
        pipe.send(None)
        server.join()
        vars(ports).clear()  # While their files are there to be removed.


if __name__ == "__main__":
    with {"baton": baton_rounds, "iceoryx2": iceoryx2_rounds}[sys.argv[1]]() as rounds:
        answer_rounds(rounds)
