import asyncio
import os
import pickle
import signal
import sys
import threading
import traceback

import numpy as np
import pytest
from cast import (
    HERE,
    THERE,
    Homebody,
    Kicker,
    Reporter,
    Runs,
    Stillborn,
    crash,
    hold,
    make_lock,
    raise_fussy,
)
from support import PATIENCE, eventually, is_gone

import baton

anywhere = pytest.mark.parametrize("place", [HERE, THERE], ids=["here", "there"])


def is_in(function):
    """Whether some thread is running a function of that name."""
    stacks = map(traceback.walk_stack, sys._current_frames().values())
    return any(frame.f_code.co_name == function for stack in stacks for frame, _ in stack)


def start_reporter(options=HERE):
    sender, events = baton.channel(64)
    reporter = baton.spawn(Reporter, sender, options=options)
    assert events.recv(PATIENCE) == "started"
    return reporter, events


@anywhere
def test_messages_arrive_in_order_with_their_arguments(place):
    actor = baton.spawn(Runs, "first", options=place)
    for number in range(1000):
        actor.note.tell(number)
    assert actor.read.ask().get(PATIENCE) == ["first", *range(1000)]
    future = actor.echo.ask(1, (2, "3"), None, self_=4, timeout=5)
    assert future.get(PATIENCE) == ((1, (2, "3"), None), {"self_": 4, "timeout": 5})
    assert future.is_ready()
    assert future.get(0) is future.get()
    assert (actor.pid.ask().get(PATIENCE) == os.getpid()) == (place is HERE)


@anywhere
def test_an_array_is_a_snapshot_unless_it_is_moved(place):
    actor = baton.spawn(Runs, options=place)
    plain = np.ones(1000)
    actor.note.tell(plain)
    plain[:] = 2
    owned = baton.empty(1000, np.float64)
    owned[:] = 3
    copied = baton.stats()["bytes_copied"]
    actor.note.tell(baton.move(owned))
    assert baton.stats()["bytes_copied"] == copied
    assert not owned.flags.writeable
    assert [note.sum() for note in actor.read.ask().get(PATIENCE)] == [1000, 3000]


@anywhere
def test_a_moved_argument_reaches_the_constructor_as_an_array(place):
    array = baton.empty(4, np.int32)
    array[:] = 7
    actor = baton.spawn(Runs, baton.move(array), options=place)
    assert not array.flags.writeable
    assert actor.read.ask().get(PATIENCE)[0].tolist() == [7] * 4


@anywhere
def test_an_exception_fails_only_its_ask_and_carries_the_traceback(place):
    actor = baton.spawn(Runs, options=place)
    with pytest.raises(KeyError, match="lost") as raised:
        actor.throw.ask(KeyError("lost")).get(PATIENCE)
    assert isinstance(raised.value.__cause__, baton.RemoteTraceback)
    assert "in throw\n    raise exception" in str(raised.value.__cause__)
    with pytest.raises(baton.Error, match=r"(?s)FussyError: this and that.*in raise_fussy"):
        actor.run.ask(raise_fussy).get(PATIENCE)
    with pytest.raises(Exception, match="lock"):
        actor.run.ask(make_lock).get(PATIENCE)
    assert actor.read.ask().get(PATIENCE) == []


def test_an_exception_under_tell_ends_the_actor_and_is_logged(caplog):
    actor = baton.spawn(Runs, options=HERE)
    actor.throw.tell(KeyError("lost"))
    reason = baton.join(actor, PATIENCE)
    assert (reason.cause, reason.text) == ("error", "KeyError: 'lost'")
    with pytest.raises(baton.ClosedError, match=r"\"Runs\" failed: KeyError"):
        actor.note.tell(1)
    assert "raise exception" in caplog.text
    eventually(lambda: '"Runs" failed' in caplog.text)
    caplog.clear()


@anywhere
def test_a_constructor_that_raises_fails_the_spawn(place):
    with pytest.raises(KeyError, match="no such model"):
        baton.spawn(Stillborn, options=place)


@anywhere
def test_the_constructor_has_the_context_and_the_thread_of_the_methods(place):
    actor = baton.spawn(Homebody, options=place)
    for _ in range(2):
        assert actor.where.ask().get(PATIENCE) == ("Homebody", place is THERE)


