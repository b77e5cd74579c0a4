"""What a child of `multiprocessing` lets channels know: its name, and whether it has a task.

A pool ends its workers by a signal, so one that dies with no task has cut nothing off. The standard
pools have no hook around a task. But their workers load each task and pickle each outcome with
`ForkingPickler`, which is wrapped here, in a worker that has a node.
"""

from __future__ import annotations

import os
import re
import sys
import threading
import weakref
from collections.abc import Iterable
from importlib import import_module
from types import FrameType
from typing import Any

from baton import _core
from baton._children.frames import variables_of

# The loops of workers, by module and name.
_STANDARD_POOL = "multiprocessing.pool", "worker"
_OWN_POOL = "baton.multiprocessing._pool_tasks", "work"
_EXECUTOR = "concurrent.futures.process", "_process_worker"

_forked_as: Any = None  # The `Process`, which is not yet the current one just after its fork.
_is_pool_worker = False
_has_task = False
_is_wrapped = False
_senders_of_task: list[weakref.ref[Any]] = []


def is_pool_worker(process: object) -> bool:
    target = getattr(process, "_target", None)
    place = getattr(target, "__module__", None), getattr(target, "__name__", None)
    return place in (_STANDARD_POOL, _OWN_POOL)


def enter_forked_child(process: object) -> None:
    """`process` is None after a bare fork."""
    global _forked_as, _is_pool_worker, _has_task
    _forked_as = process
    _is_pool_worker = _has_task = False
    _senders_of_task.clear()


def _is_in(frame: FrameType | None, *loops: tuple[str, str]) -> bool:
    return frame is not None and (frame.f_globals.get("__name__"), frame.f_code.co_name) in loops


def _is_past_standard_initializer() -> bool:
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame is not None and not _is_in(frame, _STANDARD_POOL):
        frame = frame.f_back
    return frame is not None and "completed" in variables_of(frame)


def describe_to_node() -> None:
    """Called as a node starts."""
    global _is_pool_worker
    module = sys.modules.get("multiprocessing.process")
    process = _forked_as or (module and module.current_process())
    if process is None or process.name == "MainProcess":
        if script := getattr(sys.modules.get("__main__"), "__file__", None):
            _name(os.path.basename(script))
        return
    _name(process.name)
    if getattr(process, "_inheriting", False):  # It is being loaded, and only its name has come.
        _is_pool_worker = bool(re.fullmatch(r"\w*PoolWorker-[\d:]+", process.name))
    else:
        _is_pool_worker = is_pool_worker(process)
    if _is_pool_worker:
        _wrap_pickler()
        set_has_task(_has_task or _is_past_standard_initializer())


def _name(name: str) -> None:
    _core.name_process(name.encode(errors="replace").decode())


def set_has_task(has_task: bool) -> None:
    global _has_task
    _has_task = has_task
    if _is_pool_worker and _core.is_started():
        _core.set_idle(not has_task)


def note_loaded(sender: object) -> None:
    """For a sender that a pickle has given. The caller is the function that the pickle names."""
    get: FrameType | None = sys._getframe(1).f_back
    if _is_in(get, (__name__, "loads")):
        get = get and get.f_back
    if get is not None and _is_in(get.f_back, _STANDARD_POOL, _EXECUTOR):
        _wrap_pickler()
        set_has_task(True)
        _senders_of_task.append(weakref.ref(sender))


def fail_task(handles: Iterable[Any], error: BaseException) -> None:
    """Cuts off the streams of the open senders among a task's `handles`."""
    for handle in handles:
        if cut_off := getattr(handle, "_cut_off_by", None):
            cut_off(error)


def _finish_task(outcome: Any) -> None:
    """`outcome` is a pool's tuple, or an executor's result."""
    if isinstance(outcome, tuple):
        error = None if outcome[2][0] else outcome[2][1]
    else:
        error = getattr(outcome, "exception", None)
    error = error if isinstance(error, BaseException) else getattr(error, "exc", None)
    if error is not None:
        fail_task((sender() for sender in _senders_of_task), error)
    _senders_of_task.clear()
    set_has_task(False)


def _wrap_pickler() -> None:
    global _is_wrapped
    if _is_wrapped:
        return
    _is_wrapped = True
    pickler = import_module("multiprocessing.reduction").ForkingPickler
    standard_loads, standard_dumps = pickler.loads, pickler.dumps.__func__

    def loads(*args: Any, **kwargs: Any) -> Any:
        loaded = standard_loads(*args, **kwargs)
        # None tells a worker to exit.
        if loaded is not None and _is_in(sys._getframe(1).f_back, _STANDARD_POOL):
            set_has_task(True)
        return loaded

    def dumps(cls: type, obj: object, protocol: int | None = None) -> Any:
        caller = sys._getframe(1).f_back
        if _is_in(caller, _STANDARD_POOL, (_EXECUTOR[0], "_sendback_result")):
            _finish_task(obj)
        return standard_dumps(cls, obj, protocol)

    pickler.loads, pickler.dumps = staticmethod(loads), classmethod(dumps)
