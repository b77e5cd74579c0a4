"""What a forked child has of its parent's arrays, however it was forked."""

import asyncio
import multiprocessing
import os
import signal
import threading
import traceback

import numpy as np
import pytest
from mirror import LARGE, copied
from support import PATIENCE, eventually, finish, start_program

import baton
import baton.multiprocessing

pytestmark = pytest.mark.filterwarnings("ignore:.*fork\\(\\) may lead to deadlocks")
SIZES = pytest.mark.parametrize("size", [8, LARGE])


class Source(baton.Actor):
    def make(self, size, value, how=None):
        array = np.full(size, float(value))
        return getattr(baton, how)(array) if how else array

    def scribble(self, size):
        """Overwrites every block of that size that is free."""
        baton.stats()  # Which reads the journals.
        for array in [baton.empty(size) for _ in range(16)]:
            array[:] = -1

    def pid(self):
        return os.getpid()

    def live_blocks(self):
        return baton.stats()["live_blocks"]


class Child:
    """A fork that runs `body` when it is told to."""

    def __init__(self, kind, body):
        waits, self._go = os.pipe()

        def run():
            os.read(waits, 1)
            body()

        if kind == "os":
            self.pid, self._process = os.fork(), None
            if self.pid == 0:
                try:
                    run()
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
        else:
            module = multiprocessing if kind == "standard" else baton.multiprocessing
            self._process = module.get_context("fork").Process(target=run)
            self._process.start()
        os.close(waits)

    def passes(self):
        os.write(self._go, b".")
        os.close(self._go)
        if self._process is None:
            return os.waitpid(self.pid, 0)[1] == 0
        self._process.join(PATIENCE)
        return self._process.exitcode == 0


FORKS = pytest.mark.parametrize("kind", ["os", "standard", "baton"])


def ask(method, *arguments):
    return method.ask(*arguments).get(PATIENCE)


def output_of_client(folder, source, text):
    """Runs a program that can look `source` up at the address in its first argument."""
    address = f"unix:{folder}/source"
    baton.listen(address)
    baton.expose("source", source)
    _, output, errors = finish(start_program(folder, text, address))
    baton.withdraw("source")
    assert not errors
    return output


@FORKS
@SIZES
@pytest.mark.parametrize("how", [None, "move", "empty"])
def test_parent_and_child_each_have_their_own_as_it_was_at_the_fork(kind, size, how):
    source = baton.spawn(Source)
    array = baton.empty(size) if how == "empty" else ask(source.make, size, 0, how)
    array[:] = 1

    def child():
        assert set(array) == {1}
        array[0] = 3

    forked = Child(kind, child)
    array[-1] = 2
    assert forked.passes()
    assert (array[0], array[-1], array.sum()) == (1, 2, size + 1)


@FORKS
@SIZES
@pytest.mark.parametrize("how", [None, "freeze", "share"])
def test_a_child_keeps_what_its_parent_drops_and_no_longer_than_it_lives(kind, size, how):
    source = baton.spawn(Source)
    arrays = [ask(source.make, size, 7, how)]

    def child():
        assert set(arrays[0]) == {7}

    forked = Child(kind, child)
    arrays.clear()
    ask(source.scribble, size)
    assert forked.passes()
    eventually(lambda: ask(source.live_blocks) == 0)


@SIZES
def test_what_is_moved_or_shared_after_a_fork_is_what_its_sender_sees(size):
    arrays = [baton.empty(size) for _ in range(3)]
    for array in arrays:
        array[:] = 1

    def child():
        assert {*np.concatenate(arrays)} == {1}

    forked, (sender, receiver) = Child("os", child), baton.channel(3)
    for array, how in zip(arrays, (baton.move, baton.share, baton.freeze), strict=True):
        array[0] = 2
        sender.send(how(array))
        arrived = receiver.recv(PATIENCE)
        assert (arrived[0], arrived[-1]) == (2, 1)
        if arrived.flags.writeable:
            arrived[:] = 3
    assert (arrays[1][0], forked.passes()) == (3, True)


