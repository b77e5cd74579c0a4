"""What an actor's process logs, prints and raises, and pdb in it."""

import os
import pty
import re
import select
import subprocess
import sys
import textwrap

import pytest
from cast import HERE, THERE, Stillborn
from support import PATIENCE, finish, python_environment, start_program

import baton


@pytest.mark.parametrize("place", [HERE, THERE], ids=["here", "there"])
def test_a_constructors_exception_keeps_its_type(place):
    with baton.Supervisor() as supervisor, pytest.raises(KeyError, match="no such model") as raised:
        supervisor.spawn(Stillborn, options=place)
    assert re.search(r'(?s)"Stillborn".*in __init__', str(raised.value.__cause__))


LOGGING = """
    import logging, os, sys, baton
    FORMAT = "%(processName)s %(name)s %(levelname)s %(filename)s:%(lineno)d %(message)s"
    logging.basicConfig(filename=sys.argv[1], filemode="w", format=FORMAT)
    log = logging.getLogger("app")
    log.addHandler(logging.StreamHandler())

    class Talks(baton.Actor):
        def talk(self):
            log.debug("debug")
            log.info("%d%%", 50, extra={"step": [3]})

        def have_a_child(self):
            baton.spawn(Talks, options=baton.SpawnOptions(name="Inner")).talk.ask().get()

        def crash(self, count):
            log.warning("the child's own handler would take this too")
            for number in range(count):
                logging.info("burst")
            try:
                raise KeyError("k" * 9000)
            except KeyError:
                logging.exception("last words")
            print("whole", "line")
            print("no newline", end="")
            os.kill(os.getpid(), 9)

    class Extras(logging.Handler):
        def emit(self, record):
            if hasattr(record, "step"):
                steps.append((record.actor, record.step))

    if __name__ == "__main__":
        steps = []
        logging.root.addHandler(Extras())
        logging.root.setLevel(logging.INFO)
        log.info("first")
        actor = baton.spawn(Talks)
        actor.have_a_child.ask().get()
        log.setLevel(logging.DEBUG)
        actor.talk.ask().get()
        actor.crash.tell(2000)
        baton.join(actor)
        baton.shutdown()
        print(steps)
"""


def test_records_arrive_once_under_the_parents_levels_and_prints_survive_a_kill(
    tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    code, output, errors = finish(start_program(tmp_path, LOGGING, tmp_path / "log"))
    warning = "the child's own handler would take this too\n"
    assert (code, errors) == (0, "first\n50%\ndebug\n50%\n" + warning)
    assert output == "whole line\nno newline\n[('Inner', [3]), ('Talks', [3])]\n"
    log = (tmp_path / "log").read_text()
    assert log.splitlines()[1:4] == [
        "Inner app INFO program.py:11 50%",
        "Talks app DEBUG program.py:10 debug",
        "Talks app INFO program.py:11 50%",
    ]
    assert (log.count(" burst\n"), log.count("k" * 9000)) == (2000, 1)
    assert "last words\nTraceback" in log


SET_UP = """
    import atexit, contextvars, logging, logging.config, logging.handlers, os, sys, baton
    PATH, WHERE, HOW = sys.argv[1:]
    log, job = logging.getLogger("app"), contextvars.ContextVar("job")

    def add_job(record):
        record.job = job.get()
        return "secret" not in record.msg

    def marker(mark):
        return lambda record: setattr(record, "msg", mark + record.msg) or True

    def set_up():
        if HOW == "basicConfig":
            logging.basicConfig(level=logging.INFO, handlers=[logging.FileHandler(PATH, "w")])
        else:
            file = {"class": "logging.handlers.RotatingFileHandler", "filename": PATH}
            logging.config.dictConfig({
                "version": 1,
                "disable_existing_loggers": False,
                "handlers": {"file": {**file, "backupCount": 1}},
                "root": {"level": "INFO", "handlers": ["file"]},
            })
            logging.root.handlers[0].doRollover()
        logging.root.handlers[0].setFormatter(logging.Formatter("%(job)s %(message)s"))
        logging.root.handlers[0].addFilter(add_job)
        log.addFilter(marker("+"))

    if WHERE == "top":
        set_up()

    class Argument:
        def __repr__(self):
            raise ValueError

    def say(who):
        job.set(who)
        log.info("said", extra={"argument": Argument()})
        log.info("secret")

    class Talks(baton.Actor):
        def __init__(self, who, argument):
            say(who)
            if os.fork() == 0:
                say("fork")
                os._exit(0)
            os.wait()
            atexit.register(say, "exit")

    if __name__ == "__main__":
        if WHERE == "guard":
            job = type("Job", (), {"set": id, "get": lambda: "any"})
            set_up()
        log.addFilter(lambda record: marker("-")(record))
        say("main")
        actor = baton.spawn(Talks, "actor", Argument())
        pool = baton.spawn_pool(Talks, 2, "member", None)
        say("main")
"""


@pytest.mark.parametrize(
    ("where", "how"), [("top", "basicConfig"), ("top", "dictConfig"), ("guard", "basicConfig")]
)
def test_each_record_is_filtered_and_written_once_also_from_forks_and_exit_handlers(
    tmp_path, where, how
):
    assert finish(start_program(tmp_path, SET_UP, tmp_path / "log", where, how)) == (0, "", "")
    jobs = ["actor", *["exit", "fork"] * 3, *["main", "member"] * 2]
    expected = sorted(f"{job if where == 'top' else 'any'} -+said" for job in jobs)
    assert sorted((tmp_path / "log").read_text().splitlines()) == expected


def test_what_an_actor_sets_up_counts_and_what_the_parent_has_replaced_does_not(tmp_path):
    source = """
        import logging, logging.handlers, multiprocessing, pathlib, sys, baton
        logging.basicConfig(level=logging.INFO, stream=sys.stdout)

        class Talks(baton.Actor):
            def __init__(self):
                logging.info("unwanted", extra={"path": ""})
                logging.warning("wanted", extra={"path": pathlib.Path("/a")})
                logging.root.setLevel(logging.DEBUG)
                logging.debug("asked for", extra={"path": "/b"})
                queue = multiprocessing.SimpleQueue()
                queue.put_nowait = queue.put
                worker = multiprocessing.get_context("fork").Process(target=self.work, args=[queue])
                worker.start()
                logging.root.handle(queue.get())
                worker.join()

            def work(self, queue):
                logging.root.addHandler(logging.handlers.QueueHandler(queue))
                logging.warning("queued", extra={"path": "/c"})

        if __name__ == "__main__":
            logging.basicConfig(level=logging.WARNING, format="%(path)s %(message)s", force=True)
            baton.spawn(Talks)
    """
    said = "/a wanted\n/b asked for\n/c queued\n"
    assert finish(start_program(tmp_path, source)) == (0, "", said)


def test_unbuffered_children_do_not_mix_their_lines(tmp_path, monkeypatch):
    source = """
        import sys, baton, cast
        if __name__ == "__main__":
            first, second = baton.spawn(cast.Runs), baton.spawn(cast.Runs)
            many = lambda: [print("one", "line") for _ in range(500)]
            baton.wait([first.run.ask(many), second.run.ask(many)], count=2)
            first.run.ask(lambda: print("unflushed", end="")).get()
            sys.stdin.read()
    """
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    (tmp_path / "program.py").write_text(textwrap.dedent(source))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, tmp_path / "program.py"]
    expected = b"one line\n" * 1000 + b"unflushed"
    with subprocess.Popen(command, env=python_environment(), **pipes) as program:
        assert program.stdout.read(len(expected)) == expected


