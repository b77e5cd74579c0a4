"""What Python adds to `baton.Group`. tests/collectives has every dtype, size and back end."""

import asyncio
import concurrent.futures
import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from processes import FORK, await_sleep, finish, started
from support import PATIENCE, eventually, python_environment, scaled

import baton

every_host_backend = pytest.mark.parametrize("backend", ["shared_memory", "gloo"])


@pytest.fixture
def meeting(tmp_path, request):
    if "backend" in request.fixturenames:
        try:
            baton.Group("", 0, 1, backend=request.getfixturevalue("backend")).leave()
        except baton.UnsupportedError as error:
            pytest.skip(str(error))
    return tmp_path / "meeting"


def join_and_run(body, meeting, rank, size, backend="shared_memory"):
    with baton.Group(meeting, rank, size, backend=backend, timeout=PATIENCE) as group:
        body(group)


def start_ranks(body, meeting, size, backend="shared_memory"):
    return [started(join_and_run, body, meeting, rank, size, backend) for rank in range(size)]


def on_threads(body, meeting, size):
    with concurrent.futures.ThreadPoolExecutor(size) as threads:
        for rank in [threads.submit(join_and_run, body, meeting, r, size) for r in range(size)]:
            rank.result()


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def every_operation(group, run, length=10, copy=np.copy):
    rank, size = group.rank, group.size
    every = np.arange(size * size * length, dtype=np.float32).reshape(size, size, length)
    own = copy(every[rank])

    def result_of(name, *arguments, at=0):
        run(name, *arguments)
        return arguments[at]

    run("barrier")
    same(result_of("broadcast", copy(own), 1), every[1])
    for reduction, reference in (("sum", np.sum), ("product", np.prod), ("min", np.min)):
        same(result_of("all_reduce", copy(own), reduction), reference(every, 0))
    same(result_of("all_reduce", copy(own), "mean"), every.mean(0))
    same(result_of("reduce", copy(own), 2, "max"), every.max(0) if rank == 2 else own)
    same(result_of("all_gather", own, np.empty_like(every), at=1), every)
    whole = np.empty_like(every) if rank == 1 else None
    same(result_of("gather", own, whole, 1, at=1), every if rank == 1 else None)
    same(result_of("scatter", every if rank == 0 else None, np.empty_like(own), 0, at=1), own)
    same(result_of("reduce_scatter", own, np.empty_like(own[0]), at=1), every.sum(0)[rank])
    same(result_of("all_to_all", own, np.empty_like(own), at=1), every[:, rank])


@every_host_backend
def test_every_operation_agrees_with_numpy_blocking_or_started(meeting, backend):
    def body(group):
        every_operation(group, lambda name, *rest: getattr(group, name)(*rest))
        every_operation(group, lambda name, *rest: getattr(group, f"start_{name}")(*rest).get())

    finish(*start_ranks(body, meeting, 3, backend))
    assert not list(meeting.parent.iterdir())


def test_an_array_in_the_pool_is_not_copied_and_can_be_moved_afterwards(meeting):
    def body(group):
        array = baton.empty(1000, np.int64)
        array[:] = group.rank + 1
        group.all_reduce(array)
        same(array, np.full(1000, 3))
        assert baton.stats()["bytes_copied"] == 0
        baton.move(array)

    finish(*start_ranks(body, meeting, 2))


def test_long_arrays_agree_with_numpy_though_only_some_ranks_have_them_in_the_pool(meeting):
    def pooled(array):
        made = baton.empty(array.shape, array.dtype)
        made[...] = array
        return made

    def body(group):
        copy = pooled if group.rank == 1 else np.copy
        every_operation(group, lambda name, *rest: getattr(group, name)(*rest), 60_003, copy)

    finish(*start_ranks(body, meeting, 3))


def test_an_array_on_the_heap_may_be_larger_than_the_pool_and_is_copied_once(meeting):
    def body(group):
        array = np.full(3 << 20, group.rank + 1, np.int32)
        group.all_reduce(array)
        assert (array == 3).all()
        assert baton.stats()["bytes_copied"] == array.nbytes

    baton.configure(pool_bytes=8 << 20)
    finish(*start_ranks(body, meeting, 2))


