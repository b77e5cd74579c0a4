"""What becomes of an actor's messages when it ends: with a supervisor, and without."""

import importlib
import re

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
        with pytest.raises(baton.Error, match="a bad release"):
            supervisor.restart(child).get(PATIENCE)
