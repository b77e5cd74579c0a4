"""What Baton raises: a class for each kind of error that C++ has."""

from __future__ import annotations

import traceback
from typing import ClassVar


class Error(Exception):
    """The base of Baton's errors. The message names the cause and the remedy."""

    kind: ClassVar[str] = "failed"


class InvalidArgumentError(Error, ValueError):
    """The call is wrong as written, or past a stated limit."""

    kind = "invalid_argument"


class TypeMismatchError(Error, TypeError):
    """A dtype, field or message is not the one asked for."""

    kind = "type_mismatch"


class MalformedError(Error, ValueError):
    """A handle or a frame is damaged."""

    kind = "malformed"


class NotFoundError(Error, LookupError):
    """Nothing has that name."""

    kind = "not_found"


class ExhaustedError(Error, MemoryError):
    """The pool or the descriptor table has run out."""

    kind = "exhausted"


class FullError(Error):
    """A mailbox or a channel has no room now. Try again later."""

    kind = "full"


class TimedOutError(Error, TimeoutError):
    """The deadline passed."""

    kind = "timed_out"


class ClosedError(Error):
    """The other side has ended. Trying again cannot help."""

    kind = "closed"


class WouldBlockError(Error):
    """The call would have had to wait, and may not."""

    kind = "would_block"


class RefusedError(Error, PermissionError):
    """The peer is another user's, or speaks another protocol version."""

    kind = "refused"


class UnsupportedError(Error):
    """This machine or format cannot do it."""

    kind = "unsupported"


class OperatingSystemError(Error, OSError):
    """The operating system reported some other failure."""

    kind = "system"


class CancelledError(Error):
    """The asker has withdrawn its request."""

    kind = "cancelled"


class LaggedError(FullError):
    """A broadcast's receiver was too slow for `missed` items. It goes on with the oldest kept."""

    def __init__(self, missed: int) -> None:
        super().__init__(missed)
        self.missed = missed

    def __str__(self) -> str:
        return f"the receiver fell {self.missed} behind: receive sooner, or raise the capacity"


class NonLeafError(InvalidArgumentError, RuntimeError):
    """A tensor that autograd has computed cannot be sent. PyTorch raises a `RuntimeError`."""


class CutOffError(ClosedError):
    """A channel has closed because a sender or an item was lost, as with its process.

    The receiver has had all that could be had. Iteration raises this, where it would otherwise end.
    """


class RemoteTraceback(Exception):  # noqa: N818 - it is only ever a cause, and never raised.
    """The `__cause__` of an exception that an actor raised. Its text is the actor's traceback."""


# In the order of the numbers that travel.
CLASSES: list[type[Error]] = [Error, *Error.__subclasses__()]
_KINDS = [cls.kind for cls in CLASSES]

# For tracebacks and pickles, which would name this module.
for _public in (*CLASSES, LaggedError, CutOffError, RemoteTraceback):
    _public.__module__ = "baton"

# A frame carries 8192 bytes of an error's text, and the core puts some of its own first.
_MAX_TEXT_BYTES = 7000


def from_native(kind: int, message: str) -> Error:
    return (CLASSES[kind] if kind < len(CLASSES) else Error)(message)


def _utf8(lines: list[str]) -> bytes:
    return "".join(lines).rstrip().encode(errors="backslashreplace")


def summary_of(exception: BaseException) -> str:
    """The exception's class and text."""
    text = _utf8(traceback.format_exception_only(exception))
    return text[: _MAX_TEXT_BYTES // 4].decode(errors="ignore")


def to_native(exception: BaseException) -> tuple[int, str]:
    """The kind's number, and the exception with as much of its traceback as can travel."""
    kind = exception.kind if isinstance(exception, Error) else Error.kind
    text = summary_of(exception)
    if exception.__traceback__ is not None:
        trace = _utf8(traceback.format_exception(exception))
        text += "\n\n" + trace[len(text.encode()) - _MAX_TEXT_BYTES :].decode(errors="ignore")
    return _KINDS.index(kind) if kind in _KINDS else 0, text
