"""Refs, channel ends, replays and weights in children that Baton's messages do not start."""

import asyncio
import concurrent.futures
import copy
import multiprocessing
import os
import pickle
import threading
import time
from multiprocessing.reduction import ForkingPickler

import given
import numpy as np
import pytest
from cast import HERE, Runs
from support import PATIENCE, eventually, finish, start_program

import baton
import baton.multiprocessing
from baton._children import unloaded

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

METHODS = ("fork", "spawn", "forkserver")
FORK = multiprocessing.get_context("fork")
SPAWN = multiprocessing.get_context("spawn")


@pytest.fixture(params=[*METHODS, "baton fork", "baton spawn"])
def context(request):
    library = baton.multiprocessing if request.param.startswith("baton") else multiprocessing
    return library.get_context(request.param.split()[-1])


def started(context, target, *args):
    process = context.Process(target=target, args=args, daemon=True)
    process.start()
    return process


def succeeds(process):
    process.join(PATIENCE)
    return process.exitcode == 0


def until_closed(receiver):
    """As `list`, but it fails rather than hang."""
    items = []
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        reading = thread.submit(items.extend, receiver)
        try:
            reading.result(PATIENCE)
        finally:
            receiver.close()
    return items


def in_bare_fork(body):
    """Runs `body` in a child, which is given nothing: this function's variables are its own."""
    held = threading.local()
    held.body = body
    del body
    if (pid := os.fork()) == 0:
        code = 1
        try:
            held.body()
            code = 0
        finally:
            os._exit(code)
    return pid


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


@pytest.fixture
def every_kind():
    """The handles, and a check of what `given.use_all` has said and done."""
    here, there = baton.spawn(Runs, options=HERE), baton.spawn(Runs)
    publisher, reader = baton.weights()
    publisher.publish({"w": np.arange(3)})
    pairs = {"channel": baton.channel(1), "oneshot": baton.oneshot()}
    inward = {"receiver": baton.channel(1), "oneshot receiver": baton.oneshot()}
    for name, (sender, _) in inward.items():
        sender.send(name)
    watch, broadcast = baton.watch("first"), baton.broadcast(4)
    broadcast[0].send("once")
    with baton.Supervisor() as supervisor:
        handles = {
            "here": here,
            "there": there,
            "supervised": supervisor.spawn(Runs, options=baton.ChildOptions(own_process=False)),
            "weak": baton.downgrade(there),
            "method": here.note,
            "replay": baton.replay(4),
            "weights": reader,
            **dict(zip(("watch sender", "watch"), watch, strict=True)),
            **dict(zip(("broadcast sender", "broadcast"), broadcast, strict=True)),
            **{name: ends[0] for name, ends in pairs.items()},
            **{name: ends[1] for name, ends in inward.items()},
        }

        def check(said):
            assert said == {
                **dict.fromkeys(("here", "supervised"), os.getpid()),
                **dict.fromkeys(("there", "weak"), given.pid_of(there)),
                **{name: name for name in inward},
                "watch": "changed",
                "broadcast": ["once", "again"],
                "weights": [0, 1, 2],
            }
            assert [ends[1].recv(PATIENCE) for ends in pairs.values()] == list(pairs)
            assert here.read.ask().get(PATIENCE) == ["noted"]
            assert handles["replay"].stats().size == 1

        yield handles, check
    for actor in (here, there):
        baton.stop(actor)
    handles.clear()


def test_every_kind_of_handle_works_in_a_child_that_is_given_it(context, every_kind):
    handles, check = every_kind
    results = context.Queue()
    child = started(context, given.report_use, handles, results)
    check(results.get(timeout=PATIENCE))
    assert succeeds(child)


@pytest.mark.parametrize("generations", [1, 2])
def test_every_kind_of_handle_works_in_a_child_that_merely_inherits_it(every_kind, generations):
    handles, check = every_kind
    results = FORK.SimpleQueue()

    def descend(left):
        if left == 0:
            given.report_use(handles, results)
        else:
            assert exit_code(in_bare_fork(lambda: descend(left - 1))) == 0

    descend(generations)
    check(results.get())


def test_every_kind_of_handle_works_in_a_pools_task(every_kind):
    handles, check = every_kind
    with SPAWN.Pool(1) as pool:
        check(pool.apply_async(given.use_all, (handles,)).get(PATIENCE))


def test_the_parent_may_close_a_sender_as_soon_as_the_child_has_started(context):
    sender, receiver = baton.channel(4)
    go = context.Event()
    child = started(context, given.send_when_told, sender, go)
    sender.close()
    with pytest.raises(baton.TimedOutError):
        receiver.recv(0.05)
    go.set()
    assert until_closed(receiver) == [0, 1, 2]
    assert succeeds(child)


