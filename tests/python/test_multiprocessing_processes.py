"""Processes, locks and shared values, with NumPy alone."""

import ctypes
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from processes import (
    FORK,
    await_sleep,
    every_method,
    finish,
    in_dev_shm,
    kill,
    resources,
    started,
)
from signalled import descendants
from support import PATIENCE, eventually, is_gone, scaled

import baton
import baton.multiprocessing as mp


def test_has_every_name_of_the_standard_module():
    assert set(multiprocessing.__all__) - {"SUBDEBUG", "SUBWARNING"} <= set(mp.__all__)
    assert all(hasattr(mp, name) for name in mp.__all__)
    assert isinstance(FORK, multiprocessing.context.BaseContext)
    with pytest.raises(ValueError, match="cannot find context"):
        mp.get_context("thread")


def test_sharing_strategy_is_only_remembered():
    for strategy in sorted(mp.get_all_sharing_strategies(), reverse=True):
        mp.set_sharing_strategy(strategy)
        assert mp.get_sharing_strategy() == strategy
    with pytest.raises(ValueError, match="file_descriptor or file_system"):
        mp.set_sharing_strategy("carrier_pigeon")


class Point(ctypes.Structure):
    _fields_ = (("x", ctypes.c_int), ("y", ctypes.c_double))


def count_up(shared, count, point, text, barrier, done):
    barrier.wait(PATIENCE)
    for _ in range(200):
        with count.get_lock():
            count.value += 1
    with point.get_lock():
        point.y += 0.25
        shared += 3
    text.value = b"changed"
    assert not in_dev_shm()
    done.release()


@every_method
def test_arrays_values_and_locks_given_to_a_process_are_shared(context):
    shared = baton.share(np.zeros(4))
    count, point, text = context.Value("i"), context.Value(Point, 1, 2), context.Array("c", 9)
    barrier, done = context.Barrier(2), context.Semaphore(0)
    arguments = (shared, count, point, text, barrier, done)
    workers = [started(count_up, *arguments, context=context) for _ in range(2)]
    assert done.acquire(timeout=PATIENCE) and done.acquire(timeout=PATIENCE)
    finish(*workers)
    assert shared.tolist() == [6] * 4
    assert (count.value, point.x, point.y, text.value) == (400, 1, 2.5, b"changed")
    assert not in_dev_shm()


def check_later(go, inherited, value, replies):
    go.wait(PATIENCE)
    assert (inherited == 7).all()
    assert value.value == 7
    replies.put(inherited)
    go.wait(PATIENCE)


@every_method
def test_what_a_child_was_given_stays_valid_after_the_parent_drops_it(context):
    go, replies = context.Event(), context.Queue()
    shared = baton.share(np.full(8, 7))
    child = started(check_later, go, shared, context.RawValue("q", 7), replies, context=context)
    del shared
    scribbles = [baton.share(np.full(8, -1)) for _ in range(50)]
    go.set()
    finish(child)
    assert (replies.get_nowait() == 7).all()
    assert all((scribble == -1).all() for scribble in scribbles)


def test_array_that_a_forked_child_inherited_is_still_shared_when_it_passes_it_on():
    shared = baton.share(np.zeros(3))
    messages = mp.Queue()

    def pass_on():
        messages.put(shared)
        finish(started(lambda: messages.get().fill(1)))

    child = FORK.Process(target=pass_on)
    child.start()
    finish(child)
    assert shared.tolist() == [1, 1, 1]


def test_forked_child_frees_what_it_drops_and_nothing_of_its_parents():
    held = [baton.share(np.ones(8)), baton.share(np.ones(8))]
    dropped = mp.Event()
    before = baton.stats()["live_blocks"]
    child = started(lambda: (held.clear(), dropped.set(), signal.pause()))
    assert dropped.wait(PATIENCE)
    assert baton.stats()["live_blocks"] == before
    held.pop()
    eventually(lambda: baton.stats()["live_blocks"] == before - 1)
    kill(child)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_queues_and_locks_work_in_a_process_of_the_standard_library(method):
    go, replies, value = mp.Event(), mp.Queue(), mp.Value("q", 7)
    standard = multiprocessing.get_context(method)
    child = started(check_later, go, np.full(2, 7), value, replies, context=standard)
    go.set()
    assert replies.get(timeout=PATIENCE).tolist() == [7, 7]
    finish(child)


