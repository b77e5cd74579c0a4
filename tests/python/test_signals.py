"""Actors whose processes, or whose parents, get signals."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from signalled import Job
from support import PATIENCE, eventually

import baton

PROGRAM = """
import os, pathlib, signal, sys, time
import baton

def say(text):
    os.write(1, f"{text}\\n".encode())

class Worker(baton.Actor):
    def work(self, number):
        say(f"begun {number}")
        while not pathlib.Path("go").exists():
            time.sleep(0.01)
        time.sleep(0.3)  # Together, longer than an orphan has.
        say(f"done {number}")
        return os.getpid()

    def on_stop(self, reason):
        say("stopped")

if __name__ == "__main__":
    if sys.argv[1] == "serves":
        signal.signal(signal.SIGTERM, lambda *_: say("finishing"))
        with baton.Supervisor() as supervisor:
            worker = supervisor.spawn(Worker)
            first = worker.work.ask(0)
            say("sent")
            assert first.get() == worker.work.ask(1).get()
    else:
        worker = baton.spawn(Worker)
        for number in range(3):
            worker.work.tell(number)
        say("sent")
        time.sleep(600)
"""

every_order = pytest.mark.parametrize(
    "send",
    [
        Job.signal_group,
        Job.signal_each,
        lambda job, number: job.signal_each(number, reversed),
    ],
    ids=["group", "parent first", "child first"],
)


def at_work(folder, way):
    job = Job(folder, PROGRAM, way)
    job.await_output("sent")
    job.await_output("begun 0")
    return job


@every_order
def test_service_that_handles_sigterm_finishes_its_requests_with_the_same_worker(tmp_path, send):
    with at_work(tmp_path, "serves") as job:
        send(job, signal.SIGTERM)
        job.await_output("finishing")
        (tmp_path / "go").touch()
        assert job.await_end() == 0, job.output
        assert job.output.count("stopped") == 1


@every_order
def test_actor_finishes_its_mailbox_when_sigterm_ends_its_parent(tmp_path, send):
    with at_work(tmp_path, "dies") as job:
        send(job, signal.SIGTERM)
        assert job.root.wait(PATIENCE) == -signal.SIGTERM
        (tmp_path / "go").touch()
        job.await_end()
        assert job.output.endswith("done 2\nstopped\n")


CHAIN = """
import os, pathlib, signal, sys, time
import baton

def say(text):
    os.write(1, f"{text}\\n".encode())

def work():
    say("begun")
    while not pathlib.Path("go").exists():
        time.sleep(0.01)
    time.sleep(3)  # Longer than an idle process stays.

class Back(baton.Actor):
    def __init__(self):
        say("started")

    def store(self):
        say("stored")

class Front(baton.Actor):
    def serve(self, back):
        work()
        back.store.ask().get()

if __name__ == "__main__":
    way = sys.argv[1]
    spawner = baton.Supervisor() if "supervised" in way else baton
    back, front = spawner.spawn(Back), spawner.spawn(Front)
    if "handles" in way:
        signal.signal(signal.SIGTERM, lambda *_: None)
    if "itself" in way:
        work()
        back.store.ask().get()
    else:
        front.serve.ask(back).get()
    say("went on")
"""


@pytest.mark.parametrize(
    "way", ["handles", "handles, supervised", "handles, works itself", "dies", "dies, supervised"]
)
def test_idle_actor_stays_after_sigterm_for_others_that_are_at_work(tmp_path, way):
    with Job(tmp_path, CHAIN, way) as job:
        job.await_output("begun")
        job.signal_each(signal.SIGTERM)
        (tmp_path / "go").touch()
        assert job.await_end() == (0 if "handles" in way else -signal.SIGTERM), job.output
        assert (job.output.count("started"), job.output.count("stored")) == (1, 1), job.output
        assert ("went on" in job.output) == ("handles" in way)


LOGS = """
import logging, sys, time
import baton

class Slow(logging.StreamHandler):
    def emit(self, record):
        super().emit(record)
        time.sleep(0.05)

class Saver(baton.Actor):
    def on_stop(self, reason):
        logging.warning("saved")

if __name__ == "__main__":
    logging.basicConfig(handlers=[Slow(sys.stdout)])
    supervisor = baton.Supervisor()
    process = supervisor.spawn(Saver)
    thread = supervisor.spawn(Saver, options=baton.ChildOptions(own_process=False))
    while True:
        logging.warning("step")
