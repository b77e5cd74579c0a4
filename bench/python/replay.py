"""A replay that processes share: `replay.py baton` or `replay.py cpprb BACKEND`.

A learner makes the replay and samples it. Baton's inserts come from a worker's process. cpprb's
come from the learner's, since they take the same steps in any process.
"""

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from contender import answer_rounds, time_calls

import baton

# The shape and dtype of an observation, and how many records the replay holds.
KINDS = {
    "small": ((17,), np.float32, 100_000),
    "frames": ((4, 84, 84), np.uint8, 4_000),
    "bare frames": ((4, 84, 84), np.uint8, 4_000),  # cpprb's time grows with the number of fields.
}
CALLS_TIMED_TOGETHER = 20  # So that work which a call leaves for later is counted.

Record = dict[str, Any]


def record_of(kind: str, stamp: int) -> Record:
    shape, dtype, _ = KINDS[kind]
    obs = np.full(shape, stamp, dtype)
    if kind == "bare frames":
        return {"obs": obs}
    return {"obs": obs, "action": stamp, "reward": float(stamp), "done": stamp % 2 == 1}


def check(batch: Record, count: int) -> None:
    obs = batch["obs"].reshape(count, -1)
    stamps = obs[:, 0]
    assert (stamps == obs.T).all()
    if "action" in batch:
        assert (batch["action"].reshape(count) == stamps).all()
        assert (batch["reward"].reshape(count) == stamps).all()
        assert (batch["done"].reshape(count) == stamps % 2).all()


def time_each(step: Callable[[int], object]) -> list[float]:
    def steps(_: int) -> None:
        for index in range(CALLS_TIMED_TOGETHER):
            step(index)

    return [total / CALLS_TIMED_TOGETHER for total in time_calls(int, steps)]


def time_inserts(kind: str, insert: Callable[[Record], object]) -> list[float]:
    records = [record_of(kind, stamp) for stamp in range(CALLS_TIMED_TOGETHER)]
    return time_each(lambda index: insert(records[index]))


def stacked_records(kind: str) -> Record:
    records = [record_of(kind, stamp) for stamp in range(100)]
    return {name: np.stack([record[name] for record in records]) for name in records[0]}


class Worker(baton.Actor):
    def time_inserts(self, kind: str, replay: baton.Replay) -> list[float]:
        return time_inserts(kind, replay.insert)


@functools.cache
def worker() -> Any:
    return baton.spawn(Worker)


class BatonSampler:
    replay: baton.Replay

    def sample(self, count: int) -> Any:
        return self.replay.sample(count).records

    def learn(self, priorities: Any) -> Any:
        records, keys, probabilities = self.replay.sample(len(priorities))
        weights = (probabilities / probabilities.min()) ** -0.4  # cpprb gives these itself.
        self.replay.update_priorities(keys, priorities)
        return {**records, "weights": weights}


class BatonReplay(BatonSampler):
    def __init__(self, kind: str, is_prioritized: bool) -> None:
        self.kind = kind
        capacity = KINDS[kind][2]
        self.replay = baton.replay(
            capacity, sampling="prioritized" if is_prioritized else "uniform"
        )

    def insert_batch(self, records: Record) -> None:
        self.replay.insert_batch(records)

    def time_inserts(self) -> list[float]:
        times: list[float] = worker().time_inserts.ask(self.kind, self.replay).get()
        return times


class CpprbReplay:
    def __init__(self, kind: str, is_prioritized: bool) -> None:
        import cpprb

        self.kind = kind
        capacity = KINDS[kind][2]
        fields = {
            name: {"shape": np.shape(value) or 1, "dtype": np.asarray(value).dtype}
            for name, value in record_of(kind, 0).items()
        }
        make = cpprb.MPPrioritizedReplayBuffer if is_prioritized else cpprb.MPReplayBuffer
        self.buffer = make(capacity, fields, backend=sys.argv[2])

    def insert_batch(self, records: Record) -> None:
        self.buffer.add(**records)

    def time_inserts(self) -> list[float]:
        add = self.buffer.add
        return time_inserts(self.kind, lambda record: add(**record))

    def sample(self, count: int) -> Any:
        return self.buffer.sample(count)

    def learn(self, priorities: Any) -> Any:
        batch = self.buffer.sample(len(priorities), 0.4)
        self.buffer.update_priorities(batch["indexes"], priorities)
        return batch


def filled(kind: str, is_prioritized: bool, records: Record) -> BatonReplay | CpprbReplay:
    replay = (BatonReplay if sys.argv[1] == "baton" else CpprbReplay)(kind, is_prioritized)
    for _ in range(KINDS[kind][2] // len(records["obs"])):
        replay.insert_batch(records)
    return replay


@functools.cache
def full_replay(kind: str, is_prioritized: bool) -> BatonReplay | CpprbReplay:
    return filled(kind, is_prioritized, stacked_records(kind))


def inserts(kind: str) -> list[float]:
    replay = full_replay(kind, False)
    times = replay.time_inserts()
    check(replay.sample(32), 32)
    return times


def first_inserts() -> list[float]:
    """With the making of the replay, which is when cpprb first touches its memory."""
    records = stacked_records("frames")
    start = time.perf_counter()
    replay = filled("frames", False, records)
    batch = replay.sample(1)
    seconds = time.perf_counter() - start
    check(batch, 1)
    return [seconds * 1e6]


def batch_inserts(kind: str) -> list[float]:
    replay, records = full_replay(kind, False), stacked_records(kind)
    start = time.perf_counter()
    for _ in range(100):
        replay.insert_batch(records)
    batch = replay.sample(1)
    seconds = time.perf_counter() - start
    check(batch, 1)
    return [seconds * 1e6 / 100]


def samples(kind: str, count: int) -> list[float]:
    replay = full_replay(kind, False)
    check(replay.sample(count), count)
    return time_each(lambda _: replay.sample(count))


def learner_steps(count: int) -> list[float]:
    replay = full_replay("small", True)
    priorities = np.random.default_rng(0).random((CALLS_TIMED_TOGETHER, count), np.float32) + 0.01
    check(replay.learn(priorities[0]), count)
    return time_each(lambda index: replay.learn(priorities[index]))


if __name__ == "__main__":
    answer_rounds(
        {
            "insert small": lambda: inserts("small"),
            "insert frames": lambda: inserts("frames"),
            "insert bare frames": lambda: inserts("bare frames"),
            "insert first": first_inserts,
            "insert_batch frames": lambda: batch_inserts("frames"),
            "sample small": lambda: samples("small", 256),
            "sample frames": lambda: samples("frames", 32),
            "learn 256": lambda: learner_steps(256),
            "learn 2560": lambda: learner_steps(2560),
        }
    )
