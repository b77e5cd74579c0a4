"""An orderly end finishes the work, and any other says what it has given up."""

import logging
import os
import signal
import threading
import time

import pytest
from support import eventually, finish, start_program

import baton
import baton.multiprocessing as mp

# Longer than any test may take, so that whatever ends has not been ended by a limit.
FOR_EVER = 3600


def lines_of(path):
    return path.read_text().split() if path.exists() else []


def numbers(count):
    return [str(number) for number in range(count)]


class Scribe(baton.Actor):
    """Writes to a file, which outlasts it."""

    def __init__(self, path, *given):
        self.path, self.given = path, given

    def write(self, line, pause=0.0):
        time.sleep(pause)
        with open(self.path, "a") as file:
            file.write(f"{line}\n")

    def write_and_pause(self, line, pause):
        self.write(line)
        time.sleep(pause)

    def pass_on(self, line, *route):
        time.sleep(0.002)
        route[0].pass_on.tell(line, *route[1:]) if route else self.write(line)

    def hand_out(self, to, count):
        for number in range(count):
            baton.context().tell(to.write, number)

    def hand_out_jobs(self, to, count):
        for number in range(count):
            baton.context().tell(to.report, number, baton.context().ref)

    def report(self, number, to):
        to.write.tell(number)

    def ask_later(self, other):
        baton.context().then(other.write.ask("asked", 0.2), lambda _: self.write("back"))

    def wait_for(self, other, pause):
        other.write.ask("asked", pause).get()
        self.write("answered")

    def employ(self, count):
        self.child = baton.spawn(Scribe, self.path)
        for number in range(count):
            self.child.write.tell(number, 0.002)

    def employ_a_slow_starter(self):
        baton.spawn(SlowStarter, self.path).write.ask("started").get()

    def feed(self, sender, count, pause=0.0):
        for number in range(count):
            time.sleep(pause)
            sender.send(number)

    def read(self, receiver):
        while True:
            self.write(receiver.recv())

    async def read_async(self, receiver):
        await receiver.recv_async()

    def get(self):
        mp.Queue().get()

    def put(self):
        queue = mp.Queue(1)
        while True:
            queue.put(0)

    def insert(self, replay):
        while True:
            replay.insert({"r": 0.0})

    def insert_slowly(self, replay, count, pause):
        for _ in range(count):
            replay.insert({"r": 0.0})
            time.sleep(pause)
        self.write("inserted")

    def sample(self, replay):
        while True:
            replay.sample(1)

    def defer_to_thread(self, delay):
        threading.Timer(delay, baton.context().defer().reply, ("thread",)).start()

    def defer_to_threads(self, delay):
        def pass_on(promise, left):
            call, args = (pass_on, (promise, left - 1)) if left else (promise.reply, ("threads",))
            threading.Timer(delay / 10, call, args).start()

        pass_on(baton.context().defer(), 10)

    def defer_to_timer(self, delay):
        baton.context().after(delay, baton.context().defer().reply, "timer")

    def defer_for_good(self):
        self.promise = baton.context().defer()

    def defer_beside_a_thread(self):
        self.defer_for_good()
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()

    def get_from(self, other, method, *args):
        self.write(getattr(other, method).ask(*args).get())

    def hear_from(self, other, method, *args, again=False):
        def hear(future):
            try:
                self.write(future.get())
            except baton.ClosedError:
                self.write("closed")
            if again:
                self.hear_from(other, method, *args, again=True)

        baton.context().then(getattr(other, method).ask(*args), hear)

    def read_in_a_timer(self, receiver):
        baton.context().after(0, lambda: (self.write("reading"), receiver.recv()))

    def call_back(self, other):
        other.call.ask(baton.context().ref).get()

    def call(self, other):
        baton.wait([other.write.ask("never")])

    def play(self):
        baton.context().after(0, self.play)
        baton.context().every(0.001, lambda: None)

    def loop(self):
        baton.context().ref.loop.tell()

    def crash(self):
        time.sleep(0.2)
        raise ValueError("crashed")

    @baton.batched(max_size=1000, max_delay=None)
    def double(self, values):
        return 2 * values

    def ask_batched(self, other):
        self.write(int(other.double.ask(21).get()))


