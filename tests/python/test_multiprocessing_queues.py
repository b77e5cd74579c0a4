"""Queues, with NumPy alone."""

import dataclasses
import itertools
import os
import pickle
import queue
import resource
import signal
import threading
import time
from multiprocessing.connection import wait
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
from processes import (
    FORK,
    echo,
    every_method,
    finish,
    mappings,
    put_all,
    started,
    stop,
    take_on_request,
)
from support import PATIENCE, scaled

import baton
import baton.multiprocessing as mp


def fill_first(source):
    source.get()[0][:] = 4


@every_method
def test_what_a_receiver_writes_to_a_shared_array_is_seen_through_every_view(context):
    whole = baton.share(np.zeros((5, 5)))
    column = whole[:, 1]
    messages = context.Queue()
    messages.put((whole, column))
    finish(started(fill_first, messages, context=context))
    assert (whole == 4).all()
    assert (column == 4).all()


def test_plain_array_is_a_snapshot_as_in_the_standard_queue():
    plain = np.zeros(3)
    messages = mp.Queue()
    messages.put([plain])
    messages.put([plain])
    plain[0] = 1
    finish(started(fill_first, messages))
    assert plain.tolist() == [1, 0, 0]
    assert messages.get()[0].tolist() == [0, 0, 0]


def test_plain_arrays_arrive_dense_writable_and_apart_as_in_the_standard_queue():
    image = np.arange(24).reshape(2, 4, 3)
    sent = [image, image, image[..., ::-1], image.transpose(2, 0, 1), image.T, image[0, :, 1]]
    sent += [np.frombuffer(b"abc", np.uint8), np.broadcast_to(image[0, 0], (2, 3)), np.array(1.5)]
    messages, before = mp.Queue(), baton.stats()["bytes_copied"]
    messages.put(sent)
    assert baton.stats()["bytes_copied"] - before == sum(array.nbytes for array in sent[1:])
    arrived, expected = messages.get(), pickle.loads(pickle.dumps(sent, protocol=4))
    for number, (array, twin) in enumerate(zip(arrived, expected, strict=True)):
        assert array.strides == twin.strides
        array += number
        twin += number
    assert all(map(np.array_equal, arrived, expected))


def test_shared_and_frozen_arrays_stay_read_only():
    shared = baton.share(np.zeros(3))[:]
    shared.flags.writeable = False
    messages = mp.Queue()
    messages.put([shared, baton.freeze(np.zeros(3))])
    assert [array.flags.writeable for array in messages.get()] == [False, False]


def test_object_may_hold_tens_of_thousands_of_plain_arrays():
    numbers = np.arange((1 << 16) + 1)
    messages = mp.Queue()
    finish(started(lambda: messages.put([np.array([number]) for number in numbers])))
    assert np.array_equal(np.concatenate(messages.get()), numbers)


@dataclasses.dataclass
class Handle:
    number: int


def test_reducer_that_is_registered_with_multiprocessing_is_used():
    ForkingPickler.register(Handle, lambda handle: (Handle, (handle.number + 1,)))
    messages = mp.Queue()
    messages.put([Handle(1)])
    assert messages.get() == [Handle(2)]


def test_message_outlasts_its_sender_until_a_reader_is_started():
    requests, replies = mp.Queue(), mp.Queue()
    finish(started(put_all, requests, [np.arange(5), {"a": 1}]))
    requests.put(None)
    finish(started(echo, requests, replies))
    assert replies.get_nowait().tolist() == [0, 1, 2, 3, 4]
    assert replies.get_nowait() == {"a": 1}


def gather(source, results):
    results.put(list(iter(source.get, None)))


def gather_impatiently(source, results):
    taken = []
    while taken[-1:] != [None]:
        try:
            taken.append(source.get(timeout=len(taken) % 3 * 1e-5))
        except queue.Empty:
            os.sched_yield()
    results.put(taken[:-1])


