"""Decides which handles a forked child is *given*, and so holds from the fork on.

It can use any other that it inherits, and holds that from its first use. If it held them all, a
worker that knows nothing of a channel would keep it open.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import sys
import threading
import time
from typing import Any, Final

from baton import _core
from baton._channels import AnySender
from baton._children import ending, workers
from baton._children.frames import variables_of
from baton._children.reachable import handles_in
from baton._errors import Error

# How far to search. A bare fork looks at its caller's variables, of which most are not the child's.
_MOST_OBJECTS_OF_A_PROCESS = 100_000
_MOST_OBJECTS_OF_A_CALLER = 1000

# Seconds for which the child of a bare fork holds what it may have been meant to use.
_BARE_FORK_HOLDS_FOR = 3.0

# How sure it is that the child is meant to use its senders: see `NodeRecord::Gift`.
_NOT_YET: Final = 0
_LIKELY: Final = 1
_CERTAIN: Final = 2


class _Fork(threading.local):
    """What this thread's fork gives its child."""

    senders: list[AnySender[Any]] | None = None
    gift: _core.ForkGift | None = None
    process: object = None  # None for a bare fork.


_fork = _Fork()
_may_have_handles = False  # A forked child has some before it has a node.


def _give(handles: list[Any], name: str, certainty: int) -> None:
    name = name.encode(errors="replace").decode()
    _fork.gift = _core.give_to_next_fork([each._handle for each in handles], name, certainty)


def _give_to_process(popen: object, launched: Any) -> None:
    process = getattr(launched, "_process", launched)  # Baton's own start a `Launch`.
    _fork.process = process
    handles = handles_in([vars(process), type(process).run], _MOST_OBJECTS_OF_A_PROCESS)
    if handles:
        certainty = _NOT_YET if workers.is_pool_worker(process) else _CERTAIN
        _give(handles, process.name, certainty)
        ending.outlive(popen, handles)
        _fork.senders = [each for each in handles if isinstance(each, AnySender)]


def _before() -> None:
    global _may_have_handles
    _may_have_handles = _may_have_handles or _core.is_started()
    if not _may_have_handles:
        return
    # Nothing waits for the end of a queue of `baton.multiprocessing`, so each is given.
    queues = [each for each in _core.Inheritable.all() if isinstance(each, _core.QueueEnd)]
    _core.give_to_next_fork(queues, "", _NOT_YET)
    if (caller := sys._getframe().f_back) is None:
        return
    variables = variables_of(caller)
    if caller.f_code.co_name == "_launch" and "process_obj" in variables:
        _give_to_process(variables["self"], variables["process_obj"])
    elif handles := handles_in(variables.values(), _MOST_OBJECTS_OF_A_CALLER):
        _give(handles, "", _LIKELY)


def _forget() -> None:
    _fork.senders = _fork.gift = _fork.process = None


def _in_parent() -> None:
    if _fork.gift is not None:
        _fork.gift.note_child()
    _forget()


def _let_go_later(gift: _core.ForkGift) -> None:
    time.sleep(_BARE_FORK_HOLDS_FOR)
    gift.let_go()


def _in_child() -> None:
    senders, gift, process = _fork.senders, _fork.gift, _fork.process
    _forget()
    workers.enter_forked_child(process)
    for sender in senders or ():  # A use, so that the receiver hears if this process is lost.
        with contextlib.suppress(Error):
            sender.is_closed()
    if gift is not None and process is not None:
        if not workers.is_pool_worker(process):
            gift.note_started()
    elif gift is not None:
        with contextlib.suppress(RuntimeError):  # `threading` would wait for it to start.
            _thread.start_new_thread(_let_go_later, (gift,))


def adapt() -> None:
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
