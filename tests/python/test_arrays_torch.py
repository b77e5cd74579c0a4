"""PyTorch's tensors and storages."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import copy
import threading
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mirror import LARGE, SEEDED, copied, describe, mirror, nothing_leaks
from support import PATIENCE

import baton
from baton import _arrays, _core

torch = pytest.importorskip("torch", reason="PyTorch is not installed")

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    DTYPES = sorted({v for v in vars(torch).values() if isinstance(v, torch.dtype)}, key=str)
DTYPES = [dtype for dtype in DTYPES if not str(dtype).startswith("torch.q")]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")


def noise(shape, dtype):
    generator = torch.Generator().manual_seed(7)
    top, count = 2 if dtype is torch.bool else 256, int(np.prod(shape))
    raw = torch.randint(top, ((count + 1) * dtype.itemsize,), generator=generator).byte()
    return raw.view(dtype)[:count].view(shape)


def same_storage(*tensors):
    return len({tensor.untyped_storage()._cdata for tensor in tensors}) == 1


def as_multiprocessing(value):
    return _core.round_trip(value, share_torch=True)


class Labelled(torch.Tensor):
    pass


@st.composite
def tensors(draw):
    shape = draw(st.lists(st.integers(0, 4), max_size=4))
    tensor = noise(shape, draw(st.sampled_from(DTYPES)))
    tensor = tensor[
        tuple(slice(draw(st.integers(0, 1)), None, draw(st.integers(1, 2))) for _ in shape)
    ]
    tensor = tensor.permute(draw(st.permutations(range(len(shape)))))
    if draw(st.integers(0, 3)) == 0:
        tensor = tensor.expand(2, *tensor.shape)
    if tensor.dtype in (torch.complex64, torch.complex128):
        tensor = draw(st.sampled_from([tensor, tensor.conj(), tensor.conj().imag]))
    tensor = tensor.detach()
    if tensor.dtype in (torch.float32, torch.bfloat16, torch.complex64):
        tensor.requires_grad_(draw(st.booleans()))
    return torch.nn.Parameter(tensor, tensor.requires_grad) if draw(st.booleans()) else tensor


@SEEDED
@given(value=tensors() | st.dictionaries(st.text(max_size=2), st.tuples(tensors()), max_size=3))
def test_any_tensor_arrives_exactly(mirror, value):
    mirror.assert_arrives_exactly(value)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 3)])
def test_every_dtype_arrives_bit_for_bit(mirror, shape):
    for dtype in DTYPES:
        mirror.assert_arrives_exactly(noise(shape, dtype))
        made = baton.empty(shape, dtype)
        assert (type(made), made.shape, made.dtype) == (torch.Tensor, shape, dtype)
        mirror.keep(baton.move(made))


def test_lazy_flags_and_memory_formats_are_kept(mirror):
    numbers = torch.tensor([1 + 2j, 3 - 4j])
    conjugate, negated = mirror.echo([numbers.conj(), numbers.conj().imag])
    assert (conjugate.is_conj(), conjugate.tolist()) == (True, [1 - 2j, 3 + 4j])
    assert (negated.is_neg(), negated.tolist()) == (True, [-2, 4])
    assert same_storage(conjugate, negated)
    for shape in ((2, 3, 4, 5), (2, 1, 4, 1)):
        image = torch.ones(shape).to(memory_format=torch.channels_last)
        assert mirror.echo(image).stride() == image.stride()
    assert mirror.echo(torch._efficientzerotensor(2)).tolist() == [0, 0]


def test_other_layouts_and_subclasses_arrive_as_what_they_were(mirror):
    dense = torch.eye(4)
    repeated = torch.sparse_coo_tensor([[1, 0, 1]], torch.ones(3, 2), (4, 2))
    labelled, noted = (
        noise((2,), torch.uint16).as_subclass(Labelled),
        torch.nn.Parameter(torch.ones(2)),
    )
    labelled.label = noted.label = "x"
    for tensor in (
        *(repeated, repeated.coalesce(), dense.to_sparse().requires_grad_()),
        *(torch.zeros(2).to_sparse(), dense.to_sparse_csr(), dense.to_sparse_bsc((2, 2))),
        *(torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), dense.to("meta")),
        *(torch.quantize_per_tensor(dense, 0.5, 3, torch.quint8), labelled, noted),
        torch.frombuffer(bytearray(range(9)), dtype=torch.int32, offset=1),
    ):
        mirror.assert_arrives_exactly(tensor)


def unaligned(values, offset=1):
    """As a tensor in a mapped safetensors file is, unless the header's length suits it."""
    raw = bytearray(offset) + values.numpy().tobytes()
    tensor = torch.frombuffer(raw, dtype=values.dtype, offset=offset).view(values.shape)
    assert tensor.data_ptr() % tensor.element_size() != 0
    return tensor


