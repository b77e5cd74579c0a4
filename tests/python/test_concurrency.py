"""Several messages in hand at once, background tasks, and cancelling a method that has begun."""

import asyncio
import functools
import math
import os
import queue
import socket
import threading

import pytest
from support import PATIENCE, eventually

import baton

kinds = pytest.mark.parametrize("kind", ["plain", "coro"])


def options(slots, own_process=False, **more):
    return baton.SpawnOptions(max_concurrency=slots, own_process=own_process, **more)


def got(future):
    return future.get(PATIENCE)


def passing_on(method):
    @functools.wraps(method)
    def wrapper(*args):
        return method(*args)

    return wrapper


class Server(baton.Actor):
    """`plain` and `coro` hold a slot until their `gate` gives an item, and raise if it is bad."""

    def __init__(self, notes):
        self.notes = notes

    def _outcome(self, name, item):
        if item == "bad":
            raise ValueError(name)
        self.notes.send(f"end {name}")
        return name, baton.context().deadline

    def plain(self, name, gate):
        self.notes.send(f"begin {name}")
        return self._outcome(name, gate.recv())

    async def coro(self, name, gate):
        self.notes.send(f"begin {name}")
        try:
            item = await gate.recv_async()
        except asyncio.CancelledError:
            self.notes.send(f"unwound {name}")
            raise
        return self._outcome(name, item)

    def poll(self):
        self.notes.send("begin poll")
        eventually(lambda: baton.context().is_cancelled())
        self.notes.send("saw it")

    async def poll_aside(self):
        await asyncio.to_thread(self.poll)

    def pid(self):
        return os.getpid()

    def plain_depth(self, left):
        return left and 1 + baton.context().ref.plain_depth.ask(left - 1).get()

    async def coro_depth(self, left):
        return left and 1 + await baton.context().ref.coro_depth.ask(left - 1)

    def plain_ask(self, method, *args):
        return method.ask(*args).get()

    async def coro_ask(self, method, *args):
        return await method.ask_async(*args)

    @passing_on
    async def wrapped(self):
        await asyncio.sleep(0)
        return baton.context().deadline

    def plain_pass_on(self, array):
        return baton.move(array)

    async def coro_pass_on(self, array, to):
        await asyncio.sleep(0)
        to.send(baton.move(array))

    def use_context(self, to, count):
        context = baton.context()
        for number in range(count):
            context.tell(to, number)
        to.send(count)
        context.cancel(context.after(3600, print))
        context.after(0, context.defer().reply, threading.get_ident())

    async def await_timer(self):
        rung = asyncio.Event()
        baton.context().after(0.001, rung.set)
        await rung.wait()

    @baton.batched(max_size=2, max_delay=None)
    def double(self, numbers):
        return numbers * 2

    def on_stop(self, reason):
        self.notes.send("stop")


class Scene:
    def __init__(self, slots, own_process=False, spawn=baton.spawn, **more):
        sender, self.notes = baton.channel(64)
        self.ref = spawn(Server, sender, options=options(slots, own_process, **more))
        self.gates = {}

    def send(self, kind, name, how="ask", within=None):
        self.gates[name], gate = baton.channel(1)
        return getattr(getattr(self.ref, kind).within(within), how)(name, gate)

    def expect(self, *notes):
        assert [self.notes.recv(PATIENCE) for _ in notes] == list(notes)

    def begin(self, kind, name, **how):
        future = self.send(kind, name, **how)
        self.expect(f"begin {name}")
        return future

    def open(self, name, item="go"):
        self.gates.pop(name).send(item)


@pytest.mark.parametrize("own_process", [False, True])
def test_only_so_many_are_in_hand_and_each_has_its_own_deadline(own_process):
    scene = Scene(3, own_process)
    first = scene.begin("plain", "a", within=1000)
    second = scene.begin("coro", "b", within=2000)
    third = scene.begin("plain", "c")
    with pytest.raises(baton.TimedOutError):
        got(scene.ref.pid.within(0.05).ask())
    fourth = scene.send("coro", "d")
    scene.open("b")
    scene.expect("end b", "begin d")
    for name in "dca":
        scene.open(name)
        scene.expect(f"end {name}")
    assert 900 < got(first)[1] <= 1000 < got(second)[1] <= 2000
    assert got(third)[1] == got(fourth)[1] == math.inf
    assert got(scene.ref.wrapped.within(50).ask()) <= 50