class Logger(Scribe):
    def on_stop(self, reason):
        self.write("closed")


class SlowStarter(Scribe):
    def __init__(self, path):
        time.sleep(3)  # Longer than a wait that a bystander might end is given.
        super().__init__(path)


class Flusher(Scribe):
    def on_stop(self, reason):
        time.sleep(0.1)
        for number in range(self.given[1]):
            baton.context().tell(self.given[0].write, number)


class Meeter(Scribe):
    """Its `on_stop` returns only once that of all the others has begun."""

    def on_stop(self, reason):
        self.write("here")
        eventually(lambda: len(lines_of(self.path)) == self.given[0])


class Named(Scribe):
    def on_stop(self, reason):
        self.write(self.given[0], self.given[1])


@pytest.fixture(autouse=True)
def no_limit():
    baton.configure(stop_timeout=FOR_EVER)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lines"


@pytest.fixture(params=[True, False], ids=["process", "thread"])
def own_process(request):
    return request.param


@pytest.fixture(params=["node", "supervisor"])
def owner(request, own_process, path):
    """Spawns actors, and ends them as a node does or as a supervisor's block does."""

    class Owner:
        supervisor = None
        limit = FOR_EVER

        def set_limit(self, limit):
            self.limit = limit
            baton.configure(stop_timeout=limit)

        def spawn(self, cls=Scribe, *given, **options):
            options["own_process"] = own_process
            if request.param == "node":
                return baton.spawn(cls, path, *given, options=baton.SpawnOptions(**options))
            self.supervisor = self.supervisor or baton.Supervisor(stop_timeout=self.limit)
            return self.supervisor.spawn(cls, path, *given, options=baton.ChildOptions(**options))

        def end(self):
            if request.param == "node":
                baton.shutdown()
            else:
                self.supervisor.__exit__(None, None, None)

    yield Owner()
    baton.shutdown()


def complaints(caplog):
    """Under load, any end may take long enough to be announced."""
    baton.shutdown()
    said = [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING]
    return [line for line in said if "is waiting for" not in line]


def given_up(caplog):
    """The names of the actors that have given up a handler. Nothing else may have been logged."""
    lines = complaints(caplog)
    assert all("was lost: its handler was given up" in line for line in lines), lines
    return sorted(line.split('"')[1] for line in lines)


def test_actors_handle_what_was_sent_and_what_that_sends_on(owner, path, caplog):
    first, second = owner.spawn(), owner.spawn()
    for number in range(50):
        first.pass_on.tell(number, second, first, second)
    owner.end()
    assert lines_of(path) == numbers(50)
    assert not complaints(caplog)


def test_outboxes_callbacks_and_batches_are_finished(owner, path):
    giver, taker = owner.spawn(), owner.spawn(mailbox=2)
    giver.hand_out.tell(taker, 300)
    giver.ask_later.tell(taker)
    owner.spawn().ask_batched.tell(giver)
    owner.end()
    assert sorted(lines_of(path)) == sorted([*numbers(300), "asked", "back", "42"])


def test_a_cycle_of_full_mailboxes_is_finished(owner, path):
    owner.spawn(mailbox=2).hand_out_jobs.tell(owner.spawn(mailbox=2), 300)
    owner.end()
    assert lines_of(path) == numbers(300)


def test_an_actor_process_that_ends_lets_its_own_actors_finish(path):
    parent = baton.spawn(Scribe, path)
    parent.employ.ask(200).get()
    baton.stop(parent)
    assert baton.join(parent).cause == "normal"
    assert lines_of(path) == numbers(200)


def test_a_reader_gets_all_that_a_handler_feeds_it_and_is_then_given_up(owner, path, caplog):
    sender, receiver = baton.channel(2)
    reader = owner.spawn(name="reader")
    reader.read.tell(receiver)
    reader.write.tell("behind")
    owner.spawn().feed.tell(sender, 20, 0.01)
    owner.end()
    assert lines_of(path) == [*numbers(20), "behind"]
    assert given_up(caplog) == ["reader"]


