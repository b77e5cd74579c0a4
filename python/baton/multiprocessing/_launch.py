"""What a new process is given, and what it does around `Process.run`.

The standard library starts a `Launch` in the place of the process, and needs only its `_name` and
`_bootstrap`. A forked child inherits it; any other gets it in a pickle.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import signal
import sys
from collections.abc import Iterator
from multiprocessing import context, reduction
from typing import Any

from baton import _core, _exit
from baton._arrays.pickling import put_together
from baton._children import ending, pickles, unloaded
from baton._errors import ClosedError
from baton._references import Reference
from baton.multiprocessing import _ending, _handlers, _parent_pipe, _pickling

# A larger pickle could fill the pipe, and hold the parent up before it calls `set_child`.
_MOST_INLINE_BYTES = 16384


@contextlib.contextmanager
def quiet_if_orphaned() -> Iterator[None]:
    try:
        yield
    except (ClosedError, ConnectionError, EOFError):
        _parent_pipe.linger()
        raise


def _queue_ends() -> list[_core.QueueEnd]:
    return [native for native in _core.Inheritable.all() if isinstance(native, _core.QueueEnd)]


class Launch:
    def __init__(
        self, process: Any, childs_end: int, unblocks_sigint: bool, is_baton_default: bool
    ) -> None:
        self._process = process
        self._name = process.name
        self._childs_end = childs_end
        self._unblocks_sigint = unblocks_sigint
        self._is_baton_default = is_baton_default

    def __reduce__(self) -> tuple[Any, ...]:
        packed = _pickling.pack(self._process)
        handles = [each for each in packed[1] if isinstance(each, Reference)]
        ending.outlive(context.get_spawning_popen(), handles)
        senders = [sender for each in handles for sender in each._in_transit(pickles.HOLDER)]
        is_inline = not packed[1] and len(packed[0]) <= _MOST_INLINE_BYTES
        ticket = None if is_inline else unloaded.watch(_core.deposit(packed), senders)
        childs_end = reduction.DupFd(self._childs_end)
        return _arrive, (
            childs_end,
            ticket or packed[0],
            self._unblocks_sigint,
            self._is_baton_default,
        )

    def _bootstrap(self, parent_sentinel: int | None = None) -> int:
        _parent_pipe.hold(self._childs_end)
        process = self._process
        process._ends_with_parent = True  # Tells Baton's processes from the standard library's.
        run = process.run

        def run_quietly() -> None:
            del process.run
            if self._is_baton_default:  # The standard library has just set a plain method.
                multiprocessing.set_start_method("baton", force=True)
            try:
                with quiet_if_orphaned():
                    _handlers.watch()
                    if self._unblocks_sigint:
                        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
                    run()
            except KeyboardInterrupt:
                _ending.leave_after_ctrl_c()
                raise SystemExit(1) from None
            finally:
                _exit.note_cause(sys.exc_info()[1])

        process.run = run_quietly
        code: int = process._bootstrap(parent_sentinel=parent_sentinel)
        if code == 0:
            for queue in _queue_ends():
                queue.close_cleanly()
        _exit.leave_as_child()
        return code


def _arrive(descriptor: Any, process: bytes | _core.Ticket, *settings: bool) -> Launch:
    childs_end = descriptor.detach()
    _parent_pipe.hold(childs_end)
    with quiet_if_orphaned():
        packed: Any = (process, []) if isinstance(process, bytes) else _core.collect(process)
        return Launch(put_together(*packed), childs_end, *settings)