def test_a_strided_view_is_written_and_its_neighbours_are_not(meeting):
    def body(group):
        for array in (np.empty((4, 4), np.int16), baton.empty((4, 4), np.int16)):
            array[:] = group.rank + 1
            group.all_reduce(array[::-1, 1])
            same(array, np.int16([[group.rank + 1, 3, group.rank + 1, group.rank + 1]] * 4))

    on_threads(body, meeting, 2)


def test_started_operations_keep_their_arrays_and_can_be_awaited(meeting):
    def body(group):
        arrays = [np.full(100_000, index) for index in range(5)]
        for _ in range(5):
            group.start_all_reduce(np.ones(100_000))
        futures = [group.start_all_reduce(array) for array in arrays]

        async def wait_for_all():
            assert [await future for future in futures] == [None] * 5

        asyncio.run(wait_for_all())
        same(np.stack(arrays), np.repeat(np.arange(0, 10, 2), 100_000).reshape(5, -1))

    on_threads(body, meeting, 2)


def test_one_ranks_bad_argument_is_raised_on_all_and_the_group_goes_on(meeting):
    locked = np.zeros(3)
    locked.flags.writeable = False
    cases = [
        ((locked,), baton.InvalidArgumentError, "rank 1 cannot begin all_reduce.*read-only"),
        (([1.0, 2.0, 3.0],), baton.TypeMismatchError, "rank 1 .* takes arrays, not a list"),
        ((None,), baton.TypeMismatchError, "rank 1 .* arrays of numbers"),
        ((np.array(["a"]),), baton.TypeMismatchError, "rank 1 .* arrays of numbers"),
        ((np.zeros(3), "avg"), baton.InvalidArgumentError, "rank 1 .* one of sum, product"),
        ((np.zeros(4),), baton.TypeMismatchError, r"f64\[3\], sum\), but rank 1 .*f64\[4\]"),
    ]

    def body(group):
        array = np.ones(3)
        for arguments, kind, words in cases:
            with pytest.raises(kind, match=words):
                group.all_reduce(*(arguments if group.rank == 1 else (array,)))
        group.all_reduce(array)
        same(array, np.full(3, 2.0))

    on_threads(body, meeting, 2)


@every_host_backend
def test_survivors_name_a_killed_rank_whose_forked_child_lives_and_regroup(meeting, backend):
    reader, writer = os.pipe()

    def body(group):
        if group.rank == 0:
            os.close(writer)
            if os.fork() == 0:
                os.read(reader, 1)  # Until the survivors and the test have closed the pipe.
                os._exit(0)
            os.kill(os.getpid(), signal.SIGKILL)
        former = np.array([group.rank])
        with pytest.raises(baton.ClosedError, match="rank 0 has died"):
            group.all_reduce(np.ones(3))
        group.regroup()
        assert (group.rank, group.size) == (former[0] - 1, 2)
        group.all_reduce(former)
        assert former[0] == 3

    killed, *survivors = start_ranks(body, meeting, 3, backend)
    try:
        finish(*survivors)
    finally:
        os.close(reader)
        os.close(writer)
    killed.join(PATIENCE)


@every_host_backend
def test_a_rank_may_exit_as_soon_as_its_last_operation_returns(meeting, backend):
    def body(group):
        array = np.ones(100_000)
        group.all_reduce(array)
        os._exit(0 if array[-1] == 4 else 1)

    finish(*start_ranks(body, meeting, 4, backend))


@every_host_backend
def test_ctrl_c_ends_an_operation_and_tells_the_other_ranks(meeting, backend):
    is_about_to_wait = FORK.Event()

    def body(group):
        with pytest.raises(KeyboardInterrupt):
            is_about_to_wait.set()
            group.barrier()
        with pytest.raises(baton.ClosedError, match="has left"):
            group.barrier()

    other = started(join_and_run, body, meeting, 1, 2, backend)
    with baton.Group(meeting, 0, 2, backend=backend, timeout=PATIENCE) as group:
        assert is_about_to_wait.wait(PATIENCE)
        await_sleep(other)
        os.kill(other.pid, signal.SIGINT)
        finish(other)
        with pytest.raises(baton.ClosedError, match=r"rank 1 .*has left"):
            group.barrier()


