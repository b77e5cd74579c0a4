"""baton.multiprocessing with PyTorch. Most fork, because importing it takes seconds."""

import gc
import multiprocessing
import os
import subprocess
import sys

import pytest
from processes import FORK, finish, in_dev_shm, started
from support import PATIENCE, eventually, scaled, start_program
from support import finish as outcome_of

import baton
import baton.multiprocessing as mp

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def without_threads():
    """OpenMP's do not survive a fork."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def through_a_child(message, change=lambda message: message):
    """What comes back from a process that was started before `message` was shared."""
    requests, replies = mp.Queue(), mp.SimpleQueue()
    child = started(lambda: replies.put(change(requests.get())))
    requests.put(message)
    finish(child)
    return replies.get()


def test_sent_tensor_becomes_shared_with_all_its_views():
    whole = torch.zeros(5, 5)
    column, unsent_row = whole[:, 1], whole[2]
    assert not whole.is_shared()
    through_a_child((whole, column), lambda pair: pair[0].fill_(4).is_shared())
    assert whole.is_shared()
    assert all(view.eq(4).all() for view in (whole, column, unsent_row))
    assert not in_dev_shm()


def add_one(tensor):
    tensor.data.add_(1)


@pytest.mark.parametrize("age", [0, 1, 2], ids="generation {}".format)
def test_views_of_every_kind_and_age_follow_one_that_is_sent(age):
    whole = torch.zeros(4, dtype=torch.complex64)
    with torch.inference_mode():
        inferred = whole[1:]
    views = [whole.detach(), whole.conj(), whole._neg_view(), whole.view(torch.uint8), inferred]
    views += [torch.nn.Parameter(whole[:2]), whole.as_subclass(type("Own", (torch.Tensor,), {}))]
    storage, sent = whole.untyped_storage(), whole.data[1:3]
    del whole  # It lives on as the base of some.
    if age:
        gc.collect(age - 1)
    before = [(view.is_conj(), view.is_neg(), view.stride(), view._version) for view in views]
    through_a_child(sent, add_one)
    assert {view.untyped_storage().data_ptr() for view in views} == {storage.data_ptr()}
    assert [(v.is_conj(), v.is_neg(), v.stride(), v._version) for v in views] == before
    assert (views[0].tolist(), storage.is_shared(), in_dev_shm()) == ([0, 1, 1, 0], True, [])


def test_state_dict_is_shared_with_its_model_at_no_descriptor_for_a_tensor():
    model = torch.nn.Sequential(*(torch.nn.Linear(1, 1) for _ in range(200)))
    queue, start = mp.Queue(), model[-1].bias.item()
    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    queue.put(model.state_dict())
    add_one(queue.get()["199.bias"])
    assert model[-1].bias.item() == pytest.approx(start + 1)
    assert (len(os.listdir("/proc/self/fd")) < before + 20, in_dev_shm()) == (True, [])


def test_a_bare_storage_and_a_tensor_from_numpy_are_shared_in_the_pool():
    storage, array = torch.UntypedStorage(4).fill_(0), torch.zeros(2).numpy()
    tensor, early = torch.from_numpy(array), torch.UntypedStorage(4).fill_(0)
    assert early.share_memory_() is early
    through_a_child([storage, tensor, early], lambda sent: [each.fill_(3) for each in sent])
    assert (storage.tolist(), tensor.tolist(), early.tolist()) == ([3] * 4, [3, 3], [3] * 4)
    assert (array.tolist(), in_dev_shm()) == ([0, 0], [])


def test_a_result_that_autograd_has_saved_goes_through_the_pool():
    weight = torch.zeros(2, requires_grad=True)
    result = weight.exp()
    assert through_a_child(result.detach()).data_ptr() == result.data_ptr()
    result.sum().backward()
    assert (weight.grad.tolist(), in_dev_shm()) == ([1, 1], [])


def test_a_sparse_tensor_is_shared_and_outlives_its_sender():
    sparse = torch.eye(2).to_sparse()
    made = through_a_child(
        sparse, lambda sent: (sent._values().add_(1), torch.eye(2).to_sparse())[1]
    )
    assert (sparse.to_dense().tolist(), made.to_dense().sum()) == ([[2, 0], [0, 2]], 2)
    del sparse, made
    eventually(lambda: baton.stats() and not in_dev_shm())


def test_tensor_that_has_arrived_is_shared_and_stays_where_it_is():
    arrived = through_a_child(3, torch.ones)
    address = arrived.data_ptr()
    assert arrived.is_shared()
    assert arrived.share_memory_().data_ptr() == address
    assert not in_dev_shm()


def describe(views):
    storage, *tensors = views
    is_one = {tensor.untyped_storage().data_ptr() for tensor in tensors} == {storage.data_ptr()}
    return is_one, [(tensor.storage_offset(), tensor.stride()) for tensor in tensors]


def test_storage_and_its_views_arrive_as_one_storage():
    whole = torch.randn(5, 5)
    views = [whole.untyped_storage(), whole, whole[2], whole[:, 1]]
    assert through_a_child(views, describe) == describe(views)
    messages = mp.Queue()
    messages.put(whole)
    messages.put(whole[1])
    assert messages.get().untyped_storage()._cdata == messages.get().untyped_storage()._cdata


def test_tensor_outlives_the_child_that_made_it():
    made = through_a_child(6, lambda count: torch.arange(count, dtype=torch.bfloat16))
    assert torch.equal(made, torch.arange(6, dtype=torch.bfloat16))


def test_autograd_flags_travel_and_gradients_and_hooks_do_not():
    leaf = torch.ones(2, requires_grad=True)
    (leaf * 2).sum().backward()
    leaf.register_hook(torch.utils.hooks.unserializable_hook(lambda grad: grad * 100))
    weight = torch.nn.Parameter(torch.ones(2))
    steps = torch.nn.Parameter(torch.arange(2), requires_grad=False)
    arrived = through_a_child([leaf, weight, steps])
    assert [type(tensor) for tensor in arrived] == [torch.Tensor, *[torch.nn.Parameter] * 2]
    assert [tensor.requires_grad for tensor in arrived] == [True, True, False]
    assert arrived[0].grad is None
    arrived[0].sum().backward()
    assert arrived[0].grad.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match=r"non-leaf.*requires_grad"):
        mp.Queue().put(leaf * 2)


def test_sending_a_tensor_does_not_disturb_a_backward_pass_that_needs_it():
    weight = torch.nn.Parameter(torch.tensor([3.0]))
    loss = (weight * weight).sum()
    mp.Queue().put(weight)
    loss.backward()
    assert weight.grad.item() == 6


def test_fork_shares_what_was_put_in_shared_memory_and_copies_the_rest():
    shared, private = torch.zeros(3).share_memory_(), torch.zeros(3)
    address = shared.data_ptr()
    finish(started(lambda: (shared.add_(3), private.add_(3))))
    assert (shared.tolist(), private.tolist()) == ([3] * 3, [0] * 3)
    assert shared.share_memory_().data_ptr() == address
    assert not in_dev_shm()


def test_inherited_tensor_stays_valid_and_shared_after_the_parent_drops_it():
    go, replies = mp.Event(), mp.Queue()

    def pass_back(tensor):
        go.wait(PATIENCE)
        replies.put(tensor)
        while not tensor.eq(8).all():
            os.sched_yield()

    child = started(pass_back, torch.full((8,), 7).share_memory_())
    scribbles = [torch.full((8,), -1).share_memory_() for _ in range(50)]
    go.set()
    assert replies.get(timeout=PATIENCE).add_(1).eq(8).all()
    finish(child)
    assert all(scribble.eq(-1).all() for scribble in scribbles)


def fill(buffer):
    return buffer.fill_(5) * 2


def test_pool_fills_buffers_in_place_and_returns_new_tensors():
    with FORK.Pool(2) as pool:
        buffers = [torch.zeros(2, 2) for _ in range(4)]
        returned = pool.map(fill, buffers, 1)
    assert all(buffer.eq(5).all() for buffer in buffers)
    assert all(tensor.eq(10).all() for tensor in returned)


@pytest.mark.parametrize("passed_on", [lambda tensor: tensor, torch.clone], ids=["same", "clone"])
def test_stream_passes_a_relay_in_flat_memory(passed_on):
    count = scaled(2000, 100_000)
    first, second = mp.Queue(64), mp.Queue(64)

    def produce():
        for number in range(count):
            first.put(torch.full((5,), number))
        assert baton.stats()["live_blocks"] < 1000

    def relay():
        for _ in range(count):
            second.put(passed_on(first.get()))

    stages = [started(produce), started(relay)]
    total = sum(int(second.get(timeout=PATIENCE)[4]) for _ in range(count))
    finish(*stages)
    assert total == count * (count - 1) // 2


def test_storage_in_the_pool_stays_there_when_pytorchs_own_pickler_sends_it():
    tensor = torch.zeros(3).share_memory_()
    address = tensor.data_ptr()
    receiving, sending = multiprocessing.Pipe(duplex=False)
    child = started(lambda: receiving.recv().add_(1))
    sending.send(tensor)
    finish(child)
    assert (tensor.tolist(), tensor.data_ptr()) == ([1] * 3, address)
    assert not in_dev_shm()


def test_storage_that_pytorch_already_shares_is_left_where_it_is():
    tensor = torch.zeros(3)
    tensor.untyped_storage()._share_fd_cpu_()
    address = tensor.share_memory_().data_ptr()
    through_a_child(tensor, lambda arrived: arrived.add_(1).is_shared())
    assert (tensor.tolist(), tensor.data_ptr()) == ([1] * 3, address)


@pytest.mark.parametrize(
    "context", [FORK, multiprocessing.get_context("fork")], ids=["ours", "its"]
)
@pytest.mark.parametrize("batch_size", [4, None])
def test_data_loader_serves_a_shared_data_set(context, batch_size):
    rows = torch.arange(24.0).reshape(12, 2).share_memory_()
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(rows),
        batch_size,
        num_workers=2,
        multiprocessing_context=context,
        timeout=PATIENCE,
    )
    batches = [batch for (batch,) in loader]
    assert torch.equal(torch.vstack(batches), rows)
    assert context is not FORK or not in_dev_shm()


HOGWILD = """
import sys
import baton.multiprocessing as mp
import torch