def then_a_number():
    baton.context().then(1, print)


def fail_with_text():
    baton.context().defer().fail("no")


def test_a_configuration_that_is_refused_sets_nothing():
    with pytest.raises(baton.TypeMismatchError, match="seconds"):
        baton.configure(pool_bytes=1 << 20, lost_after="soon")
    assert baton.stats()["pool_bytes"] > 1 << 20


def test_misuse_raises_at_the_call_and_names_the_remedy():
    actor = baton.spawn(Runs, options=HERE)
    for misuse, error, remedy in [
        (lambda: actor.nothing, AttributeError, "Runs has no method 'nothing'"),
        (lambda: actor.on_stop, AttributeError, "hook"),
        (lambda: actor.read(), TypeError, r"use read\.ask"),
        (lambda: actor.note.ask(threading.Lock()), Exception, "lock"),
        (lambda: actor.read.ask().get("soon"), TypeError, "seconds"),
        (lambda: actor["Step"].ask(1, 2), TypeError, "exactly one"),
        (lambda: actor["Step"].ask(1).get(PATIENCE), TypeError, "baton.handles"),
        (lambda: pickle.dumps(actor), TypeError, "baton.expose"),
        (lambda: baton.stop("Runs"), TypeError, "expected an ActorRef"),
        (lambda: baton.spawn(dict), TypeError, "subclass of baton.Actor"),
        (lambda: baton.spawn(Runs, options={}), TypeError, "SpawnOptions"),
        (lambda: baton.spawn(Runs, options=baton.SpawnOptions(mailbox=0)), ValueError, "from 1"),
        (lambda: baton.spawn(Runs, options=baton.SpawnOptions(mailbox=-1)), ValueError, "mailbox"),
        (lambda: baton.spawn_command("ls -l"), ValueError, "a list"),
        (lambda: baton.spawn_command(["true"]), baton.ClosedError, "exited with code 0"),
        (lambda: actor.run.ask(baton.shutdown).get(PATIENCE), ValueError, "stop"),
        (lambda: baton.spawn_command(["true"], options=HERE), ValueError, "own_process"),
        (lambda: actor.run.ask(then_a_number).get(PATIENCE), TypeError, "a baton.Future"),
        (lambda: actor.run.ask(fail_with_text).get(PATIENCE), TypeError, "an exception"),
        (baton.context, ValueError, "own thread"),
        (baton.configure, ValueError, "has started"),
    ]:
        with pytest.raises(error, match=remedy):
            misuse()
    (stranger,), _ = actor.echo.ask(actor).get(PATIENCE)
    with pytest.raises(baton.TypeMismatchError, match="Runs has no method 'nothing'"):
        stranger.nothing.ask().get(PATIENCE)


@anywhere
def test_a_full_mailbox_bounds_each_kind_of_send_and_loses_nothing(place):
    options = baton.SpawnOptions(own_process=place.own_process, mailbox=1)
    actor = baton.spawn(Runs, options=options)
    kept = baton.empty(4, np.int32)
    with hold(actor):
        actor.note.tell("fits")
        with pytest.raises(baton.FullError):
            actor.note.try_tell(baton.move(kept))
        with pytest.raises(baton.FullError):
            actor.note.try_ask("no").get(PATIENCE)
        with pytest.raises(baton.TimedOutError, match="room"):
            actor.note.within(0.01).tell("no")
        with pytest.raises(TimeoutError):
            actor.note.within(0.01).ask("no").get()
    assert kept.flags.writeable
    assert actor.read.ask().get(PATIENCE) == ["fits"]


def test_a_future_outlives_the_timeout_of_get_but_not_that_of_its_ask():
    actor = baton.spawn(Runs, options=HERE)
    with hold(actor):
        patient, hasty = actor.read.ask(), actor.read.within(0.01).ask()
        for timeout in (0, 0.01):
            with pytest.raises(baton.TimedOutError, match='a reply from "Runs"'):
                patient.get(timeout)
        with pytest.raises(baton.TimedOutError):
            hasty.get()
    assert patient.get(PATIENCE) == []


