"""A `LogRecord` as lines of the core's log, which each process passes on to its parent."""

import contextlib
import copy
import itertools
import logging
import os
from typing import Any

from baton._debugging import log_filters
from baton._debugging.log_handlers import Signature, chain_of, signature_of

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
    """What JSON can hold of an attribute, whatever that attribute's methods raise."""
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        half = _LONGEST_TEXT // 2
        return f"{value[:half]}... ({len(value)} characters) ...{value[-half:]}"
    if isinstance(value, str | float | None) or (type(value) is int and value.bit_length() < 64):
        return value
    import json

    try:
        text = json.dumps(value, default=_number_or_text)
    except Exception:
        return _plain(_text_of(value))
    return json.loads(text) if len(text) <= _LONGEST_TEXT else _plain(text)


def _number_or_text(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else _text_of(value)


def _text_of(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return object.__repr__(value)


def _fields_of(record: logging.LogRecord, actor: str) -> dict[str, Any]:
    fields = {"actor": actor, **vars(record), "processName": actor}
    fields.update(msg=record.getMessage(), args=None, exc_info=None)
    if record.exc_info and not record.exc_text:
        fields["exc_text"] = _FORMATTER.formatException(record.exc_info)
    return {str(name): _plain(value) for name, value in fields.items()}


def lines_of(
    record: logging.LogRecord,
    actor: str,
    twins: list[tuple[Signature, logging.Handler]],
    was_handled: bool,
) -> list[str]:
    """Runs the twins' filters. Raises what they raise, or formatting the record does."""
    import json

    fields = _fields_of(record, actor)
    verdicts = []
    filtered = copy.copy(record)
    for signature, twin in twins:
        if twin.filters and record.levelno >= twin.level:
            passed = log_filters.run(twin, filtered, [])
            after = _fields_of(passed or filtered, actor)
            verdicts.append([signature, log_filters.names_of(twin), passed is not None, after])
    have_run = log_filters.names_of(logging.getLogger(record.name))
    text = json.dumps([fields, have_run, verdicts, was_handled])
    key, starts = f"{os.getpid()}.{next(_serials)}", range(0, len(text), _PIECE)
    return [f"{PREFIX}{key} {at // _PIECE} {len(starts)} {text[at : at + _PIECE]}" for at in starts]


def take_line(line: str) -> None:
    """Gives the record to this process's handlers, once its last line has come."""
    import json

    key, index, count, piece = line.removeprefix(PREFIX).split(" ", 3)
    pieces = _unfinished.pop(key, [])
    if index == "0":  # Perhaps for the second time, if a link closed half-way.
        pieces = []
    if len(pieces) != int(index):  # The log has said that it has dropped lines.
        return
    pieces.append(piece)
    if len(pieces) < int(count):
        if len(_unfinished) == _MOST_UNFINISHED:
            del _unfinished[next(iter(_unfinished))]
        _unfinished[key] = pieces
        return
    _handle(*json.loads("".join(pieces)))


def _record_of(fields: dict[str, Any]) -> logging.LogRecord:
    known = [fields.get(name) for name in ("name", "levelno", "pathname", "lineno", "msg")]
    with contextlib.suppress(Exception):  # The program's factory may need the actor's context.
        record = logging.getLogRecordFactory()(*known, None, None)
        vars(record).update(fields)
        return record
    record = logging.LogRecord("", 0, "", 0, "", None, None)
    vars(record).update(fields)
    return record


def _handle(
    fields: dict[str, Any], have_run: list[str], verdicts: list[Any], was_handled: bool
) -> None:
    logger = logging.getLogger(fields["name"])
    record = None if logger.disabled else log_filters.run(logger, _record_of(fields), have_run)
    if record is None:
        return
    if not logger.hasHandlers():
        if not was_handled and logging.lastResort is not None:
            logging.lastResort.handle(record)
    elif not verdicts:
        logger.callHandlers(record)
    else:
        for each in chain_of(logger):
            for handler in each.handlers:
                if record.levelno >= handler.level:
                    _give(handler, signature_of(each, handler), record, fields, verdicts)


def _give(
    handler: logging.Handler,
    signature: Signature,
    record: logging.LogRecord,
    fields: dict[str, Any],
    verdicts: list[Any],
) -> None:
    """With what the filters of the handler's twin have decided and changed."""
    its = [v for v in verdicts if tuple(v[0]) == signature and log_filters.has_all(handler, v[1])]
    if not its:
        handler.handle(record)
        return
    verdicts.remove(its[0])
    _, have_run, has_passed, after = its[0]
    vars(record).update({k: v for k, v in after.items() if k not in fields or fields[k] != v})
    if has_passed and (passed := log_filters.run(handler, record, have_run)):
        handler.acquire()
        try:
            handler.emit(passed)
        finally:
            handler.release()
