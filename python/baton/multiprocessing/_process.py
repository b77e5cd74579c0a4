"""Processes that end with their parent."""

from __future__ import annotations

import atexit
import contextlib
import multiprocessing
import signal
from collections.abc import Iterator
from multiprocessing import context, resource_tracker, util
from typing import Any

from baton._children.context_names import NAMES
from baton.multiprocessing import _ending, _launch, _parent_pipe

# ruff: noqa: N802


@contextlib.contextmanager
def _holding_back_sigint(method: str) -> Iterator[bool]:
    """So that a child meets Ctrl-C only once it can take it quietly. Says if it has to unblock."""
    if method == "forkserver":  # The server would pass the mask on to others' children too.
        yield False
        return
    if method == "spawn":
        resource_tracker.ensure_running()  # Starting it unblocks the signal.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield signal.SIGINT not in before
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _release(pipe: _parent_pipe.ParentPipe) -> None:
    # A fork server that SIGTERM has ended makes its children seem to have ended too.
    if not pipe.is_child_running():
        pipe.close()


def _start(process: Any, method: str) -> Any:
    standard: Any = multiprocessing.get_context(method)
    _ending.end_children_at_exit()
    with _holding_back_sigint(method) as unblocks_sigint:
        pipe = _parent_pipe.ParentPipe(process.name)
        is_baton_default = multiprocessing.get_start_method(allow_none=True) in NAMES
        launch = _launch.Launch(process, pipe.childs_end, unblocks_sigint, is_baton_default)
        try:
            with pipe.starting():
                popen = standard.Process._Popen(launch)
            pipe.set_child(popen.pid)
        except BaseException:
            _release(pipe)
            raise
        popen.parent_pipe = pipe
        util.Finalize(popen, _release, (pipe,))
    return popen


class _EndsWithParent:
    @staticmethod
    def _Popen(process_obj: Any) -> Any:
        standard = multiprocessing.get_context(process_obj._start_method)
        return _start(process_obj, standard.get_start_method())


class Process(_EndsWithParent, context.Process):
    """A process, as the standard one, which is killed if its parent dies.

    PyTorch tensors among its arguments become shared, except under fork, which copies whatever was
    not shared before.
    """


class ForkProcess(_EndsWithParent, context.ForkProcess):
    pass


class SpawnProcess(_EndsWithParent, context.SpawnProcess):
    pass


class ForkServerProcess(_EndsWithParent, context.ForkServerProcess):
    pass


BY_METHOD = {"fork": ForkProcess, "spawn": SpawnProcess, "forkserver": ForkServerProcess}


@atexit.register
def _wait_for_children() -> None:
    """Does so before the node shuts down, because their queues live in it."""
    # One more Ctrl-C has ended them, and the program is ending anyway.
    with contextlib.suppress(KeyboardInterrupt):
        util._exit_function()  # type: ignore[attr-defined]
