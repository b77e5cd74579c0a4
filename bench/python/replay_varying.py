"""Records of varying length: `replay_varying.py baton` or `replay_varying.py cpprb BACKEND`.

Both take the same records and give the same batches. Baton's inserts come from a worker's process.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from contender import answer_rounds
from replay import CALLS_TIMED_TOGETHER, Record, time_each

import baton

CAPACITY = 2_000
# The dtype of each field, and its least, median and greatest length. Lengths are log-normal.
KINDS: dict[str, dict[str, tuple[Any, int, int, int]]] = {
    "tokens": {"tokens": (np.int32, 16, 400, 4096), "prompt": (np.uint8, 16, 200, 2048)},
    "jpeg": {"jpeg": (np.uint8, 2 << 10, 16 << 10, 128 << 10)},
}


def record_of(kind: str, stamp: int) -> Record:
    random = np.random.default_rng(stamp)
    record: Record = {"stamp": stamp}
    for name, (dtype, least, median, most) in KINDS[kind].items():
        length = int(np.clip(median * random.lognormal(0, 0.7), least, most))
        array = np.full(length, 32 + stamp % 90, dtype)
        record[name] = array if name == "tokens" else array.tobytes()
    if "prompt" in record:
        record["prompt"] = record["prompt"].decode()
    return record


def time_inserts(kind: str, insert: Callable[[Record], object]) -> list[float]:
    records = [record_of(kind, stamp) for stamp in range(CALLS_TIMED_TOGETHER)]
    return time_each(lambda index: insert(records[index]))


class Worker(baton.Actor):
    def time_inserts(self, kind: str, replay: baton.Replay) -> list[float]:
        return time_inserts(kind, replay.insert)


@functools.cache
def worker() -> Any:
    return baton.spawn(Worker)


class BatonReplay:
    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.replay = baton.replay(CAPACITY, varying=KINDS[kind].keys() & {"tokens"})

    def insert(self, record: Record) -> None:
        self.replay.insert(record)

    def time_inserts(self) -> list[float]:
        times: list[float] = worker().time_inserts.ask(self.kind, self.replay).get()
        return times

    def sample(self, count: int) -> Any:
        return self.replay.sample(count).records

    def bytes(self) -> int:
        return self.replay.stats().bytes


class CpprbReplay:
    def __init__(self, kind: str) -> None:
        import cpprb

        self.kind = kind
        self.rows = {name: np.zeros(most, dtype) for name, (dtype, *_, most) in KINDS[kind].items()}
        fields = {name: {"shape": len(row), "dtype": row.dtype} for name, row in self.rows.items()}
        fields["counts"] = {"shape": 1 + len(self.rows), "dtype": np.int64}  # With the stamp.
        self.buffer = cpprb.MPReplayBuffer(CAPACITY, fields, backend=sys.argv[2])

    def insert(self, record: Record) -> None:
        counts = [record["stamp"]]
        for name, row in self.rows.items():
            value = record[name].encode() if name == "prompt" else record[name]
            array = np.frombuffer(value, row.dtype)
            row[: len(array)] = array
            row[len(array) :] = 0
            counts.append(len(array))
        self.buffer.add(counts=counts, **self.rows)

    def time_inserts(self) -> list[float]:
        return time_inserts(self.kind, self.insert)

    def sample(self, count: int) -> Any:
        batch = self.buffer.sample(count)
        batch["stamp"], *columns = batch["counts"].T
        for name, lengths in zip(self.rows, columns, strict=True):
            rows = batch[name]
            if name == "tokens":
                batch[name] = (rows[:, : lengths.max()], lengths)
                continue
            strings = [row[:n].tobytes() for row, n in zip(rows, lengths.tolist(), strict=True)]
            batch[name] = [data.decode() for data in strings] if name == "prompt" else strings
        return batch

    def bytes(self) -> int:
        return CAPACITY * (8 + sum(8 + row.nbytes for row in self.rows.values()))


@functools.cache
def full_replay(kind: str) -> BatonReplay | CpprbReplay:
    replay = (BatonReplay if sys.argv[1] == "baton" else CpprbReplay)(kind)
    refill(replay)
    return replay


def refill(replay: BatonReplay | CpprbReplay) -> None:
    for stamp in range(CAPACITY):
        replay.insert(record_of(replay.kind, stamp))


def samples(kind: str, count: int) -> list[float]:
    replay = full_replay(kind)
    batch = replay.sample(count)
    for index, stamp in enumerate(batch["stamp"].tolist()):
        for name, value in record_of(kind, stamp).items():
            if name == "tokens":
                values, lengths = batch[name]
                assert np.array_equal(values[index, : lengths[index]], value)
            else:
                assert batch[name][index] == value
    return time_each(lambda _: replay.sample(count))


def inserts(kind: str) -> list[float]:
    replay = full_replay(kind)
    times = replay.time_inserts()
    refill(replay)  # The few records that were timed are not typical of the lengths.
    return times


if __name__ == "__main__":
    answer_rounds(
        {
            "insert tokens": lambda: inserts("tokens"),
            "sample tokens": lambda: samples("tokens", 64),
            "memory tokens": lambda: [full_replay("tokens").bytes() / 2**20],
            "insert jpeg": lambda: inserts("jpeg"),
            "sample jpeg": lambda: samples("jpeg", 32),
            "memory jpeg": lambda: [full_replay("jpeg").bytes() / 2**20],
        }
    )
