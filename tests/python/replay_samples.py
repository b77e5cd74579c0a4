"""The replays in tests/learning/replay_files, as they were made. Never make those files again."""

import enum
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import baton

FOLDER = Path(__file__).parent.parent / "learning" / "replay_files"


class Side(enum.IntEnum):
    LEFT = 3


class Senses(NamedTuple):
    image: Any
    extras: Any


@dataclass
class Step:
    obs: Any
    stamp: Any
    reward: Any
    tokens: Any
    prompt: Any
    blob: Any


def step_of(stamp):
    extras = OrderedDict(
        pair=(stamp % 2 == 1, [np.float32(stamp)]),
        keyed={7: np.int8(-stamp), Side.LEFT: stamp, np.int64(-9): 0.5},
        chosen=baton.Variant("i32", stamp),
        nothing=None,
    )
    return Step(
        obs=Senses(np.full((2, 3), stamp, np.uint8), extras),
        stamp=stamp,
        reward=stamp if stamp < 4 else stamp + 0.5,
        tokens=np.arange(stamp, dtype=np.int16),
        prompt="é" * stamp,
        blob=b"\0" * stamp,
    )


def records():
    """Every container and kind of column, in a ring that has wrapped."""
    replay = baton.replay(
        4,
        sampling="prioritized",
        priority_exponent=0.5,
        min_size=2,
        samples_per_insert=3,
        tolerance=500,
        device="cpu",
        seed=5,
        name="Steps",
        max_bytes=1 << 20,
        varying=["tokens"],
    )
    for stamp in range(1, 7):
        replay.insert(step_of(stamp), priority=stamp**2)
    replay.sample(3)
    return replay


def episodes():
    """Two writers, with an episode that has lost its start, both kinds of end, and an open one."""
    options = baton.Episodes(
        stack={"obs": 2},
        next=["obs"],
        n_steps=2,
        discount=0.5,
        reward="pay",
        padding="zeros",
        sequence_length=2,
        stride=2,
    )
    replay = baton.replay(26, sampling="prioritized", seed=6, episodes=options)
    writers = replay.writer(), replay.writer()
    for stamp in range(24):
        writer = writers[stamp % 2]
        writer.append({"obs": np.full(2, stamp, np.uint8), "pay": 1.0}, priority=1 + stamp)
        if stamp in (10, 13, 17):
            writer.end({"obs": np.full(2, 100 + stamp, np.uint8)}, terminated=stamp == 10)
    return replay


def fifo():
    replay = baton.replay(4, sampling="fifo")
    replay.insert_batch(np.arange(4))
    replay.sample(3)
    replay.insert_batch(np.arange(4, 6))
    return replay


def empty():
    return baton.replay(4, seed=7)
