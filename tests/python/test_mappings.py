"""Replay and batching take any mapping, and give back the same kind."""

import collections
import importlib.util
import sys
import types
from collections.abc import Mapping

import numpy as np
import pytest
from support import PATIENCE, scaled

import baton
from baton._arrays import mappings

HERE = baton.SpawnOptions(own_process=False)


class Named(dict):
    def __init__(self, name, **entries):
        super().__init__(**entries)
        self.name = name


class Dotted(dict):
    def __init__(self, *args):
        super().__init__(*args)
        self.__dict__ = self

    def __reduce__(self):
        return Dotted, (dict(self),)


class Fixed(Mapping):
    def __init__(self, entries):
        self._entries = dict(entries)

    def __getitem__(self, key):
        return self._entries[key]

    def __iter__(self):
        return iter(self._entries)

    def __len__(self):
        return len(self._entries)


class FixedByName(Fixed):
    def __init__(self, **entries):
        super().__init__(entries)


def of_library(module, make):
    """Importing these takes seconds."""

    def made(entries):
        if not scaled(False, True):
            pytest.skip("only with BATON_SOAK=1")
        return make(pytest.importorskip(module), entries)

    return made


KINDS = {
    "OrderedDict": collections.OrderedDict,
    "defaultdict": lambda entries: collections.defaultdict(list, entries),
    "UserDict": collections.UserDict,
    "MappingProxyType": types.MappingProxyType,
    "own constructor": lambda entries: Named("train", **entries),
    "attributes as keys": Dotted,
    "immutable": Fixed,
    "immutable, of keywords": lambda entries: FixedByName(**entries),
    # Its own pickle sorts its keys.
    "FrozenDict": of_library(
        "flax.core", lambda flax, entries: flax.freeze(dict(sorted(entries.items())))
    ),
    "BatchEncoding": of_library("transformers", lambda hf, entries: hf.BatchEncoding(entries)),
    "ModelOutput": of_library(
        "transformers.modeling_outputs", lambda hf, entries: hf.CausalLMOutput(**entries)
    ),
}


class Echo(baton.Actor):
    def __init__(self, other=None):
        self.other = other

    @baton.batched(max_size=2, max_delay=None)
    def echo(self, batch):
        self.batch = batch
        return batch

    @baton.batched(max_size=2, max_delay=None)
    def pass_on(self, batch):
        return self.other.plain.ask(batch)

    @baton.batched(max_size=2, max_delay=None, pad=True)
    def padded(self, batch):
        self.batch = batch
        return batch

    def plain(self, value):
        return value

    def seen(self):
        return self.batch


def record(make, number):
    return make({"loss": np.full(2, number), "logits": np.full((1, 3), -number)})


def assert_like(found, expected):
    assert type(found) is type(expected)
    assert list(found) == list(expected)
    np.testing.assert_equal(dict(found), dict(expected))
    for name in ("name", "default_factory", "loss"):
        np.testing.assert_equal(getattr(found, name, None), getattr(expected, name, None))


def stacked(make):
    rows = [record(dict, number) for number in (1, 2)]
    return make({key: np.stack([row[key] for row in rows]) for key in rows[0]})


def ask_each(method, *requests):
    return [future.get(PATIENCE) for future in [method.ask(each) for each in requests]]


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_a_sample_is_the_kind_of_mapping_that_was_inserted(make):
    replay = baton.replay(4, sampling="fifo")
    for number in (1, 2):
        replay.insert({"inner": record(make, number)})
    replay.insert_batch({"inner": stacked(make)})
    for _ in range(2):
        assert_like(replay.sample(2).records["inner"], stacked(make))


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_a_batch_and_its_rows_are_the_kind_of_mapping_that_was_sent(make):
    model = baton.spawn(Echo, options=HERE)
    requests = [record(make, number) for number in (1, 2)]
    for reply, request in zip(ask_each(model.echo, *requests), requests, strict=True):
        assert_like(reply, request)
    assert_like(model.seen.ask().get(PATIENCE), stacked(make))


def test_mappings_come_from_futures_and_go_through_other_processes():
    other = baton.spawn(Echo)
    model = baton.spawn(Echo, other, options=HERE)
    requests = [collections.OrderedDict(x=np.full(5000, number)) for number in (1, 2)]
    replies = ask_each(model.pass_on, requests[0], other.plain.ask(requests[1]))
    for reply, request in zip(replies, requests, strict=True):
        assert_like(reply, request)


def test_the_arrays_of_a_mapping_are_copied_no_more_often_than_a_dicts():
    model = baton.spawn(Echo, options=HERE)

    def copied(make):
        before = baton.stats()["bytes_copied"]
        ask_each(model.echo, *[make(x=np.zeros(1 << 16))] * 2)
        return baton.stats()["bytes_copied"] - before

    assert copied(collections.OrderedDict) == copied(dict)


def test_a_request_that_cannot_be_unpickled_fails_alone():
    class Broken(dict):
        def __reduce__(self):
            return int, ("no number",)

    model = baton.spawn(Echo, options=HERE)
    with pytest.raises(baton.TypeMismatchError, match="no number"):
        model.echo.ask(Broken()).get(PATIENCE)
    assert ask_each(model.echo, 1, 2) == [1, 2]


def test_an_ordinary_message_keeps_all_that_a_pickle_does():
    sent = collections.defaultdict(lambda: 7, x=Named(["not", "plain"], y=1))
    arrived = baton.spawn(Echo, options=HERE).plain.ask(sent).get(PATIENCE)
    assert (arrived["new"], arrived["x"].name) == (7, ["not", "plain"])


