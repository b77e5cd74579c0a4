"""The work of many waits grows with their number. It is counted, and never timed."""

import asyncio
import gc
import random
import sys
import weakref

import numpy as np
import pytest
from cast import HERE, Runs, hold
from support import PATIENCE

import baton

TASKS = 300
# Python's calls for each task, the event loop's included. Waking them all would make thousands.
MOST_CALLS = 400


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


def run_linearly(coroutine):
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    sys.setprofile(count)
    try:
        result = run(coroutine)
    finally:
        sys.setprofile(None)
    assert calls < MOST_CALLS * TASKS
    return result


async def start(coroutines):
    """Tasks that have each run until they wait."""
    tasks = [asyncio.ensure_future(each) for each in coroutines]
    for _ in range(3):
        await asyncio.sleep(0)
    return tasks


def test_tasks_that_wait_for_room_in_a_channel_send_in_order():
    async def main():
        sender, receiver = baton.channel(2)
        tasks = await start(map(sender.send_async, range(TASKS)))
        items = [await receiver.recv_async() for _ in tasks]
        await asyncio.gather(*tasks)
        return items

    assert run_linearly(main()) == [*range(TASKS)]


@pytest.mark.parametrize("way", ["tell_async", "ask_async"])
def test_tasks_that_wait_for_room_in_a_mailbox(way):
    async def main():
        actor = baton.spawn(Runs, options=baton.SpawnOptions(own_process=False, mailbox=1))
        opener, gate = baton.channel(1)
        tasks = await start(getattr(actor.run, way)(next, gate) for _ in range(TASKS))
        for number in range(TASKS):
            await opener.send_async(number)
        await asyncio.gather(*tasks)

    run_linearly(main())


@pytest.mark.parametrize("kind", [baton.channel, baton.broadcast])
def test_tasks_that_share_a_receiver(kind):
    async def main():
        sender, receiver = kind(2)
        items = []
        for number, task in enumerate(await start(receiver.recv_async() for _ in range(TASKS))):
            sender.send(number)
            items.append(await task)
        return items

    assert run_linearly(main()) == [*range(TASKS)]


def test_two_receivers_of_one_channel_wait_in_one_loop():
    async def main():
        sender, first = baton.channel(2)
        second = baton.spawn(Runs, options=HERE).echo.ask(first).get(PATIENCE)[0][0]
        cancelled, kept = await start(each.recv_async() for each in (second, first))
        cancelled.cancel()
        await asyncio.wait([cancelled])
        sender.send(1)
        return await kept

    assert run(main()) == 1


