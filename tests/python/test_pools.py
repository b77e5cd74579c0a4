"""Pools of actors. Most members are threads, and the tests of processes share a few."""

import asyncio
import itertools
import multiprocessing
import os
import signal
import threading

import numpy as np
import pytest
from support import PATIENCE, children, eventually, finish, scaled, start_program

import baton

HERE = baton.SpawnOptions(own_process=False)
FOUR = threading.Barrier(4)


class Member(baton.Actor):
    def __init__(self, bad_rank=None, barrier=None):
        self.own_rank = baton.context().rank
        self.notes = []
        self.promises = []
        if self.own_rank == bad_rank:
            raise KeyError("no such GPU")
        if barrier is not None:
            barrier.wait(PATIENCE)

    def rank(self, *ignored):
        return self.own_rank

    def pid(self):
        return os.getpid()

    def echo(self, value):
        return value

    def note(self, value):
        self.notes.append(value)

    def read(self):
        return self.notes

    def invert(self, number):
        return 1 / number

    def fail_at(self, rank):
        return 1 / (self.own_rank - rank)

    def hold(self, gate):
        """Waits until the gate, a shared array, is not zero at its start."""
        gate[1] |= self.own_rank == 0
        eventually(lambda: gate[0])
        return self.own_rank

    def meet(self, _):
        FOUR.wait(PATIENCE)
        return baton.context().rank

    def put_off(self, really=True):
        if really:
            self.promises.append(baton.context().defer())

    def answer(self):
        self.promises.pop().reply()

    def cancelled(self):
        return [promise.is_cancelled() for promise in self.promises]

    def count(self):
        yield from itertools.repeat(self.own_rank)

    def scribble(self, array):
        before = float(array[0])
        array[:] = self.own_rank + 10
        mine = np.full(1000, self.own_rank)
        return before, mine, mine

    def use(self, pool):
        return len(pool), pool.rank.ask_all().get(PATIENCE), list(pool.echo.map(range(3)))

    def ask_of(self, method):
        return method.ask().get(PATIENCE)

    @baton.handles("Ping")
    def ping(self, number):
        return number + self.own_rank


def make_gate():
    return baton.share(np.zeros(2, int))


def ranks_that_answer(pool, times=6):
    return {pool.rank.ask().get(PATIENCE) for _ in range(times)}


def test_members_start_side_by_side_and_know_their_ranks():
    def options(rank):
        return baton.SpawnOptions(own_process=False, name="even" if rank % 2 == 0 else "")

    with baton.spawn_pool(Member, 3, barrier=threading.Barrier(3), options=options) as pool:
        assert [baton.name_of(member) for member in pool] == ["even[0]", "Member[1]", "even[2]"]
        assert [pool.rank.ask().get(PATIENCE) for _ in range(6)] == [0, 1, 2, 0, 1, 2]
        assert pool[-1].rank.ask().get(PATIENCE) == 2
        assert pool["Ping"].ask_all(5).get(PATIENCE) == [5, 6, 7]
        with pytest.raises(baton.TypeMismatchError, match="stream"):
            pool.count.ask_all()
        with pytest.raises(IndexError, match="no rank 3"):
            pool[3]
        with pytest.raises(AttributeError, match="no method 'resize'"):
            pool.resize(1)
    assert baton.join(pool[0], 0).is_normal
    with pytest.raises(baton.ClosedError):
        pool.note.tell(1)


def test_bad_arguments_are_named():
    with pytest.raises(baton.InvalidArgumentError, match="from 1 to 4096 members, not 0"):
        baton.spawn_pool(Member, 0)
    with pytest.raises(baton.InvalidArgumentError, match="same for every rank"):
        baton.spawn_pool(Member, 2, options=lambda rank: baton.SpawnOptions(own_process=rank == 1))
    with pytest.raises(baton.TypeMismatchError, match="only spawn_pool"):
        baton.Supervisor().spawn(Member, options=baton.PoolOptions())
    with pytest.raises(baton.TypeMismatchError, match="expected an ActorPool"):
        baton.resize(baton.spawn(Member, options=HERE), 2)


