"""A Gymnasium vector environment whose environments run in another process."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np

import baton


class _Worker(baton.Actor):
    def __init__(self, env_fns: list[Callable[[], Any]], **settings: Any) -> None:
        self.vector = gymnasium.vector.SyncVectorEnv(env_fns, **settings)

    def run(self, function: Callable[[Any], Any]) -> Any:
        return function(self.vector)


class VectorEnv(gymnasium.vector.VectorEnv):  # type: ignore[misc]
    """Gives what `SyncVectorEnv` would. A failed worker's cause is in `infos["worker_failure"]`."""

    def __init__(
        self,
        env_fns: Iterable[Callable[[], Any]],
        *,
        num_workers: int | None = None,
        autoreset_mode: Any = "NextStep",
        observation_mode: Any = "same",
        timeout: float | None = 60.0,
        max_restarts: int = 5,
        options: baton.SpawnOptions | Callable[[int], baton.SpawnOptions] | None = None,
    ) -> None:
        self._worker = baton.spawn(
            _Worker, list(env_fns), autoreset_mode=autoreset_mode, observation_mode=observation_mode
        )
        names = ["num_envs", "metadata", "render_mode", "autoreset_mode", "action_space"]
        names += ["single_action_space", "observation_space", "single_observation_space"]
        vars(self).update(self._run(lambda v: {name: getattr(v, name) for name in names}))

    def _run(self, function: Callable[[Any], Any]) -> Any:
        return self._worker.run.ask(function).get()

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """As `SyncVectorEnv.reset`."""
        return self._run(lambda vector: vector.reset(seed=seed, options=options))

    def step(self, actions: Any) -> Any:
        """As `SyncVectorEnv.step`."""
        return self._run(lambda vector: vector.step(actions))

    def send(self, actions: Any) -> None:
        """Starts a step."""
        self._sent = self._worker.run.ask(lambda vector: vector.step(actions))

    def recv(self) -> Any:
        """Waits for all that was sent. The rows are in the order of `infos["env_id"]`, rising."""
        *results, infos = self._sent.get()
        ids = {"env_id": np.arange(self.num_envs), "_env_id": np.ones(self.num_envs, bool)}
        return *results, infos | ids

    def apply(
        self, function: Callable[[Any], Any], env_ids: Sequence[int] | None = None
    ) -> tuple[Any, ...]:
        """Gives `function(env)` for each environment, run in its worker."""
        ids = range(self.num_envs) if env_ids is None else env_ids
        return tuple(self._run(lambda vector: [function(vector.envs[env]) for env in ids]))

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """As `SyncVectorEnv.call`."""
        return tuple(self._run(lambda vector: vector.call(name, *args, **kwargs)))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """As `SyncVectorEnv.get_attr`."""
        return self.call(name)

    def set_attr(self, name: str, values: Any, env_ids: Sequence[int] | None = None) -> None:
        """As `SyncVectorEnv.set_attr`: a list or a tuple has a value for each environment."""
        ids = range(self.num_envs) if env_ids is None else env_ids
        values = values if isinstance(values, (list, tuple)) else [values] * len(ids)
        pairs = list(zip(ids, values, strict=True))
        self._run(lambda v: [v.envs[env].set_wrapper_attr(name, value) for env, value in pairs])

    def render(self) -> tuple[Any, ...]:
        """A frame from each environment."""
        return self.apply(lambda env: env.render())

    def close_extras(self, **kwargs: Any) -> None:
        """Closes the environments, and ends the workers."""
        self._run(lambda vector: vector.close())
        baton.stop(self._worker)
        baton.join(self._worker)
