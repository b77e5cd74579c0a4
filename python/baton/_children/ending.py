"""Keeps the node running at an exit for as long as the standard library's children need it."""

from __future__ import annotations

import atexit
import weakref
from importlib import import_module

from baton import _node as _node  # Its handler is registered first, and so runs after this one.

_given: weakref.WeakSet[object] = weakref.WeakSet()


def outlive(popen: object) -> None:
    """Notes that the process which `popen` starts has been given handles."""
    _given.add(popen)


@atexit.register
def _join_children() -> None:
    """`multiprocessing` does so too, but after the node has ended if it was imported first."""
    if not _given:
        return
    children = import_module("multiprocessing").active_children()
    if any(not child.daemon and child._popen in _given for child in children):
        import_module("multiprocessing.util")._exit_function()
