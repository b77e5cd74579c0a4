"""`VectorEnv` for Stable-Baselines3. Importing this imports that library."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array
from stable_baselines3.common import vec_env

from baton._arrays import share
from baton._errors import InvalidArgumentError
from baton.envs import _sb3_worker
from baton.envs._vector import VectorEnv
from baton.envs._worker import FAILURE_KEY

__all__ = ["VecEnv"]

_Indices = int | Iterable[int] | None


class VecEnv(vec_env.VecEnv):  # type: ignore[misc]
    """Gives what `DummyVecEnv` would, from environments in worker processes.

    `settings` are those of `baton.envs.VectorEnv`, such as `num_workers` and `timeout`. If a worker
    crashes or hangs, its episodes end as truncated, with the cause in `info["worker_failure"]`.
    """

    def __init__(self, env_fns: Iterable[Callable[[], Any]], **settings: Any) -> None:
        if "autoreset_mode" in settings:
            raise InvalidArgumentError(
                "a VecEnv has no autoreset_mode: it resets in the step that ends an episode"
            )
        env_fns = list(env_fns)
        log_starts = share(np.zeros(len(env_fns)))
        self._vector = vector = VectorEnv(
            [partial(_sb3_worker.make, fn, index, log_starts) for index, fn in enumerate(env_fns)],
            autoreset_mode=AutoresetMode.SAME_STEP,
            **{"observation_mode": "different", **settings},
        )
        self.num_envs = vector.num_envs
        try:
            if len(set(vector.apply(_sb3_worker.identity))) != self.num_envs:
                raise InvalidArgumentError(
                    "two of env_fns gave the same environment: each has to make a new one"
                )
            super().__init__(
                self.num_envs, vector.single_observation_space, vector.single_action_space
            )
            self.metadata = self.get_attr("metadata", 0)[0]
        except BaseException:
            vector.close()
            raise

    def reset(self) -> Any:
        """Resets every environment, with what `seed` and `set_options` have set since the last."""
        options = {"each": self._options} if any(self._options) else None
        observations, merged = self._vector.reset(seed=self._seeds, options=options)
        self.reset_infos = [info for (info,) in merged["reset"]]
        _add_failures(merged, self.reset_infos)
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Any) -> None:
        """Starts a step, and returns while the workers take it."""
        if isinstance(space := self.action_space, (spaces.Dict, spaces.Tuple)):
            actions = concatenate(space, actions, create_empty_array(space, self.num_envs))
        self._vector.send(actions)

    def step_wait(self) -> tuple[Any, Any, Any, list[dict[str, Any]]]:
        """The step's observations, rewards, dones and infos. Raises what an environment raised."""
        observations, rewards, terminated, truncated, merged = self._vector.recv()
        dones = terminated | truncated
        infos = _infos_in(merged, self.num_envs)
        for info in infos:
            info["TimeLimit.truncated"] = False
        if ended := dones.nonzero()[0].tolist():
            final_infos = _infos_in(merged["final_info"], self.num_envs)
            for index in ended:
                infos[index] = info = final_infos[index]
                info["TimeLimit.truncated"] = not terminated[index]
                info["terminal_observation"] = merged["final_obs"][index]
                self.reset_infos[index] = merged["reset"][index][0]
            _add_failures(merged, infos)
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        """Closes the environments, and ends the workers."""
        self._vector.close()

    def get_images(self) -> Sequence[Any]:
        """A frame from each environment, whose `render_mode` has to be "rgb_array"."""
        if self.render_mode != "rgb_array":
            message = f"images need the render mode 'rgb_array', not {self.render_mode!r}"
            warnings.warn(message, stacklevel=2)
            return [None] * self.num_envs
        return self.env_method("render")

    def has_attr(self, attr_name: str) -> bool:
        """Whether every environment has the attribute, which is not sent."""
        return all(self._apply(partial(_sb3_worker.has_attr, attr_name), None))

    def get_attr(self, attr_name: str, indices: _Indices = None) -> list[Any]:
        """A copy of the attribute of each environment of `indices`."""
        return self._apply(partial(_sb3_worker.get_attr, attr_name), indices)

    def set_attr(self, attr_name: str, value: Any, indices: _Indices = None) -> None:
        """Sets the attribute on the outermost wrapper of each environment of `indices`."""
        env_ids = self._env_ids(indices)
        self._vector.set_attr(attr_name, [value] * len(env_ids), env_ids)

    def env_method(
        self, method_name: str, *method_args: Any, indices: _Indices = None, **method_kwargs: Any
    ) -> list[Any]:
        """Calls a method of each environment of `indices`, and gives the results."""
        call = partial(_sb3_worker.call, method_name, method_args, method_kwargs)
        return self._apply(call, indices)

    def env_is_wrapped(self, wrapper_class: type, indices: _Indices = None) -> list[bool]:
        """Whether each environment of `indices` has a wrapper of that class."""
        return self._apply(partial(_sb3_worker.is_wrapped, wrapper_class), indices)

    def _apply(self, function: Callable[[Any], Any], indices: _Indices) -> list[Any]:
        return list(self._vector.apply(function, self._env_ids(indices)))

    def _env_ids(self, indices: _Indices) -> list[int]:
        chosen = [indices] if isinstance(indices, np.integer) else self._get_indices(indices)
        return [range(self.num_envs)[index] for index in chosen]


def _infos_in(merged: dict[str, Any], count: int) -> list[dict[str, Any]]:
    if (wrapped := merged.get("step")) is None:
        return [{} for _ in range(count)]
    # A copy, because environments of one worker may give the same dict.
    return [{} if each is None else each[0].copy() for each in wrapped.tolist()]


def _add_failures(merged: dict[str, Any], infos: list[dict[str, Any]]) -> None:
    if FAILURE_KEY in merged:
        for index in merged[f"_{FAILURE_KEY}"].nonzero()[0]:
            infos[index][FAILURE_KEY] = merged[FAILURE_KEY][index]
