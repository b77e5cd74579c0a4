"""Imports ahead of time the large libraries that a class imports only inside its methods."""

from __future__ import annotations

import dis
import importlib.util
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

# These take long to import, and it makes no difference when that is, given the same environment.
_LIBRARIES = {"numpy", "scipy", "pandas", "torch", "torchvision", "jax", "transformers"}

# Code that has one of these names may be preparing for such an import.
_PREPARATIONS = {"environ", "environb", "putenv", "unsetenv", "load_dotenv", "sched_setaffinity"}


def import_ahead(cls: type, is_programs: Callable[[dict[str, Any]], bool]) -> None:
    codes = list(_code_used_by(cls, is_programs))
    if any(_PREPARATIONS.intersection(code.co_names) for code in codes):
        return
    for name, names in (found for code in codes for found in _imports_of(code)):
        package = name.partition(".")[0]
        if package in _LIBRARIES and importlib.util.find_spec(package) is not None:
            try:
                module = __import__(name, fromlist=names)
                for each in names:  # A lazy package imports only now.
                    getattr(module, each, None)
            except ImportError:  # The method may expect that.
                continue


def import_named_in(pickled: bytes) -> None:
    """For a class that cannot be loaded here. Its pickle spells out each name that it uses."""
    if any(name.encode() in pickled for name in _PREPARATIONS):
        return
    for name in sorted(_LIBRARIES):
        if name.encode() in pickled and importlib.util.find_spec(name) is not None:
            importlib.import_module(name)


def _code_used_by(cls: type, is_programs: Callable[[dict[str, Any]], bool]) -> Iterator[CodeType]:
    """The program's own code in the methods, and in the functions and classes that they name."""
    waiting: list[object] = [cls]
    seen: dict[int, object] = {}
    while waiting:
        thing = waiting.pop()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        if issubclass(type(thing), type):
            waiting += [value for base in thing.__mro__ for value in vars(base).values()]  # type: ignore[attr-defined]
        elif type(thing) in (staticmethod, classmethod):
            waiting.append(thing.__func__)  # type: ignore[attr-defined]
        elif type(thing) is FunctionType:
            waiting.append(vars(thing).get("__wrapped__"))
            for code in _nested(thing.__code__) if is_programs(thing.__globals__) else ():
                yield code
                waiting += _named_by(code, thing.__globals__, is_programs)


def _named_by(
    code: CodeType, namespace: dict[str, Any], is_programs: Callable[[dict[str, Any]], bool]
) -> list[object]:
    named = [namespace.get(name) for name in code.co_names]
    modules = [vars(each) for each in named if type(each) is ModuleType and is_programs(vars(each))]
    return named + [module.get(name) for module in modules for name in code.co_names]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _imports_of(code: CodeType) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each absolute one, with the names after its `import` if it has a `from`."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME" and level.argval == 0:
            yield step.argval, names.argval or ()
