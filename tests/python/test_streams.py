"""Generator methods, read with `stream`."""

import asyncio
import contextvars
import functools
import itertools
import os
import pickle
import signal
import subprocess
import threading
import time
import uuid

import numpy as np
import pytest
from cast import HERE, THERE
from support import PATIENCE, eventually, finish, python_environment, start_program

import baton

REQUEST = contextvars.ContextVar("request")


def decorated(function):
    return functools.wraps(function)(lambda *args: function(*args))


class Teller(baton.Actor):
    def __init__(self):
        self.made = self.open = self.begun = 0

    def count(self, limit=None, error=None):
        self.open += 1
        self.begun += 1
        try:
            for number in itertools.islice(itertools.count(), limit):
                self.made += 1
                yield number
            if error:
                raise error
        finally:
            self.open -= 1

    async def count_async(self, limit=None, error=None):
        token = REQUEST.set(limit)
        try:
            for number in (inner := self.count(limit, error)):
                yield number
                await asyncio.sleep(0)
        finally:
            inner.close()
            REQUEST.reset(token)  # Which fails in another task's context.

    def stall(self):
        self.open += 1
        yield 0
        while not baton.context().is_cancelled():
            time.sleep(0.001)
        self.open -= 1

    async def stall_async(self):
        self.open += 1
        try:
            yield 0
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            self.open -= 1

    async def await_cancelled(self):
        yield 0
        (task := asyncio.create_task(asyncio.sleep(PATIENCE))).cancel()
        await task

    @decorated
    def each(self, items):
        yield from items

    def snapshots(self, size):
        array = np.zeros(size, np.uint8)
        while True:
            self.made += 1
            yield array
            array += 1

    def _moved(self):
        array = baton.empty(1 << 20, np.uint8)
        yield baton.move(array)

    def without_copies(self):
        before = baton.stats()["bytes_copied"]
        array = baton.empty(1 << 20, np.uint8)
        yield {"obs": baton.move(array)}
        yield from self._moved()
        yield baton.freeze(baton.empty(1 << 20, np.uint8))
        yield baton.share(baton.empty(1 << 20, np.uint8))
        yield baton.stats()["bytes_copied"] - before

    def unsendable(self):
        self.open += 1
        try:
            yield 0
            yield threading.Lock()
        finally:
            self.open -= 1

    @baton.handles("Countdown")
    def countdown(self, message):
        yield from range(message.start, 0, -1)
        raise ValueError("lift-off")

    def state(self, name):
        return getattr(self, name)

    def pid(self):
        return os.getpid()

    def wait_for(self, receiver):
        receiver.recv(PATIENCE)

    def read_some(self, other):
        self.kept = other.stall_async.stream()
        return next(self.kept)


def await_closing(teller):
    eventually(lambda: teller.state.ask("open").get(PATIENCE) == 0)


@pytest.mark.parametrize(
    "options",
    [HERE, THERE, baton.SpawnOptions(own_process=False, max_concurrency=3)],
    ids=["here", "there", "concurrent"],
)
def test_a_stream_gives_its_items_and_leaving_it_closes_the_generator(options):
    teller = baton.spawn(Teller, options=options)
    assert list(teller.each.stream([None, "two", (3,)])) == [None, "two", (3,)]
    for count in (teller.count, teller.count_async):
        assert list(count.stream(0)) == []
        pairs = zip(count.stream(limit=150), count.stream(), strict=False)
        assert [a + b for a, b in pairs if teller.pid.ask().get(PATIENCE)] == [*range(0, 300, 2)]
        del pairs
        await_closing(teller)

        failing = count.stream(100, KeyError("lost"))
        assert [next(failing) for _ in range(100)] == list(range(100))
        for _ in range(2):
            with pytest.raises(KeyError, match="lost") as raised:
                next(failing)
            assert "raise error" in str(raised.value.__cause__)

        named = count.stream()
        for _ in named:
            break
        await_closing(teller)
        with pytest.raises(baton.ClosedError, match="a loop over it was left"):
            next(named)

    for stall in (teller.stall, teller.stall_async):
        with stall.stream() as stream:
            assert stream.next(PATIENCE) == 0
            with pytest.raises(baton.TimedOutError):
                stream.next(timeout=0.001)
            threading.Timer(0.01, stream.close).start()
            assert list(stream) == []
        await_closing(teller)
        with pytest.raises(baton.TimedOutError, match="the end of the stream"):
            list(stall.within(0.02).stream())
        await_closing(teller)

    assert list(teller.without_copies.stream())[-1] == 0
    unsendable = teller.unsendable.stream()
    assert next(unsendable) == 0
    with pytest.raises(TypeError, match="lock"):
        next(unsendable)
    assert teller.state.ask("open").get(PATIENCE) == 0


@pytest.mark.parametrize(("size", "most_ahead"), [(1, 64), (3 << 20, 3)])
def test_a_generator_runs_a_bounded_way_ahead_and_yields_snapshots(size, most_ahead):
    teller = baton.spawn(Teller, options=HERE)
    stream = teller.snapshots.stream(size)
    eventually(lambda: teller.state.ask("made").get(PATIENCE) >= most_ahead)
    assert {teller.state.ask("made").get(PATIENCE) for _ in range(20)} == {most_ahead}
    assert [next(stream)[-1] for _ in range(most_ahead + 2)] == list(range(most_ahead + 2))


