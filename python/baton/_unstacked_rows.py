"""Gymnasium cannot stack text or sequences, so it batches each as a tuple with a row for each
environment. Such a tuple is one field, where that of a `Tuple` space has a field for each item.
"""

from collections.abc import Mapping
from typing import Any


def has_unstacked_rows(space: Any) -> bool:
    parts = _parts_of(space)
    if parts is None:
        return space is not None and getattr(space, "shape", ()) is None
    return any(map(has_unstacked_rows, parts.values()))


def with_rows_in_lists(space: Any, batch: Any) -> Any:
    """`batch`, of observations in `space`, with a list for each tuple of rows."""
    parts = _parts_of(space)
    if parts is None:
        return list(batch) if isinstance(batch, tuple) else batch
    if isinstance(batch, tuple):
        return tuple(with_rows_in_lists(parts.get(at), rows) for at, rows in enumerate(batch))
    if isinstance(batch, dict):
        return type(batch)((key, with_rows_in_lists(parts.get(key), batch[key])) for key in batch)
    return batch


def _parts_of(space: Any) -> Mapping[Any, Any] | None:
    if isinstance(space, Mapping):
        return space
    return dict(enumerate(space)) if hasattr(space, "__len__") and space.shape is None else None
