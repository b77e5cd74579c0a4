"""Starting actors: the parent's side."""

from __future__ import annotations

import functools
import os
import pickle
import sys
from collections.abc import Sequence
from typing import Any, TypeVar, overload

from baton import _core, _debugging, _main_module
from baton._actor import Actor, handlers_of
from baton._arguments import os_bytes_of, text_of
from baton._arrays import Moved
from baton._arrays.pickling import take_class_apart
from baton._async_waits import in_daemon_thread
from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._options import SpawnOptions, check_keywords, checked, native_options
from baton._refs import ActorRef
from baton._runner import make_runner
from baton._typed import Bound, TypedRef, unbind

A = TypeVar("A", bound=Actor)

Command = Sequence[str | os.PathLike[str]]

_HERITAGE = "BATON_PYTHON"
_BOOTSTRAP = (
    "import json, os, sys;"
    f"heritage = json.loads(os.environ.pop({_HERITAGE!r}));"
    "sys.path[:], sys.argv[:] = heritage['path'], heritage['argv'];"
    "from baton._host import serve_python;"
    "serve_python(heritage['main'])"
)


def _received(argument: object) -> object:
    return (
        _core.round_trip(argument) if isinstance(argument, Moved | _core.FuturePlace) else argument
    )


def _check_main_is_guarded() -> None:
    if _main_module.is_loading:
        raise InvalidArgumentError(
            "the main module starts an actor when a child imports it: put that code under "
            '`if __name__ == "__main__":`'
        )


def plan_class(
    cls: type,
    args: Sequence[object],
    kwargs: dict[str, object],
    options: SpawnOptions,
    *,
    role: int | None = None,
    is_repeated: bool = False,
    template: _core.ProcessTemplate | None = None,
) -> _core.Blueprint:
    """How to start an actor, or with a `role`, a stage.

    Processes that share a `template`, all for one class, import that class once between them.
    """
    _check_main_is_guarded()
    check_keywords(cls, kwargs)
    args = [*map(_core.await_argument, args)]
    kwargs = {name: _core.await_argument(value) for name, value in kwargs.items()}
    if not options.own_process:
        _debugging.prepare_pdb()
        settings = native_options(options, cls.__name__)
        received = {name: _received(value) for name, value in kwargs.items()}
        make = functools.partial(make_runner, role, cls, [*map(_received, args)], received)
        return _core.Blueprint.here(settings, make)

    import json
    import subprocess

    main = _main_module.describe()
    heritage = {"path": [*map(os.fspath, sys.path)], "argv": sys.argv, "main": main}
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    command = [options.executable or sys.executable, *flags, "-c", _BOOTSTRAP]
    variables = {_HERITAGE: json.dumps(heritage), **_debugging.child_environment()}
    pickled, carried = take_class_apart(cls)
    blueprint = _core.Blueprint.there(
        native_options(options, cls.__name__, **variables),
        "",
        [os_bytes_of("an executable", word) for word in command],
        [role, (pickled, carried), list(args), kwargs],
        is_repeated,
    )
    if template is not None:
        blueprint.use_template(template, pickle.dumps((cls.__module__, pickled, not carried)))
    return blueprint


def plan_actor(
    cls: type,
    args: Sequence[object],
    kwargs: dict[str, object],
    options: SpawnOptions,
    *,
    is_repeated: bool = False,
    template: _core.ProcessTemplate | None = None,
) -> _core.Blueprint:
    if not (isinstance(cls, type) and issubclass(cls, Actor)):
        raise TypeMismatchError(f"expected a subclass of baton.Actor, found {cls!r}")
    handlers_of(cls)
    return plan_class(cls, args, kwargs, options, is_repeated=is_repeated, template=template)


def plan_command(
    command: Command,
    hosted: str,
    args: Sequence[object],
    options: SpawnOptions,
    *,
    is_repeated: bool = False,
) -> _core.Blueprint:
    _check_main_is_guarded()
    if isinstance(command, (str, bytes, os.PathLike)) or not command:
        raise InvalidArgumentError("a command is a list: the program, and then its arguments")
    if not options.own_process:
        raise InvalidArgumentError("another program has a process of its own: leave `own_process`")
    words = [os_bytes_of("each word of a command", word) for word in command]
    hosted = text_of("the name of a type", hosted)
    settings = native_options(options, hosted, **_debugging.child_environment())
    return _core.Blueprint.there(
        settings, hosted, words, [*map(_core.await_argument, args)], is_repeated
    )


@overload
def spawn(cls: Bound[A], /, *, options: SpawnOptions | None = None) -> TypedRef[A]: ...
@overload
def spawn(
    cls: type[A], /, *args: object, options: SpawnOptions | None = None, **kwargs: object
) -> ActorRef[A]: ...
def spawn(
    cls: type[A] | Bound[A], /, *args: object, options: SpawnOptions | None = None, **kwargs: object
) -> Any:
    """Runs `cls(*args, **kwargs)` in a new process, which ends with the actor or with this one.

    The arguments travel as a message does. With `SpawnOptions(own_process=False)` the actor gets a
    thread of this process instead, and the very objects that were passed.

    Waits until the actor is constructed. If that raises, this raises the same, with the actor's
    traceback as its cause. A future among the arguments is waited for first.

    >>> counter = baton.spawn(Counter, total=10)  # Counter is the example of baton.Actor.
    >>> counter.add.ask(1).get()
    11
    """
    cls, args, kwargs = unbind(cls, args, kwargs)
    return ActorRef(plan_actor(cls, args, kwargs, checked(options)).spawn(), cls)


@overload
async def spawn_async(cls: Bound[A], /, *, options: SpawnOptions | None = None) -> TypedRef[A]: ...
@overload
async def spawn_async(
    cls: type[A], /, *args: object, options: SpawnOptions | None = None, **kwargs: object
) -> ActorRef[A]: ...
async def spawn_async(
    cls: type[A] | Bound[A], /, *args: object, options: SpawnOptions | None = None, **kwargs: object
) -> Any:
    """As `spawn`, for a coroutine. Leave the arguments as they are until it returns.

    If it is cancelled, the actor is still constructed, and then ends for want of a ref.
    """
    cls, args, kwargs = unbind(cls, args, kwargs)
    return await in_daemon_thread(lambda: spawn(cls, *args, options=options, **kwargs))


def spawn_command(
    command: Command, /, *args: object, actor: str = "", options: SpawnOptions | None = None
) -> ActorRef[Any]:
    """As `spawn`, for another program that calls `baton::host` or `baton.host`.

    `actor` names one of the types that it hosts: by default, the first. `args` go to that one's
    constructor. A C++ actor is reached by wire name: `ref["Step"].ask(step)`.
    """
    return ActorRef(plan_command(command, actor, args, checked(options)).spawn())
