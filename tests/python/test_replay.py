"""Replay from Python. The C++ tests cover sampling's statistics, limits and deaths."""

import asyncio
import contextlib
import enum
import os
import signal
import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytest
from support import PATIENCE, eventually

import baton


class Move(enum.Enum):
    LEFT = 0
    RIGHT = 1


class Senses(NamedTuple):
    image: Any
    extras: Any


@dataclass
class Transition:
    obs: Any
    next_obs: Any
    move: Any
    reward: Any
    done: Any


class Gatherer(baton.Actor):
    def gather(self, replay, first, count):
        for stamp in range(first, first + count):
            replay.insert({"stamp": stamp, "obs": np.full(3, stamp)}, timeout=PATIENCE)


def test_nested_records_come_back_stacked_in_their_own_types():
    replay = baton.replay(4, sampling="fifo")
    first = Senses(np.zeros((2, 3), np.uint8), {"pair": (1, 0.5), 7: [np.float32(2)], "no": None})
    second = Senses(
        np.arange(6, dtype=np.uint8).reshape(3, 2).T, {7: [3], "pair": (2, np.float32(1.5))}
    )
    replay.insert(Transition(first, first, Move.RIGHT, np.float32(1), False))
    replay.insert(Transition(first, second, Move.LEFT, 2, True))

    records, keys, probabilities = replay.sample(2)
    assert (type(records), type(records.obs)) == (Transition, Senses)
    assert records.obs.image.tolist() == [[[0] * 3] * 2] * 2
    assert records.next_obs.image.tolist() == [[[0] * 3] * 2, [[0, 2, 4], [1, 3, 5]]]
    extras = records.next_obs.extras
    columns = [*extras["pair"], extras[7][0], records.move, records.reward, records.done, keys]
    assert [(column.dtype.name, column.tolist()) for column in columns] == [
        ("int64", [1, 2]),
        ("float64", [0.5, 1.5]),
        ("float32", [2, 3]),
        ("int64", [1, 0]),
        ("float32", [1, 2]),
        ("bool", [False, True]),
        ("int64", [0, 1]),
    ]
    assert extras["no"] is None
    assert records.reward.flags.writeable
    assert probabilities.tolist() == [1, 1]


def first_of(dtype):
    """What makes a column of that dtype."""
    if dtype in ("bfloat16", "float8_e4m3fn", "float8_e5m2"):
        torch = pytest.importorskip("torch")
        return torch.zeros((), dtype=getattr(torch, dtype))
    return np.zeros((), dtype)


@pytest.mark.parametrize(
    ("dtype", "fitting", "unfit"),
    [
        ("bool", [True, np.True_], [1, 2, 0.0]),
        ("int8", [-128, True, np.uint64(127)], [128, -129, 0.5, 1.0, np.nan, np.int16(300)]),
        ("uint8", [255, np.int64(0)], [-1, 256, np.int8(-1), np.float32(1)]),
        ("int64", [-(2**63), 2**63 - 1], [2**63, np.uint64(2**63), 1e30, np.inf]),
        ("uint64", [2**64 - 1], [-1]),
        ("float16", [0.1, 65519.0, 2048, -np.inf, np.nan], [65520.0, -1e5, 2049, 1e300]),
        ("bfloat16", [0.1, 256, np.inf], [3.4e38, 257, 1e300]),
        ("float8_e4m3fn", [], [1e3]),
        ("float8_e5m2", [], [1e5]),
        ("float32", [0.1, 3.4028235e38, 2**24, np.inf, np.nan], [np.float64(-1e39), 2**24 + 1]),
        ("float64", [2**53, 2**63, np.float16(1), True], [2**53 + 1, 2**64 - 1]),
        ("complex64", [0.5, 3], [1e300, 2**24 + 1]),
    ],
)
def test_a_number_is_kept_if_it_fits_and_otherwise_nothing_is(dtype, fitting, unfit):
    replay = baton.replay(8, sampling="fifo")
    first = first_of(dtype)
    replay.insert({"step": 0, "x": first})
    for number in unfit:
        with pytest.raises(baton.TypeMismatchError, match=r"record\.x does not fit"):
            replay.insert({"step": -1, "x": number})
    for number in (2**64, -(2**63) - 1, 1j, np.complex64(1j)):
        with pytest.raises(baton.TypeMismatchError):
            replay.insert({"step": -1, "x": number})
    for step, number in enumerate(fitting, 1):
        assert replay.insert({"step": step, "x": number}) == step
    is_torch = not isinstance(first, np.ndarray)
    records = replay.sample(1 + len(fitting), as_torch=is_torch).records
    assert records["step"].tolist() == [*range(1 + len(fitting))]
    expected = first.new_tensor(fitting) if is_torch else np.array(fitting, dtype)
    np.testing.assert_equal(records["x"][1:].tolist(), expected.tolist())


