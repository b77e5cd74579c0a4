"""Whole programs: how they start their children, fork, end and are killed."""

import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cast import HERE, Collect, Count, Runs, fill_and_send, fork_and_sleep, sum_all
from support import (
    PATIENCE,
    eventually,
    finish,
    is_gone,
    python_environment,
    scaled,
    start_program,
)

import baton

# A family of three generations, each with an array. The youngest prints the pids at `moment`.
FAMILY = """
    import os, sys, threading, time
    import numpy as np
    import baton

    def pause_at(moment, pids):
        if sys.argv[1] == moment:
            print(*pids, flush=True)
            time.sleep(600)

    class Member(baton.Actor):
        def __init__(self, array, *elders):
            self.array, self.pids = array, (*elders, os.getpid())
            threading.Thread(target=time.sleep, args=(600,)).start()
            if elders:
                pause_at("starting", self.pids)
            else:
                self.child = baton.spawn(Member, array, *self.pids)

        def work(self):
            if hasattr(self, "child"):
                return self.child.work.ask()
            pause_at("busy", self.pids)
            return self.pids

    if __name__ == "__main__":
        child = baton.spawn(Member, baton.share(np.ones(1 << 17)))
        pause_at("idle", child.work.ask().get())
"""


def start_family(folder, moment):
    root = start_program(folder, FAMILY, moment)
    pids = [int(word) for word in root.stdout.readline().split()]
    assert len(pids) == 2, finish(root)
    return root, pids


@pytest.mark.parametrize("moment", ["starting", "idle", "busy"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["SIGINT", "SIGKILL"])
def test_descendants_leave_quietly_with_the_root(tmp_path, moment, how):
    root, pids = start_family(tmp_path, moment)
    root.send_signal(how)
    code, output, errors = finish(root)
    eventually(lambda: all(map(is_gone, pids)))
    assert (code, output) == (-how, "")
    if how == signal.SIGINT:
        assert errors.count("Traceback") == 1
        assert errors.endswith("KeyboardInterrupt\n")
    else:
        assert errors == ""


def test_a_child_whose_parent_died_before_it_could_start_says_nothing(tmp_path):
    source = """
        import sys, baton
        child = '''if True:
            import os
            parent = os.getppid()
            os.kill(parent, 9)
            while os.getppid() == parent: pass
            import baton, cast
            baton.host(cast.Runs)
            print("it went on")'''
        baton.spawn_command([sys.executable, "-c", child])
    """
    assert finish(start_program(tmp_path, source)) == (-signal.SIGKILL, "", "")


def test_killing_every_process_at_once_leaves_no_file(tmp_path):
    for _ in range(scaled(2, 100)):
        root, pids = start_family(tmp_path, "idle")
        maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in (root.pid, *pids))
        for pid in (root.pid, *pids):
            os.kill(pid, signal.SIGKILL)
        assert finish(root)[1:] == ("", "")
        # Only memory that has no name goes with its last holder.
        writable = {line.split(None, 5)[5] for line in maps.splitlines() if " rw-s " in line}
        assert writable
        assert all(name.startswith("/memfd:") for name in writable)
        assert os.listdir(tmp_path) == ["program.py"]


def test_a_program_exits_in_order_whatever_it_leaves_running(tmp_path):
    source = """
        import threading, baton, cast

        class Polite(baton.Actor):
            def on_stop(self, reason):
                print("goodbye", end="", flush=True)

        def wait_again_and_again(receiver):
            while True:
                try:
                    receiver.recv(0.0001)
                except baton.Error:
                    pass

        if __name__ == "__main__":
            actors = [baton.spawn(Polite, options=place) for place in (cast.HERE, cast.THERE)]
            child = baton.Supervisor(on_restart=print).spawn(cast.Runs, options=cast.HERE)
            running = baton.Pipeline().producer(cast.Arrays, options=cast.HERE)
            running = running.consumer(cast.SumOfArrays, options=cast.HERE).start()
            sender, receiver = baton.channel(1)
            threading.Thread(target=wait_again_and_again, args=(receiver,), daemon=True).start()
    """
    code, output, errors = finish(start_program(tmp_path, source))
    assert (code, output, len(errors.splitlines())) == (0, "goodbye" * 2, 1)
    assert "the pipeline's stream was cut short" in errors


def test_a_child_that_is_slow_to_exit_is_not_taken_for_an_orphan(tmp_path):
    source = """
        import atexit, time
        import baton

        class Slow(baton.Actor):
            def __init__(self):
                atexit.register(time.sleep, 0.7)  # Longer than an orphan is given.

        if __name__ == "__main__":
            slow = baton.spawn(Slow)
            baton.stop(slow)
            print(baton.join(slow).cause)
    """
    assert finish(start_program(tmp_path, source)) == (0, "normal\n", "")


def test_the_main_module_runs_in_a_child_only_if_it_is_needed(tmp_path):
    source = """
        import dataclasses, baton, cast
        print(__name__, flush=True)

        @dataclasses.dataclass
        class Point:
            x: int

        actor = baton.spawn(cast.Runs)
        print(actor.read.ask().get(), flush=True)
        actor.echo.ask(Point(1)).get()
    """
    code, output, errors = finish(start_program(tmp_path, source))
    assert (code, output) == (1, "__main__\n[]\n__mp_main__\n")
    assert 'if __name__ == "__main__":' in errors


