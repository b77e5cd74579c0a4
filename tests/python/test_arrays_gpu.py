"""DLPack's stream protocol, with a library of the tests' own on a real or simulated driver."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import concurrent.futures

import numpy as np
import pytest
from mirror import copied, mirror, nothing_leaks
from support import PATIENCE, eventually

import baton

try:
    import toy_cuda
except (OSError, AssertionError):
    pytest.skip("there is no CUDA driver with a GPU, real or simulated", allow_module_level=True)


def seen_after_pending_write(mirror, array, send):
    """What arrives of `array` if a write of sevens to it is still queued when it is sent."""
    sevens = toy_cuda.array([7] * array.size)
    mirror.keep(sevens)  # The first send of a class, and to a process, has more to do.
    with concurrent.futures.ThreadPoolExecutor(1) as thread, toy_cuda.Gate() as gate:
        array.assign(sevens)
        sent = thread.submit(lambda: mirror.keep(send(array)))
        assert not concurrent.futures.wait([sent], timeout=0.2).done
        gate.word.value = 1
        sent.result(PATIENCE)
    return mirror.evaluate("x.tolist()")


def test_a_snapshot_follows_earlier_work_and_not_later_work(mirror):
    array = toy_cuda.array([0, 0, 0])
    assert seen_after_pending_write(mirror, array, lambda array: array) == [7, 7, 7]
    array.assign(toy_cuda.array([1, 1, 1]))
    assert (array.tolist(), mirror.evaluate("x.tolist()")) == ([1, 1, 1], [7, 7, 7])


def test_a_shared_array_is_sent_after_its_pending_work_and_is_not_copied(mirror):
    shared = baton.share(toy_cuda.array([0, 0, 0]))
    assert seen_after_pending_write(mirror, shared, lambda array: array) == [7, 7, 7]
    before = copied()
    mirror.keep(shared)
    mirror.execute("x.assign(toy_cuda.array([1, 2, 3])); x.tolist()")
    assert (shared.tolist(), copied()) == ([1, 2, 3], before)


def test_views_arrive_exactly_and_on_one_storage(mirror):
    array = toy_cuda.array(range(8))
    head, tail, empty = mirror.echo([array[:5], array[3:], array[:0]])
    assert (head.tolist(), tail.tolist(), empty.size) == ([0, 1, 2, 3, 4], [3, 4, 5, 6, 7], 0)
    assert tail.address - head.address == 12
    assert mirror.echo(array[::-1]).tolist() == [7, 6, 5, 4, 3, 2, 1, 0]


def test_a_view_with_gaps_arrives_exactly(mirror):
    try:
        assert mirror.echo(toy_cuda.array(range(8))[1::3]).tolist() == [1, 4, 7]
    except baton.UnsupportedError as error:
        assert "built without" in str(error)
        pytest.skip("Baton was built without the CUDA toolkit")


def test_memory_is_not_reused_while_the_consumers_stream_reads_it(monkeypatch):
    frozen = baton.freeze(toy_cuda.array([1, 2]))
    other, result = toy_cuda.array([8, 9]), toy_cuda.array([0, 0])
    with toy_cuda.Gate(), monkeypatch.context() as patch:
        result.assign(frozen)
        del frozen
        patch.setattr(toy_cuda, "current", toy_cuda.new_stream())
        assert baton.freeze(other).tolist() == [8, 9]
    assert result.tolist() == [1, 2]


def test_a_consumers_stream_waits_for_an_earlier_consumers(monkeypatch):
    shared, sevens = baton.share(toy_cuda.array([0, 0])), toy_cuda.array([7, 7])
    result = toy_cuda.array([0, 0])
    with toy_cuda.Gate():
        shared.assign(sevens)
        monkeypatch.setattr(toy_cuda, "current", toy_cuda.new_stream())
        result.assign(toy_cuda.from_dlpack(shared.owner[1]))
        assert toy_cuda.try_call("cuStreamQuery", toy_cuda.current) == toy_cuda.NOT_READY
    assert result.tolist() == [7, 7]


def test_the_pools_counters_follow_an_array_and_its_cache_is_given_back():
    frozen = baton.freeze(toy_cuda.array(range(100)))
    held = baton.gpu_stats()
    assert 400 == held["requested_bytes"] <= held["allocated_bytes"] == held["active_bytes"]
    assert held["active_bytes"] <= held["reserved_bytes"] <= held["budget_bytes"]
    del frozen
    eventually(lambda: baton.gpu_stats("cuda:0")["active_bytes"] == 0)
    assert baton.gpu_stats()["reserved_bytes"] == held["reserved_bytes"]
    baton.empty_gpu_cache()
    after = baton.gpu_stats()
    for name in ("allocated_bytes", "active_bytes", "requested_bytes", "reserved_bytes"):
        assert after[name] == 0 < held[name] <= after[f"peak_{name}"] == held[f"peak_{name}"]


def test_streams_that_dlpack_forbids_are_refused():
    exporter = baton.freeze(toy_cuda.array([1])).owner[1]
    for stream in (0, 2, -2):
        with pytest.raises(BufferError, match="stream"):
            exporter.__dlpack__(stream=stream)
    for stream in (None, 1, -1):
        assert "dltensor" in repr(exporter.__dlpack__(stream=stream))


class FirstColumn(baton.Actor):
    @baton.batched(max_size=2, max_delay=None)
    def of_gpu_arrays(self, batch):
        return {"rows": np.zeros(2), "column": batch.tolist()}

    @baton.batched(max_size=2, max_delay=None, device="cuda:0")
    def of_host_arrays(self, batch):
        return {"rows": np.zeros(2), "column": toy_cuda.from_dlpack(batch).tolist()}


def test_a_batch_is_made_on_the_gpu_of_its_arrays_or_on_the_one_that_is_named():
    model = baton.spawn(FirstColumn)
    on_gpu = [model.of_gpu_arrays.ask(toy_cuda.array([n, 0, 0])) for n in (1, 2)]
    on_host = [model.of_host_arrays.ask(np.array([n, 0, 0], np.int32)) for n in (3, 4)]
    assert [reply.get(PATIENCE)["column"] for reply in on_gpu] == [1, 2]
    assert [reply.get(PATIENCE)["column"] for reply in on_host] == [3, 4]


def test_a_group_sums_arrays_on_a_gpu_after_their_pending_work(tmp_path):
    def join(rank):
        return baton.Group(tmp_path / "meeting", rank, 2, timeout=PATIENCE)

    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        groups = list(threads.map(join, range(2)))
    arrays = [toy_cuda.array([0, 0, 0]), baton.share(toy_cuda.array([1, 2, 3]))]
    sevens = toy_cuda.array([7, 7, 7])
    with toy_cuda.Gate() as gate:
        arrays[0].assign(sevens)
        sums = [group.start_all_reduce(array) for group, array in zip(groups, arrays, strict=True)]
        gate.word.value = 1
        assert [each.get(PATIENCE) for each in sums] == [None, None]
    assert [array.tolist() for array in arrays] == [[8, 9, 10]] * 2
