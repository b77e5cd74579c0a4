"""Methods that a class declares in Python and the extension module implements."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from baton import _core

F = TypeVar("F", bound=Callable[..., Any])


def native(body: _core.MethodDescriptor) -> Callable[[F], F]:
    """Has `body` run in the place of a method, which gives only a name, types and a docstring."""

    def replace(declaration: F) -> F:
        return cast(F, functools.update_wrapper(body, declaration))

    return replace