def test_classes_of_a_main_module_go_both_ways(tmp_path):
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool" / "__main__.py").write_text(
        "import dataclasses, baton\n"
        "@dataclasses.dataclass\n"
        "class Point: x: int\n"
        "class Mover(baton.Actor):\n"
        "    def move(self, point): return Point(point.x + 1)\n"
        "if __name__ == '__main__':\n"
        "    print(baton.spawn(Mover).move.ask(Point(1)).get() == Point(2))\n"
    )
    command = [sys.executable, "-m", "tool"]
    output = subprocess.check_output(
        command, cwd=tmp_path, env=python_environment(), timeout=PATIENCE
    )
    assert output == b"True\n"


def test_a_forked_child_gets_a_new_node_and_frees_nothing_of_its_parents(tmp_path):
    source = """
        import os, sys, warnings, numpy as np, baton, cast
        warnings.simplefilter("ignore", DeprecationWarning)
        actor = baton.spawn(cast.Runs, baton.share(np.arange(3)))
        (array,) = actor.read.ask().get()
        sender, receiver = baton.channel(1)
        supervisor = baton.Supervisor()
        with cast.hold(actor):
            pending = actor.pid.ask()
            if os.fork() == 0:
                for use in (pending.get, lambda: supervisor.spawn(cast.Runs)):
                    try:
                        use()
                    except baton.ClosedError as error:
                        print("inherited through fork" in str(error))
                del actor, array, sender, receiver, supervisor, use
                print(baton.spawn(cast.Runs, "own").read.ask().get())
                sys.exit()
            print(os.wait()[1])
        print(array.tolist(), baton.stats()["borrowed_blocks"] > 0, pending.get() > 0)
    """
    output = "True\n" * 2 + "['own']\n0\n[0, 1, 2] True True\n"
    assert finish(start_program(tmp_path, source)) == (0, output, "")


def test_a_forked_child_does_not_hide_its_parents_death():
    actor = baton.spawn(Runs)
    orphan = actor.run.ask(fork_and_sleep).get(PATIENCE)
    try:
        os.kill(actor.pid.ask().get(PATIENCE), signal.SIGKILL)
        assert baton.join(actor, PATIENCE).cause == "signal"
        assert not is_gone(orphan)
    finally:
        os.kill(orphan, signal.SIGKILL)


def resources():
    gc.collect()
    shared = [line for line in Path("/proc/self/maps").read_text().splitlines() if "rw-s" in line]
    return len(os.listdir("/proc/self/fd")), len(shared), len(os.listdir("/proc/self/task"))


def play_a_round(with_process):
    actor = baton.spawn(Runs, options=baton.SpawnOptions(own_process=with_process))
    sender, receiver = baton.channel(4)
    actor.run.tell(fill_and_send, sender, 10)
    sender.close()
    assert sum_all(receiver) == 225
    with baton.export_tensor(baton.share(np.ones(3))) as export:
        assert actor.run.ask(baton.import_tensor, bytes(export)).get(PATIENCE).sum() == 3
    with baton.Supervisor() as supervisor:
        supervisor.spawn(Runs, np.ones(3), options=HERE)
    baton.Pipeline().producer(Count, 3, options=HERE).consumer(Collect, options=HERE).start().join()
    baton.stop(actor)
    baton.join(actor, PATIENCE)


def test_many_rounds_leave_the_same_descriptors_mappings_and_threads():
    play_a_round(with_process=True)
    before = resources()
    for number in range(30):
        play_a_round(with_process=number % scaled(5, 1) == 0)
    eventually(
        lambda: all(now <= then for now, then in zip(resources(), before, strict=True)),
        lambda: f"{before} became {resources()}",
    )


def test_the_classes_of_a_main_module_without_a_file_go_both_ways():
    source = """if True:
        import dataclasses, enum, baton

        class Color(enum.Enum):
            RED = 1

        @dataclasses.dataclass
        class In:
            color: Color

        @dataclasses.dataclass
        class Out:
            x: int
            def scaled(self): return self.x * scale

        class Plain: pass
        class Refusal(Exception): pass

        class Worker(baton.Actor):
            def work(self, given):
                assert type(given) is In and given.color is Color.RED, given
                return Out(2)
            def echo(self, given): return given
            def refuse(self): raise Refusal

        scale = 1
        worker = baton.spawn(Worker)
        out = worker.work.ask(In(Color.RED)).get()
        scale = 10
        print(out == Out(2), out.scaled())
        plain, same = worker.echo.ask([Plain(), out]).get()
        print(type(plain) is Plain, same == out)
        try:
            worker.refuse.ask().get()
        except Refusal:
            print("refused")
    """
    command = [sys.executable, "-c", source]
    output = subprocess.check_output(command, env=python_environment(), timeout=PATIENCE)
    assert output == b"True 20\nTrue True\nrefused\n"
