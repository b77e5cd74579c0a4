"""How two processes that have run the same set-up recognise each other's handlers."""

import logging
from collections.abc import Iterator

# A logger's name, and where its handler writes, or else that handler's class.
Signature = tuple[str, str]


def signature_of(logger: logging.Logger, handler: logging.Handler) -> Signature:
    stream = getattr(handler, "stream", None)
    place = getattr(handler, "baseFilename", None) or getattr(stream, "name", "")
    return logger.name, str(place or type(handler).__qualname__)


def all_loggers() -> list[logging.Logger]:
    known = [logging.root, *logging.root.manager.loggerDict.copy().values()]
    return [each for each in known if isinstance(each, logging.Logger)]


def chain_of(logger: logging.Logger) -> Iterator[logging.Logger]:
    yield logger
    while logger.propagate and logger.parent is not None:
        logger = logger.parent
        yield logger


def log_files() -> set[str]:
    """Also of handlers that are on no logger, as those of a `QueueListener`."""
    handlers = [each() for each in vars(logging)["_handlerList"][:]]
    handlers += [handler for logger in all_loggers() for handler in logger.handlers]
    return {each.baseFilename for each in handlers if hasattr(each, "baseFilename")}
