"""The process that workers are forked from, which imports what `env_fns` need just once."""

from __future__ import annotations

import dataclasses
import io
import pickle
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from baton import _by_value, _core
from baton._importable import Definable, is_importable, needs_definition
from baton._options import SpawnOptions
from baton._refs import ActorRef
from baton._spawning import plan_actor
from baton.envs._worker import EnvWorker


class _CalledAtLoad:
    def __init__(self, function: Callable[[str], object], name: str) -> None:
        self._call = function, (name,)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _look_in_main(name: str) -> None:
    """As a worker does before it loads a definition. That runs the main module."""
    getattr(sys.modules["__main__"], name, None)


class _ImportFinder(_by_value.Pickler):
    """Notes what a worker would import to load a value."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO(), 5, buffer_callback=lambda _: None)
        self.found: dict[object, object] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and sys.modules.get(value.__name__) is value:
            self.found[value] = _CalledAtLoad(__import__, value.__name__)
            return tuple, ()
        if isinstance(value, Definable) and is_importable(value):
            self.found[value] = value
        elif isinstance(value, Definable) and needs_definition(value):
            self.found[value] = _CalledAtLoad(_look_in_main, value.__qualname__)
        elif type(value).__module__.startswith("baton."):  # A handle, which only a message takes.
            return tuple, ()
        return super().reducer_override(value)


class Template:
    def __init__(self, env_fns: Sequence[object]) -> None:
        finder = _ImportFinder()
        try:
            finder.dump(env_fns)
            imports = pickle.dumps([EnvWorker, *finder.found.values()])
        except Exception:  # Sending the functions says what is wrong with them, if anything is.
            imports = pickle.dumps(EnvWorker)
        self._preload = pickle.dumps(("__main__", imports, True))
        self._process = _core.ProcessTemplate()

    def spawn(self, rank: int, first_env: int, options: SpawnOptions) -> ActorRef[EnvWorker]:
        named = dataclasses.replace(options, name=f"{options.name or 'EnvWorker'}[{rank}]")
        blueprint = plan_actor(EnvWorker, (first_env,), {}, named)
        blueprint.use_template(self._process, self._preload)
        return ActorRef(blueprint.spawn(), EnvWorker)

    def end(self) -> None:
        """Now, though a traceback may keep this object."""
        self._process = _core.ProcessTemplate()
