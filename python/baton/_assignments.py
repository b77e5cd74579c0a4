"""Notices `count = 0` in a notebook whose `count` is 0 already, which no value shows.

That resets a receiver's `count`, if a function that has been sent assigns to it.
"""

import dis
import functools
import sys
from types import CodeType
from typing import Any

_STORES = {dis.opmap["STORE_NAME"], dis.opmap["STORE_GLOBAL"]}

_keys: dict[str, "_Key"] = {}
_assigned: set[str] = set()


class _Key(str):
    """Stands for a global's name in its dict, which compares it at each use of the global."""

    __hash__ = str.__hash__
    was_compared = False

    def __eq__(self, other: object) -> bool:
        self.was_compared = True
        if (frame := sys._getframe().f_back) is not None:
            steps, at = frame.f_code.co_code, frame.f_lasti
            while steps[at] == dis.EXTENDED_ARG:
                at += 2
            if steps[at] in _STORES:
                _assigned.add(str(self))
        return str.__eq__(self, other)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


@functools.lru_cache(maxsize=1024)
def globals_assigned_by(code: CodeType) -> frozenset[str]:
    names = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_GLOBAL"}
    inner = (globals_assigned_by(each) for each in code.co_consts if isinstance(each, CodeType))
    return frozenset(names.union(*inner))


def watch(namespace: dict[str, Any], name: str) -> None:
    if name not in _keys and name in namespace:
        _keys[name] = _Key(name)
        # With no Python code between the two steps, no thread finds the global missing.
        namespace.update(zip([_keys[name]], map(namespace.pop, [name]), strict=True))


def take_assigned(namespace: dict[str, Any]) -> list[str]:
    """The watched globals that have been assigned to, or deleted, since the last call."""
    for name, key in list(_keys.items()):
        key.was_compared = False
        if not (name in namespace and key.was_compared):
            del _keys[name]
            _assigned.add(name)
            watch(namespace, name)
    return [_assigned.pop() for _ in range(len(_assigned))]
