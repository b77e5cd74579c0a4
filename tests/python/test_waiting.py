"""While one thread waits others run, Ctrl-C ends the wait, and asyncio can wait too."""

import asyncio
import os
import signal
import sys
import threading

import numpy as np
import pytest
from cast import HERE, Collect, Count, FailsAt, Runs, hold
from support import PATIENCE, children, eventually

import baton

IN_A_THREAD = baton.StageOptions(own_process=False)
PATH = baton.SpawnOptions(environment={"PYTHONPATH": os.pathsep.join(sys.path)})


def full_channel():
    sender, receiver = baton.channel(1)
    sender.send(0)
    return sender, receiver


def waits():
    """Calls that never return by themselves."""
    actor = baton.spawn(Runs, options=baton.SpawnOptions(own_process=False, mailbox=1))
    with hold(actor):
        yield actor.read.ask().get
        yield lambda: baton.wait([baton.monitor(actor)])
        yield actor.read.tell
        yield actor.read.ask
        yield lambda: baton.join(actor)
        yield baton.monitor(actor).get
    sender, receiver = full_channel()
    yield lambda: sender.send(1)
    yield sender.wait_closed
    receiver.recv()
    yield receiver.recv
    sender, receiver = baton.watch(0)
    yield receiver.changed
    sender, receiver = baton.broadcast(1)
    yield receiver.recv
    yield lambda: baton.lookup(f"nobody-{os.getpid()}", "nothing")
    idle = baton.spawn(Runs, options=HERE)
    with hold(idle):
        running = (
            baton.Pipeline().producer(idle.read).consumer(Collect, options=IN_A_THREAD).start()
        )
        with running:
            yield running.join


def interrupt_once_waiting(call):
    """Only a thread that runs during the wait can send the signal."""
    main, caller = threading.get_ident(), sys._getframe()
    has_begun = threading.Event()

    def interrupt():
        has_begun.wait()
        eventually(lambda: sys._current_frames()[main] is not caller)
        signal.pthread_kill(main, signal.SIGINT)

    thread = threading.Thread(target=interrupt)
    interval = sys.getswitchinterval()
    thread.start()
    sys.setswitchinterval(1000)  # So that this thread loses the GIL only by letting go of it.
    try:
        with pytest.raises(KeyboardInterrupt):
            has_begun.set()
            (lambda: call())()  # In a frame of its own, which a native method would not have.
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_ctrl_c_ends_every_wait_and_other_threads_run_meanwhile():
    count = 0
    for call in waits():
        interrupt_once_waiting(call)
        count += 1
    assert count == 13


def test_ctrl_c_ends_a_spawn_and_the_child_does_not_stay():
    before = children()
    slow = "import os, signal; os.kill(os.getppid(), signal.SIGINT); import baton, cast;"
    with pytest.raises(KeyboardInterrupt):
        baton.spawn_command([sys.executable, "-c", slow + "baton.host(cast.Runs)"], options=PATH)
    eventually(lambda: children() == before)


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, PATIENCE))


def test_asyncio_awaits_replies_while_the_loop_runs():
    async def main():
        actor = baton.spawn(Runs)
        with hold(actor):
            future = actor.echo.ask(1)
            twice = asyncio.gather(future, asyncio.ensure_future(future))
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(asyncio.shield(future), 0.01)
            with pytest.raises(baton.TimedOutError):
                await actor.read.within(0.01).ask()
        assert await twice == [((1,), {})] * 2
        assert await asyncio.gather(*(actor.run.ask(abs, -n) for n in range(200))) == [*range(200)]
        with pytest.raises(KeyError):
            await actor.throw.ask(KeyError())
        ended = baton.monitor(actor)
        asyncio.get_running_loop().call_soon(baton.kill, actor)
        return (await ended).reason.cause

    assert run(main()) == "killed"


def test_asyncio_waits_for_room_in_a_mailbox():
    async def main():
        actor = baton.spawn(Runs, options=baton.SpawnOptions(mailbox=1))
        with hold(actor):
            await actor.note.tell_async(0)
            with pytest.raises(baton.TimedOutError, match="room"):
                await actor.note.within(0.01).tell_async("late")
            asks = asyncio.gather(*(actor.note.ask_async(n) for n in range(1, 5)))
            await asyncio.sleep(0.01)
        await asks
        return await actor.read.ask_async()

    assert sorted(run(main())) == [0, 1, 2, 3, 4]


def test_asyncio_sends_and_receives_and_a_cancelled_wait_changes_nothing():
    async def produce(sender):
        with sender:
            for number in range(1, 100):
                await sender.send_async(number)

    async def consume(receiver):
        return [item async for item in receiver]

    async def main():
        sender, receiver = full_channel()
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(sender.send_async("cancelled"), 0.01)
        assert await receiver.recv_async() == 0
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(receiver.recv_async(), 0.01)
        first, second, _ = await asyncio.gather(
            consume(receiver), consume(receiver), produce(sender)
        )
        return sorted(first + second)

    assert run(main()) == [*range(1, 100)]


def test_asyncio_follows_a_watch_and_a_broadcast():
    async def main():
        later = asyncio.get_running_loop().call_later
        setter, watcher = baton.watch("old")
        later(0.01, setter.send, "new")
        await watcher.changed_async()
        sender, receiver = baton.broadcast(4)
        later(0.01, sender.send, 1)
        later(0.02, sender.close)
        return watcher.get(), [item async for item in receiver]

    assert run(main()) == ("new", [1])


class Gated(baton.Actor):
    def __init__(self, begun, gate, word):
        begun.send(None)
        self.word = gate.recv(PATIENCE) + word

    def say(self):
        return self.word