@pytest.mark.parametrize("maxsize", [0, 3])
def test_each_message_of_many_writers_reaches_one_of_many_readers(maxsize):
    work, results = mp.Queue(maxsize), mp.Queue()
    sent = [[(writer, number) for number in range(scaled(500, 50_000))] for writer in range(3)]
    readers = [started(read, work, results) for read in (gather, gather, gather_impatiently)]
    threads = [threading.Thread(target=gather, args=(work, results)) for _ in range(2)]
    writers = [started(put_all, work, messages) for messages in sent]
    for thread in threads:
        thread.start()
    finish(*writers)
    put_all(work, [None] * 5)
    taken = [results.get(timeout=PATIENCE) for _ in range(5)]
    finish(*readers)
    assert sorted(itertools.chain(*taken)) == list(itertools.chain(*sent))


def test_readers_that_take_turns_get_the_messages_in_order():
    source, requests, replies = mp.Queue(), mp.Queue(), mp.Queue()
    put_all(source, range(400))
    reader = started(take_on_request, requests, source, replies)
    taken = []
    for count in (100, 1, 50):
        requests.put(count)
        taken += replies.get(timeout=PATIENCE)
        assert source.qsize() == 400 - len(taken)
        taken += [source.get_nowait() for _ in range(count)]
    requests.put(None)
    finish(reader)
    assert taken == list(range(302))


def test_several_readers_get_a_long_backlog_of_all_sizes_in_order():
    source, requests, replies = mp.Queue(), mp.Queue(), mp.Queue()
    reader = started(take_on_request, requests, source, replies)
    sent = [(number, "x" * (number * 37 % 300)) for number in range(6000)]
    sent[100::500] = [(number, b"y" * 14_000) for number in range(12)]
    sent[3000::700] = [(number, b"z" * 100_000) for number in range(5)]
    put_all(source, sent)
    taken = []
    for count in (1, 7, 2492, 500):
        requests.put(count)
        taken += replies.get(timeout=PATIENCE)
        assert source.qsize() == len(sent) - len(taken)
        assert wait([source._reader], PATIENCE)
        taken += [source.get_nowait() for _ in range(count)]
    requests.put(None)
    finish(reader)
    assert taken == sent


def test_bound_and_timeouts_are_those_of_the_standard_queue():
    messages = mp.Queue(2)
    assert (messages.empty(), messages.full(), messages.qsize()) == (True, False, 0)
    for take in (messages.get_nowait, lambda: messages.get(timeout=0.01)):
        with pytest.raises(queue.Empty):
            take()
    put_all(messages, [None, False])
    assert (messages.empty(), messages.full(), messages.qsize()) == (False, True, 2)
    for add in (lambda: messages.put_nowait(3), lambda: messages.put(3, timeout=0.01)):
        with pytest.raises(queue.Full):
            add()
    writer = started(put_all, messages, [4])
    assert [messages.get() for _ in range(3)] == [None, False, 4]
    finish(writer)
    messages.close()
    messages.join_thread()
    with pytest.raises(ValueError, match="is closed"):
        messages.put(5)


def test_queue_without_a_bound_takes_everything_before_anyone_reads():
    messages = mp.Queue()
    finish(started(put_all, messages, range(20_000)))
    assert messages.qsize() == 20_000
    assert [messages.get_nowait() for _ in range(20_000)] == list(range(20_000))


def test_what_cannot_be_sent_raises_in_put_and_takes_no_room():
    messages = mp.Queue(1)
    with pytest.raises(TypeError, match="pickle"):
        messages.put(threading.Lock())
    with pytest.raises(RuntimeError, match="inheritance"):
        messages.put(mp.Queue())
    assert messages.empty()


def test_timeout_of_put_covers_the_wait_for_the_pool():
    baton.configure(pool_bytes=8 << 20)
    messages, array = mp.Queue(), np.ones(5 << 20, np.uint8)
    messages.put_nowait(array)
    for message in (array, {"pickled": {1}, "array": array}, bytes(array), [0.5] * 500_000):
        for settings in ({"block": False}, {"timeout": 0.01}):
            with pytest.raises(queue.Full, match="in a pool of"):
                messages.put(message, **settings)
    with pytest.raises(baton.ExhaustedError):
        messages.put_nowait(np.ones(9 << 20, np.uint8))
    assert messages.qsize() == 1
    messages.get()
    messages.put(array, timeout=PATIENCE)


