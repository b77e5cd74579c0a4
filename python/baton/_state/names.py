"""Matches a model's names with a version's, whichever of the two was compiled or wrapped."""

import functools
from collections.abc import Iterable
from typing import Any

# Where `torch.compile` keeps its module, and where `DistributedDataParallel` does.
_COMPILED, _PARALLEL = "_orig_mod", "module"


def _by_bare_name(names: Iterable[str], are_modules: bool) -> dict[str, list[str]]:
    """Those that differ only in wrappers, from the outermost to the innermost."""
    groups: dict[str, list[tuple[int, int, str]]] = {}
    for name in names:
        parts = name.split(".") if name else []
        last = [] if are_modules else parts[-1:]
        path = parts[: len(parts) - len(last)]
        bare = ".".join([part for part in path if part not in (_COMPILED, _PARALLEL)] + last)
        groups.setdefault(bare, []).append((path.count(_PARALLEL), len(path), name))
    return {bare: [name for *_, name in sorted(group)] for bare, group in groups.items()}


@functools.lru_cache(maxsize=8)
def match(own: tuple[str, ...], offered: tuple[str, ...]) -> dict[str, str]:
    """The version's name for each of the model's that has one. Nothing may change the result."""
    pairs: dict[str, str] = {}
    theirs = _by_bare_name(offered, are_modules=False)
    for bare, names in _by_bare_name(own, are_modules=False).items():
        others = theirs.get(bare, [])
        if len(names) == len(others) and not _are_ambiguous(names):
            pairs.update(zip(names, others, strict=True))
            continue
        # A child of the model's own is called "module", so here that word counts.
        exact = {_uncompiled(name): name for name in others}
        pairs.update({n: exact[_uncompiled(n)] for n in names if _uncompiled(n) in exact})
    return pairs


def _are_ambiguous(names: list[str]) -> bool:
    return len({name.split(".").count(_PARALLEL) for name in names}) != len(names)


def _uncompiled(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != _COMPILED)


def match_metadata(own: dict[str, Any], offered: dict[str, Any]) -> dict[str, Any]:
    """A `state_dict`'s `_metadata`, under the names of the model's own modules."""
    pairs = _match_modules(tuple(own), tuple(offered))
    # PyTorch leaves that key in a state that it has assigned, and obeys it in the next load.
    return {
        name: {k: v for k, v in offered[other].items() if k != "assign_to_params_buffers"}
        for name, other in pairs.items()
    }


@functools.lru_cache(maxsize=8)
def _match_modules(own: tuple[str, ...], offered: tuple[str, ...]) -> dict[str, str]:
    theirs = _by_bare_name(offered, are_modules=True)
    return {
        name: other
        for bare, names in _by_bare_name(own, are_modules=True).items()
        for name, other in zip(
            _without_compiled(names), _without_compiled(theirs.get(bare, [])), strict=False
        )
    }


def _without_compiled(modules: list[str]) -> list[str]:
    """From the innermost, and without what `torch.compile` has put around one."""
    wrappers = {name.rpartition(".")[0] for name in modules if name.endswith(_COMPILED)}
    return [name for name in reversed(modules) if name not in wrappers]