def test_asyncio_spawns_while_the_loop_runs_and_a_cancelled_actor_does_not_stay():
    async def main():
        (begun, has_begun), (opener, gate) = baton.channel(1), baton.channel(1)

        async def under_way():
            task = asyncio.create_task(
                baton.spawn_async(Gated, begun, gate, word="b", options=HERE)
            )
            await has_begun.recv_async()
            return task

        spawning = await under_way()
        opener.send("a")
        assert await (await spawning).say.ask() == "ab"
        with pytest.raises(TypeError, match="missing"):
            await baton.spawn_async(Gated, options=HERE)
        assert await (await baton.spawn_async(Runs, 1)).read.ask() == [1]
        assert (await under_way()).cancel()
        opener.send("late")

    run(main())


def test_asyncio_looks_up_an_actor_that_is_exposed_later():
    async def main():
        address, actor = f"async-{os.getpid()}", baton.spawn(Runs, 7, options=HERE)
        with pytest.raises(baton.TimedOutError, match=address):
            await baton.lookup_async(address, "runs", 0.01)
        baton.listen(address)
        asyncio.get_running_loop().call_later(0.01, baton.expose, "runs", actor)
        found = await baton.lookup_async(address, "runs")
        baton.withdraw("runs")
        return await found.read.ask()

    assert run(main()) == [7]


def test_asyncio_joins_a_pipeline_and_a_cancelled_join_changes_nothing():
    def counting():
        return baton.Pipeline().producer(Count, options=HERE)

    async def main():
        running = counting().consumer(Collect, options=HERE).start()
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(running.join_async(), 0.01)
        asyncio.get_running_loop().call_soon(running.stop)
        numbers = await running.join_async()
        assert numbers == [*range(len(numbers))]
        assert await running.join_all_async() == [numbers]
        failing = counting().relay(FailsAt, 5, options=HERE).consumer(Collect, options=HERE)
        with pytest.raises(baton.Error, match="ZeroDivision"):
            await failing.start().join_async()

    run(main())


def fill_the_pool():
    """What fills it, and an array whose snapshot does not fit beside that."""
    baton.configure(pool_bytes=8 << 20)
    return [baton.empty(1 << 20, np.uint8) for _ in range(8)], np.ones(1 << 20, np.uint8)


def test_ctrl_c_ends_a_send_that_waits_for_the_pool():
    _held, array = fill_the_pool()
    sender, _receiver = baton.channel(1)
    interrupt_once_waiting(lambda: sender.send(array))


def test_asyncio_waits_for_room_in_the_pool_while_the_loop_runs():
    async def main():
        held, array = fill_the_pool()
        sender, receiver = baton.channel(4)
        actor = baton.spawn(Runs, options=HERE)
        for send in (sender.send_async, actor.note.tell_async, actor.note.ask_async):
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(send(array), 0.01)
        with pytest.raises(baton.TimedOutError):
            await actor.note.within(0.01).ask_async(array)
        with pytest.raises(baton.ExhaustedError):
            await sender.send_async(np.ones(9 << 20, np.uint8))
        asyncio.get_running_loop().call_later(0.01, held.clear)
        await sender.send_async(baton.move(array))
        return [item.sum() for item in receiver.recv_many(4)], await actor.read.ask_async()

    assert run(main()) == ([1 << 20], [])


def test_wait_gives_the_first_futures_to_be_ready_and_the_rest():
    slow, quick = baton.spawn(Runs, options=HERE), baton.spawn(Runs)
    with hold(slow):
        late, first, failed = slow.read.ask(), quick.read.ask(), quick.throw.ask(KeyError())
        assert baton.wait([late, failed, first], count=2) == ([failed, first], [late])
        assert baton.wait([late, failed, first]) == ([failed], [late, first])
        assert baton.wait([late, first], count=2, timeout=0.01) == ([first], [late])
        assert baton.wait([late], timeout=-1) == ([], [late])
        expiring = slow.read.within(0.01).ask()
        assert baton.wait([late, expiring]) == ([expiring], [late])
        descriptors = len(os.listdir("/proc/self/fd"))
        for _ in range(50):
            assert baton.wait([late, quick.read.ask()])[1] == [late]
        assert len(os.listdir("/proc/self/fd")) <= descriptors
    assert baton.wait(iter([late, first]), count=5) == ([late, first], [])
    assert baton.wait([]) == ([], [])
    for futures, options in [
        (late, {}),
        ([1], {}),
        ([late], {"count": -1}),
        ([late], {"timeout": "1"}),
    ]:
        with pytest.raises((baton.TypeMismatchError, baton.InvalidArgumentError)):
            baton.wait(futures, **options)


def test_a_kill_ends_an_actors_wait_for_futures():
    other, waiter = baton.spawn(Runs, options=HERE), baton.spawn(Runs, options=HERE)
    sender, receiver = baton.channel(1)
    waiter.run.tell(announce_and_wait, sender, other)
    receiver.recv(PATIENCE)
    baton.kill(waiter)
    assert baton.join(waiter, PATIENCE).cause == "killed"
    baton.stop(other)  # The traceback that was logged holds a ref.


def announce_and_wait(sender, other):
    sender.send("waiting")
    baton.wait([baton.monitor(other)])


def test_wait_inside_a_signal_handler_takes_nothing_from_the_wait_that_it_interrupts():
    actor, other = baton.spawn(Runs, options=HERE), baton.spawn(Runs, options=HERE)
    never = baton.monitor(other)
    ended = baton.monitor(actor)

    def end_and_wait(number, frame):
        baton.kill(actor)
        ended.get()
        baton.wait([never], timeout=0.01)

    previous = signal.signal(signal.SIGALRM, end_and_wait)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        assert baton.wait([ended]) == ([ended], [])
    finally:
        signal.signal(signal.SIGALRM, previous)
