import weakref

import numpy as np
import pytest
from cast import HERE, THERE, Runs, Stillborn, crash
from support import PATIENCE

import baton


def supervise(**kwargs):
    sender, restarts = baton.channel(16)
    return baton.Supervisor(on_restart=sender.send, **kwargs), restarts


@pytest.mark.parametrize("place", [HERE, THERE], ids=["here", "there"])
def test_a_ref_survives_a_restart_with_the_first_arguments(place, caplog):
    supervisor, restarts = supervise()
    with supervisor:
        child = supervisor.spawn(Runs, np.arange(3), options=place)
        child.note.tell("forgotten")
        child.throw.tell(KeyError("lost"))
        down = restarts.recv(PATIENCE)
        assert (down.actor, down.reason.text) == (baton.id_of(child), "KeyError: 'lost'")
        assert [note.tolist() for note in child.read.ask().get(PATIENCE)] == [[0, 1, 2]]
    assert baton.join(child, 0).is_normal


@pytest.mark.parametrize(
    ("strategy", "restarted"),
    [("one_for_one", "b"), ("rest_for_one", "bc"), ("one_for_all", "abc")],
)
def test_the_strategy_says_which_siblings_restart(strategy, restarted):
    supervisor, restarts = supervise(strategy=strategy)
    with supervisor:
        children = {
            name: supervisor.spawn(Runs, options=baton.ChildOptions(name=name, own_process=False))
            for name in "abc"
        }
        for child in children.values():
            child.note.ask("old").get(PATIENCE)
        baton.kill(children["b"])
        assert "".join(restarts.recv(PATIENCE).name for _ in restarted) == restarted
        fresh = [name for name, child in children.items() if not child.read.ask().get(PATIENCE)]
        assert "".join(fresh) == restarted


def test_a_supervisor_fails_once_its_budget_is_spent():
    supervisor, restarts = supervise(max_restarts=1, restart_period=None)
    child = supervisor.spawn(Runs)
    with pytest.raises(baton.ClosedError, match="signal 9"):
        child.run.ask(crash).get(PATIENCE)
    restarts.recv(PATIENCE)
    child.run.tell(crash)
    assert "budget of 1 restart is spent" in baton.join(supervisor, PATIENCE).text


def test_a_child_that_is_never_to_restart_or_never_started_stays_down():
    with baton.Supervisor() as supervisor:
        once = baton.ChildOptions(own_process=False, restart="never")
        child = supervisor.spawn(Runs, options=once)
        baton.kill(child)
        assert baton.join(child, PATIENCE).cause == "killed"
        with pytest.raises(KeyError, match="no such model"):
            supervisor.spawn(Stillborn, options=HERE)
    with pytest.raises(ValueError, match="one_for_one, one_for_all, rest_for_one"):
        baton.Supervisor(strategy="all")


def test_a_supervisor_lasts_as_long_as_a_ref_that_it_gave():
    child = baton.Supervisor().spawn(Runs, options=HERE)
    assert child.read.ask().get(PATIENCE) == []
    ended = baton.monitor(child)
    del child
    assert ended.get(PATIENCE).reason.is_normal


def test_a_method_keeps_its_supervisor_running_as_its_ref_does():
    supervisor = baton.Supervisor()
    read = supervisor.spawn(Runs, options=HERE).read.within(PATIENCE)
    watched = weakref.ref(supervisor)
    del supervisor
    assert watched() is not None
    assert read.ask().get() == []
    del read
    assert watched() is None


@pytest.mark.parametrize("name", ["channel", "watch", "channel receiver"])
def test_a_child_with_the_name_of_a_channel_travels_as_a_ref(name):
    with baton.Supervisor() as supervisor:
        child = supervisor.spawn(Runs, options=baton.ChildOptions(name=name, own_process=False))
        assert baton.spawn(Runs).echo.ask(child).get(PATIENCE) == ((child,), {})


def test_telling_a_stopped_child_says_how_it_ended():
    with baton.Supervisor() as supervisor:
        child = supervisor.spawn(Runs, options=HERE)
        baton.stop(child)
        reason = baton.join(child, PATIENCE)
        with pytest.raises(baton.ClosedError) as raised:
            child.read.tell()
        assert str(raised.value) == f'"Runs" {reason}'
