"""The base of actors, and which of their methods can be called."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from baton._arguments import text_of
from baton._arrays.records import wire_name_of
from baton._down import Down, Reason, Stalled
from baton._errors import Error, InvalidArgumentError, TypeMismatchError

F = TypeVar("F", bound=Callable[..., Any])

_HANDLES = "_baton_handles"


@dataclass(frozen=True)
class Undelivered:
    """What `on_undelivered` gets for a `Context.tell` that failed.

    Attributes:
        to: The ref or the sender.
        method: The method's name. None for a channel, or a message by wire name.
        args: The arguments, or a channel's one item. A message by wire name is not kept.
    """

    to: Any
    error: Error
    method: str | None
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Actor:
    """The base of actors. Each public method handles one message at a time, and may block.

    What a method returns is the reply. An exception under `ask` fails that request alone; under
    `tell`, or in a hook or a timer, it ends the actor. An `async def` method runs to its end on
    the actor's own event loop before the next message. All of it runs on one thread, as do
    the loop's background tasks, between messages. With `SpawnOptions(max_concurrency=N)`, up to N
    messages are in hand: `async def` methods interleave, and plain ones run on other threads.

    >>> class Counter(baton.Actor):
    ...     def __init__(self, total=0):
    ...         self.total = total
    ...
    ...     def add(self, more):
    ...         self.total += more
    ...         return self.total
    """

    def on_start(self) -> Any:
        """Runs before the first message."""

    def on_stop(self, reason: Reason) -> Any:
        """Runs last, unless the actor's process is killed."""

    def on_down(self, down: Down) -> Any:
        """An actor that this one monitors has ended."""

    def on_stalled(self, stalled: Stalled) -> Any:
        """An actor that this one monitors, in another process, has stopped finishing messages."""

    def on_undelivered(self, undelivered: Undelivered) -> Any:
        """A `Context.tell` has failed. Unless this is overridden, that goes to the log."""


def wire_name(message: str | type) -> str:
    name = wire_name_of(message) if isinstance(message, type) else message
    if not isinstance(name, str) or not name:
        raise TypeMismatchError(f"expected a wire name or a dataclass, found {message!r}")
    return text_of("a wire name", name)


def handles(message: str | type) -> Callable[[F], F]:
    """Has a method handle a C++ message, given by its wire name or its dataclass.

    The method gets the message as its one argument, and may have several of these decorators.
    """
    name = wire_name(message)

    def mark(method: F) -> F:
        setattr(method, _HANDLES, (*getattr(method, _HANDLES, ()), name))
        return method

    return mark


def handlers_of(cls: type) -> dict[str, str]:
    """The name of the method for each wire name."""
    found: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        own: dict[str, str] = {}
        for attribute, member in vars(base).items():
            for name in getattr(member, "__dict__", {}).get(_HANDLES, ()):
                if own.setdefault(name, attribute) != attribute:
                    raise InvalidArgumentError(
                        f"{base.__name__}.{own[name]} and {attribute} both handle {name}"
                    )
        found |= own
    return found


def check_method(name: str, cls: type | None) -> None:
    """Raises `AttributeError` unless messages may call `name`, as far as `cls` is known."""
    if name.startswith("_") or name in vars(Actor):
        raise AttributeError(f"{name!r} is private or a hook, so no message can call it")
    if cls is not None and not callable(getattr(cls, name, None)):
        raise AttributeError(f"{cls.__name__} has no method {name!r}")