def test_waits_that_cannot_succeed_are_each_logged_once(owner, caplog):
    sender, receiver = baton.channel(2)
    replay = baton.replay(100, samples_per_insert=4, tolerance=8)
    owner.spawn(name="a").read_async.tell(receiver)
    owner.spawn(name="b").insert.tell(replay)
    owner.spawn(name="c").get.tell()
    owner.spawn(name="d").put.tell()
    owner.spawn().play.tell()
    owner.end()
    assert given_up(caplog) == ["a", "b", "c", "d"]
    del sender


def test_a_timer_whose_wait_is_cut_ends_quietly(owner, path, caplog):
    sender, receiver = baton.channel(2)
    reader = owner.spawn()
    reader.read_in_a_timer.tell(receiver)
    eventually(lambda: lines_of(path))
    owner.end()
    assert not complaints(caplog)
    del sender


@pytest.mark.parametrize("caller", ["get_from", "hear_from"])
@pytest.mark.parametrize("by", ["thread", "threads", "timer"])
def test_a_deferred_reply_is_waited_for(owner, path, caplog, caller, by):
    getattr(owner.spawn(), caller).tell(owner.spawn(), f"defer_to_{by}", 0.3)
    owner.end()
    assert lines_of(path) == [by]
    assert not complaints(caplog)


def test_a_dropped_actor_stays_until_its_thread_has_replied(path):
    deferrer = baton.spawn(Scribe, path)
    reply = deferrer.defer_to_thread.ask(0.5)
    del deferrer
    assert reply.get() == "thread"


def test_a_dropped_actor_does_not_stay_for_a_promise_that_nothing_can_keep(path):
    deferrer = baton.spawn(Scribe, path)
    reply = deferrer.defer_for_good.ask()
    del deferrer
    with pytest.raises(baton.ClosedError):
        reply.get()


def test_a_supervisor_waits_for_the_deferred_reply_of_an_outside_actor(path):
    outside = baton.spawn(Scribe, path)
    with baton.Supervisor() as supervisor:
        supervisor.spawn(Scribe, path).get_from.tell(outside, "defer_to_thread", 2.5)
        supervisor.spawn(Scribe, path).hear_from.tell(outside, "defer_to_timer", 3)
    assert sorted(lines_of(path)) == ["thread", "timer"]


@pytest.mark.parametrize("again", [False, True])
def test_a_callback_whose_reply_cannot_come_gets_an_error(owner, path, again):
    owner.spawn().hear_from.tell(owner.spawn(), "defer_for_good", again=again)
    owner.end()
    assert set(lines_of(path)) == {"closed"}
    assert (len(lines_of(path)) > 1) == again


def test_a_deferred_reply_is_announced_and_given_up_at_the_limit(path, caplog):
    baton.configure(stop_timeout=3)
    slow = baton.spawn(Scribe, path, options=baton.SpawnOptions(name="slow"))
    baton.spawn(Scribe, path).hear_from.tell(slow, "defer_beside_a_thread")
    baton.shutdown()
    assert '"slow" (a deferred reply)' in caplog.text
    assert 'gave up waiting for "slow", which has a deferred reply' in caplog.text
    assert lines_of(path) == ["closed"]


def test_a_long_job_on_a_replay_that_nobody_else_uses_is_finished(path, caplog):
    baton.spawn(Scribe, path).insert_slowly.tell(baton.replay(100), 150, 0.02)
    assert not complaints(caplog)
    assert lines_of(path) == ["inserted"]


def test_a_job_that_fills_a_replay_for_after_the_supervisor_is_finished(path):
    replay = baton.replay(1000)
    with baton.Supervisor() as supervisor:
        supervisor.spawn(Scribe, path).insert_slowly.tell(replay, 150, 0.02)
    assert lines_of(path) == ["inserted"]


def test_a_replay_is_not_blamed_for_its_clients(path, caplog):
    baton.configure(stop_timeout=3)
    replay = baton.replay(100)
    baton.spawn(Scribe, path).insert.tell(replay)
    baton.spawn(Scribe, path).sample.tell(replay)
    assert 'gave up waiting for "Scribe"' in "".join(complaints(caplog))
    assert 'for "Replay"' not in caplog.text


