"""Cycles of full mailboxes go on, and what does hang says so in the log."""

import asyncio
import collections
import os
import random
import signal
import threading
import time

import numpy as np
import pytest
from cast import HERE
from support import PATIENCE, eventually, finish, scaled, start_program

import baton
import baton.multiprocessing

MIB = 1 << 20
JOBS = scaled(5_000, 100_000)


def placed(own_process, **options):
    return baton.SpawnOptions(own_process=own_process, **options)


everywhere = pytest.mark.parametrize("own_process", [False, True], ids=["thread", "process"])


def line_with(caplog, *parts):
    def find():
        return next((line for line in caplog.messages if all(part in line for part in parts)), None)

    return eventually(find, lambda: f"the log has {caplog.messages}")


class Worker(baton.Actor):
    def job(self, number, back, size=0):
        baton.context().tell(back, number, np.ones(size, np.uint8) if size else None)

    def blocking_job(self, number, back):
        back.tell(number, None)

    def channel_job(self, number, back):
        back.send(number)

    def relay(self, number, onward, back):
        baton.context().tell(onward.job, number, back)

    def report(self, count, back):
        for number in range(count):
            back.tell(number, None)

    def peak_bytes(self):
        return baton.stats()["peak_bytes"]


class Boss(baton.Actor):
    def __init__(self):
        self.results = []
        self.handed_out = self.most_unfinished = 0

    def expect(self, count, done):
        self.count, self.done = count, done

    def hand_out(self, how, jobs, count, *extra, back=None):
        context = baton.context()
        back = back or context.ref.result
        send = {
            "outbox": context.tell,
            "tell": lambda job, *args: job.tell(*args),
            "ask": lambda job, *args: job.ask(*args),
            "async": lambda job, *args: asyncio.run(job.tell_async(*args)),
        }[how]
        self.handed_out += count
        self.most_unfinished = max(self.most_unfinished, self.handed_out - len(self.results))
        for number in range(count):
            send(jobs[number % len(jobs)], number, back, *extra)

    def send_round(self, first, second, count):
        context = baton.context()
        for number in range(count):
            context.tell(first.relay, number, second, context.ref.result)

    def await_report(self, worker, count):
        worker.report.ask(count, baton.context().ref.result).get()

    def gather(self, worker, count, ends=None):
        sender, receiver = ends or baton.channel(4)
        for number in range(count):
            worker.channel_job.tell(number, sender)
        return [receiver.recv(PATIENCE) for _ in range(count)]

    def peak(self):
        return self.most_unfinished

    def result(self, number, _array):
        self.results.append(number)
        if len(self.results) == self.count:
            self.done.send(self.results)


def results_of(boss, count, start):
    sender, receiver = baton.channel(1)
    boss.expect.tell(count, sender)
    start()
    return receiver.recv(PATIENCE)


@everywhere
@pytest.mark.parametrize("job", ["job", "blocking_job"])
@pytest.mark.parametrize("how", ["outbox", "tell", "ask"])
def test_boss_finishes_though_its_workers_tell_it_back(own_process, how, job, caplog):
    boss = baton.spawn(Boss, options=placed(own_process))
    jobs = [getattr(baton.spawn(Worker, options=placed(own_process)), job) for _ in range(2)]
    results = results_of(boss, JOBS, lambda: boss.hand_out.tell(how, jobs, JOBS))
    for worker in range(2):
        assert [each for each in results if each % 2 == worker] == list(range(worker, JOBS, 2))
    assert not caplog.messages


def test_boss_that_hands_out_from_a_coroutine_finishes():
    boss, worker = (baton.spawn(cls, options=placed(False, mailbox=4)) for cls in (Boss, Worker))
    start = lambda: boss.hand_out.tell("async", [worker.blocking_job], 200)  # noqa: E731
    assert results_of(boss, 200, start) == list(range(200))


@everywhere
def test_ring_of_three_finishes(own_process):
    boss, first, second = (
        baton.spawn(cls, options=placed(own_process)) for cls in (Boss, Worker, Worker)
    )
    results = results_of(boss, JOBS, lambda: boss.send_round.tell(first, second, JOBS))
    assert results == list(range(JOBS))


