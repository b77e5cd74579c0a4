"""A program that uses the installed wheel, and checks what it holds and loads."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import baton

# cpp-httplib needs these.
BROTLI = ("brotlicommon", "brotlidec", "brotlienc")
BUNDLED = ("caf", "capnp", "cpp", "crypto", "fmt", "kj", "ssl", *BROTLI)
# Python loads the system's own copy of these for its own modules.
OPENSSL = ("crypto", "ssl")
# Gloo and what it needs, in a build that has found it.
WITH_GLOO = ("gloo", "hiredis", "ibverbs", "nl")


def has_gloo():
    try:
        baton.Group("", 0, 1, backend="gloo").leave()
    except baton.UnsupportedError:
        return False
    return True


def check_contents():
    wheel = distribution("baton-actors")
    required = [re.match(r"\w+", requirement)[0] for requirement in wheel.requires]
    assert required == ["cloudpickle", "numpy"]

    files = {str(file) for file in wheel.files}
    assert {"baton/py.typed", "baton/_core.pyi"} <= files
    libraries = [Path(file).name for file in files if ".libs/" in file]
    bundled = {*BUNDLED, *(WITH_GLOO if has_gloo() else ())}
    assert {re.match("lib([a-z]+)", name)[1] for name in libraries} == bundled

    notices = " ".join(Path(file).name for file in files if "/licenses/" in file)
    compiled_in = ("cli11", "dlpack", "expected", "hwy", "json", "nanobind", "robin-map")
    for name in (*bundled - {"crypto", "kj", *BROTLI}, "brotli", *compiled_in):
        assert name in notices, f"the wheel has no notice for {name}"


def check_docstrings():
    defined = [name for name in baton.__all__ if callable(getattr(baton, name))]
    bare = [name for name in defined if not getattr(baton, name).__doc__]
    assert not bare, f"these have no docstring: {bare}"


def check_command():
    held = baton.empty(1024, "uint8")
    command = [Path(sys.prefix, "bin/baton"), "top", "--json", "--timeout=30", f"-p{os.getpid()}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as top:
        try:
            [holding] = json.loads(top.stdout.readline())["holdings"]
            assert holding["bytes"] == held.nbytes
            assert not libraries_from_elsewhere(top.pid)
        finally:
            top.kill()


def libraries_from_elsewhere(process="self"):
    maps = Path(f"/proc/{process}/maps").read_text()
    names = "|".join(name for name in BUNDLED + WITH_GLOO if name not in OPENSSL)
    mapped = re.findall(rf"/.*/lib(?:{names}).*", maps)
    assert mapped
    return {path for path in mapped if not Path(path).is_relative_to(Path(sys.prefix).resolve())}


if __name__ == "__main__":
    assert Path(baton.__file__).is_relative_to(sys.prefix)
    check_contents()
    check_docstrings()
    check_command()
    assert not libraries_from_elsewhere()
