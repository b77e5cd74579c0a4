"""The arrays of any other library, which pass through DLPack."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from baton import _core
from baton._arrays.libraries import DTYPE_NAMES, HOST
from baton._errors import RefusedError, UnsupportedError

_HOST_DEVICE, _CUDA_DEVICE = 1, 2
_DEFAULT_STREAM = 1

# For each class: whether its library's `from_dlpack` gives that class, and not a base of it.
_arrives_as_itself: dict[type, bool] = {}


def _importer(module: str) -> Callable[[Any], Any] | None:
    importer: Callable[[Any], Any] | None = getattr(sys.modules.get(module), "from_dlpack", None)
    return importer


def _module_of(array: Any) -> str | None:
    """The module whose `from_dlpack` makes such arrays."""
    candidates = [type(array).__module__, type(array).__module__.partition(".")[0]]
    if hasattr(array, "__array_namespace__"):
        candidates.insert(0, array.__array_namespace__().__name__)
    return next((module for module in candidates if _importer(module)), None)


def capsule_of(array: Any) -> object:
    """A capsule, whose elements on a GPU are ready for work on the default stream."""
    kind = int(array.__dlpack_device__()[0])
    if kind not in (_HOST_DEVICE, _CUDA_DEVICE):
        return None
    stream = _DEFAULT_STREAM if kind == _CUDA_DEVICE else None
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # It is older than DLPack 1.
        return array.__dlpack__(stream=stream)


def export(array: Any) -> tuple[str, object] | None:
    """The library and a capsule, or None if `array` would not arrive as what it is that way."""
    module = _module_of(array)
    importer = _importer(module or "")
    if module is None or importer is None:
        return None
    try:
        capsule = capsule_of(array)
    except BufferError:  # Which is how a library says that DLPack cannot express the array.
        return None
    if capsule is None or not _core.can_read_capsule(capsule):
        return None
    cls = type(array)
    if cls not in _arrives_as_itself:
        # Not `array` itself: PaddlePaddle leaks memory that it imports twice at once.
        kind, index = array.__dlpack_device__()
        device = index if int(kind) == _CUDA_DEVICE else HOST
        sample = _core.empty_view(DTYPE_NAMES.index("float32"), (0,), device, 0, None)
        _arrives_as_itself[cls] = type(importer(sample)) is cls
    return (module, capsule) if _arrives_as_itself[cls] else None


def require(module: str, may_import: bool) -> None:
    """Imports the library of an array that has arrived."""
    if module not in sys.modules:
        if not may_import:
            raise RefusedError(f"the message has an array of {module!r}: import that first")
        import_module(module)


def make(view: _core.View, module: str, may_import: bool) -> object:
    require(module, may_import)
    importer = _importer(module)
    if importer is None:
        raise UnsupportedError(f"the message has an array of {module!r}, which has no from_dlpack")
    return importer(view)