def test_a_graceful_restart_that_the_end_overtakes_is_no_failure(own_process, path, caplog):
    with baton.Supervisor() as supervisor:
        child = supervisor.spawn(Scribe, path, options=baton.ChildOptions(own_process=own_process))
        child.write_and_pause.tell("first", 0.5)
        eventually(lambda: lines_of(path))
        supervisor.restart(child)
        child.write.tell("second")
    assert lines_of(path) == ["first", "second"]
    assert not complaints(caplog)


def test_a_cycle_of_asks_ends(owner, caplog):
    owner.spawn().call_back.tell(owner.spawn())
    owner.end()
    assert not [line for line in complaints(caplog) if "exception" in line or "restart" in line]


def test_a_wait_for_a_busy_actor_is_not_cut(owner, path):
    owner.spawn().wait_for.tell(baton.spawn(Scribe, path), 2.5)
    owner.end()
    assert lines_of(path) == ["asked", "answered"]


def test_a_wait_for_a_process_that_is_starting_is_not_cut(owner, path, caplog):
    owner.spawn().employ_a_slow_starter.tell()
    owner.end()
    assert (lines_of(path), complaints(caplog)) == (["started"], [])


def test_a_wait_for_a_thread_that_still_reads_is_not_cut(owner):
    sender, receiver = baton.channel(1)
    got = []

    def read():
        time.sleep(0.3)
        for item in receiver:
            got.append(item)
            time.sleep(0.05)

    owner.spawn().feed.tell(sender, 10)
    del sender
    thread = threading.Thread(target=read)
    thread.start()
    owner.end()
    thread.join()
    assert got == list(range(10))


def test_actors_stop_side_by_side(owner, path, caplog):
    held = [owner.spawn(Meeter, 4) for _ in range(4)]
    owner.end()
    assert lines_of(path) == ["here"] * len(held)
    assert not complaints(caplog)


def test_what_on_stop_sends_is_handled_before_its_receiver_stops(owner, path, caplog):
    logger = owner.spawn(Logger, mailbox=4)
    held = [owner.spawn(Flusher, logger, 20) for _ in range(2)]
    owner.end()
    *flushed, last = lines_of(path)
    assert (sorted(flushed), last) == (sorted(numbers(20) * len(held)), "closed")
    assert not complaints(caplog)


@pytest.mark.parametrize("by_node", [False, True])
def test_a_supervisor_whose_order_matters_stops_the_last_child_first(own_process, path, by_node):
    options = baton.ChildOptions(own_process=own_process)
    with baton.Supervisor(strategy="rest_for_one") as supervisor:
        for number in range(3):
            supervisor.spawn(Named, path, number, 0.1 * number, options=options)
        if by_node:
            baton.shutdown()
    assert lines_of(path) == ["2", "1", "0"]
    del supervisor


def test_a_message_reaches_a_sibling_by_way_of_an_outside_actor(own_process, path):
    outside = baton.spawn(Scribe, path, options=baton.SpawnOptions(own_process=own_process))
    outside.write.tell("slow", 0.5)
    with baton.Supervisor() as supervisor:
        options = baton.ChildOptions(own_process=own_process)
        first, second = (supervisor.spawn(Scribe, path, options=options) for _ in range(2))
        first.pass_on.tell("arrived", outside, second)
    assert lines_of(path) == ["slow", "arrived"]


def test_a_supervisor_leaves_other_actors_alone(own_process, path):
    sender, receiver = baton.channel(1)
    reader, looper = (
        baton.spawn(Scribe, path, options=baton.SpawnOptions(own_process=own_process))
        for _ in range(2)
    )
    read = reader.read.ask(receiver)
    looper.play.tell()
    with baton.Supervisor(stop_timeout=FOR_EVER) as supervisor:
        child = supervisor.spawn(Scribe, path, options=baton.ChildOptions(own_process=own_process))
        child.pass_on.tell("told", looper)
    sender.send("still reading")
    eventually(lambda: sorted(lines_of(path)) == ["reading", "still", "told"])
    assert not read.is_ready()
    baton.shutdown()


def test_a_child_that_crashes_meanwhile_is_restarted_to_finish_its_mail(owner, own_process, path):
    supervisor = owner.supervisor = baton.Supervisor(stop_timeout=FOR_EVER)
    child = supervisor.spawn(Scribe, path, options=baton.ChildOptions(own_process=own_process))
    child.crash.tell()
    for number in range(20):
        child.write.tell(number)
    owner.end()
    assert lines_of(path) == numbers(20)


