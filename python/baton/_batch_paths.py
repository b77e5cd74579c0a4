"""From the names that `batched` is given to paths in a call, which is `[kwargs, *args]`."""

import inspect
from collections.abc import Iterable
from typing import Any

from baton._errors import InvalidArgumentError, TypeMismatchError

_ALL = ""


def names_in(option: str, given: Any) -> tuple[str, ...]:
    if isinstance(given, bool):
        return (_ALL,) if given else ()
    names = (given,) if isinstance(given, str) or not isinstance(given, Iterable) else tuple(given)
    if not all(isinstance(name, str) and name for name in names):
        raise TypeMismatchError(f"{option} is True, or names of arguments, not {given!r}")
    return tuple(dict.fromkeys(names))


def _is_under(name: str, outer: str) -> bool:
    return outer in (_ALL, name) or name.startswith(outer + ".")


class Parameters:
    """Those of a method, as its class holds it."""

    def __init__(self, member: Any) -> None:
        function = getattr(member, "__func__", member)
        self._method = getattr(function, "__qualname__", repr(function))
        found = list(inspect.signature(function).parameters.values())
        self._has_args = any(each.kind is each.VAR_POSITIONAL for each in found)
        self._has_kwargs = any(each.kind is each.VAR_KEYWORD for each in found)
        named = [each for each in found if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        if found and found[0] in named and not isinstance(member, staticmethod):
            del named[0]
        self._starred = {each.name for each in found} - {each.name for each in named}
        self._places = {
            each.name: [f"0.{each.name}", *([] if each.kind is each.KEYWORD_ONLY else [str(index)])]
            for index, each in enumerate(named, 1)
        }

    def padded_paths(
        self, names: tuple[str, ...], values: dict[str, float]
    ) -> list[tuple[str, float]]:
        for name in values.keys() - {_ALL}:
            if not any(_is_under(name, outer) or _is_under(outer, name) for outer in names):
                raise InvalidArgumentError(f"pad_value has {name!r}, which pad does not name")
        inner = [name for name in values if any(_is_under(name, outer) for outer in names)]
        found = {}
        for name in (*names, *inner):
            nearest = max((each for each in values if _is_under(name, each)), key=len, default=_ALL)
            found.update(dict.fromkeys(self._paths_of(name), values.get(nearest, 0.0)))
        return list(found.items())

    def listed_paths(self, names: tuple[str, ...], padded: tuple[str, ...]) -> list[str]:
        if names == (_ALL,):
            if self._has_args or self._has_kwargs:
                raise InvalidArgumentError(
                    f"{self._method} takes any arguments, so as_list has to name them"
                )
            if padded == (_ALL,):
                raise InvalidArgumentError("pad and as_list cannot both be True: name arguments")
            taken = {name.partition(".")[0] for name in padded}
            names = tuple(name for name in self._places if name not in taken)
        for name in padded:
            if any(_is_under(name, outer) for outer in names):
                raise InvalidArgumentError(f"{name!r} cannot be both padded and in a list")
        return [path for name in names for path in self._paths_of(name)]

    def _paths_of(self, name: str) -> list[str]:
        if name == _ALL:
            return [_ALL]
        argument, dot, rest = name.partition(".")
        if argument in self._places:
            return [place + dot + rest for place in self._places[argument]]
        if self._has_kwargs and argument not in self._starred:
            return [f"0.{name}"]
        raise InvalidArgumentError(
            f"{self._method} has no argument {argument!r} to batch: it has {[*self._places]}"
        )
