"""Storages that PyTorch has shared by its own means, each in a file of `/dev/shm`.

Such a storage cannot move into the pool, since other processes may have the file. So it is sent as
a snapshot with a note that names the file, which the sender keeps while the snapshot lives. Python
on this host opens the file, and drops the snapshot. All other receivers read the snapshot.

A `DataLoader`'s batches are in such files too, but only as a way out of the worker. They get no
note: a receiver would pay a descriptor for each, and its writes would reach the sender.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import json
import os
import re
import stat
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from baton._arrays import torch_version
from baton._arrays.libraries import HOST, is_tensor, library
from baton._errors import MalformedError, UnsupportedError

_FOLDER = "/dev/shm"
_NAME = re.compile(r"/torch_\d+_\d+_\d+")  # The first number is the id of the process that made it.
# A bit of the file's mode, which says to every process that the program asked for the sharing.
_MARK = stat.S_IXUSR
_LOADER_WORKER = b"pt_data_worker\n"


class _File(NamedTuple):
    name: str
    descriptor: int  # With the sharing strategy "file_descriptor", and otherwise -1.
    manager: str  # With "file_system": the socket of the process that cleans up.

    @property
    def handle(self) -> int | str:
        return self.descriptor if self.descriptor >= 0 else _FOLDER + self.name


def _name_at(link: str) -> str:
    return os.readlink(link).removeprefix(_FOLDER).removesuffix(" (deleted)")


def _file_of(storage: Any) -> _File | None:
    """None for ordinary memory, and for a file that the program has mapped itself."""
    is_mapped = import_module("torch")._C.StorageBase.is_shared
    if storage.device.type != "cpu" or not is_mapped(storage):
        return None
    try:
        descriptor = storage._get_shared_fd()
    except RuntimeError:  # So it is shared by name, and this call moves nothing.
        manager, name, _ = storage._share_filename_cpu_()
        file = _File(os.fsdecode(name), -1, os.fsdecode(manager))
    else:
        if descriptor < 0:
            return None
        file = _File(_name_at(f"/proc/self/fd/{descriptor}"), descriptor, "")
    return file if _NAME.fullmatch(file.name) else None


def _has_mark(file: _File) -> bool:
    try:
        return bool(os.stat(file.handle).st_mode & _MARK)
    except FileNotFoundError:
        return False


def _mark(file: _File) -> None:
    with contextlib.suppress(FileNotFoundError, PermissionError):
        os.chmod(file.handle, stat.S_IRUSR | stat.S_IWUSR | _MARK)


def is_marked(storage: Any) -> bool:
    file = _file_of(storage)
    return file is not None and _has_mark(file)


def mark(storage: Any) -> None:
    if (file := _file_of(storage)) is not None:
        _mark(file)


def mark_what_is_shared(torch: Any) -> None:
    """Has `share_memory_()` mark each file, and do all else as before."""
    if not torch_version.is_supported(str(getattr(torch, "__version__", ""))):
        return  # It is refused when a tensor is sent, which this program may never do.
    share = torch.UntypedStorage.share_memory_

    @functools.wraps(share)
    def share_memory_(storage: Any, *args: Any, **kwargs: Any) -> Any:
        shared = share(storage, *args, **kwargs)
        mark(storage)
        return shared

    torch.UntypedStorage.share_memory_ = share_memory_


def _is_batch(file: _File) -> bool:
    """Without a mark, as before Baton was imported, the process that made the file has to tell."""
    maker = int(file.name.split("_")[1])
    if maker == os.getpid() or _has_mark(file):
        return False
    try:
        return Path(f"/proc/{maker}/comm").read_bytes() == _LOADER_WORKER
    except OSError:  # Workers end with their epoch.
        return True


def stays_shared(storage: Any) -> bool:
    file = _file_of(storage)
    return file is not None and not _is_batch(file)


def _namespace() -> int:
    """What process ids are counted in."""
    return os.stat("/proc/self/ns/pid").st_ino


def _reductions() -> Any:
    return import_module("torch.multiprocessing.reductions")


def _cache_key(file: _File) -> object:
    """Its key among the storages that PyTorch knows, so that a process maps each file once."""
    return _reductions().fd_id(file.descriptor) if file.descriptor >= 0 else os.fsencode(file.name)


def _remember(file: _File, storage: Any) -> None:
    _reductions().shared_cache[_cache_key(file)] = _reductions().StorageWeakRef(storage)


def describe(value: Any) -> tuple[Any, str] | None:
    """The storage of a tensor or storage, and the note. None if it is to arrive as a copy."""
    storage = value.untyped_storage() if is_tensor(value) else value
    file = _file_of(storage)
    if file is None or _is_batch(file):
        return None
    _mark(file)
    _remember(file, storage)
    size = storage.nbytes()
    layout = (
        (0, [size], [1])
        if value is storage
        else (value.storage_offset(), value.shape, value.stride())
    )
    note = json.dumps([file, os.getpid(), _namespace(), size, *layout], separators=(",", ":"))
    return storage, note.replace(":", r"\u003a")  # A colon ends a field of the tag.


def rebuild(note: str, form: str, dtype: int, snapshot_shape: tuple[int, ...]) -> Any:
    """What `describe` was given, or None if the snapshot has to do."""
    pytorch = library("pytorch")
    try:
        fields, sender, namespace, size, offset, shape, strides = json.loads(note)
        file = _File(*fields)
        if not _NAME.fullmatch(file.name):
            raise ValueError(file.name)
    except (TypeError, ValueError) as error:
        raise MalformedError("the message has a damaged note of a shared file") from error
    if tuple(shape) != snapshot_shape:  # The receiver gets a part, as one row of a batch's result.
        return None

    storage = _open_by_descriptor(file, sender, size) if file.descriptor >= 0 else _open(file, size)
    if storage is not None:
        tensor = pytorch.view_of(storage, dtype, HOST, offset, shape, strides)
        return pytorch.finish(tensor, form)
    if namespace != _namespace():
        raise _out_of_reach("the sender is in another container")
    return None


def _out_of_reach(cause: str) -> UnsupportedError:
    return UnsupportedError(
        f"a tensor from share_memory_() cannot stay shared, since {cause}: send "
        "baton.share(tensor) to share it, or tensor.clone() for a copy"
    )


def _links_to(file: _File, sender: int) -> Iterator[str]:
    """Where the file may be open. Once the sender has exited, other processes may still have it."""
    yield f"/proc/{sender}/fd/{file.descriptor}"
    yield from glob.iglob("/proc/[0-9]*/fd/*")


def _is_forbidden(sender: int, link: str) -> bool:
    """Whether the sender runs, but does not let this process see its descriptors."""
    try:
        os.readlink(link)
    except PermissionError:  # Which is also the answer while a process exits.
        with contextlib.suppress(OSError):
            return bool(Path(f"/proc/{sender}/cmdline").read_bytes())
    except OSError:
        pass
    return False


def _open_by_descriptor(file: _File, sender: int, size: int) -> Any:
    for link in _links_to(file, sender):
        try:
            if _name_at(link) != file.name:
                continue
            descriptor = os.open(link, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        except (FileNotFoundError, PermissionError, ProcessLookupError):
            continue
        try:
            if _name_at(f"/proc/self/fd/{descriptor}") == file.name:  # It was not closed meanwhile.
                return _open(file._replace(descriptor=descriptor), size)
        finally:
            os.close(descriptor)
    if _is_forbidden(sender, next(_links_to(file, sender))):
        raise _out_of_reach(f"this process may not read /proc/{sender}/fd")
    return None


def _open(file: _File, size: int) -> Any:
    """`file` is by name, or has a descriptor of this process. None if it is gone."""
    cls = import_module("torch").UntypedStorage
    storage = _reductions().storage_from_cache(cls, _cache_key(file))
    if storage is not None:
        return storage
    if file.descriptor >= 0:
        storage = cls._new_shared_fd_cpu(file.descriptor, size)
    else:
        try:
            storage = cls._new_shared_filename_cpu(
                *map(os.fsencode, (file.manager, file.name)), size
            )
        except RuntimeError:
            if os.path.exists(file.handle):
                raise
            return None
        if not os.path.exists(file.handle):
            storage._shared_incref()  # Its last holder has just removed it. A second try aborts.
    _remember(file, storage)
    return storage
