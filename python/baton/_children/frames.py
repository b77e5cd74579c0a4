"""A look at the variables of a function that is running."""

import inspect
import sys
from types import FrameType
from typing import Any


def variables_of(frame: FrameType) -> dict[str, Any]:
    """For the top level of a module, those of its globals that its own code names."""
    variables = frame.f_locals
    if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        return {name: variables[name] for name in frame.f_code.co_names if name in variables}
    found = dict(variables)
    # Before Python 3.13 it is a copy that the frame keeps, which would keep its values alive.
    if type(variables) is dict and sys.getrefcount(variables) == 3:
        variables.clear()
    return found
