"""Makes the empty class that a received class's attributes are then put in."""

import contextlib
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

from baton._importable import is_importable

# Each with the number of arguments that it is always given.
_HOOKS_OF_BASE = {"__init_subclass__": 1}
_HOOKS_OF_METACLASS = {"__new__": 4, "__init__": 4}


def make_class(make: Callable[..., type], arguments: tuple[Any, ...]) -> type:
    """Calls one of cloudpickle's makers, without the hooks that must not run again.

    Python does not keep a class's keywords, so a hook cannot be called as it was. What a hook that
    has travelled did in the sender travels too. A module's hook runs, if it needs no keyword.
    """
    is_enum = isinstance(arguments[0], tuple)
    bases = types.resolve_bases(arguments[0] if is_enum else arguments[2])
    metaclass = type(bases[-1]) if is_enum else arguments[0]
    hooks = dict.fromkeys(_hooks_to_skip(metaclass, _HOOKS_OF_METACLASS))
    for base in bases:
        hooks.update(dict.fromkeys(_hooks_to_skip(base, _HOOKS_OF_BASE)))
    with contextlib.ExitStack() as stack:
        for owner, name in hooks:
            hook = vars(owner)[name]
            type.__delattr__(owner, name)
            stack.callback(type.__setattr__, owner, name, hook)
        return make(*arguments)


def _hooks_to_skip(cls: type, counts: dict[str, int]) -> Iterator[tuple[type, str]]:
    for owner in cls.__mro__:
        for name, count in counts.items():
            hook = vars(owner).get(name)
            function = getattr(hook, "__func__", hook)
            if isinstance(function, types.FunctionType) and not (
                is_importable(owner) and _can_take(function, count)
            ):
                yield owner, name


def _can_take(function: types.FunctionType, count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    return True