def test_a_request_keeps_its_place_and_is_withdrawn_by_a_close():
    teller = baton.spawn(Teller, options=HERE)
    sender, receiver = baton.oneshot()
    teller.wait_for.tell(receiver)
    teller.count.stream().close()
    stream = teller.count.stream()
    begun = teller.state.ask("begun")
    assert baton.wait([stream, begun], timeout=0.001) == ([], [stream, begun])
    sender.send(None)
    assert baton.wait([stream], timeout=PATIENCE) == ([stream], [])
    assert begun.get(PATIENCE) == 1
    del teller  # The stream keeps it running.
    assert list(itertools.islice(stream, 200)) == list(range(200))


def test_async_for_reads_and_cancelling_its_task_closes_the_generator():
    teller = baton.spawn(Teller, options=HERE)

    async def read(stream, began):
        async for _ in stream:
            began.set()

    async def main():
        assert [item async for item in teller.count_async.stream(200)] == list(range(200))
        for method in (teller.stall_async, teller.count):
            stream, began = method.stream(), asyncio.Event()
            task = asyncio.create_task(read(stream, began))
            await began.wait()
            task.cancel()
            await asyncio.wait([task])
            await_closing(teller)

    asyncio.run(main())


def test_the_wrong_way_to_call_says_which_is_right(caplog):
    known = baton.spawn(Teller, options=HERE)
    for call in (known.count.ask, known.count_async.within(1).tell):
        with pytest.raises(baton.TypeMismatchError, match="use stream"):
            call()
    with pytest.raises(baton.TypeMismatchError, match="use ask"):
        known.pid.stream()
    with pytest.raises(TypeError, match="cannot be sent"):
        pickle.dumps(known.count.stream())

    unknown = baton.downgrade(known).upgrade()
    unknown.count.tell()
    for future in (unknown.count_async.ask(), known.each.ask([1])):
        with pytest.raises(baton.TypeMismatchError, match="use stream"):
            future.get(PATIENCE)
    with pytest.raises(baton.TypeMismatchError, match="use ask"):
        next(unknown.wait_for.stream(None))
    with pytest.raises(baton.TypeMismatchError, match="no method 'cont'"):
        next(unknown.cont.stream())
    with pytest.raises(TypeError, match="unexpected keyword"):
        next(unknown.count.stream(limits=1))
    eventually(lambda: "count is a generator" in caplog.text)


def test_the_end_of_the_actor_never_looks_like_the_end_of_the_stream():
    teller = baton.spawn(Teller, options=HERE)
    streams = [teller.count.stream(), teller.stall_async.stream()]
    assert [next(stream) for stream in streams] == [0, 0]
    baton.stop(teller)
    with baton.Supervisor() as supervisor:
        teller = supervisor.spawn(Teller)
        streams.append(teller.count.stream())
        os.kill(teller.pid.ask().get(PATIENCE), signal.SIGKILL)
        for stream in streams:
            with pytest.raises(baton.ClosedError, match="Teller"):
                list(stream)
        assert list(teller.count.stream(2)) == [0, 1]


def test_the_death_of_the_consumer_closes_the_generator():
    teller, consumer = baton.spawn(Teller, options=HERE), baton.spawn(Teller)
    assert consumer.read_some.ask(teller).get(PATIENCE) == 0
    os.kill(consumer.pid.ask().get(PATIENCE), signal.SIGKILL)
    await_closing(teller)


def test_an_exit_closes_abandoned_streams_before_on_stop_and_finishes_those_in_use(tmp_path):
    program = start_program(
        tmp_path,
        """
        import asyncio, time, baton

        class Teller(baton.Actor):
            def count(self, limit, pause=0):
                for number in range(limit):
                    yield number
                    time.sleep(pause)
            async def stall(self):
                self.is_closed = False
                try:
                    yield
                    await asyncio.Event().wait()
                finally:
                    self.is_closed = True
            def keep(self, other):
                self.kept = other.stall.stream()
                next(self.kept)
            def add_up(self, other):
                print(sum(other.count.stream(300, 0.001)))
            def on_stop(self, reason):
                assert getattr(self, "is_closed", True)

        here = baton.SpawnOptions(own_process=False)
        first, second, third, keeper, adder = (baton.spawn(Teller, options=here) for _ in range(5))
        streams = [first.stall.stream(), third.count.stream(10**9, 0.01)]
        keeper.keep.ask(second).get()
        adder.add_up.tell(third)
        """,
    )
    assert finish(program) == (0, "44850\n", "")


def test_streams_cross_between_the_languages(peer):
    counter = baton.spawn_command([peer], actor="Launcher")
    message = baton.Record("Countdown", start=100)
    assert list(counter["Countdown"].stream(message)) == list(range(100, 0, -1))
    with pytest.raises(baton.TypeMismatchError, match="use stream"):
        counter["Countdown"].ask(message).get(PATIENCE)

    baton.listen(address := f"test-{uuid.uuid4()}")
    baton.expose("teller", baton.spawn(Teller, options=HERE))
    command = [peer, "stream", address]
    done = subprocess.run(command, capture_output=True, timeout=PATIENCE, env=python_environment())
    baton.withdraw("teller")
    assert done.stdout.startswith(b"3 2 1 ValueError: lift-off\n")


def test_a_failure_is_never_taken_for_the_end_and_names_the_generator():
    teller = baton.spawn(Teller, options=HERE)

    async def read():
        return [item async for item in teller.count.stream(1, StopAsyncIteration())]

    with pytest.raises(RuntimeError, match="failed with StopAsyncIteration"):
        asyncio.run(read())
    with pytest.raises(baton.Error, match=r"Teller\.await_cancelled was cancelled"):
        list(teller.await_cancelled.stream())
