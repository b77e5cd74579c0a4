"""What becomes of an actor's messages when it ends: with a supervisor, and without."""

import importlib
import os
import re
import signal

import numpy as np
import pytest
from cast import HERE, THERE, hold
from restart_cast import Scribe
from support import PATIENCE, eventually

import baton

endings = pytest.mark.parametrize(
    ("place", "is_killed"),
    [(HERE, False), (THERE, False), (THERE, True)],
    ids=["thread", "process", "killed"],
)


@pytest.fixture
def written():
    return baton.channel(10_000)


def read(written, count):
    return [written[1].recv(PATIENCE) for _ in range(count)]


def lost():
    return baton.stats()["messages_lost"]


@endings
def test_a_restart_keeps_the_mailbox(place, is_killed, written, caplog):
    with baton.Supervisor() as supervisor:
        scribe = supervisor.spawn(Scribe, written[0], options=place)
        for number in range(1000):
            if number == 10:
                scribe.end.tell(is_killed)
            scribe.write.tell(number)
        assert scribe.write.ask(1000).get(PATIENCE) == 1000
        assert read(written, 1001) == list(range(1001))
    assert lost() == 1
    eventually(lambda: '1 message to "Scribe" was lost: "Scribe" ' in caplog.text)


def end_under(sibling_waits, scribe, is_killed, written):
    """Has `scribe` end once the call `sibling_waits` has had a sibling begin. Gives its future."""
    with hold(scribe):
        ending = scribe.end.ask(is_killed)
        waiting = sibling_waits()
        read(written, 1)
    with pytest.raises(baton.ClosedError):
        ending.get(PATIENCE)
    return waiting


@endings
@pytest.mark.parametrize("way", ["tell", "outbox"])
def test_a_group_restart_takes_the_tells_of_a_waiting_sibling(place, is_killed, way, written):
    with baton.Supervisor(strategy="one_for_all", stop_timeout=3600) as supervisor:
        sink, source = (supervisor.spawn(Scribe, written[0], options=place) for _ in range(2))
        end_under(lambda: source.feed.ask(sink, way, 2000), sink, is_killed, written).get(PATIENCE)
        assert read(written, 2000) == list(range(2000))
    assert lost() == 0


@endings
@pytest.mark.parametrize("is_async", [False, True], ids=["get", "await"])
def test_a_group_restart_fails_the_ask_of_a_waiting_sibling(place, is_killed, is_async, written):
    with baton.Supervisor(strategy="rest_for_one", max_restarts=1, stop_timeout=3600) as supervisor:
        sink, source = (supervisor.spawn(Scribe, written[0], options=place) for _ in range(2))
        feed = source.feed_async.ask if is_async else lambda to: source.feed.ask(to, "ask", 1)
        with pytest.raises(baton.ClosedError, match="this ask will not be run"):
            end_under(lambda: feed(sink), sink, is_killed, written).get(PATIENCE)
        assert sink.write.ask(7).get(PATIENCE) == 7
        assert read(written, 1) == [7]


def test_a_sibling_that_is_being_stopped_is_served_by_one_that_still_runs(written, tmp_path):
    with baton.Supervisor(strategy="one_for_all", stop_timeout=3600) as supervisor:
        first, failing, last = (supervisor.spawn(Scribe, written[0]) for _ in range(3))
        gate = tmp_path / "gate"
        asked = end_under(
            lambda: last.ask_when_opened.ask(gate, first, "write", 7), failing, True, written
        )
        gate.touch()
        assert asked.get(PATIENCE) == 7


def test_an_outside_actor_between_siblings_is_served_after_the_restart(written, tmp_path):
    between = baton.spawn(Scribe, written[0])
    with baton.Supervisor(strategy="one_for_all", stop_timeout=3600) as supervisor:
        sink, source = (supervisor.spawn(Scribe, written[0]) for _ in range(2))
        with hold(sink):
            sink.end.tell(True)
            asked = source.ask_when_opened.ask(tmp_path / "gate", between, "feed", sink, "ask", 1)
            assert read(written, 1) == ["waiting"]
            (tmp_path / "gate").touch()  # Two processes' items have no order between them.
            assert read(written, 1) == ["feeding"]
        with pytest.raises(baton.ClosedError, match="stopped waiting"):
            asked.get(PATIENCE)
        assert read(written, 1) == [0]


def test_a_graceful_restart_lets_a_callee_tell_the_child_back(written, tmp_path):
    worker = baton.spawn(Scribe, written[0])
    with baton.Supervisor(stop_timeout=3600) as supervisor:
        boss = supervisor.spawn(Scribe, written[0])
        asked = boss.ask_when_opened.ask(tmp_path / "gate", worker, "feed", boss, "tell", 2000)
        read(written, 1)
        restarted = supervisor.restart(boss)
        (tmp_path / "gate").touch()
        asked.get(PATIENCE)
        restarted.get(PATIENCE)
        assert read(written, 2001) == ["feeding", *range(2000)]


def test_the_outbox_of_a_killed_process_is_reported(written, caplog):
    sink = baton.spawn(Scribe, written[0], options=baton.SpawnOptions(mailbox=10, name="Sink"))
    source = baton.spawn(Scribe, written[0])
    pid = source.pid.ask().get()
    with hold(sink):
        source.feed.ask(sink, "outbox", 100).get()
        os.kill(pid, signal.SIGKILL)
        baton.join(source, PATIENCE)
    assert read(written, 11) == ["feeding", *range(10)]
    assert lost() == 90
    eventually(lambda: '90 messages to "Sink" were lost' in caplog.text)


