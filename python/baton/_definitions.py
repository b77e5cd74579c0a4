"""Definitions of classes and functions, which keep their receivers up to date with a notebook.

A definition is cloudpickle's pickle, with a version for each *entry* in it: a class attribute or a
global that a function uses. A receiver has one class for each of the notebook's, and one dict for
the notebook's globals. It sets an entry only if the notebook has changed it since the receiver last
did, so what the receiver itself has made of the others stays. Entries that share an object, as a
model and its optimizer do, are a *group*, and are set together or not at all.
"""

import enum
import functools
import hashlib
import io
import itertools
import os
import pickle
import sys
import threading
import weakref
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import IO, Any, NamedTuple

import cloudpickle  # type: ignore[import-not-found,import-untyped,unused-ignore]

from baton._class_hooks import make_class
from baton._closures import class_id_in, reduce_part
from baton._importable import is_importable

# An entry's owner, which is the id of a class or of a main module, and its name.
Key = tuple[str, str]

# The entry of a class that lists its attributes, by which a receiver learns of a deletion.
_ATTRIBUTES = ""
_SIZE_BYTES = 8
# The value of a global that the notebook has deleted, and its digest.
_DELETED = b"deleted"
# Whether two entries have one such object or two alike makes no difference.
_WITHOUT_STATE = (
    *(str, bytes, int, float, complex, tuple, frozenset, type(None), enum.Enum),
    *(type, FunctionType, BuiltinFunctionType, CodeType, ModuleType),
)


class Version(NamedTuple):
    main: str  # Of the process that made it.
    serial: int  # Grows with each change that this process sees.
    digest: bytes


class _Made(NamedTuple):
    """The last definition of a class or function."""

    definition: bytes
    versions: dict[Key, Version]
    is_received: bool


# The id of this process's main module.
_main = os.urandom(8).hex()
# Loading a definition runs the notebook's code, which may send or receive.
_lock = threading.RLock()
_serials = itertools.count()
_versions: dict[Key, Version] = {}
# For an entry of this process: what gives the object that it was last sent as.
_sent: dict[Key, Callable[[], object]] = {}
# For a received entry: the number of the load that set it.
_set_by: dict[Key, int] = {}
_globals_of: dict[str, dict[str, Any]] = {}
_attributes_of: dict[str, set[str]] = {}
_classes: dict[str, type] = {}
_made: weakref.WeakKeyDictionary[Any, _Made] = weakref.WeakKeyDictionary()


def _become_another_main() -> None:
    """A fork's globals are its own from here on."""
    global _main, _lock
    for key in [key for key, version in _versions.items() if version.main == _main]:
        del _versions[key]
    _made.clear()
    _main, _lock = os.urandom(8).hex(), threading.RLock()


os.register_at_fork(after_in_child=_become_another_main)


def _main_of(namespace: dict[str, Any]) -> str | None:
    if namespace is vars(sys.modules["__main__"]):
        return _main
    return next((main for main, known in _globals_of.items() if known is namespace), None)


def _globals(main: str) -> dict[str, Any]:
    if main == _main:
        return vars(sys.modules["__main__"])
    return _globals_of.setdefault(main, {"__name__": "__main__", "__package__": None})


class _Globals(NamedTuple):
    """Is loaded as the receiver's dict for the globals of `main`."""

    main: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _globals, (self.main,)


