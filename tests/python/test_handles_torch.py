"""Handles in a DataLoader's workers, and pickles of tensors that are loaded more than once."""

import gc
import multiprocessing
from multiprocessing.reduction import ForkingPickler

import given
import numpy as np
import pytest
from cast import Runs
from support import PATIENCE, eventually

import baton
import baton.multiprocessing  # It adapts PyTorch's pickler.
from baton._arrays import torch_version

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.mark.parametrize(
    ("method", "is_persistent"), [("fork", False), ("fork", True), ("spawn", True)]
)
def test_a_dataset_uses_an_actor_a_replay_and_weights_in_its_workers(method, is_persistent):
    publisher, reader = baton.weights()
    publisher.publish({"w": np.array([10])})
    replay = baton.replay(100)
    loader = torch.utils.data.DataLoader(
        given.Dataset(baton.spawn(Runs), replay, reader),
        batch_size=2,
        num_workers=2,
        persistent_workers=is_persistent,
        multiprocessing_context=method,
    )

    def epoch():
        return torch.cat(list(loader)).tolist()

    assert epoch() == epoch() == [10, 11, 12, 13]
    assert replay.stats().size == 8
    publisher.publish({"w": np.array([20])})
    eventually(lambda: epoch() == [20, 21, 22, 23])


@pytest.mark.parametrize("is_shared", [False, True])
def test_one_payload_loads_in_every_rank_while_the_sender_has_the_tensor(is_shared):
    if not (is_shared or torch_version.can_swap(torch)):
        pytest.skip("this PyTorch pickles a storage that is not shared by its own means")
    with multiprocessing.get_context("fork").Pool(2) as ranks:
        tensor = torch.ones(100).share_memory_() if is_shared else torch.ones(100)
        payload = bytes(ForkingPickler.dumps(tensor))
        assert ranks.map_async(given.sum_of_payload, [payload] * 4, 1).get(PATIENCE) == [100] * 4
        ForkingPickler.loads(payload).add_(1)
        assert tensor.sum() == 200
        del tensor
        gc.collect()
        eventually(lambda: baton.stats()["live_blocks"] == 0)
        other = torch.zeros(100).share_memory_()
        with pytest.raises(baton.ClosedError, match="no longer has"):
            ranks.apply(given.sum_of_payload, (payload,))
        assert other.sum() == 0


def test_each_payload_loads_once_when_the_sender_has_dropped_the_tensor():
    tensor = torch.ones(100).share_memory_()
    first, second = (bytes(ForkingPickler.dumps(tensor)) for _ in range(2))
    assert [given.sum_of_payload(first) for _ in range(3)] == [100] * 3
    del tensor
    assert given.sum_of_payload(second) == 100
    with pytest.raises(baton.ClosedError, match="no longer has"):
        given.sum_of_payload(second)


def test_pytorchs_queue_carries_a_ref():
    context = torch.multiprocessing.get_context("fork")
    inbox, results = context.Queue(), context.Queue()
    child = context.Process(target=given.ask_the_next, args=(inbox, results))
    child.start()
    actor = baton.spawn(Runs)
    inbox.put(actor)
    assert results.get(timeout=PATIENCE) == given.pid_of(actor)
    child.join(PATIENCE)