class Doubler(mp.get_context("spawn").Process):
    def __init__(self, array):
        super().__init__()
        self.array = array
        self.ballast = bytes(1 << 20)

    def run(self):
        self.array *= 2
        sys.exit(mp.current_process() is self and mp.parent_process().is_alive() and 5)


def test_subclass_of_process_takes_its_attributes_along():
    doubler = Doubler(baton.share(np.ones(2)))
    doubler.start()
    doubler.join(PATIENCE)
    assert (doubler.exitcode, doubler.array.tolist()) == (5, [2, 2])


def test_child_outlives_the_thread_that_started_it():
    go, children = mp.Event(), []
    thread = threading.Thread(target=lambda: children.append(started(go.wait)))
    thread.start()
    thread.join()
    eventually(lambda: not os.path.exists(f"/proc/self/task/{thread.native_id}"))
    go.set()
    finish(*children)


def test_killed_waiter_does_not_hold_up_an_event():
    event, waiting = mp.Event(), mp.Semaphore(0)
    waiters = [started(lambda: (waiting.release(), event.wait())) for _ in range(3)]
    assert all(waiting.acquire(timeout=PATIENCE) for _ in waiters)
    for waiter in waiters:
        await_sleep(waiter)
    kill(waiters[0])
    assert not event.wait(0.01)
    event.set()
    assert event.is_set() and event.wait()
    event.clear()
    finish(*waiters[1:])
    assert not event.is_set()


def await_notice(condition, waiting):
    with condition, condition:
        waiting.release()
        assert condition.wait(PATIENCE)


def test_killed_waiter_neither_holds_up_nor_uses_up_a_notify():
    condition, waiting = mp.Condition(), mp.Semaphore(0)
    waiters = [started(await_notice, condition, waiting) for _ in range(2)]
    assert all(waiting.acquire(timeout=PATIENCE) for _ in waiters)
    with condition:
        kill(waiters[0])
        condition.notify()
    finish(waiters[1])
    with condition:
        assert not condition.wait(0.01)


def test_locks_refuse_what_the_standard_ones_do():
    lock, recursive, bounded = mp.Lock(), mp.RLock(), mp.BoundedSemaphore(1)
    with lock, recursive, recursive:
        finish(started(lambda: sys.exit(lock.acquire(False) or recursive.acquire(timeout=0.01))))
    for unheld, error in ((lock, ValueError), (recursive, AssertionError), (bounded, ValueError)):
        with pytest.raises(error):
            unheld.release()
    with pytest.raises(ValueError, match="at least 0"):
        mp.Semaphore(-1)
    with pytest.raises(RuntimeError, match="inheritance"):
        pickle.dumps(lock)


def play(index, marks, fate):
    marks[index] = 1
    if index == 1 and fate == "raise":
        raise KeyError("the cause")
    if index == 1 and fate != "return":
        sys.exit(3) if fate == "exit" else os.kill(os.getpid(), signal.SIGKILL)
    if fate != "return":
        signal.pause()


def test_spawn_runs_every_index():
    marks = baton.share(np.zeros(2))
    assert mp.spawn(play, (marks, "return"), nprocs=2) is None
    assert marks.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("fate", "kind", "text"),
    [
        ("raise", mp.ProcessRaisedException, r"(?s)Process 1 terminated.*in play.*the cause"),
        ("exit", mp.ProcessExitedException, "process 1 terminated with exit code 3"),
        ("die", mp.ProcessExitedException, "process 1 terminated with signal SIGKILL"),
    ],
)
def test_first_failure_ends_the_other_processes_and_is_raised(fate, kind, text):
    group = mp.start_processes(play, ([0] * 3, fate), 3, join=False, start_method="fork")
    with pytest.raises(kind, match=text) as raised:
        while not group.join():
            pass
    error = pickle.loads(pickle.dumps(raised.value))
    del raised
    assert (error.error_index, error.error_pid) == (1, group.pids()[1])
    assert not mp.active_children()