def test_a_backlog_that_shrinks_may_take_longer_than_the_limit(owner, path):
    owner.set_limit(2)
    scribe = owner.spawn()
    for number in range(60):
        scribe.write.tell(number, 0.05)
    owner.end()
    assert lines_of(path) == numbers(60)


def test_an_endless_loop_is_given_up_by_name(owner, path, caplog):
    owner.set_limit(1)
    owner.spawn(name="looper").loop.tell()
    owner.end()
    assert 'gave up waiting for "looper"' in "".join(complaints(caplog))


def test_a_slow_handler_is_announced_and_killed_at_the_limit(path, caplog):
    baton.configure(stop_timeout=3)
    saver = baton.spawn(Scribe, path, options=baton.SpawnOptions(name="saver"))
    for _ in range(3):
        saver.write.tell("never", FOR_EVER)
    baton.shutdown()
    assert 'is waiting for "saver" (3 messages)' in caplog.text
    assert 'gave up waiting for "saver"' in caplog.text
    assert '3 messages to "saver" were lost' in caplog.text


PROGRAM = """
    import sys, time, baton
    from pathlib import Path
    from test_ending import FOR_EVER, Scribe

    def tell_many(path):
        global scribe
        scribe = baton.spawn(Scribe, path)
        for number in range(100):
            scribe.write.tell(number, 0.002)

    if __name__ == "__main__":
        path = Path(sys.argv[1])
        {}
"""


def run(path, *lines):
    return start_program(path.parent, PROGRAM.format("\n        ".join(lines)), path)


@pytest.mark.parametrize("code", [0, 3])
def test_the_interpreters_exit_finishes_the_work(path, code):
    assert finish(run(path, "tell_many(path)", f"sys.exit({code})"))[0] == code
    assert lines_of(path) == numbers(100)


@pytest.mark.parametrize("module", ["multiprocessing", "baton.multiprocessing"])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_exit_of_a_multiprocessing_child_finishes_the_work(path, module, method):
    start = f"mp.get_context({method!r}).Process(target=tell_many, args=(path,)).start()"
    assert finish(run(path, f"import {module} as mp", start))[0] == 0
    assert lines_of(path) == numbers(100)


def test_a_dropped_supervisor_finishes_the_work(path):
    child = baton.Supervisor().spawn(Scribe, path)
    for number in range(100):
        child.write.tell(number, 0.002)
    del child
    eventually(lambda: lines_of(path) == numbers(100))


@pytest.mark.parametrize("block", ["if owner := baton:", "with baton.Supervisor() as owner:"])
def test_an_exception_ends_a_program_promptly(path, block):
    program = run(
        path,
        "baton.configure(stop_timeout=None)",
        block,
        "    scribe = owner.spawn(Scribe, path)",
        "    for _ in range(3): scribe.write.tell('never', FOR_EVER)",
        "    raise ValueError('the end')",
    )
    code, _, errors = finish(program)
    assert code == 1
    assert "the end" in errors
    assert 'to "Scribe" w' in errors  # Was or were lost.


@pytest.mark.parametrize("block", ["if owner := baton:", "with baton.Supervisor() as owner:"])
def test_ctrl_c_ends_a_wind_down(path, block):
    program = run(
        path,
        "baton.configure(stop_timeout=None)",
        block,
        "    owner.spawn(Scribe, path).write.tell('never', FOR_EVER)",
    )
    assert "is waiting for" in program.stderr.readline()
    os.kill(program.pid, signal.SIGINT)
    finish(program)


def test_a_stuck_thread_does_not_keep_the_interpreter(path):
    program = run(
        path,
        "baton.configure(stop_timeout=1)",
        "options = baton.SpawnOptions(own_process=False, name='stuck')",
        "stuck = baton.spawn(Scribe, path, options=options)",
        "stuck.write.tell('never', FOR_EVER)",
    )
    code, _, errors = finish(program)
    assert code == 0
    assert '"stuck" is stuck in a handler' in errors
