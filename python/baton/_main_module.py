"""The parent's main module in a spawned process, which runs it only once it needs a name of it."""

import importlib.machinery
import importlib.util
import os
import sys
import threading
import types
from typing import Any

# What `multiprocessing` calls it too, so that the two agree on where a class comes from.
ALIAS = "__mp_main__"

is_loading = False


def describe() -> list[str] | None:
    """The module's name, which a script lacks, and its file. None in an interactive session."""
    main = sys.modules["__main__"]
    sys.modules.setdefault(ALIAS, main)  # For the classes of what children send back.
    spec, path = vars(main).get("__spec__"), vars(main).get("__file__")
    if spec is not None and spec.name != "__main__":
        return [spec.name, path or ""]
    return ["", os.path.abspath(path)] if path and os.path.isfile(path) else None


def install(name: str, path: str) -> None:
    """Makes `__main__` the module that `describe` described."""
    module = types.ModuleType(ALIAS)
    module.__file__ = path
    if name:
        module.__spec__ = importlib.machinery.ModuleSpec(name, None, origin=path)
        module.__package__ = name.rpartition(".")[0]
    lock = threading.RLock()

    def load(attribute: str) -> Any:
        global is_loading
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        with lock:
            if vars(module).pop("__getattr__", None):
                is_loading = True
                try:
                    exec(_code_of(name, path), vars(module))
                finally:
                    is_loading = False
        return getattr(module, attribute)

    vars(module)["__getattr__"] = load
    sys.modules["__main__"] = sys.modules[ALIAS] = module


def _code_of(name: str, path: str) -> Any:
    spec = importlib.util.find_spec(name) if name else None
    if spec is not None:
        return spec.loader.get_code(name)  # type: ignore[union-attr]
    with open(path, "rb") as source:
        return compile(source.read(), path, "exec", dont_inherit=True)
