"""A `LogRecord` as lines of the core's log, which each process passes on to its parent."""

import itertools
import logging
import os
from typing import Any

PREFIX = "baton.python.LogRecord "

# The core cuts a line at 4096 bytes.
_PIECE = 4000
_LONGEST_TEXT = 1 << 18
_MOST_UNFINISHED = 256

_FORMATTER = logging.Formatter()
_serials = itertools.count()
# The pieces so far, by record. Those of a process that is killed half-way are pushed out.
_unfinished: dict[str, list[str]] = {}


def _plain(value: Any) -> Any:
    """What JSON can hold of an attribute. An array of one number is that number."""
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        half = _LONGEST_TEXT // 2
        return f"{value[:half]}... ({len(value)} characters) ...{value[-half:]}"
    if isinstance(value, str | int | float | None):
        return value
    import json

    try:
        text = json.dumps(value, default=_number_or_repr)
    except (TypeError, ValueError):
        return _plain(repr(value))
    return json.loads(text) if len(text) <= _LONGEST_TEXT else _plain(text)


def _number_or_repr(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else repr(value)


def lines_of(record: logging.LogRecord, actor: str, was_handled: bool) -> list[str]:
    """Raises what formatting the record raises."""
    import json

    fields = {"actor": actor, **vars(record), "processName": actor}
    fields.update(msg=record.getMessage(), args=None, exc_info=None)
    if record.exc_info and not record.exc_text:
        fields["exc_text"] = _FORMATTER.formatException(record.exc_info)
    text = json.dumps([{name: _plain(value) for name, value in fields.items()}, was_handled])
    key, starts = f"{os.getpid()}.{next(_serials)}", range(0, len(text), _PIECE)
    return [f"{PREFIX}{key} {at // _PIECE} {len(starts)} {text[at : at + _PIECE]}" for at in starts]


def take_line(line: str) -> None:
    """Gives the record to this process's handlers, once its last line has come."""
    import json

    key, index, count, piece = line.removeprefix(PREFIX).split(" ", 3)
    pieces = _unfinished.pop(key, [])
    if len(pieces) != int(index):  # The log has said that it has dropped lines.
        return
    pieces.append(piece)
    if len(pieces) < int(count):
        if len(_unfinished) == _MOST_UNFINISHED:
            del _unfinished[next(iter(_unfinished))]
        _unfinished[key] = pieces
        return
    fields, was_handled = json.loads("".join(pieces))
    record = logging.makeLogRecord(fields)
    logger = logging.getLogger(record.name)
    if logger.hasHandlers():
        logger.handle(record)
    elif not was_handled and logging.lastResort is not None:
        logging.lastResort.handle(record)
