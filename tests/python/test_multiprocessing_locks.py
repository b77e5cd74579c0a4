"""Locks, conditions, semaphores and barriers whose users die."""

import contextlib
import os
import random
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from processes import FORK, await_sleep, every_method, finish, kill, started
from support import PATIENCE, eventually, scaled

import baton.multiprocessing as mp

every_lock = pytest.mark.parametrize(
    "make",
    [
        mp.Lock,
        mp.RLock,
        mp.Condition,
        lambda: mp.Value("i").get_lock(),
        lambda: mp.Array("d", 3).get_lock(),
    ],
    ids=["Lock", "RLock", "Condition", "Value", "Array"],
)


def named(process):
    return rf'"{process.name}" \(pid {process.pid}\)'


def hold(lock, held):
    lock.acquire()
    held.set()
    signal.pause()


def holding(lock, context=FORK):
    held = mp.Event()
    holder = started(hold, lock, held, context=context)
    assert held.wait(PATIENCE)
    return holder


@every_lock
def test_killed_holder_poisons_the_lock_for_present_and_later_waiters_until_it_is_cleared(make):
    lock = make()
    holder = holding(lock)
    assert not lock.acquire(timeout=0.15)
    assert not lock.is_poisoned() and not lock.clear_poison()
    with ThreadPoolExecutor() as threads:
        waits = [threads.submit(lock.acquire, True, PATIENCE) for _ in range(3)]
        kill(holder)
        for wait in [*waits, threads.submit(lock.acquire, False)]:
            with pytest.raises(mp.PoisonedError, match=named(holder)):
                wait.result()
    assert lock.is_poisoned() and lock.clear_poison() and not lock.is_poisoned()
    with lock:
        pass


@every_method
def test_holder_that_nobody_has_reaped_poisons_a_value(context):
    value = context.Value("i")
    holder = holding(value.get_lock(), context)
    holder.kill()
    with pytest.raises(mp.PoisonedError, match=named(holder)):
        value.value += 1
    holder.join()


def test_holder_that_exits_poisons_a_lock_which_another_may_still_release():
    lock = mp.Lock()
    finish(started(lock.acquire))
    assert lock.is_poisoned()
    lock.release()
    assert lock.acquire(False)
    finish(started(lock.release))
    assert lock.acquire(False)


def test_process_that_has_the_holders_pid_is_not_taken_for_it():
    lock = mp.Lock()
    holder = holding(lock)
    word = lock._state[0].create_memoryview().cast("Q")
    word[0] -= 1 << 32  # As if the holder had started a tick before this process with its pid.
    assert lock.is_poisoned()
    kill(holder)


def count_for_ever(lock, counts):
    while True:
        with lock:
            counts[0] += 1
            counts[1] += 1


def test_kill_at_any_moment_leaves_the_lock_free_or_poisoned_by_name():
    seed = int(os.environ.get("BATON_SEED", "1"))
    print("seed", seed)
    chance = random.Random(seed)
    lock, counts = mp.Lock(), mp.RawArray("q", 2)
    for _ in range(scaled(30, 2000)):
        enough = counts[0] + chance.randrange(1, 2000)
        workers = [started(count_for_ever, lock, counts) for _ in range(2)]
        eventually(lambda enough=enough: counts[0] >= enough)
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.join()
        if lock.is_poisoned():
            with pytest.raises(mp.PoisonedError, match="|".join(map(named, workers))):
                lock.acquire(False)
            counts[1] = counts[0]
            lock.clear_poison()
        assert lock.acquire(False) and counts[0] == counts[1]
        lock.release()


@pytest.mark.parametrize("make", [mp.Lock, mp.RLock])
def test_wait_on_a_condition_raises_when_a_holder_is_killed_and_leaves_the_poison(make):
    condition, held = mp.Condition(make()), mp.Event()
    with pytest.raises(mp.PoisonedError, match="ended while it held"), condition:
        holder = started(hold, condition, held)
        threading.Thread(target=lambda: (held.wait(), holder.kill())).start()
        condition.wait()
    holder.join()
    assert condition.clear_poison()