@pytest.mark.parametrize("columns", [4, 1 << 14])
@pytest.mark.parametrize(
    "send",
    [
        lambda value: _core.round_trip(value, unpickle=False),
        *(baton.freeze, baton.share, as_multiprocessing),
    ],
    ids=["sent", "frozen", "shared", "queued"],
)
def test_unaligned_tensors_arrive_aligned_and_on_one_storage(send, columns):
    matrix = unaligned(torch.arange(4.0 * columns).view(4, columns))
    sent = [matrix.view(torch.uint8)[0, 3:], matrix, matrix.detach(), matrix[:, 1], matrix[2]]
    expected = describe(sent)
    arrived = send(sent)
    assert (describe(arrived), same_storage(*arrived)) == (expected, True)
    assert all(tensor.data_ptr() % tensor.element_size() == 0 for tensor in arrived)


@pytest.mark.parametrize("size", [64, 1 << 16])
def test_arrays_that_overlap_out_of_step_keep_their_values(mirror, size):
    raw = np.arange(size).astype("u1")
    for memory in (raw, mirror.echo(raw), baton.share(raw)):
        sent = [torch.frombuffer(memory, dtype=torch.int32, offset=at, count=9) for at in range(6)]
        mirror.assert_arrives_exactly([*sent, memory[3:35].view("i8"), memory[1:]])
    mirror.keep(sent[1])
    mirror.execute("x.zero_()")
    assert memory[:6].tolist() == [0] * 6


def test_unaligned_weights_are_published_with_their_ties():
    embedding = unaligned(torch.arange(1 << 15, dtype=torch.float32))
    bias = np.frombuffer(b"-" + np.arange(3.0).tobytes(), offset=1)
    publisher, reader = baton.weights()
    before = copied()
    publisher.publish({"embedding": embedding, "head": embedding.detach(), "bias": bias})
    assert copied() - before == embedding.nbytes + bias.nbytes
    state = reader.latest().state_dict()
    assert state["head"].data_ptr() == state["embedding"].data_ptr()
    assert (state["head"].tolist(), state["bias"].tolist()) == (embedding.tolist(), [0, 1, 2])


def test_a_sparse_tensor_needs_no_pickle_and_a_strangers_indices_are_checked():
    sparse = torch.eye(2).to_sparse().requires_grad_()
    assert describe(_core.round_trip(sparse, unpickle=False)) == describe(sparse)
    outside = torch.sparse_coo_tensor([[5]], [1.0], (2,), check_invariants=False)
    with pytest.raises(RuntimeError, match="index"):
        _core.round_trip(outside, unpickle=False)


def test_a_storage_and_its_views_arrive_as_one_storage(mirror):
    matrix = torch.arange(25.0).view(5, 5)
    sent = matrix.untyped_storage(), matrix, matrix[2], matrix[:, 1], matrix, matrix.storage()
    for extra in ((), sent[5:]):  # The typed storage makes a pickle of it.
        storage, whole, row, column, again, *typed = mirror.echo(sent[:5] + extra)
        assert again is whole
        assert {t.untyped_storage()._cdata for t in (whole, row, column)} == {storage._cdata}
        assert (row.storage_offset(), row.stride()) == (10, (1,))
        assert (column.storage_offset(), column.stride()) == (1, (5,))
        assert [one.tolist() for one in typed] == [one.tolist() for one in extra]
    row, column = mirror.echo([matrix[2], matrix[:, 1]])
    assert (same_storage(row, column), row.storage_offset()) == (True, 10)


