"""Collective operations among a group of processes or threads."""

from __future__ import annotations

import os
from collections.abc import Callable
from enum import IntEnum
from typing import Any, Literal

from baton import _core
from baton._arguments import count_of, device_index, number_of, os_bytes_of
from baton._arrays import frameworks
from baton._arrays.libraries import is_ndarray, is_tensor, library
from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._future import Future

Backend = Literal["shared_memory", "gloo", "nccl"]
Reduction = Literal["sum", "product", "min", "max", "mean"]


class _Operation(IntEnum):
    BARRIER = 0
    BROADCAST = 1
    ALL_REDUCE = 2
    REDUCE = 3
    ALL_GATHER = 4
    GATHER = 5
    SCATTER = 6
    REDUCE_SCATTER = 7
    ALL_TO_ALL = 8


def _operand(array: Any) -> object:
    """The memory of `array`, in a form that the extension module reads."""
    if array is None:
        return None
    if is_ndarray(array):
        ndarray = library("ndarrays").ndarray
        return array if type(array) is ndarray else ndarray.view(array, ndarray)
    if is_tensor(array):
        return array.detach()
    if hasattr(array, "__dlpack__"):
        return frameworks.capsule_of(array)
    raise TypeMismatchError(f"it takes arrays, not a {type(array).__qualname__}")


def _arguments(
    source: Any, target: Any, root: int = 0, reduction: str = "sum"
) -> Callable[[], tuple[object, object, int, int]]:
    """Puts off reading them, so that the extension module can tell all ranks what that raises."""

    def read() -> tuple[object, object, int, int]:
        written = _operand(target)
        return (
            written if source is target else _operand(source),
            written,
            count_of("the root", root, 31),
            number_of("the reduction", reduction, Reduction),
        )

    return read


