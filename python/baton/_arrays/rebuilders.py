"""Functions that the pickles of arrays call when they are loaded."""

from types import MappingProxyType
from typing import Any


def itself(value: object) -> object:
    return value


def read_only_mapping(entries: dict[Any, Any]) -> object:
    """Pickle cannot name the class itself."""
    return MappingProxyType(entries)


def set_attributes(value: object, attributes: dict[str, Any]) -> None:
    if attributes:
        vars(value).update(attributes)