def test_a_constructor_that_fails_leaves_no_process():
    before = children()
    with pytest.raises(KeyError, match="no such GPU"):
        baton.spawn_pool(Member, 2, bad_rank=1)
    eventually(lambda: children() == before)


def check_work_is_avoided(pool):
    for start in (pool[0].hold.tell, pool[0].hold.ask):
        gate = make_gate()
        start(gate)
        assert ranks_that_answer(pool) == {1}
        gate[0] = 1
        eventually(lambda: ranks_that_answer(pool) == {0, 1})
    with pool.count.stream() as stream:
        streaming = next(stream)
        assert ranks_that_answer(pool) == {1 - streaming}
    eventually(lambda: ranks_that_answer(pool) == {0, 1})
    deferred = pool[1].put_off.ask()
    assert ranks_that_answer(pool) == {0}
    pool[1].answer.tell()
    deferred.get(PATIENCE)


def test_threads_with_work_in_hand_are_avoided():
    check_work_is_avoided(baton.spawn_pool(Member, 2, options=HERE))


def test_members_with_concurrency_count_all_in_hand_and_map_fills_them():
    options = baton.SpawnOptions(own_process=False, max_concurrency=2)
    pool = baton.spawn_pool(Member, 2, options=options)
    check_work_is_avoided(pool)
    assert sorted(pool.meet.map(range(4))) == [0, 0, 1, 1]


def use_in_a_fork(pool):
    assert Member.use(None, pool) == (2, [0, 1], [0, 1, 2])


def test_a_pool_of_processes_is_shared_and_loses_only_what_a_dead_member_had_begun():
    pool = baton.spawn_pool(Member, 2)
    assert pool[0].use.ask(baton.spawn_pool(Member, 1, options=HERE)).get(PATIENCE)[0] == 1
    forked = multiprocessing.get_context("fork").Process(target=use_in_a_fork, args=(pool,))
    forked.start()
    forked.join(PATIENCE)
    assert forked.exitcode == 0
    # The asker is busy, as its own process can tell.
    assert {pool[0].ask_of.ask(pool.rank).get(PATIENCE) for _ in range(4)} == {1}

    array = np.zeros(1 << 20)
    replies = pool.scribble.ask_all(array).get(PATIENCE)
    assert [(before, mine[0]) for before, mine, _ in replies] == [(0, 0), (0, 1)]
    assert all(mine is again for _, mine, again in replies)
    assert baton.stats()["peak_bytes"] < 2 * array.nbytes

    pids, gate = pool.pid.ask_all().get(PATIENCE), make_gate()
    held = [member.hold.ask(gate) for member in pool]
    eventually(lambda: gate[1])
    queued = [pool.echo.ask(number) for number in range(6)]
    os.kill(pids[0], signal.SIGKILL)
    with pytest.raises(baton.ClosedError):
        held[0].get(PATIENCE)
    gate[0] = 1
    assert [future.get(PATIENCE) for future in [held[1], *queued]] == [1, *range(6)]
    assert pool.rank.ask_all().get(PATIENCE) == [0, 1]
    assert pool[0].pid.ask().get(PATIENCE) != pids[0]
    check_work_is_avoided(pool)
    baton.kill(pool)
    assert baton.join(pool, PATIENCE).cause == "killed"


def test_a_message_for_all_keeps_its_place_among_the_others():
    options = baton.SpawnOptions(own_process=False, mailbox=2)
    with baton.spawn_pool(Member, 2, options=options) as pool:
        gate = make_gate()
        pool.note.tell_all(pool[0].hold.ask(gate))  # A future.
        pool.note.tell("second")
        gate[0] = 1
        for number in range(100):
            pool.note.tell(number)
        notes = pool.read.ask_all().get(PATIENCE)
    assert [each[0] for each in notes] == [0, 0]
    assert set(notes[0][1:] + notes[1][1:]) == {"second", *range(100)}


