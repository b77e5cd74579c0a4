"""Weights as programs have them: nested state, its checkpoints, and models that differ in name."""

import collections
import dataclasses
import enum
import itertools
import json
import math
import random
import struct
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import PATIENCE, finish, scaled, start_program

import baton

SAMPLES = Path(__file__).parent / "samples"


class Moments(NamedTuple):
    count: int
    mean: object


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: float


class Phase(enum.Enum):
    WARM = "warm"


def describe(value):
    """Equal for two states that have the same kinds, order and bits."""
    if hasattr(value, "items"):
        inside = [(describe(key), describe(item)) for key, item in value.items()]
        return type(value), inside, getattr(value, "_metadata", None)
    if isinstance(value, list | tuple | collections.deque):
        return type(value), [describe(item) for item in value]
    if hasattr(value, "__dlpack__"):
        return type(value), value.dtype, tuple(value.shape), value.tolist()
    return type(value), repr(value)


def published(state):
    publisher, reader = baton.weights()
    publisher.publish(state)
    return reader


ROUTES = ["published", "saved", "published, saved and published"]


@pytest.fixture(params=scaled(ROUTES[-1:], ROUTES))
def carry(request, tmp_path):
    """Gives the version that a state becomes."""

    def run(state):
        if request.param == "published":
            return published(state).latest()
        if request.param == "saved":
            baton.save_weights(tmp_path / "w", state)
            return baton.load_weights(tmp_path / "w")
        baton.save_weights(tmp_path / "w", published(state).latest())
        return published(baton.load_weights(tmp_path / "w")).latest()

    return run


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def read_file(path):
    data = Path(path).read_bytes()
    end = 8 + struct.unpack("<Q", data[:8])[0]
    return json.loads(data[8:end]), data[end:]