def test_a_list_or_a_priority_that_does_not_fit_inserts_nothing():
    replay = baton.replay(4, sampling="prioritized")
    replay.insert([np.float32(1), np.float16(1)])
    for record in ([1, 1e300], [1e39, 1], [1, np.array(1.0)]):
        with pytest.raises(baton.TypeMismatchError):
            replay.insert(record)
    for priority in (1e31, np.inf, np.nan, -1, 10**400):
        with pytest.raises(baton.InvalidArgumentError, match="a priority is from 0"):
            replay.insert([1, 1], priority=priority)
    with pytest.raises(baton.TypeMismatchError, match="a real number"):
        replay.update_priorities([0], [np.complex64(1j)])
    assert replay.stats().inserted == 1


def test_writers_in_other_processes_wait_for_room_and_lose_nothing():
    replay = baton.replay(8, sampling="fifo")
    writing = [baton.spawn(Gatherer).gather.ask(replay, first, 50) for first in (0, 50)]
    batches = [replay.sample(5, timeout=PATIENCE).records for _ in range(20)]
    assert sorted(np.concatenate([batch["stamp"] for batch in batches])) == list(range(100))
    assert all((batch["stamp"] == batch["obs"].T).all() for batch in batches)
    assert [future.get() for future in writing] == [None, None]
    assert replay.stats() == baton.ReplayStats(size=0, inserted=100, sampled=100, bytes=8 * 32)


def test_priorities_are_given_and_updated_as_arrays():
    replay = baton.replay(4, sampling="prioritized", priority_exponent=1, seed=1)
    assert replay.insert_batch(np.arange(3), priorities=np.array([0, 1, 3], np.float32)) == 0
    assert replay.insert(3, priority=0) == 3
    batch = replay.sample(200)
    assert {*zip(batch.records, batch.probabilities, strict=True)} == {(1, 0.25), (2, 0.75)}
    assert replay.update_priorities(batch.keys, batch.keys == 1) == 200
    assert {*replay.sample(50).records} == {1}


def test_keys_and_priorities_may_have_any_dtype_and_strides_or_be_any_iterable():
    replay = baton.replay(3, sampling="prioritized", priority_exponent=1)
    replay.insert_batch(np.arange(3))
    keys, priorities = np.array([2, 9, 1, 9, 0]), np.array([4, 9, 3, 9, 1])
    for given in (
        (keys[::-2], priorities.astype(np.float32)[::-2]),
        (keys.astype(np.int32)[::2], priorities.astype(np.float64)[::2]),
        (keys.astype(">u2")[::2], priorities.astype(np.float16)[::2]),
        (iter([np.int8(0), 1, 2]), (True, 3, 4.0)),
    ):
        replay.update_priorities(range(3), [1, 1, 1])
        assert replay.update_priorities(*given) == 3
        batch = replay.sample(20)
        assert batch.probabilities.tolist() == [[1 / 8, 3 / 8, 4 / 8][key] for key in batch.keys]
    for error, words, wrong in [
        (ValueError, "each of keys is out of range: -1", np.array([-1])),
        (ValueError, "out of range", [2**64]),
        (TypeError, "each of keys is an int", np.array([1.0])),
        (TypeError, "each of keys is an int", [True]),
        (TypeError, r"keys is a flat .* the shape \(1, 2\)", np.zeros((1, 2), np.int64)),
        (TypeError, "a flat list or array", None),
    ]:
        with pytest.raises(error, match=words):
            replay.update_priorities(wrong, [1])


