"""PyTorch's tensors: what is too rare or too long-winded for src/tensor_torch.cpp."""

import operator
import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch as torch
from torch import Tensor, UntypedStorage

from baton import _core
from baton._arrays import torch_version
from baton._arrays.libraries import DTYPE_NAMES, HOST, Rights
from baton._arrays.rebuilders import itself, set_attributes
from baton._errors import InvalidArgumentError, NonLeafError, TypeMismatchError, UnsupportedError

torch_version.check(torch.__version__)

DTYPES = tuple(getattr(torch, name, None) for name in DTYPE_NAMES)
from_capsule = torch._C._from_dlpack
# A storage that only C++ keeps alive has to be told when a weak reference revives its object.
LOSES_WEAK_REFERENCES = torch_version.release_of(torch.__version__) < (2, 10)
CAN_SWAP = torch_version.can_swap(torch)

_CPU = torch.device("cpu")
_COMPRESSED_PARTS = {
    torch.sparse_csr: (Tensor.crow_indices, Tensor.col_indices),
    torch.sparse_bsr: (Tensor.crow_indices, Tensor.col_indices),
    torch.sparse_csc: (Tensor.ccol_indices, Tensor.row_indices),
    torch.sparse_bsc: (Tensor.ccol_indices, Tensor.row_indices),
}


def always() -> bool:
    return True


def device_of(value: Tensor | UntypedStorage) -> int | None:
    """`HOST`, a CUDA GPU's index, or None for a device on which Baton has no pool."""
    return _index_of(value.device)


def _index_of(device: torch.device) -> int | None:
    if device.type == "cpu":
        return HOST
    if device.type != "cuda" or torch.version.hip:
        return None
    return int(torch.cuda.current_device() if device.index is None else device.index)


def stream_of(device: int) -> int:
    return 0 if device == HOST else int(torch.cuda.current_stream(device).cuda_stream)


def check_leaf(tensor: Tensor) -> None:
    if tensor.requires_grad and not tensor.is_leaf:
        raise NonLeafError(
            "a non-leaf tensor which requires_grad cannot be sent, since autograd does not cross "
            "processes: send tensor.detach()"
        )


