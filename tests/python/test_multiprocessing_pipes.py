"""Pipes, with NumPy alone."""

import itertools
import os
import pickle
from collections import OrderedDict
from multiprocessing.connection import wait

import numpy as np
import pytest
from processes import every_method, finish, kill, started
from support import PATIENCE, eventually

import baton
import baton.multiprocessing as mp

# So many elements go through the queue beside the pipe.
QUEUED = 4096


def answer(end):
    request = end.recv()
    request["shared"] += 1
    end.send_bytes(b"raw")
    end.send(np.arange(request["count"]))
    end.send("plain")


@every_method
def test_pipe_carries_arrays_and_bytes_in_order_past_its_senders_exit(context):
    mine, theirs = context.Pipe()
    shared = baton.share(np.zeros(2))
    mine.send({"shared": shared, "count": 1 << 20})
    finish(started(answer, theirs, context=context))
    theirs.close()
    assert shared.tolist() == [1, 1]
    assert wait([mine], 0) == [mine]
    assert mine.recv_bytes() == b"raw"
    assert np.array_equal(mine.recv(), np.arange(1 << 20))
    assert mine.recv() == "plain"
    with pytest.raises(EOFError):
        mine.recv()


def test_end_of_a_pipe_travels_through_a_queue():
    ends = mp.Queue()
    writer = started(lambda: ends.get().send(np.ones(3)))
    receiving, sending = mp.Pipe(duplex=False)
    ends.put(sending)
    del sending
    assert receiving.recv().tolist() == [1, 1, 1]
    with pytest.raises(OSError, match="read-only"):
        receiving.send(np.ones(3))
    finish(writer)


def test_send_that_is_cut_short_does_not_take_the_place_of_the_next():
    receiving, sending = mp.Pipe(duplex=False)
    os.set_blocking(sending.fileno(), False)
    with pytest.raises(BlockingIOError):
        while True:
            sending.send_bytes(b"")
    with pytest.raises(BlockingIOError):
        sending.send(np.full(QUEUED, -1))
    while receiving.poll():
        receiving.recv_bytes()
    for number in range(3):
        sending.send(np.full(QUEUED, number))
    assert [receiving.recv()[0] for _ in range(3)] == [0, 1, 2]


def test_small_arrays_of_a_pickled_object_need_no_queue_unless_they_are_shared():
    receiving, sending = mp.Pipe(duplex=False)
    small, shared = np.arange(3), baton.share(np.zeros(2))
    sending.send(OrderedDict(one=small, again=small))
    assert sending._outgoing.queue.size() == 0
    arrived = receiving.recv()
    assert type(arrived) is OrderedDict and arrived["one"] is arrived["again"]
    arrived["one"] += 1
    assert (arrived["one"].tolist(), small.tolist()) == ([1, 2, 3], [0, 1, 2])
    sending.send(OrderedDict(small=small, shared=shared))
    receiving.recv()["shared"] += 1
    assert shared.tolist() == [1, 1]


def send_arrays(end, numbers):
    for number in numbers:
        end.send(np.full(QUEUED if number % 2 else 2, number))


def test_each_array_of_several_writers_arrives_once_and_in_its_writers_order():
    receiving, sending = mp.Pipe(duplex=False)
    writers = [started(send_arrays, sending, range(first, 300, 3)) for first in range(3)]
    numbers = [int(receiving.recv()[0]) for _ in range(300)]
    finish(*writers)
    for first in range(3):
        assert [number for number in numbers if number % 3 == first] == [*range(first, 300, 3)]


def send_large(end, letter, count):
    for _ in range(count):
        end.send(letter * 300_000)


def pass_on_letters(end, letters):
    for text in iter(end.recv, None):
        letters.put(text[0] if text == text[0] * 300_000 else "torn")


def test_large_objects_stay_whole_between_several_writers_and_readers():
    (receiving, sending), letters = mp.Pipe(duplex=False), mp.Queue()
    readers = [started(pass_on_letters, receiving, letters) for _ in range(2)]
    writers = [started(send_large, sending, letter, 20) for letter in "abc"]
    assert sorted(letters.get(timeout=PATIENCE) for _ in range(60)) == sorted("abc" * 20)
    for _ in readers:
        sending.send(None)
    finish(*readers, *writers)


@pytest.mark.parametrize("duplex", [False, True])
def test_writer_killed_in_the_middle_of_an_object_is_named_to_reader_and_writers(duplex):
    receiving, sending = mp.Pipe(duplex)
    writer = started(sending.send_bytes, bytes(8 << 20))
    assert receiving.poll(PATIENCE)
    kill(writer)
    with pytest.raises(OSError, match=rf"pid {writer.pid}\) died while it was sending"):
        receiving.recv_bytes()
    with pytest.raises(OSError, match=rf"pid {writer.pid}\) died while it was sending"):
        sending.send("more")


@pytest.mark.parametrize("duplex", [False, True])
def test_last_writer_killed_in_the_middle_of_an_object_is_named(duplex):
    receiving, sending = mp.Pipe(duplex)
    writer = started(sending.send_bytes, bytes(8 << 20))
    sending.close()
    assert receiving.poll(PATIENCE)
    kill(writer)
    with pytest.raises(OSError, match=rf"pid {writer.pid}\) died while it was sending"):
        receiving.recv_bytes()


def test_reader_and_writer_killed_between_messages_leave_the_pipe_good():
    receiving, sending = mp.Pipe(duplex=False)
    reader = started(receiving.recv)
    eventually(receiving._incoming.stream.has_reader)
    kill(reader)
    writer = started(lambda: [sending.send("small") for _ in itertools.count()])
    assert receiving.recv() == "small"
    kill(writer)
    while receiving.poll():
        assert receiving.recv() == "small"
    sending.send("last")
    assert receiving.recv() == "last"


def test_small_plain_objects_need_no_queue_and_stay_in_order_with_the_others():
    receiving, sending = mp.Pipe(duplex=False)
    step = (np.arange(4, dtype=np.float32), np.float64(1), False, {"lives": [3]})
    for message in (step, [b"one item"], {1}, np.arange(QUEUED), None):
        sending.send(message)
    assert receiving._incoming.queue.size() == 1
    observation, *rest = receiving.recv()
    observation += 1
    assert (observation.tolist(), rest) == ([1, 2, 3, 4], [*step[1:]])
    assert type(rest[0]) is np.float64
    assert [receiving.recv(), receiving.recv()] == [[b"one item"], {1}]
    assert (receiving.recv()[-1], receiving.recv()) == (QUEUED - 1, None)


@pytest.mark.parametrize("length", [5, QUEUED])
def test_object_with_arrays_is_a_pickle_to_recv_bytes(length):
    receiving, sending = mp.Pipe(duplex=False)
    buffer = bytearray(1 << 16)
    for _ in range(3):
        sending.send({"values": np.arange(length)})
    assert pickle.loads(receiving.recv_bytes())["values"].tolist() == [*range(length)]
    size = receiving.recv_bytes_into(buffer)
    assert pickle.loads(buffer[:size])["values"][4] == 4
    with pytest.raises(OSError, match="bad message length"):
        receiving.recv_bytes(50)
