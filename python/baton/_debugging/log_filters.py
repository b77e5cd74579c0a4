"""Runs each filter once: in the actor, whose context it may read, if the actor has it too."""

import logging
from typing import Any


def names_of(filterer: logging.Filterer) -> list[str]:
    return [*map(_name_of, filterer.filters)]


def _name_of(each: Any) -> str:
    """The same in two processes that have run the same code."""
    line = getattr(getattr(each, "__code__", None), "co_firstlineno", 0)
    return f"{getattr(each, '__qualname__', type(each).__qualname__)}:{line}"


def has_all(filterer: logging.Filterer, names: list[str]) -> bool:
    return set(names) <= set(names_of(filterer))


def run(
    filterer: logging.Filterer, record: logging.LogRecord, have_run: list[str]
) -> logging.LogRecord | None:
    """The record as the other filters leave it, or None if one of them refuses it."""
    others, skipped = logging.Filterer(), list(have_run)
    for each in filterer.filters:
        if (name := _name_of(each)) in skipped:
            skipped.remove(name)
        else:
            others.filters.append(each)
    result: object = others.filter(record)
    return result if isinstance(result, logging.LogRecord) else record if result else None
