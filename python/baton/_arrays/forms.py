"""The forms of all that is not plain data, an ordinary array or a ref.

src/payload_encode.cpp and src/payload_decode.cpp call these, as far as possible once for each class
in a message. A *label* is a variant whose name begins with "#": it tells Python what type to make
of the value, and C++ reads through it.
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
from baton._arrays import frameworks, mappings, record_state, records
from baton._arrays.libraries import DTYPE_NAMES, derives_from, is_paddle, library
from baton._arrays.records import Record, Variant
from baton._errors import MalformedError, NotFoundError
from baton._importable import needs_definition

# As `Form` in src/payload_forms.hpp. Each is followed by:
CAPSULE = 0  # the array's form, and a DLPack capsule;
RECORD = 1  # the wire name, and the fields;
VARIANT = 2  # the name, and the value;
OBJECT = 3  # as VARIANT, for what stays one object if it is in the message twice;
SUBSTITUTE = 4  # the array's form, and the NumPy array that is sent for it.

# As `ClassForm::Kind` there. Each is followed by a label, and then by:
SCALAR = 0  # the Python type of its number;
ENUM = 1  # nothing;
FIELDS = 2  # the wire name, and the `Storage`;
IN_PARTS = 3  # an `Encoder`.

Parts = tuple[int, Any, Any]
Encoder = Callable[[Any], Parts | None]
ClassForm = tuple[Any, ...]

_CLASS = "#class:"  # Then its path, and perhaps a space and its definition.
_UNSET = "#unset:"  # Then the names of fields.
_SCALAR = "#numpy:"
_SPARSE = "#torch.sparse:"
_DLPACK = "dlpack:"
_PADDLE = "paddle:"
_ML_DTYPES, _JAX, _WEAK_JAX = "numpy:ml_dtypes", "numpy:jax", "numpy:jax.weak"
_SCALAR_NAMES = frozenset(DTYPE_NAMES) - {"complex64", "complex128"}
_SCALAR_LABELS = frozenset(_SCALAR + name for name in _SCALAR_NAMES)


def form_of(cls: type, share_torch: bool, labels_mappings: bool) -> ClassForm | None:
    """How one message sends the objects of `cls`. None if they have to be pickled."""
    if labels_mappings and mappings.is_mapping_class(cls):
        return form_of(cls, share_torch, False) or (IN_PARTS, "", _mapping)
    if has_reducer(cls, share_torch):
        return (IN_PARTS, "", _queued_paddle) if is_paddle(cls) else None
    # The caches would keep a local class, with the refs and arrays that it has captured.
    if "<" in cls.__qualname__ and not records.is_registered(cls):
        encoder = _encoder_of(cls)
        return None if encoder is None else (IN_PARTS, "", encoder)
    form = _form_of(cls)
    return form() if callable(form) else form


def has_reducer(cls: type, share_torch: bool) -> bool:
    """Whether a function has been registered to pickle `cls`."""
    reduction = sys.modules.get("multiprocessing.reduction") if share_torch else None
    is_for_processes = reduction is not None and cls in reduction.ForkingPickler._extra_reducers
    return is_for_processes or cls in copyreg.dispatch_table


def may_be_foreign_array(cls: type) -> bool:
    return _encoder_of(cls) in (_foreign_array, _jax_array)


def reduce_foreign(value: Any, carry: Callable[[Any], Any]) -> Any:
    """How to pickle another library's array so that it travels as one. Else `NotImplemented`."""
    encoder = _encoder_of(type(value))
    if encoder is not None and encoder(value) is not None:
        return carry(value)
    if encoder is _jax_array and library("jax_arrays").has_numbers(value):
        return library("jax_arrays").reduce(value)
    return NotImplemented


@functools.lru_cache(maxsize=1024)
def _form_of(cls: type) -> ClassForm | Callable[[], ClassForm | None] | None:
    """A function, if the form may change from one message to the next."""
    if derives_from(cls, "numpy", "generic"):
        return _scalar_form(cls)
    if (encoder := _encoder_of(cls)) is not None:
        return IN_PARTS, "", encoder
    if issubclass(cls, enum.Enum):
        return functools.partial(_enum_form, _labeller(cls))
    storage = record_state.storage_of(cls)  # type: ignore[arg-type]
    return storage and functools.partial(_record_form, cls, _labeller(cls), storage)


def _encoder_of(cls: type) -> Encoder | None:
    return _find_encoder.__wrapped__(cls) if "<" in cls.__qualname__ else _find_encoder(cls)


@functools.lru_cache(maxsize=1024)
def _find_encoder(cls: type) -> Encoder | None:
    if cls in _OWN:
        return _OWN[cls]
    if derives_from(cls, "numpy", "generic"):
        return None
    if derives_from(cls, "numpy", "ndarray"):
        return _ndarray if cls is sys.modules["numpy"].ndarray else _formless
    if derives_from(cls, "torch", "Tensor"):
        return _sparse
    if is_paddle(cls):
        return _paddle
    if derives_from(cls, "jax", "Array"):
        return _jax_array
    is_array = hasattr(cls, "__dlpack__") and hasattr(cls, "__dlpack_device__")
    return _foreign_array if is_array else None


def _formless(_value: Any) -> None:
    return None


def _labeller(cls: type) -> Callable[[], str | None]:
    """What gives the label of `cls`: None for a class that is local to a function."""
    path = records.path_of(cls)
    by_path = None if path is None else _CLASS + path
    if not needs_definition(cls):
        return lambda: by_path

    def by_value() -> str | None:
        definition = base64.b64encode(_by_value.definition_of(cls)).decode()
        return f"{_CLASS}__main__:{cls.__qualname__} {definition}"

    return by_value


