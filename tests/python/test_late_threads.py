"""Actors in the program's own process can use threads while the interpreter exits."""

import pytest
from support import finish, start_program

PROGRAM = """
    import asyncio, threading, time
    import baton

    def save(seconds):
        time.sleep(seconds)
        print("saved", flush=True)

    class Saver(baton.Actor):
        def __init__(self, seconds=None, daemon=None):
            self.seconds, self.daemon = seconds, daemon

        async def save(self):
            await asyncio.to_thread(save, 0.05)

        def on_stop(self, reason):
            if self.seconds is not None:
                name, args = "writer", (self.seconds,)
                threading.Thread(target=save, name=name, args=args, daemon=self.daemon).start()

    def spawn(*args):
        return baton.spawn(Saver, *args, options=baton.SpawnOptions(own_process=False))

    {}
"""


def run(folder, line):
    return finish(start_program(folder, PROGRAM.format(line)))


@pytest.mark.parametrize("before", ["None", "a.save.ask().get()"])
def test_to_thread_works_in_the_last_handlers(tmp_path, before):
    code, output, errors = run(tmp_path, f"a = spawn(); {before}; [a.save.tell() for _ in 'abc']")
    assert (code, output.count("saved"), errors) == (0, 3 if before == "None" else 4, "")


@pytest.mark.parametrize("end", ["", "baton.shutdown()"])
def test_a_thread_that_on_stop_starts_is_waited_for(tmp_path, end):
    assert run(tmp_path, f"a = spawn(0.5); {end}") == (0, "saved\n", "")


def test_unless_it_is_a_daemon(tmp_path):
    assert run(tmp_path, "baton.configure(stop_timeout=None); a = spawn(600, True)") == (0, "", "")


def test_it_is_given_up_by_name_at_the_limit(tmp_path):
    code, output, errors = run(tmp_path, "baton.configure(stop_timeout=1); a = spawn(600)")
    assert (code, output) == (0, "")
    assert 'gave up waiting for the thread "writer" after 1 s' in errors