def write_file(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def with_metadata(path, **entries):
    """A checkpoint of the array "w", whose metadata another program has written."""
    baton.save_weights(path, {"w": np.ones(2)})
    header, data = read_file(path)
    header["__metadata__"] |= {"baton.format": "2"} | {f"baton.{k}": v for k, v in entries.items()}
    write_file(path, header, data)
    return path


def sample_state():
    """What samples/weights_format_2.safetensors holds."""
    w = np.arange(6, dtype=np.float32).reshape(2, 3)
    return {
        "model": collections.OrderedDict(head=w, embed=w),
        "model.head": np.array([7, 8, 9])[::-1],
        "a/b": {0: np.array(True), "0": np.zeros((0, 2)), (1, None): -0.0},
        "numbers": [None, True, 1, 1.0, 1 << 130, math.inf, -math.inf, math.nan, 2j, range(3)],
        "texts": ("é\0\udcff", b"\xff", "inf", ["float", "inf"]),
        "scalars": [np.float64(0.1), np.float32(math.nan), np.int8(-1), np.bool_(True)],
        "empty": [{}, [], (), set()],
        "kinds": [collections.Counter({3: 2}), frozenset([1]), collections.deque([1], 4)],
    }


@pytest.mark.parametrize("carry", ROUTES, indirect=True)
def test_nested_state_comes_back_with_its_kinds_order_and_bits(carry):
    state = sample_state() | {
        "own": [Moments(1, np.ones(2)), Settings(0.5), Phase.WARM],
        "random": [random.Random(1).getstate(), np.random.RandomState(1).get_state()],
        "generator": np.random.default_rng(1).bit_generator.state,
    }
    version = carry(state)
    assert describe(version.state()) == describe(version.state_dict()) == describe(state)
    assert version.state()["kinds"][2].maxlen == 4
    assert version.metadata == {}
    assert list(version.arrays()) == [
        *("a/b.0", "a/b.0#2", "model.embed", "model.head", "model.head#2"),
        *("own.0.mean", "random.1.1"),
    ]
    assert np.shares_memory(*version.state()["model"].values())


@pytest.mark.parametrize(
    "state", [{"steps": 5}, (Moments(0, None),), [(np.ones(1),)], {2: np.ones(1), 1: np.ones(1)}]
)
def test_a_state_need_have_no_array_and_be_no_dict_of_names(carry, state):
    assert describe(carry(state).state()) == describe(state)


def test_a_state_is_saved_without_a_copy_and_with_its_number(tmp_path):
    before = baton.stats()["bytes_copied"]
    state = {"layer": {"w": np.arange(1 << 16)[::2]}}
    baton.save_weights(tmp_path / "w", state, metadata={"a": "b"}, number=9)
    assert baton.stats()["bytes_copied"] == before
    saved = baton.load_weights(tmp_path / "w")
    assert (saved.number, saved.metadata) == (9, {"a": "b"})
    baton.save_weights(tmp_path / "w", saved, metadata={"c": "d"}, number=10)
    saved = baton.load_weights(tmp_path / "w")
    assert (saved.number, saved.metadata) == (10, {"c": "d"})
    assert describe(saved.state()) == describe(state)


def test_what_cannot_be_held_is_named_and_leaves_the_file(tmp_path):
    baton.save_weights(tmp_path / "w", {"steps": 1})
    cycle = []
    cycle.append(cycle)
    for error, words, state in [
        (TypeError, r"state\['a'\]\[0\] is a function", {"a": [describe]}),
        (TypeError, r"dense arrays .* state\['a'\]\[1\]", {"a": {1: np.array(["text"])}}),
        (ValueError, "holds itself", {"a": cycle}),
    ]:
        with pytest.raises(error, match=words):
            baton.save_weights(tmp_path / "w", state)
    with pytest.raises(ValueError, match="Baton's own"):
        baton.save_weights(tmp_path / "w", {"steps": 2}, metadata={"baton.structure": "1"})
    assert baton.load_weights(tmp_path / "w").state() == {"steps": 1}


def test_the_stored_sample_of_each_format_opens():
    first = baton.load_weights(SAMPLES / "weights_format_1.safetensors")
    assert (first.number, first.metadata) == (7, {"note": "é"})
    w = np.arange(6, dtype=np.float32).reshape(2, 3)
    expected = {"embed.weight": w, "head.weight": w, "steps": np.array(3)}
    assert describe(first.state()) == describe(expected)

    second = baton.load_weights(SAMPLES / "weights_format_2.safetensors")
    assert (second.number, second.metadata) == (7, {"note": "é"})
    assert describe(second.state()) == describe(sample_state())
    assert np.shares_memory(*second.state()["model"].values())


def test_a_later_format_and_a_damaged_structure_are_refused(tmp_path):
    with pytest.raises(baton.UnsupportedError, match='format "3"'):
        baton.load_weights(with_metadata(tmp_path / "w", format="3"))
    for words, structure in [
        ("JSONDecodeError", "["),
        ("too deeply", '["list",' * 100_000),
        ("no kind of node", '["eval","1"]'),
        ("no array 'x'", '["list",["numpy","x"]]'),
        ("no place for the array 'w'", '["list"]'),
        ("no dtype of numbers", '["list",["numpy.scalar","O","0000000000000000"]]'),
    ]:
        version = baton.load_weights(with_metadata(tmp_path / "w", structure=structure))
        with pytest.raises(baton.MalformedError, match=words):
            version.state()
        assert version.arrays()["w"].tolist() == [1, 1]


def test_a_file_has_no_module_imported_and_no_constructor_called(tmp_path, monkeypatch, caplog):
    @dataclasses.dataclass
    class Watched:
        rate: float

        def __post_init__(self):
            raise AssertionError

    monkeypatch.setattr(sys.modules[__name__], "Watched", Watched, raising=False)
    (tmp_path / "planted.py").write_text("raise AssertionError")
    monkeypatch.syspath_prepend(tmp_path)
    structure = [
        "list",
        ["namedtuple", ["w"], [["numpy", "w"]], "planted:Pair"],
        ["dataclass", ["a"], [1], "planted:Data"],
        ["enum", "builtins:list", "ab"],
        ["mapping", ["a"], [1], "#mapping:planted:Map", {}],
        ["dataclass", ["rate"], [2], f"{__name__}:Watched"],
    ]
    path = with_metadata(tmp_path / "w", structure=json.dumps(structure))
    pair, *plain, watched = baton.load_weights(path).state()
    assert (pair.w.tolist(), plain) == ([1, 1], [{"a": 1}, "ab", {"a": 1}])
    assert (type(watched), watched.rate) == (Watched, 2)
    assert "'planted:Pair', which this process has not imported" in caplog.text


def test_a_tie_that_another_tool_has_undone_stays_undone(tmp_path):
    w = np.zeros((1 << 20) + 1, np.uint8)
    baton.save_weights(tmp_path / "w", {"a": w, "b": w, "c": w, "equal": w.copy()})
    header, data = read_file(tmp_path / "w")
    data = bytearray(data)
    data[header["c"]["data_offsets"][1] - 1] = 1
    write_file(tmp_path / "w", header, data)
    arrays = baton.load_weights(tmp_path / "w").arrays()
    assert [name for name in arrays if np.shares_memory(arrays[name], arrays["a"])] == ["a", "b"]
    assert arrays["c"][-1] == 1


def test_a_worker_gets_the_classes_of_the_main_module(tmp_path):
    source = f"""
        import collections, baton, numpy as np
        Pair = collections.namedtuple("Pair", "w steps")

        class Worker(baton.Actor):
            def read(self, reader):
                state = reader.latest().state()
                return type(state) is Pair, state.steps

        if __name__ == "__main__":
            publisher, reader = baton.weights()
            publisher.publish(Pair(np.ones(1), 3))
            print(baton.spawn(Worker).read.ask(reader).get({PATIENCE}))
    """
    assert finish(start_program(tmp_path, source)) == (0, "(True, 3)\n", "")


class Training:
    def __init__(self, torch, fused):
        nn = torch.nn
        self.torch = torch
        self.model = nn.Sequential(
            *(nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.Flatten(), nn.Dropout()),
            nn.Linear(16, 1024),
        ).to(memory_format=torch.channels_last)
        self.optimizer = torch.optim.Adam(self.model.parameters(), fused=fused)
        self.scheduler = torch.optim.lr_scheduler.MultiStepLR(self.optimizer, [1, 3])
        self.scaler = torch.amp.GradScaler("cpu", growth_interval=3)

    def step(self):
        self.optimizer.zero_grad()
        self.scaler.scale(self.model(self.torch.randn(4, 3, 3, 3)).square().mean()).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.scheduler.step()

    def parts(self):
        return {name: getattr(self, name) for name in ("model", "optimizer", "scheduler", "scaler")}

    def state(self):
        state = {name: part.state_dict() for name, part in self.parts().items()}
        return state | {"rng": self.torch.get_rng_state()}


@pytest.mark.parametrize(
    ("carry", "steps", "fused"),
    [("saved", 0, False), ("saved", 2, True), ("published", 2, False)],
    indirect=["carry"],
)
def test_resumed_training_equals_uninterrupted_and_leaves_the_version(torch, carry, steps, fused):
    first, second = Training(torch, fused), Training(torch, fused)
    for _ in range(steps):
        first.step()
    version, saved = carry(first.state()), describe(first.state())
    for _ in range(3):
        first.step()
    expected = describe(first.state())

    state, other = version.state_dict(), version.state_dict()
    for name, part in second.parts().items():
        part.load_state_dict(state[name])
    torch.set_rng_state(state["rng"])
    for _ in range(3):
        second.step()
    assert describe(second.state()) == expected
    assert describe(other) == describe(version.state_dict()) == saved


def test_an_optimizer_is_published_and_updated_as_a_model_is(torch):
    first, second = Training(torch, False), Training(torch, False)
    first.step()
    published(first.optimizer).update(second.optimizer)
    assert describe(second.optimizer.state_dict()) == describe(first.optimizer.state_dict())


def test_a_flat_mapping_keeps_its_kind_and_state_dict_gives_tensors(torch, carry):
    model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.BatchNorm1d(1))
    assert describe(carry(model).state_dict()) == describe(model.state_dict())
    model[0]._version = 9
    assert describe(carry(model).state_dict()) == describe(model.state_dict())
    assert describe(carry({"m": model}).state()) == describe({"m": model.state_dict()})
    tensors = {"a": torch.ones(1), "b": torch.ones(1)}
    for kind in (dict, collections.OrderedDict):
        for state in (tensors, tensors | {"a": np.ones(1, "f4")}):
            assert describe(carry(kind(state)).state()) == describe(kind(state))
            assert describe(carry(kind(state)).state_dict()) == describe(kind(tensors))
    values = [torch.bfloat16, torch.device("cuda:1"), torch.Size([2])]
    assert describe(carry(values).state()) == describe(values)