def test_tasks_that_each_wait_for_a_channel_of_their_own():
    async def main():
        watches = [baton.watch(0) for _ in range(TASKS // 2)]
        channels = [baton.channel(1) for _ in watches]
        for sender, _ in channels:
            sender.send(0)
        changes = await start(receiver.changed_async() for _, receiver in watches)
        sends = await start(sender.send_async(1) for sender, _ in channels)
        for (sender, _), change, (_, receiver), send in zip(
            watches, changes, channels, sends, strict=True
        ):
            sender.send(1)
            assert receiver.recv() == 0
            await asyncio.gather(change, send)

    run_linearly(main())


def test_cancelled_tasks_pass_their_turn_on_and_a_close_ends_the_rest():
    async def main(choices):
        sender, receiver = baton.channel(3)
        tasks = await start(map(sender.send_async, range(TASKS)))
        items = []
        while len(items) < TASKS // 4:
            items.append(await receiver.recv_async())
            await asyncio.sleep(0)
            for task in [each for each in tasks if not each.done()][: choices.randrange(3)]:
                task.cancel()
        receiver.close()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        assert [*items, *receiver] == [n for n, each in enumerate(outcomes) if each is None]
        assert isinstance(outcomes[-1], baton.ClosedError)

    run(main(random.Random(1)))


def test_tasks_that_wait_for_the_pool_take_turns_and_a_small_send_passes_large_ones():
    baton.configure(pool_bytes=8 << 20)
    attempts, pauses = [], []

    class Counted:
        def __reduce__(self):
            attempts.append(None)
            return int, ()

    async def main():
        held = [baton.empty(1 << 20, np.uint8) for _ in range(8)]
        sender, receiver = baton.channel(TASKS)
        large = np.ones(2 << 20, np.uint8)
        tasks = await start(sender.send_async([Counted(), large]) for _ in range(50))
        loop = asyncio.get_running_loop()
        call_at = loop.call_at
        loop.call_at = lambda *args, **kwargs: pauses.append(None) or call_at(*args, **kwargs)
        attempts.clear()
        while len(attempts) < 64:
            await asyncio.sleep(0)
        # They share one timer, and each time that it rings a few of them try.
        assert len(attempts) / 16 - 1 <= len(pauses) <= len(attempts) / 8
        (small,) = await start([sender.send_async(large[: 1 << 19])])
        held.pop()
        await small
        assert receiver.recv().size == 1 << 19
        held.clear()
        for _ in tasks:
            await receiver.recv_async()

    run(main())


class Gathers(baton.Actor):
    async def gather(self, other):
        return await asyncio.gather(*map(other.run.ask_async, [abs] * TASKS, range(TASKS)))


def test_an_actors_tasks_await_many_replies():
    other = baton.spawn(Runs, options=baton.SpawnOptions(own_process=False, mailbox=4))
    gathers = baton.spawn(Gathers, options=HERE)
    assert gathers.gather.ask(other).get(PATIENCE) == [*range(TASKS)]


def test_as_completed_gives_each_future_once_in_the_order_of_completion():
    actors = [baton.spawn(Runs, options=HERE) for _ in range(3)]
    gates = [hold(actor) for actor in actors]
    first, second, third = asked = [actor.read.ask() for actor in actors]
    failed = baton.spawn(Runs, options=HERE).throw.ask(KeyError())
    with pytest.raises(KeyError):
        failed.get(PATIENCE)
    completed = baton.as_completed(iter([*asked, first, failed]), PATIENCE)
    assert next(completed) is failed
    gates[2].close()
    assert next(completed) is third
    for index in (1, 0):
        gates[index].close()
        asked[index].get(PATIENCE)
        baton.stop(actors[index])
        baton.join(actors[index], PATIENCE)
    assert list(completed) == [second, first]
    assert list(baton.as_completed([])) == []


def test_as_completed_times_out_only_when_nothing_is_ready():
    actor = baton.spawn(Runs, options=HERE)
    ready = actor.read.ask()
    ready.get(PATIENCE)
    with hold(actor):
        late, expiring = actor.read.ask(), actor.read.within(0.01).ask()
        assert next(baton.as_completed([late, expiring])) is expiring
        for timeout in (0, -1, 0.01):
            completed = baton.as_completed([late, ready], timeout=timeout)
            assert next(completed) is ready
            with pytest.raises(TimeoutError, match="1 of 2 futures"):
                next(completed)
    assert list(baton.as_completed([late])) == [late]
    for arguments in [(late,), ([1],), ([late], "1"), ([late], float("nan"))]:
        with pytest.raises((baton.TypeMismatchError, baton.InvalidArgumentError)):
            baton.as_completed(*arguments)


def test_as_completed_is_linear_and_keeps_no_reply_that_it_has_given():
    async def main():
        actor = baton.spawn(Runs, options=baton.SpawnOptions(own_process=False, mailbox=TASKS))
        opener, gate = baton.channel(1)
        completed = baton.as_completed([actor.run.ask(next, gate) for _ in range(TASKS)])
        for number in range(TASKS):
            opener.send({number})
            reply = next(completed).get()
            assert reply == {number}
            reply = weakref.ref(reply)
            assert reply() is None

    gc.collect()
    run_linearly(main())


def test_exception_of_a_cancelled_send_keeps_no_channel_open():
    async def main():
        sender, receiver = baton.channel(1)
        inner, inner_receiver = baton.channel(1)
        sender.send(0)
        (task,) = await start([sender.send_async(inner)])
        task.cancel()
        with pytest.raises(asyncio.CancelledError) as kept:
            await task
        sender.close()
        inner.close()
        assert receiver.recv() == 0
        for each in (receiver, inner_receiver):
            with pytest.raises(baton.ClosedError):
                each.recv(timeout=PATIENCE)
        assert kept.value.__traceback__

    run(main())
