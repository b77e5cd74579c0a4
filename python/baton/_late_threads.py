"""Threads that the actors of this process start once the interpreter has waited for its own."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from baton._async_waits import in_daemon_thread

if TYPE_CHECKING:
    import asyncio


@contextlib.contextmanager
def starting_no_daemons() -> Iterator[None]:
    """A new thread is by default a daemon if its maker is, as Python takes an actor's to be."""
    thread: Any = threading.current_thread()
    was_daemon, thread._daemonic = thread._daemonic, False
    try:
        yield
    finally:
        thread._daemonic = was_daemon


def join_all_but(earlier: set[threading.Thread], limit: float) -> None:
    """Waits for the other threads that are no daemons, and names those that outlast `limit`."""
    deadline = time.monotonic() + limit
    given_up = set(earlier)
    while late := [each for each in threading.enumerate() if _is_awaited(each, given_up)]:
        for thread in late:
            thread.join(min(deadline - time.monotonic(), threading.TIMEOUT_MAX))
            if thread.is_alive():
                given_up.add(thread)
                line = 'gave up waiting for the thread "%s" after %g s (stop_timeout)'
                logging.getLogger("baton").warning(line, thread.name, limit)


def _is_awaited(thread: threading.Thread, given_up: set[threading.Thread]) -> bool:
    is_actors = isinstance(thread, threading._DummyThread)
    return not (is_actors or thread.daemon or thread in given_up) and thread.is_alive()


def let_loop_use_threads_at_exit(loop: asyncio.AbstractEventLoop) -> None:
    """Python closes every executor before the actors wind down, and `to_thread` needs one."""
    usual = loop.run_in_executor

    def run_in_executor(executor: Any, function: Callable[..., Any], *args: Any) -> Any:
        try:
            return usual(executor, function, *args)
        except RuntimeError:
            if executor is not None or not threading._SHUTTING_DOWN:  # type: ignore[attr-defined]
                raise
        vars(loop)["has_own_threads"] = True
        return in_daemon_thread(lambda: function(*args), loop)

    vars(loop)["run_in_executor"] = run_in_executor
