"""How a stream ends whose senders go to processes, pools and queues of `multiprocessing`."""

import concurrent.futures
import multiprocessing
import os
import signal
import threading
from multiprocessing.reduction import ForkingPickler
from types import SimpleNamespace

import given
import pytest
from support import PATIENCE

import baton
import baton.multiprocessing

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

FORK = multiprocessing.get_context("fork")


def contexts(*methods):
    libraries = (multiprocessing, baton.multiprocessing)
    return pytest.mark.parametrize(
        "context",
        [
            pytest.param(library.get_context(method), id=f"{library.__name__} {method}")
            for library in libraries
            for method in methods
        ],
    )


def outcome(receiver):
    """The items, and why the stream is cut off or None."""
    items = []
    try:
        while True:
            items.append(receiver.recv(PATIENCE))
    except baton.ClosedError as error:
        return items, str(error) if isinstance(error, baton.CutOffError) else None


@contexts("fork", "spawn", "forkserver")
@pytest.mark.parametrize("is_joined_first", [False, True])
def test_a_child_that_is_killed_as_it_starts_cuts_its_stream(context, is_joined_first):
    sender, receiver = baton.channel(8)
    child = context.Process(target=given.send_and_stay, args=(sender,), name="Prod")
    with sender:
        child.start()
        child.kill()
    pid = child.pid
    if is_joined_first:
        child.join()
        child.close()
    assert f'"Prod" (pid {pid})' in outcome(receiver)[1]


@contexts("fork", "spawn")
def test_a_cut_names_the_process(context):
    sender, receiver = baton.channel(8)
    child = context.Process(target=given.send_and_stay, args=(sender,), name="Prod")
    with sender:
        child.start()
    assert receiver.recv(PATIENCE) == 0
    child.kill()
    assert f'"Prod" (pid {child.pid})' in outcome(receiver)[1]
    child.join()


def test_a_child_that_fails_to_load_its_arguments_cuts_its_stream():
    sender, receiver = baton.channel(8)
    spawn = multiprocessing.get_context("spawn")
    child = spawn.Process(target=print, args=(given.ExitsAtLoad(3), sender))
    with sender:
        child.start()
    assert "exited with code 3" in outcome(receiver)[1]
    child.join()
    assert child.exitcode == 3


def test_a_process_that_cannot_be_started_cuts_nothing():
    sender, receiver = baton.channel(8)
    spawn = multiprocessing.get_context("spawn")
    with sender, pytest.raises(TypeError):
        spawn.Process(target=print, args=(sender, threading.Lock())).start()
    assert outcome(receiver) == ([], None)


@pytest.mark.parametrize("end", ["kill", "fail", "exit", "exec"])
def test_the_child_of_a_bare_fork_cuts_an_unused_sender_only_if_it_fails(end):
    sender, receiver = baton.channel(8)
    if (pid := os.fork()) == 0:
        if end == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if end == "exec":
            os.execvp("true", ["true"])
        os._exit(1 if end == "fail" else 0)
    sender.close()
    _, cut = outcome(receiver)
    os.waitpid(pid, 0)
    assert f"(pid {pid})" in cut if end in ("kill", "fail") else cut is None


@contexts("fork", "spawn")
def test_a_pool_that_is_terminated_with_no_task_cuts_nothing(context):
    own, argument = baton.channel(80), baton.channel(80)
    with own[0], argument[0]:
        with context.Pool(3, given.keep, (own[0],)) as pool:
            pool.map(given.send_by_kept, [0] * 4)
            pool.starmap(given.send_one, [(argument[0], 1)] * 4)
        with context.Pool(2, given.keep, (own[0],)):
            pass  # Its workers are still starting.
    assert outcome(own[1]) == ([0] * 4, None)
    assert outcome(argument[1]) == ([1] * 4, None)


@contexts("fork", "spawn")
@pytest.mark.parametrize("is_argument", [False, True])
def test_a_worker_that_is_terminated_in_a_task_cuts_its_stream(context, is_argument):
    sender, receiver = baton.channel(8)
    with sender, context.Pool(1, given.keep, (None if is_argument else sender,)) as pool:
        pool.apply_async(given.send_and_stay, (sender,) if is_argument else ())
        assert receiver.recv(PATIENCE) == 0
    assert "PoolWorker" in outcome(receiver)[1]