def train(model, plain):
    plain += 3
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(150):
        inputs = torch.randn(16, 2)
        optimizer.zero_grad()
        loss = (model(inputs) - inputs @ torch.tensor([[2.0], [-3.0]])).square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() > 1 and "/dev/shm" not in open("/proc/self/maps").read()

if __name__ == "__main__":
    torch.manual_seed(1)
    torch.set_num_threads(1)
    mp.set_forkserver_preload([])
    model = torch.nn.Linear(2, 1, bias=False).share_memory()
    torch.optim.SGD(model.parameters())
    plain = {method: torch.zeros(1) for method in sys.argv[1:]}
    workers = [mp.get_context(m).Process(target=train, args=(model, plain[m])) for m in plain]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    print([worker.exitcode for worker in workers], [int(tensor) for tensor in plain.values()])
    print(model.weight.detach().round().tolist(), model.weight.grad)
"""


@pytest.mark.parametrize("method", scaled(["spawn"], ["spawn", "forkserver"]))
def test_forked_and_new_processes_train_one_shared_module(tmp_path, method):
    (tmp_path / "hogwild.py").write_text(HOGWILD)
    command = [sys.executable, tmp_path / "hogwild.py", "fork", method]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=10 * PATIENCE)
    assert ran.stdout == "[0, 0] [0, 3]\n[[2.0, -3.0]] None\n", ran.stderr


WITHOUT_SWAPPING = """
    import sys, pytest, torch
    torch.UntypedStorage._swap_data_ptr_ = None
    sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[1:]]))
"""


def test_all_this_holds_by_the_means_that_pytorch_before_2_12_has(tmp_path):
    if getattr(torch.UntypedStorage, "_swap_data_ptr_", None) is None:
        pytest.skip("the other tests have used those means")
    with start_program(tmp_path, WITHOUT_SWAPPING, __file__, "-k", "not new_processes") as program:
        output, _ = program.communicate(timeout=10 * PATIENCE)
    assert program.returncode == 0, output


TOO_OLD = """
    import torch
    torch.__version__ = "2.5.1+cpu"
    import baton

    for use in (lambda: baton.freeze(torch.ones(1)), lambda: __import__("baton.multiprocessing")):
        try:
            use()
        except baton.UnsupportedError as error:
            print(error)
"""


def test_pytorch_before_2_6_is_refused_by_both_versions(tmp_path):
    _, output, errors = outcome_of(start_program(tmp_path, TOO_OLD))
    assert output.count("PyTorch 2.6 or later, and this is PyTorch 2.5.1+cpu") == 2, errors
