"""Saving a replay, loading one, and keeping one in a process that is restarted from its file."""

from __future__ import annotations

import dataclasses
import os
import sys
from typing import TYPE_CHECKING

from baton import _core
from baton._arguments import device_index, os_bytes_of
from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._exit import expect_last_save
from baton._options import SpawnOptions
from baton._spawning import plan_command
from baton._supervisor import Supervisor, checked_for_child, restart_of

if TYPE_CHECKING:
    from baton._future import Future

Path = str | os.PathLike[str]

# It finds this very package, and runs none of the program's modules.
_HOST = (
    "import sys; sys.path[:] = sys.argv[1:]; from baton import _core; sys.exit(_core.host_replay())"
)


def begin_save(replay: _core.Replay, path: Path, timeout: float | None) -> Future[None]:
    return _core.save_replay(replay, os_bytes_of("a path", path), timeout)


def finish(work: Future[None]) -> None:
    """Waits for it, and has Ctrl-C cancel it."""
    try:
        work.get()
    finally:
        work.cancel()


def load(path: Path, device: object) -> _core.Replay:
    place = None if device is None else device_index(device)
    replay, loading = _core.load_replay(os_bytes_of("a path", path), place)
    finish(loading)
    return replay


def start(
    replay: _core.ReplayOptions,
    supervisor: Supervisor | None,
    path: Path | None,
    save_every: float | None,
    options: SpawnOptions | None,
) -> _core.Replay:
    """In this process, unless there is a supervisor."""
    if supervisor is None:
        if path is None and options is None:
            return _core.open_replay(replay)
        raise InvalidArgumentError(
            "`path` and `options` are for a replay with a `supervisor`: pass one, or use `save` "
            "and `baton.load_replay`"
        )
    if not isinstance(supervisor, Supervisor):
        raise TypeMismatchError(f"`supervisor` is a baton.Supervisor, not {supervisor!r}")
    if path is None:
        raise InvalidArgumentError("a supervised replay needs a `path` to save to and restart from")
    options = checked_for_child(options)
    if not options.own_process:
        raise InvalidArgumentError(
            "a supervised replay has a process of its own: leave `own_process`"
        )
    command = [options.executable or sys.executable, "-c", _HOST, *map(os.fspath, sys.path)]
    host = plan_command(
        command, "", (), dataclasses.replace(options, executable=""), is_repeated=True
    )
    supervised = _core.supervise_replay(
        supervisor._supervisor,
        replay,
        os_bytes_of("a path", path),
        save_every,
        host,
        restart_of(options),
    )
    supervisor._replays.append(supervised)
    expect_last_save()
    return supervised