@contexts("fork", "spawn")
def test_a_task_that_raises_cuts_only_the_senders_that_it_was_given(context):
    own, before, failing = (baton.channel(8) for _ in range(3))
    with own[0], before[0], failing[0], context.Pool(1, given.keep, (own[0],)) as pool:
        pool.apply(given.send_one, (before[0], 0))
        with pytest.raises(ValueError, match="tripped"):
            pool.apply(given.send_one_and_raise, (failing[0],))
    assert "ValueError: tripped" in outcome(failing[1])[1]
    assert (outcome(own[1]), outcome(before[1])) == (([], None), ([0], None))


def test_an_executors_task_that_raises_cuts_its_stream():
    sender, receiver = baton.channel(8)
    with concurrent.futures.ProcessPoolExecutor(1, FORK) as pool, sender:
        pool.submit(given.send_one_and_raise, sender)
    assert "ValueError: tripped" in outcome(receiver)[1]


class Gate:
    """Holds up the thread that pickles it."""

    def __init__(self):
        self.opened = threading.Event()

    def __reduce__(self):
        assert self.opened.wait(PATIENCE)
        return tuple, ()


@contexts("fork")
def test_a_sender_may_be_closed_once_a_pool_has_been_given_it(context):
    sender, receiver = baton.channel(8)
    gate = Gate()
    with context.Pool(2) as pool:
        pool.apply_async(given.itself, (gate,))
        with sender:
            pool.apply_async(given.send_one, (sender,), {"item": 0})
            pool.starmap_async(given.send_one, ((sender, item) for item in (1, 2)))
            pool.imap(given.send_from_box, [SimpleNamespace(sender=sender, item=3)])
        with pytest.raises(baton.ClosedError):
            sender.send(9)
        gate.opened.set()
        items, cut = outcome(receiver)
    assert (sorted(items), cut) == ([0, 1, 2, 3], None)


def test_a_sender_may_be_closed_once_an_executor_has_been_given_it():
    sender, receiver = baton.channel(8)
    gate = Gate()
    with concurrent.futures.ProcessPoolExecutor(1, FORK) as pool:
        pool.submit(given.itself, gate)
        with sender:
            futures = [pool.submit(given.send_one, sender, item=item) for item in range(6)]
        assert futures[-1].cancel()
        gate.opened.set()
        assert outcome(receiver) == ([0, 1, 2, 3, 4], None)


@pytest.mark.parametrize("kind", ["Queue", "JoinableQueue"])
def test_a_sender_may_be_closed_once_it_has_been_put_in_a_queue(kind):
    queue, gate = getattr(FORK, kind)(), Gate()
    sender, receiver = baton.channel(8)
    queue.put(gate)
    with sender:
        queue.put({"to": sender})
    gate.opened.set()
    queue.get(timeout=PATIENCE)
    given.send_from_queue(queue)
    assert outcome(receiver) == ([0], None)


def test_a_sender_that_is_pickled_after_its_close_is_logged_with_the_remedy(caplog):
    sender, _receiver = baton.channel(8)
    sender.close()
    with concurrent.futures.ProcessPoolExecutor(1, FORK) as pool:
        error = pool.submit(given.send_one, sender, 0).exception(PATIENCE)
    assert "copy.copy(sender)" in str(error) and "copy.copy(sender)" in caplog.text


def test_a_sender_in_a_pickle_is_named_and_is_no_deadlock(caplog):
    baton.configure(stall_after=0.1)
    sender, receiver = baton.channel(8)
    with sender:
        data = ForkingPickler.dumps(sender)
    with pytest.raises(baton.TimedOutError, match="a pickle that is yet to be loaded"):
        receiver.recv(1)
    assert "deadlock" not in caplog.text
    ForkingPickler.loads(data).close()
    assert outcome(receiver) == ([], None)


def test_a_long_timeout_names_the_processes_that_hold_a_sender():
    baton.configure(stall_after=0.1)
    sender, receiver = baton.channel(8)
    child = FORK.Process(target=given.send_and_stay, args=(sender,), name="Idler")
    with sender:
        child.start()
    assert receiver.recv(PATIENCE) == 0
    with pytest.raises(baton.TimedOutError, match=rf'held by "Idler" \(pid {child.pid}\)$'):
        receiver.recv(0.2)
    with pytest.raises(baton.TimedOutError, match=r"a message$"):
        receiver.recv(0.01)
    child.kill()
    child.join()
