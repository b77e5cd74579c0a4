"""The actor that has some of a vector's environments. Its loop is in src/envs/worker_loop.cpp."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium

from baton import _core
from baton._actor import Actor
from baton._context import context
from baton._down import Reason
from baton.envs import _notes
from baton.envs._spaces import Plan

FAILURE_KEY = "worker_failure"

# A busy worker returns from its handler this often, or it would be taken to have stalled.
_TURN_SECONDS = 0.25


class Description(NamedTuple):
    observation_space: Any
    action_space: Any
    metadata: dict[str, Any]
    render_mode: str | None


class _StandIn:
    """Serves the first request after a restart: a step ends the episode that was lost."""

    def __init__(self, env: Any, last_observation: Any, cause: str) -> None:
        self._env = env
        self._last_observation = last_observation
        self._cause = cause

    def step(self, _action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return self._last_observation, 0.0, False, True, {FAILURE_KEY: self._cause}

    def reset(self, **keywords: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self._env.reset(**keywords)
        return observation, {**info, FAILURE_KEY: self._cause}


def registrations() -> dict[str, bytes]:
    """What `gymnasium.make` knows here, which a new process would not."""
    pickled = {}
    for name, spec in list(gymnasium.registry.items()):
        with contextlib.suppress(Exception):  # It matters only if it is made, which then says so.
            pickled[name] = _notes.dumps(spec)
    return pickled


class EnvWorker(Actor):
    def __init__(self, first_env: int) -> None:
        self._first_env = first_env
        self._envs: list[Any] = []
        self._parked: dict[int, bytes] = {}
        self._is_paused = False

    def register(self, specs: dict[str, bytes]) -> None:
        # A module that is imported later registers its environments again.
        warnings.filterwarnings("ignore", ".*Overriding environment .* already in registry")
        for name, spec in specs.items():
            with contextlib.suppress(Exception):
                gymnasium.registry[name] = _notes.loads(spec)

    def make(self, env_fn: Callable[[], Any], attributes: dict[str, Any]) -> Description:
        env = env_fn()
        self._envs.append(env)
        for name, value in attributes.items():
            env.set_wrapper_attr(name, value)
        return Description(
            env.observation_space, env.action_space, dict(env.metadata), env.render_mode
        )

    def attach(self, plan: Plan, board: Any, rank: int) -> None:
        self._loop = _core.EnvLoop(plan, board, rank, self._envs, self._parked)

    def resume(self, env_id: int, seed: int | None, last_observation: Any, cause: str) -> None:
        env = self._envs[env_id - self._first_env]
        env.reset(seed=seed)
        self._loop.replace_once(env_id, _StandIn(env, last_observation, cause))

    def serve(self) -> None:
        self._is_paused = self._loop.serve(_TURN_SECONDS)
        if self._is_paused:
            context().tell(context().ref.serve)

    def _finish_requests(self) -> None:
        """For a message that has got ahead of the next turn."""
        while self._is_paused:
            self._is_paused = self._loop.serve(_TURN_SECONDS)

    def park(self, notes: dict[int, bytes]) -> None:
        self._parked.update(notes)

    def parked(self, env_ids: list[int]) -> list[bytes]:
        return [self._parked[env_id] for env_id in env_ids]

    def apply(self, function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
        """Each call is an environment's id, and the function's other arguments."""
        self._finish_requests()
        return [function(self._envs[env_id - self._first_env], *rest) for env_id, *rest in calls]

    def close(self) -> None:
        self._finish_requests()
        self._close_envs()

    def _close_envs(self) -> None:
        with contextlib.ExitStack() as stack:  # Each is closed, though another raises.
            while self._envs:
                stack.callback(self._envs.pop().close)

    def on_stop(self, reason: Reason) -> None:
        self._close_envs()


def call_method(env: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    found = env.get_wrapper_attr(name)
    return found(*args, **kwargs) if callable(found) else found


def set_attribute(env: Any, name: str, value: Any) -> None:
    env.set_wrapper_attr(name, value)


def render(env: Any) -> Any:
    return env.render()
