"""Starting actors: the child's side."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from baton import _core, _debugging, _main_module
from baton._actor import Actor, handlers_of
from baton._arrays.pickling import put_together
from baton._errors import TypeMismatchError
from baton._runner import STEPS, Runner, make_runner


def open_signal_pipe() -> int | None:
    """The reading end of a pipe that Python writes to at each signal for which it has a handler.

    None if the program has its own. Both ends stay open, in forked children too.
    """
    try:
        reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    except OSError:
        return None
    if (programs := signal.set_wakeup_fd(writing, warn_on_full_buffer=False)) == -1:
        return reading
    signal.set_wakeup_fd(programs)
    os.close(reading)
    os.close(writing)
    return None


def _serve(types: list[tuple[str, list[str]]], make: Callable[[int, Any], Runner]) -> NoReturn:
    def make_once_adopted(index: int, arguments: Any) -> Runner:
        # The core has taken it out of the real environment, but not out of Python's copy.
        os.environ.pop("BATON_PARENT", None)
        _debugging.set_up_process()
        return make(index, arguments)

    sys.exit(_core.host(types, make_once_adopted))


def serve_python(main: list[str] | None) -> NoReturn:
    """Runs the class that a Python parent sends."""

    def make(_index: int, arguments: Any) -> Runner:
        role, cls, args, kwargs = arguments
        cls = put_together(*cls)
        _debugging.end_imports()
        return make_runner(role, cls, args, kwargs)

    _debugging.begin_imports(is_template="BATON_TEMPLATE" in os.environ)
    if main is not None:
        _main_module.install(*main)
    if (setting := os.environ.pop("BATON_TEMPLATE", None)) is not None:
        from baton._template.serving import serve_as_template

        serve_as_template(setting)  # It returns in each copy.
    _serve([("Python", [])], make)


def _role_of(cls: type) -> int | None:
    if isinstance(cls, type) and issubclass(cls, Actor):
        return None
    roles = [role for role, step in enumerate(STEPS) if hasattr(cls, step)]
    if not isinstance(cls, type) or len(roles) != 1:
        raise TypeMismatchError(
            f"expected a subclass of baton.Actor, or a class with one of {', '.join(STEPS)}, "
            f"found {cls!r}"
        )
    return roles[0]


def host(*classes: type) -> None:
    """Lets a parent in any language run one of these actors or pipeline roles in this program.

    In a process that `spawn_command` or a pipeline has started, it runs the one that was asked for
    and then exits. In any other it returns at once.
    """
    roles = [_role_of(cls) for cls in classes]
    if _core.is_spawned_process():
        _serve(
            [(cls.__name__, list(handlers_of(cls))) for cls in classes],
            lambda index, args: make_runner(roles[index], classes[index], args, {}),
        )
