"""PyTorch's modes around a `yield` or an `await` in an actor."""

import asyncio
import contextlib
import decimal

import pytest
from support import PATIENCE

import baton

torch = pytest.importorskip("torch")

ITEMS = 200  # Several steps, and more than a generator runs ahead.
MODES = {
    "none": contextlib.nullcontext,
    "no_grad": torch.no_grad,
    "inference": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu", torch.float16),
    "device": lambda: torch.device("meta"),
    "decimal": lambda: decimal.localcontext(decimal.Context(prec=3)),
}
WEIGHT = torch.ones(1, 1, requires_grad=True)


def observe():
    product = WEIGHT @ WEIGHT
    device, digits = torch.empty(1).device.type, decimal.getcontext().prec
    return product.requires_grad, product.is_inference(), str(product.dtype), device, digits


def expected(mode):
    with MODES[mode]():
        return observe()


class Model(baton.Actor):
    def generate(self, mode):
        with MODES[mode]():
            for _ in range(ITEMS):
                yield observe()

    async def generate_async(self, mode):
        with MODES[mode]():
            for _ in range(ITEMS):
                yield observe()

    async def wait(self, mode):
        seen = set()
        with MODES[mode]():
            for _ in range(10):
                await asyncio.sleep(0.001)
                seen.add(observe())
        return seen

    def observe(self):
        return observe()


@pytest.mark.parametrize("slots", [1, 8])
@pytest.mark.parametrize("method", ["generate", "generate_async"])
def test_a_generators_modes_hold_for_it_alone(method, slots):
    model = baton.spawn(Model, options=baton.SpawnOptions(own_process=False, max_concurrency=slots))
    streams = {mode: getattr(model, method).stream(mode) for mode in MODES}
    for _ in range(ITEMS // 2):
        assert {mode: next(each) for mode, each in streams.items()} == {
            mode: expected(mode) for mode in MODES
        }
        assert model.observe.ask().get(PATIENCE) == expected("none")
    assert set(streams.pop("inference")) == {expected("inference")}
    streams.clear()
    for _ in range(20):
        assert model.observe.ask().get(PATIENCE) == expected("none")
        assert set(getattr(model, method).stream("none")) == {expected("none")}


def test_the_modes_of_interleaved_methods_hold_for_each_alone():
    model = baton.spawn(Model, options=baton.SpawnOptions(own_process=False, max_concurrency=8))
    asked = {mode: model.wait.ask(mode) for mode in MODES}
    for mode, seen in asked.items():
        assert seen.get(PATIENCE) == {expected(mode)}
    assert model.wait.ask("none").get(PATIENCE) == {expected("none")}
