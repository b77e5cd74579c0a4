"""The standard pipe, with a queue beside it for the tensors."""

from __future__ import annotations

import io
import multiprocessing
import os
from multiprocessing import connection, reduction
from typing import TYPE_CHECKING, Any, NamedTuple

from baton import _core
from baton._arrays.pickling import put_together
from baton.multiprocessing import _pickling
from baton.multiprocessing._pipe_turns import WHOLE_BYTES, Turns

if TYPE_CHECKING:
    _Standard = connection.Connection[Any, Any]
else:
    _Standard = connection.Connection

# Its private methods, which the stubs do not show.
_standard: Any = connection.Connection

# No pickle begins with this, nor any bytes by chance.
_NOTICE = b"\0baton\x9c\xe1\x07\xb2\x5d\xf4\x83\x6a\xc8\x1f"
_NOTICE_BYTES = len(_NOTICE) + 8


class _Direction(NamedTuple):
    queue: _core.QueueEnd
    turns: Turns


_Side = _Direction | None


class Connection(_Standard):
    """One end of a pipe, which any number of threads and processes may use at once.

    An object with tensors in it goes through the queue, and a notice that names it through the
    pipe. Whatever else is sent, and all waiting and closing, is as in the standard library.
    """

    def __init__(self, handle: int, incoming: _Side, outgoing: _Side) -> None:
        super().__init__(handle, incoming is not None, outgoing is not None)
        self._incoming = incoming.queue if incoming else None
        self._outgoing = outgoing.queue if outgoing else None
        self._incoming_turns = incoming.turns if incoming else None
        self._outgoing_turns = outgoing.turns if outgoing else None

    def send(self, obj: Any) -> None:
        data, carried = _pickling.pack(obj)
        if carried and self._outgoing is not None:
            notice = _NOTICE + os.urandom(_NOTICE_BYTES - len(_NOTICE))
            self._outgoing.put([notice, data, carried], None)
            data = notice
        self.send_bytes(data)

    def _send_bytes(self, data: memoryview) -> None:
        assert self._outgoing_turns is not None
        turn = self._outgoing_turns.writing
        turn.take()
        try:
            turn.is_midway[0] = len(data) > WHOLE_BYTES
            _standard._send_bytes(self, data)
            turn.is_midway[0] = False
        finally:
            turn.release()

    def recv(self) -> Any:
        _standard._check_closed(self)
        _standard._check_readable(self)
        message, packed = self._take(None)
        return put_together(*packed or (message.getvalue(), []))

    def _recv_bytes(self, maxsize: int | None = None) -> io.BytesIO | None:
        """An object with tensors in it becomes the pickle that the standard pipe would carry."""
        message, packed = self._take(None if maxsize is None else max(maxsize, _NOTICE_BYTES))
        if packed:
            message = io.BytesIO()
            reduction.dump(put_together(*packed), message)
        if message is None or (maxsize is not None and message.tell() > maxsize):
            return None
        taken: io.BytesIO = message
        return taken

    def _take(self, maxsize: int | None) -> tuple[Any, list[Any] | None]:
        """The next message, and the pickle and the tensors that it names if it is a notice."""
        incoming, turns = self._incoming, self._incoming_turns
        assert incoming is not None and turns is not None
        turns.reading.take()
        try:
            if (message := _standard._recv_bytes(self, maxsize)) is None:
                return None, None
            turns.reading.is_midway[0] = False
            if message.tell() != _NOTICE_BYTES or not message.getvalue().startswith(_NOTICE):
                return message, None
            return message, _find(incoming, message.getvalue())
        finally:
            turns.reading.release()

    def _recv(self, size: int) -> Any:
        """The header, or then the rest."""
        turns = self._incoming_turns
        assert turns is not None
        part = _standard._recv(self, size, turns.read_rest if size > WHOLE_BYTES else os.read)
        turns.reading.is_midway[0] = True
        return part

    def close(self) -> None:
        self._incoming = self._outgoing = self._incoming_turns = self._outgoing_turns = None
        super().close()


def _find(incoming: _core.QueueEnd, wanted: bytes) -> list[Any]:
    for _ in range(incoming.size()):
        notice, *packed = incoming.get(None, None)
        if notice == wanted:
            return list(packed)
        # Its notice is yet to come from another writer, or its `send` was cut short.
        incoming.put([notice, *packed], None)
    raise OSError("the message names an object that is not in this pipe")


def pair(duplex: bool) -> tuple[Connection, Connection]:
    forth = _Direction(_core.QueueEnd(0), Turns())
    back = _Direction(_core.QueueEnd(0), Turns()) if duplex else None
    first, second = multiprocessing.Pipe(duplex)
    with first, second:
        return (
            Connection(os.dup(first.fileno()), forth, back),
            Connection(os.dup(second.fileno()), back, forth),
        )


def _reduce(end: Connection) -> tuple[Any, ...]:
    sides = (end._incoming, end._incoming_turns), (end._outgoing, end._outgoing_turns)
    directions = [_Direction(queue, turns) if queue and turns else None for queue, turns in sides]
    return _rebuild, (reduction.DupFd(end.fileno()), *directions)


def _rebuild(descriptor: Any, incoming: _Side, outgoing: _Side) -> Connection:
    return Connection(descriptor.detach(), incoming, outgoing)


reduction.register(Connection, _reduce)
