"""Versions of weights, between Python processes and with C++."""

import asyncio
import contextlib
import copy
import os
import signal
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from support import PATIENCE, eventually

import baton
from baton._arguments import device_index


class Follower(baton.Actor):
    def __init__(self, reader):
        self.reader = reader

    def total(self, number):
        version = self.reader.wait_for(number, PATIENCE)
        total = sum(float(array.sum()) for array in version.arrays().values())
        return version.number, total, baton.stats()["bytes_copied"]

    def version(self):
        return self.reader.latest(PATIENCE)

    def publish(self, publisher, value):
        return publisher.publish({"w": np.full(4, value)})

    async def follow(self, started):
        numbers = [(await self.reader.latest_async()).number]
        started.send(None)
        with contextlib.suppress(baton.ClosedError):
            while True:
                numbers.append((await self.reader.wait_for_async(numbers[-1] + 1)).number)
        return numbers


def test_a_version_is_a_read_only_snapshot_that_readers_do_not_copy():
    publisher, reader = baton.weights()
    early = baton.spawn(Follower, reader)
    waiting = early.total.ask(2)
    w = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert reader.poll() is None
    assert publisher.publish({"w": w}) == 1
    assert publisher.publish({"w": w, "tied": w, "t": w.T}, metadata={"step": "7"}) == 2
    w[:] = 0
    assert baton.stats()["bytes_copied"] == 2 * w.nbytes
    assert waiting.get() == baton.spawn(Follower, reader).total.ask(1).get() == (2, 45, 0)

    version = early.version.ask().get()
    assert (version.number, version.metadata) == (2, {"step": "7"})
    arrays = version.arrays()
    assert arrays["t"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert np.shares_memory(arrays["w"], arrays["tied"])
    assert not arrays["w"].flags.writeable
    assert reader.poll().number == 2
    assert reader.poll() is copy.copy(reader).poll() is None


def test_readers_learn_that_the_last_publisher_has_died_and_keep_its_version():
    publisher, reader = baton.weights()
    learner = baton.spawn(Follower, reader)
    assert learner.publish.ask(publisher, 3).get() == 1
    baton.kill(learner)
    publisher.close()
    with pytest.raises(baton.ClosedError, match="version 2"):
        reader.wait_for(2, PATIENCE)
    assert reader.latest().arrays()["w"].tolist() == [3] * 4
    for use in (publisher.total_lag, lambda: baton.watch(publisher)):
        with pytest.raises(baton.ClosedError, match="closed"):
            use()


def test_a_coroutine_waits_for_a_version_while_others_run():
    publisher, reader = baton.weights()

    async def main():
        waits = [asyncio.ensure_future(reader.wait_for_async(number)) for number in (2, 3, 3)]
        for _ in range(2):
            await asyncio.sleep(0)
            assert not any(wait.done() for wait in waits)
            publisher.publish({"w": np.ones(1)})
        assert (await waits[0]).number == 2
        waits[1].cancel()
        publisher.close()
        with pytest.raises(baton.ClosedError, match="version 3"):
            await waits[2]

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_a_coroutine_in_another_process_follows_versions_to_the_close():
    publisher, reader = baton.weights()
    started, starts = baton.oneshot()
    with publisher:
        publisher.publish({"w": np.ones(1)})
        reader.latest()  # What this reader has seen, the one that is sent still gives.
        numbers = baton.spawn(Follower, reader).follow.ask(started)
        starts.recv(PATIENCE)
        publisher.publish({"w": np.ones(1)})
    assert numbers.get(PATIENCE) == [1, 2]


def test_old_versions_are_freed():
    publisher, reader = baton.weights()
    follower = baton.spawn(Follower, reader)
    for number in range(1, 21):
        publisher.publish({"w": np.zeros(1024, np.float32)})
        follower.total.ask(number).get()
    eventually(lambda: baton.stats()["live_bytes"] == 4096)


def test_lag_takes_arrays_lists_and_numbers():
    publisher, _ = baton.weights(first_version=10)
    for _ in range(3):
        publisher.publish({"w": np.zeros(1)})
    assert publisher.measure_lag(np.array([12, 10])) == baton.PolicyLag(2, 1.0, 2)
    assert publisher.measure_lag(11) == publisher.measure_lag([11]) == baton.PolicyLag(1, 1.0, 1)
    assert publisher.total_lag() == baton.PolicyLag(4, 1.0, 2)


def test_a_checkpoint_is_published_again_without_a_copy(tmp_path):
    publisher, reader = baton.weights(first_version=5)
    publisher.publish({"odd": np.arange(1 << 16, dtype=np.int32)[1::2]}, metadata={"é": '"\n'})
    baton.save_weights(tmp_path / "w.safetensors", reader.latest())
    saved = baton.load_weights(tmp_path / "w.safetensors")
    assert (saved.number, saved.metadata) == (5, {"é": '"\n'})
    before = baton.stats()["bytes_copied"]
    publisher.publish(saved.arrays())
    assert baton.stats()["bytes_copied"] == before
    assert reader.latest().arrays()["odd"].tolist() == list(range(1, 1 << 16, 2))


def test_misuse_names_its_cause_and_publishes_nothing(tmp_path):
    publisher, reader = baton.weights()
    ones = {"w": np.ones(1)}
    for error, words, call in [
        (TypeError, "a model or a dict", lambda: publisher.publish(np.ones(1))),
        (TypeError, "'steps'. is a object", lambda: publisher.publish({**ones, "steps": object()})),
        (
            TypeError,
            "dense arrays .* 'w'",
            lambda: publisher.publish({"a": np.ones(1), "w": np.array(["text"])}),
        ),
        (TypeError, "strings", lambda: publisher.publish(ones, metadata={"step": 3})),
        (ValueError, "at least one", lambda: publisher.publish({})),
        (ValueError, "out of range", lambda: publisher.measure_lag([-1])),
        (TypeError, "flat list", lambda: publisher.measure_lag(np.ones((2, 2), int))),
        (ValueError, "first_version", lambda: baton.weights(first_version=0)),
        (LookupError, "absent", lambda: baton.load_weights(tmp_path / "absent")),
        (ValueError, "cuda:N", lambda: baton.load_weights(tmp_path, device="gpu")),
        (TypeError, "a model or a dict", lambda: baton.save_weights(tmp_path / "w", None)),
        (TimeoutError, "version 1", lambda: reader.latest(0.01)),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert publisher.publish(ones) == 1


def test_cuda_without_an_index_is_pytorchs_current_gpu(monkeypatch):
    cuda = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: 61)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert [device_index(device) for device in ("cuda", "cuda:2", 3, "cpu")] == [61, 2, 3, -1]
    for wrong in (True, -1, "3", "cuda:"):
        with pytest.raises(baton.InvalidArgumentError, match="cuda:N"):
            device_index(wrong)


def test_ctrl_c_ends_a_wait_for_a_version():
    _publisher, reader = baton.weights()
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        reader.latest(PATIENCE)
    timer.join()


def test_a_model_goes_in_and_out_with_tied_strided_and_bf16_weights():
    torch = pytest.importorskip("torch")

    def make():
        model = torch.nn.Sequential(
            torch.nn.Embedding(16, 8),
            torch.nn.Linear(8, 16, bias=False),
            torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last),
            torch.nn.BatchNorm1d(4),
            torch.nn.Linear(2, 2, dtype=torch.bfloat16),
        )
        model[1].weight = model[0].weight
        model.register_buffer("column", torch.rand(5, 5)[:, 1])
        return model

    def same(first, second):
        expected = first.state_dict()
        return all(torch.equal(expected[name], got) for name, got in second.state_dict().items())

    publisher, reader = baton.weights()
    learner, copying, sharing = make(), make(), make()
    publisher.publish(learner)
    state = reader.latest().state_dict()
    assert state["0.weight"].data_ptr() == state["1.weight"].data_ptr()
    assert state["2.weight"].is_contiguous(memory_format=torch.channels_last)
    assert reader.update(copying) == reader.update(sharing, assign=True) == 1
    assert same(learner, copying) and same(learner, sharing)
    assert sharing[1].weight.data_ptr() == sharing[0].weight.data_ptr()

    with torch.no_grad():
        learner[0].weight += 1
        copying[0].weight.zero_()
    assert reader.update(copying) == 1
    assert same(copying, sharing) and not same(learner, sharing)
    publisher.publish(learner.state_dict(keep_vars=True))
    assert reader.update(copying) == reader.update(sharing, assign=True) == 2
    assert same(learner, copying) and same(learner, sharing)