@SIZES
def test_an_array_that_became_shared_stays_so_beside_those_that_did_not(size):
    arrays = [baton.empty(size) for _ in range(5)]
    for array in arrays:
        array[:] = 0
    baton.share(arrays[1]), baton.share(arrays[3])

    def child():
        for array in arrays:
            array += 1

    assert Child("os", child).passes()
    assert [array.mean() for array in arrays] == [0, 1, 0, 1, 0]


@FORKS
def test_a_child_shares_onwards_what_it_inherited_without_a_copy(kind):
    source, queue = baton.spawn(Source), baton.multiprocessing.Queue()
    shared, frozen = ask(source.make, 4, 0, "share"), ask(source.make, LARGE, 5, "freeze")

    def child():
        queue.put((shared, frozen))
        assert copied() == 0

    assert Child(kind, child).passes()
    arrived = queue.get(timeout=PATIENCE)
    arrived[0][:] = 1
    assert (shared.sum(), set(arrived[1])) == (4, {5})


@SIZES
def test_a_fork_during_a_collective_changes_its_result_for_neither_side(tmp_path, size):
    def second_rank():
        with baton.Group(tmp_path / "meeting", 1, 2) as group:
            assert has_forked.wait(PATIENCE)
            group.all_reduce(np.full(size - 1, 10.0))

    def child():
        assert set(flat) == {1}

    has_forked, thread = threading.Event(), threading.Thread(target=second_rank)
    flat = baton.empty(size)
    flat[:] = 1
    thread.start()
    with baton.Group(tmp_path / "meeting", 0, 2) as group:
        reduced = group.start_all_reduce(flat[:-1])
        forked = Child("os", child)
        flat[-1] = 2
        has_forked.set()
        reduced.get(PATIENCE)
    thread.join()
    assert (set(flat[:-1]), flat[-1], forked.passes()) == ({11}, 2, True)

    later = Child("os", lambda: flat.fill(3))
    assert later.passes() and flat[0] == 11


def test_a_child_keeps_an_array_that_its_parent_was_waiting_to_give_away():
    torch = pytest.importorskip("torch")
    (sender, receiver), tensor = baton.channel(1), baton.empty(LARGE, torch.float32).fill_(1)

    def child():
        assert tensor.numpy().max() == 1

    async def fork_while_sending():
        sending = asyncio.create_task(sender.send_async(baton.move(tensor)))
        await asyncio.sleep(0)
        forked = Child("os", child)
        receiver.recv(PATIENCE)
        await sending
        return forked

    sender.send(None)
    forked = asyncio.run(fork_while_sending())
    receiver.recv(PATIENCE).fill_(50)
    assert (forked.passes(), copied()) == (True, 0)


def test_a_child_keeps_its_arrays_though_their_owner_was_too_long_stopped_to_learn_of_it(tmp_path):
    source = baton.spawn(Source)
    output = output_of_client(
        tmp_path,
        source,
        f"""
        import os, signal, sys, warnings, baton, support
        warnings.simplefilter("ignore", DeprecationWarning)
        source = baton.lookup(sys.argv[1], "source")
        arrays = [source.make.ask({LARGE}, 7, how).get() for how in (None, "freeze")]
        owner, parent = source.pid.ask().get(), os.getpid()
        os.kill(owner, signal.SIGSTOP)
        for _ in range(70):  # Which is more than its door takes.
            os.waitpid(os.fork() or os._exit(0), 0)
        if os.fork():
            signal.pause()
        os.kill(parent, signal.SIGKILL)
        support.eventually(lambda: os.getppid() != parent)
        os.kill(owner, signal.SIGCONT)
        again = baton.lookup(sys.argv[1], "source")
        support.eventually(lambda: again.live_blocks.ask().get() == 0)
        again.scribble.ask({LARGE}).get()
        print([set(array.tolist()) for array in arrays])
        """,
    )
    assert output == "[{7.0}, {7.0}]\n"