def test_long_rows_keep_every_byte_wherever_they_begin_and_end():
    rows = np.random.default_rng(0).integers(0, 256, (8, 8_231), np.uint8)
    replay = baton.replay(5, sampling="fifo")
    for part in (rows[:3], rows[3:7], rows[7:]):
        replay.insert_batch(part)
        np.testing.assert_array_equal(replay.sample(len(part)).records, part)


def test_large_records_are_as_they_were_when_their_inserts_returned():
    replay = baton.replay(3, sampling="fifo")
    rows = baton.share(np.zeros((2, 1 << 20), np.uint8))
    for stamp in range(0, 12, 2):
        rows[:] = [[stamp], [stamp + 1]]
        replay.insert_batch({"shared": rows, "plain": np.array(rows)})
        rows[:, -1] = 255
        for column in replay.sample(2).records.values():
            assert column[:, [0, -1]].tolist() == [[stamp] * 2, [stamp + 1] * 2]
    replay.insert({"shared": rows[0], "plain": np.array(rows[0])})
    del rows, column
    held = replay.stats().bytes
    assert eventually(lambda: baton.stats()["live_bytes"] < held + (1 << 20))


def test_an_array_is_given_away_only_by_an_insert_that_succeeds():
    replay = baton.replay(4, samples_per_insert=1, tolerance=0)
    replay.insert_batch(np.zeros((2, 3)))
    row = baton.empty(3)
    with pytest.raises(baton.TimedOutError, match="samplers to catch up"):
        replay.insert(baton.move(row), timeout=0.01)
    assert row.flags.writeable
    replay.sample(1)
    before = baton.stats()["bytes_copied"]
    replay.insert(baton.move(row))
    assert baton.stats()["bytes_copied"] - before == row.nbytes
    assert not row.flags.writeable
    replay.close()
    with pytest.raises(baton.ClosedError):
        replay.insert(np.zeros(3))


def test_coroutines_of_one_loop_take_turns_and_a_cancelled_wait_takes_no_record():
    replay = baton.replay(2, sampling="fifo")

    async def write():
        await replay.insert_batch_async(np.arange(2))
        return [await replay.insert_async(number) for number in range(2, 20)]

    async def read():
        return [int(n) for _ in range(10) for n in (await replay.sample_async(2)).records]

    async def main():
        with pytest.raises(baton.TimedOutError, match="enough records"):
            await replay.sample_async(1, timeout=0.01)
        given_up = asyncio.ensure_future(replay.sample_async(1))
        await asyncio.sleep(0)
        given_up.cancel()
        assert await asyncio.gather(read(), write()) == [[*range(20)], [*range(2, 20)]]
        waiting = asyncio.ensure_future(replay.sample_async(1))
        await asyncio.sleep(0)
        replay.close()
        with pytest.raises(baton.ClosedError):
            await waiting

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_a_coroutines_insert_waits_for_the_pool_while_others_run():
    baton.configure(pool_bytes=8 << 20)
    replay, record = baton.replay(1), np.ones(2 << 20, np.uint8)
    replay.insert(record)

    async def main():
        ballast = [baton.empty(1 << 20, np.uint8, timeout=PATIENCE) for _ in range(5)]
        with pytest.raises(baton.TimedOutError):
            await replay.insert_async(record, timeout=0.01)
        inserting = asyncio.ensure_future(replay.insert_async(record, timeout=PATIENCE))
        await asyncio.sleep(0)
        del ballast
        return await inserting

    assert asyncio.run(main()) == 1


def test_ctrl_c_ends_a_wait_which_then_takes_no_record():
    replay = baton.replay(4, sampling="fifo")
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        replay.sample(1, timeout=PATIENCE)
    timer.join()
    replay.insert(5)
    assert replay.sample(1, timeout=PATIENCE).records.tolist() == [5]


