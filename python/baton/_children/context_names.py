"""The names by which the standard `multiprocessing` knows Baton's contexts."""

import sys
from typing import Any

NAMES = ("baton", "baton-fork", "baton-spawn", "baton-forkserver")


def replace_function(name: str, function: Any) -> None:
    """In `multiprocessing`, and in PyTorch's module, which has copies of its names."""
    function.__module__, function.__name__, function.__qualname__ = "multiprocessing", name, name
    standard = getattr(sys.modules["multiprocessing"], name)
    for module in map(sys.modules.get, ("multiprocessing", "torch.multiprocessing")):
        if getattr(module, name, None) is standard:
            setattr(module, name, function)