def test_a_child_may_have_the_only_ref_and_the_actor_ends_with_it(context):
    actor = baton.spawn(Runs, "kept", options=HERE)
    down, go = baton.monitor(actor), context.Event()
    child = started(context, given.ask_when_told, actor, go)
    del actor
    with pytest.raises(baton.TimedOutError):
        down.get(0.05)
    go.set()
    assert succeeds(child)
    assert down.get(PATIENCE).reason.cause == "normal"


def test_a_child_may_have_the_only_ref_of_a_supervised_actor(context):
    go, options = context.Event(), baton.ChildOptions(own_process=False)
    child = started(
        context, given.ask_when_told, baton.Supervisor().spawn(Runs, "kept", options=options), go
    )
    go.set()
    assert succeeds(child)


def test_a_forked_child_is_given_its_targets_closure_and_globals(tmp_path):
    source = """
        import multiprocessing, baton
        context = multiprocessing.get_context("fork")
        go = context.Event()
        first, from_first = baton.channel(1)

        def send_first():
            first.send("global")

        def main():
            second, from_second = baton.channel(1)
            child = context.Process(target=lambda: (go.wait(), send_first(), second.send("cell")))
            child.start()
            first.close(), second.close()
            baton.spawn(baton.Actor, options=baton.SpawnOptions(own_process=False))
            go.set()
            print(*from_first, *from_second)

        main()
    """
    assert finish(start_program(tmp_path, source))[:2] == (0, "global cell\n")


@pytest.mark.parametrize("library", [multiprocessing, baton.multiprocessing])
def test_workers_that_merely_inherit_hold_nothing_and_cut_nothing(library):
    sender, receiver = baton.channel(4)
    actor = baton.spawn(Runs, options=HERE)
    down = baton.monitor(actor)
    with library.get_context("fork").Pool(1) as terminated:
        terminated.apply(os.getpid)
    with library.get_context("fork").Pool(1) as idle:
        idle.apply(os.getpid)
        sender.send(1)
        del sender, actor
        assert until_closed(receiver) == [1]
        assert down.get(PATIENCE).reason.cause == "normal"


@pytest.mark.parametrize("method", METHODS)
def test_an_executors_workers_hold_a_tasks_sender_only_for_the_task(method):
    sender, receiver = baton.channel(4)
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context(method)) as pool:
        pool.submit(given.send_one, sender, "sent").result(PATIENCE)
        sender.close()
        assert until_closed(receiver) == ["sent"]


def test_the_child_of_a_bare_fork_holds_its_callers_sender_for_a_while(tmp_path):
    source = """
        import os, baton
        used, from_used = baton.channel(1)
        unused, from_unused = baton.channel(1)
        closed, has_closed = os.pipe()
        if os.fork() == 0:
            os.read(closed, 1)
            with used:
                used.send("sent")
            os.read(closed, 1)
            os._exit(0)
        used.close(), unused.close()
        os.write(has_closed, b".")
        print(list(from_used), list(from_unused))
        os.write(has_closed, b".")
        print(os.wait()[1])
    """
    assert finish(start_program(tmp_path, source))[:2] == (0, "['sent'] []\n0\n")


def test_a_receiver_goes_to_one_child_and_the_others_are_told(context):
    sender, receiver = baton.channel(100)
    with sender:
        for number in range(100):
            sender.send(number)
    results = context.Queue()
    both = [started(context, given.drain_or_explain, receiver, results) for _ in range(2)]
    loser, winner = sorted((results.get(timeout=PATIENCE) for _ in both), key=lambda r: r == [*r])
    assert winner == list(range(100))
    assert "taken this receiver over" in loser
    with pytest.raises(baton.ClosedError, match="taken this receiver over"):
        list(receiver)
    with pytest.raises(baton.ClosedError, match="taken this receiver over"):
        asyncio.run(receiver.__anext__())
    assert all(map(succeeds, both))


def test_a_child_that_closes_an_inherited_receiver_closes_no_channel():
    sender, receiver = baton.channel(1)
    assert succeeds(started(FORK, receiver.close))
    sender.send(1)
    assert receiver.recv(PATIENCE) == 1


def test_a_child_that_leaves_a_supervisors_block_stops_nothing():
    with baton.Supervisor() as supervisor:
        actor = supervisor.spawn(Runs, options=baton.ChildOptions(own_process=False))
        assert exit_code(in_bare_fork(lambda: supervisor.__exit__(None, None, None))) == 0
        assert given.pid_of(actor) == os.getpid()


def test_forks_among_busy_threads_give_refs_that_work():
    actor, done = baton.spawn(Runs, options=HERE), threading.Event()

    def keep_asking():
        while not done.is_set():
            given.pid_of(actor)

    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        thread.submit(keep_asking)
        try:
            for _ in range(20):
                assert succeeds(started(FORK, given.pid_of, actor))
        finally:
            done.set()


