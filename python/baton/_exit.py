"""Ends the process's node with the process: in order, unless an exception is the cause."""

import atexit
import contextlib
import logging  # noqa: F401  # Before `_leave` is registered, so that it closes after the last line.
import os
import sys
import threading
from typing import Final

from baton import _core, _debugging
from baton._children import workers
from baton._errors import summary_of
from baton._late_threads import join_all_but
from baton._logging_locks import logging_unlocked

# Seconds that actors have for their current message when an exception ends them, or Ctrl-C does.
FAILED_GRACE: Final = 2.0
_INTERRUPTED_GRACE: Final = 0.5

# Below that of every finalizer of the standard library's.
_LAST: Final = -1000

_noted: tuple[int, BaseException | None] = 0, None
_watching_in = 0
_has_last_saves = False


def is_failure(exception: BaseException | None) -> bool:
    return not isinstance(exception, SystemExit | GeneratorExit | None)


def note_cause(exception: BaseException | None) -> None:
    """For a child of `multiprocessing`, which catches what ends it."""
    global _noted
    _noted = os.getpid(), exception


def noted_cause() -> BaseException | None:
    return _noted[1] if _noted[0] == os.getpid() else None


def expect_last_save() -> None:
    """Has the exit wait for the `on_stop` of a supervised replay, also after an exception."""
    global _has_last_saves
    _has_last_saves = True


def _expect_threads(but: threading.Thread) -> None:
    for thread in threading.enumerate():
        # An actor's thread is listed as a dummy, if at all.
        is_own = isinstance(thread, threading._DummyThread) or thread.name == "baton-pickles"
        if thread is not but and not is_own and thread.native_id is not None:
            _core.expect_thread(thread.native_id)


def expect_other_threads() -> None:
    """Before a wind-down: any of them may be about to end a handler's wait."""
    _expect_threads(but=threading.current_thread())


def expect_started_threads() -> None:
    """For an actor with an open promise, which any of them may hold."""
    _expect_threads(but=threading.main_thread())


def _uncaught() -> BaseException | None:
    exception: BaseException | None = getattr(sys, "last_value", None)
    if exception is None or isinstance(exception, KeyboardInterrupt):
        return exception
    # A prompt, a notebook or a test runner keeps there an exception that it has survived.
    traceback = exception.__traceback__
    was_survived = hasattr(sys, "ps1") or traceback is None or traceback.tb_frame.f_back is not None
    return None if was_survived else exception


@atexit.register
def _leave() -> None:
    cause = noted_cause() or _uncaught()
    # So Baton's own processes leave after Ctrl-C. A program that catches it and exits is in order.
    if cause is not None and cause.__suppress_context__ and not is_failure(cause):
        cause = cause.__context__ if isinstance(cause.__context__, KeyboardInterrupt) else cause
    is_interrupted = isinstance(cause, KeyboardInterrupt)
    grace = _INTERRUPTED_GRACE if is_interrupted else FAILED_GRACE
    expect_other_threads()
    has_failed = is_failure(cause) or (isinstance(cause, SystemExit) and bool(cause.code))
    if cause is not None and has_failed and _core.is_started():
        _core.report_senders_lost(f"raised {summary_of(cause)}")
    # A signal has cut the wait short, and the program is ending anyway.
    with contextlib.suppress(KeyboardInterrupt, SystemExit), logging_unlocked():
        earlier, limit = set(threading.enumerate()), _core.stop_timeout()
        spares_on_stop = is_interrupted or (_has_last_saves and is_failure(cause))
        _core.shutdown(grace if is_failure(cause) else None, True, spares_on_stop)
        _debugging.finish_log()
        join_all_but(earlier, grace if is_failure(cause) and not is_interrupted else limit)


def leave_as_child() -> None:
    """Does what the interpreter's exit would, in a forked child, which ends without one."""
    import multiprocessing

    method = getattr(multiprocessing.current_process(), "_start_method", None)
    if _core.is_started() and multiprocessing.get_context(method).get_start_method() != "spawn":
        threading._shutdown()  # type: ignore[attr-defined]  # Its threads may use the node.
        _leave()


def _finalize() -> None:
    import multiprocessing

    # Baton's own processes have noted the cause by now, and have more to do before they leave.
    if multiprocessing.parent_process() is not None and _noted[0] != os.getpid():
        note_cause(sys.exc_info()[1])
        leave_as_child()


def watch_for_end_of_child() -> None:
    """Called as a node starts, in case this process is a child of `multiprocessing`."""
    global _watching_in
    workers.describe_to_node()
    util = sys.modules.get("multiprocessing.util")
    if util is None or _watching_in == os.getpid():
        return
    _watching_in = os.getpid()
    util.Finalize(None, _finalize, exitpriority=_LAST)
    # A child forgets its finalizers as it begins, which may be still to come.
    util.register_after_fork(_finalize, lambda call: util.Finalize(None, call, exitpriority=_LAST))