def _record_form(
    cls: type, label_of: Callable[[], str | None], storage: record_state.Storage
) -> ClassForm | None:
    label = label_of()
    if label is None and not records.is_registered(cls):
        return None
    return FIELDS, label or "", records.wire_name_of_record(cls), storage


def _enum_form(label_of: Callable[[], str | None]) -> ClassForm | None:
    label = label_of()
    return None if label is None else (ENUM, label)


def _scalar_form(cls: type) -> ClassForm | None:
    numpy = sys.modules["numpy"]
    for name in _SCALAR_NAMES:
        if cls is getattr(numpy, _type_name(name), None):
            return SCALAR, _SCALAR + name, type(cls(0).item())
    return None


def survives_as_float(scalar: Any) -> bool:
    """False for a signalling NaN."""
    return bool(type(scalar)(scalar.item()).tobytes() == scalar.tobytes())


def _type_name(dtype: str) -> str:
    return "bool_" if dtype == "bool" else dtype


def _ndarray(array: Any) -> Parts | None:
    conversions = library("conversions")
    if not conversions.is_of_ml_dtypes(array.dtype):
        return None
    return SUBSTITUTE, _ML_DTYPES, conversions.bits_of(array)


def _sparse(tensor: Any) -> Parts | None:
    described = library("pytorch").describe_coo(tensor)
    if described is None:
        return None
    flags, fields = described
    return OBJECT, _SPARSE + flags, Record("baton.SparseTensor", **fields)


def _mapping(mapping: Any) -> Parts:
    return OBJECT, *mappings.take_apart(mapping)


def _jax_array(array: Any) -> Parts | None:
    jax_arrays = library("jax_arrays")
    if not jax_arrays.has_numbers(array):
        return None
    if not jax_arrays.is_on_host(array):
        return _foreign_array(array) if jax_arrays.suits_dlpack(array) else None
    bits = library("conversions").bits_of(sys.modules["numpy"].asarray(array))
    return None if bits is None else (SUBSTITUTE, _WEAK_JAX if array.weak_type else _JAX, bits)


def _paddle(tensor: Any) -> Parts | None:
    exported = library("paddlepaddle").export(tensor)
    return None if exported is None else (CAPSULE, _PADDLE + exported[0], exported[1])


def _queued_paddle(tensor: Any) -> Parts | None:
    return _paddle(tensor) if library("paddlepaddle").can_be_queued(tensor) else None


def _foreign_array(array: Any) -> Parts | None:
    exported = frameworks.export(array)
    return None if exported is None else (CAPSULE, _DLPACK + exported[0], exported[1])


_OWN: dict[type, Encoder] = {
    Record: lambda record: (RECORD, record._name, vars(record)),
    Variant: lambda variant: (VARIANT, variant.name, variant.value),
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
    if definition == "-":  # From a replay's file, which must not choose what is imported.
        return records.find_class(path, may_import and path.startswith("__main__:"))
    cls = records.find_class(path, may_import)
    if cls is None and may_import and definition:
        cls = _by_value.find(path.partition(":")[2], base64.b64decode(definition))
    if cls is None and may_import:
        raise NotFoundError(f"the message has a {path}, which this process does not define")
    return cls


def record_maker(
    name: str, fields: tuple[str, ...], label: str, may_import: bool
) -> tuple[type, record_state.Storage] | Callable[[dict[str, Any]], object]:
    """The class whose state these fields are, or else what makes an object of a dict of them."""
    if label.startswith(_SPARSE):
        # An index out of range would have PyTorch write there, so a stranger's are checked.
        flags, is_checked = label.removeprefix(_SPARSE), not may_import
        return lambda values: library("pytorch").make_coo(flags, values, is_checked)
    cls = None
    if label.startswith(_CLASS):
        try:
            cls = _labelled_class(label, may_import)
        except (ImportError, NotFoundError):
            cls = None  # Another program has a class of its own for the name, or takes a Record.
    if cls is None or issubclass(cls, enum.Enum):
        return functools.partial(records.adopt, name)
    storage = record_state.storage_of(cls)  # type: ignore[arg-type]
    if storage is None or fields != storage.fields:
        return functools.partial(records.construct, cls)  # The sender has another version of it.
    return cls, storage


def variant_maker(name: str, may_import: bool) -> Callable[[Any], object] | None:
    """What makes an object of the value that a variant holds. None if that is the object."""
    if name in _SCALAR_LABELS:
        return _scalar_type(name)
    if name.startswith(_CLASS):
        cls = _labelled_class(name, may_import)
        is_enum = cls is not None and issubclass(cls, enum.Enum)
        return functools.partial(_member_of, cls) if is_enum else None
    if name.startswith(mappings.PREFIX):
        return mappings.builder(name, may_import)
    if name.startswith(_UNSET):
        return functools.partial(record_state.unset, name.removeprefix(_UNSET).split())
    # A label from a later version is read through, as is C++'s mark of an optional that is full.
    return None if name.startswith("#") or name == "some" else functools.partial(Variant, name)


@functools.cache
def _scalar_type(label: str) -> type:
    cls: type = getattr(import_module("numpy"), _type_name(label.removeprefix(_SCALAR)))
    return cls


def _member_of(cls: Any, value: Any) -> object:
    try:
        return cls._value2member_map_[value]  # As the call begins, which takes far longer.
    except (KeyError, TypeError):
        return cls(value)
