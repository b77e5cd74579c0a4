"""The workers' half of `baton.envs.sb3`. It imports Stable-Baselines3, which takes seconds, only
for an environment that has done so."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import gymnasium

_MONITOR_MODULE = "stable_baselines3.common.monitor"


class WholeInfos(gymnasium.Wrapper):  # type: ignore[misc]
    """Puts each info in a tuple, which a vector environment passes on as it is.

    Merging the infos key by key would cast their values to the type of the first environment's.
    """

    def __init__(self, env: Any, index: int) -> None:
        super().__init__(env)
        self._index = index

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        own = options and options["each"][self._index]
        observation, info = self.env.reset(seed=seed, **({"options": own} if own else {}))
        return observation, {"reset": (info,)}

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, terminated, truncated, {"step": (info,)} if info else info

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Stable-Baselines3 sets an attribute on the outermost wrapper."""
        setattr(self.env, name, value)
        return True


def make(env_fn: Callable[[], Any], index: int, log_starts: Any) -> WholeInfos:
    """`log_starts` is shared, and has the time at which each environment's `Monitor` file began."""
    with _appending_to_logs() if log_starts[index] else contextlib.nullcontext():
        env = env_fn()
    if not isinstance(env, gymnasium.Env):
        env = import_module("stable_baselines3.common.vec_env.patch_gym")._patch_env(env)
    for monitor in _monitors_with_files(env):
        monitor.t_start = log_starts[index] = float(log_starts[index]) or monitor.t_start
    return WholeInfos(env, index)


@contextlib.contextmanager
def _appending_to_logs() -> Iterator[None]:
    """A restarted worker's `Monitor` would otherwise empty the file of the earlier episodes."""
    module: Any = import_module(_MONITOR_MODULE)
    writer = module.ResultsWriter
    module.ResultsWriter = lambda *args, **kwargs: writer(
        *args, **kwargs | {"override_existing": False}
    )
    try:
        yield
    finally:
        module.ResultsWriter = writer


def wrappers_of(env: Any) -> Iterator[Any]:
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def _monitors_with_files(env: Any) -> list[Any]:
    monitor = getattr(sys.modules.get(_MONITOR_MODULE), "Monitor", ())
    return [each for each in wrappers_of(env) if isinstance(each, monitor) and each.results_writer]


# What `VectorEnv.apply` runs. Each takes the `WholeInfos` last, and looks past it.


def identity(outer: WholeInfos) -> tuple[int, int]:
    return os.getpid(), id(outer.unwrapped)


def get_attr(name: str, outer: WholeInfos) -> Any:
    return outer.env.get_wrapper_attr(name)


def has_attr(name: str, outer: WholeInfos) -> bool:
    return bool(outer.env.has_wrapper_attr(name))


def call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], outer: WholeInfos) -> Any:
    return get_attr(name, outer)(*args, **kwargs)


def is_wrapped(wrapper_class: type, outer: WholeInfos) -> bool:
    return any(isinstance(each, wrapper_class) for each in wrappers_of(outer.env))
