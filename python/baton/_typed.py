"""Declarations by which a type checker follows calls from a ref to the actor's class.

Python's types cannot derive one class's methods from another's. So a typed ref is, to a checker,
the actor's class itself, on which each declared method reads as a `PoolMethod`. At run time it is
the usual ref, and a declared method is the plain function.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    cast,
    overload,
)

from baton._actor import Actor
from baton._errors import TypeMismatchError
from baton._future import Future
from baton._pool_method import PoolMethod
from baton._refs import ActorRef, AnyRef

A = TypeVar("A", bound=Actor)
A_co = TypeVar("A_co", bound=Actor, covariant=True)
P = ParamSpec("P")
T = TypeVar("T")
Returned_co = TypeVar("Returned_co", covariant=True)
Reply_co = TypeVar("Reply_co", covariant=True)

if TYPE_CHECKING:
    TypedRef: TypeAlias = type[A]
else:
    TypedRef = ActorRef


class Declared(Protocol[P, Returned_co, Reply_co]):
    """A method that gives `Returned_co` to the actor's own code, and `Reply_co` to an asker."""

    @overload
    def __get__(self, actor: None, cls: type, /) -> PoolMethod[P, Reply_co]: ...
    @overload
    def __get__(self, actor: Actor, cls: type, /) -> Callable[P, Returned_co]: ...


@overload
def method(  # type: ignore[overload-overlap,unused-ignore]
    function: Callable[Concatenate[A, P], Coroutine[Any, Any, Future[T]]], /
) -> Declared[P, Coroutine[Any, Any, Future[T]], T]: ...
@overload
def method(  # type: ignore[overload-overlap,unused-ignore]
    function: Callable[Concatenate[A, P], Coroutine[Any, Any, T]], /
) -> Declared[P, Coroutine[Any, Any, T], T]: ...
@overload
def method(  # type: ignore[overload-overlap,unused-ignore]
    function: Callable[Concatenate[A, P], Future[T]], /
) -> Declared[P, Future[T], T]: ...
@overload
def method(function: Callable[Concatenate[A, P], T], /) -> Declared[P, T, T]: ...
def method(function: Callable[..., Any], /) -> Any:
    """Declares a method to type checkers, which then check its calls through a `TypedRef`.

    It changes nothing at run time.
    """
    return function


class Bound(Generic[A_co]):
    """What `bind` gives: a class with the arguments for its constructor."""

    def __init__(
        self, cls: type[A_co], args: tuple[object, ...], kwargs: dict[str, object], /
    ) -> None:
        self._cls, self._args, self._kwargs = cls, args, kwargs


def bind(cls: Callable[P, A], /, *args: P.args, **kwargs: P.kwargs) -> Bound[A]:
    """A class and its constructor's arguments, which a type checker checks.

    Whatever spawns a class takes this in its place, and then gives a `TypedRef`.

    >>> baton.spawn(baton.bind(Counter, total=10)).add.ask(1).get()
    11
    """
    return Bound(cast("type[A]", cls), args, kwargs)


def unbind(
    cls: type[A] | Bound[A], args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[type[A], tuple[object, ...], dict[str, object]]:
    if not isinstance(cls, Bound):
        return cls, args, kwargs
    if args or kwargs:
        raise TypeMismatchError("give all of the constructor's arguments to `bind`")
    return cls._cls, cls._args, cls._kwargs


def typed(ref: AnyRef, cls: type[A], /) -> TypedRef[A]:
    """The same ref or pool, which a type checker takes for a `TypedRef` to a `cls`.

    Raises `TypeMismatchError` if the ref knows that its actor is of another class.
    """
    known = getattr(ref, "_cls", None)
    if known is not None and not issubclass(known, cls):
        raise TypeMismatchError(f"{ref!r} is for a {known.__name__}, and not a {cls.__name__}")
    return cast("TypedRef[A]", ref)
