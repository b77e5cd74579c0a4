"""Gives each copy random streams of its own, if the import has left them as the system seeded them.

Any other state rules out forking, since nothing tells whether a seed is the same in each process.
"""

from __future__ import annotations

import contextlib
import functools
import random
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from baton._arrays.after_import import after_import

_GLOBAL: random.Random = random._inst


def _numpy_state(module: Any) -> tuple[bytes, int]:
    state = module.get_state(legacy=False)["state"]
    return (state["key"].tobytes(), state["pos"]) if "key" in state else (b"", 0)


def _torch_state(torch: Any) -> list[int]:
    return list(torch.default_generator.get_state().tolist())


class RandomStreams:
    """`is_programs` says whether a frame is part of the import of one of the user's modules."""

    def __init__(self, is_programs: Callable[[FrameType], bool]) -> None:
        self._is_programs = is_programs
        # By id, each generator that the system has seeded. With its state then, if it is a fault
        # for the import to leave it in another.
        self._unseeded: dict[int, tuple[random.Random, object]] = {}
        self._as_imported: dict[str, object] = {}
        self._is_observing = False
        self._is_touched = False
        self._reseeders: list[Callable[[], object]] = []

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        plain, plain_global = random.Random.seed, random.seed

        @functools.wraps(plain)
        def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            if not self._is_observing:
                return plain(generator, a, version)
            plain(generator, a, version)
            is_checked = generator is _GLOBAL or self._is_programs(sys._getframe())
            if a is None:
                self._add(generator, is_checked)
            elif generator is not _GLOBAL:  # Whose state may yet be put back.
                self._unseeded.pop(id(generator), None)
                self._is_touched |= is_checked
            return None

        self._is_observing = True
        self._add(_GLOBAL, True)
        after_import("numpy.random", functools.partial(self._note, "numpy", _numpy_state))
        after_import("torch", functools.partial(self._note, "torch", _torch_state))
        random.Random.seed = seed  # type: ignore[method-assign,assignment]
        random.seed = _GLOBAL.seed
        try:
            yield
        finally:
            self._is_observing = False
            random.Random.seed, random.seed = plain, plain_global  # type: ignore[method-assign]
        self._settle()

    def hazard(self) -> str | None:
        return "has seeded a random generator or drawn from one" if self._is_touched else None

    def part_ways(self) -> None:
        """In a copy."""
        for reseed in self._reseeders:
            reseed()

    def _add(self, generator: random.Random, is_checked: bool) -> None:
        state = random.Random.getstate(generator) if is_checked else None
        self._unseeded[id(generator)] = generator, state

    def _check(self, generator: random.Random) -> None:
        _, state = self._unseeded.get(id(generator), (None, None))
        self._is_touched |= state is not None and state != random.Random.getstate(generator)

    def _note(self, name: str, state_of: Callable[[Any], object], module: Any) -> None:
        if self._is_observing:
            self._as_imported[name] = state_of(module)

    def _settle(self) -> None:
        for generator, _ in self._unseeded.values():
            self._check(generator)
            self._reseeders.append(functools.partial(random.Random.seed, generator))
        if numpy := sys.modules.get("numpy.random"):
            self._is_touched |= _numpy_state(numpy) != self._as_imported.get("numpy")
            self._reseeders.append(numpy.seed)
        if torch := sys.modules.get("torch"):
            self._is_touched |= _torch_state(torch) != self._as_imported.get("torch")
            self._reseeders.append(torch.default_generator.seed)