"""


def test_sigterm_in_the_middle_of_a_log_line_leaves_the_log_to_the_actors(tmp_path):
    with Job(tmp_path, LOGS) as job:
        job.await_output("step")
        job.root.terminate()
        assert job.await_end() == -signal.SIGTERM
        assert job.output.count("saved") == 2, job.output


HOLDS_THE_LOG = """
import logging, signal, sys, time
import baton

class Interrupted(logging.StreamHandler):
    def emit(self, record):
        super().emit(record)
        if record.msg == "step":
            signal.raise_signal(signal.SIGTERM)

class Saver(baton.Actor):
    def on_stop(self, reason):
        logging.warning("saved")

if __name__ == "__main__":
    handler = Interrupted(sys.stdout)
    logging.basicConfig(handlers=[handler])
    baton.configure(stop_timeout=None)
    signal.signal(signal.SIGTERM, lambda *_: baton.shutdown())
    options = baton.ChildOptions(own_process=False)
    supervisor = baton.Supervisor(stop_timeout=None)
    saver = supervisor.spawn(Saver, options=options)
    if sys.argv[1] == "in the handler":
        logging.warning("step")
        sys.exit()
    handler.acquire()  # As when a signal's handler raises just after `logging` has done that.
    if sys.argv[1] == "by the block":
        with supervisor:
            pass
"""


@pytest.mark.parametrize("end", ["in the handler", "by the block", "by the exit"])
def test_an_end_is_not_blocked_by_a_log_line_that_a_signal_has_interrupted(tmp_path, end):
    with Job(tmp_path, HOLDS_THE_LOG, end) as job:
        assert job.await_end() == 0, job.output
        assert job.output.count("saved") == 1 and "Error" not in job.output, job.output


EXITS_DURING_THE_END = """
import os, signal, sys, time
import baton

class Worker(baton.Actor):
    def work(self, signals):
        time.sleep(0.3)
        if signals:
            os.kill(os.getppid(), signal.SIGTERM)
        print("worked", flush=True)

    def on_stop(self, reason):
        print("saved", flush=True)

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
    supervisor = baton.Supervisor()
    worker = supervisor.spawn(Worker)
    for number in range(5):
        worker.work.tell(number == 1)
    if sys.argv[1] == "shutdown":
        baton.shutdown()
    if sys.argv[1] == "block":
        with supervisor:
            pass
"""


@pytest.mark.parametrize(("end", "code"), [("shutdown", 3), ("block", 3), ("exit", 0)])
def test_a_handler_that_exits_during_an_orderly_end_lets_it_finish(tmp_path, end, code):
    with Job(tmp_path, EXITS_DURING_THE_END, end) as job:
        assert job.await_end() == code, job.output
        assert job.output.split() == [*["worked"] * 5, "saved"]


SAVES = """
import os, pathlib, sys, time
import baton

class Saver(baton.Actor):
    def employ(self):
        self.saver = baton.spawn(Saver)

    def on_stop(self, reason):
        if not hasattr(self, "saver"):
            while not pathlib.Path("go").exists():
                time.sleep(0.01)
            print("saved")

if __name__ == "__main__":
    where, limit = sys.argv[1:]
    baton.configure(stop_timeout=float(limit))
    if where == "supervised":
        supervisor = baton.Supervisor()
        saver = supervisor.spawn(Saver)
    else:
        saver = baton.spawn(Saver, options=baton.SpawnOptions(own_process=where != "thread"))
    if where == "grandchild":
        saver.employ.ask().get()
    print("ready")
    time.sleep(600)