def test_ask_all_fails_with_the_rank_and_is_cancelled_as_one():
    pool = baton.spawn_pool(Member, 3, options=HERE)
    with pytest.raises(ZeroDivisionError) as caught:
        pool.fail_at.ask_all(2).get(PATIENCE)
    assert caught.value.__notes__ == ["rank 2 of the pool failed"]

    future = pool.put_off.ask_all()
    assert pool.cancelled.ask_all().get(PATIENCE) == [[False]] * 3
    assert future.cancel()
    assert pool.cancelled.ask_all().get(PATIENCE) == [[True]] * 3
    baton.stop(pool)


def test_cancelled_and_timed_out_asks_are_never_run():
    pool, gate = baton.spawn_pool(Member, 2, options=HERE), make_gate()
    pool.hold.tell_all(gate)
    assert pool.note.ask("cancelled").cancel()
    with pytest.raises(baton.TimedOutError):
        pool.note.within(0.01).ask_all("late").get()
    gate[0] = 1
    assert pool.read.ask_all().get(PATIENCE) == [[], []]
    assert asyncio.run(pool.echo.ask_async(3)) == 3


def test_map_keeps_order_and_raises_in_turn():
    pool = baton.spawn_pool(Member, 3, options=HERE)
    assert list(pool.echo.map(range(600))) == list(range(600))
    assert sorted(pool.echo.map_unordered(range(50))) == list(range(50))
    inverses = pool.invert.map([1, 2, 0, 4])
    assert [next(inverses), next(inverses)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(inverses)
    echoes = pool.echo.map(1 // number for number in (1, 0))
    assert next(echoes) == 1
    with pytest.raises(ZeroDivisionError):
        next(echoes)


def test_map_goes_on_beside_a_slow_item_within_a_bound_and_cancels_when_left():
    pool, shut, opened = baton.spawn_pool(Member, 2, options=HERE), make_gate(), np.ones(2, int)
    ranks = pool.hold.map_unordered(itertools.chain([shut], itertools.repeat(opened)))
    assert set(itertools.islice(ranks, 20)) == {1}
    ranks.close()
    shut[0] = 1

    def endless(gate):
        yield gate
        for count in counts:
            gate[0] = count == 2 * 32
            yield opened

    counts = itertools.count(2)
    next(pool.hold.map(endless(make_gate())))
    assert next(counts) == 2 * 32 + 1

    replies = pool.put_off.map([False, True])
    next(replies)
    assert sorted(pool.cancelled.ask_all().get(PATIENCE)) == [[], [False]]
    del replies
    assert sorted(pool.cancelled.ask_all().get(PATIENCE)) == [[], [True]]
    baton.stop(pool)


def test_resizing_loses_no_message_and_every_holder_sees_it():
    pool, gate = baton.spawn_pool(Member, 3, bad_rank=4, options=HERE), make_gate()
    last = pool[2]
    pool.hold.tell_all(gate)
    queued = [pool.echo.ask(number) for number in range(9)]
    baton.resize(pool, 1)
    assert len(pool) == 1
    gate[0] = 1
    assert [future.get(PATIENCE) for future in queued] == list(range(9))
    assert baton.join(last, PATIENCE).is_normal
    with pytest.raises(KeyError, match="no such GPU"):
        baton.resize(pool, 5)
    assert len(pool) == 1
    baton.resize(pool, 4)
    assert pool.rank.ask_all().get(PATIENCE) == [0, 1, 2, 3]


def test_each_member_has_its_own_budget_and_one_that_is_gone_gets_nothing():
    options = baton.PoolOptions(own_process=False, max_restarts=1, restart_period=None)
    pool = baton.spawn_pool(Member, 8, options=options)
    pool.invert.tell_all(0)
    assert pool.rank.ask_all().get(PATIENCE) == list(range(8))

    baton.resize(pool, 2)
    pool[0].invert.tell(0)
    assert "budget of 1 restart" in baton.join(pool[0], PATIENCE).text
    assert ranks_that_answer(pool) == {1}
    with pytest.raises(baton.ClosedError, match="rank 0"):
        pool.rank.ask_all().get(PATIENCE)
    baton.resize(pool, 2)
    assert ranks_that_answer(pool) == {0, 1}

    pool.invert.tell_all(0)
    pool[0].invert.tell(0)
    assert "no member is left" in baton.join(pool, PATIENCE).text


def test_a_pool_that_is_dropped_finishes_its_work_and_ends():
    pool, gate = baton.spawn_pool(Member, 2, options=HERE), make_gate()
    pool.hold.tell_all(gate)
    ended, replies = baton.monitor(pool), pool.rank.ask_all()
    del pool
    with pytest.raises(baton.TimedOutError):
        ended.get(0.05)
    gate[0] = 1
    assert replies.get(PATIENCE) == [0, 1]
    assert ended.get(PATIENCE).reason.is_normal


SERVER = """
    import sys, baton

    class Printer(baton.Actor):
        def rank(self):
            return baton.context().rank
        def echo(self, value):
            return value
        def say(self, text):
            print(text, flush=True)

    class Desk(baton.Actor):
        def pool(self):
            return pool

    if __name__ == "__main__":
        here = baton.SpawnOptions(own_process=False, mailbox=4)
        baton.configure(credentials=sys.argv[2])
        pool = baton.spawn_pool(Printer, 1, options=here)
        desk = baton.spawn(Desk, options=here)
        baton.expose("desk", desk)
        baton.listen(sys.argv[1])
        baton.join(desk)
        for _ in range(20):
            pool.say.tell("")
"""


def test_a_pool_serves_another_host_and_finishes_its_work_at_exit(tmp_path):
    address = f"tls://127.{'.'.join(map(str, os.getpid().to_bytes(3, 'big')))}:27900"
    baton.make_credentials(tmp_path / "credentials")
    baton.configure(credentials=tmp_path / "credentials")
    server = start_program(tmp_path, SERVER, address, tmp_path / "credentials")
    try:
        desk = baton.lookup(address, "desk", timeout=PATIENCE)
        pool = desk.pool.ask().get(PATIENCE)
        baton.resize(pool, 2)
        assert Member.use(None, pool) == (2, [0, 1], [0, 1, 2])
        assert pool[1].rank.ask().get(PATIENCE) == 1
        baton.stop(desk)
    finally:
        outcome = finish(server)
    assert outcome == (0, "\n" * 20, "")


@pytest.mark.skipif(not scaled(False, True), reason="it starts 64 processes: set BATON_SOAK=1")
def test_a_pool_outlasts_a_kill_of_each_of_32_members():
    with baton.spawn_pool(Member, 32) as pool:
        pids = pool.pid.ask_all().get(PATIENCE)
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        assert not set(pool.pid.ask_all().get(4 * PATIENCE)) & set(pids)


def test_calls_that_wait_for_a_future_keep_their_order_between_a_pool_and_its_members():
    source = baton.spawn(Member, options=HERE)
    with baton.spawn_pool(Member, 2, options=HERE) as pool:
        pool.note.tell_all(source.put_off.ask())
        after_the_pools = pool[1].read.ask()
        pool[0].note.tell(source.put_off.ask())
        after_a_members = pool.read.ask_all()
        assert not baton.wait([after_the_pools], timeout=0.05)[0]
        source.answer.tell()  # The later one.
        source.answer.tell()
        assert after_the_pools.get(PATIENCE) == [None]
        assert after_a_members.get(PATIENCE) == [[None, None], [None]]

        pool[0].note.tell(source.put_off.ask())
        assert pool[1].rank.ask().get(PATIENCE) == 1  # Members do not wait for each other.
        after_a_members = pool.read.ask_all()
        assert not baton.wait([after_a_members], timeout=0.05)[0]
        source.answer.tell()
        assert after_a_members.get(PATIENCE) == [[None] * 3, [None]]
