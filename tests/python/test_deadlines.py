"""An ask's deadline, and failures that nobody reads."""

import asyncio
import contextlib
import math
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from cast import HERE, THERE
from support import PATIENCE, eventually, finish, python_environment, start_program, status_of

import baton

EVERYWHERE = pytest.mark.parametrize("place", [HERE, THERE], ids=["here", "there"])
HOUR = 3600


class Clerk(baton.Actor):
    def __init__(self):
        self.done = []

    def hold(self, gate):
        with contextlib.suppress(baton.ClosedError):
            gate.recv()

    def work(self, job):
        self.done.append(job)

    def read(self):
        return self.done

    def pid(self):
        return os.getpid()

    def stats(self):
        return baton.stats()

    def deadline(self):
        return baton.context().deadline

    async def deadline_in_coroutine(self):
        await asyncio.sleep(0)
        return baton.context().deadline

    def deadline_once_set(self):
        return eventually(lambda: (left := baton.context().deadline) < math.inf and left)

    def forward(self, method, *args):
        return method.ask(*args)

    def consult(self, method):
        return method.ask().get()

    def consult_in_time(self, method):
        return method.within(baton.context().deadline).ask().get()

    def break_down(self, gate=None):
        if gate is not None:
            self.hold(gate)
        raise ValueError("the loop died")

    def break_promise(self):
        baton.context().defer().fail(ValueError("the promise broke"))

    def ask_and_forget(self, method, *args):
        method.ask(*args)

    @baton.batched(max_size=3, max_delay=None)
    def stack(self, rows):
        self.done.append((rows.tolist(), baton.context().deadline))
        if (rows < 0).any():
            raise ValueError("the model died")
        return rows


@contextlib.contextmanager
def held(clerk):
    opener, gate = baton.channel(1)
    with opener:
        clerk.hold.tell(gate)
        yield


def expire(future):
    with pytest.raises(baton.TimedOutError):
        future.get()


@pytest.mark.parametrize("supervised", [False, True], ids=["plain", "supervised"])
@EVERYWHERE
def test_an_ask_that_expires_in_the_mailbox_is_not_run(place, supervised, caplog):
    with baton.Supervisor() as supervisor:
        clerk = (supervisor if supervised else baton).spawn(Clerk, options=place)
        with held(clerk):
            late = clerk.work.within(0.02).ask("late")
            clerk.work.within(0.02).tell("told")
            clerk.work.within(HOUR).ask("in time")
            with pytest.raises(baton.TimedOutError):
                clerk.work.ask("awaited briefly").get(0.001)
            expire(late)
        assert clerk.read.ask().get() == ["told", "in time", "awaited briefly"]
        assert clerk.stats.ask().get()["asks_expired"] == 1
    del clerk
    baton.shutdown()
    assert not caplog.text


def test_a_deadline_passes_while_its_process_is_stopped():
    clerk = baton.spawn(Clerk)
    pid = clerk.pid.ask().get()
    os.kill(pid, signal.SIGSTOP)
    try:
        eventually(lambda: status_of(pid)[0] == "T")
        expire(clerk.work.within(0.3).ask("late"))
    finally:
        os.kill(pid, signal.SIGCONT)
    assert clerk.read.ask().get() == []


@EVERYWHERE
def test_a_method_reads_its_deadline_and_passes_it_on(place):
    front, back = baton.spawn(Clerk, options=place), baton.spawn(Clerk, options=place)
    for future in (
        front.deadline.within(HOUR).ask(),
        front.deadline_in_coroutine.within(HOUR).ask(),
        front.consult_in_time.within(HOUR).ask(back.deadline),
        front.forward.within(HOUR).ask(back.deadline_once_set),
    ):
        assert HOUR - 4 * PATIENCE < future.get() <= HOUR
    assert front.deadline.ask().get(HOUR) == math.inf
    assert front.consult_in_time.ask(back.deadline).get() == math.inf
    assert front.consult.within(HOUR).ask(back.deadline).get() == math.inf


def test_a_deadline_follows_an_ask_that_is_forwarded_twice_and_supervised():
    with baton.Supervisor() as supervisor:
        front, middle, back = (supervisor.spawn(Clerk) for _ in range(3))
        left = front.forward.within(HOUR).ask(middle.forward, back.deadline_once_set).get()
        assert HOUR - 4 * PATIENCE < left <= HOUR


@EVERYWHERE
def test_an_expired_request_is_left_out_of_its_batch(place):
    clerk = baton.spawn(Clerk, options=place)
    while True:  # Until the first request has reached its batch in time.
        before = clerk.stats.ask().get()["asks_expired"]
        late = clerk.stack.within(0.2).ask(np.array(1))
        is_in_batch = clerk.stats.ask().get()["asks_expired"] == before
        expire(late)
        if is_in_batch:
            break
    others = [clerk.stack.within(n * HOUR).ask(np.array(n)) for n in (3, 2)]
    assert [future.get() for future in others] == [3, 2]
    [(rows, deadline)] = clerk.read.ask().get()
    assert rows == [3, 2] and 2 * HOUR < deadline <= 3 * HOUR
    assert clerk.stats.ask().get()["asks_expired"] == before + 1


