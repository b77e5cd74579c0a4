"""Pickles that leave out their arrays and refs, which are *carried* beside them as handles."""

import copyreg
import functools
import io
import pickle
from types import MappingProxyType
from typing import IO, Any

from baton import _by_value, _core, _main_module
from baton._arrays import forms
from baton._arrays.libraries import derives_from, is_ndarray, is_paddle, is_tensor, library
from baton._arrays.ownership import Claim, Moved
from baton._arrays.rebuilders import itself, read_only_mapping
from baton._importable import Definable

_MOST_ORDINARY = 1024
_SHORT_PICKLE = 4096

# Classes that pickle has met, and of which no object is carried.
_ordinary: set[type] = set()


@functools.cache
def _reducers_for_processes() -> Any:
    from multiprocessing.reduction import ForkingPickler

    return ForkingPickler._extra_reducers  # type: ignore[attr-defined]


def _carried(index: int) -> object:
    raise pickle.UnpicklingError(f"array or ref {index} of this pickle travels beside it")


class _Pickler(_by_value.Pickler):
    __slots__ = ("_must_share", "_share_torch", "_timeout", "carried")

    def __init__(
        self,
        file: IO[bytes],
        share_torch: bool,
        timeout: float | None,
        must_share: bool,
    ) -> None:
        self.carried: list[object] = []
        self._share_torch = share_torch
        self._timeout = timeout
        self._must_share = must_share
        if share_torch:
            self.dispatch_table = copyreg.dispatch_table | _reducers_for_processes()
        super().__init__(file, 5)  # Which reads the table.

    def reducer_override(self, value: Any) -> Any:
        if self.closures is not None:
            reduced = self.closures.reduce_other(value)
            if reduced is not NotImplemented:
                return reduced
        if type(value) in _ordinary:
            return NotImplemented
        if isinstance(value, Definable):
            return NotImplemented if self._share_torch else self.reduce_definable(value)
        if _core.is_carried(value, self._share_torch, self._timeout):
            return self._carry(value)
        if type(value) is Moved:
            self.carried.append(Claim(value))
            return itself, (value._array,)
        if type(value) is MappingProxyType and not forms.has_reducer(
            MappingProxyType, self._share_torch
        ):
            return read_only_mapping, (dict(value),)
        if is_ndarray(value):
            if forms.has_reducer(type(value), self._share_torch):
                return NotImplemented
            return library("ndarrays").reduce(value, self._must_share)
        if is_tensor(value):
            return library("pytorch").reduce(value, self._share_torch)
        if derives_from(type(value), "torch", "TypedStorage"):
            return library("pytorch").reduce_typed_storage(value)
        if is_paddle(type(value)):
            return library("paddlepaddle").reduce(value, self._share_torch, self._carry)
        if forms.may_be_foreign_array(type(value)):
            return forms.reduce_foreign(value, self._carry)
        if not derives_from(type(value), "torch", "UntypedStorage"):
            if "<" in type(value).__qualname__:  # It would keep what the class has captured.
                return NotImplemented
            if len(_ordinary) == _MOST_ORDINARY:
                _ordinary.clear()
            _ordinary.add(type(value))
        return NotImplemented

    def _carry(self, value: object) -> Any:
        self.carried.append(value)
        return _carried, (len(self.carried) - 1,)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], carried: list[object]) -> None:
        super().__init__(file)
        self._carried = carried

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _carried.__name__):
            return self._carried.__getitem__
        try:
            return super().find_class(module, name)
        except AttributeError as error:
            if module not in ("__main__", _main_module.ALIAS):
                raise
            raise AttributeError(
                f"the main module does not define {name} in this process: define it at the top "
                'level of a file, outside `if __name__ == "__main__":`'
            ) from error


def take_apart(
    value: object, share_torch: bool, timeout: float | None = None, must_share: bool = False
) -> tuple[bytes, list[object]]:
    """A pickle, and what it leaves out. With `share_torch`, it is as `multiprocessing` makes it."""
    file = io.BytesIO()
    pickler = _Pickler(file, share_torch, timeout, must_share)
    try:
        pickler.dump(value)
    except Exception as error:
        pickler.explain(error)
        raise
    if share_torch and any(is_paddle(type(each)) for each in pickler.carried):
        library("paddlepaddle").share_in_place(pickler.carried, timeout)
    return file.getvalue(), pickler.carried


def take_class_apart(cls: type) -> tuple[bytes, list[object]]:
    """As `take_apart`, for the class of a new actor."""
    file = io.BytesIO()
    pickler = _Pickler(file, share_torch=False, timeout=None, must_share=False)
    pickler.spawned = cls
    pickler.dump(cls)
    return file.getvalue(), pickler.carried


def put_together(data: bytes, carried: list[object]) -> Any:
    if not carried and len(data) < _SHORT_PICKLE and b"main__" not in data:
        return pickle.loads(data)  # It names nothing that `_Unpickler` is for, which is slower.
    return _Unpickler(io.BytesIO(data), carried).load()
