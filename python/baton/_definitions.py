"""Definitions of classes and functions, which keep their receivers up to date with a notebook.

A definition is cloudpickle's pickle, with a version for each *entry* in it: a class attribute or a
global that a function uses. A receiver has one class for each of the notebook's, and one dict for
the notebook's globals. It sets an entry only if the notebook has changed it since the receiver last
did, so what the receiver itself has made of the others stays.
"""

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
from types import FunctionType
from typing import IO, Any, NamedTuple

import cloudpickle  # type: ignore[import-not-found,import-untyped,unused-ignore]

# An entry's owner, which is the id of a class or of a main module, and its name.
Key = tuple[str, str]

# The entry of a class that lists its attributes, by which a receiver learns of a deletion.
_ATTRIBUTES = ""
_SIZE_BYTES = 8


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


def _class_id(reduced: tuple[Any, ...]) -> str:
    """The id by which cloudpickle makes one class of all the pickles of a class."""
    return str(reduced[1][-2])


def _class(class_id: str, make: Callable[..., type], arguments: tuple[Any, ...]) -> type:
    """cloudpickle alone would make a class each time, for a base's `__init_subclass__` to see."""
    if class_id not in _classes:
        _classes[class_id] = make(*arguments)
    return _classes[class_id]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc,unused-ignore]
    """Lists the entries, and has `_Unpickler` set them."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, 5)
        self.entries: dict[Key, object] = {}
        self.classes: dict[str, type] = {}

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) != 6:  # It is pickled by name.
            return reduced
        if isinstance(value, type):
            self.classes[_class_id(reduced)] = value
            return self.reduce_class(_class_id(reduced), *reduced)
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


def _version_of(key: Key, value: object) -> Version:
    """For what was received it is the sender's, so that this process's changes go no further."""
    known = _versions.get(key)
    if known is not None and known.main != _main:
        return known
    file: Any = _Hash()
    _Digester(file).dump(value)
    digest = file.hash.digest()[:16]
    if known is None or known.digest != digest:
        known = _versions[key] = Version(_main, next(_serials), digest)
    return known


def _is_current(made: _Made) -> bool:
    return all(_versions.get(key) == version for key, version in made.versions.items())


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
        if made is not None and made.definition.endswith(payload) and _is_current(made):
            return made.definition
        if is_global:
            pickler.entries[_main, thing.__qualname__] = thing
        versions = {key: _version_of(key, value) for key, value in pickler.entries.items()}
        _classes.update(pickler.classes)
        class_id = next((key for key, cls in pickler.classes.items() if cls is thing), None)
        is_received = class_id is not None and versions[class_id, _ATTRIBUTES].main != _main
        header = pickle.dumps((class_id, {key: tuple(each) for key, each in versions.items()}), 5)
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
def _parse(header: bytes) -> tuple[str, dict[Key, Version]]:
    class_id, versions = pickle.loads(header)
    return class_id or "", {key: Version(*fields) for key, fields in versions.items()}


def _is_news(key: Key, version: Version) -> bool:
    if _main in (key[0], version.main):
        return False
    known = _versions.get(key)
    return known is None or known.main != version.main or known.serial < version.serial


def loads(definition: bytes) -> Any:
    start = _SIZE_BYTES + int.from_bytes(definition[:_SIZE_BYTES], "little")
    class_id, versions = _parse(definition[_SIZE_BYTES:start])
    with _lock:
        news = {key: version for key, version in versions.items() if _is_news(key, version)}
        changed = {
            key
            for key, version in news.items()
            if key not in _versions or _versions[key].digest != version.digest
        }
        thing: Any = _classes.get(class_id)
        if changed or thing is None:
            thing, main = _Unpickler(definition[start:], changed).load()
            if (main, thing.__qualname__) in changed:
                _globals(main)[thing.__qualname__] = thing
        _versions.update(news)
        return thing
