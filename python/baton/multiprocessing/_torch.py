"""Has PyTorch take Baton's pool for shared memory.

Left alone, `share_memory_()` would use `/dev/shm`, and both it and PyTorch's own pickler would move
a storage out of the pool, away from the processes that share it.
"""

import functools
from multiprocessing import current_process, reduction
from typing import Any

from baton import _arrays, _core
from baton._arrays import torch_version
from baton._children.pickles import by_ticket


def adapt(torch: Any) -> None:
    torch_version.check(torch.__version__)
    storage_class = torch.UntypedStorage
    was_shared = storage_class.is_shared
    share_by_file = storage_class.share_memory_
    share_tensor = torch.Tensor.share_memory_
    new_by_file = storage_class._new_shared
    reduce_by_file = torch.multiprocessing.reductions.reduce_storage

    def is_shared(storage: Any) -> bool:
        return bool(was_shared(storage)) or _arrays.in_pool(storage)

    def share_in_pool(storage: Any) -> bool:
        if storage.device.type != "cpu" or not storage.nbytes() or was_shared(storage):
            return False
        _core.share_storage(storage, None, None)
        return True

    def share_memory_(storage: Any) -> Any:
        return storage if share_in_pool(storage) else share_by_file(storage)

    @functools.wraps(share_tensor)
    def share_with_views(tensor: Any) -> Any:
        """Names one view of the storage, which mostly spares a search for the others."""
        is_dense = tensor.layout is torch.strided and not tensor.is_nested
        if type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.is_cpu and is_dense:
            _core.share_storage(tensor.untyped_storage(), tensor, None)
        return share_tensor(tensor)

    def new_shared(size: int, *, device: Any = "cpu") -> Any:
        # A DataLoader's batches, which go by PyTorch's means unless the worker is Baton's.
        if hasattr(current_process(), "_ends_with_parent"):
            return share_memory_(storage_class(size, device=device))
        return new_by_file(size, device=device)

    def reduce_storage(storage: Any) -> Any:
        # PyTorch's own pickle of a descriptor loads only once. A DataLoader's batch needs no more.
        if torch_version.can_swap(torch) and torch.utils.data.get_worker_info() is None:
            share_in_pool(storage)
        if not _arrays.in_pool(storage):
            return reduce_by_file(storage)
        return by_ticket(storage, (storage.data_ptr(), storage.nbytes()))

    storage_class.is_shared = is_shared
    storage_class.share_memory_ = share_memory_
    storage_class._new_shared = staticmethod(new_shared)
    if not torch_version.can_swap(torch):
        torch.Tensor.share_memory_ = share_with_views
    reduction.register(storage_class, reduce_storage)
    _core.stop_marking_shared()