@anywhere
def test_drain_finishes_the_mailbox_and_stop_does_not(place):
    drained, stopped = (baton.spawn(Runs, options=place) for _ in range(2))
    with hold(drained), hold(stopped):
        served, failed = drained.read.ask(), stopped.read.ask()
        baton.drain(drained)
        baton.stop(stopped)
        with pytest.raises(baton.TimedOutError):
            baton.join(stopped, 0.05)
    assert served.get(PATIENCE) == []
    with pytest.raises(baton.ClosedError):
        failed.get(PATIENCE)
    assert baton.join(drained, PATIENCE).is_normal
    assert baton.join(stopped, PATIENCE).is_normal


@anywhere
def test_kill_ends_an_actor_that_is_waiting(place):
    actor = baton.spawn(Runs, options=place)
    with hold(actor):
        baton.kill(actor)
        assert baton.join(actor, PATIENCE).cause == "killed"


def test_an_actor_ends_with_its_last_ref_in_any_process():
    actor = baton.spawn(Runs, options=baton.SpawnOptions(name="Ann", environment={"WHO": "Ann"}))
    assert actor.run.ask(os.getenv, "WHO").get(PATIENCE) == "Ann"
    pid, weak, ended = actor.pid.ask().get(PATIENCE), baton.downgrade(actor), baton.monitor(actor)
    kicker = baton.spawn(Kicker, actor.note)
    (copy, weak), _ = actor.echo.ask(actor, weak).get(PATIENCE)
    assert {actor, copy, weak.upgrade()} == {actor}
    identity = baton.id_of(actor)
    del actor, copy
    kicker.kick.ask().get(PATIENCE)
    assert not ended.is_ready()
    del kicker
    down = ended.get(PATIENCE)
    assert (down.actor, str(down)) == (identity, '"Ann" has ended')
    assert is_gone(pid)
    assert weak.upgrade() is None


@pytest.mark.parametrize(
    ("call", "cause", "code"),
    [((crash,), "signal", signal.SIGKILL), ((os._exit, 3), "exit_code", 3)],
)
def test_a_monitor_is_told_the_name_and_the_cause(call, cause, code):
    reporter, events = start_reporter()
    actor, ignored = baton.spawn(Runs), baton.spawn(Runs, options=HERE)
    reporter.watch.tell(ignored)
    reporter.watch.tell(actor)
    reporter.unwatch.ask(ignored).get(PATIENCE)
    ignored.run.tell(sys.exit)
    assert baton.join(ignored, PATIENCE).is_normal
    with pytest.raises(baton.ClosedError, match="Runs"):
        actor.run.ask(*call).get(PATIENCE)
    down = events.recv(PATIENCE)
    assert (down.name, down.reason.cause, down.reason.code) == ("Runs", cause, code)


def test_a_monitor_is_told_of_a_stall():
    baton.configure(stall_after=0.05)
    reporter, events = start_reporter()
    actor = baton.spawn(Runs)
    reporter.watch.ask(actor).get(PATIENCE)
    with hold(actor):
        assert events.recv(PATIENCE).actor == baton.id_of(actor)
    baton.stop(reporter)


def test_a_link_ties_two_fates_and_on_stop_is_told():
    reporter, events = start_reporter(THERE)
    other = baton.spawn(Runs, options=HERE)
    reporter.tie.ask(other).get(PATIENCE)
    baton.kill(other)
    assert events.recv(PATIENCE) == ("stopped", "error")


def test_what_a_killed_actor_sends_as_it_stops_may_wait_a_moment():
    sender, events = baton.channel(1)
    reporter = baton.spawn(Reporter, sender, options=HERE)
    reporter.unwatch.ask(reporter).get(PATIENCE)
    baton.kill(reporter)
    eventually(lambda: is_in("on_stop"))
    assert [events.recv(PATIENCE) for _ in range(2)] == ["started", ("stopped", "killed")]


def test_timers_repeat_until_they_are_cancelled():
    reporter, events = start_reporter()
    reporter.set_timers.tell()
    assert [events.recv(PATIENCE) for _ in range(4)] == [1, 2, 3, "later"]
    del reporter
    assert events.recv(PATIENCE) == ("stopped", "normal")


