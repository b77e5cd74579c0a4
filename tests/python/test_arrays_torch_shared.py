"""What PyTorch has shared by its own means. Nothing here imports baton.multiprocessing."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import gc
import multiprocessing
import os
import sys
from pathlib import Path

import pytest
from mirror import Blocking, Mirror, describe, mirror, nothing_leaks
from support import PATIENCE, eventually, finish, is_gone, start_program

import baton
from baton import _core

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

pytestmark = pytest.mark.skipif(
    "baton.multiprocessing" in sys.modules,
    reason="another file has imported baton.multiprocessing, which shares through the pool",
)


@pytest.fixture(params=["file_descriptor", "file_system"])
def strategy(request):
    torch.multiprocessing.set_sharing_strategy(request.param)
    yield request.param
    torch.multiprocessing.set_sharing_strategy("file_descriptor")


def mapped_files(pid="self"):
    return Path(f"/proc/{pid}/maps").read_text().count("/dev/shm/torch_")


@pytest.fixture(autouse=True)
def no_file_stays(mirror):
    before = mapped_files()
    yield
    mirror.keep(None)
    there = mirror.evaluate("os.getpid()")

    def is_clean():
        mirror.bytes_held()
        mirror.execute("gc.collect()")
        gc.collect()
        return (mapped_files(), mapped_files(there)) == (before, 0)

    eventually(is_clean)


class Labelled(torch.Tensor):
    pass


def test_views_parameters_and_storages_stay_shared(mirror, strategy):
    matrix = torch.zeros(4, 4).share_memory_()
    parameter = torch.nn.Parameter(matrix[3])
    sent = [matrix[0], matrix[1:3, 1], parameter, matrix[1, 2].expand(2), matrix[:0]]
    for extra in ([], [matrix[2, 3:].as_subclass(Labelled)]):  # The subclass makes a pickle of it.
        matrix.zero_()
        mirror.assert_arrives_exactly(sent + extra)
        mirror.keep([*sent, *extra, matrix.untyped_storage()])
        mirror.execute("for t in x[:3]: t.data += 1")
        assert matrix.sum(1).tolist() == [4, 1, 1, 4]
        matrix.fill_(7)
        assert mirror.evaluate("[t.sum().item() for t in x[:4]]") == [28, 14, 28, 14]
        assert mirror.evaluate("(x[0].is_shared(), x[0].untyped_storage() is x[-1])") == (True,) * 2
    assert mirror.echo(matrix[1]).data_ptr() == matrix[1].data_ptr()


class Trainer(baton.Actor):
    def __init__(self, model):
        self.model = model

    def train(self):
        self.model.weight.data += 1

    def pass_on(self, sender):
        sender.send(self.model)


def test_a_model_is_one_for_a_parent_its_fork_an_actor_and_whom_that_tells(mirror, strategy):
    model = torch.nn.Linear(1, 1, bias=False)
    model.weight.data.zero_()
    model.share_memory()
    fork = multiprocessing.get_context("fork")
    go = fork.Event()
    forked = fork.Process(target=lambda: go.wait(PATIENCE) and model.weight.data.add_(100))
    forked.start()

    trainer = baton.spawn(Trainer, model)
    trainer.train.ask().get(PATIENCE)
    sender, receiver = baton.channel(1)
    trainer.pass_on.ask(sender).get(PATIENCE)
    mirror.keep(receiver)
    mirror.execute("x.recv().weight.data += 10")
    go.set()
    forked.join(PATIENCE)
    assert model.weight.item() == 111
    baton.stop(trainer)
    baton.join(trainer)


def test_receivers_share_what_the_sender_dropped_before_they_read_it(mirror, strategy):
    sender, receiver = baton.channel(2)
    mirror.keep(sender)
    mirror.execute(f"import torch; torch.multiprocessing.set_sharing_strategy({strategy!r})")
    mirror.execute("t = torch.zeros(2).share_memory_(); x.send(t); x.send(t); del t; gc.collect()")
    first, second = receiver.recv(PATIENCE), receiver.recv(PATIENCE)
    first += 1
    assert second.tolist() == [1, 1]


def test_a_message_that_is_never_read_lets_go_of_the_file(strategy):
    sender, _receiver = baton.channel(1)
    sender.send(torch.zeros(2).share_memory_())
    assert mapped_files() != 0


def test_it_arrives_after_its_sender_has_exited(mirror, strategy):
    sender, receiver = baton.channel(1)
    kept = torch.zeros(2).share_memory_()
    other = Blocking(baton.spawn(Mirror))
    other.keep([sender, kept])
    other.execute(f"torch.multiprocessing.set_sharing_strategy({strategy!r})")
    other.execute("x[0].send([x[1], torch.ones(2).share_memory_()])")
    pid = other.evaluate("os.getpid()")
    baton.stop(other.ref)
    eventually(lambda: is_gone(pid))

    mirror.keep(receiver.recv(PATIENCE))
    back = mirror.evaluate("x")
    mirror.execute("for t in x: t += 1")
    assert (kept.tolist(), back[1].tolist()) == ([1, 1], [2, 2])


def test_freezing_publishing_and_storing_take_snapshots(mirror):
    tensor = torch.zeros(2, 3).share_memory_()
    frozen, (publisher, reader), replay = baton.freeze(tensor), baton.weights(), baton.replay(8)
    publisher.publish({"w": tensor})
    replay.insert_batch(tensor)
    tensor += 1
    copies = frozen, reader.latest().state_dict()["w"], replay.sample(2).records
    assert [copy.sum() for copy in copies] == [0, 0, 0]
    with pytest.raises(baton.InvalidArgumentError, match="shared"):
        baton.move(tensor)


class Batcher(baton.Actor):
    @baton.batched(max_size=2, max_delay=PATIENCE)
    def negate(self, rows):
        return rows.neg_().clone().share_memory_()


def test_a_batcher_and_cpp_read_the_snapshot(peer):
    rows = [torch.full((4,), value).share_memory_() for value in (1.0, 2.0)]
    batcher = baton.spawn(Batcher, options=baton.SpawnOptions(own_process=False))
    replies = [batcher.negate.ask(row) for row in rows]
    assert [reply.get(PATIENCE).tolist() for reply in replies] == [[-1] * 4, [-2] * 4]
    scorer = baton.spawn_command([peer], 100, actor="Scorer")
    assert scorer["Step"].ask(baton.Record("Step", obs=rows[1], reward=0.5)).get(PATIENCE) == 108.5


def test_a_loaders_batches_are_copied_unless_they_are_shared_on_purpose(mirror, strategy):
    def check(batch):
        mirror.keep(batch)
        mirror.execute("x += 1")
        assert (batch.is_shared(), batch.sum(), mirror.evaluate("x.is_shared()")) == (
            True,
            0,
            False,
        )

    rows = list(torch.zeros(8, 2))
    loader = torch.utils.data.DataLoader(rows, 2, num_workers=1, multiprocessing_context="fork")
    batches = []
    for batch in loader:
        check(batch)
        batches.append(batch)
    check(batches[0])  # Its worker has exited.
    mirror.keep(baton.move(batches[1]))
    mirror.keep(batches[2].share_memory_())
    mirror.execute("x += 1")
    assert batches[2].sum() == 4


def test_a_mapped_file_is_copied(mirror, tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(4))
    tensor = torch.from_file(str(tmp_path / "bytes"), True, 4, dtype=torch.uint8)
    mirror.keep(tensor)
    mirror.execute("x += 1")
    assert tensor.sum() == 0


def test_a_note_names_only_pytorchs_files():
    note = '[["/../../etc/passwd",-1,""],1,1,1,0,[1],[1]]'
    with pytest.raises(baton.MalformedError, match="shared file"):
        _core.round_trip(baton.Variant(f"#array::@{note}:torch", baton.empty(1, "u1")))


SHARED_FIRST = """
    import multiprocessing, torch

    def add(tensor):
        import baton
        baton._core.round_trip(tensor).add_(1)

    early = torch.zeros(1).share_memory_()
    child = multiprocessing.get_context("fork").Process(target=add, args=(early,))
    child.start()
    child.join()
    late = torch.zeros(1).share_memory_()
    add(late)
    import baton.multiprocessing
    add(early)
    print(early.item(), late.item())
"""


def test_what_was_shared_before_baton_was_imported_stays_shared(tmp_path):
    assert finish(start_program(tmp_path, SHARED_FIRST)) == (0, "2.0 1.0\n", "")
