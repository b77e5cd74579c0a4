"""What a script defines under `if __name__ == "__main__":`, and a child so lacks."""

import ast
import functools
from collections.abc import Iterator


@functools.lru_cache(maxsize=1)
def guarded_names(path: str) -> frozenset[str]:
    """Of the classes and functions there. Empty if the file cannot be read."""
    try:
        with open(path, "rb") as source:
            tree = ast.parse(source.read())
    except (OSError, SyntaxError, ValueError):
        return frozenset()
    guards = (node for node in ast.walk(tree) if isinstance(node, ast.If) and _is_guard(node.test))
    return frozenset(name for guard in guards for each in guard.body for name in _defined(each))


def _is_guard(test: ast.expr) -> bool:
    return any(
        isinstance(node, ast.Compare)
        and ast.unparse(node) in ("__name__ == '__main__'", "'__main__' == __name__")
        for node in ast.walk(test)
    )


def _defined(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
        yield node.name
        return
    for child in ast.iter_child_nodes(node):
        yield from _defined(child)