def _class(class_id: str, make: Callable[..., type], arguments: tuple[Any, ...]) -> type:
    """cloudpickle alone would make a class each time, for a module's hooks to see."""
    if class_id not in _classes:
        _classes[class_id] = make_class(make, arguments)
    return _classes[class_id]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc,unused-ignore]
    """Lists the entries, and has `_Unpickler` set them."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, 5)
        self.entries: dict[Key, object] = {}
        self.classes: dict[str, type] = {}

    def reducer_override(self, value: Any) -> Any:
        if (reduced := reduce_part(value)) is not NotImplemented:
            return reduced
        if isinstance(value, type) and is_importable(value):  # As a script's may be.
            return NotImplemented
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) != 6:  # It is pickled by name.
            return reduced
        if isinstance(value, type):
            self.classes[class_id_in(reduced)] = value
            return self.reduce_class(class_id_in(reduced), *reduced)
        main = _main_of(value.__globals__)
        if main is None:
            return reduced
        make, (code, _, *arguments), state, _, _, set_state = reduced
        return self.reduce_function(
            main, make, (code, _Globals(main), *arguments), state, set_state
        )

    def reduce_class(self, owner: str, make: Any, arguments: Any, state: Any, *rest: Any) -> Any:
        state[0].pop("__slotnames__", None)  # A note that pickle leaves on a class.
        self.entries.update(((owner, name), value) for name, value in state[0].items())
        self.entries[owner, _ATTRIBUTES] = sorted(state[0])
        return _class, (owner, make, arguments), (owner, rest[-1], *state), None, None, _set_class

    def reduce_function(self, main: str, make: Any, arguments: Any, state: Any, setter: Any) -> Any:
        self.entries.update(((main, name), used) for name, used in state[1]["__globals__"].items())
        return make, arguments, (main, setter, *state), None, None, _set_function


class _Digester(_Pickler):
    """Pickles one entry, without the entries of the classes and functions in it."""

    def reduce_class(self, owner: str, *_: Any) -> Any:
        return str, (owner,)

    def reduce_function(self, main: str, make: Any, arguments: Any, state: Any, setter: Any) -> Any:
        return make, arguments, (state[0], {**state[1], "__globals__": None}), None, None, setter


class _Hash:
    """A file that keeps only a hash of what is written."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.write = self.hash.update


def _has_state(value: object) -> bool:
    return not isinstance(value, _WITHOUT_STATE) and "dtype" not in type(value).__name__.lower()


def _is_rebound(key: Key, value: object) -> bool:
    """Whether the entry is another object than it was, as after `log = []`, however alike."""
    owner, name = key
    namespace = vars(_classes[owner]) if owner in _classes else _globals(owner)
    before = _sent.pop(key, None)
    if not _has_state(value) or namespace.get(name) is not value:
        return False
    try:
        _sent[key] = weakref.ref(value)
    except TypeError:
        _sent[key] = lambda: value
    return before is not None and before() is not value


def _version_of(key: Key, value: object, digest: bytes) -> Version:
    """For what was received it is the sender's, so that this process's changes go no further."""
    known = _versions.get(key)
    if known is not None and known.main != _main:
        return known
    is_rebound = _is_rebound(key, value)
    if known is None or known.digest != digest or is_rebound:
        known = _versions[key] = Version(_main, next(_serials), digest)
    return known


def _survey(entries: dict[Key, object]) -> tuple[dict[Key, Version], list[set[Key]]]:
    """The version of each entry, and the groups of more than one."""
    versions: dict[Key, Version] = {}
    groups: dict[Key, set[Key]] = {}
    # The first entry with each object. The object is kept, so that no other comes to have its id.
    holders: dict[int, tuple[Key, object]] = {}
    for key, value in entries.items():
        file: Any = _Hash()
        digester = _Digester(file)
        digester.dump(value)
        digest = _DELETED if value is _DELETED else file.hash.digest()[:16]
        versions[key] = _version_of(key, value, digest)
        groups[key] = {key}
        for _, part in digester.memo.copy().values():
            first = holders.setdefault(id(part), (key, part))[0] if _has_state(part) else key
            if groups[first] is not groups[key]:
                groups[first] |= groups[key]
                groups.update(dict.fromkeys(groups[key], groups[first]))
    return versions, [*{id(each): each for each in groups.values() if len(each) > 1}.values()]


def _is_current(made: _Made) -> bool:
    return all(_versions.get(key) == version for key, version in made.versions.items())


def _has_same_objects(made: _Made, entries: dict[Key, object]) -> bool:
    is_same = (_sent[key]() is value for key, value in entries.items() if key in _sent)
    return entries.keys() == made.versions.keys() and all(is_same)


