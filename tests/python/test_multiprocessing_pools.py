"""Pools and executors, with NumPy alone."""

import concurrent.futures
import contextlib
import copy
import multiprocessing
import os
import signal
import threading

import numpy as np
import pytest
from processes import (
    FORK,
    every_method,
    finish,
    started,
)
from support import PATIENCE, eventually

import baton
import baton.multiprocessing as mp
from baton.multiprocessing.pool import Pool


def fill(buffer, number):
    buffer[:] = number
    return np.full(3, -number)


@every_method
def test_pool_fills_shared_buffers_and_returns_new_arrays(context):
    buffers = [baton.share(np.zeros(3)) for _ in range(4)]
    with context.Pool(2) as pool:
        returned = pool.starmap(fill, zip(buffers, range(4), strict=True))
    assert [buffer[2] for buffer in buffers] == [0, 1, 2, 3]
    assert [array[2] for array in returned] == [0, -1, -2, -3]


def square_or_fail(number):
    if number == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    return threading.Lock() if number == "lock" else number**2


def test_pool_fails_only_the_task_whose_worker_was_killed():
    with FORK.Pool(2) as pool:
        results = [pool.apply_async(square_or_fail, (task,)) for task in (1, "die", 3, "die", 5)]
        assert [result.get(PATIENCE) for result in results[::2]] == [1, 9, 25]
        for result in results[1::2]:
            with pytest.raises(mp.ProcessExitedException, match="SIGKILL"):
                result.get(PATIENCE)
        with pytest.raises(mp.ProcessExitedException):
            pool.map_async(square_or_fail, [*range(20), "die"]).get(PATIENCE)
        for worker in list(pool._pool):
            worker.kill()
        assert pool.map_async(square_or_fail, range(9)).get(PATIENCE) == [n**2 for n in range(9)]


class Fatal:
    def __reduce__(self):
        return square_or_fail, ("die",)


def test_each_death_in_a_long_backlog_fails_the_one_task_that_was_taken():
    tasks = list(range(900))
    tasks[100], tasks[101], tasks[700] = "die", Fatal(), "die"
    with FORK.Pool(3) as pool:
        results = [pool.apply_async(square_or_fail, (task,)) for task in tasks]
        for task, result in zip(tasks, results, strict=True):
            if isinstance(task, int):
                assert result.get(PATIENCE) == task**2
            else:
                with pytest.raises(mp.ProcessExitedException, match="SIGKILL"):
                    result.get(PATIENCE)


EVENTS = []


def await_event(_argument=None):
    return EVENTS[0].wait(PATIENCE)


def test_no_task_waits_behind_a_long_one_while_a_worker_is_free():
    EVENTS[:] = [mp.Event()]
    with FORK.Pool(2) as pool:
        long = pool.apply_async(await_event)
        assert pool.map_async(abs, range(600), 1).get(PATIENCE) == list(range(600))
        EVENTS.pop().set()
        assert long.get(PATIENCE)


def test_pool_sends_no_large_tasks_ahead_of_its_workers():
    EVENTS[:] = [mp.Event()]
    made = []

    def arrays():
        for number in range(8):
            made.append(number)
            yield np.zeros(2 << 20, np.uint8)

    with FORK.Pool(2) as pool:
        results = pool.imap(await_event, arrays())
        eventually(lambda: pool._workers._awaits_room)
        assert made == [0, 1, 2]
        EVENTS.pop().set()
        assert list(results) == [True] * 8


