"""How a class or a function travels.

By name, if the receiver can import it. A notebook's top-level ones, and the classes under a
script's main guard, go as *definitions*, which keep their receivers up to date: see `_definitions`.
A process whose own main module has the name uses its own. All others are pickled in place: see
`_closures`. Only those two modules import cloudpickle.
"""

from __future__ import annotations

import io
import pickle
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from baton._errors import TypeMismatchError, UnsupportedError, summary_of
from baton._importable import Definable, is_importable, needs_definition

if TYPE_CHECKING:
    from baton._closures import Reducer

# Begins what is sent for a definition that could not be made, as no pickle does. Then the cause.
_FAILURE = b"\0"


def _definition(thing: Definable) -> bytes:
    return bytes(import_module("baton._definitions").dumps(thing))


def _failure(error: Exception) -> bytes:
    """The name still serves this process, its forks and C++."""
    return _FAILURE + summary_of(error).encode(errors="replace")


def definition_of(cls: type) -> bytes:
    """As `cls` is now."""
    try:
        return _definition(cls)
    except Exception as error:
        return _failure(error)


def find(name: str, definition: bytes) -> Any:
    """This process's own class or function of that name, or else the one that is defined."""
    found: object = sys.modules["__main__"]
    for part in name.split("."):
        found = getattr(found, part, None)
    if isinstance(found, Definable):
        return found
    if definition.startswith(_FAILURE):
        raise UnsupportedError(
            f"the sender could not pickle {name} with the globals that it uses "
            f"({definition[1:].decode(errors='replace')}): put it in a module"
        )
    return load(definition)


def load(definition: bytes) -> Any:
    return import_module("baton._definitions").loads(definition)


class Pickler(pickle.Pickler):
    """Takes any class or function."""

    # Set from the first that is pickled in place.
    closures: Reducer | None = None
    # The class of a new actor: no receiver has its own, so a failure is raised at once.
    spawned: type | None = None

    def reducer_override(self, value: Any) -> Any:
        if self.closures is not None:
            reduced = self.closures.reduce_other(value)
            if reduced is not NotImplemented:
                return reduced
        return self.reduce_definable(value) if isinstance(value, Definable) else NotImplemented

    def reduce_definable(self, thing: Definable) -> Any:
        if needs_definition(thing):
            try:
                definition = _definition(thing)
            except TypeMismatchError:  # It uses a ref, which only a message's own pickle can hold.
                return self._reduce_in_place(thing)
            except Exception as error:
                if thing is self.spawned:
                    raise
                definition = _failure(error)
            if thing is self.spawned:
                return load, (definition,)
            return find, (thing.__qualname__, definition)
        return NotImplemented if is_importable(thing) else self._reduce_in_place(thing)

    def _reduce_in_place(self, thing: Definable) -> Any:
        if self.closures is None:
            self.closures = import_module("baton._closures").Reducer()
        if isinstance(thing, type):
            return self.closures.reduce_class(thing)
        return self.closures.reduce_function(thing)

    def explain(self, error: Exception) -> None:
        """Says where an object that cannot be pickled may have come from."""
        if self.closures is not None and self.closures.names and sys.version_info >= (3, 11):
            names = ", ".join([*dict.fromkeys(self.closures.names)][-3:])
            error.add_note(  # type: ignore[attr-defined,unused-ignore]
                f"The message has {names}, with all the variables and globals that are used there."
            )


def dumps(value: object) -> bytes:
    """As `pickle.dumps`, for any class or function."""
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()