@kinds
def test_exception_fails_its_ask_alone_but_under_tell_ends_the_actor(kind):
    scene = Scene(3)
    other, failing = scene.begin(kind, "other"), scene.begin(kind, "asked")
    scene.open("asked", "bad")
    with pytest.raises(ValueError, match="asked"):
        got(failing)
    scene.begin(kind, "told", how="tell")
    scene.open("told", "bad")
    with pytest.raises(baton.ClosedError, match="ValueError: told"):
        got(other)
    assert baton.join(scene.ref, PATIENCE).cause == "error"


@pytest.mark.parametrize("end", [baton.stop, baton.drain])
def test_end_waits_for_what_is_in_hand(end):
    scene = Scene(3)
    futures = [scene.begin("plain", "a"), scene.begin("coro", "b")]
    end(scene.ref)
    scene.open("a")
    scene.expect("end a")
    scene.open("b")
    scene.expect("end b", "stop")
    assert [got(future)[0] for future in futures] == ["a", "b"]


def test_kill_cuts_what_is_in_hand_before_on_stop():
    class Waiter(baton.Actor):
        def plain(self, gate):
            try:
                notes.put("begun")
                gate.recv()
            finally:
                notes.put("unwound")

        async def coro(self):
            try:
                notes.put("begun")
                await asyncio.Event().wait()
            finally:
                notes.put("unwound")

        def on_stop(self, reason):
            notes.put("stop")

    notes, (_sender, gate) = queue.SimpleQueue(), baton.channel(1)
    ref = baton.spawn(Waiter, options=options(3))
    futures = [ref.plain.ask(gate), ref.coro.ask()]
    assert [notes.get(timeout=PATIENCE) for _ in futures] == ["begun", "begun"]
    baton.kill(ref)
    for future in futures:
        with pytest.raises(baton.ClosedError, match="killed"):
            got(future)
    assert baton.join(ref, PATIENCE).cause == "killed"
    assert [notes.get_nowait() for _ in range(3)] == ["unwound", "unwound", "stop"]


def test_wind_down_cuts_waits_that_nothing_can_end(caplog):
    class Stuck(baton.Actor):
        def plain(self):
            _sender, receiver = baton.channel(1)
            receiver.recv()

        async def coro(self):
            _sender, receiver = baton.channel(1)
            await receiver.recv_async()

        async def slow(self):
            await asyncio.sleep(0.05)
            done.set()

    done = threading.Event()
    ref = baton.spawn(Stuck, options=options(3))
    ref.plain.tell(), ref.coro.tell(), ref.slow.tell()
    baton.shutdown()
    assert done.is_set()
    assert "given up" in caplog.text
    assert "stop_timeout" not in caplog.text


def test_restart_fails_only_the_asks_that_had_begun():
    class Holder(baton.Actor):
        async def hold(self, begun):
            begun.send(os.getpid())
            await asyncio.Event().wait()

        def echo(self, value):
            return value

    sender, begun = baton.channel(2)
    with baton.Supervisor() as supervisor:
        ref = supervisor.spawn(Holder, options=options(2, own_process=True))
        held, queued = [ref.hold.ask(sender) for _ in range(2)], ref.echo.ask(7)
        pid, _ = begun.recv(PATIENCE), begun.recv(PATIENCE)
        os.kill(pid, 9)
        for future in held:
            with pytest.raises(baton.ClosedError):
                got(future)
        assert got(queued) == 7


@pytest.mark.parametrize("slots", [1, 2])
def test_cancel_unwinds_a_coroutine_and_the_ask_that_it_awaits(slots, caplog):
    outer, inner = Scene(slots), Scene(slots)
    _sender, gate = baton.channel(1)
    future = outer.ref.coro_ask.ask(inner.ref.coro, "a", gate)
    inner.expect("begin a")
    assert future.cancel()
    inner.expect("unwound a")
    for method in (inner.ref.poll, inner.ref.poll_aside):
        polling = method.ask()
        inner.expect("begin poll")
        polling.cancel()
        inner.expect("saw it")
    assert got(outer.ref.pid.ask()) == got(inner.ref.pid.ask())
    baton.shutdown()
    assert not caplog.messages