class Group:
    """One rank of a group, whose ranks all call the same operations in the same order.

    Operations write NumPy arrays, PyTorch tensors and DLPack's arrays in place, with any strides
    and on any device. Autograd does not see them. A *whole* holds one *part* for each rank: for
    parts of shape `(n, ...)` its shape is `(size, n, ...)` or `(size * n, ...)`.

    If ranks disagree on a call, or one passes a bad argument, all raise, nothing is written and the
    group goes on. If a rank dies or leaves, all raise `ClosedError`, and if one is late,
    `TimedOutError`. Both name it, and are raised by every later operation until `regroup`. Ctrl-C
    in a call makes this rank leave.

    Each `start_` form returns at once. Until its future is ready, write none of its arrays and do
    not read its output.
    """

    def __init__(
        self,
        meeting: str | os.PathLike[str] | None = None,
        rank: int | None = None,
        size: int | None = None,
        *,
        backend: Backend = "shared_memory",
        timeout: float | None = 600.0,
        address: str = "",
        device: object = None,
    ) -> None:
        """Waits for all ranks, or raises `TimedOutError` and names those that are missing.

        Without a meeting, a rank and a size, it takes them from torchrun, mpirun or Slurm.

        Args:
            meeting: A `Path` or `"file:PATH"` in a folder that all can write, or
                `"tcp://HOST:PORT"`, at which rank 0 listens until they have met.
            rank: From 0 to `size - 1`.
            size: Up to 256.
            backend: Shared memory serves one host. Gloo and NCCL cross hosts that trust each other.
            timeout: Seconds for joining, and for each operation.
            address: Where the others reach this rank: for shared memory as for `listen`, and
                otherwise a name or an IP address of this host.
            device: NCCL's GPU, such as "cuda:1". By default that of the launcher's local rank, or
                else the current one.
        """
        if meeting is None and rank is None and size is None:
            meeting, rank, size, local_rank = _core.launched_as()
            device = local_rank if device is None else device
        if meeting is None or rank is None or size is None:
            raise InvalidArgumentError("give a meeting, a rank and a size, or none of the three")
        self._group = _core.join_group(
            (b"" if isinstance(meeting, str) else b"file:") + os_bytes_of("a meeting", meeting),
            count_of("the rank", rank, 31),
            count_of("the size", size, 31),
            number_of("the back end", backend, Backend),
            timeout,
            os_bytes_of("an address", address),
            None if device is None else device_index(device),
        )

    @property
    def rank(self) -> int:
        """From 0 to `size - 1`."""
        return self._group.rank()

    @property
    def size(self) -> int:
        """How many ranks there are."""
        return self._group.size()

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        self._group.run(_Operation.BARRIER, _arguments(None, None))

    def broadcast(self, array: Any, root: int) -> None:
        """Sets every rank's `array` to that of `root`."""
        self._group.run(_Operation.BROADCAST, _arguments(array, array, root))

    def all_reduce(self, array: Any, reduction: Reduction = "sum") -> None:
        """Sets every rank's `array` to the reduction of them all, with the same bits on each."""
        self._group.run(_Operation.ALL_REDUCE, _arguments(array, array, 0, reduction))

    def reduce(self, array: Any, root: int, reduction: Reduction = "sum") -> None:
        """As `all_reduce`, for `root` alone. The others' arrays are not written."""
        self._group.run(_Operation.REDUCE, _arguments(array, array, root, reduction))

    def all_gather(self, part: Any, whole: Any) -> None:
        """Fills every rank's `whole` with the ranks' parts."""
        self._group.run(_Operation.ALL_GATHER, _arguments(part, whole))

    def gather(self, part: Any, whole: Any, root: int) -> None:
        """As `all_gather`, for `root` alone. The others' `whole` may be `None`."""
        self._group.run(_Operation.GATHER, _arguments(part, whole, root))

    def scatter(self, whole: Any, part: Any, root: int) -> None:
        """Gives each rank its `part` of the `whole` of `root`. The others' may be `None`."""
        self._group.run(_Operation.SCATTER, _arguments(whole, part, root))

    def reduce_scatter(self, whole: Any, part: Any, reduction: Reduction = "sum") -> None:
        """Gives each rank its `part` of the reduction of all the wholes."""
        self._group.run(_Operation.REDUCE_SCATTER, _arguments(whole, part, 0, reduction))

    def all_to_all(self, input: Any, output: Any) -> None:
        """Part `j` of rank `i`'s `input` becomes part `i` of rank `j`'s `output`."""
        self._group.run(_Operation.ALL_TO_ALL, _arguments(input, output))

    def all_reduce_sparse(self, tensor: Any) -> Any:
        """The sum of the ranks' sparse tensors, coalesced, as a new one.

        `tensor` is PyTorch's, in COO form, or a tuple `(indices, values, shape)` of its parts.
        """
        is_coo = is_tensor(tensor) and tensor.is_sparse
        is_parts = isinstance(tensor, tuple) and len(tensor) == 3

        def read() -> tuple[object, object, tuple[int, ...]]:
            if not is_coo and not is_parts:
                raise TypeMismatchError("it takes a sparse COO tensor, or (indices, values, shape)")
            parts = (tensor._indices(), tensor._values(), tensor.shape) if is_coo else tensor
            return _operand(parts[0]), _operand(parts[1]), tuple(parts[2])

        indices, values = self._group.add_sparse(
            read, is_coo or (is_parts and is_tensor(tensor[1]))
        )
        if not is_coo:
            return indices, values, tuple(tensor[2])
        fields = {"indices": indices, "values": values, "shape": tensor.shape}
        return library("pytorch").make_coo("c", fields)

    def start_barrier(self) -> Future[None]:
        """As `barrier`."""
        return self._start(_Operation.BARRIER, None, None)

    def start_broadcast(self, array: Any, root: int) -> Future[None]:
        """As `broadcast`."""
        return self._start(_Operation.BROADCAST, array, array, root)

    def start_all_reduce(self, array: Any, reduction: Reduction = "sum") -> Future[None]:
        """As `all_reduce`."""
        return self._start(_Operation.ALL_REDUCE, array, array, 0, reduction)

    def start_reduce(self, array: Any, root: int, reduction: Reduction = "sum") -> Future[None]:
        """As `reduce`."""
        return self._start(_Operation.REDUCE, array, array, root, reduction)

    def start_all_gather(self, part: Any, whole: Any) -> Future[None]:
        """As `all_gather`."""
        return self._start(_Operation.ALL_GATHER, part, whole)

    def start_gather(self, part: Any, whole: Any, root: int) -> Future[None]:
        """As `gather`."""
        return self._start(_Operation.GATHER, part, whole, root)

    def start_scatter(self, whole: Any, part: Any, root: int) -> Future[None]:
        """As `scatter`."""
        return self._start(_Operation.SCATTER, whole, part, root)

    def start_reduce_scatter(
        self, whole: Any, part: Any, reduction: Reduction = "sum"
    ) -> Future[None]:
        """As `reduce_scatter`."""
        return self._start(_Operation.REDUCE_SCATTER, whole, part, 0, reduction)

    def start_all_to_all(self, input: Any, output: Any) -> Future[None]:
        """As `all_to_all`."""
        return self._start(_Operation.ALL_TO_ALL, input, output)

    def _start(self, operation: _Operation, *arguments: Any) -> Future[None]:
        return self._group.start(operation, _arguments(*arguments))

    def regroup(self) -> None:
        """Goes on with the ranks that have neither died nor left, which all call it.

        They keep their order, so `rank` and `size` may fall. Raises `TimedOutError`, naming a rank
        that lives and has not called it, and may be called again.
        """
        self._group.regroup()

    def leave(self) -> None:
        """Ends this rank's operations with `ClosedError`, started ones too, and tells the others.

        So does dropping the group, or the end of a `with` block.
        """
        self._group.leave()

    def __enter__(self) -> Group:
        return self

    def __exit__(self, *exception: object) -> None:
        self.leave()

    def __reduce__(self) -> str:
        raise TypeMismatchError("a group cannot be sent: send its meeting, and join on each rank")
