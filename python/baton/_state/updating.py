"""Leaves a version in a PyTorch model."""

import collections
import logging
import re
import weakref
from typing import Any

from baton import _core
from baton._arrays.libraries import derives_from, library
from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._state import names, rollback, ties
from baton._state.building import Builder, array_name_of
from baton._state.flattening import flatten

_EXTRA_STATE = "_extra_state"
_MOST_LISTED = 5

# The models that have taken a version's own GPU memory, which has no copy on write.
_sharing_gpu = weakref.WeakSet[Any]()
# What was last logged of each model, so that a loop does not repeat it.
_logged = weakref.WeakKeyDictionary[Any, str]()


class MismatchError(InvalidArgumentError, RuntimeError):
    """A version does not fit a model. PyTorch raises a `RuntimeError`."""


def update(model: Any, version: _core.WeightsVersion, assign: bool, strict: bool) -> None:
    if not hasattr(model, "load_state_dict"):
        raise TypeMismatchError(
            f"expected a PyTorch model or what else has load_state_dict, not {type(model).__name__}"
            ": for another library's, use version.state()"
        )
    options = ({"assign": True} if assign else {}) | ({} if strict else {"strict": False})
    is_module = derives_from(type(model), "torch.nn", "Module")
    if is_module and not assign and _sharing_gpu and _uncompiled(model) in _sharing_gpu:
        raise InvalidArgumentError(
            "the model shares a version's GPU memory, which a copy would overwrite for every "
            "reader: go on with assign=True, or update a copy.deepcopy of it"
        )
    own = model.state_dict()
    if 0 < len(own) == version.count and version.has_all(dict(own)):
        return
    if is_module:
        _Update(model, own, version).run(options)
    else:
        model.load_state_dict(Builder(version).state(flat_as_torch=True), **options)


def _uncompiled(model: Any) -> Any:
    return getattr(model, "_orig_mod", model)


def _without_obsolete(model: Any, unexpected: list[str]) -> list[str]:
    """A model of Transformers has patterns for what only its old checkpoints hold."""
    for module in model.modules() if unexpected else ():
        for pattern in getattr(module, "_keys_to_ignore_on_load_unexpected", None) or ():
            unexpected = [name for name in unexpected if not re.search(pattern, name)]
    return unexpected


