"""Puts a model back as it was, after a load that only PyTorch's attempt could judge."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from baton._arrays.libraries import is_tensor, library


def may_adapt(model: Any) -> bool:
    """Whether it has code of its own for loading, which may take other names or shapes."""
    stock = library("pytorch").torch.nn.Module
    return type(model).load_state_dict is not stock.load_state_dict or any(
        type(module)._load_from_state_dict is not stock._load_from_state_dict
        or module._load_state_dict_pre_hooks
        or module._load_state_dict_post_hooks
        for module in model.modules()
    )


def _copy_of(value: Any) -> Any:
    if not is_tensor(value):
        return copy.deepcopy(value)
    return value if value.is_meta else value.detach().to("cpu", copy=True)


@contextlib.contextmanager
def undone_on_failure(model: Any, own: Any) -> Iterator[None]:
    """`own` is the model's `state_dict`, of which this keeps a copy on the host meanwhile."""
    is_lazy = library("pytorch").torch.nn.parameter.is_lazy
    tables = [(t, dict(t)) for m in model.modules() for t in (m._parameters, m._buffers)]
    saved = copy.copy(own)
    for name, value in own.items():
        if is_lazy(value):
            del saved[name]
        else:
            saved[name] = _copy_of(value)
    try:
        yield
    except BaseException:
        for table, entries in tables:  # Assigning has replaced these.
            table.update(entries)
        model.load_state_dict(saved, strict=False)
        raise