def test_cpp_reads_a_tensor_and_a_numpy_scalar_as_its_own(peer):
    scorer = baton.spawn_command([peer], 100, actor="Scorer")
    step = baton.Record("Step", obs=torch.nn.Parameter(torch.ones(4)), reward=np.float32(0.5))
    assert scorer["Step"].ask(step).get(PATIENCE) == 104.5


def test_a_tensor_and_an_ndarray_on_one_memory_stay_on_one(mirror):
    array = np.zeros(4, "f4")
    tensor, tail = mirror.echo([torch.from_numpy(array), array[2:]])
    tensor += 1
    assert tail.tolist() == [1, 1]


def test_the_sender_sees_writes_to_a_shared_tensor_through_every_view(mirror):
    matrix = baton.share(torch.zeros(5, 5))
    column, before = matrix[:, 1], copied()
    assert matrix.share_memory_().is_shared()
    mirror.keep([matrix, column])
    mirror.execute("x[0].fill_(4)")
    assert (matrix.min(), column.min(), copied()) == (4, 4, before)
    assert same_storage(matrix, mirror.evaluate("x[1]"))


def test_parameters_keep_requires_grad_and_leave_gradient_and_hooks_behind(mirror):
    leaf, weight = torch.ones(2, requires_grad=True), torch.nn.Parameter(torch.ones(2))
    counter = torch.nn.Parameter(torch.arange(2), requires_grad=False)
    (leaf * weight).sum().backward()
    for tensor in (leaf, weight):
        tensor.register_hook(lambda grad: grad * 100)
    for sent in (leaf, weight, counter):
        arrived = mirror.echo(sent)
        assert (describe(arrived), arrived.grad, arrived.is_leaf) == (describe(sent), None, True)
        if sent.requires_grad:
            arrived.sum().backward()
            assert arrived.grad.tolist() == [1, 1]


def test_what_cannot_be_sent_raises_in_the_sender(mirror):
    leaf, freed = torch.ones(2, requires_grad=True), torch.ones(8)
    for result in (leaf * 2, (leaf * 1j).conj(), leaf.to_sparse(), {leaf * 2}):
        with pytest.raises(baton.InvalidArgumentError, match=r"non-leaf.*detach"):
            mirror.ref.keep.tell(result)
    for size in (8, 0):
        freed.untyped_storage().resize_(size)
        with pytest.raises(baton.InvalidArgumentError, match="resized"):
            mirror.ref.keep.tell(freed)


def test_a_negative_stride_is_an_error_and_no_abort():
    with pytest.raises(baton.UnsupportedError, match="negative stride"):
        _core.round_trip(baton.Variant("#array:::torch", np.ones(3)[::-1]))


def test_a_model_and_its_optimizer_arrive_joined(mirror):
    model = torch.nn.Linear(2, 1)
    original = copy.deepcopy(model.state_dict())
    twin, optimizer = mirror.echo((model, torch.optim.SGD(model.parameters(), lr=1)))
    twin(torch.ones(2)).backward()
    optimizer.step()
    assert torch.equal(twin.weight, original["weight"] - 1)
    assert describe(model.state_dict()) == describe(original)


def test_a_snapshot_costs_one_copy_and_is_the_receivers_own(mirror):
    tensor, before = torch.ones(1 << 18), copied()
    mirror.keep(tensor)
    mirror.execute("x += 1")
    assert (copied() - before, tensor.max(), tensor.is_shared()) == (1 << 20, 1, False)


