"""The template's side of the protocol in actors/src/spawn/process_template.hpp."""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from typing import NoReturn

from baton import _core
from baton._arrays.pickling import put_together
from baton._errors import Error
from baton._template.frozen_heap import freeze_heap
from baton._template.hazards import Resources
from baton._template.late_imports import import_ahead, import_named_in
from baton._template.observer import Observer
from baton._template.request import Request
from baton._template.second_import import SecondImport
from baton._template.sources import Sources


def serve_as_template(setting: str) -> None:
    """Returns only in a copy, which is then as a process that its parent has just spawned."""
    number, parent = map(int, setting.split())
    os.set_inheritable(number, False)
    with socket.socket(fileno=number) as control:
        description, preload = _receive(control)
        first = Request.parse(_take(description))
        if os.getppid() != parent:
            _leave(control, "unsafe its executable runs Python as a child of its own")
        observer, sources = _load(control, *pickle.loads(_take(preload)))
        freeze_heap(observer.is_programs)
        _answer(control, "ready")
        while not _serve_one(control, first, observer, sources):
            pass


def _load(
    control: socket.socket, module: str, pickled: bytes, is_whole: bool
) -> tuple[Observer, Sources]:
    with _killed_at_hang_up(control):
        # Only a fresh process can give a prompt.
        hook, sys.breakpointhook = sys.breakpointhook, lambda *_, **__: _leave(control, "failed")
        stand_in = sys.breakpointhook
        resources, sources, observer = Resources(), Sources(), Observer(module)
        second = SecondImport(observer.is_programs)
        try:
            with observer.observing():
                if is_whole:
                    import_ahead(put_together(pickled, []), observer.is_programs)
                else:  # The class travels by value, with arrays or refs that need a node.
                    import_named_in(pickled)
        except BaseException:  # A fresh process raises it again, and reports it.
            _leave(control, "failed")
        hazard = resources.hazard() or observer.hazard()
        if hazard := hazard or second.hazard(observer.streams.part_ways):
            _leave(control, f"unsafe its import {hazard}")
        if sys.breakpointhook is stand_in:
            sys.breakpointhook = hook
        sources.record()
        _flush()
    return observer, sources


def _serve_one(
    control: socket.socket, first: Request, observer: Observer, sources: Sources
) -> bool:
    """True in the copy."""
    description, link, answers = _receive(control)
    request = Request.parse(_take(description))
    with socket.socket(fileno=answers) as asker:
        if sources.have_changed():
            _answer(asker, "stale")
            os._exit(0)
        pid = _fork(asker, request.obstacle(first, observer))
        if pid == 0:
            os.setpgid(0, 0)
        if (
            pid is not None
        ):  # Both say it, so that the parent learns of the copy if either is killed.
            _answer(asker, str(pid or os.getpid()))
    if pid != 0:
        os.close(link)
        return False
    # Before 3.14 Python leaves the id of the thread that it was forked from.
    threading.main_thread()._native_id = threading.get_native_id()  # type: ignore[attr-defined]
    request.apply(first, link)
    observer.streams.part_ways()
    return True


def _fork(asker: socket.socket, obstacle: str | None) -> int | None:
    if obstacle is None:
        try:
            return _core.fork_sibling()
        except Error as error:
            obstacle = str(error)
    _answer(asker, f"afresh {obstacle}")
    return None


@contextlib.contextmanager
def _killed_at_hang_up(control: socket.socket) -> Iterator[None]:
    """Has the kernel end an import that outlasts the parent: no thread may be there to do it."""
    flags = fcntl.fcntl(control, fcntl.F_GETFL)
    fcntl.fcntl(control, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(control, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(control, fcntl.F_SETFL, flags | os.O_ASYNC)
    with contextlib.suppress(BlockingIOError):
        control.recv(1, socket.MSG_DONTWAIT)
        os._exit(0)  # It has hung up already.
    yield
    fcntl.fcntl(control, fcntl.F_SETFL, flags)


def _receive(control: socket.socket) -> list[int]:
    control.setblocking(True)  # Whatever default timeout the import has set.
    try:
        descriptors = socket.recv_fds(control, 16, 3)[1]
    except ConnectionError:
        descriptors = []
    if not descriptors:
        os._exit(0)  # Without the import's exit handlers, which each copy runs.
    return descriptors


def _take(descriptor: int) -> bytes:
    with open(descriptor, "rb") as file:
        file.seek(0)
        return file.read()


def _answer(to: socket.socket, text: str) -> None:
    with contextlib.suppress(OSError):
        to.send(text.encode(errors="replace")[:1000], socket.MSG_NOSIGNAL)


def _flush() -> None:
    """Or each copy would write again what the import has left in a buffer."""
    import ctypes

    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):
            stream.flush()  # type: ignore[union-attr]
    ctypes.CDLL(None).fflush(None)


def _leave(control: socket.socket, answer: str) -> NoReturn:
    """Undoes what the import has arranged to undo, and waits for none of its threads."""
    _answer(control, answer)
    try:
        atexit._run_exitfuncs()
    finally:
        os._exit(0)
