"""One way to step environments: `libraries.py LIBRARY KIND`.

`libraries.py gymnasium CONTEXT`, or `libraries.py sb3 dummy`, `baton` or a start method.
"""

import functools
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from contender import answer_rounds
from report import Round

if "baton" in sys.argv[-1]:
    import baton  # noqa: F401

ROUND_SECONDS = 0.2


def cart_pole() -> Any:
    return gymnasium.make("CartPole-v1")


def pong() -> Any:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    game = gymnasium.wrappers.AtariPreprocessing(gymnasium.make("ALE/Pong-v5", frameskip=1))
    return gymnasium.wrappers.FrameStackObservation(game, 4)


def on_gymnasium(env_fn: Callable[[], Any], count: int, shared_memory: bool) -> Any:
    return gymnasium.vector.AsyncVectorEnv([env_fn] * count, shared_memory, context=sys.argv[2])


def on_sb3(env_fn: Callable[[], Any], count: int) -> Any:
    from stable_baselines3.common import env_util, vec_env

    kind: Any = functools.partial(vec_env.SubprocVecEnv, start_method=sys.argv[2])
    if sys.argv[2] == "dummy":
        kind = vec_env.DummyVecEnv
    elif sys.argv[2] == "baton":
        from baton.envs.sb3 import VecEnv

        kind = VecEnv
    return env_util.make_vec_env(env_fn, count, vec_env_cls=kind)


def stepping(make: Callable[..., Any], *arguments: object) -> Round:
    random = np.random.default_rng(0)

    @functools.cache
    def started() -> Any:
        envs = make(*arguments)
        envs.reset()
        return envs

    def run() -> list[float]:
        envs = started()
        actions = random.integers(2, size=(256, envs.num_envs))
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
            envs.step(actions[steps % len(actions)])
            steps += 1
        return [elapsed / (steps * envs.num_envs) * 1e6]

    return run


if __name__ == "__main__":
    by_library = {
        "gymnasium": {
            "cart poles": stepping(on_gymnasium, cart_pole, 32, True),
            "piped cart poles": stepping(on_gymnasium, cart_pole, 32, False),
            "pongs": stepping(on_gymnasium, pong, 8, True),
            "piped pongs": stepping(on_gymnasium, pong, 8, False),
        },
        "sb3": {"cart poles": stepping(on_sb3, cart_pole, 32), "pongs": stepping(on_sb3, pong, 8)},
    }
    answer_rounds(by_library[sys.argv[1]])
