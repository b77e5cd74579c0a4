"""Teaches `multiprocessing` about handles and Baton's contexts, once the program imports it."""

import functools
import sys
from importlib import import_module
from typing import Any

from baton._arrays.after_import import after_import
from baton._children.context_names import NAMES, replace_function
from baton._references import Reference, reduce_for_process

# After the standard queues have been flushed, at -5.
_EXIT_PRIORITY = -50


def _add_context_names(multiprocessing: Any) -> None:
    base = multiprocessing.context.BaseContext
    standard_context, standard_methods = base.get_context, multiprocessing.get_all_start_methods

    @functools.wraps(standard_context)
    def get_context(context: Any, method: str | None = None) -> Any:
        if method not in NAMES:
            return standard_context(context, method)
        # Not before a name is used, because the import changes where PyTorch shares a tensor.
        return import_module("baton.multiprocessing._as_default").context_named(method)

    def get_all_start_methods() -> list[str]:
        """The standard start methods, with the default first, and then Baton's."""
        return [*standard_methods(), *NAMES]

    base.get_context = get_context
    replace_function("get_all_start_methods", get_all_start_methods)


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
    after_import("multiprocessing", _add_context_names)
    after_import("multiprocessing.reduction", _register_reducers)
    after_import("multiprocessing.util", _register_exit)