def test_a_deadline_is_the_same_in_another_time_namespace():
    prefix = ["unshare", "--user", "--map-current-user", "--time", "--monotonic", "90000", "--fork"]
    if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("time namespaces are not allowed")
    address = f"deadlines-{os.getpid()}"
    clerk = baton.spawn(Clerk, options=HERE)
    baton.expose("clerk", clerk)
    baton.listen(address)
    source = (
        f"import baton; print(baton.lookup({address!r}, 'clerk').deadline.within(60).ask().get())"
    )
    output = subprocess.check_output(
        [*prefix, sys.executable, "-c", source], env=python_environment(), timeout=PATIENCE
    )
    assert 0 < float(output) <= 60
    baton.stop(clerk)


def unread(caplog):
    return [line for line in caplog.messages if line.startswith("nobody read")]


@pytest.mark.parametrize("when", ["before", "after", "never"])
@EVERYWHERE
def test_a_failure_that_nobody_reads_is_logged_once(place, when, caplog):
    clerk = baton.spawn(Clerk, options=place)
    with held(clerk):
        future = clerk.break_down.ask()
        if when == "before":
            del future
    clerk.read.ask().get()
    if when == "after":
        del future
    if when != "never":
        eventually(lambda: unread(caplog))
    baton.shutdown()
    [line] = caplog.messages
    assert '"Clerk".break_down: ValueError: the loop died' in line
    assert "Traceback" in line and "in break_down" in line


@EVERYWHERE
def test_a_failure_that_is_read_in_any_way_is_not_logged(place, caplog):
    front, back = baton.spawn(Clerk, options=place), baton.spawn(Clerk, options=place)

    async def awaited():
        return await back.break_down.ask_async()

    for read in (
        back.break_down.ask().get,
        front.forward.ask(back.break_down).get,
        lambda: asyncio.run(awaited()),
    ):
        with pytest.raises(ValueError, match="the loop died"):
            read()
    baton.stop(back)
    baton.join(back)
    with pytest.raises(baton.ClosedError):
        asyncio.run(awaited())
    baton.shutdown()
    assert not caplog.text


def test_a_caller_that_gave_up_hears_of_an_exception_but_not_of_a_timeout(caplog):
    clerk = baton.spawn(Clerk)

    def give_up(method, *args):
        with pytest.raises(baton.TimedOutError):
            method.ask(*args).get(0.01)

    with held(clerk):
        give_up(clerk.work.within(0.2), "late")
        give_up(clerk.break_down)
        expire(clerk.work.within(0.2).ask("late"))
    clerk.read.ask().get()
    baton.shutdown()
    [line] = caplog.messages
    assert "the loop died" in line


@EVERYWHERE
def test_a_failure_under_tell_is_logged(place, caplog):
    front, back = baton.spawn(Clerk, options=place), baton.spawn(Clerk, options=place)
    front.forward.tell(back.break_down)
    front.break_promise.tell()
    front.stack.tell(np.array(-1))
    front.stack.tell(np.array(-1))
    front.stack.ask(np.array(-1))
    eventually(lambda: len(unread(caplog)) == 5)
    assert sum("the model died" in line for line in unread(caplog)) == 3
    assert any("the promise broke" in line for line in unread(caplog))
    [forwarded] = (line for line in unread(caplog) if "the loop died" in line)
    assert "in break_down\n" in forwarded


def test_a_failure_is_logged_by_the_actor_if_its_asker_has_died(caplog):
    clerk, asker = baton.spawn(Clerk, options=HERE), baton.spawn(Clerk)
    opener, gate = baton.channel(1)
    with opener:
        clerk.hold.tell(gate)
        asker.ask_and_forget.ask(clerk.break_down).get()
        baton.kill(asker)
        baton.join(asker)
    [line] = eventually(lambda: unread(caplog))
    assert '"Clerk"' in line and "in break_down" in line


def test_no_line_is_lost_from_a_burst_or_at_exit(tmp_path):
    source = """
        import baton, logging, sys

        class Broken(baton.Actor):
            def run(self):
                raise ValueError("the loop died")

        if __name__ == "__main__":
            logging.basicConfig(filename=sys.argv[1], filemode="w")
            broken = baton.spawn(Broken)
            baton.stop(broken)
            baton.join(broken)
            futures = [broken.run.ask() for _ in range(10_003)]
            del futures[3:]
    """
    assert finish(start_program(tmp_path, source, tmp_path / "log")) == (0, "", "")
    log = (tmp_path / "log").read_text()
    assert (log.count("nobody read"), log.count("(3 times)")) == (10_001, 1)


def test_an_orphan_logs_the_failure_that_its_parent_asked_for(tmp_path):
    source = """
        import baton, os, signal

        class Broken(baton.Actor):
            def run(self):
                self.promise = baton.context().defer()
                os.kill(os.getppid(), signal.SIGKILL)

            def on_stop(self, reason):
                self.promise.fail(ValueError("the loop died"))

        if __name__ == "__main__":
            broken = baton.spawn(Broken)
            broken.run.ask().get()
    """
    _, _, errors = finish(start_program(tmp_path, source))
    assert "the loop died" in errors