def test_ctrl_c_ends_a_meeting_and_leaves_no_file(meeting):
    def body():
        with pytest.raises(KeyboardInterrupt):
            baton.Group(meeting, 0, 2)

    alone = started(body)
    eventually(meeting.exists)
    os.kill(alone.pid, signal.SIGINT)
    finish(alone)
    assert not meeting.exists()


@pytest.fixture
def port():
    """One that nobody else is given, and at which a meeting can still listen."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        yield reservation.getsockname()[1]


@pytest.mark.parametrize("is_on_one_host", [True, False])
def test_ranks_meet_by_a_launchers_variables(tmp_path, port, is_on_one_host):
    source = "import baton, numpy; g = baton.Group(); x = numpy.ones(1); g.all_reduce(x); print(x)"
    shared = python_environment() | {
        "TMPDIR": str(tmp_path),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2" if is_on_one_host else "1",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port - 1),
    }
    programs = [
        subprocess.Popen(
            [sys.executable, "-c", source], env=shared | {"RANK": rank}, stdout=subprocess.PIPE
        )
        for rank in "01"
    ]
    try:
        assert [each.communicate(timeout=PATIENCE)[0] for each in programs] == [b"[2.]\n"] * 2
    finally:
        for each in programs:
            each.kill()


def test_sparse_parts_are_summed_as_numpy_arrays(meeting):
    def body(group):
        indices = np.array([[3, group.rank], [1, 0]])
        total = group.all_reduce_sparse((indices, np.array([1.0, 10.0]), (4, 2)))
        same(total[0], np.array([[0, 1, 3], [0, 0, 1]]))
        same(total[1], np.array([10.0, 10.0, 2.0]))
        assert total[2] == (4, 2)

    on_threads(body, meeting, 2)


def test_torch_parameters_bfloat16_and_sparse_gradients(meeting):
    torch = pytest.importorskip("torch")

    def sparse_gradient(rank):
        table = torch.nn.Embedding(6, 3, sparse=True)
        table(torch.tensor([rank, 5, 5])).sum().backward()
        return table.weight.grad

    def body(group):
        weight = torch.nn.Parameter(torch.full((2, 3), float(group.rank)))
        group.broadcast(weight, 1)
        assert weight.requires_grad and weight.tolist() == [[1.0] * 3] * 2
        narrow = torch.full((3, 40), group.rank + 1.0, dtype=torch.bfloat16).t()
        group.start_all_reduce(narrow, "mean").get()
        assert narrow.eq(1.5).all()
        total = group.all_reduce_sparse(sparse_gradient(group.rank))
        assert total.is_coalesced()
        assert total.to_dense().equal((sparse_gradient(0) + sparse_gradient(1)).to_dense())

    on_threads(body, meeting, 2)


def regroup_until_four_have_died(meeting, rank, backend, reports):
    group = baton.Group(meeting, rank, 6, backend=backend, timeout=PATIENCE)
    reports.put("joined")
    while True:
        try:
            group.all_reduce(count := np.ones(1))
            if group.size <= 2:
                return reports.put(int(count[0]))
        except baton.ClosedError:
            while True:
                with contextlib.suppress(baton.ClosedError):
                    group.regroup()
                    break


@every_host_backend
def test_survivors_of_deaths_in_quick_succession_end_up_in_one_group(meeting, backend):
    seed = int(os.environ.get("BATON_SEED", "1"))
    print("seed", seed)
    chance = random.Random(seed)
    for _ in range(scaled(12, 300)):
        reports = FORK.Queue()
        arguments = [(meeting, rank, backend, reports) for rank in range(6)]
        ranks = [started(regroup_until_four_have_died, *each) for each in arguments]
        assert all(reports.get(timeout=PATIENCE) == "joined" for _ in ranks)
        chance.shuffle(ranks)
        for doomed in ranks[2:]:
            time.sleep(chance.uniform(0, 0.008))
            doomed.kill()
        finish(*ranks[:2])
        assert [reports.get(timeout=PATIENCE) for _ in range(2)] == [2, 2]
        for doomed in ranks[2:]:
            doomed.join()