def test_notify_wakes_no_other_waiter_later():
    condition, waiting, woken = mp.Condition(), mp.Semaphore(0), mp.Semaphore(0)

    def await_notice():
        with condition:
            waiting.release()
            condition.wait()
        woken.release()

    waiters = [started(await_notice) for _ in range(2)]
    assert all(waiting.acquire(timeout=PATIENCE) for _ in waiters)
    for waiter in waiters:
        await_sleep(waiter)
    with condition:
        condition.notify()
    assert woken.acquire(timeout=PATIENCE) and not woken.acquire(timeout=0.35)
    with condition:
        condition.notify()
    finish(*waiters)


@pytest.mark.parametrize("make", [mp.Semaphore, mp.BoundedSemaphore])
def test_wait_for_a_semaphore_whose_taker_was_killed_is_logged(make, caplog):
    semaphore = make(1)
    taker = holding(semaphore)
    kill(taker)
    eventually(lambda: not semaphore.acquire(timeout=0.1) and caplog.messages)
    assert f'"{taker.name}" (pid {taker.pid}) took 1 and ended' in caplog.text
    semaphore.release()
    assert semaphore.acquire(False)


def test_semaphore_admits_its_value_and_loses_no_release():
    semaphore, inside, most = mp.BoundedSemaphore(2), mp.Value("i"), mp.RawValue("i")

    def pass_through():
        for _ in range(500):
            with semaphore:
                with inside.get_lock():
                    inside.value += 1
                    most.value = max(most.value, inside.value)
                os.sched_yield()
                with inside.get_lock():
                    inside.value -= 1

    finish(*[started(pass_through) for _ in range(5)])
    assert most.value <= 2 == semaphore.get_value()


@pytest.mark.parametrize("parties", [2, 3], ids=["last to come", "waiting"])
def test_party_killed_in_wait_breaks_the_barrier_until_it_is_reset(parties):
    barrier = mp.Barrier(parties)
    party = started(barrier.wait)
    eventually(lambda: barrier.n_waiting == 1)
    kill(party)
    for _ in range(2):
        with pytest.raises(threading.BrokenBarrierError, match=named(party)):
            barrier.wait(PATIENCE)
    assert barrier.broken
    barrier.reset()
    others = [started(barrier.wait) for _ in range(parties - 1)]
    barrier.wait(PATIENCE)
    finish(*others)


def test_party_killed_in_the_action_breaks_the_barrier():
    barrier = mp.Barrier(2, lambda: os.kill(os.getpid(), signal.SIGKILL))
    party = started(lambda: (eventually(lambda: barrier.n_waiting), barrier.wait()))
    with pytest.raises(threading.BrokenBarrierError, match=named(party)):
        barrier.wait(PATIENCE)
    party.join()


@pytest.mark.parametrize("die", [lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: sys.exit(1)])
def test_party_that_dies_between_two_waits_breaks_the_barrier(die):
    barrier = mp.Barrier(2)
    party = started(lambda: (barrier.wait(), die()))
    barrier.wait(PATIENCE)
    with pytest.raises(threading.BrokenBarrierError, match=named(party)):
        barrier.wait(PATIENCE)
    party.join()


def test_party_that_has_left_in_order_is_logged_and_may_be_replaced(caplog):
    barrier = mp.Barrier(2)
    first = started(barrier.wait)
    barrier.wait(PATIENCE)
    finish(first)
    with ThreadPoolExecutor() as threads:
        wait = threads.submit(barrier.wait, PATIENCE)
        eventually(lambda: f"(pid {first.pid}), which came to the last round" in caplog.text)
        finish(started(barrier.wait))
        wait.result()


def pass_for_ever(barrier, rounds):
    with contextlib.suppress(threading.BrokenBarrierError):
        while True:
            if barrier.wait() == 0:
                rounds.value += 1


def test_kill_at_any_moment_breaks_a_barrier_for_all():
    seed = int(os.environ.get("BATON_SEED", "1"))
    print("seed", seed)
    chance = random.Random(seed)
    barrier, rounds = mp.Barrier(3), mp.RawValue("q")
    for _ in range(scaled(10, 500)):
        enough = rounds.value + chance.randrange(2, 50)
        parties = [started(pass_for_ever, barrier, rounds) for _ in range(3)]
        eventually(lambda enough=enough: rounds.value >= enough)
        kill(parties.pop(chance.randrange(3)))
        finish(*parties)
        barrier.reset()
        assert (barrier.n_waiting, barrier.broken) == (0, False)
