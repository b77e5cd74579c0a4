"""Environments for the tests of `baton.envs`."""

import copy
import os
import signal
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import baton
from baton.envs import VectorEnv


class Word(gym.Space):
    """Gymnasium knows nothing of it."""

    def sample(self, mask=None, probability=None):
        return "w" * int(self.np_random.integers(1, 5))

    def contains(self, value):
        return isinstance(value, str)

    def __eq__(self, other):
        return isinstance(other, Word)

    __hash__ = None


class Sampler(gym.Env):
    """Observes samples of a space, and reports the action that it was given."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    render_mode = "rgb_array"

    def __init__(self, observed, acted=None):
        self.observation_space = copy.deepcopy(observed)
        self.action_space = copy.deepcopy(observed if acted is None else acted)
        self.gravity = 9.8

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {"options": repr(options)}

    def step(self, action):
        luck = self.np_random.random()
        info = {"action": f"{type(action)} {action!r} {getattr(action, 'dtype', None)}"}
        if luck > 0.5:
            info |= {"n": 3, "deep": {"x": np.float32(luck), "v": np.full(2, luck)}}
        ends = np.bool_(luck < 0.15), int(0.1 < luck < 0.25)
        return self.observation_space.sample(), np.float32(luck), *ends, info

    def render(self):
        return np.full((2, 2, 3), self.np_random.integers(255), np.uint8)

    def scaled(self, factor, *, plus=0):
        return factor * self.gravity + plus


STEP, END, RAISE, SEGFAULT, EXIT, HANG, WAIT, INTERRUPT = range(8)


class IllegalMoveError(KeyError):
    """Pickle alone cannot make it again."""

    def __init__(self, *, move):
        super().__init__(f"no such move: {move}")


class Obedient(gym.Env):
    """Does what its action says. It observes its steps, and a number drawn at the reset."""

    observation_space = spaces.Box(0, np.inf, (2,), np.float64)
    action_space = spaces.Discrete(8)

    def __init__(self, gate=None):
        self.gate = gate  # A shared array. WAIT and INTERRUPT wait for it to be set.
        self.level = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obey((options or {}).get("do", STEP))
        self.state = np.array([0, self.np_random.random()])
        return self.state, {}

    def step(self, action):
        self.obey(action)
        self.state[0] += 1
        return self.state, 1.0, action == END, False, {}

    def obey(self, action):
        if action == RAISE:
            raise IllegalMoveError(move=action)
        if action == SEGFAULT:
            os.kill(os.getpid(), signal.SIGSEGV)
        if action == EXIT:
            os._exit(3)
        if action == HANG:
            signal.pause()
        if action == INTERRUPT:
            os.kill(os.getppid(), signal.SIGINT)
        while action in (WAIT, INTERRUPT) and not self.gate[0]:
            time.sleep(0.001)

    def pid(self):
        return os.getpid()


class Trainer(baton.Actor):
    def rollout(self):
        with VectorEnv([Obedient]) as envs:
            envs.reset()
            return envs.step([STEP])[0][0, 0]


def assert_same(ours, theirs):
    """In type, dtype, order and value, all the way down."""
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(ours, (list, tuple)):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    elif isinstance(ours, np.ndarray):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ours.dtype == object:
            assert_same(ours.tolist(), theirs.tolist())
        else:
            assert np.array_equal(ours, theirs)
    else:
        assert ours == theirs
