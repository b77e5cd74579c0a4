"""A model in another process that answers requests in batches: `batching.py baton`, or
`batching.py pipe` for a loop that stacks what comes down a pipe and answers each."""

import functools
import multiprocessing
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from contender import answer_rounds, time_calls

import baton

OBSERVATIONS = {"17 floats": ((17,), np.float32), "a frame": ((4, 84, 84), np.uint8)}
SIZES = (8, 80)

Ask = Callable[[list[Any]], list[Any]]


def model(obs: Any) -> dict[str, Any]:
    scores = obs.reshape(len(obs), -1)[:, -4:].astype(np.float32)
    return {"action": scores.argmax(axis=1), "scores": scores}


class Policy(baton.Actor):
    @baton.batched(max_size=SIZES[0], max_delay=None)
    def few(self, obs: Any) -> dict[str, Any]:
        return model(obs)

    @baton.batched(max_size=SIZES[1], max_delay=None)
    def many(self, obs: Any) -> dict[str, Any]:
        return model(obs)


def serve(pipe: Connection, size: int) -> None:
    while True:
        outputs = model(np.stack([pipe.recv() for _ in range(size)]))
        for row in range(size):
            pipe.send({name: rows[row] for name, rows in outputs.items()})


@functools.cache
def through_pipe(size: int) -> Ask:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs, size), daemon=True).start()

    def ask(requests: list[Any]) -> list[Any]:
        for request in requests:
            ours.send(request)
        return [ours.recv() for _ in requests]

    return ask


@functools.cache
def through_baton(size: int) -> Ask:
    policy = baton.spawn(Policy)
    method = policy.few if size == SIZES[0] else policy.many
    return lambda requests: [future.get() for future in [method.ask(each) for each in requests]]


def time_batches(size: int, observation: str) -> list[float]:
    shape, dtype = OBSERVATIONS[observation]
    ask = (through_baton if sys.argv[1] == "baton" else through_pipe)(size)
    requests = [np.full(shape, row, dtype) for row in range(size)]
    assert [reply["scores"][0] for reply in ask(requests)] == list(range(size))
    return [total / size for total in time_calls(lambda _: requests, ask)]


if __name__ == "__main__":
    answer_rounds(
        {
            f"{size} {observation}": functools.partial(time_batches, size, observation)
            for size in SIZES
            for observation in OBSERVATIONS
        }
    )
