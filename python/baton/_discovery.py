"""How programs that did not start each other meet, and share arrays."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable
from typing import Any

from baton import _core
from baton._actor import Actor, handlers_of, wire_name
from baton._arguments import deadline_after, os_bytes_of, text_of
from baton._async_waits import in_daemon_thread
from baton._errors import ClosedError, TimedOutError
from baton._references import Closing
from baton._refs import ActorRef, strong_ref_of

# Seconds for which the thread of a cancelled lookup may go on.
_LONGEST_ATTEMPT = 1.0


def make_credentials(folder: str | os.PathLike[str]) -> None:
    """Makes a new cluster's credentials in `folder`, which only this user can read.

    Raises `InvalidArgumentError`, and changes nothing, if there are some already.
    """
    _core.make_credentials(os.fsencode(folder))


def listen(address: str) -> None:
    """Lets programs of this user find this one at `address`, until it shuts down.

    An address is a name, `unix:PATH` to reach across containers, or `tls://HOST:PORT` for those who
    have the cluster's credentials. Raises `InvalidArgumentError` if it is bad or taken.
    """
    _core.listen(os_bytes_of("an address", address))


def expose(
    name: str, ref: ActorRef[Any] | type[Actor], *, handles: Iterable[str | type] | None = None
) -> None:
    """Offers `ref` to lookups, and keeps its actor running until it ends or is withdrawn.

    A C++ lookup checks which messages the actor `handles`. A ref from `spawn` or `context()` knows
    them; for any other, list their wire names.
    """
    strong = strong_ref_of(ref)
    if handles is None:
        cls = getattr(ref, "_cls", None)
        handles = handlers_of(cls) if cls else ()
    listed = [handles] if isinstance(handles, str) else handles
    _core.expose(text_of("a name", name), strong, [*map(wire_name, listed)])


def withdraw(name: str) -> None:
    """Undoes `expose`. The refs that have been looked up stay good."""
    _core.withdraw(text_of("a name", name))


def lookup(address: str, name: str, timeout: float | None = None) -> ActorRef[Any]:
    """Waits up to `timeout` seconds for a program to listen at `address` and expose `name`.

    Raises `TimedOutError`, saying which is missing, or `RefusedError` for another user's or
    another cluster's.
    """
    where = os_bytes_of("an address", address)
    return ActorRef(_core.lookup(where, text_of("a name", name), timeout))


async def lookup_async(address: str, name: str, timeout: float | None = None) -> ActorRef[Any]:
    """As `lookup`, for a coroutine."""
    deadline = deadline_after(timeout)
    while (left := deadline - time.monotonic()) > _LONGEST_ATTEMPT:
        with contextlib.suppress(TimedOutError):
            return await in_daemon_thread(lambda: lookup(address, name, _LONGEST_ATTEMPT))
    return await in_daemon_thread(lambda: lookup(address, name, left))


class TensorExport(Closing):
    """Keeps an array on offer to whoever has `bytes(export)`, until it is closed or dropped."""

    def __init__(self, export: _core.Export, /) -> None:
        self._export: _core.Export | None = export

    def __bytes__(self) -> bytes:
        if self._export is None:
            raise ClosedError("the export has been closed")
        return self._export.bytes()

    def close(self) -> None:
        """Later imports raise `NotFoundError`. What was imported before stays valid."""
        self._export = None


def export_tensor(array: object) -> TensorExport:
    """Offers an array from `share` or `freeze` through bytes that can travel by any means."""
    return TensorExport(_core.export_tensor(array))


def import_tensor(data: bytes | bytearray | memoryview, timeout: float | None = None) -> Any:
    """The exported memory itself, as a NumPy array that is writable if it was shared.

    Raises `MalformedError` for other bytes, and `NotFoundError` if the export is gone.
    """
    return _core.import_tensor(bytes(memoryview(data)), timeout)
