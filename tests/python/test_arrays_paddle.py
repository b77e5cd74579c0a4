"""PaddlePaddle's tensors, to actors and through baton.multiprocessing."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import ctypes
import multiprocessing
import threading

import numpy as np
import pytest
from mirror import copied, mirror, nothing_leaks
from processes import FORK, finish, in_dev_shm, started
from support import PATIENCE

import baton
import baton.multiprocessing as mp
from baton import _core
from baton._arrays.libraries import DTYPE_NAMES

paddle = pytest.importorskip("paddle", reason="PaddlePaddle is not installed")

Parameter = paddle.base.framework.EagerParamBase


def describe(tensor):
    """With its bits, which `numpy()` does not give for every dtype."""
    flags = (
        type(tensor),
        tensor.dtype,
        tuple(tensor.shape),
        tensor.stop_gradient,
        tensor.persistable,
    )
    name = tensor.name if isinstance(tensor, Parameter) else None
    dense = tensor.detach() if tensor.is_contiguous() else tensor.detach().clone().contiguous()
    size = tensor.size * tensor.element_size()
    return *flags, name, [*vars(tensor)], size and ctypes.string_at(dense.data_ptr(), size)


def through_a_queue(value):
    queue = mp.Queue()
    queue.put(value)
    return queue.get(timeout=PATIENCE)


@pytest.fixture(params=["actor", "actor with a pickle", "queue"])
def send(request, mirror):
    if request.param == "actor":
        return mirror.echo
    if request.param == "queue":
        return through_a_queue
    return lambda value: mirror.echo([value, {1}])[0]


def parameter(**attributes):
    return paddle.nn.Layer().create_parameter([3, 4], paddle.ParamAttr(**attributes))


@pytest.mark.parametrize("name", DTYPE_NAMES[: DTYPE_NAMES.index("complex128") + 1])
def test_every_dtype_arrives_bit_for_bit_in_any_shape(send, name):
    dtype = getattr(paddle.base.core.DataType, name.upper())
    raw = paddle.to_tensor(np.random.default_rng(7).integers(0, 2, (3, 32), np.uint8))
    width = raw.view(dtype).element_size()
    empty = paddle.empty([2, 0, 3], f"int{8 * width}" if width <= 8 else dtype)
    for part in (raw, raw[0], empty):
        sent = part.view(dtype)
        expected = describe(sent)
        assert (describe(send(sent)), describe(sent)) == (expected, expected)


@pytest.mark.parametrize("columns", [4, 1 << 13])
def test_views_arrive_with_their_values_and_on_one_memory(send, columns):
    def views():
        whole = paddle.arange(3.0 * columns).reshape([3, columns])
        return [whole, whole.T, whole[:, 1], whole[0], whole[0, 1], whole[::-1, 1::2], whole[:0]]

    expected = [*map(describe, views())]
    assert [describe(send(view)) for view in views()] == expected
    arrived = send(views())
    assert [*map(describe, arrived)] == expected
    arrived[0][:] = 5
    assert all(np.all(view.numpy() == 5) for view in arrived)


def test_an_empty_tensor_prints_as_it_did(send):
    assert str(send(paddle.to_tensor([]))) == str(paddle.to_tensor([]))


def test_tensors_at_one_address_keep_their_memory_in_either_order_and_then_free_it(mirror):
    for first in (0, 1):
        whole = paddle.ones([4, 1 << 13])
        pair = _core.round_trip([whole, whole[0]])
        assert pair[0].data_ptr() == pair[1].data_ptr()
        del pair[first]
        scribbles = [_core.round_trip(paddle.zeros(whole.shape)) for _ in range(8)]
        assert (pair[0].min(), scribbles[0].max()) == (1, 0)


def test_parameters_keep_their_name_flags_and_attributes(send):
    needy = paddle.ones([2])
    needy.stop_gradient, needy.note = False, {"made": (1, 2)}
    decayed = parameter(regularizer=paddle.regularizer.L2Decay(0.25), learning_rate=0.5)
    for sent in (parameter(), parameter(trainable=False), decayed, needy):
        arrived = send(sent)
        assert (describe(arrived), arrived.is_leaf) == (describe(sent), True)
        if not sent.stop_gradient:
            arrived.sum().backward()
            assert arrived.grad.min() == 1
    assert (send(decayed).regularizer._coeff, send(needy).note) == (0.25, {"made": (1, 2)})
    assert send(decayed).optimize_attr == {"learning_rate": 0.5}
    assert not send(parameter(trainable=False)).trainable


def train(layer):
    optimizer = paddle.optimizer.SGD(1.0, layer.parameters())
    layer(paddle.ones([2])).sum().backward()
    optimizer.step()


def test_a_layer_can_be_trained_where_it_arrives_and_published(mirror):
    layer = paddle.nn.Linear(2, 1)
    start, twin = layer.weight.numpy(), mirror.echo(layer)
    train(twin)
    publisher, reader = baton.weights()
    publisher.publish(twin)
    np.testing.assert_array_equal(reader.latest().arrays()["weight"], start - 1)
    np.testing.assert_array_equal(layer.weight.numpy(), start)


def test_a_non_leaf_that_needs_a_gradient_is_refused_on_a_queue():
    for result in (parameter() * 2, through_a_queue(parameter())[0]):
        with pytest.raises(baton.InvalidArgumentError, match=r"non-leaf.*detach"):
            through_a_queue(result)


def test_only_the_first_put_copies_and_threads_agree_on_the_copy():
    tensor, start, arrived = paddle.zeros([1 << 21]), threading.Barrier(3), []

    def put():
        start.wait()
        arrived.append(through_a_queue(tensor))

    threads = [threading.Thread(target=put) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    before = copied()
    arrived.append(through_a_queue(tensor))
    assert ([each.data_ptr() for each in arrived], copied()) == ([tensor.data_ptr()] * 4, before)


def fill(tensors):
    with paddle.no_grad():
        for tensor in tensors:
            tensor[:] = 5
    return paddle.ones([2])


def serve(arguments, queue, pipe, layer):
    fill(arguments)
    train(layer)
    queue.put(fill(pipe.recv() + queue.get()))


def things():
    """With a view of what is sent too, and a view of what is not."""
    weight = parameter()
    return [weight[:, 1].detach(), weight, paddle.zeros([3, 3])[:, 2], paddle.zeros([2], "int64")]


def are_filled(tensors):
    return all(np.all(tensor.numpy() == 5) for tensor in tensors)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_parent_sees_a_childs_writes_however_the_tensors_went(method):
    context = mp.get_context(method)
    arguments, queued, piped, pooled = things(), things(), things(), things()
    layer, queue, (near, far) = paddle.nn.Linear(2, 1), context.Queue(), context.Pipe()
    if method == "fork":  # Which sends nothing, and so shares only what has been sent before.
        through_a_queue((arguments, layer))
    start = layer.weight.numpy()
    child = started(serve, arguments, queue, far, layer, context=context)
    near.send(piped)
    queue.put(queued)
    finish(child)
    with context.Pool(1) as pool:
        returned = pool.apply(fill, (pooled,))
    assert [*map(are_filled, (arguments, queued, piped, pooled))] == [True] * 4
    np.testing.assert_array_equal(layer.weight.numpy(), start - 1)
    assert (queue.get().tolist(), returned.tolist()) == (
        [1, 1],
        [1, 1],
    )  # Both senders have exited.
    assert not in_dev_shm()


def test_paddles_own_pickler_leaves_a_shared_tensor_where_it_is():
    tensors = through_a_queue(things())
    addresses = [tensor.data_ptr() for tensor in tensors]
    receiving, sending = multiprocessing.Pipe(duplex=False)
    child = started(lambda: fill(receiving.recv()))
    sending.send(tensors)
    finish(child)
    assert (are_filled(tensors), [tensor.data_ptr() for tensor in tensors]) == (True, addresses)
