"""Lists of numbers, small arrays and strings, which travel in forms of their own."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import struct

import numpy as np
import pytest
from mirror import describe, mirror, nothing_leaks
from support import PATIENCE

import baton
from baton import _core

EDGES = [
    sign * 2**bits + step for bits in (7, 15, 30, 31, 63) for sign in (1, -1) for step in (-1, 0)
]


def blocks():
    return baton.stats()["live_blocks"]


@pytest.mark.parametrize("usual", [0, 1000, 0.5, True])
def test_one_item_that_differs_from_the_numbers_around_it_is_kept(usual):
    for odd in (*EDGES, 2**64 - 1, 1, 1.0, False, None, "1", np.float64(1), [usual] * 8):
        for place in (0, 5, 9):
            numbers = [usual] * 10
            numbers[place] = odd
            for value in (numbers, [tuple(numbers), "after"]):
                assert describe(_core.round_trip(value)) == describe(value)


def test_packed_floats_keep_their_bits():
    bits = struct.pack("8Q", 0, 1, 1 << 63, *(0x7FF << 52 | 1 << n for n in range(0, 50, 10)))
    assert struct.pack("8d", *_core.round_trip(struct.unpack("8d", bits))) == bits


def test_cpp_reads_packed_lists_as_vectors_and_as_values(peer):
    editor = baton.spawn_command([peer], actor="Editor")
    row = list(range(300))
    grid = baton.Record("Grid", rows=[row], maps=[], edited=[row, row, b"x" * 40_000, np.ones(2)])
    first, second, long, small = editor["Grid"].ask(grid).get(PATIENCE)
    assert (first, second) == (row, [sum(row), *row[1:]])
    assert (long, small.tolist()) == (b"x" * 40_000, [1, 1])


def test_small_array_that_cpp_may_share_takes_a_block(peer):
    editor = baton.spawn_command([peer], actor="Editor")
    assert (
        editor["Sharing"].ask(baton.Record("Sharing", tensor=np.ones(3))).get(PATIENCE).sum() == 3
    )


@pytest.mark.parametrize("blob", [b"x" * 100, "y" * 100, "é" * 2000, b"z" * 40_000], ids=len)
def test_string_that_is_repeated_stays_one_object_in_multiprocessing(blob):
    first, *others = _core.round_trip([blob] * 3, share_torch=True)
    assert first == blob
    assert all(other is first for other in others)


def test_long_string_that_is_repeated_takes_one_block():
    sender, receiver = baton.channel(1)
    blobs, before = [b"a" * 40_000, b"b" * 40_000] * 10, blocks()
    sender.send(blobs)
    assert blocks() == before + 2
    assert receiver.recv() == blobs


def test_short_strings_that_differ_in_one_place_are_told_apart():
    words = [
        "a" * place + letter + "a" * (size - place - 1)
        for size in range(1, 20)
        for place in range(size)
        for letter in "ab\0é"
    ]
    assert _core.round_trip(words + words) == words + words


def test_a_small_array_takes_no_block_unless_it_has_a_view_in_the_message():
    sender, receiver = baton.channel(3)
    small, before = np.arange(512.0), blocks()
    sender.send([small, np.array(1), np.ones((2, 3), "u1")])
    assert blocks() == before
    sender.send([small, small[1:]])
    sender.send(np.arange(513.0))
    assert blocks() == before + 2
    small[:] = 0
    arrived = receiver.recv(PATIENCE)[0]
    arrived += 1
    assert arrived.tolist() == list(range(1, 513))


def test_in_a_large_message_only_the_smallest_arrays_take_no_block():
    sender, receiver = baton.channel(1)
    before = blocks()
    sender.send([bytes(10_000), np.ones(32), np.ones(33)])
    assert blocks() == before + 1
    assert [len(each) for each in receiver.recv(PATIENCE)] == [10_000, 32, 33]


def test_arrays_too_many_to_list_keep_their_rights_views_and_identity(mirror):
    matrix, shared = np.arange(6).reshape(2, 3), baton.share(np.zeros(2))
    special = [matrix, matrix.T, matrix, baton.freeze(np.ones(2)), np.arange(1 << 14), np.ones(0)]
    filler = [np.ones((1,) * 32, "u1") for _ in range(100_000)]
    mirror.keep([special, filler, shared, baton.channel(1)[0]])
    assert mirror.evaluate("mirror.describe(x[0])") == describe(special)
    mirror.execute("x[0][0][0, 1] = x[2][0] = 9")
    arrived = mirror.evaluate("x[0][1][1, 0], x[0][0] is x[0][2], len(x[1]), x[1][-1].ndim")
    assert (arrived, shared[0]) == ((9, True, len(filler), 32), 9)


def test_long_strings_travel_in_the_pool_but_leave_half_of_it(mirror):
    for long in (b"\xff" * 40_000, "é" * 40_000, "\udcff" * 40_000):
        assert mirror.echo({long: long}) == {long: long}
    sender, receiver = baton.channel(2)
    before = blocks()
    sender.send(bytes(40_000))
    assert blocks() == before + 1
    half = baton.empty(baton.stats()["pool_bytes"] // 2, "u1")
    sender.send(bytes(40_000))
    assert blocks() == before + 2
    del half
    assert receiver.recv(PATIENCE) == receiver.recv(PATIENCE) == bytes(40_000)
