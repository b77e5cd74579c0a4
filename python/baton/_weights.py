"""Numbered versions of a model's arrays, from publishers to any number of readers."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from baton import _core
from baton._arguments import count_of, device_index, text_of
from baton._arrays import message
from baton._arrays.libraries import is_tensor, library
from baton._async_waits import until_done
from baton._children import pickles
from baton._errors import (
    ClosedError,
    InvalidArgumentError,
    TimedOutError,
    TypeMismatchError,
    WouldBlockError,
)
from baton._references import Closing, Reference


@message("baton.PolicyLag")
@dataclass(frozen=True)
class PolicyLag:
    """By how many versions the weights that made `count` samples were behind the latest."""

    count: int
    mean: float
    max: int


class WeightsVersion(Reference[_core.WeightsVersion], wraps=(_core.WeightsVersion, "")):
    """One publication. Its arrays are the publisher's own memory, and never change."""

    __slots__ = ()

    @property
    def number(self) -> int:
        """Each publication has the number after the last."""
        return self._handle.number

    @property
    def metadata(self) -> dict[str, str]:
        """What was published with it."""
        return self._handle.metadata()

    def arrays(self) -> dict[str, Any]:
        """Read-only NumPy arrays, in the order of their names. One on a GPU is as from C++."""
        return self._handle.arrays(False)

    def state_dict(self) -> dict[str, Any]:
        """The same as PyTorch tensors. On the host, a write to one goes to a copy of its own."""
        return self._handle.arrays(True)

    def __repr__(self) -> str:
        return f"<baton.WeightsVersion {self.number}>"


def _named_arrays(state: Any) -> dict[str, Any]:
    if not isinstance(state, Mapping) and hasattr(state, "state_dict"):
        state = state.state_dict()
    if not isinstance(state, Mapping):
        raise TypeMismatchError(f"expected a model or a dict of arrays, not {type(state).__name__}")
    if not state:
        raise InvalidArgumentError("a version of weights needs at least one array")
    named = dict(state)
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", ())
    # By id, so that tied ones are converted once. Each is kept, so that no other gets its id.
    dense: dict[int, tuple[Any, Any]] = {}
    for name, array in named.items():
        if not isinstance(name, str) or not hasattr(array, "__dlpack__"):
            raise TypeMismatchError(
                f"weights map names to arrays, but {name!r} maps to a {type(array).__name__}: "
                "leave it out, or put it in the metadata as text"
            )
        is_plain = type(array) is ndarray and (flags := array.flags).c_contiguous and flags.aligned
        if not is_plain and isinstance(array, ndarray):
            if id(array) not in dense:
                dense[id(array)] = (array, library("conversions").dense(array))
            named[name] = dense[id(array)][1]
    return named


class WeightsPublisher(
    Reference["_core.WeightsPublisher | None"], Closing, wraps=(_core.WeightsPublisher, "")
):
    """The publishing end of `weights`. Any thread may use it.

    Its calls raise `TimedOutError`, after which they may still take effect, and `ClosedError` if
    the process that made it has ended. One that is sent stays good here too, so `close` it, or
    use `with`, if readers are to learn when the others are gone.
    """

    __slots__ = ()

    def publish(
        self, state: Any, *, metadata: Mapping[str, str] | None = None, timeout: float | None = None
    ) -> int:
        """Makes a snapshot of `state` the latest version, and gives its number.

        `state` is a dict of arrays, such as a `state_dict`, or a model that has one. Each array is
        copied once, tied ones once together, and frozen ones not at all.
        """
        texts = dict(metadata or {})
        if not all(isinstance(text, str) for entry in texts.items() for text in entry):
            raise TypeMismatchError(f"metadata maps strings to strings, unlike {texts!r}")
        return self._open().publish(_named_arrays(state), texts, timeout).get()

    def measure_lag(self, numbers: Any, timeout: float | None = None) -> PolicyLag:
        """The lag of samples made with those versions: an array, a list or one number.

        It is added to `total_lag`. Raises `InvalidArgumentError` if one is yet to be published.
        """
        return self._open().measure_lag(numbers, timeout).get()

    def total_lag(self, timeout: float | None = None) -> PolicyLag:
        """Of all that any publisher has measured."""
        return self._open().total_lag(timeout).get()

    def close(self) -> None:
        """Gives up this publisher, as dropping it would. Its copies stay open."""
        self._handle = None
        pickles.withdraw(self)

    def _open(self) -> _core.WeightsPublisher:
        if self._handle is None:
            raise ClosedError("this publisher has been closed")
        return self._handle

    def __copy__(self) -> WeightsPublisher:
        return WeightsPublisher(self._handle)


# The models that have taken a version's own GPU memory, which has no copy on write.
_sharing_gpu = weakref.WeakSet[Any]()


def _first_names(state: dict[str, Any]) -> dict[str, str]:
    """For each dense tensor's name, the first name under which `state` has the same elements."""
    firsts: dict[object, str] = {}
    return {
        name: firsts.setdefault(
            (t.untyped_storage()._cdata, t.storage_offset(), t.shape, t.stride(), t.dtype), name
        )
        for name, t in state.items()
        if is_tensor(t) and library("pytorch").is_ordinary(t)
    }


