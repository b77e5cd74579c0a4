"""Where a process runs, and processes that are forked from a template."""

import importlib
import os
import signal
import sys
import textwrap
from pathlib import Path

import pytest
from support import PATIENCE, children, eventually, finish, start_program, status_of

import baton
from baton import _core
from baton._spawning import plan_actor

CORES = sorted(os.sched_getaffinity(0))
THREAD_COUNTS = [f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS")]

slow = pytest.mark.skipif(os.environ.get("BATON_SOAK") != "1", reason="needs BATON_SOAK=1")
with_two_cores = pytest.mark.skipif(len(CORES) < 2, reason="needs two cores")

MEMBER = """
import os, sys
import baton

{prologue}

class Member(baton.Actor):
    def __init__(self):
        {constructor}

    def evaluate(self, text):
        return eval(text)
"""

# The kernel gives each program that it starts 16 random bytes, which a fork keeps.
LINEAGE = "open('/proc/self/auxv', 'rb').read()"
THREAD = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"
ALL_THREADS = "{tuple(os.sched_getaffinity(int(t))) for t in os.listdir('/proc/self/task')}"


@pytest.fixture
def define(tmp_path, monkeypatch):
    """Writes a module that only children run in full, and gives its class."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    for name in (*THREAD_COUNTS, "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    path = tmp_path / "member_module.py"

    def write(prologue="", constructor="pass"):
        if "member_module" not in sys.modules:
            path.write_text(MEMBER.format(prologue="", constructor="pass"))
            importlib.import_module("member_module")
        path.write_text(MEMBER.format(prologue=textwrap.dedent(prologue), constructor=constructor))
        return sys.modules["member_module"].Member

    yield write
    sys.modules.pop("member_module", None)


def spawn(cls, template=None, **options):
    blueprint = plan_actor(cls, (), {}, baton.SpawnOptions(**options), template=template)
    return baton.ActorRef(blueprint.spawn(), cls)


def value(member, text):
    return member.evaluate.ask(text).get(PATIENCE)


def each(members, text):
    return [value(member, text) for member in members]


def are_forks(members):
    return len(set(each(members, LINEAGE))) == 1


def pair(cls, **options):
    template = _core.ProcessTemplate()
    return [spawn(cls, template, **options) for _ in range(2)]


def pid_of_template(members):
    (pid,) = children().keys() - set(each(members, "os.getpid()"))
    return pid


@with_two_cores
def test_placement_covers_threads_of_the_import_and_holds_through_a_restart(define, monkeypatch):
    cls = define(f"{THREAD}; first = os.environ.copy()")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,GPU-ab,6")
    options = baton.ChildOptions(cores=CORES[-1:], gpus=[2, 1])
    with baton.Supervisor() as supervisor:
        member = supervisor.spawn(cls, options=options)
        assert sorted(os.sched_getaffinity(0)) == CORES
        for _ in range(2):
            assert value(member, ALL_THREADS) == {tuple(CORES[-1:])}
            assert value(member, "first['CUDA_VISIBLE_DEVICES']") == "6,GPU-ab"
            with pytest.raises(baton.ClosedError):
                value(member, "os._exit(1)")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cores": [0, 9999]}, "is not among those"),
        ({"cores": []}, "`cores` is empty"),
        ({"cores": CORES[:1] * 2}, "twice"),
        ({"cores": 2}, "cores is a list of ints"),
        ({"numa_node": 999}, "NUMA node 999"),
        ({"gpus": [2]}, "GPU 2 is not among the 2"),
        ({"gpus": [0], "environment": {"CUDA_VISIBLE_DEVICES": "0"}}, "not both"),
        ({"math_threads": 0}, "at least 1"),
        ({"gpus": [], "own_process": False}, "`gpus` is for an actor with a process"),
    ],
)
def test_a_placement_that_cannot_be_had_is_refused(define, monkeypatch, options, complaint):
    cls = define()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5,-1,7")
    with pytest.raises(baton.Error, match=complaint):
        spawn(cls, **options)


@with_two_cores
def test_math_threads_follow_the_user_and_not_an_ancestors_default(define, monkeypatch):
    cls = define()
    counts = f"[os.environ.get(name) for name in {THREAD_COUNTS}]"
    below = "baton.spawn(Member, options=baton.SpawnOptions({})).evaluate.ask({!r}).get()"
    monkeypatch.setenv("MKL_NUM_THREADS", "7")
    chosen = spawn(cls, math_threads=3, environment={"OPENBLAS_NUM_THREADS": "3"})
    assert value(chosen, counts) == ["3", "3", "3"]
    assert value(chosen, below.format(f"cores={CORES[:2]}", counts)) == ["2", "7", "3"]
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert value(spawn(cls, cores=CORES[:1]), counts) == ["5", "7", None]


def test_forks_are_children_that_outlive_their_template(define):
    template = _core.ProcessTemplate()
    cls = define("import random, signal, threading; own = random.Random()")
    members = [spawn(cls, template), spawn(cls, template, cores=CORES[-1:], environment={"A": "b"})]
    assert are_forks(members)
    pids = each(members, "os.getpid()")
    assert each(members, "os.getppid()") == [os.getpid()] * 2
    assert (
        each(members, "os.getpgrp()")
        == each(members, "threading.current_thread().native_id")
        == pids
    )
    assert each(members, "os.environ.get('A')") == [None, "b"]
    assert each(members, ALL_THREADS) == [{tuple(CORES)}, {tuple(CORES[-1:])}]
    assert len({*each(members, "random.random()"), *each(members, "own.random()")}) == 4

    os.kill(pid_of_template(members), signal.SIGKILL)
    later = [spawn(cls, template) for _ in range(2)]
    assert are_forks(later)
    second = pid_of_template(members + later)
    members[0].evaluate.tell("os._exit(7)")
    members[1].evaluate.tell("signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)")
    assert [baton.join(member, PATIENCE).code for member in members] == [7, signal.SIGUSR1]
    del template
    assert [status_of(pid) for pid in (*pids, second)] == [None] * 3


def test_a_fork_has_its_own_stream_after_a_borrowed_seed_and_the_code_on_disk(define):
    template = _core.ProcessTemplate()
    cls = define(
        "from random import *; s = getstate(); seed(1); table = random(); setstate(s); del s"
    )
    members = [spawn(cls, template) for _ in range(2)]
    assert are_forks(members)
    assert len({*each(members, "table"), *each(members, "random()")}) == 3
    define("version = 2")
    assert value(spawn(cls, template), "version") == 2


def test_a_fork_closes_the_files_in_its_globals_and_classes_as_it_exits(define, tmp_path):
    opening = f"open({str(tmp_path / 'log')!r}, 'a')"
    members = pair(define(f"log = {opening}", f"Member.log = {opening}"))
    assert are_forks(members)
    each(members, "log.write('a'), Member.log.write('b')")
    baton.shutdown()
    assert sorted((tmp_path / "log").read_text()) == [*"aabb"]


def test_what_the_import_logs_comes_from_each_fork(define, caplog):
    assert are_forks(pair(define("import logging; logging.warning('imported')")))
    eventually(lambda: caplog.messages.count("imported") == 2)


def test_a_process_whose_import_would_read_another_value_starts_afresh(define):
    template = _core.ProcessTemplate()
    cls = define("rank = os.environ['RANK']")
    members = [spawn(cls, template, environment={"RANK": rank}) for rank in "01"]
    assert each(members, "rank") == ["0", "1"]


@pytest.mark.parametrize(
    "prologue",
    [
        THREAD,
        "file = open(__file__)",
        "import random; random.seed(int(os.times().elapsed / 1000))",
        "class Kept: ids = [open('/dev/urandom', 'rb').read(8)]",
        "os.system('true')",
        pytest.param("import datetime; now = datetime.datetime.now()", marks=slow),
        pytest.param("import multiprocessing as m; pid = m.current_process().pid", marks=slow),
        pytest.param("import numpy; generator = numpy.random.default_rng(1)", marks=slow),
        pytest.param("import mmap; memory = mmap.mmap(-1, 10)", marks=slow),
        pytest.param("ends = baton.channel(1)", marks=slow),
        pytest.param("pid = os.getpid()", marks=slow),
        pytest.param("import tempfile; folder = tempfile.TemporaryDirectory()", marks=slow),
        pytest.param("import random; random.seed(random.random())", marks=slow),
        pytest.param("import numpy; generator = numpy.random.default_rng()", marks=slow),
        pytest.param("import numpy; weights = numpy.random.rand(3)", marks=slow),
        pytest.param("import torch; weights = torch.rand(3)", marks=slow),
        pytest.param(
            "import torch; torch.set_num_threads(2); torch.ones(9999999).exp()", marks=slow
        ),
        pytest.param("import jax; jax.numpy.ones(3)", marks=slow),
    ],
)
def test_an_import_that_makes_forking_unsafe_has_each_start_afresh(define, prologue):
    assert not are_forks(pair(define(prologue)))


@slow
def test_an_import_with_the_usual_globals_is_forked(define):
    pytest.importorskip("torch")
    prologue = """
        import abc, argparse, dataclasses, enum, functools, logging, pathlib, re, threading, typing
        import numpy, torch
        from torch import nn
        log, lock, here = logging.getLogger("x"), threading.Lock(), pathlib.Path(__file__)
        pattern, T, parser = re.compile("a"), typing.TypeVar("T"), argparse.ArgumentParser()
        device, mean, table = torch.device("cpu"), torch.tensor([0.5]), numpy.eye(3).T
        loss, Maybe = nn.MSELoss(), typing.Optional[list[int]]
        class Mode(enum.Enum): ON = 1
        @dataclasses.dataclass
        class Config:
            sizes: list[int] = dataclasses.field(default_factory=list)
            mode: Mode = Mode.ON
        class Net(nn.Module, abc.ABC, typing.Generic[T]):
            def __init__(self): super().__init__()
            @torch.no_grad()
            def act(self): pass
            @functools.cached_property
            def size(self): return 1
        class Step(typing.NamedTuple): reward: float = 0
        config, cached = Config(), functools.cache(lambda: 1)
    """
    assert are_forks(pair(define(prologue)))


def test_an_import_that_fails_or_hangs_fails_the_start(define):
    template = _core.ProcessTemplate()
    with pytest.raises(Exception, match="no such cheese"):
        spawn(define("raise ValueError('no such cheese')"), template)
    with pytest.raises(baton.TimedOutError, match="start_timeout"):
        spawn(define("import signal; signal.pause()"), template, start_timeout=0.3)
    eventually(lambda: not children())


def test_forks_and_a_template_that_is_importing_die_with_the_parent(tmp_path):
    program = start_program(
        tmp_path,
        """
        import os, signal, sys
        import baton
        from baton._spawning import plan_actor

        class Member(baton.Actor):
            pass

        if "HANG" in os.environ:
            os.kill(os.getppid(), signal.SIGKILL)
            signal.pause()
        if __name__ == "__main__":
            kept = []
            for environment in ({}, {"HANG": "1"}):
                kept.append(baton._core.ProcessTemplate())
                options = baton.SpawnOptions(environment=environment)
                kept.append(plan_actor(Member, (), {}, options, template=kept[-1]).spawn())
        """,
    )
    assert finish(program)[0] == -signal.SIGKILL


@slow
@with_two_cores
def test_forks_have_their_own_streams_and_threads_in_numpy_and_pytorch(define):
    pytest.importorskip("torch")
    draws = "(numpy.random.rand(), torch.rand(1).item())"
    late = "global numpy, torch; import numpy.random, torch"
    template, cls = _core.ProcessTemplate(), define(constructor=late)
    members = [spawn(cls, template, cores=CORES[:2], environment={"RANK": rank}) for rank in "01"]
    assert are_forks(members)
    assert "libtorch" in Path(f"/proc/{pid_of_template(members)}/maps").read_text()
    assert len({number for drawn in each(members, draws) for number in drawn}) == 4
    assert each(members, "torch.get_num_threads()") == [2, 2]
    products = "[(x.ones((512, 512)) @ x.ones((512, 512))).max().item() for x in (numpy, torch)]"
    assert each(members, products) == [[512, 512]] * 2

    cls = define("import numpy, torch; numpy.random.seed(1); torch.manual_seed(2)")
    members, fresh = pair(cls), spawn(cls)
    assert each(members, draws) == [value(fresh, draws)] * 2
    threads = "len(os.listdir('/proc/self/task'))"
    idle = value(spawn(define()), threads)
    assert value(fresh, f"{products}, torch.get_num_threads(), {threads}") == ([512] * 2, 1, idle)
