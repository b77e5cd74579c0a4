"""One vector environment, for compare_envs.py."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from contender import answer_rounds, time_calls

_BLOCK = 20  # Steps in one timing, so that the resets and the stragglers count too.


def cart_pole() -> Any:
    return gymnasium.make("CartPole-v1")


def pong() -> Any:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    frames = gymnasium.wrappers.AtariPreprocessing(gymnasium.make("ALE/Pong-v5", frameskip=1))
    return gymnasium.wrappers.FrameStackObservation(frames, 4)


def make(kind: str, game: str, count: int) -> Any:
    env_fns: list[Callable[[], Any]] = [pong if game == "Pong-v5" else cart_pole] * count
    if kind == "sync":
        return gymnasium.vector.SyncVectorEnv(env_fns, copy=False)
    if kind == "async":
        return gymnasium.vector.AsyncVectorEnv(env_fns, shared_memory=True, copy=False)
    if kind == "envpool":
        import envpool

        threads = len(os.sched_getaffinity(0))
        return envpool.make_gymnasium(game, num_envs=count, num_threads=threads, seed=0)
    from baton.envs import VectorEnv

    return VectorEnv(env_fns)


def main(kind: str, game: str, count: int) -> None:
    with contextlib.closing(make(kind, game, count)) as envs:
        envs.reset(**({} if kind == "envpool" else {"seed": 0}))
        random = np.random.default_rng(0)

        def play(block: Any) -> None:
            for actions in block:
                envs.step(actions)

        def draw(_: int) -> Any:
            return list(random.integers(2, size=(_BLOCK, count)))

        steps = functools.partial(time_calls, draw, play)
        answer_rounds({"step": lambda: [time / _BLOCK for time in steps()]})


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