def outlast_sigterm():
    """Returns from SIGTERM, and leaves its process to die of the next signal."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        EVENTS[0].set()
        signal.pause()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, 0.1)


def set_event():
    EVENTS[1].set()


def test_worker_that_outlasts_terminate_begins_no_other_task():
    EVENTS[:] = [mp.Event(), mp.Event()]
    with FORK.Pool(1) as pool:
        pool.apply_async(outlast_sigterm)
        pool.apply_async(set_event)
        assert await_event()
        eventually(lambda: pool._workers._tasks.size() == 1)
    assert not EVENTS.pop().is_set()
    EVENTS.clear()


def test_long_chunks_of_numbers_keep_their_types_and_values():
    with FORK.Pool(2) as pool:
        for last in (0, 0.5, True, 2**70):
            numbers = [*range(20_000), last]
            assert repr(pool.map(copy.copy, numbers)) == repr(numbers)


def test_function_that_its_worker_lacks_fails_only_its_task(monkeypatch):
    def late():
        pass

    with FORK.Pool(1) as pool:
        late.__qualname__ = "late"
        monkeypatch.setitem(globals(), "late", late)
        with pytest.raises(AttributeError, match="late"):
            pool.apply(late)
        assert pool.apply(int, ("11",), {"base": 2}) == pool.apply(round, (3.1,), {"ndigits": 0})


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


def test_pool_reports_what_fails_in_a_task_or_on_its_way():
    with FORK.Pool(1) as pool:
        with pytest.raises(TypeError) as raised:
            pool.apply(square_or_fail, ("text",))
        assert "in square_or_fail" in str(raised.value.__cause__)
        del raised
        for call, error in (
            ((square_or_fail, ("lock",)), multiprocessing.pool.MaybeEncodingError),
            ((abs, (threading.Lock(),)), TypeError),
            ((abs, (Unloadable(),)), ValueError),
            ((Unloadable,), ValueError),
        ):
            with pytest.raises(error):
                pool.apply_async(*call).get(PATIENCE)
        assert list(pool.imap(abs, range(0, -5, -1))) == [0, 1, 2, 3, 4]
        assert list(pool.imap_unordered(abs, [])) == []


def test_result_that_is_larger_than_its_workers_memory_fails_only_its_task():
    baton.configure(pool_bytes=8 << 20)
    with FORK.Pool(1) as pool:
        worker = pool.apply(os.getpid)
        with pytest.raises(multiprocessing.pool.MaybeEncodingError, match="ExhaustedError"):
            pool.apply_async(np.ones, (2 << 20,)).get(PATIENCE)
        assert pool.apply(os.getpid) == worker


def test_pool_whose_workers_cannot_start_fails_its_tasks():
    with FORK.Pool(1, initializer=os._exit, initargs=(3,)) as pool:
        for _ in range(2):
            with pytest.raises(mp.ProcessExitedException, match="exit code 3"):
                pool.apply_async(abs, (1,)).get(PATIENCE)


def test_closed_pool_finishes_its_tasks_with_workers_that_retire():
    pool = FORK.Pool(2, maxtasksperchild=1)
    pids = []
    for _ in range(8):
        pool.apply_async(os.getpid, callback=pids.append)
    pool.close()
    with pytest.raises(ValueError, match="not running"):
        pool.apply(abs, (1,))
    pool.join()
    assert len(set(pids)) == 8
    assert not mp.active_children()


class Parent(FORK.Process):
    daemon = property(lambda self: False, lambda self, value: None)


class ContextOfParents(type(FORK)):
    Process = Parent


class PoolOfParents(Pool):
    @staticmethod
    def Process(context, *args, **kwargs):  # noqa: N802
        return Parent(*args, **kwargs)


def have_a_child():
    finish(started(os.getpid))


def test_pool_starts_the_processes_that_its_context_or_its_class_names():
    for make in (ContextOfParents().Pool, PoolOfParents):
        with make(1) as pool:
            pool.apply_async(have_a_child).get(PATIENCE)
    with FORK.Pool(1) as pool, pytest.raises(AssertionError, match="daemonic"):
        pool.apply_async(have_a_child).get(PATIENCE)


def test_context_serves_an_executor_and_a_manager():
    with concurrent.futures.ProcessPoolExecutor(2, mp_context=FORK) as executor:
        arrays = list(executor.map(np.arange, range(20), timeout=PATIENCE))
    assert [len(array) for array in arrays] == list(range(20))
    with FORK.Manager() as manager:
        table = manager.dict()
        finish(started(table.update, {"a": 1}))
        assert dict(table) == {"a": 1}


def test_terminate_does_not_wait_for_a_task_that_waits_for_room():
    baton.configure(pool_bytes=16 << 20)
    with FORK.Pool(1) as pool:
        filler = baton.share(np.zeros(12 << 20, np.uint8))
        pool.apply_async(len, (np.zeros(8 << 20, np.uint8),))
        eventually(lambda: pool._workers._is_sending)
    del filler