def _untie_unlike(own: dict[str, Any], state: dict[str, Any]) -> None:
    """Copies the tensors that `state` ties and the model does not, or assigning would tie them."""
    own_firsts = _first_names(own)
    for name, first in _first_names(state).items():
        if name != first and own_firsts.get(name) != own_firsts.get(first):
            state[name] = state[name].clone()


def _check_ties(own: dict[str, Any], state: dict[str, Any]) -> None:
    firsts = _first_names(state)
    for name, first in _first_names(own).items():
        if {name, first} <= firsts.keys() and firsts[name] != firsts[first]:
            one, other = state[name], state[first]
            if one.shape == other.shape and not library("pytorch").has_same_bits(one, other):
                raise InvalidArgumentError(
                    f"the model ties {name!r} to {first!r}, but the version has different values "
                    "for them: untie the model's, or publish from a model that ties them"
                )


class WeightsReader(Reference[_core.WeightsReader], wraps=(_core.WeightsReader, "")):
    """The reading end of `weights`. Give each thread that polls a `copy.copy`."""

    __slots__ = ()

    def latest(self, timeout: float | None = None) -> WeightsVersion:
        """The latest version to have reached this process. It waits only for the first."""
        return self.wait_for(1, timeout)

    def wait_for(self, number: int, timeout: float | None = None) -> WeightsVersion:
        """The latest version, once its number is at least `number`.

        Raises `TimedOutError`, or `ClosedError` if it is not and every publisher is gone.
        """
        return WeightsVersion(self._handle.wait_for(count_of("number", number, 64), timeout))

    async def latest_async(self) -> WeightsVersion:
        """As `latest`, for a coroutine."""
        return await self.wait_for_async(1)

    async def wait_for_async(self, number: int) -> WeightsVersion:
        """As `wait_for`, for a coroutine. If it is cancelled, `poll` has missed nothing."""
        changes = self._handle.changes()

        def attempt() -> WeightsVersion:
            with contextlib.suppress(TimedOutError):
                return self.wait_for(number, 0)
            try:
                changes.at_end().has_changed()
            except ClosedError:  # So this does not wait, and says what was waited for.
                return self.wait_for(number)
            raise WouldBlockError

        return await until_done(attempt, changes)

    def poll(self) -> WeightsVersion | None:
        """The latest version, unless this reader has given it before. It never waits."""
        version = self._handle.poll()
        return None if version is None else WeightsVersion(version)

    def update(self, model: Any, *, assign: bool = False, timeout: float | None = None) -> int:
        """Leaves the latest version in a PyTorch model, and gives its number.

        It waits only for the first. A model that holds the version already is compared with it, and
        not touched. With `assign` nothing is copied until it is written to. A GPU has no such copy
        on write, so once a model has been assigned GPU tensors, a call for it without `assign`
        raises `InvalidArgumentError`.
        """
        if not assign and model in _sharing_gpu:
            raise InvalidArgumentError(
                "the model shares a version's GPU memory, which a copy would overwrite for every "
                "reader: go on with assign=True, or update a copy.deepcopy of it"
            )
        version = self.__copy__().latest(timeout)  # A copy, so that it is still new to `poll`.
        own = dict(model.state_dict())
        if not version._handle.is_in(own):
            state = version.state_dict()
            if assign:
                _untie_unlike(own, state)
            else:
                _check_ties(own, state)
            if assign and any(tensor.is_cuda for tensor in state.values()):
                _sharing_gpu.add(model)
            model.load_state_dict(state, **({"assign": True} if assign else {}))
        return version.number

    def __copy__(self) -> WeightsReader:
        return WeightsReader(self._handle.clone())


def weights(
    *, name: str = "Weights", first_version: int = 1
) -> tuple[WeightsPublisher, WeightsReader]:
    """Versions of a set of named arrays. Both ends can be sent, and depend only on this process.

    Args:
        name: For errors and the log.
        first_version: The number of the first version. Set it to resume a run.
    """
    publisher, reader = _core.open_weights(
        text_of("a name", name), count_of("first_version", first_version, 64)
    )
    return WeightsPublisher(publisher), WeightsReader(reader)


def save_weights(path: str | os.PathLike[str], version: WeightsVersion) -> None:
    """Writes a safetensors file, whole or not at all, with the version's number and metadata."""
    if not isinstance(version, WeightsVersion):
        raise TypeMismatchError(
            f"expected a WeightsVersion, as a reader gives, found {type(version).__name__}"
        )
    version._handle.save(os.fsencode(path))


def load_weights(path: str | os.PathLike[str], *, device: object = "cpu") -> WeightsVersion:
    """Reads any safetensors file into Baton's memory, from which it is published without a copy.

    One that `save_weights` did not write has the number 1. Raises `NotFoundError`, or
    `MalformedError` for a file that is damaged.
    """
    return WeightsVersion(_core.load_weights(os.fsencode(path), device_index(device)))
