"""Turns the results of a Gymnasium vector environment into the steps and ends of episodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from baton import _core
from baton._arguments import count_of, items_of, text_of
from baton._arrays import mappings
from baton._episodes import Append, Writer
from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._references import Reference
from baton._unstacked_rows import has_unstacked_rows, with_rows_in_lists


class VectorWriter(Writer):
    """What `Replay.vector_writer` makes: an `EpisodeWriter` for each environment, in one.

    It leaves out the steps in which an environment was only reset, or lost its worker.
    """

    _is_vector = True

    def __init__(
        self, replay: Reference[_core.Replay], envs: Any, observation: str, stacked: bool, /
    ) -> None:
        if not hasattr(envs, "num_envs"):
            raise TypeMismatchError(f"envs is a vector environment, with num_envs, not {envs!r}")
        self._all = list(range(count_of("num_envs", envs.num_envs, 20)))
        super().__init__(replay, len(self._all))
        self._observation = text_of("observation", observation)
        self._is_stacked = bool(stacked)
        space = getattr(envs, "single_observation_space", None)
        self._unstacked_space = space if has_unstacked_rows(space) else None
        self._mode = _autoreset_mode(envs)
        self._resetting: frozenset[int] = frozenset()  # Their next step only resets them.
        self._expected: Any = None  # The last `next_obs`, if it had all environments.
        self._may_be_reset: list[int] = []  # Those whose observations are not to be compared.
        self._was_reset = False

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_expected": None}

    def append(
        self,
        steps: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        infos: Mapping[str, Any],
        *,
        env_ids: Any = None,
        priorities: Any = None,
        timeout: float | None = None,
    ) -> list[int | None]:
        """Adds a step of each environment, and ends the episodes that are over: all or nothing.

        Args:
            steps: A dict of the observations before `envs.step`, the actions, the rewards and
                anything else, each with a row for each environment.
            next_obs: As `envs.step` gave it.
            terminated: The same.
            truncated: The same.
            infos: The same.
            env_ids: Whose rows these are, if they are not those of all environments in order.
            priorities: One for each row.
            timeout: In seconds.

        Returns:
            The key of each row, or `None` for one that was left out.
        """
        steps, next_obs = self._with_lists(steps, next_obs)
        self._notice_resets(steps, next_obs, env_ids)
        rows = _Rows(self, env_ids, next_obs, terminated, truncated, infos)
        return rows.note_sent(self._send(rows.request(steps, priorities), timeout))

    async def append_async(
        self,
        steps: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        infos: Mapping[str, Any],
        *,
        env_ids: Any = None,
        priorities: Any = None,
        timeout: float | None = None,
    ) -> list[int | None]:
        """As `append`, for a coroutine."""
        steps, next_obs = self._with_lists(steps, next_obs)
        self._notice_resets(steps, next_obs, env_ids)
        rows = _Rows(self, env_ids, next_obs, terminated, truncated, infos)
        return rows.note_sent(await self._send_async(rows.request(steps, priorities), timeout))

    def abandon(self, env_ids: Any = None) -> None:
        """Leaves the episodes of those environments, or of all, as a dead writer would.

        Their next steps start new episodes. Call it after `envs.step` has raised, and after a reset
        that `append` cannot see: one with `env_ids`, or with observations that are not NumPy's.
        """
        ids = self._ids_of(env_ids)
        self._cursors.abandon(ids)
        self._resetting = self._resetting.difference(ids)
        self._may_be_reset = self._may_be_reset + ids

    def _notice_resets(self, steps: Any, next_obs: Any, env_ids: Any) -> None:
        """An environment that does not go on from its last observation has been reset."""
        name = self._observation
        if not mappings.is_mapping_class(type(steps)) or name not in steps:
            raise InvalidArgumentError(f"steps is a dict that has the observations, as {name!r}")
        if (obs := steps[name]) is next_obs:
            raise InvalidArgumentError(
                f"steps[{name!r}] is next_obs: give the observations from before the step, which "
                "an environment with copy=False writes over"
            )
        expected, self._expected = self._expected, None
        reset: set[int] = set()
        if expected is not None and expected is not obs and env_ids is None:
            _map_arrays(lambda *each: reset.update(_changed_rows(*each)), obs, expected, next_obs)
            reset.difference_update(self._may_be_reset)
        was_reset, self._was_reset = self._was_reset, bool(reset)
        if reset:
            self.abandon(sorted(reset))
        if reset and was_reset:
            raise InvalidArgumentError(
                f"twice running, steps[{name!r}] is not the next_obs of the step before: prepare "
                "both in the same way, or call abandon after each reset"
            )

    def _with_lists(self, steps: Any, next_obs: Any) -> tuple[Any, Any]:
        space, name = self._unstacked_space, self._observation
        if space is None or not isinstance(steps, dict) or steps.get(name, next_obs) is next_obs:
            return steps, next_obs
        listed = {name: with_rows_in_lists(space, steps[name])}
        return steps | listed, with_rows_in_lists(space, next_obs)

    def _ids_of(self, env_ids: Any) -> list[int]:
        if env_ids is None:
            return self._all
        return [count_of("each of env_ids", each) for each in items_of(env_ids, "env_ids")]


class _Rows:
    """The rows of one step of a vector environment."""

    def __init__(
        self,
        writer: VectorWriter,
        env_ids: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        infos: Any,
    ) -> None:
        if not isinstance(infos, Mapping):
            raise TypeMismatchError(f"infos is the dict that envs.step gave, not {infos!r}")
        self.writer, self.infos, self.ids = writer, infos, writer._ids_of(env_ids)
        self.next_obs = next_obs
        self.terminated = self.list_of("terminated", terminated)
        flags = zip(self.terminated, self.list_of("truncated", truncated), strict=True)
        self.ended = [row for row, (is_over, is_cut) in enumerate(flags) if is_over or is_cut]

        # A step that is given again after an error has its end again, and a reset has none.
        left_out = set(writer._resetting).difference(self.ids[row] for row in self.ended)
        if (failed := infos.get("_worker_failure")) is not None:
            left_out.update(self.ids[row] for row in self.ended if failed[row])
        self.kept = [row for row, env in enumerate(self.ids) if env not in left_out]
        self.resetting_next = [self.ids[row] for row in self.ended if writer._mode == "NextStep"]
        writer._resetting = writer._resetting.union(self.resetting_next)

    def list_of(self, name: str, values: Any) -> list[Any]:
        items = items_of(values, name)
        if len(items) != len(self.ids):
            raise InvalidArgumentError(
                f"{name} has an item for each of {len(self.ids)} environments: "
                "for fewer, give env_ids"
            )
        return items

    def request(self, steps: Any, priorities: Any) -> Append:
        name = self.writer._observation
        if self.writer._is_stacked:
            label, entries = mappings.take_apart(steps)
            entries[name] = _map_arrays(lambda stacks: stacks[:, -1], entries[name])
            steps = entries if type(steps) is dict else mappings.build(label, entries)
        if len(self.kept) != len(self.ids):
            steps = _map_arrays(self.kept_of, steps) if self.kept else None
            if priorities is not None:
                priorities = self.kept_of(self.list_of("priorities", priorities)) or None
        lasts = [{name: self.last_observation(row)} for row in self.ended]
        ends = [(self.ids[row], bool(self.terminated[row])) for row in self.ended]
        return Append([steps, *lasts], True, self.kept_of(self.ids), ends, priorities)

    def kept_of(self, rows: Any) -> Any:
        if not hasattr(rows, "__len__") or len(rows) != len(self.ids):
            raise InvalidArgumentError(f"each field of steps has {len(self.ids)} rows")
        return [rows[row] for row in self.kept] if isinstance(rows, list) else rows[self.kept]

    def last_observation(self, row: int) -> Any:
        last = _map_arrays(lambda rows: rows[row], self.next_obs)
        if self.writer._mode == "SameStep":
            if "final_obs" not in self.infos:
                raise InvalidArgumentError("infos lacks final_obs: give it as envs.step gave it")
            last = _map_arrays(_in_dtype_of, last, self.infos["final_obs"][row])
        return _map_arrays(lambda stack: stack[-1], last) if self.writer._is_stacked else last

    def note_sent(self, first_key: int) -> list[int | None]:
        writer = self.writer
        writer._resetting = writer._resetting.difference(self.ids).union(self.resetting_next)
        writer._expected = self.next_obs if self.ids is writer._all else None
        writer._may_be_reset = self.ended if writer._mode == "Disabled" else []
        keys: list[int | None] = [None] * len(self.ids)
        for key, row in enumerate(self.kept, first_key):
            keys[row] = key
        return keys


def _autoreset_mode(envs: Any) -> str:
    """Some environments share their `metadata` with all of their class, so it is asked last."""
    mode = getattr(getattr(envs, "unwrapped", envs), "autoreset_mode", None)
    mode = mode or getattr(envs, "metadata", {}).get("autoreset_mode", "NextStep")
    return str(getattr(mode, "value", mode))


def _in_dtype_of(batched: Any, final: Any) -> Any:
    """A final observation has not been converted to its space's dtype, as those in a batch have."""
    if not hasattr(batched, "__array_interface__"):
        return final
    import numpy as np

    return np.asarray(final, batched.dtype)


def _changed_rows(obs: Any, expected: Any, next_obs: Any) -> list[int]:
    """None if that cannot be told, as when the environment has written over `expected`."""
    if not all(hasattr(each, "__array_interface__") for each in (obs, expected, next_obs)):
        return []
    import numpy as np

    if obs is expected or obs.shape != expected.shape or np.may_share_memory(expected, next_obs):
        return []
    expected = expected.astype(obs.dtype, copy=False)
    return [row for row in range(len(obs)) if obs[row].tobytes() != expected[row].tobytes()]


def _map_arrays(change: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`tree`, with what `change` makes of each leaf and of those in its place in `others`."""
    if hasattr(tree, "shape"):
        return change(tree, *others)
    if isinstance(tree, tuple):
        parts = [_map_arrays(change, *each) for each in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    if not mappings.is_mapping_class(type(tree)):
        return change(tree, *others)
    label, entries = (None, tree) if type(tree) is dict else mappings.take_apart(tree)
    made = {
        key: _map_arrays(change, part, *(other[key] for other in others))
        for key, part in entries.items()
    }
    return made if label is None else mappings.build(label, made)
