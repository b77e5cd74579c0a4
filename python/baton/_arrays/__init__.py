"""Arrays, and Python's other objects, as parts of a message."""

from typing import Any

from baton._arrays.after_import import after_import
from baton._arrays.libraries import library
from baton._arrays.narrow_floats import to_ml_dtypes
from baton._arrays.ownership import Moved, empty, freeze, move, share
from baton._arrays.records import Record, Variant, message

__all__ = [
    "Moved",
    "Record",
    "Variant",
    "empty",
    "freeze",
    "in_pool",
    "message",
    "move",
    "share",
    "to_ml_dtypes",
]


def in_pool(storage: Any) -> bool:
    """Whether a PyTorch `UntypedStorage` is a shared block."""
    return bool(library("pytorch").in_pool(storage))


after_import("torch", lambda torch: library("torch_files").mark_what_is_shared(torch))