def put_in_turn(target, messages, ready, turn, done):
    target.empty()  # Joins the queue.
    ready.release()
    turn.wait()
    put_all(target, messages)
    done.set()


def host_two_writers(ready, first, second, third, results):
    messages = mp.Queue()
    writers = [
        started(put_in_turn, messages, [None], ready, second, third),
        started(put_in_turn, messages, range(100), ready, first, second),
    ]
    results.put([messages.get() for _ in range(101)])
    finish(*writers)


def test_a_put_never_overtakes_one_that_another_writer_had_finished():
    ready, turns, results = mp.Semaphore(0), [mp.Event() for _ in range(3)], mp.Queue()
    home = FORK.Process(target=host_two_writers, args=(ready, *turns, results))
    home.start()
    assert ready.acquire(timeout=PATIENCE) and ready.acquire(timeout=PATIENCE)
    stop(home)
    try:
        turns[0].set()
        assert turns[2].wait(PATIENCE)
    finally:
        os.kill(home.pid, signal.SIGCONT)
    assert results.get(timeout=PATIENCE) == [*range(100), None]
    finish(home)


def test_ctrl_c_ends_a_wait_and_loses_nothing():
    messages = mp.Queue()
    interrupt = threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        interrupt.start()
        messages.get()
    messages.put(1)
    assert messages.get_nowait() == 1


def produce(target, count):
    for number in range(count):
        target.put(np.full(5, number, np.int64))
    target.put(None)


def relay(source, target, clones):
    while (array := source.get()) is not None:
        target.put(array.copy() if clones else array)
    target.put(None)
    assert baton.stats()["peak_bytes"] < 200_000


@pytest.mark.parametrize("clones", [False, True])
def test_stream_passes_a_relay_in_flat_memory(clones):
    count = scaled(5000, 100_000)
    first, second = mp.Queue(64), mp.Queue(64)
    stages = [started(produce, first, count), started(relay, first, second, clones)]
    total = most_held = 0
    while (array := second.get(timeout=PATIENCE)) is not None:
        total += int(array[4])
        most_held = max(most_held, baton.stats()["borrowed_blocks"])
    finish(*stages)
    assert total == count * (count - 1) // 2
    assert most_held < 500


def hold_under_a_low_limit(count):
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/proc/self/fd")) + 40,) * 2)
    messages = mp.Queue()
    before = len(mappings())
    producer = started(produce, messages, count)
    held = [messages.get() for _ in range(count)]
    finish(producer)
    assert len(mappings()) - before < 1000
    assert sum(int(array[0]) for array in held) == count * (count - 1) // 2


def test_held_arrays_take_no_descriptors_or_mappings():
    holder = FORK.Process(target=hold_under_a_low_limit, args=(scaled(10_000, 200_000),))
    holder.start()
    finish(holder)


def learn(offers, enough):
    weights = np.zeros(4)
    while not enough.is_set():
        weights += 1
        try:
            offers.put_nowait({"weights": weights})
        except queue.Full:
            time.sleep(0)


def act(offers, enough):
    versions = []
    while len(versions) < 20:
        try:
            (version,) = set(offers.get_nowait()["weights"].tolist())
            versions.append(version)
        except queue.Empty:
            time.sleep(0)
    enough.set()
    assert versions == sorted(set(versions))


def test_learner_and_actor_that_poll_a_queue_of_one_both_exit():
    offers, enough = mp.Queue(1), mp.Event()
    finish(started(learn, offers, enough), started(act, offers, enough))


def test_queue_can_be_waited_on_beside_other_descriptors():
    messages = mp.SimpleQueue()
    reader = messages._reader
    assert wait([reader], 0) == []
    writer = started(put_all, messages, [7])
    assert wait([reader], PATIENCE) == [reader]
    assert reader.recv() == 7
    assert wait([reader], 0) == []
    finish(writer)
