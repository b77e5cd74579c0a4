"""Environments for test_libraries.py, in a module that a worker can import quickly."""

import functools
import os
from collections import OrderedDict

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """Its episodes end in both ways, and its infos differ in keys and types by `kind`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 7}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, kind=0):
        self.kind = kind
        self.unsendable = (each for each in ())
        self.action_space = spaces.Discrete(3)
        self.observation_space = spaces.Dict(
            place=spaces.Box(-99, 99, (2,)), screen=spaces.Box(0, 255, (40, 40, 3), np.uint8)
        )

    def observe(self):
        return {"place": self.place.astype(np.float32), "screen": self.render()}

    def render(self):
        return np.full((40, 40, 3), self.steps + self.kind, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = self.np_random.normal(size=2), 0
        return self.observe(), {"start": self.place.sum(), **(options or {})}

    def step(self, action):
        if action == 3:
            raise ZeroDivisionError("no such action")
        self.place = self.place + self.np_random.normal(size=2) + action - 1
        self.steps += 1
        infos = (
            {"score": self.steps, "nested": {"place": self.place}},
            {"score": self.steps / 4, "_own": OrderedDict(place=self.place), "final_obs": None},
            {},
        )
        fell, late = bool(abs(self.place[0]) > 2), self.steps == 4
        return self.observe(), self.place[1], fell, late, infos[self.kind % 3]

    def scaled_kind(self, factor, *, offset=0):
        return self.kind * factor + offset

    def pid(self):
        return os.getpid()


@functools.cache
def the_one_walk():
    return Walk()


def cart_pole():
    return gymnasium.make("CartPole-v1", max_episode_steps=12)


def cart_pole_with_pid():
    env = cart_pole()
    env.pid = os.getpid
    return env
