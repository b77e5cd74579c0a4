"""Lists what the public C++ headers declare and the program in this folder does not use.

A header has to be included. A macro, type, constant or enumerator has to be named, and a field in a
file that names its struct. A function has to be named too, and the program's objects need as many
symbols of that class and name as it has overloads. One template that is instantiated twice can so
stand in for an overload that is not used.
"""

import argparse
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent

# Classes in `detail` whose public members users call.
EXPOSED = {"ResultBase", "TensorBase", "CopyableTensor", "Producing", "Flowing", "Complete"}

# As the Itanium ABI writes them. Any other is a conversion.
OPERATORS = {
    "<=>": "ss",
    "<<": "ls",
    "==": "eq",
    "[]": "ix",
    "->": "pt",
    "*": "de",
    "=": "aS",
    "++": "pp",
}

Scope = tuple[str, ...]


class Name(NamedTuple):
    kind: str
    scope: Scope
    name: str


def code_of(path: Path) -> str:
    """Its text without comments and literals."""
    return re.sub(r"""//.*|/\*.*?\*/|"(\\.|[^"\\\n])*"|\B'(\\.|[^'\\])'""", " ", path.read_text())


def collapse(pattern: str, replacement: str, text: str) -> str:
    count = 1
    while count:
        text, count = re.subn(pattern, replacement, text)
    return text


def statements(text: str) -> Iterator[tuple[str, str | None]]:
    """Each as what comes before its braces, and what is in them."""
    depth = start = 0
    head = ""
    for mark in re.finditer("[{};]", text):
        depth -= mark[0] == "}"
        if depth == 0:
            piece, start = text[start : mark.start()], mark.end()
            if mark[0] == "{":
                head = piece
            else:
                yield (piece, None) if mark[0] == ";" else (head, piece)
        depth += mark[0] == "{"


def is_public(name: Name) -> bool:
    if "detail" in name.scope:
        return name.scope[-1] in EXPOSED and name.name not in EXPOSED
    return name.scope[:1] == ("baton",)


def declarations(text: str, scope: Scope = (), access: str = "public") -> Iterator[Name]:
    """What `text` declares for all to use. Each pair of parentheses in it has become an @."""
    for statement, body in statements(text):
        access = [access, *re.findall(r"\b(public|protected|private):", statement)][-1]
        head = collapse(r"<[^<>]*>|\[\[[^\]]*\]\]|\b(public|protected|private):", " ", statement)
        head = re.sub(r"(\brequires|\bdecltype|\bstatic_assert|&&|\|\|)\s*@", " ", head)
        if access != "public":
            continue
        if found := re.search(r"\bnamespace ([\w:]+)", head):
            yield from declarations(body or "", (*scope, *found[1].split("::")))
        elif found := re.search(r"\b(enum class|class|struct)\s+(\w+)", head):
            if body is None:
                continue
            inner = (*scope, found[2])
            yield Name("type", scope, found[2])
            if found[1] == "enum class":
                yield from (Name("constant", inner, n) for n in re.findall(r"\b[a-z]\w*", body))
            else:
                yield from declarations(body, inner, "private" if found[1] == "class" else "public")
        elif found := re.search(r"\b(?:using|concept) (?:\w+::)*(\w+)", head):
            yield Name("type", scope, found[1])
        elif found := re.match(r"[^=@]*?(::|~)?\b(\w+)\s*@", head):
            is_friend = "friend " in head
            if not found[1] and not re.search("= delete" if is_friend else "= de", head):
                yield Name("function", scope[:-1] if is_friend else scope, found[2])
        elif found := re.search(r"\w\W+(\w+)\s*$", head.partition("=")[0]):
            yield Name("constant" if "constexpr" in head else "field", scope, found[1])


def public_names(header: Path) -> list[Name]:
    text = code_of(header)
    macros = re.findall(r"#define (BATON_(?!DETAIL)\w+)", text)
    text = re.sub(r"(?m)^#(.*\\\n)*.*", "", text)
    text = re.sub(
        r"\boperator(\W+?| \w+)\(", lambda m: f"operator_{OPERATORS.get(m[1], 'cv')}(", text
    )
    text = re.sub("BATON_MESSAGE(_NAMED)?@", "", collapse(r"\([^()]*\)", "@", text))
    names = list(filter(is_public, declarations(text)))
    return [Name("macro", (), macro) for macro in macros] + names


def is_named(name: Name, sources: list[str]) -> bool:
    owner = name.scope[-1] if name.scope and name.scope[-1] not in EXPOSED else ""
    if name.name.startswith("operator_"):
        return True
    if name.kind == "field":
        patterns = [rf"(\.|->){name.name}\b", rf"\b{owner}\b"]
    elif name.kind in ("constant", "type") and owner[:1].isupper():
        patterns = [rf"\b{owner}(<[^;]*>)?::{name.name}\b"]
    else:
        patterns = [rf"\b{name.name}\b"]
    return any(all(re.search(p, text) for p in patterns) for text in sources if name.name in text)


def overloads_used(function: Name, symbols: list[str]) -> int:
    word = f"{len(function.name)}{function.name}"
    if function.name.startswith("operator_"):
        word = function.name[-2:]
    elif function.name == function.scope[-1]:
        word = "C"
    parts = [f"{len(part)}{part}" for part in function.scope]
    prefix = "(?:I.*?E)??".join(parts)  # A class may be inside a template.
    pattern = re.compile(rf"_ZN([KRO]*){prefix}(?:I.*?E)??{word}[125]?(.*)")
    matches = (pattern.match(symbol) for symbol in symbols if parts[-1] in symbol)
    return len({match.groups() for match in matches if match})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nm", default="nm")
    parser.add_argument("--not-compiled", help="a header that this compiler refuses")
    parser.add_argument("objects", nargs="+", help="the program's, compiled with -O0")
    arguments = parser.parse_args()

    listing = subprocess.check_output([arguments.nm, "-P", *arguments.objects], text=True)
    symbols = re.findall(r"(?m)^_ZN[KRO]*5baton\S+", listing)
    paths = sorted(HERE.glob("*.?pp"))
    sources = [code_of(path) for path in paths]

    faults = [
        f"{path.name} uses what is not public"
        for path in paths
        if re.search(r"\bdetail\b|BATON_DETAIL|/src/", path.read_text())
    ]
    declared: Counter[Name] = Counter()
    not_compiled = []
    for header in sorted(HERE.parents[1].glob("*/include/baton/**/*.hpp")):
        spelling = header.as_posix().rpartition("/include/")[2]
        if "/detail/" not in spelling and not any(f"<{spelling}>" in text for text in sources):
            faults.append(f"<{spelling}> is not included")
        names = public_names(header)
        declared.update(names)
        if header.name == arguments.not_compiled:
            not_compiled = names

    for name, count in declared.items():
        described = f"the {name.kind} {'::'.join((*name.scope, name.name))}"
        if not is_named(name, sources):
            faults.append(f"{described} is not used")
        elif name.kind == "function" and name not in not_compiled:
            used = overloads_used(name, symbols)
            if used < count:
                faults.append(f"{described} is used in {used} of its {count} forms")

    print(*faults, f"{len(faults)} faults among {len(declared)} public names", sep="\n")
    return 1 if faults or not declared else 0


if __name__ == "__main__":
    sys.exit(main())
