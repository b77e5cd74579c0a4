"""The standard pipe, with a queue beside it for the tensors."""

from __future__ import annotations

import io
import os
import sys
from multiprocessing import connection, reduction
from typing import TYPE_CHECKING, Any

from baton import _core
from baton._arrays.pickling import put_together
from baton.multiprocessing import _pickling

if TYPE_CHECKING:
    _Standard = connection.Connection[Any, Any]
else:
    _Standard = connection.Connection

_NOTICE_NUMBER_BYTES = 8


class _Direction:
    def __init__(self, queue: _core.QueueEnd, region: _core.Region) -> None:
        self.queue = queue
        self._region = region
        self.stream = _core.PipeStream(region)

    @classmethod
    def new(cls) -> _Direction:
        return cls(_core.QueueEnd(0), _core.Region(_core.PipeStream.SIZE))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Direction, (self.queue, self._region)

    def announce(self, parts: list[object]) -> bytes:
        """Queues an object, or a pickle and what that leaves out. Gives a notice that names it."""
        notice = _core.PipeStream.NOTICE_MARK + os.urandom(_NOTICE_NUMBER_BYTES)
        self.queue.put([notice, *parts], None)
        return notice

    def find(self, wanted: bytes) -> list[Any]:
        for _ in range(self.queue.size()):
            notice, *parts = self.queue.get(None, None)
            if notice == wanted:
                return list(parts)
            # Its notice is yet to come from another writer, or its `send` was cut short.
            self.queue.put([notice, *parts], None)
        raise OSError("the message names an object that is not in this pipe")


class Connection(_Standard):
    """One end of a pipe, which any number of threads and processes may use at once.

    A small object of plain data, or a small pickle with its small arrays, goes through the pipe as
    Baton encodes it. An object with tensors in it goes through the queue, and a notice that names
    it through the pipe. Whatever else is sent, and all waiting and closing, is as in the standard
    library.
    """

    # The standard class's, which the stubs do not show.
    _handle: Any
    _readable: bool

    def __init__(
        self, handle: int, incoming: _Direction | None, outgoing: _Direction | None
    ) -> None:
        super().__init__(handle, incoming is not None, outgoing is not None)
        self._incoming = incoming
        self._outgoing = outgoing

    def send(self, obj: Any) -> None:
        if (outgoing := self._outgoing) is None:
            raise OSError("handle is closed" if self.closed else "connection is read-only")
        parts = [obj]
        if (is_plain := outgoing.stream.try_send(self._handle, parts)) is None:
            return
        if not is_plain:
            data, carried = _pickling.pack(obj)
            if not carried:
                self._send_bytes(data)
                return
            parts = [data, carried]
            if outgoing.stream.try_send(self._handle, parts) is None:
                return
        self._send_bytes(outgoing.announce(parts))

    def _send_bytes(self, data: bytes | memoryview) -> None:
        if self._outgoing is None:
            raise OSError("handle is closed")
        self._outgoing.stream.send_bytes(self._handle, data)

    def recv(self) -> Any:
        if (incoming := self._incoming) is None or not self._readable:
            raise OSError("handle is closed" if self.closed else "connection is write-only")
        message = incoming.stream.receive(self._handle, sys.maxsize, incoming.find)
        return _object_of(message) if type(message) is list else put_together(message, [])

    def _recv_bytes(self, maxsize: int | None = None) -> io.BytesIO | None:
        """An object becomes the pickle that the standard pipe would carry."""
        assert self._incoming is not None
        most = sys.maxsize if maxsize is None else min(maxsize, sys.maxsize)
        if (
            message := self._incoming.stream.receive(self._handle, most, self._incoming.find)
        ) is None:
            return None
        if type(message) is list:
            message = reduction.ForkingPickler.dumps(_object_of(message))
        taken = io.BytesIO(message)
        return taken if taken.seek(0, io.SEEK_END) <= most else None

    def close(self) -> None:
        self._incoming = self._outgoing = None
        super().close()


def _object_of(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else put_together(*parts)


def pair(duplex: bool) -> tuple[Connection, Connection]:
    forth = _Direction.new()
    back = _Direction.new() if duplex else None
    first, second = connection.Pipe(duplex)
    with first, second:
        return (
            Connection(os.dup(first.fileno()), forth, back),
            Connection(os.dup(second.fileno()), back, forth),
        )


def _reduce(end: Connection) -> tuple[Any, ...]:
    return _rebuild, (reduction.DupFd(end.fileno()), end._incoming, end._outgoing)


def _rebuild(
    descriptor: Any, incoming: _Direction | None, outgoing: _Direction | None
) -> Connection:
    return Connection(descriptor.detach(), incoming, outgoing)


reduction.register(Connection, _reduce)
