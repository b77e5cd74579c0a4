"""A replay's file: `replay_files.py baton` or `replay_files.py cpprb`.

cpprb always compresses, so the frames are mostly flat, as a game's are. A save is timed until the
disk has it, and a load reads from the page cache.
"""

import functools
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from contender import answer_rounds

import baton

COUNTS = {"frames": 10_000, "small": 200_000}


def records_of(kind: str) -> dict[str, Any]:
    count, random = COUNTS[kind], np.random.default_rng(0)
    obs: Any
    if kind == "frames":
        obs = np.full((count, 84, 84), 87, np.uint8)
        obs[np.arange(count), random.integers(84, size=count)] = random.integers(256, size=84)
    else:
        obs = random.random((count, 17), np.float32)
    return {"obs": obs, "action": np.arange(count), "reward": random.random(count, np.float32)}


class BatonFile:
    def __init__(self, kind: str, path: Path) -> None:
        self._path, self._replay = path, baton.replay(COUNTS[kind])
        self._replay.insert_batch(records_of(kind))

    def save(self) -> None:
        self._replay.save(self._path)

    def load(self) -> tuple[object, int]:
        loaded = baton.load_replay(self._path)
        return loaded, loaded.stats().size


class CpprbFile:
    def __init__(self, kind: str, path: Path) -> None:
        import cpprb

        records = records_of(kind)
        fields = {
            name: {"shape": rows.shape[1:] or 1, "dtype": rows.dtype}
            for name, rows in records.items()
        }
        self._make = functools.partial(cpprb.ReplayBuffer, COUNTS[kind], fields)
        self._path, self._buffer = path, self._make()
        self._buffer.add(**records)

    def save(self) -> None:
        self._buffer.save_transitions(str(self._path))
        with self._path.open("rb") as written:
            os.fsync(written.fileno())

    def load(self) -> tuple[object, int]:
        loaded = self._make()
        loaded.load_transitions(str(self._path))
        return loaded, loaded.get_stored_size()


def timed(call: Callable[[], Any]) -> tuple[Any, list[float]]:
    start = time.perf_counter()
    return call(), [(time.perf_counter() - start) * 1e6]


def main(folder: Path) -> None:
    @functools.cache
    def file_of(kind: str) -> BatonFile | CpprbFile:
        return (BatonFile if sys.argv[1] == "baton" else CpprbFile)(kind, folder / f"{kind}.npz")

    def saves(kind: str) -> list[float]:
        return timed(file_of(kind).save)[1]

    def loads(kind: str) -> list[float]:
        (_, size), times = timed(file_of(kind).load)
        assert size == COUNTS[kind]
        return times

    answer_rounds(
        {
            f"{name} {kind}": functools.partial(workload, kind)
            for name, workload in (("save", saves), ("load", loads))
            for kind in COUNTS
        }
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
