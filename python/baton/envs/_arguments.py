"""Checks of what a vector environment is given."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._options import SpawnOptions, checked


def options_of(rank: int, options: SpawnOptions | Callable[[int], SpawnOptions] | None) -> Any:
    chosen = checked(options(rank) if callable(options) else options)
    if not chosen.own_process or chosen.max_concurrency != 1 or chosen.overflow != "wait":
        raise InvalidArgumentError(
            "a worker has its own process, and takes every message in turn: leave out own_process, "
            "max_concurrency and overflow"
        )
    return chosen


def ids_of(env_ids: Any, count: int) -> list[int]:
    ids = env_ids.tolist() if hasattr(env_ids, "tolist") else env_ids
    if not hasattr(ids, "__iter__"):
        raise TypeMismatchError(f"env_ids is a list or an array of ints, not {env_ids!r}")
    ids = list(ids)
    for env in ids:
        if type(env) is not int and not isinstance(env, np.integer):
            raise TypeMismatchError(f"each of env_ids is an int, not {env!r}")
        if not 0 <= env < count:
            raise InvalidArgumentError(f"there are {count} environments, and so none has id {env}")
    return [*map(int, ids)]


def seeds_of(seed: Any, count: int) -> list[Any]:
    if seed is None:
        return [None] * count
    if isinstance(seed, numbers.Integral):
        return [int(seed) + env for env in range(count)]
    if len(seed) != count:
        raise InvalidArgumentError(f"there are {count} environments, but {len(seed)} seeds")
    return [int(each) if isinstance(each, np.integer) else each for each in seed]


def masked_ids(mask: Any, count: int) -> list[int]:
    if not isinstance(mask, np.ndarray) or mask.dtype != np.bool_:
        found = getattr(mask, "dtype", type(mask).__name__)
        raise TypeMismatchError(f"reset_mask is a NumPy array of bool, not {found}")
    if mask.shape != (count,):
        raise InvalidArgumentError(f"reset_mask has the shape ({count},), not {mask.shape}")
    if not mask.any():
        raise InvalidArgumentError("reset_mask is false for every environment")
    return [*map(int, mask.nonzero()[0])]
