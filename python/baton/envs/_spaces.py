"""The spaces of a vector environment, and how its observations lie in shared memory."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from gymnasium.spaces.utils import is_space_dtype_shape_equiv
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_differing_spaces, batch_space, concatenate, iterate

from baton._errors import InvalidArgumentError, TypeMismatchError

# Room for the pickles of most actions and options, and of most infos.
_REQUEST_BYTES = 1024
_NOTE_BYTES = 8192


class Leaf(NamedTuple):
    """One array of an observation, and the keys that lead to it."""

    path: tuple[Any, ...]
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape)


class Plan(NamedTuple):
    """What src/envs reads, in the caller and in each worker."""

    first_envs: list[int]
    leaves: list[Leaf]
    pickles_observations: bool
    takes_array: bool
    request_bytes: int
    note_bytes: int
    resets_in_next_step: bool
    resets_in_same_step: bool
    has_core_for_each: bool


class SpaceMismatchError(InvalidArgumentError, RuntimeError):
    """The environments differ in their spaces. Gymnasium raises a `RuntimeError`."""


def _is_joined_as(space: Any, kind: type) -> bool:
    """By Gymnasium's own dispatch, so that a user's registration for a subclass holds."""
    return concatenate.dispatch(type(space)) is concatenate.dispatch(kind)


def _leaves_of(space: Any, path: tuple[Any, ...] = ()) -> Iterator[Leaf | None]:
    if _is_joined_as(space, spaces.Box):
        yield Leaf(path, np.dtype(space.dtype), tuple(map(int, space.shape)))
    elif _is_joined_as(space, spaces.Dict):
        for key, part in space.items():
            yield from _leaves_of(part, (*path, key))
    elif _is_joined_as(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from _leaves_of(part, (*path, index))
    else:
        yield None


def nest(space: Any, leaves: Iterator[Any]) -> Any:
    """Puts a value for each leaf in the dicts and tuples of `space`."""
    if isinstance(space, spaces.Dict):
        return {key: nest(part, leaves) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple([nest(part, leaves) for part in space.spaces])
    return next(leaves)


def make_plan(vector: Any, first_envs: list[int], cores: int) -> Plan:
    found = list(_leaves_of(vector.single_observation_space))
    leaves = [leaf for leaf in found if leaf is not None]
    pickles_observations = len(leaves) < len(found)
    takes_array = iterate.dispatch(type(vector.action_space)) is iterate.dispatch(spaces.Box)
    action_bytes = 8 * math.prod(vector.single_action_space.shape or ()) if takes_array else 0
    resets_in_same_step = vector.autoreset_mode == AutoresetMode.SAME_STEP
    pickled_observations = pickles_observations + resets_in_same_step
    return Plan(
        first_envs=first_envs,
        leaves=[] if pickles_observations else leaves,
        pickles_observations=pickles_observations,
        takes_array=takes_array,
        request_bytes=_REQUEST_BYTES + action_bytes,
        note_bytes=_NOTE_BYTES + pickled_observations * sum(leaf.nbytes for leaf in leaves),
        resets_in_next_step=vector.autoreset_mode == AutoresetMode.NEXT_STEP,
        resets_in_same_step=resets_in_same_step,
        has_core_for_each=cores >= max(2, len(first_envs) - 1),
    )


def check_observation_mode(mode: Any) -> None:
    if isinstance(mode, tuple) and len(mode) == 2:
        if not all(isinstance(space, spaces.Space) for space in mode):
            raise TypeMismatchError(f"observation_mode needs two spaces, but has {mode!r}")
    elif mode not in ("same", "different"):
        raise InvalidArgumentError(
            "observation_mode is 'same', 'different' or a tuple of the batch's space and a single "
            f"one, not {mode!r}"
        )


def observation_spaces(each: Sequence[Any], mode: Any) -> tuple[Any, Any]:
    """The batch's space and a single one, given that of each environment."""
    single = mode[1] if isinstance(mode, tuple) else each[0]
    for env, space in enumerate(each):
        if mode == "same" and space != single:
            raise SpaceMismatchError(
                f"environment {env} observes {space}, and environment 0 {single}: if only their "
                "bounds differ, pass observation_mode='different'"
            )
        if mode != "same" and not is_space_dtype_shape_equiv(space, single):
            raise SpaceMismatchError(
                f"environment {env} observes {space}, which differs in shape or dtype from {single}"
            )
    if isinstance(mode, tuple):
        return mode
    return batch_space(single, len(each)) if mode == "same" else batch_differing_spaces(
        each
    ), single


def action_spaces(each: Sequence[Any]) -> tuple[Any, Any]:
    for env, space in enumerate(each):
        if space != each[0]:
            raise SpaceMismatchError(
                f"environment {env} has the action space {space}, and environment 0 {each[0]}"
            )
    return batch_space(each[0], len(each)), each[0]