@everywhere
@pytest.mark.parametrize("how", ["outbox", "tell"])
def test_cycle_through_supervised_refs_finishes(own_process, how):
    with baton.Supervisor() as supervisor:
        boss, worker = (
            supervisor.spawn(cls, options=placed(own_process)) for cls in (Boss, Worker)
        )
        start = lambda: boss.hand_out.tell(how, [worker.job], JOBS, back=boss.result)  # noqa: E731
        assert results_of(boss, JOBS, start) == list(range(JOBS))


@everywhere
@pytest.mark.parametrize("is_supervised", [False, True])
def test_producer_outside_a_cycle_is_held_back(own_process, is_supervised):
    with baton.Supervisor() as supervisor:
        spawn = supervisor.spawn if is_supervised else baton.spawn
        boss, worker = (
            spawn(cls, options=placed(own_process, mailbox=8)) for cls in (Boss, Worker)
        )

        def produce():
            for _ in range(100):
                boss.hand_out.tell("outbox", [worker.job], 100, back=boss.result)

        assert results_of(boss, 10_000, produce) == 100 * list(range(100))
        assert boss.peak.ask().get(PATIENCE) < 2000


@everywhere
def test_callee_can_report_progress_to_a_caller_that_awaits_its_reply(own_process):
    boss, worker = (baton.spawn(cls, options=placed(own_process)) for cls in (Boss, Worker))
    assert results_of(boss, 1000, lambda: boss.await_report.tell(worker, 1000)) == list(range(1000))


@everywhere
@pytest.mark.parametrize("is_sent_the_channel", [False, True])
def test_boss_that_reads_results_only_after_handing_out_finishes(own_process, is_sent_the_channel):
    boss, worker = (baton.spawn(cls, options=placed(own_process)) for cls in (Boss, Worker))
    ends = baton.channel(4) if is_sent_the_channel else None
    assert boss.gather.ask(worker, 1000, ends).get(PATIENCE) == list(range(1000))


