"""Sphinx's settings for `./dev docs`."""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from sphinx.domains.c import CDomain
from sphinx.domains.cpp import CPPDomain
from sphinx.util import logging

# As they are before the theme is loaded. Macros are in the domain of C.
SPHINX_GET_OBJECTS = {domain: domain.get_objects for domain in (CDomain, CPPDomain)}

root = Path(__file__).resolve().parents[2]

# The docstrings are read from the package, with a mock for its extension, which never starts.
sys.path.insert(0, str(root / "python"))
sys.modules["baton._core"] = mock.MagicMock(
    __version__="", is_started=lambda: False, Slot=type("Slot", (), {"__module__": "baton._core"})
)
# A native method is described by its declaration.
sys.modules["baton._native"] = mock.MagicMock(native=lambda body: lambda declaration: declaration)

project = html_title = "Baton"
extensions = [
    "breathe",
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_immaterial",
]

myst_enable_extensions = ["alert"]
myst_heading_anchors = 6

breathe_projects = {"baton": root / "build/site/xml"}
breathe_default_project = "baton"
breathe_default_members = ("members", "undoc-members")
breathe_show_include = False
cpp_strip_namespaces_from_signatures = ["baton"]

autodoc_mock_imports = ["stable_baselines3"]  # It would need PyTorch.
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseException, OSError, int, tuple",
    "show-inheritance": True,
}
suppress_warnings = ["ref.param"]  # The theme looks for an entry for each `TypeVar`.
default_role = "py:obj"  # A name in backticks links to its entry, if it has one.
python_use_unqualified_type_names = True

object_description_options = [
    (".*", {"include_fields_in_toc": False}),
    (".*[pP]aram(eter)?", {"include_in_toc": False}),
]

# The theme brings its own Mermaid, so a page fetches nothing from elsewhere.
html_theme = "sphinx_immaterial"
html_theme_options = {
    "font": False,
    "features": ["content.code.copy", "navigation.sections", "navigation.footer", "toc.follow"],
    "palette": [
        {"media": "(prefers-color-scheme: light)", "scheme": "default"},
        {"media": "(prefers-color-scheme: dark)", "scheme": "slate"},
    ],
}
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False
html_use_index = html_domain_indices = False


def hide_private_constructor(_app: Any, kind: str, _name: str, value: Any, *_: Any) -> Any:
    """A constructor that takes nothing by name is not public."""
    if kind == "class" and inspect.isfunction(value.__init__):
        parameters = inspect.signature(value.__init__).parameters.values()
        if all(parameter.kind is parameter.POSITIONAL_ONLY for parameter in parameters):
            return "", None
    return None


def hide_private_bases(_app: Any, _name: str, _class: Any, _options: Any, bases: list[Any]) -> None:
    public = sys.modules["baton"].__all__
    bases[:] = [
        base for base in bases if "._" not in base.__module__ or base.__name__ in public
    ] or [object]


def skip_tuple_field(_app: Any, _kind: str, _name: str, value: Any, *_: Any) -> bool | None:
    """Its docstring is only its number, and the constructor shows it."""
    return str(value.__doc__).startswith("Alias for field number") or None


def highlight_examples(app: Any, page: Any) -> None:
    """An indented block in a header's comment names no language."""
    if app.env.docname.endswith(".hpp"):
        for block in page.findall(lambda node: node.tagname == "literal_block"):
            block["language"] = "cpp"


def cpp_names(domain: Any) -> Iterator[tuple[Any, ...]]:
    for name, shown, kind, page, anchor, priority in SPHINX_GET_OBJECTS[type(domain)](domain):
        if not kind.endswith("Param"):
            # A name of several words ranks above the pages that merely have each word.
            yield name, shown, kind, page, anchor, 0 if "_" in name else priority


def search_cpp_names(_app: Any) -> None:
    """The theme replaces `get_objects` with one that leaves Breathe's names out of the search."""
    for domain in SPHINX_GET_OBJECTS:
        domain.get_objects = cpp_names


def check_python_names(_app: Any, environment: Any) -> None:
    entries = environment.get_domain("py").objects
    for package in ("baton", "baton.envs", "baton.multiprocessing"):
        for name in sys.modules[package].__all__:
            if f"{package}.{name}" not in entries:
                logging.getLogger(__name__).warning("the reference lacks %s.%s", package, name)


def setup(app: Any) -> None:
    app.connect("builder-inited", search_cpp_names)
    app.connect("env-check-consistency", check_python_names)
    app.connect("doctree-read", highlight_examples)
    app.connect("autodoc-skip-member", skip_tuple_field)
    app.connect("autodoc-process-signature", hide_private_constructor)
    app.connect("autodoc-process-bases", hide_private_bases)
