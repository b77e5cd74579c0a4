"""Which library an object belongs to, without importing any."""

import functools
import sys
from enum import IntEnum
from importlib import import_module
from typing import Any

# Baton's dtypes in the order of their numbers, under PyTorch's names for them, or else ml_dtypes'.
DTYPE_NAMES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"),
    *("complex64", "complex128", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"),
    *("float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn", "float4_e2m1fn_x2"),
)
# Baton and ml_dtypes give each of these a byte. A GPU's libraries pack them.
PADDED_NAMES = ("float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn")
HOST = -1


class Rights(IntEnum):
    """What the holders of a block may do with it."""

    FROZEN = 0
    UNIQUE = 1
    SHARED = 2


@functools.cache
def library(name: str) -> Any:
    """The module of this package for an array library, which may import that."""
    return import_module(f"baton._arrays.{name}")


def derives_from(cls: type, module: str, *names: str) -> bool:
    """Whether `cls` derives from a class of `module`, which it cannot unless that is imported."""
    loaded = sys.modules.get(module)
    for name in names:  # noqa: SIM110  # A generator would take twice as long.
        if issubclass(cls, getattr(loaded, name, ())):
            return True
    return False


def is_ndarray(value: object) -> bool:
    return derives_from(type(value), "numpy", "ndarray")


def is_tensor(value: object) -> bool:
    return derives_from(type(value), "torch", "Tensor")


def is_paddle(cls: type) -> bool:
    """Whether it is PaddlePaddle's tensor or parameter, and no class of the program's."""
    if "paddle" not in sys.modules or not derives_from(cls, "paddle", "Tensor"):
        return False
    return cls.__module__.partition(".")[0] == "paddle"