"""


def interrupted_saver(folder, where, limit=600):
    job = Job(folder, SAVES, where, limit)
    job.await_output("ready")
    job.signal_group(signal.SIGINT)
    job.await_output('waiting for the on_stop of "Saver"')
    return job


@pytest.mark.parametrize("where", ["process", "thread", "supervised", "grandchild"])
def test_ctrl_c_lets_an_on_stop_finish(tmp_path, where):
    with interrupted_saver(tmp_path, where) as job:
        (tmp_path / "go").touch()
        assert job.await_end() == -signal.SIGINT
        assert job.output.endswith("saved\n")


@pytest.mark.parametrize("where", ["process", "thread", "grandchild"])
def test_second_ctrl_c_ends_an_on_stop(tmp_path, where):
    with interrupted_saver(tmp_path, where) as job:
        job.signal_group(signal.SIGINT)
        job.await_end()


def test_on_stop_after_ctrl_c_is_given_up_at_the_limit(tmp_path):
    with interrupted_saver(tmp_path, "process", 4) as job:
        job.await_end()
        assert 'gave up waiting for "Saver"' in job.output


class Target(baton.Actor):
    def __init__(self, reports=None):
        self.reports = reports

    def pid(self):
        return os.getpid()

    def answer_after(self, seconds):
        promise = baton.context().defer()
        threading.Timer(seconds, promise.reply, ("answered",)).start()

    def stay(self):
        self.reports.send("staying")
        threading.Event().wait()

    def handle_usr1(self, leaves):
        signal.signal(
            signal.SIGUSR1, lambda *_: sys.exit() if leaves else self.reports.send("usr1")
        )

    def terminate_a_program(self):
        with subprocess.Popen(["sleep", "600"]) as program:
            program.terminate()
            try:
                return program.wait(PATIENCE)
            finally:
                program.kill()

    def on_stop(self, reason):
        if self.reports is not None:
            self.reports.send(reason.code)


def test_actor_that_gets_sigterm_answers_what_it_was_asked_and_ends_once_it_is_idle():
    sender, reports = baton.channel(4)
    target = baton.spawn(Target, sender)
    pid = target.pid.ask().get()
    answer = target.answer_after.ask(2.5)
    os.kill(pid, signal.SIGTERM)
    assert answer.get(PATIENCE) == "answered"
    reason = baton.join(target, PATIENCE)
    assert (reason.cause, reason.code) == ("signal", signal.SIGTERM)
    assert reports.recv(PATIENCE) == signal.SIGTERM


def test_actor_that_is_kept_busy_after_sigterm_is_drained_at_stop_timeout():
    baton.configure(stop_timeout=1)
    target = baton.spawn(Target)
    os.kill(target.pid.ask().get(), signal.SIGTERM)
    with pytest.raises(baton.ClosedError):
        eventually(lambda: not target.pid.ask().get())
    assert baton.join(target, PATIENCE).text == "it finished its work first"


def catches_sigterm(pid):
    caught = Path(f"/proc/{pid}/status").read_text().partition("SigCgt:")[2].split()[0]
    return int(caught, 16) >> (signal.SIGTERM - 1) & 1


def test_second_sigterm_ends_an_actors_process_at_once():
    sender, reports = baton.channel(4)
    target = baton.spawn(Target, sender)
    pid = target.pid.ask().get()
    staying = target.stay.ask()
    assert reports.recv(PATIENCE) == "staying"
    assert catches_sigterm(pid)
    os.kill(pid, signal.SIGTERM)
    eventually(lambda: not catches_sigterm(pid))
    assert not staying.is_ready()
    os.kill(pid, signal.SIGTERM)
    with pytest.raises(baton.ClosedError, match="signal 15"):
        staying.get(PATIENCE)


def test_restart_after_sigterm_spends_no_budget():
    with baton.Supervisor(max_restarts=0) as supervisor:
        target = supervisor.spawn(Target)
        pid = target.pid.ask().get()
        os.kill(pid, signal.SIGTERM)
        eventually(lambda: baton.stats()["restarts"] == 1)
        assert target.pid.ask().get(PATIENCE) != pid


def test_idle_actor_runs_its_own_handler_when_the_signal_comes():
    sender, reports = baton.channel(4)
    target = baton.spawn(Target, sender)
    pid = target.pid.ask().get()
    target.handle_usr1.ask(leaves=False).get()
    for _ in range(20):
        os.kill(pid, signal.SIGUSR1)
        assert reports.recv(PATIENCE) == "usr1"
    target.handle_usr1.ask(leaves=True).get()
    os.kill(pid, signal.SIGUSR1)
    assert baton.join(target, PATIENCE).cause == "normal"


def test_program_that_an_actors_thread_starts_blocks_no_signal():
    assert (
        baton.spawn(Target, options=baton.SpawnOptions(own_process=False))
        .terminate_a_program.ask()
        .get()
        == -signal.SIGTERM
    )


WAITS = """
import os, pathlib, signal
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its threads would take the signal.
import baton
baton.stats()
# A thread blocks everything until it has begun, and then names itself.
names = lambda: [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
while "baton-service\\n" not in names():
    pass
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
os.kill(os.getpid(), signal.SIGTERM)
signal.sigwait({signal.SIGTERM})
"""


def test_signal_that_is_blocked_after_the_node_has_started_can_be_waited_for(tmp_path):
    with Job(tmp_path, WAITS) as job:
        assert job.await_end() == 0
