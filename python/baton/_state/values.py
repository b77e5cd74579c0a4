"""The values of a state that hold no others, as nodes and back again."""

import base64
import math
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from baton._arrays.libraries import derives_from

Node = Any

_NUMBER_KINDS = "biufc"


def node_of(value: Any) -> Node:
    """`NotImplemented` if it is no such value."""
    cls = type(value)
    if value is None or cls in (bool, int, str):
        return value
    if cls is float:
        return value if math.isfinite(value) else ["float", repr(value)]
    if cls is complex:
        return ["complex", repr(value.real), repr(value.imag)]
    if cls is bytes:
        return ["bytes", base64.b64encode(value).decode()]
    if cls is range:
        return ["range", value.start, value.stop, value.step]
    if derives_from(cls, "numpy", "number", "bool_") and value.dtype.kind in _NUMBER_KINDS:
        return ["numpy.scalar", value.dtype.str, value.tobytes().hex()]
    torch = sys.modules.get("torch")
    if torch is not None and cls is torch.Size:
        return ["torch.Size", *value]
    if torch is not None and cls in (torch.dtype, torch.device):
        return [f"torch.{cls.__name__}", str(value).removeprefix("torch.")]
    return NotImplemented


def _numpy_scalar(name: str, digits: str) -> Any:
    numpy = import_module("numpy")
    if numpy.dtype(name).kind not in _NUMBER_KINDS:
        raise ValueError(f"{name!r} is no dtype of numbers")
    (scalar,) = numpy.frombuffer(bytes.fromhex(digits), name)
    return scalar


def _torch_dtype(name: str) -> Any:
    torch = import_module("torch")
    dtype = vars(torch).get(name)
    if not isinstance(dtype, torch.dtype):
        raise ValueError(f"PyTorch has no dtype {name!r}")
    return dtype


# By a node's kind, what makes the value from the node's other items.
MAKERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "complex": lambda real, imag: complex(float(real), float(imag)),
    "bytes": lambda text: base64.b64decode(text, validate=True),
    "range": range,
    "numpy.scalar": _numpy_scalar,
    "torch.Size": lambda *sizes: import_module("torch").Size(sizes),
    "torch.dtype": _torch_dtype,
    "torch.device": lambda name: import_module("torch").device(name),
}