def test_only_a_true_deadlock_is_reported(caplog):
    baton.configure(stall_after=0.5)
    healthy = [Scene(4) for _ in range(2)]
    stuck = {kind: Scene(2, name=f"stuck {kind}").ref for kind in ("plain_depth", "coro_depth")}
    futures = []
    for scene, kind in zip(healthy, ("plain", "coro"), strict=True):
        assert got(getattr(scene.ref, f"{kind}_depth").ask(3)) == 3
        scene.gates["a"], gate = baton.channel(1)
        ask = getattr(scene.ref, f"{kind}_ask")
        futures.append(ask.ask(getattr(scene.ref, kind), "a", gate))
    hung = [getattr(ref, kind).ask(2) for kind, ref in stuck.items()]
    for kind in stuck:
        eventually(lambda kind=kind: f'deadlock: "stuck {kind}"' in caplog.text)
    assert '"Server"' not in caplog.text
    for scene, future in zip(healthy, futures, strict=True):
        scene.open("a")
        assert got(future)[0] == "a"
    for ref, future in zip(stuck.values(), hung, strict=True):
        baton.kill(ref)
        with pytest.raises(baton.ClosedError):
            got(future)


def test_context_serves_on_a_thread_and_timers_ring_when_all_slots_are_taken():
    scene = Scene(2)
    sender, receiver = baton.channel(1)
    future = scene.ref.use_context.ask(sender, 20)
    assert [receiver.recv(PATIENCE) for _ in range(21)] == list(range(21))
    assert got(future) != threading.get_ident()
    for future in [scene.ref.await_timer.ask() for _ in range(4)]:
        got(future)
    assert [got(each) for each in [scene.ref.double.ask(n) for n in (1, 2)]] == [2, 4]


def test_moved_argument_is_passed_on_without_a_copy():
    scene = Scene(2)
    array = baton.empty(1 << 20, "uint8")
    address = array.ctypes.data
    sender, receiver = baton.channel(1)
    array = got(scene.ref.plain_pass_on.ask(baton.move(array)))
    got(scene.ref.coro_pass_on.ask(baton.move(array), sender))
    assert receiver.recv(PATIENCE).ctypes.data == address


class Background(baton.Actor):
    def __init__(self, notes):
        self.notes = notes
        self.ticker = asyncio.create_task(self._tick())
        assert asyncio.run(asyncio.sleep(0, "its own loop"))

    async def _tick(self):
        try:
            await asyncio.sleep(0.001)
            self.notes.send(baton.context().deadline)
            while True:
                await asyncio.sleep(0)
        finally:
            self.notes.send("unwound")

    async def serve(self):
        async def echo(reader, writer):
            writer.write(await reader.readline())
            writer.close()

        self.ticker.cancel()
        self.server = await asyncio.start_server(echo, "127.0.0.1", 0)
        return self.server.sockets[0].getsockname()

    def fail_later(self):
        async def doomed():
            raise KeyError("unheard")

        self.kept = asyncio.create_task(doomed())

    def reply_later(self):
        async def reply(promise):
            await asyncio.sleep(0.05)
            promise.reply("late")

        self.kept = asyncio.create_task(reply(baton.context().defer()))

    def on_stop(self, reason):
        if hasattr(self, "server"):
            self.server.close()


@pytest.mark.parametrize("slots", [1, 2])
def test_background_tasks_run_between_messages(slots, caplog):
    sender, notes = baton.channel(4)
    ref = baton.spawn(Background, sender, options=options(slots))
    assert notes.recv(PATIENCE) == math.inf
    with socket.create_connection(got(ref.serve.ask()), PATIENCE) as connection:
        connection.sendall(b"hello\n")
        assert connection.recv(6) == b"hello\n"
    assert notes.recv(PATIENCE) == "unwound"
    ref.fail_later.tell()
    eventually(lambda: "unheard" in caplog.text)
    late = ref.reply_later.ask()
    del ref
    assert got(late) == "late"
    caplog.clear()


def test_background_tasks_do_not_hold_up_the_end(caplog):
    sender, notes = baton.channel(4)
    ref = baton.spawn(Background, sender, options=options(1))
    notes.recv(PATIENCE)
    baton.shutdown()
    assert ref is not None
    assert not caplog.messages
