"""Writes the site's pages into build/site/pages, from the manual and from Doxygen's XML.

Each page has the path that its source has in the repository, so one link serves both. A link to a
public header or a Python package leads to its reference, and one to other source to a listing.
"""

import re
import shutil
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

HERE = Path(__file__).parent
PAGES = Path("build/site/pages")
XML = Path("build/site/xml")

# What users call although it is declared in `detail`, under the header that gives it to them.
EXPOSED = {
    "message.hpp": ["concept baton::Message", "function baton::detail::wire_name"],
    "pipeline.hpp": [
        f"class baton::detail::pipeline::{name}" for name in ("Producing", "Flowing", "Complete")
    ],
    "result.hpp": ["class baton::detail::ResultBase"],
    "sparse.hpp": ["struct baton::SparseTensor"],
    "tensor.hpp": ["class baton::detail::CopyableTensor", "class baton::detail::TensorBase"],
}


def write(path: Path | str, text: str) -> None:
    page = PAGES / path
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(text)


def declarations() -> dict[Path, list[str]]:
    """The kind and name of what each header declares outside `detail` and classes, in its order."""
    found = defaultdict(list)
    for file in XML.glob("*.xml"):
        for compound in ElementTree.parse(file).iterfind("compounddef"):
            scope = compound.findtext("compoundname", "")
            entries = {compound: scope}
            if compound.get("kind") in ("namespace", "file"):
                prefix = f"{scope}::" if compound.get("kind") == "namespace" else ""
                entries = {m: prefix + m.findtext("name", "") for m in compound.iter("memberdef")}
            for entry, name in entries.items():
                place = entry.find("location[@line]")
                if place is None or re.search(r"::(detail|[A-Z]\w*)::", name.partition("<")[0]):
                    continue
                if entry.get("kind") == "function":
                    name += entry.findtext("argsstring", "")  # It may be overloaded.
                line = int(place.attrib["line"])
                found[Path(place.attrib["file"])].append((line, f"{entry.get('kind')} {name}"))
    return {header: [entry for _, entry in sorted(entries)] for header, entries in found.items()}


def write_cpp_reference() -> None:
    declared = declarations()
    names = {}
    for header in Path().glob("*/include/baton/**/*.hpp"):
        if "detail" in header.parts:
            continue
        name = "/".join(header.parts[3:])
        names[name] = header
        preamble = header.read_text().partition("\nnamespace")[0]
        comment = "\n".join(re.findall(r"^(?://(?!/) ?(.*)|)$", preamble, re.M))
        comment = re.sub(r"(?<!`)<baton/\S+\.hpp>", r"`\g<0>`", comment)
        entries = [*declared.get(header, []), *EXPOSED.get(name, [])]
        body = "".join(".. doxygen{}:: {}\n".format(*entry.split(" ", 1)) for entry in entries)
        body = f"```{{eval-rst}}\n{body}```\n" if body else ""
        write(f"{header}.md", f"# baton/{name}\n\n{comment}\n\n{body}")
    index = "".join(f"{names[name]}\n" for name in sorted(names))
    write("cpp.md", f"# C++ API\n\n```{{toctree}}\n:titlesonly:\n\n{index}```\n")


def write_listing(source: Path) -> None:
    files = [source] if source.is_file() else sorted(filter(Path.is_file, source.iterdir()))
    text = f"---\norphan: true\nnosearch: true\n---\n# {source}\n"
    for file in files:
        language = {".py": "python", ".cpp": "cpp", ".hpp": "cpp"}.get(file.suffix, "text")
        text += f"\n## {file.name}\n" if file != source else ""
        text += f"\n`````{language}\n{file.read_text()}`````\n"
    write(f"{source}.md", text)


def write_manual_page(page: Path) -> None:
    text = page.read_text()
    for link in re.findall(r"\]\((?!\w+:)([^)#]+)", text):
        target = (page.parent / link).resolve().relative_to(Path.cwd())
        if target.suffix in (".svg", ".png"):
            (PAGES / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(target, PAGES / target)
        elif target.suffix != ".md" and target.exists():
            if not (PAGES / f"{target}.md").exists():
                write_listing(target)
            text = text.replace(f"]({link})", f"](/{target}.md)")

    text = re.sub(r"(\]\((\.\./)?)README\.md", r"\1index.md", text)
    text = text.replace("```mermaid", "```{md-mermaid}")
    text = re.sub(r"^( *> )\*\*(Note|Tip|Warning):\*\* ", r"\1[!\2]\n\1", text, flags=re.M)
    if page.name == "reference.md":
        public = re.findall(r'^    "(\w+)",$', Path("python/baton/__init__.py").read_text(), re.M)
        text = re.sub(rf"(?<!\[)`({'|'.join(public)})`", r"{py:obj}`~baton.\1`", text)
    if page.name == "README.md":
        write("index.md", text + (HERE / "navigation.md").read_text())
    else:
        write(page, text)


if __name__ == "__main__":
    write_cpp_reference()
    write("python/baton/__init__.py.md", (HERE / "baton.md").read_text())
    write("python/baton/multiprocessing/__init__.py.md", (HERE / "multiprocessing.md").read_text())
    write("python/baton/envs/__init__.py.md", (HERE / "envs.md").read_text())
    for manual_page in (Path("README.md"), Path("CHANGELOG.md"), *Path("docs").glob("*.md")):
        write_manual_page(manual_page)
