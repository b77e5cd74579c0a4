"""Children that write a checkpoint when Ctrl-C or SIGTERM comes."""

import signal
import time

import pytest
from processes import finish, started
from signalled import Job
from support import PATIENCE, eventually, is_gone, status_of

PROGRAM = """
import os, pathlib, signal, sys, time
import baton
import baton.multiprocessing as mp

def say(text):
    os.write(1, f"{text}\\n".encode())

def checkpoint(*_):
    say("saving")
    while not pathlib.Path("go").exists():
        time.sleep(0.01)
    say("saved")

def catches(*_):
    try:
        say("ready")
        time.sleep(600)
    except KeyboardInterrupt:
        checkpoint()

def has_a_handler(*_):
    signal.signal(signal.SIGTERM, lambda *_: (checkpoint(), sys.exit()))
    say("ready")
    time.sleep(600)

def sets_a_flag(*_):
    flags = []
    signal.signal(signal.SIGTERM, lambda *_: flags.append(1))
    say("ready")
    while not flags:
        time.sleep(0.01)
    checkpoint()

def ignores(*_):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    say(f"ready {os.getpid()} ")
    time.sleep(600)

def is_stuck(*_):
    signal.signal(signal.SIGTERM, checkpoint)
    import ctypes
    twice = ctypes.create_string_buffer(64)
    library = ctypes.PyDLL(None)  # Keeps the GIL.
    library.pthread_mutex_lock(twice)
    say(f"ready {os.getpid()} ")
    library.pthread_mutex_lock(twice)

def is_in_a_native_call(*_):
    flags = []
    signal.signal(signal.SIGINT, lambda *_: flags.append(1))
    signal.signal(signal.SIGTERM, lambda *_: flags.append(1))
    import ctypes
    signal.siginterrupt(signal.SIGINT, False)
    signal.siginterrupt(signal.SIGTERM, False)
    step = "trap '' INT TERM; sleep 0.2; echo ready; until [ -e step ]; do sleep 0.05; done"
    os.posix_spawnp("sh", ["sh", "-c", step], os.environ)
    ctypes.CDLL(None).wait(None)
    assert flags
    checkpoint()

def has_a_child(*_):
    mp.Process(target=has_a_handler).start()
    ignores()

if __name__ == "__main__":
    method, how, *names = sys.argv[1:]
    mp.set_start_method(method)
    baton.configure(stop_timeout=1 if "is_stuck" in names else 600)
    works = [globals()[name] for name in names]
    if how == "exits":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(3))
    if how == "spawn":
        mp.start_processes(works[0], nprocs=2, start_method=method)
    elif how == "pool":
        with mp.Pool(3) as pool:
            pool.map(works[0], range(2), 1)
    else:
        for work in works:
            mp.Process(target=work, daemon=how != "process").start()
        while how == "raises" and not pathlib.Path("raise").exists():
            time.sleep(0.01)
        assert how != "raises"
        time.sleep(600)
"""

every_method = pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
every_way = pytest.mark.parametrize("how", ["process", "spawn", "pool"])

AWAITED = "which is handling Ctrl-C or SIGTERM"


def ready(folder, method, how, *works):
    job = Job(folder, PROGRAM, method, how, *works)
    job.await_output("ready", 2)
    return job


def idler_of(job):
    return int(job.output.split("ready ")[1].split()[0])


def await_end_of_idler(job):
    eventually(lambda: is_gone(idler_of(job)))


def finish_checkpoints(job, folder, count):
    (folder / "go").touch()
    code = job.await_end()
    assert job.output.count("saved") == count, job.output
    return code


@every_method
@every_way
def test_children_finish_their_checkpoints_after_ctrl_c_and_the_wait_is_logged(
    tmp_path, method, how
):
    with ready(tmp_path, method, how, "catches", "catches") as job:
        job.signal_group(signal.SIGINT)
        job.await_output(AWAITED, 2)
        assert finish_checkpoints(job, tmp_path, 2) == -signal.SIGINT
        assert job.output.count("Traceback") == 1


@every_method
@every_way
def test_children_finish_their_checkpoints_after_sigterm_has_ended_the_parent(
    tmp_path, method, how
):
    with ready(tmp_path, method, how, "has_a_handler", "sets_a_flag") as job:
        job.signal_group(signal.SIGTERM)
        assert job.root.wait(PATIENCE) == -signal.SIGTERM
        job.await_output("saving", 2)
        finish_checkpoints(job, tmp_path, 2)
        assert "Traceback" not in job.output


@every_method
def test_parent_that_exits_on_sigterm_waits_for_its_daemons_and_sends_no_second(tmp_path, method):
    with ready(tmp_path, method, "exits", "has_a_handler", "sets_a_flag") as job:
        job.signal_group(signal.SIGTERM)
        job.await_output(AWAITED, 2)
        assert finish_checkpoints(job, tmp_path, 2) == 3
        assert job.output.count("saving") == 2


def test_exception_ends_a_daemon_that_ignores_sigterm_and_waits_for_one_that_handles_it(tmp_path):
    with ready(tmp_path, "fork", "raises", "ignores", "sets_a_flag") as job:
        (tmp_path / "raise").touch()
        await_end_of_idler(job)
        job.await_output(AWAITED)
        assert finish_checkpoints(job, tmp_path, 1) == 1


@pytest.mark.parametrize("idler", ["ignores", "is_stuck"])
@pytest.mark.parametrize(
    ("number", "work"), [(signal.SIGINT, "catches"), (signal.SIGTERM, "sets_a_flag")]
)
def test_child_that_ignores_or_never_sees_the_signal_is_ended_meanwhile(
    tmp_path, number, work, idler
):
    with ready(tmp_path, "fork", "process", idler, work) as job:
        eventually(lambda: status_of(idler_of(job))[0] == "S")
        job.signal_group(number)
        await_end_of_idler(job)
        finish_checkpoints(job, tmp_path, 1)


@every_method
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_child_with_a_handler_of_its_own_may_finish_its_native_call(tmp_path, method, number):
    with ready(tmp_path, method, "process", "ignores", "is_in_a_native_call") as job:
        job.signal_group(number)
        await_end_of_idler(job)
        time.sleep(0.5)  # It would have been killed at the same time.
        (tmp_path / "step").touch()
        finish_checkpoints(job, tmp_path, 1)


def test_grandchild_finishes_its_checkpoint_though_its_parent_ignores_sigterm(tmp_path):
    with ready(tmp_path, "fork", "process", "has_a_child") as job:
        job.signal_each(signal.SIGTERM)
        await_end_of_idler(job)
        finish_checkpoints(job, tmp_path, 1)


@every_way
@pytest.mark.parametrize("second", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_second_signal_to_the_waiting_parent_ends_everything(tmp_path, how, second):
    with ready(tmp_path, "fork", how, "catches", "catches") as job:
        job.signal_group(signal.SIGINT)
        job.await_output(AWAITED)
        job.root.send_signal(second)
        job.await_end()
        assert "saved" not in job.output


def test_second_sigterm_ends_the_orphans(tmp_path):
    with ready(tmp_path, "fork", "process", "ignores", "has_a_handler") as job:
        job.signal_group(signal.SIGTERM)
        await_end_of_idler(job)
        job.signal_group(signal.SIGTERM)
        job.await_end()
        assert job.output.count("saving") == 1


def test_child_sees_its_own_handlers():
    def check():
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        signal.signal(signal.SIGTERM, print)
        assert signal.signal(signal.SIGTERM, signal.SIG_DFL) is print

    finish(started(check))
