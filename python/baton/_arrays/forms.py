"""The forms of all that is not plain data, an ordinary array or a ref.

src/payload_encode.cpp and src/payload_decode.cpp call these. A *label* is a variant whose name
begins with "#": it tells Python what type to make of the value, and C++ reads through it.
"""

import base64
import copyreg
import enum
import functools
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from baton import _by_value, _core
from baton._arrays import frameworks, record_state, records
from baton._arrays.libraries import DTYPE_NAMES, derives_from, is_paddle, library
from baton._arrays.ownership import Claim, Moved
from baton._arrays.records import Record, Variant, wire_name_of
from baton._errors import MalformedError, NotFoundError

# As `Form` in src/payload_forms.hpp. Each is followed by:
CAPSULE = 0  # the array's form, and a DLPack capsule;
RECORD = 1  # the wire name, and the fields;
VARIANT = 2  # the name, and the value;
MOVE = 3  # the claim, and what is sent in its place;
OBJECT = 4  # as VARIANT, for what stays one object if it is in the message twice;
SUBSTITUTE = 5  # the array's form, and the NumPy array that is sent for it.

Parts = tuple[int, Any, Any]
# For one message, the labels that hold a definition, since that changes from one to the next.
Labels = dict[type, str | None]
Encoder = Callable[[Any, Labels], Parts | None]

_CLASS = "#class:"  # Then its path, and perhaps a space and its definition.
_UNSET = "#unset:"  # Then the names of fields.
_SCALAR = "#numpy:"
_SPARSE = "#torch.sparse:"
_DLPACK = "dlpack:"
_PADDLE = "paddle:"
_ML_DTYPES, _JAX, _WEAK_JAX = "numpy:ml_dtypes", "numpy:jax", "numpy:jax.weak"
_SCALAR_NAMES = frozenset(DTYPE_NAMES) - {"complex64", "complex128"}


def take_apart(value: Any, share_torch: bool, labels: Labels) -> Parts | None:
    """None for what has to be pickled."""
    cls: Any = type(value)
    if not has_reducer(cls, share_torch):
        return _encoder_of(cls)(value, labels)
    is_ready = is_paddle(cls) and library("paddlepaddle").can_be_queued(value)
    return _paddle(value, labels) if is_ready else None


def has_reducer(cls: type, share_torch: bool) -> bool:
    """Whether a function has been registered to pickle `cls`."""
    reduction = sys.modules.get("multiprocessing.reduction") if share_torch else None
    is_for_processes = reduction is not None and cls in reduction.ForkingPickler._extra_reducers
    return is_for_processes or cls in copyreg.dispatch_table


def reduce_foreign(value: Any, carry: Callable[[Any], Any]) -> Any:
    """How to pickle another library's array so that it travels as one. Else `NotImplemented`."""
    encoder = _encoder_of(type(value))  # type: ignore[arg-type]
    parts = encoder(value, {}) if encoder in (_foreign_array, _jax_array) else None
    if parts is not None:
        return carry(value)
    if encoder is _jax_array and library("jax_arrays").has_numbers(value):
        return library("jax_arrays").reduce(value)
    return NotImplemented


@functools.lru_cache(maxsize=1024)
def _encoder_of(cls: type) -> Encoder:
    if cls in _OWN:
        return _OWN[cls]
    if derives_from(cls, "numpy", "generic"):
        return _scalar
    if derives_from(cls, "numpy", "ndarray"):
        return _ndarray if cls is sys.modules["numpy"].ndarray else _formless
    if derives_from(cls, "torch", "Tensor"):
        return _sparse
    if is_paddle(cls):
        return _paddle
    if derives_from(cls, "jax", "Array"):
        return _jax_array
    if hasattr(cls, "__dlpack__") and hasattr(cls, "__dlpack_device__"):
        return _foreign_array
    if issubclass(cls, enum.Enum):
        return functools.partial(_enumerator, _labeller(cls))
    storage = record_state.storage_of(cls)  # type: ignore[arg-type]
    return _formless if storage is None else functools.partial(_record, _labeller(cls), storage)


def _formless(_value: Any, _labels: Labels) -> None:
    return None


def _labeller(cls: type) -> Callable[[Labels], str | None]:
    """What gives the label of `cls`: None for a class that is local to a function."""
    path = records.path_of(cls)
    by_path = None if path is None else _CLASS + path
    if not _by_value.needs_definition(cls):
        return lambda _: by_path

    def by_value(labels: Labels) -> str | None:
        if cls not in labels:
            definition = base64.b64encode(_by_value.definition_of(cls) or b"").decode()
            defined = f"{_CLASS}__main__:{cls.__qualname__} {definition}"
            labels[cls] = defined if definition else by_path
        return labels[cls]

    return by_value


def _record(
    label_of: Callable[[Labels], str | None],
    storage: record_state.Storage,
    value: Any,
    labels: Labels,
) -> Parts | None:
    state = storage.read(value)
    if state is None:
        return None
    fields, unset = state
    name = wire_name_of(type(value)) or ""
    label = label_of(labels)
    if label is None:
        return (RECORD, name, fields) if records.is_registered(type(value)) else None
    record = Record(name, **fields)
    if unset:
        return OBJECT, _UNSET + " ".join(unset), Variant(label, record)
    return OBJECT, label, record


