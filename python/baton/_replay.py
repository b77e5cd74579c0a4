"""A bounded store of records, for many writers and samplers."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, NamedTuple

from baton import _core, _replay_files
from baton._arguments import count_of, device_index, items_of, names_of, number_of, real_of, text_of
from baton._arrays import message
from baton._async_waits import until_pool_has_room
from baton._episodes import Episodes, EpisodeWriter, native_episodes
from baton._options import SpawnOptions
from baton._references import Reference
from baton._replay_turns import finish_async
from baton._supervisor import Supervisor
from baton._vector_writer import VectorWriter

Sampling = Literal["fifo", "uniform", "prioritized"]


class ReplayBatch(NamedTuple):
    """What `Replay.sample` gives. Its arrays are the caller's own.

    Attributes:
        records: Like the first record, with a row for each sample in place of each array or number,
            a list in place of each string, and a `Padded` in place of each field that varies.
        keys: An int64 array. Records are numbered from 0, as they are inserted.
        probabilities: A float64 array of the chance that one draw had of picking each.
    """

    records: Any
    keys: Any
    probabilities: Any


@message("baton.ReplayStats")
@dataclass(frozen=True)
class ReplayStats:
    """How many records a replay holds, has taken and has given, and the memory of its capacity."""

    size: int
    inserted: int
    sampled: int
    bytes: int


class Replay(Reference[_core.Replay], wraps=(_core.Replay, "")):
    """What `replay` makes. It can be sent, and any thread may use it.

    A call that raises `TimedOutError` has done nothing, unless the error says that the replay did
    not answer. Every call raises `ClosedError` once the process that made it has ended.

    A sample that is cancelled loses no record. An insert that is cancelled just as it is served
    has added all of its records: to know, give it a `timeout` instead.
    """

    __slots__ = ("_supervisor",)  # Which would end if it were dropped.
    _supervisor: Supervisor | None

    def insert(
        self, record: object, *, priority: float | None = None, timeout: float | None = None
    ) -> int:
        """Adds all of `record` or none of it, and gives its key.

        A record is arrays and numbers in any nesting of dicts, lists, tuples and dataclasses. The
        first decides their places, dtypes and shapes, and one that differs, or has a number that
        does not fit, raises `TypeMismatchError`. Without a `priority` it gets the highest that any
        record has had.
        """
        return self._handle.insert(record, False, priority, timeout)

    def insert_batch(
        self, records: object, *, priorities: Any = None, timeout: float | None = None
    ) -> int:
        """As `insert`, for records that are stacked as `sample` gives them. Gives the first key."""
        return self._handle.insert(records, True, priorities, timeout)

    def writer(self) -> EpisodeWriter:
        """For a replay that has `episodes`: a new writer, for one environment's steps."""
        return EpisodeWriter(self)

    def vector_writer(
        self, envs: Any, *, observation: str = "obs", stacked: bool = False
    ) -> VectorWriter:
        """For a replay that has `episodes`: a new writer, for a Gymnasium vector environment.

        Args:
            envs: It gives its `num_envs` and its autoreset mode, and is not kept.
            observation: The field of a step that has the observation.
            stacked: Whether observations come as stacks of frames, of which to store the newest.
        """
        return VectorWriter(self, envs, observation, stacked)

    def sample(
        self, count: int, *, as_torch: bool = False, timeout: float | None = None
    ) -> ReplayBatch:
        """A copy of `count` records, in NumPy arrays, or in PyTorch tensors with `as_torch`."""
        library = _library(bool(as_torch))
        sampled = self._handle.sample(count_of("count", count, 64), bool(as_torch), timeout)
        return _batch_of(sampled, library)

    async def insert_async(
        self, record: object, *, priority: float | None = None, timeout: float | None = None
    ) -> int:
        """As `insert`, for a coroutine."""
        return await self._insert_async(record, False, priority, timeout)

    async def insert_batch_async(
        self, records: object, *, priorities: Any = None, timeout: float | None = None
    ) -> int:
        """As `insert_batch`, for a coroutine."""
        return await self._insert_async(records, True, priorities, timeout)

    async def sample_async(
        self, count: int, *, as_torch: bool = False, timeout: float | None = None
    ) -> ReplayBatch:
        """As `sample`, for a coroutine."""
        library = _library(bool(as_torch))
        turns = self._handle.begin_sample(count_of("count", count, 64), bool(as_torch), timeout)
        return _batch_of(await finish_async(turns), library)

    def update_priorities(self, keys: Any, priorities: Any, timeout: float | None = None) -> int:
        """Takes arrays or lists. Skips the records that are gone, and gives how many it set."""
        return self._handle.update_priorities(keys, priorities, timeout)

    def close(self, timeout: float | None = None) -> None:
        """From now on every insert raises `ClosedError`, and so does a sample that would wait.

        First a "fifo" replay gives what is left, in a shorter batch if need be.
        """
        self._handle.close(timeout)

    def stats(self, timeout: float | None = None) -> ReplayStats:
        """Its counters, at one moment."""
        return self._handle.stats(timeout)

    def save(self, path: str | os.PathLike[str], timeout: float | None = None) -> None:
        """Writes all that it holds now to a file for `load_replay`, while other callers go on.

        The file appears whole or not at all. Raises `ExhaustedError` if the disk is full.
        """
        _replay_files.finish(_replay_files.begin_save(self._handle, path, timeout))

    async def save_async(self, path: str | os.PathLike[str], timeout: float | None = None) -> None:
        """As `save`, for a coroutine."""
        await _replay_files.begin_save(self._handle, path, timeout)

    async def _insert_async(
        self, records: object, is_stacked: bool, priorities: Any, timeout: float | None
    ) -> int:
        given = None if priorities is None else items_of(priorities)  # Each try reads them.
        begin = functools.partial(self._handle.begin_insert, records, is_stacked, given)
        return int(await finish_async(await until_pool_has_room(begin, timeout)))