def test_misuse_names_its_cause_and_inserts_nothing():
    replay = baton.replay(4)
    for error, words, call in [
        (TypeError, "would be pickled", lambda: replay.insert({"a": {1}})),
        (TypeError, "record.to is a ref", lambda: replay.insert({"to": baton.channel(1)[0]})),
        (TypeError, "record.a is one number", lambda: replay.insert_batch({"a": 1})),
        (ValueError, "not 0", lambda: replay.insert_batch(np.zeros((0, 2)))),
        (ValueError, "4096", lambda: replay.insert([0] * 4097)),
        (ValueError, "no priorities", lambda: replay.insert_batch(np.ones(1), priorities=[])),
        (ValueError, "out of range", lambda: replay.sample(-1)),
        (ValueError, "fifo, uniform, prioritized", lambda: baton.replay(1, sampling="lifo")),
        (ValueError, "capacity", lambda: baton.replay(1 << 40)),
    ]:
        with pytest.raises(error, match=words):
            call()
    assert replay.stats() == baton.ReplayStats(0, 0, 0, 0)


def test_cpp_reads_weights_and_writes_records_that_python_made_the_ends_for(peer):
    publisher, reader = baton.weights()
    replay = baton.replay(2, sampling="fifo")
    publisher.publish({"w": np.arange(4, dtype=np.float32)})
    replay.insert({"reward": 0.5, "obs": np.ones(4, np.float32)})
    options = baton.SpawnOptions(dedicated_thread=True)
    explorer = baton.spawn_command([str(peer)], actor="Explorer", options=options)
    trip = baton.Record("Trip", weights=reader, publisher=publisher, replay=replay)
    assert explorer["Trip"].ask(trip).get(PATIENCE).latest().number == 2

    assert reader.latest().arrays()["echo"].tolist() == [0, 1, 2, 3]
    records = replay.sample(2, timeout=PATIENCE).records
    assert records["obs"].tolist() == [[1, 1, 1, 1], [0, 1, 2, 3]]
    assert records["reward"].tolist() == [0.5, 6]


def test_a_fifo_sample_that_is_cancelled_as_it_is_served_loses_no_record():
    async def cancel_a_sample():
        while True:
            replay = baton.replay(4, sampling="fifo")
            replay.insert_batch({"x": np.arange(4)})
            sampling = replay.sample_async(2)
            with contextlib.suppress(StopIteration):  # The reply came before it had to wait.
                sampling.send(None)
                sampling.close()
                return replay

    replay = asyncio.run(cancel_a_sample())
    replay.close()
    records, keys, _ = replay.sample(4)
    assert records["x"].tolist() == keys.tolist() == [0, 1, 2, 3]


def test_a_fifo_writer_and_sampler_whose_batches_do_not_fit_together_both_go_on():
    replay = baton.replay(10, sampling="fifo")

    def write():
        for first in range(0, 56, 7):
            replay.insert_batch({"x": np.arange(first, first + 7)}, timeout=PATIENCE)

    writer = threading.Thread(target=write)
    writer.start()
    sampled = [replay.sample(8, timeout=PATIENCE).records["x"] for _ in range(7)]
    writer.join()
    assert np.concatenate(sampled).tolist() == list(range(56))


def test_a_list_of_records_is_not_taken_for_one_stacked_record():
    replay = baton.replay(9)
    records = [{"obs": np.arange(3)}, {"obs": np.arange(3)}]
    with pytest.raises(baton.TypeMismatchError, match="not a list of records"):
        replay.insert_batch(records)
    replay.insert(records)  # Now a record is known to be such a list.
    replay.insert_batch(replay.sample(2).records)
    assert replay.stats().size == 3


def test_priority_0_is_never_drawn_though_the_exponent_is_0():
    replay = baton.replay(2, sampling="prioritized", priority_exponent=0, seed=1)
    replay.insert_batch(np.arange(2), priorities=[0, 5])
    assert set(replay.sample(50).keys) == {1}
