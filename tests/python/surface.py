"""Finds all that is public in `baton`. Run it to print the lines of surface.txt.

Public are the modules without an underscore, the names in their `__all__`, and each class's
operators and members without an underscore. A constructor is not if it takes nothing by name.
"""

import dataclasses
import dis
import inspect
import pkgutil
import typing
from importlib import import_module
from pathlib import Path

import baton
import baton.multiprocessing as mp

PACKAGE = str(Path(baton.__file__).parent)

# Only Python itself calls these.
_PLUMBING = {"__getstate__", "__init_subclass__", "__reduce__", "__repr__", "__setstate__"}
_CONSTRUCTORS = ("__init__", "__new__")


class Item(typing.NamedTuple):
    name: str
    detail: str = ""  # A signature, a class's bases, or a value.
    documented: object = None  # What has to have a docstring.
    owner: object = None  # The module or class that holds it, if using it calls a function.
    attribute: str = ""  # By which a program names it.

    @property
    def line(self):
        return self.name + self.detail

    @property
    def function(self):
        member = vars(self.owner)[self.attribute]
        if isinstance(member, staticmethod):
            return member.__func__
        return member.fget if isinstance(member, property) else member

    @property
    def parameters(self):
        """Those that a user gives: not `self`, and none of an operator."""
        if self.owner is None or not self.detail:
            return []
        return list(inspect.signature(self.function).parameters.values())[
            isinstance(self.owner, type) :
        ]


def modules():
    found = pkgutil.walk_packages(baton.__path__, "baton.")
    return [baton, *(import_module(each.name) for each in found if "._" not in each.name)]


def _is_ours(value):
    if isinstance(value, type):
        return value.__module__.partition(".")[0] == "baton"
    return inspect.isroutine(value) and getattr(value, "__module__", "").startswith("baton")


def _is_generated(function):
    return not inspect.unwrap(function).__code__.co_filename.startswith(PACKAGE)


def _choices(name, hints):
    for part, hint in hints.items():
        if typing.get_origin(hint) is typing.Literal:
            yield from (Item(f"{name}: {part} may be {each!r}") for each in typing.get_args(hint))


def _called(name, owner, attribute, documented):
    item = Item(name, "()", documented, owner, attribute)
    bare = [each.replace(annotation=each.empty) for each in item.parameters]
    is_async = inspect.iscoroutinefunction(item.function)
    yield item._replace(name="async " * is_async + name, detail=str(inspect.Signature(bare)))
    if not _is_generated(item.function):
        yield from _choices(name, typing.get_type_hints(item.function))


def _fields(cls):
    """A record's fields, and the attributes that constructors set."""
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    constructors = [vars(base).get("__init__") for base in cls.__mro__]
    steps = [step for each in filter(_is_ours, constructors) for step in dis.get_instructions(each)]
    stored = [step.argval for step in steps if step.opname == "STORE_ATTR"]
    return [*getattr(cls, "_fields", ()), *stored]


def _constructor(name, cls):
    attribute = _CONSTRUCTORS[issubclass(cls, tuple)]
    owner = next(base for base in cls.__mro__ if attribute in vars(base))
    if _is_ours(owner):
        items = list(_called(name, owner, attribute, None))
        if any(each.kind != each.POSITIONAL_ONLY for each in items[0].parameters):
            yield from items
        elif not items[0].parameters:
            yield items[0]


def _members(name, cls):
    fields = [field for field in _fields(cls) if not field.startswith("_")]
    yield from (Item(f"{name}.{field}", attribute=field) for field in fields)
    if dataclasses.is_dataclass(cls):
        yield from _choices(name, typing.get_type_hints(cls))
    owners = {attribute: base for base in reversed(cls.__mro__) for attribute in vars(base)}
    for attribute, owner in owners.items():
        member, path = vars(owner)[attribute], f"{name}.{attribute}"
        if not _is_ours(owner) or attribute in (*fields, *_PLUMBING, *_CONSTRUCTORS):
            continue
        if attribute.startswith("_"):
            is_operator = attribute.endswith("__") and inspect.isfunction(member)
            if is_operator and not _is_generated(member):
                yield Item(path, owner=owner, attribute=attribute)
        elif isinstance(member, property):
            yield Item(path, "", member, owner, attribute)
        elif inspect.isroutine(member):
            yield from _called(path, owner, attribute, getattr(cls, attribute))
        else:
            yield Item(path, f" = {member!r}" * isinstance(member, str), attribute=attribute)


def _made_by_calls():
    """The classes of `baton.multiprocessing` that have no public name."""
    makers = ("get_context", "Event", "Lock", "RLock", "Semaphore", "BoundedSemaphore", "Condition")
    for maker in (*makers, "Pipe"):
        hint = typing.get_type_hints(getattr(mp, maker))["return"]
        yield f"baton.multiprocessing.{maker}.result", (typing.get_args(hint) or [hint])[0]


def _items():
    exported = [(module, name) for module in modules() for name in module.__all__]
    values = [getattr(module, name) for module, name in exported]
    for module in modules():
        yield Item(f"module {module.__name__}", documented=module)
    for (module, attribute), value in zip(exported, values, strict=True):
        name = f"{module.__name__}.{attribute}"
        if not _is_ours(value) or exported[values.index(value)] != (module, attribute):
            yield Item(name, attribute=attribute)
        elif isinstance(value, type):
            bases = [base for base in value.__mro__[1:-1] if base in values or not _is_ours(base)]
            named = [base.__name__ for base in bases if base.__module__ not in ("abc", "typing")]
            yield Item(f"class {name}", "", value, attribute=attribute)
            yield from (Item(f"class {name} is a {base}") for base in named)
            yield from _constructor(name, value)
            yield from _members(name, value)
        else:
            yield from _called(name, module, attribute, value)
    for name, cls in _made_by_calls():
        yield from _members(name, cls)


def items():
    """By name, in the order of surface.txt."""
    return {item.name: item for item in sorted(_items(), key=_place)}


def _place(item):
    kind, _, rest = item.name.partition(" ")
    return rest if kind in ("async", "class", "module") else item.name, kind != "class"


if __name__ == "__main__":
    print(*(item.line for item in items().values()), sep="\n")