def test_a_tensordict_keeps_its_batch_size_and_updates_its_module(torch, carry):
    tensordict = pytest.importorskip("tensordict")
    state = tensordict.TensorDict({"a": torch.rand(2, 3), "b": {"c": torch.rand(2)}}, [2])
    state.names = ["member"]
    got = carry(state).state()
    assert (describe(got), got.batch_size, got.names) == (describe(state), (2,), ["member"])
    state = tensordict.TensorDict({"a": torch.rand(2), "task": "pong"}, [2])
    assert carry(state).state()["task"] == "pong"
    learner, model = network(torch), network(torch)
    carry(tensordict.TensorDict.from_module(learner)).load_into(model)
    assert bits(model) == bits(learner)


def network(torch, last=3, norm=False):
    nn = torch.nn
    return nn.Sequential(
        nn.Linear(2, 2), nn.BatchNorm1d(2) if norm else nn.ReLU(), nn.Linear(2, last)
    )


def bits(model):
    return [describe(value) for value in model.state_dict().values()]


def test_extra_state_is_loaded_once_and_so_is_a_modules_version(torch, carry):
    class Counting(torch.nn.Linear):
        def __init__(self, extra, version):
            super().__init__(2, 2)
            self.extra, self._version, self.seen = extra, version, []

        def get_extra_state(self):
            return self.extra

        def set_extra_state(self, extra):
            self.extra = extra

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            self.seen.append(metadata["version"])
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    extra = {"steps": 3, "scale": torch.ones(2), "mode": None}
    version, model = carry(torch.nn.Sequential(Counting(extra, 7))), Counting({}, 8)
    compiled = torch.nn.Sequential(torch.compile(model, backend="eager"))
    for _ in range(2):
        version.load_into(compiled)
    assert (describe(model.extra), model.seen) == (describe(extra), [7])
    model.extra["steps"] += 1
    version.load_into(compiled)
    assert model.extra["steps"] == 3


