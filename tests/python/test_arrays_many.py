"""Messages of very many small arrays, such as an episode or a tokenized data set."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import numpy as np
import pytest
from mirror import describe, mirror, nothing_leaks
from support import PATIENCE, scaled

import baton
import baton.multiprocessing as mp
from baton import _core

COUNT = scaled(70_000, 1_000_000)
MOST_STORAGES = 1 << 20


def is_numbered(arrays):
    return [int(array[-1]) for array in arrays] == list(range(COUNT))


def numbered():
    return [np.full(4, number) for number in range(COUNT)]


def test_an_actor_takes_and_gives_them_with_a_pickle_or_without(mirror):
    arrays = numbered()
    assert is_numbered(mirror.echo(arrays))
    assert is_numbered(mirror.echo([arrays, {"has no form"}])[0])


def test_a_pool_takes_and_gives_them():
    with mp.Pool(1) as pool:
        assert is_numbered(pool.apply_async(list, (numbered(),)).get(4 * PATIENCE))


def test_plain_ones_may_be_more_than_a_message_has_storages(mirror):
    mirror.keep([np.empty(1, "u1") for _ in range(MOST_STORAGES + 1)])
    assert mirror.evaluate("len(x)") == MOST_STORAGES + 1


def test_among_many_each_array_keeps_its_rights_its_views_and_its_identity(mirror):
    matrix, shared = np.arange(6).reshape(2, 3), baton.share(np.zeros(2))
    locked, large, moved = np.ones(2), np.arange(1 << 14), baton.empty(2)
    locked.setflags(write=False)
    sender, receiver = baton.channel(1)
    plain = [matrix, matrix.T[::-1], matrix, locked, large, large[1:], np.ones((0, 2)), np.array(1)]
    plain += [np.zeros(2, "M8[s]"), baton.freeze(np.ones(2))]
    filler = [np.ones(1) for _ in range(5000)]
    mirror.keep([plain, shared[1:], sender, baton.move(moved), filler, {1}])
    assert not moved.flags.writeable
    assert mirror.evaluate("mirror.describe(x[0])") == describe(plain)
    mirror.execute("x[0][0][0, 2] = x[0][4][1] = x[1][0] = 9; x[2].send(x[0][0] is x[0][2])")
    assert mirror.evaluate("x[0][1][0, 0], x[0][5][0]") == (9, 9)
    assert (shared.tolist(), receiver.recv(PATIENCE), matrix[0, 2]) == ([0, 9], True, 2)

    watched = _core.round_trip([plain, filler, {1}], fan_out=True)[0]
    assert describe(watched) == describe(plain)


def negate_and_return(there, back):
    tensors = there.get()
    for tensor in tensors[:: COUNT // 10]:
        tensor.neg_()
    back.put(tensors)
    there.get()


def test_tensors_on_a_queue_are_all_shared():
    torch = pytest.importorskip("torch")
    tensors = [torch.full((2,), number) for number in range(COUNT)]
    there, back = mp.Queue(), mp.Queue()
    child = mp.Process(target=negate_and_return, args=(there, back))
    child.start()
    there.put(tensors)
    returned = back.get(timeout=4 * PATIENCE)
    there.put(None)
    child.join(PATIENCE)
    negated = range(0, COUNT, COUNT // 10)
    assert [-int(tensors[number][0]) for number in negated] == list(negated)
    assert [each.data_ptr() for each in returned] == [each.data_ptr() for each in tensors]


def test_tensors_reach_an_actor_each_with_its_own_storage(mirror):
    torch = pytest.importorskip("torch")
    tensors = mirror.echo([[torch.full((2,), number) for number in range(COUNT)], {1}])[0]
    assert is_numbered(tensors)
    assert {tensor.untyped_storage().nbytes() for tensor in tensors} == {16}