def test_a_move_copies_nothing_and_leaves_the_tensor_empty(mirror):
    tensor, before = baton.empty(LARGE, torch.int16).fill_(3).view(2, -1), copied()
    for make_view in (lambda: tensor[0], tensor.detach, tensor.numpy, lambda: tensor._base):
        view = make_view()
        with pytest.raises(baton.InvalidArgumentError, match="another view"):
            baton.move(tensor)
        del view
    mirror.keep(baton.move(tensor))
    assert (tensor.numel(), copied()) == (0, before)
    back = mirror.evaluate("baton.move(x.add_(1))")
    assert back.tolist() == [[4] * (LARGE // 2)] * 2
    mirror.keep(baton.move(back))
    assert copied() == before


def test_a_frozen_tensor_is_forwarded_without_a_copy(mirror):
    tensor, before = baton.empty(LARGE, torch.float32).normal_(), copied()
    expected = tensor.clone()
    assert baton.freeze(tensor) is tensor
    back = mirror.echo(tensor[1:])
    assert (torch.equal(back, expected[1:]), copied()) == (True, before)
    assert mirror.evaluate("baton.stats()['live_bytes']") == 0


def test_for_multiprocessing_a_storage_is_shared_in_place_with_all_its_views(mirror):
    matrix = torch.zeros(3, 3)
    row, alias = matrix[1], matrix.numpy()
    arrived, array = as_multiprocessing([matrix[:, 0], np.zeros(1)])
    assert same_storage(arrived, matrix)
    assert (row.is_shared(), _arrays.in_pool(row.untyped_storage())) == (True, True)
    before = copied()
    mirror.keep(row)
    mirror.execute("x += 2")
    assert (matrix.sum(), arrived.tolist(), copied()) == (6, [0, 2, 0], before)
    assert (alias.sum(), array.flags.writeable) == (0, True)


def test_sharing_in_place_disturbs_neither_autograd_nor_an_optimizer(mirror):
    model = torch.nn.Linear(2, 1)
    optimizer, start = torch.optim.SGD(model.parameters(), lr=1), model.weight.detach().clone()
    loss = model(torch.ones(2, requires_grad=True))
    as_multiprocessing(model)
    mirror.keep(model)
    loss.backward()
    optimizer.step()
    assert mirror.evaluate("x.weight.tolist()") == (start - 1).tolist()


def test_threads_that_share_one_storage_at_once_get_one_block():
    tensor, start, arrived = torch.zeros(1 << 22), threading.Barrier(3), []

    def send():
        start.wait()
        arrived.append(as_multiprocessing(tensor))

    threads, before = [threading.Thread(target=send) for _ in range(3)], copied()
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(arrived), same_storage(tensor, *arrived), copied() - before) == (3, True, 1 << 24)


def test_a_storage_that_pytorch_shares_stays_where_it_is():
    tensor = torch.zeros(2)
    tensor.untyped_storage()._share_fd_cpu_()
    address = tensor.data_ptr()
    as_multiprocessing(tensor).add_(1)
    assert (tensor.tolist(), tensor.data_ptr()) == ([1, 1], address)


@needs_gpu
def test_a_cuda_tensor_is_sent_after_the_work_on_its_stream(mirror):
    with torch.cuda.stream(torch.cuda.Stream()):
        for send in (lambda tensor: tensor, baton.move, baton.freeze, baton.share):
            tensor = baton.empty((4, 4), torch.float32, device="cuda").zero_()
            torch.cuda._sleep(50_000_000)
            mirror.keep(send(tensor.add_(1)))
            assert mirror.evaluate("(x.device.type, x.sum().item())") == ("cuda", 16)


@needs_gpu
def test_cuda_views_arrive_exactly_and_on_one_storage(mirror):
    matrix = torch.arange(25.0, device="cuda").view(5, 5)
    for value in (matrix.T, matrix[:, 1], matrix[:0], torch.nn.Parameter(matrix)):
        mirror.assert_arrives_exactly(value)
    assert same_storage(*mirror.echo([matrix[2], matrix[:, 1]]))
    mirror.keep(as_multiprocessing(matrix[1]))
    mirror.execute("x.zero_(); torch.cuda.synchronize()")
    assert matrix[1].sum() == 0