@functools.cache
def _library(as_torch: bool) -> Any:
    """Called before a sample, so that no record is taken if the library is missing."""
    return import_module("torch" if as_torch else "numpy")


def _batch_of(sampled: tuple[Any, bytearray, bytearray], library: Any) -> ReplayBatch:
    records, keys, probabilities = sampled
    return ReplayBatch(
        records,
        library.frombuffer(keys, dtype=library.int64),
        library.frombuffer(probabilities, dtype=library.float64),
    )


def replay(
    capacity: int,
    *,
    sampling: Sampling = "uniform",
    priority_exponent: float = 0.6,
    min_size: int = 1,
    samples_per_insert: float | None = None,
    tolerance: float = 1024,
    max_bytes: int | None = None,
    varying: Iterable[str] = (),
    device: object = None,
    seed: int | None = None,
    name: str = "Replay",
    episodes: Episodes | None = None,
    supervisor: Supervisor | None = None,
    path: str | os.PathLike[str] | None = None,
    save_every: float | None = 60.0,
    options: SpawnOptions | None = None,
) -> Replay:
    """A store of `capacity` records in this process's pool, which holds nothing of its writers'.

    Args:
        sampling: "fifo" gives each record once, and has writers wait when it is full. The others
            draw with replacement, and the oldest record makes way.
        priority_exponent: "prioritized" draws in proportion to `priority ** priority_exponent`.
        min_size: Samplers wait until it holds this many records.
        samples_per_insert: How many records are to be sampled for each inserted past `min_size`.
        tolerance: Whichever side is ahead of that by more sampled records than this waits.
        max_bytes: The most that its records may take, however few they then are. Without it, an
            insert raises `ExhaustedError` once fields of varying length nearly fill the pool.
        varying: The fields whose first dimension varies, such as "tokens" or "obs.points". A batch
            has a `Padded` for each. Strings and bytes need not be named.
        device: Where records are kept and batches made. By default, where the first record is.
        seed: For the draws.
        name: For errors and the log.
        episodes: Has it take steps from writers, store each once, and make records of them.
        supervisor: Gives it a process of its own instead, which comes back from its last save after
            a crash. Calls wait meanwhile. The three after it need it.
        path: Its file, from which it starts if that exists.
        save_every: Seconds between saves. It also saves when it is stopped.
        options: `ChildOptions` for its process.
    """
    native = _core.ReplayOptions(
        count_of("capacity", capacity, 64),
        number_of("sampling", sampling, Sampling),
        real_of("priority_exponent", priority_exponent),
        count_of("min_size", min_size, 64),
        real_of("samples_per_insert", samples_per_insert or 0),
        real_of("tolerance", tolerance),
        None if device is None else device_index(device),
        None if seed is None else count_of("seed", seed, 64),
        text_of("a name", name),
        None if max_bytes is None else count_of("max_bytes", max_bytes, 64),
        names_of("varying", varying),
        None if episodes is None else native_episodes(episodes),
    )
    made = Replay(_replay_files.start(native, supervisor, path, save_every, options))
    made._supervisor = supervisor
    return made


def load_replay(path: str | os.PathLike[str], *, device: object = None) -> Replay:
    """A new replay in this process, as `Replay.save` found it but open. `device` moves its records.

    It runs no code from the file. Raises `MalformedError`, naming the cause, if that is damaged.
    """
    return Replay(_replay_files.load(path, device))