def test_a_child_goes_on_using_a_ref_once_its_parent_is_killed(tmp_path):
    address = f"handles-{os.getpid()}"
    actor = baton.spawn(Runs, options=HERE)
    baton.listen(address)
    baton.expose("actor", actor)
    source = """
        import os, signal, sys, time, baton
        actor, parent = baton.lookup(sys.argv[1], "actor"), os.getpid()
        if os.fork():
            os.kill(parent, signal.SIGKILL)
        while os.getppid() == parent:
            time.sleep(0.01)
        print(actor.pid.ask().get())
    """
    assert finish(start_program(tmp_path, source, address))[1] == f"{os.getpid()}\n"
    baton.withdraw("actor")


@pytest.mark.parametrize("method", METHODS)
def test_a_program_that_ends_without_a_join_serves_its_children_first(tmp_path, method):
    source = """
        import multiprocessing.util, sys, time
        import baton, cast

        def ask_late(actor):
            time.sleep(0.3)
            print(actor.read.ask().get())

        if __name__ == "__main__":
            actor = baton.spawn(cast.Runs, "served", options=cast.HERE)
            multiprocessing.get_context(sys.argv[1]).Process(target=ask_late, args=(actor,)).start()
    """
    assert finish(start_program(tmp_path, source, method))[:2] == (0, "['served']\n")


@pytest.mark.parametrize("method", METHODS)
def test_a_ref_travels_in_a_pools_initargs_and_results(method):
    actor = baton.spawn(Runs, options=HERE)
    standard = multiprocessing.get_context(method)
    with standard.Pool(2, given.keep, (actor,), maxtasksperchild=1) as pool:
        assert pool.map_async(given.pid_of_kept, range(3), 1).get(PATIENCE) == [os.getpid()] * 3
        assert pool.apply_async(given.itself, (actor,)).get(PATIENCE) == actor


def test_a_standard_queue_carries_the_only_ref():
    inbox, results = SPAWN.Queue(), SPAWN.Queue()
    inbox.put(baton.spawn(Runs, options=HERE))
    child = started(SPAWN, given.ask_the_next, inbox, results)
    assert results.get(timeout=PATIENCE) == os.getpid()
    assert succeeds(child)


def test_a_child_that_exits_with_0_before_it_has_loaded_a_sender_leaves_it_closed():
    sender, receiver = baton.channel(1)
    child = started(SPAWN, print, given.ExitsAtLoad(0), sender)
    sender.close()
    assert until_closed(receiver) == []
    child.join(PATIENCE)


def test_a_pickle_that_is_never_loaded_is_let_go(monkeypatch):
    monkeypatch.setattr(unloaded, "_AFTER_CONNECTION", 0.01)
    actor = baton.spawn(Runs, options=HERE)
    down = baton.monitor(actor)
    reader, writer = multiprocessing.Pipe(False)
    with reader, writer:
        writer.send(actor)
        del actor
        with pytest.raises(baton.TimedOutError):
            down.get(0.3)
    down.get(PATIENCE)

    monkeypatch.setattr(unloaded, "_WITHOUT_CONNECTION", 0.01)
    payload = ForkingPickler.dumps(baton.spawn(Runs, options=HERE))
    eventually(lambda: baton.stats()["actors"] == 0)
    with pytest.raises(baton.ClosedError, match="no longer has"):
        ForkingPickler.loads(payload)


def test_a_pickle_loads_again_while_its_sender_has_the_handle():
    actor = baton.spawn(Runs, options=HERE)
    payload = ForkingPickler.dumps([actor, actor.pid])
    for _ in range(3):
        loaded, method = ForkingPickler.loads(payload)
        assert loaded == actor
        assert method.ask().get(PATIENCE) == os.getpid()
    del actor
    with pytest.raises(baton.ClosedError, match="no longer has"):
        ForkingPickler.loads(payload)


def test_a_plain_pickle_is_refused_and_a_deep_copy_works():
    actor = baton.spawn(Runs, options=HERE)
    with pytest.raises(TypeError, match="cannot be stored in a pickle"):
        pickle.dumps({"actor": actor})
    with pytest.raises(TypeError, match="a future cannot be sent"):
        ForkingPickler.dumps(actor.pid.ask())
    assert copy.deepcopy({"method": actor.pid})["method"].ask().get(PATIENCE) == os.getpid()


def test_a_standard_child_keeps_a_queue_that_its_parent_drops():
    queue, go = baton.multiprocessing.Queue(), FORK.Event()
    queue.put("kept")

    def take(queue):
        assert go.wait(PATIENCE)
        assert queue.get(timeout=PATIENCE) == "kept"

    child = started(FORK, take, queue)
    queue.close()
    time.sleep(0.05)
    go.set()
    assert succeeds(child)