def _enumerator(
    label_of: Callable[[Labels], str | None], member: enum.Enum, labels: Labels
) -> Parts | None:
    label = label_of(labels) if type(member._value_) in (int, str) else None
    return None if label is None else (VARIANT, label, member._value_)


def _scalar(scalar: Any, _labels: Labels) -> Parts | None:
    name = scalar.dtype.name
    is_exact = type(scalar) is getattr(sys.modules["numpy"], _type_name(name), None)
    if name not in _SCALAR_NAMES or not is_exact:
        return None
    number = scalar.item()
    if number != number and type(scalar)(number).tobytes() != scalar.tobytes():
        return None  # A signalling NaN, which does not survive being a Python float.
    return VARIANT, _SCALAR + name, number


def _type_name(dtype: str) -> str:
    return "bool_" if dtype == "bool" else dtype


def _ndarray(array: Any, _labels: Labels) -> Parts | None:
    conversions = library("conversions")
    if not conversions.is_of_ml_dtypes(array.dtype):
        return None
    return SUBSTITUTE, _ML_DTYPES, conversions.bits_of(array)


def _sparse(tensor: Any, _labels: Labels) -> Parts | None:
    described = library("pytorch").describe_coo(tensor)
    if described is None:
        return None
    flags, fields = described
    return OBJECT, _SPARSE + flags, Record("baton.SparseTensor", **fields)


def _jax_array(array: Any, labels: Labels) -> Parts | None:
    jax_arrays = library("jax_arrays")
    if not jax_arrays.has_numbers(array):
        return None
    if not jax_arrays.is_on_host(array):
        return _foreign_array(array, labels) if jax_arrays.suits_dlpack(array) else None
    bits = library("conversions").bits_of(sys.modules["numpy"].asarray(array))
    return None if bits is None else (SUBSTITUTE, _WEAK_JAX if array.weak_type else _JAX, bits)


def _paddle(tensor: Any, _labels: Labels) -> Parts | None:
    exported = library("paddlepaddle").export(tensor)
    return None if exported is None else (CAPSULE, _PADDLE + exported[0], exported[1])


def _foreign_array(array: Any, _labels: Labels) -> Parts | None:
    exported = frameworks.export(array)
    return None if exported is None else (CAPSULE, _DLPACK + exported[0], exported[1])


_OWN: dict[type, Encoder] = {
    Record: lambda record, _: (RECORD, record._name, vars(record)),
    Variant: lambda variant, _: (VARIANT, variant.name, variant.value),
    Moved: lambda moved, _: (MOVE, Claim(moved), moved._array),
    Claim: lambda claim, _: (MOVE, claim, None),  # The array is elsewhere, in a pickle.
}


def from_substitute(array: Any, form: str, may_import: bool) -> object:
    """The array for which a NumPy array was sent."""
    if form not in (_ML_DTYPES, _JAX, _WEAK_JAX):
        raise MalformedError(f"the message has an array of an unknown kind, {form!r}")
    frameworks.require("ml_dtypes" if form == _ML_DTYPES else "jax", may_import)
    array = library("conversions").with_ml_dtype(array)
    if form == _ML_DTYPES:
        return array
    return library("jax_arrays").from_numpy(array, form == _WEAK_JAX)


def make_array(view: _core.View, form: str, may_import: bool) -> object:
    """An array of another library, or one on a GPU that no library sent."""
    if form.startswith(_PADDLE):
        frameworks.require("paddle", may_import)
        return library("paddlepaddle").make(view, form.removeprefix(_PADDLE))
    if form.startswith(_DLPACK):
        return frameworks.make(view, form.removeprefix(_DLPACK), may_import)
    if form:
        raise MalformedError(f"the message has an array of an unknown kind, {form!r}")
    return _core.to_torch(view) if "torch" in sys.modules else view


def _labelled_class(label: str, may_import: bool) -> type | None:
    path, _, definition = label.removeprefix(_CLASS).partition(" ")
    cls = records.find_class(path, may_import)
    if cls is None and may_import and definition:
        cls = _by_value.find(path.partition(":")[2], base64.b64decode(definition))
    if cls is None and may_import:
        raise NotFoundError(f"the message has a {path}, which this process does not define")
    return cls


def make_record(name: str, fields: dict[str, Any], label: str, may_import: bool) -> object:
    if label.startswith(_SPARSE):
        # An index out of range would have PyTorch write there, so a stranger's are checked.
        return library("pytorch").make_coo(label.removeprefix(_SPARSE), fields, not may_import)
    if label.startswith(_CLASS):
        try:
            cls = _labelled_class(label, may_import)
        except (ImportError, NotFoundError):
            cls = None  # Another program has a class of its own for the name, or takes a Record.
        if cls is not None and not issubclass(cls, enum.Enum):
            return record_state.restore(cls, fields)
    return records.adopt(name, fields)


def make_variant(name: str, value: Any, may_import: bool) -> object:
    if name.startswith(_CLASS):
        cls = _labelled_class(name, may_import)
        return cls(value) if cls is not None and issubclass(cls, enum.Enum) else value
    if name.startswith(_UNSET):
        record_state.unset(value, name.removeprefix(_UNSET).split())
    if name.startswith(_SCALAR) and (dtype := name.removeprefix(_SCALAR)) in _SCALAR_NAMES:
        return getattr(import_module("numpy"), _type_name(dtype))(value)
    # A label from a later version is read through, as is C++'s mark of an optional that is full.
    return value if name.startswith("#") or name == "some" else Variant(name, value)