@pytest.mark.parametrize(
    ("mapping", "label"),
    [
        (collections.OrderedDict(), "#mapping:collections:OrderedDict"),
        (collections.defaultdict(int), '#mapping:collections:defaultdict {"default":"int"}'),
        (types.MappingProxyType({}), "#mapping:types:MappingProxyType"),
        (Named("a"), f'#mapping:{__name__}:Named {{"attributes":{{"name":"a"}}}}'),
    ],
)
def test_labels_are_as_files_have_stored_them(mapping, label):
    assert mappings.take_apart(mapping)[0] == label
    assert type(mappings.build(label, {})) is type(mapping)


@pytest.mark.parametrize("path", ["gone:Batch", "builtins:list", "builtins:len", "planted:Batch"])
def test_a_label_of_no_loaded_mapping_gives_a_dict_and_runs_nothing(path, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Batch(dict): pass")
    monkeypatch.syspath_prepend(tmp_path)
    built = mappings.build(mappings.PREFIX + path, {"x": 1})
    assert (type(built), built) == (dict, {"x": 1})
    assert "planted" not in sys.modules


def test_a_damaged_label_is_refused():
    with pytest.raises(baton.MalformedError, match="no label of a mapping"):
        mappings.build("#mapping:collections:OrderedDict {", {})


@pytest.fixture
def tensordict():
    return pytest.importorskip("tensordict")


def steps(tensordict, length, start=0):
    import torch

    obs = torch.arange(start, start + 6.0 * length).reshape(length, 2, 3)
    agents = tensordict.TensorDict({"obs": obs, "empty": {}}, [length, 2])
    entries = {"agents": agents, "reward": obs[:, 0, :1].bfloat16()}
    return tensordict.TensorDict(entries, [length], device="cpu", names=["time"])


def assert_same(found, expected):
    assert (type(found), found.device) == (type(expected), expected.device)
    assert found.batch_size == expected.batch_size
    assert found["agents"].batch_size == expected["agents"].batch_size
    assert (found == expected).all()


def test_a_replay_gives_a_tensordict_a_dimension_and_insert_batch_takes_one(tensordict):
    whole, by_step = baton.replay(2, sampling="fifo"), baton.replay(4, sampling="fifo")
    both = [steps(tensordict, 4), steps(tensordict, 4, 9)]
    for each in both:
        whole.insert(each)
    sample = whole.sample(2).records
    assert_same(sample, tensordict.stack(both).contiguous())
    assert sample.names == [None, "time"]

    by_step.insert_batch(both[0][:3])
    by_step.insert(both[0][3].clone().memmap_())
    sample = by_step.sample(4).records
    assert_same(sample, both[0])
    assert sample.names == [None]


def test_a_batch_gives_a_tensordict_a_dimension_and_a_row_takes_it(tensordict):
    model = baton.spawn(Echo, options=HERE)
    requests = [steps(tensordict, 4, start).set("task", "reach") for start in (0, 9)]
    for reply, request in zip(ask_each(model.echo, *requests), requests, strict=True):
        assert_same(reply.exclude("task"), request.exclude("task"))
        assert (reply.names, reply[0]["task"]) == (["time"], "reach")
    assert model.seen.ask().get(PATIENCE).batch_size == (2, 4)


def test_tensordicts_of_varying_length_are_padded_whole(tensordict):
    model = baton.spawn(Echo, options=HERE)
    requests = [steps(tensordict, length) for length in (2, 4)]
    for reply, request in zip(ask_each(model.padded, *requests), requests, strict=True):
        assert_same(reply, request)
    values, lengths = model.seen.ask().get(PATIENCE)
    assert (values.batch_size, lengths.tolist()) == ((2, 4), [2, 4])


def test_a_tensorclass_comes_back_as_itself(tensordict):
    import torch

    class Step(tensordict.TensorClass):
        obs: torch.Tensor
        hint: torch.Tensor | None = None

    replay = baton.replay(1)
    replay.insert(Step(obs=torch.ones(3), batch_size=[]))
    sample = replay.sample(2).records
    assert (type(sample), sample.batch_size, sample.hint) == (Step, (2,), None)
    assert sample.obs.tolist() == [[1, 1, 1]] * 2


@pytest.mark.skipif(
    not (scaled(False, True) and importlib.util.find_spec("torchrl")),
    reason="only with TorchRL and BATON_SOAK=1",
)
def test_a_torchrl_rollout_comes_out_fit_for_a_loss():
    import torch
    from torchrl.envs import GymEnv
    from torchrl.modules import QValueActor
    from torchrl.objectives import DQNLoss, SoftUpdate

    torch.manual_seed(0)
    env = GymEnv("CartPole-v1")
    env.set_seed(0)
    actor = QValueActor(torch.nn.Linear(4, 2), in_keys=["observation"], spec=env.action_spec)
    with torch.no_grad():
        rollout = env.rollout(20, actor, break_when_any_done=False)
    loss = DQNLoss(actor, action_space=env.action_spec)
    SoftUpdate(loss, eps=0.9)

    def learn():  # TorchRL keeps the errors of its optional imports, and so this test's own frame.
        replay = baton.replay(20, sampling="fifo")
        replay.insert_batch(rollout)
        found = loss(replay.sample(20).records)["loss"]
        found.backward()
        return found.item()

    assert learn() == loss(rollout)["loss"].item()