def normed(torch, width):
    return torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.BatchNorm1d(width))


def bits(state):
    return {name: tensor.detach().numpy().tobytes() for name, tensor in state.items()}


def step(torch, model):
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    model(torch.randn(4, model[0].in_features)).pow(3).sum().backward()
    optimizer.step()


CHANGES = {
    "step": step,
    "forward": lambda torch, model: model(torch.randn(4, model[0].in_features) + 9),
    "data": lambda torch, model: model[0].weight.data[-1].add_(1),
    "numpy": lambda torch, model: model[0].weight.detach().numpy().fill(7),
    "load": lambda torch, model: model.load_state_dict(
        normed(torch, model[0].in_features).state_dict()
    ),
    "replace": lambda torch, model: setattr(
        model[0], "weight", torch.nn.Parameter(model[0].weight.detach().T)
    ),
}


@pytest.mark.parametrize("width", [4, 128])
@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_a_model_reaches_no_version_and_the_next_update_undoes_it(
    change, assign, width
):
    torch = pytest.importorskip("torch")
    publisher, reader = baton.weights()
    learner, model, other = (normed(torch, width) for _ in range(3))
    expected = bits(learner.state_dict())
    publisher.publish(learner)
    assert reader.update(model, assign=assign) == reader.update(other, assign=True) == 1

    CHANGES[change](torch, model)
    assert bits(model.state_dict()) != expected
    assert bits(reader.latest().state_dict()) == bits(other.state_dict()) == expected
    assert reader.update(model, assign=assign) == 1
    assert bits(model.state_dict()) == expected


