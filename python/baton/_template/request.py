"""What a copy is to have of its own: its environment and its placement."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from baton import _core
from baton._template.observer import Observer

_PARENT = b"BATON_PARENT"
_GPUS = b"CUDA_VISIBLE_DEVICES"

# Read only once the copy runs. CUDA reads the first as it starts, which rules out any fork.
_READ_LATER = {_GPUS, _PARENT, b"BATON_MATH_THREADS"}

# What native code is known to read as it loads, where `Observer` cannot see it.
_READ_AT_LOAD = re.compile(
    rb"(LD|LC|GLIBC|MALLOC|OPENSSL|G?OMP|KMP|MKL|OPENBLAS|GOTO|BLIS|NPY|(PY)?TORCH|ATEN|C10|ONEDNN"
    rb"|DNNL|CUDA|NCCL|XLA|JAX|TF|FLAGS|GLOG|BATON)_|PYTHON|(LANG|TZ|HOME|PATH)$"
)

# With one of these, OpenMP notes as it loads which cores its threads are to be bound to.
_BINDS_THREADS = {b"OMP_PROC_BIND", b"OMP_PLACES", b"GOMP_CPU_AFFINITY", b"KMP_AFFINITY"}


class Request(NamedTuple):
    """The template itself was started as the first one says."""

    cores: list[int]
    numa_node: int | None
    environment: dict[bytes, bytes]

    @staticmethod
    def parse(data: bytes) -> Request:
        cores, node, *entries = data.split(b"\0")[:-1]
        environment = dict(entry.partition(b"=")[::2] for entry in entries)
        return Request([*map(int, cores.split())], int(node) if node else None, environment)

    def _differences(self, first: Request) -> set[bytes]:
        return {name for name, _ in self.environment.items() ^ first.environment.items()}

    def obstacle(self, first: Request, observer: Observer) -> str | None:
        """Why the import might have gone otherwise in a fresh process, if it might."""
        for name in sorted(self._differences(first) - {_PARENT}):
            is_native = _READ_AT_LOAD.match(name) and name not in _READ_LATER
            # Where it sees no GPU, CUDA leaves no trace of a start that it will not try again.
            may_have_failed = name == _GPUS and first.environment.get(name) == b""
            if is_native or may_have_failed or observer.has_used(name):
                return f"its import may depend on {os.fsdecode(name)}, which is not as in the first"
        is_bound = observer.has_used_cores or _BINDS_THREADS & os.environb.keys()
        if is_bound and self.cores != first.cores:
            return "its import depends on its cores, which are not those of the first"
        if self.numa_node is None and first.numa_node is not None:
            return "it has no NUMA node, and the first had one"
        return None

    def apply(self, first: Request, link: int) -> None:
        """In the copy, while it has one thread. `link` is its socket to the parent."""
        for name in self._differences(first):
            if name in self.environment:
                os.environb[name] = self.environment[name]
            else:
                os.environb.pop(name, None)
        # It begins with the number that the socket has in the parent.
        os.environb[_PARENT] = b"%d %s" % (link, self.environment[_PARENT].partition(b" ")[2])
        if (self.cores, self.numa_node) != (first.cores, first.numa_node):
            _core.place_this_thread(self.cores if self.cores != first.cores else [], self.numa_node)
