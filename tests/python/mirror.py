"""An actor in a second process that says what has arrived, and the fixtures that keep one."""

import dataclasses
import gc
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from support import PATIENCE, eventually, scaled

import baton

# So many elements are more than arrives on the heap, whatever their type.
LARGE = 1 << 16

SEEDED = settings(
    max_examples=scaled(100, 5000),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def describe(value):
    """All that makes `value` what it is, as text that no fault in sending could make agree."""
    kind = f"{type(value).__module__}.{type(value).__qualname__}"
    torch = sys.modules.get("torch")
    if isinstance(value, np.ndarray):
        return f"{kind}({describe_ndarray(value)})"
    if torch and isinstance(value, torch.Tensor):
        return f"{kind}({describe_tensor(torch, value)}, {describe(vars(value))})"
    if isinstance(value, dict):
        return f"{kind}({describe(list(value.items()))})"
    if isinstance(value, list | tuple):
        return f"{kind}({', '.join(map(describe, value))})"
    if isinstance(value, set | frozenset):
        return f"{kind}({sorted(map(describe, value))})"
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return f"{kind}({describe(fields | getattr(value, '__dict__', {}))})"
    return f"{kind}({value!a})"


def describe_ndarray(array):
    plain = np.ndarray.view(array, np.ndarray)
    elements = describe(plain.tolist()) if plain.dtype.hasobject else plain.tobytes().hex()
    state = {k: v for k, v in getattr(array, "__dict__", {}).items() if k != "_sharedmask"}
    dtype = (plain.dtype, plain.dtype.str, plain.dtype.metadata)
    return f"{dtype}, {array.shape}, {array.flags.writeable}, {elements}, {describe(state)}"


def describe_tensor(torch, tensor):
    flags = (tensor.dtype, tensor.layout, tensor.device, tensor.requires_grad)
    flags += (tensor.is_conj(), tensor.is_neg())
    plain = tensor.detach()
    if plain.is_nested:
        return f"{flags}, {describe(plain.unbind())}"
    if plain.is_meta:
        return f"{flags}, {plain.shape}"
    if plain.is_sparse:
        parts = (plain._indices(), plain._values(), plain.is_coalesced())
        return f"{flags}, {plain.shape}, {describe(parts)}"
    if plain.layout is not torch.strided:
        return f"{flags}, {describe(plain.to_dense())}"
    if plain.is_quantized:
        return f"{flags}, {describe(plain.dequantize())}"
    raw = torch.empty(0, dtype=torch.uint8, device=plain.device).set_(
        plain.untyped_storage(),
        plain.storage_offset() * plain.element_size(),
        (*plain.shape, plain.element_size()),
        (*(step * plain.element_size() for step in plain.stride()), 1),
    )
    return f"{flags}, {plain.shape}, {raw.tolist()}"


class Mirror(baton.Actor):
    kept = None

    def echo(self, value):
        return value

    def describe(self, value):
        return describe(value)

    def are_one(self, first, second):
        return first is second

    def keep(self, value):
        self.kept = value

    def evaluate(self, expression):
        """With `x` for what is kept."""
        return eval(expression, {**sys.modules, "x": self.kept, "np": np})

    def execute(self, statement):
        exec(statement, {**sys.modules, "x": self.kept, "np": np})


class Blocking:
    """A ref whose methods wait for their reply."""

    def __init__(self, ref):
        self.ref = ref

    def __getattr__(self, method):
        ask = getattr(self.ref, method).ask
        return lambda *arguments: ask(*arguments).get(4 * PATIENCE)  # It may import PyTorch.

    def assert_arrives_exactly(self, value):
        expected = describe(value)
        assert self.describe(value) == expected
        assert describe(self.echo(value)) == expected
        assert describe(value) == expected

    def bytes_held(self):
        self.keep(None)
        held = baton.stats()["live_bytes"], self.evaluate("baton.stats()['live_bytes']")
        if any(held):
            gc.collect()
            self.execute("gc.collect()")
        return held


def copied():
    return baton.stats()["bytes_copied"]


@pytest.fixture(scope="module")
def mirror():
    """One process for a whole file, since it may have to import PyTorch."""
    yield Blocking(baton.spawn(Mirror))
    baton.shutdown()


@pytest.fixture(autouse=True)
def nothing_leaks(request, mirror):
    """In place of the usual fixture, which would end the mirror after each test."""
    yield
    if getattr(request.node, "has_passed", False):
        eventually(lambda: mirror.bytes_held() == (0, 0), lambda: f"{mirror.bytes_held()} are held")