WRAPPERS = {
    "plain": lambda torch, model: model,
    "compiled": lambda torch, model: torch.compile(model, backend="eager"),
    "partly compiled": lambda torch, model: torch.nn.Sequential(
        *(torch.compile(layer, backend="eager") for layer in model)
    ),
    # It has the names of DistributedDataParallel, and needs no process group.
    "parallel": lambda torch, model: torch.compile(torch.nn.DataParallel(model), backend="eager"),
}


def test_either_side_may_be_compiled_or_parallel(torch):
    for ours, theirs in itertools.product(WRAPPERS, repeat=2):
        learner, model = network(torch, norm=True), network(torch, norm=True)
        published(WRAPPERS[theirs](torch, learner)).update(WRAPPERS[ours](torch, model))
        assert bits(model) == bits(learner), (ours, theirs)


def test_a_child_that_is_called_module_is_not_taken_for_a_wrapper(torch):
    learner, model = (torch.nn.Linear(2, 2) for _ in "ab")
    learner.module, model.module = (torch.nn.Linear(2, 2) for _ in "ab")
    published(torch.nn.DataParallel(learner)).update(model)
    assert bits(model) == bits(learner)


def tied(torch):
    model = torch.nn.Sequential(torch.nn.Embedding(256, 64), torch.nn.Linear(64, 256))
    model[1].weight = model[0].weight
    return model


@pytest.mark.parametrize("assign", [False, True])
def test_a_compiled_model_is_compiled_once_and_stays_tied(torch, assign):
    graphs = []
    torch.compiler.reset()
    model, (publisher, reader) = tied(torch), baton.weights()
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    tokens = torch.arange(3)
    compiled(tokens)
    for learner in (tied(torch), tied(torch)):
        publisher.publish(learner)
        reader.update(compiled, assign=assign)
        assert torch.equal(compiled(tokens), learner(tokens))
        assert model[1].weight is model[0].weight and model[0].weight.requires_grad
    assert len(graphs) == 1


def test_tied_weights_stay_tied_through_a_file_that_other_tools_read(torch, tmp_path):
    learner = tied(torch)
    baton.save_weights(tmp_path / "w", learner)
    before = baton.stats()["live_bytes"]
    version = baton.load_weights(tmp_path / "w")
    assert baton.stats()["live_bytes"] - before < 2 * learner[0].weight.nbytes
    state = version.state_dict()
    assert state["0.weight"].data_ptr() == state["1.weight"].data_ptr()
    with torch.device("meta"):
        empty = tied(torch)
    version.load_into(empty, assign=True)
    assert empty[1].weight is empty[0].weight and bits(empty) == bits(learner)

    model = tied(torch)
    model.load_state_dict(pytest.importorskip("safetensors.torch").load_file(tmp_path / "w"))
    assert bits(model) == bits(learner)


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("left_out", ["0.weight", "1.weight"])
def test_one_name_of_a_tie_is_enough(torch, left_out, assign):
    learner, model = tied(torch), tied(torch)
    state = {name: value for name, value in learner.state_dict().items() if name != left_out}
    published(state).update(model, assign=assign)
    assert model[1].weight is model[0].weight and bits(model) == bits(learner)


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("norm", [False, True])
def test_a_version_that_does_not_fit_leaves_the_model_as_it_was(torch, norm, assign):
    model, state = network(torch, norm=norm), network(torch, norm=norm).state_dict()
    before, parameters = bits(model), list(model.parameters())
    for words, strict, wrong in [
        ("model lacks 'more'", True, state | {"more": torch.ones(1)}),
        ("version lacks '2.bias'", True, {k: v for k, v in state.items() if k != "2.bias"}),
        (r"'2.bias' is \(3,\) but \(4,\)", True, network(torch, 4, norm)),
        (r"'2.bias' is \(3,\) but \(4,\)", False, network(torch, 4, norm)),
        ("but a int", True, state | {"2.bias": 1}),
        ("no name in common", False, {"net": state}),
    ]:
        with pytest.raises(RuntimeError, match=words) as raised:
            published(wrong).update(model, assign=assign, strict=strict)
        assert isinstance(raised.value, baton.InvalidArgumentError)
        assert bits(model) == before
        assert list(map(id, model.parameters())) == list(map(id, parameters))