def view_of(
    storage: UntypedStorage | None,
    dtype: int,
    device: int,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> Tensor:
    if DTYPES[dtype] is None:
        raise UnsupportedError(
            f"PyTorch {torch.__version__} has no dtype for {DTYPE_NAMES[dtype]}: take it as a "
            "NumPy array, which baton.to_ml_dtypes converts"
        )
    where = _CPU if device == HOST else torch.device("cuda", device)
    if storage is None:
        return torch.empty(shape, dtype=DTYPES[dtype], device=where)
    return torch.empty(0, dtype=DTYPES[dtype], device=where).set_(storage, offset, shape, strides)


def finish(tensor: Tensor, form: str) -> Tensor | UntypedStorage:
    """Gives `tensor` the type and the flag that `form` names."""
    words = form.split(".")
    if "storage" in words:
        return tensor.untyped_storage()
    if "Parameter" in words:
        return torch.nn.Parameter(tensor, requires_grad="grad" in words)
    return tensor.requires_grad_("grad" in words)


def empty(shape: tuple[int, ...], dtype: torch.dtype, device: Any, timeout: float | None) -> Tensor:
    index = HOST if device is None else _index_of(torch.device(device))
    if index is None:
        raise InvalidArgumentError(
            f"Baton has memory on the host and on CUDA GPUs, not on {device}"
        )
    if str(dtype).startswith("torch.q"):
        raise TypeMismatchError(f"a tensor of {dtype} needs a scale: quantize one, and share that")
    # Any other dtype is a view of one that is as wide.
    bits = dtype if dtype in DTYPES else getattr(torch, f"int{8 * dtype.itemsize}")
    view = _core.empty_view(DTYPES.index(bits), shape, index, stream_of(index), timeout)
    tensor: Tensor = _core.to_torch(view)
    return tensor if bits is dtype else tensor.view(dtype).detach()


def _find(storage: UntypedStorage) -> _core.View | None:
    if storage.nbytes() == 0 or device_of(storage) is None:
        return None
    return _core.find_block(storage.data_ptr(), storage.nbytes())


def in_pool(storage: UntypedStorage) -> bool:
    """Whether `storage` is a shared block."""
    block = _find(storage)
    return block is not None and block.rights == Rights.SHARED


def is_strided(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested


def is_ordinary(tensor: Tensor) -> bool:
    """Whether it is a layout over a storage that has elements, and of no subclass."""
    is_plain = type(tensor) in (Tensor, torch.nn.Parameter)
    return is_plain and is_strided(tensor) and tensor.numel() != 0


def has_same_bits(first: Tensor, second: Tensor) -> bool:
    one, other = (
        tensor.cpu().reshape(-1).contiguous().view(torch.uint8) for tensor in (first, second)
    )
    return bool(torch.equal(one, other))


def _holders(tensor: Tensor, storage: UntypedStorage) -> tuple[int, ...]:
    """Counts that grow with each view of the storage, and with each name for `tensor`'s base."""
    base, users = tensor._base, torch._C._storage_Use_Count(storage._cdata)
    return (users,) if base is None else (users, base._use_count(), sys.getrefcount(base))


def _holders_alone(tensor: Tensor) -> tuple[int, ...]:
    return _holders(tensor, tensor.untyped_storage())


with torch.inference_mode(False):
    _ALONE = (
        _holders_alone(torch.empty(1, device="cpu")),
        _holders_alone(torch.empty(1, device="cpu")[:1]),
    )


def has_other_view(tensor: Tensor, storage: UntypedStorage) -> bool:
    counts = _holders(tensor, storage)
    alone = _ALONE[len(counts) > 1]
    return counts != alone and any(map(operator.gt, counts, alone))


def _references_to_storage(tensor: Tensor) -> int:
    return sys.getrefcount(tensor.untyped_storage())


# How many references a tensor's storage has when only the one who counts has asked for it.
UNNAMED_STORAGE = _references_to_storage(torch.empty(1, device="cpu"))


def _change_storage(tensor: Tensor, make: Callable[[], Tensor]) -> None:
    """Gives `tensor` the storage and the layout of a new tensor."""
    if tensor.is_inference() != torch.is_inference_mode_enabled():
        with torch.inference_mode(tensor.is_inference()):
            return _change_storage(tensor, make)
    like = make()
    if tensor._base is not None:
        tensor._base.data = tensor._base.new_empty(0)  # It would go on reaching the elements.
    tensor.data = like
    return None


def relocate(tensor: Tensor, block: _core.View) -> None:
    """Has `tensor` lie where it does in its storage, but in `block`."""
    storage = _core.to_torch(block).untyped_storage()
    layout = tensor.storage_offset(), tensor.shape, tensor.stride()
    _change_storage(tensor, lambda: tensor.detach().set_(storage, *layout))


def vacate(tensor: Tensor) -> None:
    """Leaves `tensor` without elements, since PyTorch cannot make it read-only."""
    if tensor._use_count() > 1:  # What DLPack has exported keeps the tensor, and not its storage.
        weakref.finalize(tensor, itself, tensor.untyped_storage()).atexit = False
    _change_storage(tensor, lambda: tensor.new_empty(0))


def reduce_typed_storage(storage: Any) -> Any:
    return _typed, (type(storage), storage._untyped_storage, storage.dtype)


def _typed(cls: type[Any], storage: UntypedStorage, dtype: torch.dtype) -> Any:
    if cls is torch.TypedStorage:
        return cls(wrap_storage=storage, dtype=dtype, _internal=True)
    return cls(wrap_storage=storage, _internal=True)


def reduce(tensor: Tensor, share_torch: bool) -> Any:
    """How to pickle what is more than a layout, so that its storages still travel as tensors."""
    check_leaf(tensor)
    if tensor.is_mkldnn:
        return Tensor.to_mkldnn, (tensor.to_dense(),)
    if type(tensor) is Tensor:
        if tensor.is_sparse or tensor.layout in _COMPRESSED_PARTS:
            return _reduce_sparse(tensor)
        if tensor._is_zerotensor():
            return itself, (tensor.clone(),)
        if is_strided(tensor) and not tensor.is_meta:
            _check_storage(tensor)
            storage = tensor.untyped_storage()
            if share_torch and tensor.is_cuda and not _core.is_carried(storage, True, None):
                return NotImplemented  # PyTorch's own sharing takes it.
    return _with_typed_storage(*tensor.__reduce_ex__(5))


def _with_typed_storage(rebuild: Any, arguments: Any, *rest: Any) -> Any:
    """For its newer dtypes PyTorch saves an untyped storage, and counts on loading a typed one."""
    if rebuild is torch._tensor._rebuild_from_type_v2:
        inner, cls, inner_arguments, state = arguments
        arguments = (inner, cls, _with_typed_storage(inner, inner_arguments)[1], state)
    elif rebuild is torch._utils._rebuild_tensor_v3 and type(arguments[0]) is UntypedStorage:
        arguments = (_typed(torch.TypedStorage, arguments[0], torch.uint8), *arguments[1:])
    return rebuild, arguments, *rest


def _check_storage(tensor: Tensor) -> None:
    reach = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    needed = (tensor.storage_offset() + reach + 1) * tensor.element_size()
    available = tensor.untyped_storage().nbytes()
    if tensor.numel() != 0 and not tensor.is_quantized and available < needed:
        raise InvalidArgumentError(
            f"the tensor needs {needed} bytes, but its storage has been resized to {available}"
        )


def _coo_parts(tensor: Tensor) -> tuple[str, dict[str, Any]]:
    plain = tensor.detach()
    flags = ("c" if plain.is_coalesced() else "") + ("g" if tensor.requires_grad else "")
    return flags, {"indices": plain._indices(), "values": plain._values(), "shape": [*plain.shape]}


def describe_coo(tensor: Tensor) -> tuple[str, dict[str, Any]] | None:
    """Its flags and the fields of C++'s `SparseTensor`, if those are all that `tensor` is."""
    if type(tensor) is not Tensor or not tensor.is_sparse or vars(tensor):
        return None
    check_leaf(tensor)
    return _coo_parts(tensor)


def make_coo(flags: str, fields: dict[str, Any], check: bool = False) -> Tensor:
    return torch.sparse_coo_tensor(
        *(fields["indices"], fields["values"], fields["shape"]),
        device=fields["values"].device,
        is_coalesced="c" in flags,
        check_invariants=check,
    ).requires_grad_("g" in flags)


def _reduce_sparse(tensor: Tensor) -> Any:
    """PyTorch's own way loses `requires_grad`, and keeps each tensor that it loads for ever."""
    attributes = vars(tensor) or None, None, None, set_attributes
    if tensor.is_sparse:
        return make_coo, _coo_parts(tensor), *attributes
    plain = tensor.detach()
    parts = *(part(plain) for part in _COMPRESSED_PARTS[plain.layout]), plain.values()
    layout = str(plain.layout).removeprefix("torch.")
    return _compressed, (layout, parts, [*plain.shape], tensor.requires_grad), *attributes


def _compressed(layout: str, parts: Any, shape: list[int], requires_grad: bool) -> Tensor:
    return torch.sparse_compressed_tensor(
        *parts, shape, layout=getattr(torch, layout), device=parts[0].device, check_invariants=False
    ).requires_grad_(requires_grad)
