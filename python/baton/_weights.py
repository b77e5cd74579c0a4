"""Numbered versions of a model's arrays, from publishers to any number of readers."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from baton import _core
from baton._arguments import count_of, device_index, text_of
from baton._arrays import message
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
from baton._state import STRUCTURE_KEY, flattening, leaves, updating
from baton._state.building import Builder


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
        texts = self._handle.metadata()
        texts.pop(STRUCTURE_KEY, None)
        return texts

    def state(self) -> Any:
        """What was published: the same containers and values, and each array of the same library.

        No write to it reaches another reader, unless it is a flat mapping of tensors on a GPU.
        NumPy's arrays are read-only. Raises `MalformedError` if a file's structure is damaged.
        """
        return Builder(self._handle).state(flat_as_torch=False)

    def state_dict(self) -> Any:
        """As `state`, but a flat mapping of arrays has PyTorch tensors, whoever published it."""
        return Builder(self._handle).state(flat_as_torch=True)

    def arrays(self) -> dict[str, Any]:
        """Read-only NumPy arrays, by the dotted names that C++ sees and in their order.

        One on a GPU is as from C++.
        """
        return self._handle.arrays(False)

    def load_into(self, model: Any, *, assign: bool = False, strict: bool = True) -> None:
        """Leaves this version in a PyTorch model, as `WeightsReader.update` does the latest."""
        updating.update(model, self._handle, assign, strict)

    def __repr__(self) -> str:
        return f"<baton.WeightsVersion {self.number}>"


def _texts_of(metadata: Mapping[str, str] | None, structure: str | None) -> dict[str, str]:
    texts = dict(metadata or {})
    if not all(isinstance(text, str) for entry in texts.items() for text in entry):
        raise TypeMismatchError(f"metadata maps strings to strings, unlike {texts!r}")
    if STRUCTURE_KEY in texts:
        raise InvalidArgumentError(f"the metadata {STRUCTURE_KEY!r} is Baton's own: leave it out")
    if structure is not None:
        texts[STRUCTURE_KEY] = structure
    return texts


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

        `state` is a model, a version, or any nesting of containers, arrays, numbers and text, such
        as a `state_dict`. Each array is copied once, tied ones once together, and frozen ones not
        at all. Raises `TypeMismatchError` for a part that only a pickle could hold.
        """
        if isinstance(state, WeightsVersion):
            arrays, structure = state.arrays(), state._handle.metadata().get(STRUCTURE_KEY)
        else:
            arrays, structure = flattening.flatten(state)
        return self._open().publish(arrays, _texts_of(metadata, structure), timeout).get()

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

    def update(
        self, model: Any, *, assign: bool = False, strict: bool = True, timeout: float | None = None
    ) -> int:
        """Leaves the latest version in a PyTorch model, and gives its number.

        It waits only for the first. A model that holds the version already is compared with it, and
        not touched. Either side may be compiled, or in a `DistributedDataParallel`. If the version
        does not fit, it raises `InvalidArgumentError` and the model is as it was.

        Args:
            model: A module, or what else has `load_state_dict`, such as an optimizer.
            assign: Nothing is copied until it is written to. A GPU has no such copy on write, so
                once a model has been assigned GPU tensors, a call for it without `assign` raises.
            strict: If false, names that only one side has are logged and skipped. It still raises
                if the two have no name in common, or differ in a shape.
            timeout: For the first version.
        """
        version = self._handle.clone().wait_for(1, timeout)  # So it is still new to `poll`.
        updating.update(model, version, assign, strict)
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


def save_weights(
    path: str | os.PathLike[str],
    version: Any,
    *,
    metadata: Mapping[str, str] | None = None,
    number: int | None = None,
) -> None:
    """Writes a safetensors file, whole or not at all.

    Args:
        path: An earlier file there stays as it is until the new one is complete.
        version: A `WeightsVersion`, or any state that `publish` takes. A state is written from its
            own memory, so no other thread may change it meanwhile.
        metadata: By default the version's, or none.
        number: By default the version's, or 1.
    """
    if number is not None:
        number = count_of("number", number, 64)
    if isinstance(version, WeightsVersion):
        texts = version._handle.metadata()
        if metadata is not None:
            texts = _texts_of(metadata, texts.get(STRUCTURE_KEY))
        version._handle.save(os.fsencode(path), texts, version.number if number is None else number)
        return
    arrays, structure = flattening.flatten(version)
    _core.save_arrays(
        leaves.on_host(arrays),
        os.fsencode(path),
        _texts_of(metadata, structure),
        1 if number is None else number,
    )


def load_weights(path: str | os.PathLike[str], *, device: object = "cpu") -> WeightsVersion:
    """Reads any safetensors file into Baton's memory, from which it is published without a copy.

    `path` may also be a sharded checkpoint's index or folder. It runs no code from the file. One
    that `save_weights` did not write has the number 1. Raises `NotFoundError`, `MalformedError`
    for a file that is damaged, or `UnsupportedError` for a later release's format.
    """
    return WeightsVersion(_core.load_weights(os.fsencode(path), device_index(device)))
