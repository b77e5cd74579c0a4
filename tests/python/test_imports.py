"""No module of the package leads back to itself by its imports, wherever in it they stand."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2] / "python"
NATIVE = "baton._core"
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("baton/**/*.py")
}


def imports_in(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                yield from (each.name for each in names)
            case ast.ImportFrom(module, names, level):
                assert level == 0, "the package's imports are absolute"
                for each in names:
                    submodule = f"{module}.{each.name}"
                    yield submodule if submodule in SOURCES or submodule == NATIVE else module
            case ast.Call(ast.Name("library"), [ast.Constant(name)]):
                yield f"baton._arrays.{name}"
            case ast.Call(
                ast.Name("import_module") | ast.Attribute(_, "import_module"), [ast.Constant(name)]
            ):
                yield name


def test_no_imports_form_a_circle():
    imports = {module: set(imports_in(path.read_text())) for module, path in SOURCES.items()}
    assert NATIVE in imports["baton._refs"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))
