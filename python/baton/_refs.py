"""Refs to actors, and the functions that watch and end them."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable
from typing import TYPE_CHECKING, Any, Generic, NoReturn, ParamSpec, TypeAlias, TypeVar, cast

from baton import _core
from baton._actor import Actor, check_method, wire_name
from baton._async_waits import until_encoded, until_sent
from baton._down import ActorId, Down, Reason
from baton._errors import TimedOutError, TypeMismatchError
from baton._future import Future
from baton._generators import generator_behind, is_generator, use_ask, use_stream
from baton._native import native
from baton._references import CALL, MESSAGE, Reference
from baton._stream import Stream

A = TypeVar("A")
T = TypeVar("T")

if TYPE_CHECKING:  # With defaults, so that a bare `Method` is one of any signature.
    import typing_extensions

    P = typing_extensions.ParamSpec("P", default=...)
    R_co = typing_extensions.TypeVar("R_co", covariant=True, default=Any)
else:
    P = ParamSpec("P")
    R_co = TypeVar("R_co", covariant=True)


class Method(Generic[P, R_co]):
    """One method of an actor, `ref.name`, or one message that it handles, `ref["WireName"]`.

    Arrays among the arguments are sent as snapshots, unless they are moved, frozen or shared. What
    cannot be sent raises at the call. A method can itself be sent, as a place to report to.
    """

    __slots__ = ("_form", "_handle", "_name", "_owner", "_pickled", "_timeout")

    def __init__(
        self,
        handle: _core.StrongRef,
        form: int,
        name: str,
        timeout: float | None,
        owner: object = None,
        /,
    ) -> None:
        self._handle = handle
        self._form = form
        self._name = name
        self._timeout = timeout
        self._owner = owner  # A supervisor, which stops when it is dropped.

    @native(_core.method_content)
    def _content(self, /, *args: object, **kwargs: object) -> object:
        """The payload: `[kwargs or None, *args]` for a call, and else the one argument."""

    @native(_core.method_tell)
    def tell(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """Waits for room in the mailbox, and wants no reply. Raises `ClosedError` if it has ended.

        Once this returns the actor gets the message, in order, even if this process dies next.
        """

    @native(_core.method_try_tell)
    def try_tell(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """As `tell`, but raises `FullError` rather than wait."""

    @native(_core.method_ask)
    def ask(self, /, *args: P.args, **kwargs: P.kwargs) -> Future[R_co]:
        """Sends as `tell` does, and gives the reply's future. A failure to deliver goes to that."""

    @native(_core.method_try_ask)
    def try_ask(self, /, *args: P.args, **kwargs: P.kwargs) -> Future[R_co]:
        """As `ask`, but the future raises `FullError` if there is no room now."""

    @native(_core.method_stream)
    def stream(
        self: Method[P, Iterable[T] | AsyncIterable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> Stream[T]:
        """For a generator: sends as `ask` does, and gives the stream of what it yields."""

    async def tell_async(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        """As `tell`, but a full mailbox or pool does not hold up the event loop."""
        content = self._content(*args, **kwargs)
        outgoing, left = await until_encoded(
            self._handle, self._form, self._name, content, self._timeout
        )
        with outgoing:
            if not outgoing.offer():
                await self._until_sent(outgoing, left)

    async def ask_async(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co:
        """As `await ask(...)`, but a full mailbox or pool does not hold up the event loop."""
        content = self._content(*args, **kwargs)
        outgoing, left = await until_encoded(
            self._handle, self._form, self._name, content, self._timeout
        )
        with outgoing:
            future: Future[R_co] = outgoing.expect_reply(left, self._name)
            try:
                if not outgoing.offer():
                    await self._until_sent(outgoing, left)
            except BaseException:
                _core.dismiss(future)
                future.cancel()  # It may have been sent at the last moment.
                raise
        return await future

    def within(self, timeout: float | None) -> Method[P, R_co]:
        """The same method, whose calls fail with `TimedOutError` after `timeout` seconds.

        That covers the wait for room and, for an ask, the reply. An ask that the actor has not
        begun by then is not run. For a stream, it covers all of the items.
        """
        return type(self)(self._handle, self._form, self._name, timeout, self._owner)

    async def _until_sent(self, outgoing: _core.Outgoing, timeout: float | None) -> None:
        import asyncio

        try:
            await asyncio.wait_for(until_sent(outgoing), timeout)
        except asyncio.TimeoutError:
            raise TimedOutError(f'timed out waiting for room in "{self._handle.name()}"') from None

    if not TYPE_CHECKING:  # A checker is to refuse the call too.

        def __call__(self, /, *args: object, **kwargs: object) -> None:
            raise TypeMismatchError(
                f"an actor's method is not called directly: use {self._name}.ask(...) or "
                f"{self._name}.tell(...)"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        if not hasattr(self, "_pickled"):  # Kept, for a pickle loads again only while it lives.
            self._pickled: AnyRef = ActorRef(self._handle, None, self._owner)
        return _method_of, (self._pickled, self._form, self._name, self._timeout)

    def __repr__(self) -> str:
        return f"<baton.Method {self._name!r} of {self._handle.name()!r}>"


class _PlainMethod(Method[P, R_co]):
    __slots__ = ()

    def stream(self, /, *args: object, **kwargs: object) -> NoReturn:
        raise use_ask(self._name)


class _GeneratorMethod(Method[P, R_co]):
    __slots__ = ()

    def _content(self, /, *args: object, **kwargs: object) -> NoReturn:
        raise use_stream(self._name)

    tell = try_tell = ask = try_ask = _content


def method_class(cls: type | None, name: str) -> type[Method]:
    """One that refuses the wrong way to call the method, as far as `cls` is known."""
    function = getattr(cls, name, None)
    if is_generator(function):
        return _GeneratorMethod
    return Method if function is None or generator_behind(function) else _PlainMethod


def _method_of(ref: AnyRef, form: int, name: str, timeout: float | None) -> Method:
    return Method(ref._handle, form, name, timeout)


class AnyRef(Reference[_core.StrongRef]):
    """An actor or a supervisor: enough to watch it and to end it."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyRef) and self._handle.id() == other._handle.id()

    def __hash__(self) -> int:
        return hash(self._handle.id())

    def __repr__(self) -> str:
        return f"<baton.{type(self).__name__} {self._handle.name()!r}>"


class ActorRef(AnyRef, Generic[A], wraps=(_core.StrongRef, "")):
    """A ref to an actor, here or in another process. Any thread may use it, and it can be sent.

    Every public attribute is one of the actor's methods, so all else is a function, such as
    `baton.stop(ref)`. An actor ends, once it has nothing left to do, when no process has a ref.

    >>> counter = baton.spawn(Counter)
    >>> counter.add.tell(2)  # Wants no reply.
    >>> counter.add.ask(3).get(timeout=30)
    5
    """

    def __init__(
        self, handle: _core.StrongRef, cls: type | None = None, owner: object = None, /
    ) -> None:
        super().__init__(handle)
        self._cls = cls
        self._owner = owner
        self._handlers: dict[str | type, Method] = {}

    def __getattr__(self, name: str) -> Method:
        check_method(name, cls := self.__dict__.get("_cls"))
        method = self.__dict__[name] = method_class(cls, name)(
            self._handle, CALL, name, None, self._owner
        )
        return method

    def __getitem__(self, message: str | type) -> Method:
        """The handler of a message, by its wire name or its dataclass: the way to a C++ actor."""
        try:
            return self._handlers[message]
        except (KeyError, TypeError):
            pass
        method = Method(self._handle, MESSAGE, wire_name(message), None, self._owner)
        return self._handlers.setdefault(message, method)

    __iter__ = None


class WeakRef(Reference[_core.Weak], Generic[A], wraps=(_core.Weak, "")):
    """A ref that does not keep its actor running: see `downgrade`."""

    __slots__ = ()

    def upgrade(self) -> ActorRef[A] | None:
        """None once the actor is known to have ended or lost its last ref."""
        handle = self._handle.upgrade()
        return None if handle is None else ActorRef(handle)


# The second is what a `TypedRef` is to a type checker.
EitherRef: TypeAlias = AnyRef | type[Actor]


def strong_ref_of(ref: EitherRef) -> _core.StrongRef:
    if not isinstance(ref, AnyRef):
        raise TypeMismatchError(f"expected an ActorRef, found {type(ref).__name__}")
    return ref._handle


def id_of(ref: EitherRef) -> ActorId:
    """The actor's id, as in `Down.actor`."""
    return strong_ref_of(ref).id()


def name_of(ref: EitherRef) -> str:
    """The actor's name: its class's, unless its options gave another."""
    return strong_ref_of(ref).name()


def downgrade(ref: ActorRef[A] | type[A]) -> WeakRef[A]:
    """A ref to the same actor that does not keep it running."""
    return WeakRef(strong_ref_of(cast(EitherRef, ref)).downgrade())


def drain(ref: EitherRef) -> None:
    """Ends the actor once it has handled what is in its mailbox. This does not wait."""
    strong_ref_of(ref).drain()


def stop(ref: EitherRef) -> None:
    """Ends the actor after its current message. Asks left in its mailbox fail."""
    strong_ref_of(ref).stop()


def kill(ref: EitherRef) -> None:
    """As `stop`, with the cause `killed`.

    An actor's own process ends at once. In this process, what it waits for in Baton raises.
    """
    strong_ref_of(ref).kill()


def join(ref: EitherRef, timeout: float | None = None) -> Reason:
    """Waits until the actor has ended and its own process is gone, or raises `TimedOutError`."""
    return strong_ref_of(ref).join(timeout)


def monitor(ref: EitherRef) -> Future[Down]:
    """Completes when the actor ends, or at once if it has. It does not keep the actor running."""
    return strong_ref_of(ref).monitor()
