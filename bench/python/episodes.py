"""Atari transitions whose frames are stored once: `episodes.py baton` or `episodes.py cpprb`.

Both give stacks of 4 frames and the next observation, one step on. cpprb wants the stack's
dimension last, and a buffer for each environment, since it shares frames between adjacent rows.
"""

import functools
import os
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from contender import answer_rounds
from replay import BatonSampler, time_each

import baton

CAPACITY = int(os.environ.get("BENCH_TRANSITIONS", "100000"))
SMALL_CAPACITY = 20_000
EPISODE = 1000
ENVIRONMENTS = 16

# Each frame is filled with the low byte of its step's number, which is also the action.
STAMPS = np.arange(-3, EPISODE + 1).clip(0)
FRAMES = np.ascontiguousarray(
    np.broadcast_to(STAMPS.astype(np.uint8)[:, None, None], (len(STAMPS), 84, 84))
)
ACTIONS = np.arange(EPISODE)
REWARDS = np.ones(EPISODE, np.float32)


class BatonEpisodes(BatonSampler):
    def __init__(self, capacity: int, is_prioritized: bool = False) -> None:
        self.replay = baton.replay(
            capacity + capacity // EPISODE,  # An episode's end takes a row.
            sampling="prioritized" if is_prioritized else "uniform",
            episodes=baton.Episodes(stack={"obs": 4}, next=["obs"]),
        )
        self.writer = self.replay.writer()

    def add_episode(self) -> None:
        self.writer.append_batch({"obs": FRAMES[3:-1], "action": ACTIONS, "reward": REWARDS})
        self.writer.end({"obs": FRAMES[-1]}, terminated=True)

    def time_appends(self, environments: int) -> list[float]:
        times: list[float] = worker().time_appends.ask(self.replay, environments).get()
        return times


class Worker(baton.Actor):
    def time_appends(self, replay: baton.Replay, environments: int) -> list[float]:
        if environments == 1:
            append = replay.writer().append
            return time_each(lambda at: append({"obs": FRAMES[at], "action": at, "reward": 1.0}))
        writer = replay.vector_writer(SimpleNamespace(num_envs=environments))
        obs, next_obs = FRAMES[:environments], FRAMES[1 : environments + 1]
        steps = {"obs": obs, "action": ACTIONS[:environments], "reward": np.ones(environments)}
        going_on = np.zeros(environments, bool)
        return time_each(lambda _: writer.append(steps, next_obs, going_on, going_on, {}))


@functools.cache
def worker() -> Any:
    return baton.spawn(Worker)


class CpprbEpisodes:
    def __init__(self, capacity: int, is_prioritized: bool = False) -> None:
        import cpprb

        make = cpprb.PrioritizedReplayBuffer if is_prioritized else cpprb.ReplayBuffer
        fields = {
            "obs": {"shape": (84, 84, 4), "dtype": np.uint8},
            "action": {"dtype": np.int64},
            "reward": {},
            "terminated": {"dtype": bool},
        }
        self.buffer = make(capacity, fields, next_of="obs", stack_compress="obs")
        self.stacks = np.lib.stride_tricks.sliding_window_view(FRAMES, 4, axis=0)

    def add_episode(self) -> None:
        self.buffer.add(
            obs=self.stacks[:-1],
            next_obs=self.stacks[1:],
            action=ACTIONS,
            reward=REWARDS,
            terminated=ACTIONS == EPISODE - 1,
        )
        self.buffer.on_episode_end()

    def time_appends(self, environments: int) -> list[float]:
        adds = [CpprbEpisodes(EPISODE).buffer.add for _ in range(environments)]
        stacks = self.stacks

        def step(at: int) -> None:
            for add in adds:
                add(obs=stacks[at], next_obs=stacks[at + 1], action=at, reward=1, terminated=False)

        return time_each(step)

    def sample(self, count: int) -> Any:
        return self.buffer.sample(count)

    def learn(self, priorities: Any) -> Any:
        batch = self.buffer.sample(len(priorities), 0.4)
        self.buffer.update_priorities(batch["indexes"], priorities)
        return batch


Contender = BatonEpisodes if sys.argv[1:2] == ["baton"] else CpprbEpisodes


@functools.cache
def filled(capacity: int, is_prioritized: bool = False) -> BatonEpisodes | CpprbEpisodes:
    replay = Contender(capacity, is_prioritized)
    for _ in range(capacity // EPISODE):
        replay.add_episode()
    return replay


def resident_mebibytes() -> float:
    """Of the heap, and of the files of shared memory, whether or not their pages are mapped."""
    status = Path("/proc/self/status").read_text()
    heap = int(status.partition("RssAnon:")[2].split()[0]) * 1024
    files = [fd.stat() for fd in Path("/proc/self/fd").iterdir() if "memfd:" in str(fd.resolve())]
    return (heap + 512 * sum({file.st_ino: file.st_blocks for file in files}.values())) / 2**20


def memory() -> list[float]:
    filled(EPISODE)  # So that imports are not counted.
    before = resident_mebibytes()
    check(filled(CAPACITY).sample(32))
    return [resident_mebibytes() - before]


def check(batch: Any) -> None:
    steps = batch["action"].reshape(-1, 1)
    for name, newest in (("obs", steps), ("next_obs", steps + 1)):
        stacks = batch[name][:, :, 0, 0] if Contender is BatonEpisodes else batch[name][:, 0, 0]
        assert (stacks == (newest + np.arange(-3, 1)).clip(0) % 256).all()


def samples(count: int) -> list[float]:
    replay = filled(CAPACITY)
    check(replay.sample(count))
    return time_each(lambda _: replay.sample(count))


def learner_steps(count: int) -> list[float]:
    replay = filled(SMALL_CAPACITY, True)
    priorities = np.random.default_rng(0).random(count, np.float32) + 0.01
    check(replay.learn(priorities))
    return time_each(lambda _: replay.learn(priorities))


if __name__ == "__main__":
    answer_rounds(
        {
            "memory": memory,
            "append": lambda: filled(SMALL_CAPACITY).time_appends(1),
            "append 16": lambda: filled(SMALL_CAPACITY).time_appends(ENVIRONMENTS),
            "sample 32": lambda: samples(32),
            "sample 512": lambda: samples(512),
            "learn 32": lambda: learner_steps(32),
        }
    )
