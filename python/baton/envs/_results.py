"""Makes batches of observations and infos from what the workers have written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from baton import _core
from baton.envs._notes import loads
from baton.envs._spaces import Plan, nest

Batch = tuple[Any, Any, Any, Any, dict[str, Any]]


class _InfoRows(gymnasium.vector.VectorEnv):  # type: ignore[misc]
    """Lends Gymnasium's own `_add_info` to a batch of any size."""

    def __init__(self, count: int) -> None:
        self.num_envs = count


def _as_columns(infos: list[Any]) -> dict[str, Any] | None:
    """What `_add_info` would give, several times as fast, if all have the same kinds of numbers."""
    keys = list(infos[0])
    if any(list(info) != keys for info in infos):
        return None
    merged = {}
    for key in keys:
        column = [info[key] for info in infos]
        kind = type(column[0])
        is_number = kind in (int, float, bool) or issubclass(kind, (np.floating, np.integer))
        if not is_number or len(set(map(type, column))) > 1 or key == "final_obs":
            return None
        merged[key] = np.array(column, kind)
        merged[f"_{key}"] = np.frombuffer(bytearray(b"\1" * len(column)), np.bool_)
    return merged if len(merged) == 2 * len(keys) else None


class Results:
    def __init__(self, dispatcher: _core.EnvDispatcher, plan: Plan, space: Any) -> None:
        self._dispatcher = dispatcher
        self._space = space
        self._all = range(plan.first_envs[-1])
        self._is_one_array = [leaf.path for leaf in plan.leaves] == [()]
        # The last of each environment, if its observations are not all arrays.
        self._pickles: dict[int, bytes] | None = {} if plan.pickles_observations else None

    def take(self, ids: list[int] | None) -> Batch:
        """A row for each of those ready environments, or for all."""
        notes = self._dispatcher.accept(ids)
        infos = self._read(notes, ids or self._all, len(ids or self._all)) if notes else {}
        leaves, rewards, terminated, truncated = self._dispatcher.gather(ids)
        observations = leaves[0] if self._is_one_array else self._batch_of(leaves, ids or self._all)
        return observations, rewards, terminated, truncated, infos

    def take_among_all(self, ids: list[int]) -> tuple[Any, dict[str, Any]]:
        """Observations and infos with a row for every environment, in which only those are new."""
        notes = [(ids[row], note) for row, note in self._dispatcher.accept(ids)]
        infos = self._read(notes, self._all, len(self._all)) if notes else {}
        return self._batch_of(self._dispatcher.gather(None)[0], self._all), infos

    def last_observation(self, env: int) -> Any:
        if self._pickles is not None:
            return loads(self._pickles[env]) if env in self._pickles else None
        return nest(self._space, (leaf[0] for leaf in self._dispatcher.gather([env])[0]))

    def _batch_of(self, leaves: list[Any], ids: Sequence[int]) -> Any:
        if self._pickles is None:
            return nest(self._space, iter(leaves))
        rows = [self.last_observation(env) for env in ids]
        return concatenate(self._space, rows, create_empty_array(self._space, len(rows)))

    def _read(
        self, notes: list[tuple[int, bytes]], ids: Sequence[int], count: int
    ) -> dict[str, Any]:
        read: list[Any] = [(row, *loads(note)) for row, note in notes]
        if self._pickles is not None:
            self._pickles.update((ids[row], observation) for row, _, observation, _ in read)
        if len(read) == count and not any(ending for _, _, _, ending in read):
            columns = _as_columns([info for _, info, _, _ in read])
            if columns is not None:
                return columns
        infos: dict[str, Any] = {}
        add = _InfoRows(count)._add_info
        for row, info, _, ending in read:
            if ending is not None:
                final_obs, final_info = loads(ending)
                infos = add(infos, {"final_obs": final_obs, "final_info": final_info}, row)
            infos = add(infos, info, row)
        return infos
