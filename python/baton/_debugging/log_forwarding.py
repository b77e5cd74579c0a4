"""Has an actor's process log through the handlers of its program's first process.

The process keeps its own levels and handlers, so nothing that an import or the actor sets up there
can undo this. Its handlers still get their records, but for *twins*: those that the first process
has too, because both have run the same code. A twin gets a record only once that process has gone.
"""

import functools
import logging
import os
import sys
from typing import Any

from baton import _core
from baton._debugging import log_pipe, log_records
from baton._debugging.log_handlers import Signature, all_loggers, chain_of, signature_of
from baton._debugging.log_settings import Settings, Subscription

_Twins = list[tuple[Signature, logging.Handler]]

_is_enabled_here = logging.Logger.isEnabledFor
_call_handlers_here = logging.Logger.callHandlers
_basic_config = logging.basicConfig
_init_file_handler = logging.FileHandler.__init__

_subscription: Subscription | None = None
# For the records of a process that has no node.
_name = ""
# In a template: the records that each of its copies is to send.
_held: list[tuple[logging.LogRecord, _Twins, bool]] | None = None

# What the imports have set up, as they have in the first process, which may have changed it since.
_is_importing = False
_imported_levels: dict[str, int] = {}
_imported_handlers: list[logging.Handler] = []


def start(path: str) -> None:
    global _subscription
    try:
        _subscription = Subscription(path)
    except (OSError, ValueError):  # As for another user's process, which then logs by itself.
        return
    module: Any = logging
    module.Logger.isEnabledFor = _is_enabled
    module.Logger.callHandlers = _call_handlers
    module.FileHandler.__init__ = _spare_parents_file
    module.basicConfig = _configure


def begin_imports(holds_records: bool) -> None:
    global _is_importing, _held
    _is_importing, _held = True, [] if holds_records else None


def end_imports() -> None:
    global _is_importing
    _is_importing = False
    for logger in all_loggers():
        _imported_levels[logger.name] = logger.level
        _imported_handlers.extend(logger.handlers)


def adopt() -> None:
    """Called once the process has its node."""
    global _name, _held
    _name, earlier, _held = _core.actor_name(), _held, None
    for held in earlier or ():
        _forward(*held)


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


def _has_actors_level(logger: logging.Logger) -> bool:
    while not logger.level and logger.parent is not None:
        logger = logger.parent
    return not _is_importing and logger.level != _imported_levels.get(logger.name)


def _is_twin(signature: Signature, handler: logging.Handler, settings: Settings) -> bool:
    if signature in settings.handlers:
        return True
    was_imported = _is_importing or handler in _imported_handlers
    is_console = signature[1] in ("<stdout>", "<stderr>")
    return was_imported and is_console and any(s[0] == signature[0] for s in settings.handlers)


def _sends_to_another_process(handler: logging.Handler) -> bool:
    """As a `QueueHandler` may, with which the program gathers its records by itself."""
    return type(getattr(handler, "queue", None)).__module__.startswith("multiprocessing.")


def _was_forwarded(record: logging.LogRecord) -> bool:
    return hasattr(record, "actor") and record.process not in (None, os.getpid())


def _call_handlers(self: logging.Logger, record: logging.LogRecord) -> None:
    # A handler there may send its records to an actor, and must not get them back.
    if _subscription is None or record.process == _subscription.owner or _was_forwarded(record):
        _call_handlers_here(self, record)
        return
    settings = _subscription.read()
    chain = list(chain_of(self))
    own: list[logging.Handler] = []
    twins: _Twins = []
    for logger in chain:
        for handler in logger.handlers:
            if _is_twin(signature := signature_of(logger, handler), handler, settings):
                twins.append((signature, handler))
            else:
                own.append(handler)

    is_wanted = _is_wanted(self, record.levelno, settings)
    is_own = _is_enabled_here(self, record.levelno) or not is_wanted
    if is_own:
        _give(own, record)
        if any(_sends_to_another_process(each) for each in own if record.levelno >= each.level):
            return
        is_wanted = is_wanted or (bool(twins) and _has_actors_level(self))
    # A logger that does not propagate keeps its records from the parent's root too.
    names = {logger.name for logger in chain}
    stays = chain[-1] is not logging.root and all(s[0] not in names for s in settings.handlers)
    if not is_wanted or (stays and own):
        return
    was_handled = is_own and bool(own)
    if _forward(record, twins, was_handled):
        return
    _give([handler for _, handler in twins], record)
    if not twins and not was_handled and logging.lastResort is not None:
        logging.lastResort.handle(record)


def _give(handlers: list[logging.Handler], record: logging.LogRecord) -> None:
    for handler in handlers:
        if record.levelno >= handler.level:
            handler.handle(record)


def _forward(record: logging.LogRecord, twins: _Twins, was_handled: bool) -> bool:
    if _held is not None:
        _held.append((record, twins, was_handled))
        return True
    has_node = _core.is_started()
    try:
        name = _core.actor_name() if has_node else _name
        lines = log_records.lines_of(record, name, twins, was_handled)
    except Exception:
        logging.Handler().handleError(record)  # As for any record that cannot be formatted.
        return True
    return (has_node and all(map(_core.log_to_parent, lines))) or send_without_link(lines)


def send_without_link(lines: list[str]) -> bool:
    pipe = None if _subscription is None else _subscription.read().pipe
    return pipe is not None and log_pipe.send(pipe, lines)


@functools.wraps(_init_file_handler)
def _spare_parents_file(
    self: Any, filename: Any, mode: str = "a", *args: Any, **options: Any
) -> None:
    """Only the first process may truncate or rotate a file that it logs to."""
    if _subscription and os.path.abspath(os.fsdecode(filename)) in _subscription.read().files:
        mode = mode.replace("w", "a").replace("x", "a")
        self.doRollover = lambda: None
    _init_file_handler(self, filename, mode, *args, **options)


@functools.wraps(_basic_config)
def _configure(*args: Any, **options: Any) -> None:
    """`logging.info` and the like call it when they see no handler, but the parent has those."""
    if sys._getframe(1).f_globals is not vars(logging):
        _basic_config(*args, **options)
