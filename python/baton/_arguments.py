"""Checks of arguments, which give them in the plain form that C++ takes."""

import math
import numbers
import os
import re
import sys
import time
from collections.abc import Iterable
from typing import Any

from baton._arrays.libraries import HOST
from baton._errors import InvalidArgumentError, TypeMismatchError


def number_of(name: str, choice: str, literal: Any) -> int:
    """The number by which C++ knows `choice`: its place in the type `literal`."""
    choices: tuple[str, ...] = literal.__args__
    if choice not in choices:
        raise InvalidArgumentError(f"{name} is one of {', '.join(choices)}, not {choice!r}")
    return choices.index(choice)


def count_of(name: str, value: int, bits: int = 32) -> int:
    """`value`, if it fits an unsigned C++ integer."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeMismatchError(f"{name} is an int, not {value!r}")
    if not 0 <= value < 1 << bits:
        raise InvalidArgumentError(f"{name} is out of range: {value}")
    return int(value)


def real_of(name: str, value: float) -> float:
    if not hasattr(value, "__float__"):
        raise TypeMismatchError(f"{name} is a number, not {value!r}")
    return float(value)


def text_of(name: str, value: str) -> str:
    """`value` as UTF-8 can hold it: what `os.fsdecode` has made of other bytes is escaped."""
    if not isinstance(value, str):
        raise TypeMismatchError(f"{name} is a str, not {value!r}")
    return value.encode(errors="backslashreplace").decode()


def os_bytes_of(name: str, value: str | os.PathLike[str]) -> bytes:
    """For what the operating system takes as it is, such as a path."""
    if not isinstance(value, (str, os.PathLike)):
        raise TypeMismatchError(f"{name} is a str, not {value!r}")
    return os.fsencode(value)


def names_of(name: str, values: Iterable[str]) -> list[str]:
    """One name alone is taken as a list of it, and not of its letters."""
    listed = [values] if isinstance(values, str) or not isinstance(values, Iterable) else values
    return [text_of(f"each of {name}", value) for value in listed]


def items_of(values: Any, name: str = "priorities") -> list[Any]:
    """The elements of a flat array, a column or any iterable, or one value alone, in a new list.

    src/number_lists.cpp reads those, and has the next two check any that is no plain number.
    """
    shape = tuple(getattr(values, "shape", ()))
    if any(extent != 1 for extent in shape[1:]):
        raise TypeMismatchError(
            f"{name} is a flat list or array of numbers, or a column, but has the shape {shape}"
        )
    if len(shape) > 1:
        values = values.reshape(shape[:1])
    listed = values.tolist() if hasattr(values, "tolist") else values
    return list(listed) if hasattr(listed, "__iter__") else [listed]


def count_among(name: str, item: Any) -> int:
    _check_is_number(name, item)
    return count_of(f"each of {name}", item, 64)


def real_among(name: str, item: Any) -> float:
    _check_is_number(name, item)
    if isinstance(item, numbers.Complex) and not isinstance(item, numbers.Real):
        raise TypeMismatchError(f"each of {name} is a real number, not a {type(item).__name__}")
    try:
        return float(item)
    except OverflowError:
        return math.inf if item > 0 else -math.inf


def _check_is_number(name: str, item: Any) -> None:
    if not hasattr(item, "__float__"):
        raise TypeMismatchError(f"{name} is a flat list or array of numbers, but has {item!r}")


def device_index(device: object) -> int:
    """`HOST` or a GPU's index, for "cpu", "cuda", "cuda:1", 1 or a `torch.device`."""
    if str(device) == "cpu":
        return HOST
    if str(device) == "cuda":
        cuda = getattr(sys.modules.get("torch"), "cuda", None)
        return int(cuda.current_device()) if cuda and cuda.is_initialized() else 0
    match = re.fullmatch(
        r"cuda:([0-9]{1,4})", f"cuda:{device}" if type(device) is int else str(device)
    )
    if match is None:
        raise InvalidArgumentError(f'a device is "cpu", "cuda", "cuda:N" or N, not {device!r}')
    return int(match[1])


def deadline_after(timeout: float | None) -> float:
    """By `time.monotonic`. It takes what `timeout_of` in src/gil.cpp does."""
    if timeout is None:
        return math.inf
    if not hasattr(timeout, "__float__"):
        raise TypeMismatchError("a length of time is a number of seconds, or None")
    if math.isnan(timeout):
        raise InvalidArgumentError("a length of time is not NaN")
    return time.monotonic() + float(timeout)
