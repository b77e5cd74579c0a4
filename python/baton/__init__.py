"""Actors whose messages own arrays, which cross between processes without a copy."""

import importlib as _importlib
import typing as _typing

from baton._actor import Actor, Undelivered, handles
from baton._arrays import Moved, Record, Variant, empty, freeze, message, move, share, to_ml_dtypes
from baton._arrays.padded import Padded
from baton._batching import batched
from baton._channels import OneshotReceiver, OneshotSender, Receiver, Sender, channel, oneshot
from baton._children import forks as _forks
from baton._children import standard as _standard
from baton._context import Context, TimerId, context
from baton._core import __version__ as __version__
from baton._discovery import (
    TensorExport,
    export_tensor,
    expose,
    import_tensor,
    listen,
    lookup,
    lookup_async,
    make_credentials,
    withdraw,
)
from baton._down import ActorId, Down, Reason, Stalled
from baton._episodes import Episodes, EpisodeWriter
from baton._errors import (
    CancelledError,
    ClosedError,
    CutOffError,
    Error,
    ExhaustedError,
    FullError,
    InvalidArgumentError,
    LaggedError,
    MalformedError,
    NotFoundError,
    OperatingSystemError,
    RefusedError,
    RemoteTraceback,
    TimedOutError,
    TypeMismatchError,
    UnsupportedError,
    WouldBlockError,
)
from baton._fan_out import (
    BroadcastReceiver,
    BroadcastSender,
    WatchReceiver,
    WatchSender,
    broadcast,
    watch,
)
from baton._future import Future, Promise
from baton._group import Group
from baton._host import host
from baton._node import configure, empty_gpu_cache, gpu_stats, shutdown, stats
from baton._options import ChildOptions, SpawnOptions, StageOptions
from baton._pipeline import Pipeline, Program, RunningPipeline, Stage
from baton._pool import ActorPool, PoolOptions, resize, spawn_pool
from baton._pool_method import PoolMethod
from baton._refs import (
    ActorRef,
    AnyRef,
    Method,
    WeakRef,
    downgrade,
    drain,
    id_of,
    join,
    kill,
    monitor,
    name_of,
    stop,
)
from baton._replay import Replay, ReplayBatch, ReplayStats, load_replay, replay
from baton._spawning import spawn, spawn_async, spawn_command
from baton._stream import Stream
from baton._supervisor import Supervisor
from baton._typed import Bound, TypedRef, bind, method, typed
from baton._vector_writer import VectorWriter
from baton._waiting import as_completed, wait
from baton._weights import (
    PolicyLag,
    WeightsPublisher,
    WeightsReader,
    WeightsVersion,
    load_weights,
    save_weights,
    weights,
)

__all__ = [
    "Actor",
    "ActorId",
    "ActorPool",
    "ActorRef",
    "AnyRef",
    "Bound",
    "BroadcastReceiver",
    "BroadcastSender",
    "CancelledError",
    "ChildOptions",
    "ClosedError",
    "Context",
    "CutOffError",
    "Down",
    "EpisodeWriter",
    "Episodes",
    "Error",
    "ExhaustedError",
    "FullError",
    "Future",
    "Group",
    "InvalidArgumentError",
    "LaggedError",
    "MalformedError",
    "Method",
    "Moved",
    "NotFoundError",
    "OneshotReceiver",
    "OneshotSender",
    "OperatingSystemError",
    "Padded",
    "Pipeline",
    "PolicyLag",
    "PoolMethod",
    "PoolOptions",
    "Program",
    "Promise",
    "Reason",
    "Receiver",
    "Record",
    "RefusedError",
    "RemoteTraceback",
    "Replay",
    "ReplayBatch",
    "ReplayStats",
    "RunningPipeline",
    "Sender",
    "SpawnOptions",
    "Stage",
    "StageOptions",
    "Stalled",
    "Stream",
    "Supervisor",
    "TensorExport",
    "TimedOutError",
    "TimerId",
    "TypeMismatchError",
    "TypedRef",
    "Undelivered",
    "UnsupportedError",
    "Variant",
    "VectorWriter",
    "WatchReceiver",
    "WatchSender",
    "WeakRef",
    "WeightsPublisher",
    "WeightsReader",
    "WeightsVersion",
    "WouldBlockError",
    "as_completed",
    "batched",
    "bind",
    "broadcast",
    "channel",
    "configure",
    "context",
    "downgrade",
    "drain",
    "empty",
    "empty_gpu_cache",
    "export_tensor",
    "expose",
    "freeze",
    "gpu_stats",
    "handles",
    "host",
    "id_of",
    "import_tensor",
    "join",
    "kill",
    "listen",
    "load_replay",
    "load_weights",
    "lookup",
    "lookup_async",
    "make_credentials",
    "message",
    "method",
    "monitor",
    "move",
    "name_of",
    "oneshot",
    "replay",
    "resize",
    "save_weights",
    "share",
    "shutdown",
    "spawn",
    "spawn_async",
    "spawn_command",
    "spawn_pool",
    "stats",
    "stop",
    "to_ml_dtypes",
    "typed",
    "wait",
    "watch",
    "weights",
    "withdraw",
]

if not _typing.TYPE_CHECKING:  # A type checker would then accept any name.

    def __getattr__(name: str) -> object:
        """`baton.envs` imports Gymnasium, and so is imported only when it is used."""
        if name == "envs":
            return _importlib.import_module("baton.envs")
        raise AttributeError(f"module 'baton' has no attribute {name!r}")


_forks.adapt()
_standard.adapt()