@pytest.mark.parametrize("how", ["outbox", "tell"])
def test_large_results_do_not_pile_up(how):
    boss, worker = (baton.spawn(cls, options=placed(True, mailbox=8)) for cls in (Boss, Worker))
    results_of(boss, 2000, lambda: boss.hand_out.tell(how, [worker.job], 2000, MIB // 4))
    assert worker.peak_bytes.ask().get(PATIENCE) < 100 * MIB


@pytest.mark.parametrize("how", ["outbox", "tell"])
def test_boss_finishes_though_its_untaken_results_fill_the_workers_pool(how):
    boss, worker = baton.spawn(Boss), baton.spawn(Worker, options=placed(True, pool_bytes=4 * MIB))
    start = lambda: boss.hand_out.tell(how, [worker.job], 1000, MIB)  # noqa: E731
    assert results_of(boss, 1000, start) == list(range(1000))


FAR_WORKERS = """
    import sys, baton
    from test_hangs import HERE, Worker

    if __name__ == "__main__":
        baton.configure(credentials=sys.argv[2], unpickle_from_hosts=True)
        here = baton.spawn(Worker, options=HERE)
        baton.expose("thread", here)
        baton.expose("process", baton.spawn(Worker))
        baton.listen(sys.argv[1])
        baton.join(here)
"""


def test_cycles_across_hosts_finish(tmp_path):
    address = f"tls://127.{'.'.join(map(str, os.getpid().to_bytes(3, 'big')))}:26900"
    baton.make_credentials(tmp_path / "cluster")
    baton.configure(credentials=tmp_path / "cluster", lost_after=60)
    far = start_program(tmp_path, FAR_WORKERS, address, tmp_path / "cluster")
    workers = [baton.lookup(address, name, PATIENCE) for name in ("thread", "process")]
    try:
        for own_process, how in [(False, "outbox"), (True, "outbox"), (True, "tell")]:
            boss = baton.spawn(Boss, options=placed(own_process))
            jobs = [worker.job for worker in workers]
            results = results_of(boss, 4000, lambda: boss.hand_out.tell(how, jobs, 4000))  # noqa: B023
            assert sorted(results) == list(range(4000))
            baton.stop(boss)
    finally:
        baton.stop(workers[0])
        assert finish(far)[0] == 0


FINISHES_AT_EXIT = """
    import sys, baton

    class Worker(baton.Actor):
        def job(self, back):
            back.tell()

    class Boss(baton.Actor):
        def hand_out(self, worker, blocks):
            context, self.results = baton.context(), 0
            for _ in range(3000):
                back = context.ref.result
                worker.job.tell(back) if blocks else context.tell(worker.job, back)
        def result(self):
            self.results += 1
        def on_stop(self, reason):
            print(self.results, flush=True)

    if __name__ == "__main__":
        boss, worker = baton.spawn(Boss), baton.spawn(Worker)
        boss.hand_out.tell(worker, sys.argv[1] == "True")
"""


@pytest.mark.parametrize("blocks", [False, True])
def test_cycle_of_full_mailboxes_finishes_while_the_program_ends(tmp_path, blocks):
    assert finish(start_program(tmp_path, FINISHES_AT_EXIT, blocks))[:2] == (0, "3000\n")


class Asker(baton.Actor):
    def ask_round(self, others):
        if others:
            others[0].ask_round.ask(others[1:]).get()

    async def await_round(self, others):
        if others:
            await others[0].await_round.ask_async(others[1:])

    def wait_round(self, others):
        if others:
            baton.wait([others[0].wait_round.ask(others[1:])])

    def ask_slowly(self, other, seconds):
        other.sleep.ask(seconds).get()

    def sleep(self, seconds):
        time.sleep(seconds)


@pytest.mark.parametrize("method", ["ask_round", "await_round", "wait_round"])
def test_cycle_of_asks_is_logged_once_with_every_name(method, caplog):
    names = ["ant", "bee", "cat"]
    ring = [baton.spawn(Asker, options=placed(True, name=name)) for name in names]
    getattr(ring[0], method).tell([*ring[1:], ring[0]])
    line = line_with(caplog, "deadlock: ", "waits for a reply from")
    assert all(f'"{name}" (pid ' in line for name in names)
    # Long enough for every member to have probed again.
    baton.spawn(Asker, options=HERE).sleep.ask(2).get(PATIENCE)
    assert [each for each in caplog.messages if "deadlock" in each] == [line]
    for member in ring:
        baton.kill(member)


def test_slow_callee_is_no_deadlock(caplog):
    caller, callee = baton.spawn(Asker), baton.spawn(Asker, options=HERE)
    caller.ask_slowly.ask(callee, 2).get(PATIENCE)
    assert not caplog.messages
    assert baton.stats()["deadlocks"] == 0


class Logged(Exception):  # noqa: N818
    pass


def until_logged(caplog, call, *parts):
    """Calls what hangs on the main thread, and gives the line that has to come."""
    found = []

    def watch():
        try:
            found.append(line_with(caplog, *parts))
        finally:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    def interrupt(*_):
        raise Logged

    before = signal.signal(signal.SIGUSR1, interrupt)
    watcher = threading.Thread(target=watch)
    watcher.start()
    with pytest.raises(Logged):
        call()
    watcher.join()
    signal.signal(signal.SIGUSR1, before)
    return found[0]


def test_main_thread_that_fills_its_own_channel_is_told(caplog):
    baton.configure(stall_after=0.5)
    sender, _receiver = baton.channel(1)
    sender.send(0)
    until_logged(caplog, lambda: sender.send(1), "likely deadlock", "read by that thread")
    assert baton.stats()["deadlocks"] == 1


class Keeper(baton.Actor):
    def __init__(self, sender):
        sender.close()


def test_a_supervisor_that_keeps_the_last_sender_is_named(caplog):
    baton.configure(stall_after=0.5)
    sender, receiver = baton.channel(4)
    with baton.Supervisor() as supervisor:
        with sender:
            _keeper = supervisor.spawn(Keeper, sender)
        until_logged(caplog, lambda: list(receiver), "likely deadlock", 'supervisor of "Keeper"')


def test_main_thread_that_keeps_the_last_sender_is_told(caplog):
    baton.configure(stall_after=0.5)
    sender, receiver = baton.channel(4)
    baton.spawn(Worker).channel_job.tell(0, sender)
    until_logged(caplog, lambda: list(receiver), "likely deadlock", "close or drop")


@everywhere
def test_main_thread_that_hands_out_jobs_before_it_reads_is_told(own_process, caplog):
    baton.configure(stall_after=0.5)
    sender, _receiver = baton.channel(4)
    worker = baton.spawn(Worker, options=placed(own_process))

    def hand_out():
        for number in range(1000):
            worker.channel_job.tell(number, sender)

    until_logged(caplog, hand_out, "likely deadlock", 'room in "Worker"', "room in a channel")
    baton.kill(worker)


class Maker(baton.Actor):
    def __init__(self):
        self.kept = []

    def make(self):
        return np.ones(MIB, np.uint8)

    def keep(self, array):
        self.kept.append(array)

    def glance(self, _array):
        time.sleep(0.05)


def test_child_whose_pool_its_caller_has_filled_says_so(caplog):
    maker = baton.spawn(Maker, options=baton.SpawnOptions(pool_bytes=4 * MIB))
    replies = [maker.make.ask() for _ in range(6)]
    line = line_with(caplog, 'the pool is full: "Maker"', "in a pool of 4.0 MiB", "pool_bytes")
    assert f"(pid {os.getpid()}) holds 4.0 MiB in 4 blocks" in line
    while replies:
        replies.pop(0).get(PATIENCE)


@pytest.mark.parametrize("is_async", [False, True])
def test_main_thread_that_waits_for_its_pool_is_told_who_holds_it(is_async, caplog):
    baton.configure(pool_bytes=2 * MIB)
    keeper, array = baton.spawn(Maker), np.ones(MIB, np.uint8)
    for _ in range(2):
        keeper.keep.ask(array).get(PATIENCE)

    def send(method):
        return asyncio.run(method.tell_async(array)) if is_async else method.tell(array)

    with pytest.raises(baton.TimedOutError, match=r'"Maker" \(pid \d+\) holds 2.0 MiB'):
        send(keeper.keep.within(0.3))
    until_logged(caplog, lambda: send(keeper.keep), "the pool is full: a thread", '"Maker"')


def test_put_that_waits_for_the_pool_is_logged(caplog):
    baton.configure(pool_bytes=2 * MIB)
    queue = baton.multiprocessing.Queue()

    def fill():
        for _ in range(3):
            queue.put(np.ones(MIB, np.uint8))

    until_logged(caplog, fill, "the pool is full: a thread", "the pool's owner) holds")


def test_small_pool_that_keeps_moving_is_not_logged(caplog):
    baton.configure(pool_bytes=2 * MIB)
    consumer, array = baton.spawn(Maker), np.ones(MIB, np.uint8)
    for _ in range(80):
        consumer.glance.tell(array)
    consumer.glance.ask(None).get(PATIENCE)
    assert not caplog.messages


class Relay(baton.Actor):
    """Passes each token on to a random peer, in a way of its own, until its hops are used up."""

    def __init__(self, seed, blocks):
        self.random, self.blocks = random.Random(seed), blocks
        self.sent, self.received = collections.Counter(), collections.Counter()

    def meet(self, index, peers, done):
        self.index, self.peers, self.done = index, peers, done

    def part(self):
        self.peers = self.done = None

    def burst(self, count):
        for _ in range(count):
            self._send(4)

    def token(self, sender, number, hops):
        assert number == self.received[sender]
        self.received[sender] += 1
        self._send(hops - 1) if hops else self.done.send(None)

    def _send(self, hops):
        to = self.random.randrange(len(self.peers))
        args = self.index, self.sent[to], hops
        self.sent[to] += 1
        method = self.peers[to].token
        method.tell(*args) if self.blocks else baton.context().tell(method, *args)


@pytest.mark.parametrize("seed", range(scaled(4, 100)))
def test_random_traffic_through_tiny_mailboxes_finishes_in_each_senders_order(seed, caplog):
    chance = random.Random(seed)
    sender, receiver = baton.channel(10_000)
    with baton.Supervisor() as supervisor:
        relays = [
            chance.choice([baton.spawn, supervisor.spawn])(
                Relay,
                chance.random(),
                chance.random() < 0.5,
                options=placed(chance.random() < 0.4, mailbox=chance.choice([1, 2, 8])),
            )
            for _ in range(5)
        ]
        for index, relay in enumerate(relays):
            relay.meet.ask(index, relays, sender).get(PATIENCE)
        for relay in 2 * relays:
            relay.burst.within(PATIENCE).tell(100)
        for _ in range(1000):
            receiver.recv(PATIENCE)
        for relay in relays:
            relay.part.ask().get(PATIENCE)
    assert not caplog.messages
