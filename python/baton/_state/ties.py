"""Tied tensors of PyTorch's: the same elements under several names."""

import contextlib
from collections.abc import Mapping
from typing import Any

from baton._arrays.libraries import is_tensor, library
from baton._errors import InvalidArgumentError


def can_tie(value: Any) -> bool:
    return is_tensor(value) and bool(library("pytorch").is_ordinary(value))


def key_of(tensor: Any) -> object:
    """Equal for two tensors that are the same elements."""
    storage = tensor.untyped_storage()._cdata
    return storage, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def groups_in(state: Mapping[str, Any]) -> list[list[str]]:
    """The names of each tensor that has several."""
    pytorch = library("pytorch")
    if set(map(type, state.values())) == {pytorch.Tensor}:
        with contextlib.suppress(RuntimeError):  # A sparse one has no address.
            if len(set(map(pytorch.Tensor.data_ptr, state.values()))) == len(state):
                return []
    by_address: dict[int, list[str]] = {}
    for name, value in state.items():
        if pytorch.is_ordinary(value):
            by_address.setdefault(value.data_ptr(), []).append(name)
    groups: dict[object, list[str]] = {}
    for names in by_address.values():
        if len(names) > 1:
            for name in names:
                groups.setdefault(key_of(state[name]), []).append(name)
    return [names for names in groups.values() if len(names) > 1]


def _differ(one: Any, other: Any) -> bool:
    if not (can_tie(one) and can_tie(other)) or one.shape != other.shape:
        return False  # Loading refuses it.
    return key_of(one) != key_of(other) and not library("pytorch").has_same_bits(one, other)


def check(groups: list[list[str]], state: dict[str, Any]) -> None:
    """Raises if a model that ties `groups` cannot hold `state`."""
    for first, *others in groups:
        for name in others:
            if _differ(state.get(first), state.get(name)):
                raise InvalidArgumentError(
                    f"the model ties {name!r} to {first!r}, but the version has different values "
                    "for them: untie the model's, or publish from a model that ties them"
                )


def tie_as(model: Any, groups: list[list[str]], state: dict[str, Any]) -> None:
    """Changes `state`, so that to assign it neither ties nor unties the model's tensors."""
    firsts = {name: names[0] for names in groups for name in names}
    for first, *others in groups_in(state):
        for name in others:
            if firsts.get(name, name) != firsts.get(first, first):
                state[name] = state[name].clone()
    parameters = dict(model.named_parameters(remove_duplicate=False)) if groups else {}
    for first, *others in groups:
        tensor = state.get(first)
        if tensor is None or not can_tie(tensor):
            continue
        same = [
            name
            for name in others
            if can_tie(other := state.get(name))
            if state[name].shape == tensor.shape and not _differ(tensor, other)
        ]
        if first in parameters:  # PyTorch would make one for each name, each with its own gradient.
            state[first] = library("pytorch").torch.nn.Parameter(tensor, requires_grad=False)
        for name in same:
            is_one = parameters.get(name) is parameters.get(first)
            state[name] = state[first] if is_one else tensor.detach()
