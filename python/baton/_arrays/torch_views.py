"""Moves a storage into the pool under PyTorch before 2.12, which cannot swap a storage's memory.

Each view is given the new storage by an assignment to its `data`. The storage counts its views, so
it is known when all have been found. Most tensors are alone, or have only their base, and the rest
are looked for among the objects that the garbage collector knows, the youngest first.
"""

import contextlib
import gc
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, UntypedStorage

from baton import _core
from baton._arrays import torch_files

# The tensors of each storage, by the storage's `_cdata`.
Found = dict[int, list[Tensor]]

_GENERATIONS = range(3)


def move(
    storage: UntypedStorage, fresh: UntypedStorage, tensor: Tensor | None, found: Found
) -> bool:
    """Gives `fresh` to the views of `storage`, such as `tensor`. `found` is from earlier searches.

    If one cannot be reached, PyTorch shares `storage` by its own means, and the result is False.
    """
    with torch._C.DisableTorchFunction():
        views = _all_views(storage, tensor, found)
        # Autograd's saved results keep the old storage, and so does an array from `numpy()`.
        is_kept = not storage.resizable() or _users(storage) > len(views or ())
        if views is None or (is_kept and tensor is None):
            storage._share_fd_cpu_()
            torch_files.mark(storage)
            return False
        for view in views:
            _assign(view, fresh)

    if not storage.resizable():
        fresh._baton_displaced = storage
    elif _users(storage) == 0:
        storage._set_cdata(fresh._cdata)  # The program may have this object too.
        _core.mark_shared(storage)
    return True


def _users(storage: UntypedStorage) -> int:
    """How many tensors have it."""
    return int(torch._C._storage_Use_Count(storage._cdata)) - 1


def _storage_of(tensor: Tensor) -> int | None:
    """The `_cdata` of its storage, if it is a tensor that can be given another."""
    if tensor.layout is not torch.strided or tensor.is_nested or not tensor.is_cpu:
        return None
    with contextlib.suppress(RuntimeError):  # A wrapper, as in `vmap`, has none.
        return int(torch._C._storage_address(tensor))
    return None


def _all_views(storage: UntypedStorage, tensor: Tensor | None, found: Found) -> list[Tensor] | None:
    key = storage._cdata
    views: dict[int, Tensor] = {}
    for candidates in _searches(key, tensor, found):
        for candidate in candidates:
            for view in (candidate, candidate._base):
                if view is not None and _storage_of(view) == key:
                    views[view._cdata] = view
        saved = sum(_is_saved_result(view, key) for view in views.values())
        if len(views) + saved == _users(storage):
            return [*views.values()]
    return None


def _searches(key: int, tensor: Tensor | None, found: Found) -> Iterator[Iterable[Tensor]]:
    """Tensors that may have the storage `key`, by ever longer searches."""
    yield () if tensor is None else (tensor,)
    yield found.pop(key, ())
    for generation in _GENERATIONS:
        for value in [
            each for each in gc.get_objects(generation) if issubclass(type(each), Tensor)
        ]:
            value._fix_weakref()  # It may be an object that only C++ has kept alive.
            if (other := _storage_of(value)) is not None:
                found.setdefault(other, []).append(value)
        yield found.pop(key, ())


def _is_saved_result(view: Tensor, key: int) -> bool:
    """Whether autograd has a tensor of its own for `view`, which may keep the old values."""
    try:
        return _storage_of(view.grad_fn._saved_result) == key
    except (AttributeError, RuntimeError):  # It saves none, or has freed it.
        return False


def _assign(view: Tensor, storage: UntypedStorage) -> None:
    """`view.set_` would count as a write, and spoil a backward pass that needs `view`."""
    with torch.inference_mode(view.is_inference()):
        view.data = view.data.set_(storage, view.storage_offset(), view.shape, view.stride())