def test_what_a_model_of_transformers_calls_obsolete_is_skipped(torch):
    learner, model = network(torch), network(torch)
    model._keys_to_ignore_on_load_unexpected = [r"\.mask", "bias"]
    published(learner.state_dict() | {"0.mask": torch.ones(1)}).update(model)
    assert bits(model) == bits(learner)


def test_a_lazy_module_takes_its_shapes_from_the_version(torch):
    learner, model = torch.nn.Linear(2, 3), torch.nn.LazyLinear(3)
    published(learner).update(model)
    assert bits(model) == bits(learner)


def test_a_models_hook_may_rename_what_it_loads(torch):
    model = torch.nn.Linear(1, 1, bias=False)
    model.register_load_state_dict_pre_hook(
        lambda _, state, *rest: state.update(weight=state.pop("old"))
    )
    published({"old": torch.full((1, 1), 5.0)}).update(model)
    assert model.weight.item() == 5


def test_without_strict_the_rest_is_loaded_and_what_is_left_is_logged_once(torch, caplog):
    learner, model = network(torch), network(torch)
    state, bias = learner.state_dict(), model[2].bias.tolist()
    state["critic"] = state.pop("2.bias")
    reader = published(state)
    reader.update(model, strict=False)
    loss = model(torch.ones(2, requires_grad=True)).sum()
    reader.update(model, strict=False)
    loss.backward()  # It would raise had the model been loaded again.
    assert bits(model)[:3] == bits(learner)[:3] and model[2].bias.tolist() == bias
    assert caplog.text.count("the version lacks '2.bias'; the model lacks 'critic'") == 1


def test_jax_arrays_come_back_as_they_were(carry):
    jax = pytest.importorskip("jax")
    flat = {"b": jax.numpy.ones(2, "bfloat16"), "w": jax.numpy.arange(3)}
    assert describe(carry(flat).state()) == describe(flat)
    state = [jax.numpy.asarray(1.0), np.asarray(flat["b"]), jax.random.key(3, impl="rbg")]
    *arrays, key = carry(state).state()
    assert describe(arrays) == describe(state[:2]) and arrays[0].weak_type and key == state[2]


@pytest.mark.skipif(scaled(True, False), reason="Flax is slow, so only with BATON_SOAK=1")
def test_flax_and_optax_resume(carry):
    jax, flax, optax = map(pytest.importorskip, ("jax", "flax", "optax"))
    nnx = pytest.importorskip("flax.nnx")
    x = jax.numpy.ones((3, 2))
    params = flax.core.freeze(flax.linen.Dense(2).init(jax.random.key(0), x))
    rule = optax.chain(optax.clip(1), optax.inject_hyperparams(optax.adamw)(0.1))
    state = params, rule.update(params, rule.init(params), params)[1]
    got = carry(state).state()
    assert jax.tree.structure(got) == jax.tree.structure(state)
    assert describe(jax.tree.leaves(got)) == describe(jax.tree.leaves(state))

    def make(seed):
        rngs = nnx.Rngs(seed)
        model = nnx.Sequential(
            nnx.Linear(2, 8, rngs=rngs), nnx.BatchNorm(8, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)
        )
        return model, nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)

    def step(model, optimizer):
        optimizer.update(model, nnx.grad(lambda model: (model(x) ** 3).sum())(model))
        return model(x).tolist()

    first, second = make(0), make(1)
    step(*first)
    got = carry(nnx.state(first)).state()
    assert jax.tree.structure(got) == jax.tree.structure(nnx.state(first))
    nnx.update(second, got)
    assert step(*second) == step(*first)


def test_a_model_on_the_meta_device_is_refused_without_assign():
    torch = pytest.importorskip("torch")
    publisher, reader = baton.weights()
    publisher.publish(torch.nn.Linear(2, 2))
    with pytest.raises(baton.InvalidArgumentError, match=r"'weight'.*assign=True"):
        reader.update(torch.nn.Linear(2, 2, device="meta"))