def test_a_mailbox_with_more_messages_than_receipts_is_kept_too(written):
    deep = baton.SpawnOptions(mailbox=200_000)
    with baton.Supervisor() as supervisor:
        scribe = supervisor.spawn(Scribe, written[0], options=deep)
        with hold(scribe):
            scribe.end.tell(True)
            for number in range(120_000):
                scribe.note.tell(number)
        assert scribe.read.ask().get(PATIENCE) == list(range(120_000))


@endings
def test_a_moved_array_outlasts_a_restart_uncopied(place, is_killed, written):
    with baton.Supervisor() as supervisor:
        scribe = supervisor.spawn(Scribe, written[0], options=place)
        array = baton.empty(1 << 18, np.float32)
        array[:] = 1
        with hold(scribe):
            scribe.end.tell(is_killed)
            reply = scribe.increment.ask(baton.move(array))
        assert (reply.get(PATIENCE) == 2).all()
        assert baton.stats()["bytes_copied"] == 0
        assert scribe.run.ask(baton.stats).get(PATIENCE)["bytes_copied"] == 0


@endings
def test_a_childs_own_ref_is_the_one_that_lasts(place, is_killed, written):
    with baton.Supervisor() as supervisor:
        scribe = supervisor.spawn(Scribe, written[0], options=place)
        handed_out = scribe.own_ref.ask().get(PATIENCE)
        assert handed_out == scribe
        scribe.tell_self.tell(is_killed, 5)
        assert read(written, 5) == list(range(5))
        assert handed_out.write.ask(5).get(PATIENCE) == 5


@pytest.mark.parametrize("own_process", [False, True])
def test_context_stop_ends_only_the_incarnation(own_process, written):
    always = baton.ChildOptions(own_process=own_process, restart="always")
    with baton.Supervisor() as supervisor:
        scribe = supervisor.spawn(Scribe, written[0], options=always)
        scribe.quit.tell()
        assert scribe.write.ask(1).get(PATIENCE) == 1


@endings
def test_requests_that_are_gathering_go_to_the_next_incarnation(place, is_killed, written):
    with baton.Supervisor() as supervisor:
        scribe = supervisor.spawn(Scribe, written[0], options=place)
        first = scribe.double.ask(1)
        scribe.double.tell(2)
        scribe.end.tell(is_killed)
        last = scribe.double.ask(3)
        assert (first.get(PATIENCE), last.get(PATIENCE)) == (2, 6)
        assert read(written, 1) == [[1, 2, 3]]
    assert lost() == 1


@endings
def test_only_the_batch_that_was_running_fails(place, is_killed, written):
    with baton.Supervisor() as supervisor:
        scribe = supervisor.spawn(Scribe, written[0], options=place)
        gathering = scribe.double.ask(0.5)
        running = scribe.double.ask(-9 if is_killed else -1)
        scribe.double.tell(1)
        scribe.double.tell(2)
        with pytest.raises(baton.ClosedError):
            running.get(PATIENCE)
        scribe.double.tell(1.5)
        scribe.double.tell(2.5)
        assert gathering.get(PATIENCE) == 1
        assert read(written, 1) == [[0.5, 1.5, 2.5]]
        eventually(lambda: lost() >= 2)
    assert lost() == 2


@endings
def test_the_tells_that_an_unsupervised_actor_leaves_are_logged(place, is_killed, written, caplog):
    scribe = baton.spawn(Scribe, written[0], options=place)
    scribe.double.tell(1)
    with hold(scribe):
        scribe.end.tell(is_killed)
        for number in range(20):
            scribe.write.tell(number)
    baton.join(scribe, PATIENCE)
    assert lost() == 22
    line = r'(\d+) messages? to "Scribe" w(?:as|ere) lost: '
    eventually(lambda: sum(map(int, re.findall(line, caplog.text))) == 22)


@pytest.mark.parametrize("place", [HERE, THERE], ids=["here", "there"])
def test_an_outbox_that_its_actor_leaves_is_reported(place, written):
    small = baton.SpawnOptions(own_process=False, mailbox=4)
    receiver = baton.spawn(Scribe, written[0], options=small)
    sender = baton.spawn(Scribe, written[0], options=place)
    with hold(receiver):
        sender.flood.tell(receiver, 10)
        baton.join(sender, PATIENCE)
        assert lost() == 1 + 6
    assert read(written, 4) == list(range(4))
    baton.stop(receiver)  # The traceback in the log has a ref to it.


def test_a_graceful_restart_runs_a_module_that_was_replaced(tmp_path, monkeypatch):
    def install(source):
        (tmp_path / "next").write_text(source)
        (tmp_path / "next").rename(tmp_path / "rolled_out.py")

    def release(version):
        install(
            "import baton\n"
            "class Service(baton.Actor):\n"
            f"    def version(self): return {version!r}\n"
        )

    monkeypatch.syspath_prepend(tmp_path)
    release("old")
    service = importlib.import_module("rolled_out").Service
    restarts = []
    with baton.Supervisor(max_restarts=0, on_restart=restarts.append) as supervisor:
        child = supervisor.spawn(service)
        assert child.version.ask().get(PATIENCE) == "old"
        release("newer")
        replies = [child.version.ask() for _ in range(100)]
        assert supervisor.restart(child).get(PATIENCE) is None
        assert child.version.ask().get(PATIENCE) == "newer"
        assert {reply.get(PATIENCE) for reply in replies} <= {"old", "newer"}
        assert [down.reason.is_normal for down in restarts] == [True]

        install("raise ImportError('a bad release')")
        with pytest.raises(ImportError, match="a bad release"):
            supervisor.restart(child).get(PATIENCE)