BREAKPOINTS = """
    import os, sys, baton

    class Stops(baton.Actor):
        def __init__(self):
            import pdb

        def stop(self, number):
            breakpoint()
            return number

        def skip(self):
            os.environ["PYTHONBREAKPOINT"] = "0"
            return self.stop("skipped")

    if __name__ == "__main__":
        if not sys.stdin.isatty():
            actor = baton.spawn(Stops)
            sys.exit(print(actor.stop.ask(1).get(), actor.skip.ask().get()))
        baton.configure(stall_after=0.5)
        first = baton.spawn(Stops, options=baton.SpawnOptions(kill_when_stalled_for=0.5))
        second = baton.spawn(Stops)
        replies = [first.stop.ask(1), second.stop.ask(2)]
        print("SUM", sum(reply.get() for reply in replies))
        second.stop.tell(3)
        baton.join(second)
        print("GOT", input("NAME? "))
"""

# A new session's leader gets the first terminal that it opens.
AT_TERMINAL = 'exec "$0" "$1" <>"$2" >&0 2>&0'


def start_in_a_session(tmp_path, terminal):
    script = tmp_path / "program.py"
    script.write_text(textwrap.dedent(BREAKPOINTS))
    command = ["sh", "-c", AT_TERMINAL, sys.executable, script, terminal]
    return subprocess.Popen(command, env=python_environment(), start_new_session=True)


def test_a_breakpoint_without_a_terminal_says_so_and_goes_on(tmp_path):
    output = tmp_path / "output"
    assert finish(start_in_a_session(tmp_path, output))[0] == 0
    said = r'"Stops" goes on past .*program.py:\d+: there is no terminal\n1 skipped\n'
    assert re.fullmatch(said, output.read_text())


def test_actors_take_turns_at_the_terminal_and_no_alarm_or_kill_spoils_it(tmp_path):
    ours, theirs = pty.openpty()
    program = start_in_a_session(tmp_path, os.ttyname(theirs))

    def read_until(end):
        text = ""
        while not text.endswith(end):
            assert select.select([ours], [], [], PATIENCE)[0], text
            text += os.read(ours, 1).decode()
        return text

    def answer(prompt, line):
        text = read_until(prompt)
        os.write(ours, line.encode() + b"\n")
        return text

    try:
        shown = answer("(Pdb) ", "!import time; time.sleep(0.8); number *= 10")
        shown += answer("(Pdb) ", "continue")
        assert (shown.count("has stopped"), "stall" in shown) == (1, False)
        answer("(Pdb) ", "!number *= 10")
        answer("(Pdb) ", "continue")
        assert "SUM 30" in answer("(Pdb) ", "!os.kill(os.getpid(), 9)")
        answer("NAME? ", "Ada")
        read_until("GOT Ada")
        assert program.wait(PATIENCE) == 0
    finally:
        program.kill()
        program.wait()
        os.close(ours)
        os.close(theirs)
