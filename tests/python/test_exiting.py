"""An actor's process outlasts its actor while it has threads or exit handlers to finish."""

import pytest
from support import finish, start_program

PROGRAM = """
    import atexit, os, signal, sys, threading, time
    import baton

    def save(seconds):
        time.sleep(seconds)
        print("saved")

    class Saver(baton.Actor):
        def in_a_thread(self, seconds):
            threading.Thread(target=save, args=(seconds,)).start()

        def at_exit(self, seconds):
            atexit.register(save, seconds)

        def employ(self, seconds):
            self.saver = baton.spawn(Saver)
            self.saver.in_a_thread.ask(seconds).get()

        def pid(self):
            return os.getpid()

        def fail(self):
            raise ValueError("failed")

    class Stopper(Saver):
        def on_stop(self, reason):
            pass

    if __name__ == "__main__":
        {}
"""

# The delay is past the first notice, and past what a process gets after a failure.
ENDS = {
    "thread": ["a = baton.spawn(Saver)", "a.in_a_thread.tell(12)"],
    "exit handler": ["a = baton.spawn(Saver)", "a.at_exit.tell(12)"],
    "on_stop": ["a = baton.spawn(Stopper)", "a.in_a_thread.tell(12)"],
    "dropped": ["baton.spawn(Saver).in_a_thread.tell(12)"],
    "grandchild": ["a = baton.spawn(Saver)", "a.employ.tell(12)"],
    "supervised": ["s = baton.Supervisor()", "s.spawn(Saver).in_a_thread.tell(12)"],
    "block": ["with baton.Supervisor() as s: s.spawn(Saver).in_a_thread.tell(12)"],
    "pool": ["with baton.spawn_pool(Saver, 3) as p: p.in_a_thread.ask_all(12).get()"],
}

GIVEN_UP = 'gave up waiting for the process of "Saver" to exit'


def start(folder, *lines):
    folder.mkdir(exist_ok=True)
    return start_program(folder, PROGRAM.format("\n        ".join(lines)))


def test_an_orderly_end_waits_for_them_and_says_so_once(tmp_path):
    programs = {name: start(tmp_path / name, *lines) for name, lines in ENDS.items()}
    for name, (code, output, errors) in {n: finish(each) for n, each in programs.items()}.items():
        saved = "saved\n" * (3 if name == "pool" else 1)
        assert (code, output, len(errors.splitlines())) == (0, saved, 1), (name, errors)
        assert errors.startswith("waiting for the process of"), name


@pytest.mark.parametrize("end", ["", "baton.stop(a); assert baton.join(a).cause == 'normal'"])
def test_they_are_given_up_by_name_at_the_limit(tmp_path, end):
    lines = ["baton.configure(stop_timeout=1)", "a = baton.spawn(Saver)"]
    code, output, errors = finish(start(tmp_path, *lines, "a.in_a_thread.ask(600).get()", end))
    assert (code, output, errors.count(GIVEN_UP)) == (0, "", 1), errors


def test_a_supervisor_gives_them_up_at_its_own_limit(tmp_path):
    line = "with baton.Supervisor(stop_timeout=2) as s: s.spawn(Saver).in_a_thread.ask(600).get()"
    code, _, errors = finish(start(tmp_path, "baton.configure(stop_timeout=None)", line))
    assert code == 0
    assert 'gave up waiting for "Saver"' in errors
    assert "its process has not exited in 2 s" in errors


@pytest.mark.parametrize("parent", ["baton.join(a)", "os.kill(os.getpid(), signal.SIGTERM)"])
def test_they_finish_after_sigterm_too(tmp_path, parent):
    program = start(
        tmp_path,
        "a = baton.spawn(Saver)",
        "a.in_a_thread.ask(9).get()",
        "os.kill(a.pid.ask().get(), signal.SIGTERM)",
        parent,
    )
    assert finish(program)[1] == "saved\n"


@pytest.mark.parametrize("before", ["", "baton.stop(a); time.sleep(1)"])
def test_they_finish_after_sigterm_to_the_parent_alone(tmp_path, before):
    lines = ["a = baton.spawn(Saver)", "a.in_a_thread.ask(5).get()", before]
    program = start(tmp_path, *lines, "os.kill(os.getpid(), signal.SIGTERM)")
    assert finish(program)[1] == "saved\n"


def test_they_do_not_hold_up_a_restart_for_the_whole_limit(tmp_path):
    program = start(
        tmp_path,
        "baton.configure(stop_timeout=None)",
        "with baton.Supervisor() as s:",
        "    a = s.spawn(Saver)",
        "    a.in_a_thread.tell(600), a.fail.tell(), a.at_exit.ask(0).get()",
    )
    code, output, errors = finish(program)
    assert (code, output, errors.count(GIVEN_UP)) == (0, "saved\n", 1), errors


@pytest.mark.parametrize("method", ["in_a_thread", "employ"])
def test_they_do_not_hold_up_a_program_that_has_failed(tmp_path, method):
    lines = ["baton.configure(stop_timeout=None)", "a = baton.spawn(Saver)"]
    program = start(tmp_path, *lines, f"a.{method}.ask(600).get()", "raise ValueError")
    assert finish(program)[:2] == (1, "")