@pytest.mark.parametrize("assign", [False, True])
def test_an_update_with_nothing_new_disturbs_no_backward_pass(assign):
    torch = pytest.importorskip("torch")
    publisher, reader = baton.weights()
    model = torch.nn.Linear(128, 128)
    publisher.publish(torch.nn.Linear(128, 128))
    reader.update(model, assign=assign)
    weight, loss = model.weight, model(torch.ones(128, requires_grad=True)).sum()
    reader.update(model, assign=assign)
    loss.backward()
    assert model.weight is weight and weight.grad is not None
    assert reader.poll().number == 1


def test_a_version_neither_ties_a_models_weights_nor_is_half_lost_in_a_tie():
    torch = pytest.importorskip("torch")
    publisher, reader = baton.weights()
    untied, tied = (
        torch.nn.Sequential(*(torch.nn.Linear(128, 128, bias=False) for _ in "ab")) for _ in "ab"
    )
    tied[1].weight = tied[0].weight
    publisher.publish(tied)
    reader.update(untied, assign=True)
    publisher.publish({"0.weight": torch.ones(128, 128), "1.weight": torch.ones(128, 128)})
    assert reader.update(tied) == 2
    publisher.publish({"0.weight": torch.ones(128, 128), "1.weight": torch.zeros(128, 128)})
    assert reader.update(untied) == 3
    assert [layer.weight.mean() for layer in untied] == [1, 0]
    with pytest.raises(baton.InvalidArgumentError, match=r"ties '1\.weight' to '0\.weight'"):
        reader.update(tied)


def test_a_model_has_the_version_of_the_reader_that_updated_it_last():
    torch = pytest.importorskip("torch")
    model, ends = torch.nn.Linear(128, 128, bias=False), [baton.weights() for _ in range(2)]
    for value, (publisher, _) in enumerate(ends):
        publisher.publish({"weight": torch.full((128, 128), float(value))})
    for value, assign in [(0, False), (1, True), (0, False), (1, False), (0, True)]:
        assert ends[value][1].update(model, assign=assign) == 1
        assert model.weight.unique().item() == value
    assert [reader.latest().arrays()["weight"].mean() for _, reader in ends] == [0, 1]


@pytest.mark.parametrize("width", [4, 128])
def test_a_learner_that_resumes_without_a_copy_publishes_snapshots(tmp_path, width):
    torch = pytest.importorskip("torch")
    publisher, reader = baton.weights()
    model, path = normed(torch, width), tmp_path / "w.safetensors"
    baton.save_weights(path, reader.wait_for(publisher.publish(model)))
    model.load_state_dict(baton.load_weights(path).state_dict(), assign=True)
    published = []
    for _ in range(3):
        published.append((reader.wait_for(publisher.publish(model)), bits(model.state_dict())))
        step(torch, model)
    assert all(bits(version.state_dict()) == expected for version, expected in published)


def test_an_optimizer_that_loads_a_frozen_state_changes_it_for_nobody_else():
    torch = pytest.importorskip("torch")
    model = torch.nn.Linear(128, 128)
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(128)).sum().backward()
    optimizer.step()
    frozen = baton.freeze(optimizer.state_dict())
    expected = bits(frozen["state"][0])
    sender, receiver = baton.channel(1)
    sender.send(frozen)
    optimizer.load_state_dict(receiver.recv(PATIENCE))
    optimizer.step()
    assert bits(frozen["state"][0]) == expected != bits(optimizer.state_dict()["state"][0])


def test_replay_takes_and_gives_pytorch_tensors():
    """Here, since this file has imported PyTorch already."""
    torch = pytest.importorskip("torch")
    replay = baton.replay(2, sampling="prioritized", priority_exponent=1)
    with pytest.raises(baton.TypeMismatchError, match=r"record\.obs is sparse"):
        replay.insert({"obs": torch.eye(2).to_sparse()})
    replay.insert({"obs": torch.ones(2, dtype=torch.bfloat16), "reward": 0.5})
    records, keys, probabilities = replay.sample(3, as_torch=True)
    assert torch.equal(records["obs"], torch.ones(3, 2, dtype=torch.bfloat16))
    assert torch.equal(records["reward"], probabilities / 2)
    assert replay.update_priorities(keys, torch.ones(3, requires_grad=True) * 2) == 3