def test_a_child_that_drops_an_array_gives_it_back_while_it_lives():
    source = baton.spawn(Source)
    arrays, (done, finishes) = [ask(source.make, LARGE, 7)], os.pipe()
    pid = os.fork()
    if pid == 0:
        arrays.clear()
        os._exit(len(os.read(done, 1)))
    arrays.clear()
    eventually(lambda: ask(source.live_blocks) == 0)
    os.kill(pid, signal.SIGKILL)
    assert os.waitpid(pid, 0)[1] == signal.SIGKILL
    os.close(done), os.close(finishes)


def test_a_child_does_not_keep_the_messages_that_its_parent_had_yet_to_read():
    sender, receiver = baton.channel(1)
    sender.send(np.ones(LARGE))
    forked = Child("os", lambda: None)
    receiver.recv(PATIENCE)
    assert baton.stats()["live_blocks"] == 0
    assert forked.passes()


def test_a_version_of_weights_stays_good_in_a_child():
    publisher, reader = baton.weights()
    versions = [reader.wait_for(publisher.publish({"w": np.ones(LARGE), "b": np.ones(2)}))]

    def child():
        assert [set(array) for array in versions[0].arrays().values()] == [{1}, {1}]

    forked = Child("os", child)
    versions.clear()
    for value in range(2, 6):
        reader.wait_for(publisher.publish({"w": np.full(LARGE, value), "b": np.full(2, value)}))
    assert forked.passes()


def test_a_value_that_only_a_child_has_kept_is_not_reused():
    values = [baton.multiprocessing.RawValue("i", 7)]

    def child():
        assert values[0].value == 7

    forked = Child("standard", child)
    values[:] = [baton.multiprocessing.RawValue("i", 8)]
    values += [baton.multiprocessing.RawValue("i", 8) for _ in range(8)]
    assert forked.passes()


def test_a_grandchild_keeps_its_arrays_when_both_its_elders_are_killed(tmp_path):
    source = baton.spawn(Source)
    output = output_of_client(
        tmp_path,
        source,
        f"""
        import os, signal, sys, time, warnings, baton
        warnings.simplefilter("ignore", DeprecationWarning)
        source = baton.lookup(sys.argv[1], "source")
        arrays = [source.make.ask({LARGE}, 7, how).get() for how in (None, "freeze", "share")]
        elders = []
        for _ in range(2):
            elders.append(os.getpid())
            if os.fork():
                os.kill(os.getpid(), signal.SIGKILL)
        while os.getppid() in elders:
            time.sleep(0.01)
        again = baton.lookup(sys.argv[1], "source")
        for _ in range(20):
            again.scribble.ask({LARGE}).get()
        print([set(array.tolist()) for array in arrays], again.live_blocks.ask().get())
        """,
    )
    assert output == "[{7.0}, {7.0}, {7.0}] 3\n"
    eventually(lambda: ask(source.live_blocks) == 0)


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("how", [None, "freeze"])
def test_a_data_loader_reads_the_array_that_it_was_given(how):
    torch = pytest.importorskip("torch")
    source = baton.spawn(Source)
    rows = [torch.from_numpy(ask(source.make, (16, LARGE // 4), 7, how))]

    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 16

        def __getitem__(self, index):
            rows[0][index] += index
            return rows[0][index].mean()

    batches = iter(torch.utils.data.DataLoader(Rows(), num_workers=2, prefetch_factor=1))
    means = [next(batches).item()]
    assert rows.pop().max() == 7
    for _ in range(15):
        ask(source.scribble, (16, LARGE // 4))
        means.append(next(batches).item())
    assert (means, next(batches, None)) == ([*range(7, 23)], None)