def test_a_deferred_reply_is_given_failed_or_dropped():
    reporter, _events = start_reporter(THERE)
    given, failed, dropped = (reporter.later.ask() for _ in range(3))
    reporter.settle.tell()
    assert given.get(PATIENCE) == "at last"
    with pytest.raises(KeyError, match="never"):
        failed.get(PATIENCE)
    with pytest.raises(baton.ClosedError, match="dropped"):
        dropped.get(PATIENCE)
    baton.kill(reporter)


def test_an_actor_goes_on_while_it_awaits_a_reply():
    reporter, events = start_reporter()
    other = baton.spawn(Runs, "note", options=HERE)
    with hold(other):
        forwarded, failing = reporter.forward.ask(other, abs, -2), reporter.forward.ask(other, abs)
        reporter.ask_aside.ask(other).get(PATIENCE)
        assert not forwarded.is_ready()
    assert forwarded.get(PATIENCE) == 2
    with pytest.raises(TypeError, match="abs"):
        failing.get(PATIENCE)
    assert events.recv(PATIENCE) == ["note"]
    assert reporter.gather.ask([other, other]).get(PATIENCE) == [["note"], ["note"]]
    del reporter
    assert events.recv(PATIENCE) == ("stopped", "normal")


def test_the_context_sends_without_waiting_and_hands_back_what_fails():
    reporter, events = start_reporter()
    other = baton.spawn(Runs, options=baton.SpawnOptions(own_process=False, mailbox=1))
    with hold(other):
        reporter.poke.ask(other, 5).get(PATIENCE)
    reporter.poke.ask(other, 0).get(PATIENCE)
    assert other.read.ask().get(PATIENCE) == [0, 1, 2, 3, 4]
    baton.stop(other)
    reporter.poke.tell(other, 1)
    assert events.recv(PATIENCE) == ("ClosedError", "note", (), {"note": 0})
    reporter.post.tell(baton.channel(1)[0], None)
    assert events.recv(PATIENCE) == ("ClosedError", None, (None,), {})
    del reporter
    assert events.recv(PATIENCE) == ("stopped", "normal")


def test_shutdown_closes_refs_keeps_arrays_and_allows_a_new_node():
    actor = baton.spawn(Runs, np.arange(3))
    pid, (array,) = actor.pid.ask().get(PATIENCE), actor.read.ask().get(PATIENCE)
    baton.shutdown()
    assert is_gone(pid)
    assert array.tolist() == [0, 1, 2]
    with pytest.raises(baton.ClosedError):
        actor.note.tell(1)
    baton.configure(pool_bytes=1 << 24)
    assert baton.stats()["pool_bytes"] == 1 << 24


def test_a_cancelled_coroutine_fails_only_its_ask():
    class Quitter(Runs):
        async def give_up(self):
            asyncio.current_task().cancel()
            await asyncio.sleep(PATIENCE)

    actor = baton.spawn(Quitter, options=HERE)
    with pytest.raises(baton.Error, match=r"Quitter\.give_up was cancelled"):
        actor.give_up.ask().get(PATIENCE)
    assert actor.read.ask().get(PATIENCE) == []


def test_options_that_a_call_would_ignore_are_refused():
    restarting = baton.ChildOptions(own_process=False, restart="always")
    replicated = baton.StageOptions(own_process=False, replicas=4)
    with pytest.raises(TypeError, match=r"only Supervisor\.spawn"):
        baton.spawn(Runs, options=restarting)
    with pytest.raises(TypeError, match="only a pipeline"):
        baton.spawn(Runs, options=replicated)
    with baton.Supervisor() as supervisor, pytest.raises(TypeError, match="only a pipeline"):
        supervisor.spawn(Runs, options=replicated)


def test_an_option_among_the_arguments_is_refused_unless_the_constructor_takes_it():
    class Named(baton.Actor):
        def __init__(self, name):
            self.name = name

        def read(self):
            return self.name

    with pytest.raises(TypeError, match=r"options=baton.SpawnOptions\(own_process="):
        baton.spawn(baton.Actor, own_process=False)
    assert baton.spawn(Named, name="own", options=HERE).read.ask().get(PATIENCE) == "own"


def test_a_reason_can_be_made_of_its_public_fields():
    assert str(baton.Reason("error", 0, "KeyError")) == "error: KeyError"
    assert str(baton.Reason("signal", 9, "")) == "signal 9"
