"""Rows of varying length, in one array."""

from typing import Any, NamedTuple

from baton._arrays.records import message


@message("baton.Padded")
class Padded(NamedTuple):
    """Arrays of varying length, padded to the longest and stacked.

    Attributes:
        values: An array with a row for each.
        lengths: An int64 array of how long each was before it was padded.
    """

    values: Any
    lengths: Any