def _listed(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more


class _Update:
    """One version, matched with one model."""

    def __init__(self, model: Any, own: Any, version: _core.WeightsVersion) -> None:
        self._model, self._own, self._version = model, own, version
        self._torch = library("pytorch").torch
        self._builder = Builder(version)
        self._extra = {
            name
            for name, value in own.items()
            if not isinstance(value, self._torch.Tensor) or name.endswith(_EXTRA_STATE)
        }
        unopened = {_EXTRA_STATE, *(name.rpartition(".")[2] for name in self._extra)}
        self._nodes = self._builder.entries(unopened)
        self._groups = ties.groups_in(own)
        self._pairs = dict(names.match(tuple(own), tuple(self._nodes)))
        for group in self._groups:  # A Hugging Face checkpoint has only one name of each.
            if found := [self._pairs[name] for name in group if name in self._pairs]:
                self._pairs |= {name: found[0] for name in group if name not in self._pairs}
        taken = set(self._pairs.values())
        self._missing = [name for name in own if name not in self._pairs]
        self._unexpected = _without_obsolete(model, [n for n in self._nodes if n not in taken])

    def run(self, options: dict[str, bool]) -> None:
        strict = "strict" not in options
        unmatched = self._describe_unmatched()
        if not strict and not self._pairs:
            raise self._mismatch(f"they have no name in common: {unmatched}")
        # With names left over on both sides, a hook of the model's may yet pair them.
        is_settled = not unmatched or not (
            strict or (self._missing and self._unexpected and rollback.may_adapt(self._model))
        )
        # `update` has compared the two already, if each name is that of its own array.
        is_compared = self._builder.is_flat() and self._own.keys() == self._nodes.keys()
        if is_compared or not (is_settled and self._is_loaded()):
            self._load(options, unmatched if strict else "")
        if not strict and unmatched and _logged.get(self._model) != unmatched:
            _logged[self._model] = unmatched
            logging.getLogger("baton").warning(
                "version %d fits the %s only in part: %s",
                *(self._version.number, type(self._model).__name__, unmatched),
            )

    def _load(self, options: dict[str, bool], unmatched: str) -> None:
        state = self._state()
        faults = "; ".join(filter(None, [unmatched, self._describe_shapes(state)]))
        if faults and not rollback.may_adapt(self._model):
            raise self._mismatch(faults)
        if "assign" in options:
            ties.tie_as(self._model, self._groups, state)
        else:
            self._refuse_meta()
            ties.check(self._groups, state)
        if faults:
            try:
                with rollback.undone_on_failure(self._model, self._own):
                    self._model.load_state_dict(state, **options)
            except (RuntimeError, KeyError) as error:
                raise self._mismatch(faults) from error
        else:
            self._model.load_state_dict(state, **options)
        if "assign" in options and any(t.is_cuda for t in self._builder.arrays(True).values()):
            _sharing_gpu.add(_uncompiled(self._model))

    def _refuse_meta(self) -> None:
        """PyTorch's copy to such a tensor does nothing."""
        own = self._own
        if meta := [n for n in self._pairs if n not in self._extra and own[n].is_meta]:
            raise self._mismatch(
                f"the meta device has no memory to copy to, and has {_listed([*map(repr, meta)])}: "
                "pass assign=True, or call to_empty first"
            )

    def _is_loaded(self) -> bool:
        tensors: dict[str, Any] = {}
        for name, offered in self._pairs.items():
            node, value = self._nodes[offered], self._own[name]
            if name in self._extra:
                if not self._is_same_extra_state(offered, value, node):
                    return False
            elif (array_name := array_name_of(node)) is None:
                return False
            else:
                tensors[array_name] = value
        return self._version.has_all(tensors)

    def _is_same_extra_state(self, name: str, value: Any, node: Any) -> bool:
        try:
            mine, theirs = flatten({name: value}), flatten({name: self._builder.part(node)})
        except (TypeMismatchError, InvalidArgumentError):
            return False
        return mine.structure == theirs.structure and self._version.has_all(mine.arrays)

    def _state(self) -> Any:
        """Under the model's own names. What it has no name for is there too, for its hooks."""
        tensors = self._builder.arrays(True)
        state: Any = collections.OrderedDict()
        for name, offered in ({name: name for name in self._unexpected} | self._pairs).items():
            node = self._nodes[offered]
            array_name = None if name in self._extra else array_name_of(node)
            state[name] = self._builder.part(node) if array_name is None else tensors[array_name]
        if (metadata := self._builder.torch_metadata()) is not None:
            state._metadata = names.match_metadata(getattr(self._own, "_metadata", {}), metadata)
        return state

    def _describe_unmatched(self) -> str:
        if not self._missing and not self._unexpected:
            return ""
        sides = ("the version lacks", self._missing), ("the model lacks", self._unexpected)
        return "; ".join(f"{side} {_listed([*map(repr, left)])}" for side, left in sides if left)

    def _describe_shapes(self, state: dict[str, Any]) -> str:
        faults = []
        plain, is_lazy = self._torch.Tensor, self._torch.nn.parameter.is_lazy
        for name in self._pairs:
            own = self._own[name]
            if name in self._extra or (type(own) is not plain and is_lazy(own)):
                continue
            shape = getattr(state[name], "shape", None)
            if shape != own.shape and (own.ndim, shape) != (0, (1,)):  # PyTorch takes that one.
                found = f"a {type(state[name]).__name__}" if shape is None else tuple(shape)
                faults.append(f"{name!r} is {tuple(own.shape)} but {found} in the version")
        return _listed(faults)

    def _mismatch(self, cause: str) -> MismatchError:
        return MismatchError(
            f"version {self._version.number} does not fit the {type(self._model).__name__}, which "
            f"is unchanged: {cause}"
        )
