"""No public name changes unnoticed: surface.txt lists them, and surface_user.py uses them all.

To change the surface, use what is new in surface_user.py, and have surface.py print the list anew.
A line of the list that goes or changes needs an upgrade step in CHANGELOG.md.
"""

import ast
import functools
import inspect
import sys
from pathlib import Path

import pytest
import surface
import surface_user

import baton

pytest.importorskip("stable_baselines3")  # For `baton.envs.sb3`.

ITEMS = surface.items()
LISTED = Path(__file__).with_name("surface.txt").read_text().splitlines()


def test_the_list_has_all_that_is_public_and_nothing_else():
    assert {item.line for item in ITEMS.values()} == set(LISTED)
    strays = {name for name in vars(baton) if not name.startswith("_")} - {*baton.__all__}
    assert strays == {"envs", "multiprocessing"}


def test_all_that_is_public_has_a_docstring_and_types():
    def lacks_either(item):
        text = inspect.getdoc(item.documented) if item.documented else "It needs none."
        is_made_up = isinstance(item.documented, type) and "(" in (text or "").partition(" ")[0]
        return not text or is_made_up or any(p.annotation is p.empty for p in item.parameters)

    assert [name for name, item in ITEMS.items() if lacks_either(item)] == []


def record_calls(item, given, monkeypatch):
    """Has calls from outside the package add the names of their arguments, and "", to `given`."""
    member, function = vars(item.owner)[item.attribute], item.function
    signature = inspect.signature(function)

    @functools.wraps(function)
    def recording(*args, **kwargs):
        caller = sys._getframe().f_back  # There is none if the native code calls.
        if caller and not caller.f_code.co_filename.startswith(surface.PACKAGE):
            given.update(["", *signature.bind(*args, **kwargs).arguments])
        return function(*args, **kwargs)

    wrap = type(member) if isinstance(member, property | staticmethod) else lambda plain: plain
    monkeypatch.setattr(item.owner, item.attribute, wrap(recording))


def test_the_users_program_runs_and_leaves_nothing_unused(monkeypatch, tmp_path):
    wanted = {name: ["", *(each.name for each in item.parameters)] for name, item in ITEMS.items()}
    given = {(item.owner, item.attribute): set() for item in ITEMS.values() if item.owner}
    for place, item in {(item.owner, item.attribute): item for item in ITEMS.values()}.items():
        if item.owner:
            record_calls(item, given[place], monkeypatch)

    surface_user.main(tmp_path)

    nodes = list(ast.walk(ast.parse(inspect.getsource(surface_user))))
    named = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    named |= {node.name for node in nodes if isinstance(node, ast.alias)}
    unused = [name for name, item in ITEMS.items() if not item.owner and item.attribute]
    unused = [name for name in unused if ITEMS[name].attribute not in named]
    for name, item in ITEMS.items():
        if item.owner:
            missing = [
                each for each in wanted[name] if each not in given[item.owner, item.attribute]
            ]
            unused += [f"{name}({each})" for each in missing]
    assert not unused, unused
