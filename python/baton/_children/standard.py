"""Teaches `multiprocessing` about handles, if and when the program imports it."""

import sys
from typing import Any

from baton._arrays.after_import import after_import
from baton._references import Reference, reduce_for_process

# After the standard queues have been flushed, at -5.
_EXIT_PRIORITY = -50


def _register_reducers(reduction: Any) -> None:
    classes: list[type] = [Reference]
    for cls in classes:
        classes += cls.__subclasses__()
        reduction.register(cls, reduce_for_process)


def _at_exit() -> None:
    if unloaded := sys.modules.get("baton._children.unloaded"):
        unloaded.wait_for_readers()


def _register_exit(util: Any) -> None:
    def register(_: object = None) -> None:
        util.Finalize(None, _at_exit, exitpriority=_EXIT_PRIORITY)

    register()
    util.register_after_fork(_at_exit, register)  # A forked child starts with no finalizers.


def adapt() -> None:
    """Call it once every class of handle is defined."""
    after_import("multiprocessing.reduction", _register_reducers)
    after_import("multiprocessing.util", _register_exit)
