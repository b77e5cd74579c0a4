"""Lambdas, closures, local classes and futures as parts of a message."""

import asyncio
import dataclasses
import enum
import functools
import gc
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from cast import HERE, Runs, crash, hold
from support import PATIENCE, eventually, finish, python_environment, scaled, start_program

import baton


def runs_here(*notes, **options):
    return baton.spawn(Runs, *notes, options=baton.SpawnOptions(own_process=False, **options))


def get(future):
    return future.get(PATIENCE)


def test_closures_and_local_classes_travel_with_their_arrays_and_refs():
    shared, notes, calls = baton.share(np.zeros(3)), runs_here(), []

    class Color(enum.Enum):
        RED = 1

    @dataclasses.dataclass
    class Point:
        color: Color

        def count(self):
            calls.append(self.color)

    class RefusalError(Exception):
        pass

    class Local(Runs):
        def refuse(self):
            notes.note.ask("refused").get()
            raise RefusalError

    def write(value):
        shared[:] = value
        return lambda: shared.sum()

    def counter(total=0):
        def add():
            nonlocal total
            total += 1

        return add, lambda: total

    with baton.Supervisor(min_backoff=0) as supervisor:
        actor = supervisor.spawn(Local, {"write": functools.partial(write, 2)})
        with pytest.raises(baton.ClosedError):
            get(actor.run.ask(crash))
        assert get(actor.run.ask(get(actor.read.ask())[0]["write"]))() == shared.sum() == 6
        assert get(actor.run.ask(lambda add, read: (add(), read())[1], *counter())) == 1

        point = get(actor.run.ask(lambda: Point(Color.RED)))
        point.count()
        assert (point, calls) == (Point(Color.RED), [Color.RED])
        with pytest.raises(RefusalError) as raised:
            get(actor.refuse.ask())
        assert "raise RefusalError" in str(raised.value.__cause__)
        assert get(notes.read.ask()) == ["refused"]

        sender, receiver = baton.channel(1)
        get(actor.run.ask(lambda: sender.send(lambda: "through a channel")))
        assert receiver.recv(PATIENCE)() == "through a channel"
        lock = threading.Lock()
        with pytest.raises(TypeError, match="lock"):
            actor.run.tell(lambda: lock)
    baton.stop(notes)
    del raised


SCRIPT = """if True:
    import sys, baton, cast
    SCALE = 1

    class Known: pass

    def scaled(number):
        return SCALE * number

    if __name__ == "__main__":
        class Guarded(cast.Runs):
            def make(self): return Known()

        def note(): return notes.note.ask(SCALE).get()

        assert "cloudpickle" not in sys.modules
        notes = baton.spawn(cast.Runs, options=cast.HERE)
        actor = baton.spawn(Guarded)
        for SCALE in (10, 100):
            print(actor.run.ask(lambda: (scaled(2), SCALE)).get())
        actor.run.ask(note).get()
        print(notes.read.ask().get(), type(actor.make.ask().get()) is Known)
"""


def test_a_receiver_frees_a_local_class_that_it_has_sent_on():
    def echo(given):
        sys.received = weakref.ref(type(given))
        return given

    class Local:
        pass

    @dataclasses.dataclass
    class Record:
        x: int = 1

    actor = baton.spawn(Runs)
    for cls in (Local, Record, enum.Enum("Local", "A", qualname="f.<locals>.Local")):
        get(actor.run.ask(echo, cls.A if issubclass(cls, enum.Enum) else cls()))
        assert get(actor.run.ask(lambda: (gc.collect(), gc.collect(), sys.received() is None)))[2]


@pytest.mark.parametrize("end", [StopIteration, StopAsyncIteration])
def test_an_exception_that_ends_loops_is_a_failure_where_it_is_awaited_or_streamed(end):
    def fail():
        raise end

    class Failing(Runs):
        def __init__(self, first):
            first()

        def items(self):
            yield fail()

        @functools.wraps(items)
        def checked(self):
            fail()

    async def main():
        with pytest.raises((end, RuntimeError)):
            await baton.spawn_async(Failing, fail, options=HERE)
        actor = baton.spawn(Failing, int, options=HERE)
        with pytest.raises((end, RuntimeError)):
            await actor.run.ask(fail)
        for method in (actor.items, actor.checked):
            with pytest.raises(RuntimeError):
                list(method.stream())
            with pytest.raises(RuntimeError):
                _ = [item async for item in method.stream()]

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_functions_of_a_script_or_a_notebook_see_the_senders_globals(tmp_path):
    expected = "(20, 10)\n(200, 100)\n[100] True\n"
    script = start_program(tmp_path, SCRIPT)
    notebook = [sys.executable, "-c", SCRIPT]
    output = subprocess.check_output(notebook, env=python_environment(), timeout=PATIENCE)
    assert (finish(script), output.decode()) == ((0, expected, ""), expected)


def make_array():
    array = baton.empty(1 << 18)
    array[:] = 1
    return baton.move(array)


def add_in_place(array, more):
    array += more
    return float(array[0])


