"""Functions that the pickles of arrays call when they are loaded."""

from typing import Any


def itself(value: object) -> object:
    return value


def set_attributes(value: object, attributes: dict[str, Any]) -> None:
    if attributes:
        vars(value).update(attributes)
