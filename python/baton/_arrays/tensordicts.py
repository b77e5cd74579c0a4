"""TensorDicts and tensorclasses, for `mappings`.

Stacking and splitting change a batch size, and not a label. So a label has no batch size: it names
one entry, and says how many of that entry's dimensions come after the batch's.
"""

from typing import Any

import tensordict
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict

from baton._arrays.padded import Padded
from baton._errors import MalformedError


def take_apart(mapping: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The state for its label, and its entries."""
    source = mapping._tensordict if tensordict.is_tensorclass(mapping) else mapping
    entries = dict(source.items())
    ranks = []
    for key, value in entries.items():
        if isinstance(value, tensordict.MemoryMappedTensor):  # It would be pickled.
            entries[key] = value.as_subclass(torch.Tensor)
        if _is_other_data(value):
            entries[key] = value.tolist()
        elif _has_tensor(value):
            is_padded = isinstance(value, TensorDict) and {*value.keys()} == {*Padded._fields}
            ranks.append(((value["values"] if is_padded else value).ndim - source.ndim, key))
    state: dict[str, Any] = {}
    if ranks:
        state["rank"], state["entry"] = min(ranks)
    if source.device is not None:
        state["has_device"] = True
    if any(source.names):
        state["names"] = list(source.names)
    return {"tensordict": state}, entries


def _is_other_data(value: Any) -> bool:
    # The first test is by far the quicker.
    return not isinstance(value, torch.Tensor) and isinstance(value, NonTensorData | NonTensorStack)


def _has_tensor(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return True
    if _is_other_data(value):
        return False
    return tensordict.is_tensor_collection(value) and any(map(_has_tensor, value.values()))


class Builder:
    takes_torch = True

    def __init__(self, cls: Any, state: Any) -> None:
        kinds = {"entry": str, "rank": int, "names": list}
        if not isinstance(state, dict) or not all(
            isinstance(state[name], kind) for name, kind in kinds.items() if name in state
        ):
            raise MalformedError(f"{state!r} does not describe a TensorDict")
        self._cls = cls
        self._state = state

    def __call__(self, entries: dict[str, Any]) -> Any:
        padded = {key: value for key, value in entries.items() if isinstance(value, Padded)}
        if not padded:
            return self._build(entries, self._batch_size(entries))
        values = entries | {key: value.values for key, value in padded.items()}
        size = self._batch_size(values)
        lengths = next(iter(padded.values())).lengths
        is_padded_whole = lengths.ndim < len(size) and all(
            key in padded and torch.equal(padded[key].lengths, lengths)
            for key, value in values.items()
            if _has_tensor(value)
        )
        if is_padded_whole:
            return Padded(self._build(values, size), lengths)
        # A TensorDict holds no tuples.
        size = size[: min(value.lengths.ndim for value in padded.values())]
        nested = {key: TensorDict(value._asdict(), size) for key, value in padded.items()}
        return self._build(entries | nested, size)

    def _batch_size(self, entries: dict[str, Any]) -> tuple[int, ...]:
        shapes = {key: value.shape for key, value in entries.items() if _has_tensor(value)}
        named = shapes.get(self._state.get("entry", ""))
        most = 1 if named is None else max(len(named) - self._state.get("rank", 0), 0)
        size: list[int] = []
        for lengths in zip(*shapes.values(), strict=False):
            if len(size) == most or len(set(lengths)) != 1:
                break
            size.append(lengths[0])
        return tuple(size)

    def _build(self, entries: dict[str, Any], size: tuple[int, ...]) -> Any:
        held = {key: _as_entry(value, size) for key, value in entries.items()}
        devices = {value.device for value in held.values() if _has_tensor(value)} - {None}
        device = devices.pop() if self._state.get("has_device") and len(devices) == 1 else None
        cls = self._cls
        is_subclass = cls is not None and issubclass(cls, TensorDict)
        made = (cls if is_subclass else TensorDict)(held, size, device, self._names(len(size)))
        if cls is not None and tensordict.is_tensorclass(cls):
            return cls.from_tensordict(made)
        return made

    def _names(self, rank: int) -> Any:
        names = self._state.get("names")
        if not names or rank == 0:
            return None
        if len(names) == rank:  # The rows have been drawn afresh: they are not "time" any more.
            names = names[1:]
        return ([None] * rank + names)[-rank:]


def _as_entry(value: Any, size: tuple[int, ...]) -> Any:
    if isinstance(value, torch.Tensor | dict) or tensordict.is_tensor_collection(value):
        return value
    if hasattr(value, "__dlpack__"):
        return torch.as_tensor(value)
    lengths: list[int] = []
    inner = value
    while isinstance(inner, list) and inner and len(lengths) < len(size):
        lengths.append(len(inner))
        inner = inner[0]
    if lengths and tuple(lengths) == size[-len(lengths) :]:
        return _stack_of(value, len(lengths)).expand(size)
    return NonTensorData(value, batch_size=size)


def _stack_of(items: Any, rank: int) -> Any:
    if rank == 0:
        return NonTensorData(items, batch_size=())
    return NonTensorStack(*(_stack_of(item, rank - 1) for item in items))
