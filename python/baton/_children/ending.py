"""Keeps the node running at an exit for as long as the standard library's children need it."""

import atexit
import os
import weakref
from collections.abc import Iterable
from importlib import import_module

from baton import _exit as _exit  # Its handler is registered first, and so runs after this one.

# By the `Popen` of each process that has been given handles, the supervisors of those.
_given: weakref.WeakKeyDictionary[object, set[object]] = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_given.clear)


def outlive(popen: object, handles: Iterable[object]) -> None:
    """Notes what the process of `popen` is given. A supervisor stops with its last ref here."""
    _given.setdefault(popen, set()).update(getattr(each, "_owner", None) for each in handles)


@atexit.register
def _join_children() -> None:
    """`multiprocessing` does so too, but after the node has ended if it was imported first."""
    if not _given:
        return
    children = import_module("multiprocessing").active_children()
    if any(not child.daemon and child._popen in _given for child in children):
        import_module("multiprocessing.util")._exit_function()