def raise_in_turn(index, turn):
    eventually(lambda: turn.value == index)
    multiprocessing.util.Finalize(None, setattr, (turn, "value", index - 1), None, 0)
    raise KeyError(index)


def test_each_process_that_has_raised_is_reported_with_its_own_traceback():
    turn = mp.RawValue("i", 2)
    group = mp.start_processes(raise_in_turn, (turn,), 3, join=False, start_method="fork")
    for process in group.processes:
        process.join(PATIENCE)
    for _ in range(3):
        with pytest.raises(mp.ProcessRaisedException, match=r"(?s)Process (.) term.*KeyError: \1"):
            group.join()
    assert group.join()


def use_everything():
    requests, event = mp.Queue(), mp.Event()
    mine, theirs = mp.Pipe()
    child = started(lambda: (event.wait(), theirs.send(requests.get())))
    requests.put(baton.share(np.ones(5)))
    event.set()
    assert mine.recv().sum() == 5
    finish(child)
    with FORK.Pool(1) as pool:
        assert len(pool.apply(np.ones, (3,))) == 3


def test_thirty_rounds_leave_the_same_resources():
    mp.Queue()
    eventually(lambda: resources()["blocks"] == 0)
    before = resources()
    for _ in range(30):
        use_everything()
    eventually(lambda: resources() == before, lambda: f"{before} became {resources()}")
    assert before["/dev/shm"] == []


FAMILY = """
import os, sys, time, threading
import baton.multiprocessing as mp

if __name__ == "__mp_main__" and os.environ["STAGE"] == "starting":
    print(flush=True)
    time.sleep(600)

def wait_below(messages, depth):
    if depth:
        mp.Process(target=wait_below, args=(messages, depth - 1)).start()
        sum(range(1 << 60))  # Keeps the GIL.
    print(flush=True)
    messages.get()

if __name__ == "__main__":
    mp.set_start_method(sys.argv[1])
    messages = mp.Queue()
    threading.Thread(target=messages.get, daemon=True).start()
    pool = mp.Pool(1)
    mp.Process(target=wait_below, args=(messages, 1)).start()
    print(flush=True)
    messages.get()
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=lambda how: how.name)
@pytest.mark.parametrize(
    ("method", "stage"),
    [("fork", "running"), ("spawn", "running"), ("forkserver", "running"), ("spawn", "starting")],
)
def test_every_descendant_leaves_quietly_with_the_root(tmp_path, method, stage, how):
    (tmp_path / "family.py").write_text(FAMILY)
    with subprocess.Popen(
        [sys.executable, tmp_path / "family.py", method],
        env={**os.environ, "STAGE": stage},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as root:
        family = []
        try:
            for _ in range(3 if stage == "starting" else 2):
                assert root.stdout.readline() == "\n"
            family = descendants(root.pid)
            root.send_signal(how)
            _, errors = root.communicate(timeout=PATIENCE)
            eventually(lambda: all(map(is_gone, family)))
        finally:
            for pid in (root.pid, *family):
                if not is_gone(pid):
                    os.kill(pid, signal.SIGKILL)
    assert len(family) >= 2
    assert errors.count("Traceback") == (how == signal.SIGINT), errors
    assert errors == "" or errors.endswith("KeyboardInterrupt\n")


LEAVES_FIRST = """
import multiprocessing.util  # Whose exit handler would run after the node's.
import time
import baton.multiprocessing as mp

def talk(messages):
    time.sleep(0.3)
    messages.put("heard")
    print(messages.get())

mp.get_context("fork").Process(target=talk, args=(mp.Queue(),)).start()
"""


def test_queues_last_until_the_children_of_an_exiting_program_are_done():
    command = [sys.executable, "-c", LEAVES_FIRST]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "heard\n", "")


def hold(*_arguments):
    threading.Event().wait(PATIENCE)


def test_child_killed_as_it_starts_leaves_nothing_of_its_arguments():
    for method in ("fork", "spawn") * scaled(1, 100):
        kill(started(hold, (baton.share(np.ones(4)), mp.Queue()), context=mp.get_context(method)))
    eventually(lambda: resources()["blocks"] == 0)