def dumps(thing: type | FunctionType) -> bytes:
    """The size of a header, the header with the versions, and the pickle.

    They are the same bytes for as long as nothing in them changes.
    """
    with _lock:
        made = _made.get(thing)
        if made is not None and made.is_received and _is_current(made):
            return made.definition
        file = io.BytesIO()
        pickler = _Pickler(file)
        # A function that names `thing` has to find the one that is sent, once it is redefined.
        is_global = vars(sys.modules["__main__"]).get(thing.__qualname__) is thing
        pickler.dump((thing, _main if is_global else None))
        payload = file.getvalue()
        _classes.update(pickler.classes)
        if is_global:
            pickler.entries[_main, thing.__qualname__] = thing
        for main, name in _versions:
            if main == _main and name not in _globals(main):
                pickler.entries[main, name] = _DELETED
        is_same = made is not None and made.definition.endswith(payload) and _is_current(made)
        if made is not None and is_same and _has_same_objects(made, pickler.entries):
            return made.definition
        versions, groups = _survey(pickler.entries)
        class_id = next((key for key, cls in pickler.classes.items() if cls is thing), None)
        is_received = class_id is not None and versions[class_id, _ATTRIBUTES].main != _main
        plain = {key: tuple(each) for key, each in versions.items()}
        header = pickle.dumps((class_id, plain, [sorted(group) for group in groups]), 5)
        definition = len(header).to_bytes(_SIZE_BYTES, "little") + header + payload
        _made[thing] = _Made(definition, versions, is_received)
        return definition


class _Unpickler(pickle.Unpickler):
    """Sets only the entries that have changed."""

    def __init__(self, payload: bytes, changed: set[Key]) -> None:
        super().__init__(io.BytesIO(payload))
        self._changed = changed

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if found is _set_class or found is _set_function:
            return functools.partial(found, self._changed)
        return found


State = tuple[str, Callable[[Any, Any], Any], dict[str, Any], dict[str, Any]]


def _set_class(changed: set[Key], cls: type, state: State) -> None:
    owner, set_state, attributes, slots = state
    if (owner, _ATTRIBUTES) in changed:
        for name in _attributes_of.get(owner, set()) - attributes.keys():
            _versions.pop((owner, name), None)
            if name in vars(cls):
                delattr(cls, name)
        _attributes_of[owner] = set(attributes)
    set_state(cls, ({k: v for k, v in attributes.items() if (owner, k) in changed}, slots))


def _set_function(changed: set[Key], function: FunctionType, state: State) -> None:
    main, set_state, attributes, slots = state
    used = {k: v for k, v in slots["__globals__"].items() if (main, k) in changed}
    set_state(function, (attributes, {**slots, "__globals__": used}))


@functools.lru_cache(maxsize=64)
def _parse(header: bytes) -> tuple[str, dict[Key, Version], list[list[Key]]]:
    class_id, versions, groups = pickle.loads(header)
    return class_id or "", {key: Version(*fields) for key, fields in versions.items()}, groups


def _is_news(key: Key, version: Version) -> bool:
    if _main in (key[0], version.main):
        return False
    known = _versions.get(key)
    return known is None or known.main != version.main or known.serial < version.serial


def _is_out_of_step(group: list[Key], changed: set[Key], versions: dict[Key, Version]) -> bool:
    """Whether all of `group` has to be set. A definition that is out of date sets none of it."""
    if any(key not in changed and _versions.get(key) != versions[key] for key in group):
        return False
    if any(_main in (key[0], versions[key].main) for key in group):
        return False
    return not changed.isdisjoint(group) or len({_set_by.get(key) for key in group}) > 1


def loads(definition: bytes) -> Any:
    start = _SIZE_BYTES + int.from_bytes(definition[:_SIZE_BYTES], "little")
    class_id, versions, groups = _parse(definition[_SIZE_BYTES:start])
    with _lock:
        changed = {key for key, version in versions.items() if _is_news(key, version)}
        for group in groups:
            if _is_out_of_step(group, changed, versions):
                changed.update(group)
        thing: Any = _classes.get(class_id)
        if changed or thing is None:
            thing, main = _Unpickler(definition[start:], changed).load()
            if (key := (main, thing.__qualname__)) in changed:
                _globals(main)[thing.__qualname__] = thing
            elif not class_id and key in versions and _versions.get(key) == versions[key]:
                thing = _globals(main).get(thing.__qualname__, thing)  # Whose defaults are in step.
        for owner, name in changed:
            if versions[owner, name].digest == _DELETED:
                _globals(owner).pop(name, None)
        _versions.update((key, versions[key]) for key in changed)
        _set_by.update(dict.fromkeys(changed, next(_serials)))
        return thing