def test_a_reply_is_passed_on_with_no_copy_and_each_reader_writes_to_its_own():
    actor, local = baton.spawn(Runs), runs_here()

    def copied():
        stats = baton.stats(), get(actor.run.ask(baton.stats))
        return sum(each["bytes_copied"] for each in stats)

    before = copied()
    array = actor.run.ask(make_array)
    sums = [to.run.ask(add_in_place, array, 1) for to in (actor, local, actor)]
    sums.append(actor.run.ask(lambda x: add_in_place(x, 1), array))
    assert [get(each) for each in sums] == [2] * 4
    assert add_in_place(get(array), 5) == 6
    assert get(actor.run.ask(add_in_place, array, 2)) == 3
    keeper = runs_here(array)
    assert copied() - before < 1024
    assert get(keeper.read.ask())[0][0] == 1

    row, other = [np.ones(2)], [np.zeros(2)]
    pair = actor.run.ask(tuple, [other, other])
    (one, same), named = get(actor.echo.ask(row, row, pair=pair))
    assert (one is same, named["pair"][0] is named["pair"][1]) == (True, True)
    assert (one[0][0], named["pair"][0][0][0]) == (1, 0)


def test_calls_wait_in_order_and_within_the_mailboxs_bound():
    source, actor = runs_here(), runs_here(mailbox=3)
    with hold(source):
        actor.note.tell(source.run.ask(int, "1"))
        actor.note.tell(2)
        read = actor.read.ask()
        with pytest.raises(baton.FullError):
            actor.note.try_tell(3)
        other = threading.Thread(target=lambda: get(actor.note.ask("another sender")))
        other.start()
        other.join()
        baton.drain(actor)
    assert get(read) == ["another sender", 1, 2]
    assert baton.join(actor, PATIENCE).cause == "normal"


def test_hundreds_of_calls_behind_one_future_all_go_on():
    source, actor = runs_here(), runs_here(mailbox=400)
    with hold(source):
        for number in (source.run.ask(int, "0"), *range(1, 300)):
            actor.note.tell(number)
    assert get(actor.read.ask()) == list(range(300))


def test_a_failure_reaches_the_dependent_ask_and_a_tell_is_lost(caplog):
    actor = runs_here()
    failed = actor.throw.ask(KeyError("no such key"))
    for _ in ("unread", "read"):
        with pytest.raises(KeyError, match="no such key"):
            get(actor.echo.ask(actor.echo.ask(value=failed)))
        with pytest.raises(KeyError):
            get(failed)
    with pytest.raises(KeyError):
        runs_here(failed)
    actor.note.tell(failed)
    eventually(lambda: '1 message to "Runs" was lost: KeyError' in caplog.text)
    with pytest.raises(TypeError, match="inside a container"):
        actor.note.tell([failed])


def test_a_timeout_a_cancellation_or_the_actors_end_stops_the_wait():
    source, actor = runs_here(), runs_here()
    with hold(source):
        pending, withdrawn = source.pid.ask(), source.pid.ask()
        hasty, unwanted = actor.note.within(0.01).ask(pending), actor.note.ask(pending)
        orphan, read = actor.note.ask(withdrawn), actor.read.ask()
        assert unwanted.cancel() and withdrawn.cancel()
        assert get(read) == []
        with pytest.raises(baton.TimedOutError):
            get(hasty)
        with pytest.raises(baton.CancelledError):
            get(orphan)
        foremost, read = actor.note.ask(pending), actor.read.ask()
        with pytest.raises(baton.TimedOutError):
            read.get(0.02)
        assert foremost.cancel()
        assert get(read) == []
        last = actor.note.ask(pending)
        baton.kill(actor)
        with pytest.raises(baton.ClosedError, match="killed"):
            get(last)


class Chains(baton.Actor):
    def add(self, number):
        return number + 1

    def chain(self, length):
        total = 0
        for _ in range(length):
            total = baton.context().ref.add.ask(total)
        return total

    def count(self, end):
        yield from range(end)

    @baton.batched(max_size=4)
    def double(self, rows):
        return 2 * rows


def test_long_chains_work_from_threads_actors_and_coroutines():
    first, second = (baton.spawn(Chains, options=HERE) for _ in range(2))
    total, length = 0, scaled(1100, 10_000)
    for link in range(length):
        total = (first if link % 3 else second).add.ask(total)
    assert get(first.chain.ask(total)) == length
    assert asyncio.run(first.add.ask_async(second.add.ask(1))) == 3
    assert get(first.double.ask(second.add.ask(np.ones(2)))).tolist() == [4, 4]
    assert list(first.count.stream(second.add.ask(1))) == [0, 1]
    with pytest.raises(TypeError, match="concatenate"):
        next(first.count.stream(second.add.ask("one")))

    pool = baton.spawn_pool(Chains, 2, options=HERE)
    assert get(pool.add.ask_all(pool.add.ask(first.add.ask(0)))) == [3, 3]
    with pytest.raises(TypeError, match="concatenate"):
        get(pool.add.ask_all(pool.add.ask_all("one")))


def test_the_end_finishes_calls_that_wait_and_gives_up_those_that_never_can(caplog):
    source, actor = runs_here(), runs_here()
    opener = hold(source)
    actor.note.tell(source.run.ask(int, "1"))
    last = actor.echo.ask(source.run.ask(int, "2"))
    threading.Timer(0.05, opener.close).start()
    baton.shutdown()
    assert (get(last), caplog.text) == (((2,), {}), "")

    class Keeps(baton.Actor):
        def defer(self):
            kept.append(baton.context().defer())

    kept = []
    runs_here().note.tell(baton.spawn(Keeps, options=HERE).defer.ask())
    baton.shutdown()
    assert '1 message to "Runs" was lost' in caplog.text
