"""Has an actor's process log through the handlers of its program's first process.

The process keeps its own levels and handlers, so nothing that an import or the actor sets up there
can undo this. Its handlers still get their records, but for *twins*: those that the first process
has too, because both have run the same code.
"""

import functools
import logging
import os
from collections.abc import Iterator
from typing import Any

from baton import _core, _main_module
from baton._debugging import log_records
from baton._debugging.log_settings import Settings, Subscription, signature_of

_is_enabled_here = logging.Logger.isEnabledFor
_call_handlers_here = logging.Logger.callHandlers
_basic_config = logging.basicConfig

_subscription: Subscription | None = None
# In a template, which has no link to the parent: the records that each of its copies is to send.
_held: list[tuple[logging.LogRecord, bool]] | None = None


def _forget_parent() -> None:
    """A fork has no link to the parent."""
    global _subscription
    _subscription = None


def start(path: str, holds_records: bool = False) -> None:
    global _subscription, _held
    earlier, _held = _held, [] if holds_records else None
    for record, was_handled in earlier or ():
        _forward(record, was_handled)
    try:
        _subscription = Subscription(path)
    except (OSError, ValueError):  # As for another user's process, which then logs by itself.
        return
    os.register_at_fork(after_in_child=_forget_parent)
    module: Any = logging
    module.Logger.isEnabledFor = _is_enabled
    module.Logger.callHandlers = _call_handlers
    module.basicConfig = _configure


def _is_wanted(logger: logging.Logger, level: int, settings: Settings) -> bool:
    """By the nearest logger that has a level in either process. The root's is the parent's."""
    if level <= settings.disabled_up_to or level <= logger.manager.disable or logger.disabled:
        return False
    while logger.parent is not None:
        if least := settings.levels.get(logger.name) or logger.level:
            return level >= least
        logger = logger.parent
    return level >= settings.levels.get(logger.name, logger.level)


def _is_enabled(self: logging.Logger, level: int) -> bool:
    if _is_enabled_here(self, level):
        return True
    return _subscription is not None and _is_wanted(self, level, _subscription.read())


def _chain_of(logger: logging.Logger) -> Iterator[logging.Logger]:
    yield logger
    while logger.propagate and logger.parent is not None:
        logger = logger.parent
        yield logger


def _was_forwarded(record: logging.LogRecord) -> bool:
    return hasattr(record, "actor") and record.process not in (None, os.getpid())


def _call_handlers(self: logging.Logger, record: logging.LogRecord) -> None:
    # A handler there may send its records to an actor, and must not get them back.
    if _subscription is None or record.process == _subscription.owner or _was_forwarded(record):
        _call_handlers_here(self, record)
        return
    settings = _subscription.read()
    chain = list(_chain_of(self))
    own: list[logging.Handler] = []
    twins: list[logging.Handler] = []
    for logger in chain:
        for handler in logger.handlers:
            is_twin = signature_of(logger, handler) in settings.handlers
            (twins if is_twin else own).append(handler)

    is_wanted = _is_wanted(self, record.levelno, settings)
    is_own = _is_enabled_here(self, record.levelno) or not is_wanted
    if is_own:
        _give(own, record)
    # A logger that does not propagate keeps its records from the parent's root too.
    names = {logger.name for logger in chain}
    stays = chain[-1] is not logging.root and all(s[0] not in names for s in settings.handlers)
    if not is_wanted or (stays and own):
        return
    was_handled = is_own and bool(own)
    if _forward(record, was_handled):
        return
    _give(twins, record)  # The link has closed, as it has for an exit handler.
    if not twins and not was_handled and logging.lastResort is not None:
        logging.lastResort.handle(record)


def _give(handlers: list[logging.Handler], record: logging.LogRecord) -> None:
    for handler in handlers:
        if record.levelno >= handler.level:
            handler.handle(record)


def _forward(record: logging.LogRecord, was_handled: bool) -> bool:
    if _held is not None:
        _held.append((record, was_handled))
        return True
    try:
        lines = log_records.lines_of(record, _core.actor_name(), was_handled)
    except Exception:
        logging.Handler().handleError(record)  # As for any record that cannot be formatted.
        return True
    return all(map(_core.log_to_parent, lines))


@functools.wraps(_basic_config)
def _configure(**options: Any) -> None:
    """The main module's call has been made in the parent, whose file it could truncate here. With
    no options, the caller is `logging.info` or the like, which takes it that no handler exists."""
    if _subscription is None or (options and not _main_module.is_loading):
        _basic_config(**options)
