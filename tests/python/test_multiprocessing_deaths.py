"""Queues whose writers, readers and makers are killed or stopped."""

import itertools
import os
import queue
import random
import signal
import threading

import numpy as np
import pytest
from processes import FORK, await_sleep, echo, finish, kill, put_all, started, stop, take_on_request
from support import PATIENCE, eventually, scaled

import baton
import baton.multiprocessing as mp


def send_and_die(target):
    target(np.arange(100_000))
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize("kind", [mp.Queue, mp.SimpleQueue, mp.JoinableQueue])
def test_array_arrives_though_its_sender_was_killed_before_anyone_read(kind):
    messages = kind()
    started(send_and_die, messages.put).join()
    assert not messages.empty()
    assert np.array_equal(messages.get(), np.arange(100_000))


@pytest.mark.parametrize("halt", [kill, stop])
def test_halted_reader_keeps_nothing_that_it_had_not_taken(halt):
    source, requests, replies = mp.Queue(), mp.Queue(), mp.Queue()
    put_all(source, range(200))
    reader = started(take_on_request, requests, source, replies)
    requests.put(100)
    assert replies.get(timeout=PATIENCE) == list(range(100))
    halt(reader)
    assert [source.get(timeout=PATIENCE) for _ in range(100)] == list(range(100, 200))
    kill(reader)


@pytest.mark.parametrize("halt", [kill, stop])
def test_reader_that_is_halted_while_it_waits_holds_up_no_other(halt):
    requests, replies = mp.Queue(), mp.Queue()
    halted = started(echo, requests, replies)
    requests.put("hello")
    assert replies.get(timeout=PATIENCE) == "hello"
    await_sleep(halted)
    halt(halted)
    put_all(requests, range(3))
    other = started(echo, requests, replies)
    assert sorted(replies.get(timeout=PATIENCE) for _ in range(3)) == [0, 1, 2]
    requests.put(None)
    finish(other)
    kill(halted)


def produce_for_ever(target, name):
    for number in itertools.count():
        target.put((name, number, np.full(number % 3000, number)))


def forward_for_ever(source, target):
    while True:
        target.put(source.get())


def test_writers_and_relays_killed_at_random_leave_whole_messages_and_all_the_room():
    seed = int(os.environ.get("BATON_SEED", "1"))
    print("seed", seed)
    chance = random.Random(seed)
    first, second = mp.Queue(4), mp.Queue(4)
    names = itertools.count()
    roles = [
        lambda: started(produce_for_ever, first, next(names)),
        lambda: started(forward_for_ever, first, second),
    ] * 2
    running = [role() for role in roles]
    seen = set()
    for _ in range(scaled(25, 2000)):
        for _ in range(chance.randrange(1, 60)):
            name, number, array = second.get(timeout=PATIENCE)
            assert np.array_equal(array, np.full(number % 3000, number))
            assert (name, number) not in seen
            seen.add((name, number))
        victim = chance.randrange(len(roles))
        kill(running[victim])
        running[victim] = roles[victim]()
    for process in running:
        kill(process)
    for messages in (first, second):
        with pytest.raises(queue.Empty):
            while True:
                messages.get_nowait()
        for number in range(4):
            messages.put(number, timeout=PATIENCE)
        assert messages.full()


def flood(target):
    while True:
        target.put(0)


def outlive_a_stopped_home(pids):
    messages = mp.Queue()
    writer = started(flood, messages)
    messages.get()
    pids.put(writer.pid)
    os.kill(os.getpid(), signal.SIGSTOP)
    kill(writer)
    with pytest.raises(queue.Empty):
        while True:
            messages.get_nowait()
    assert messages.qsize() == 0


def test_writer_killed_in_the_middle_of_put_leaves_no_message_on_the_count():
    pids = mp.Queue()
    home = FORK.Process(target=outlive_a_stopped_home, args=(pids,))
    home.start()
    writer = type("Writer", (), {"pid": pids.get(timeout=PATIENCE)})
    os.waitid(os.P_PID, home.pid, os.WSTOPPED | os.WNOWAIT)
    await_sleep(writer)
    os.kill(writer.pid, signal.SIGKILL)
    os.kill(home.pid, signal.SIGCONT)
    finish(home)


def work_off(tasks, results):
    for task in iter(tasks.get, None):
        if task == "fatal":
            os.kill(os.getpid(), signal.SIGKILL)
        results.put(task)
        tasks.task_done()


def test_join_waits_for_every_task_and_reports_those_of_a_killed_reader():
    tasks, results = mp.JoinableQueue(), mp.Queue()
    workers = [started(work_off, tasks, results) for _ in range(2)]
    put_all(tasks, range(50))
    tasks.join()
    assert results.qsize() == 50
    with pytest.raises(ValueError, match="too many times"):
        tasks.task_done()

    put_all(tasks, ["fatal", *range(50)])
    with pytest.raises(mp.ProcessError, match="1 of the tasks"):
        tasks.join()
    assert results.qsize() == 100
    tasks.join()
    for worker in workers:
        kill(worker)


def test_join_counts_what_one_of_several_readers_took_from_a_backlog_before_it_was_killed():
    tasks, requests, replies = mp.JoinableQueue(), mp.Queue(), mp.Queue()
    put_all(tasks, range(100))
    assert tasks.get() == 0
    reader = started(take_on_request, requests, tasks, replies)
    requests.put(30)
    assert replies.get(timeout=PATIENCE) == list(range(1, 31))
    kill(reader)
    assert [tasks.get(timeout=PATIENCE) for _ in range(69)] == list(range(31, 100))
    for _ in range(70):
        tasks.task_done()
    with pytest.raises(mp.ProcessError, match="30 of the tasks"):
        tasks.join()


def test_task_of_a_reader_that_exits_normally_may_be_finished_by_another():
    tasks = mp.JoinableQueue()
    tasks.put(1)
    finish(started(tasks.get))
    eventually(lambda: baton.stats()["peers"] == 0)
    tasks.task_done()
    tasks.join()


def make_a_pipe_and_wait(ends):
    mine, theirs = mp.Pipe()
    ends.put(theirs)
    mine.recv()
    signal.pause()


def test_wait_on_a_queue_whose_maker_is_killed_ends_with_an_error():
    ends = mp.Queue()
    maker = started(make_a_pipe_and_wait, ends)
    end = ends.get(timeout=PATIENCE)
    assert end._incoming.queue.size() == 0
    killer = threading.Timer(0.05, maker.kill)
    killer.start()
    with pytest.raises(baton.ClosedError, match="process that made it"):
        end._incoming.queue.get(PATIENCE, None)
    killer.join()
    maker.join()
