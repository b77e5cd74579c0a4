"""A model in another process that answers requests in batches: `batching.py baton`, or
`batching.py pipe` for a loop that stacks or pads what comes down a pipe and answers each."""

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
SENTENCES = 32

Ask = Callable[[list[Any]], list[Any]]


def model(obs: Any) -> dict[str, Any]:
    scores = obs.reshape(len(obs), -1)[:, -4:].astype(np.float32)
    return {"action": scores.argmax(axis=1), "scores": scores}


def tags_of(tokens: Any) -> Any:
    return tokens % 7


class Tagger(baton.Actor):
    @baton.batched(max_size=SENTENCES, max_delay=None, pad="tokens")
    def tag(self, tokens: baton.Padded) -> baton.Padded:
        return baton.Padded(tags_of(tokens.values), tokens.lengths)


def tag_padded(requests: list[Any]) -> list[Any]:
    padded = np.zeros((len(requests), max(map(len, requests))), np.int64)
    for row, tokens in zip(padded, requests, strict=True):
        row[: len(tokens)] = tokens
    return [row[: len(tokens)] for row, tokens in zip(tags_of(padded), requests, strict=True)]


def serve_tags(pipe: Connection, size: int) -> None:
    while True:
        for tags in tag_padded([pipe.recv() for _ in range(size)]):
            pipe.send(tags)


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
def through_pipe(size: int, loop: Callable[[Connection, int], None] = serve) -> Ask:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=loop, args=(theirs, size), daemon=True).start()

    def ask(requests: list[Any]) -> list[Any]:
        for request in requests:
            ours.send(request)
        return [ours.recv() for _ in requests]

    return ask


@functools.cache
def through_baton(size: int) -> Ask:
    policy = baton.spawn(Policy)
    return asker_of(policy.few if size == SIZES[0] else policy.many)


def asker_of(method: Any) -> Ask:
    return lambda requests: [future.get() for future in [method.ask(each) for each in requests]]


@functools.cache
def tagger() -> Ask:
    if sys.argv[1] == "baton":
        return asker_of(baton.spawn(Tagger).tag)
    return through_pipe(SENTENCES, serve_tags)


def time_padded_batches() -> list[float]:
    lengths = np.random.default_rng(0).integers(8, 513, SENTENCES)
    requests = [np.arange(length) for length in lengths]
    np.testing.assert_equal(tagger()(requests), [tags_of(each) for each in requests])
    return [total / SENTENCES for total in time_calls(lambda _: requests, tagger())]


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
        | {"padded": time_padded_batches}
    )
