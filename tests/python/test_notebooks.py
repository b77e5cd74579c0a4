"""The classes and functions of a main module without a file are sent as they are at the time."""

import subprocess
import sys
import textwrap

from support import PATIENCE, python_environment

FIRST_CELL = """
import dataclasses, enum, os, threading, baton

RATE = 1
CALLS = []

def scale(x): return x * RATE

class Plain:
    factor = 1
    def rate(self): return scale(self.factor)
    def count(self):
        CALLS.append(1)
        type(self).uses += 1
        return len(CALLS), self.uses, RATE
    uses = 0

@dataclasses.dataclass
class Data:
    x: int = 1
    def rate(self): return scale(self.x)

class Mode(enum.Enum):
    ON = 1
    def rate(self): return RATE

class Worker(baton.Actor):
    def call(self, given, name): return getattr(given, name)()
    def apply(self, function, *args): return function(*args)
    def is_data(self, given): return isinstance(given, Data)
    def echo(self, given): return given
    def keep(self, given): self.kept = given
    def is_like_kept(self, given): return type(given) is type(self.kept)
    def pass_on(self, other, given, name): return other.call.ask(given, name).get()

def call(actor, given, name="rate"): return actor.call.ask(given, name).get()

worker = baton.spawn(Worker)
"""


def run_cells(cells):
    command = [sys.executable, "-c", FIRST_CELL + textwrap.dedent(cells)]
    subprocess.run(command, env=python_environment(), timeout=2 * PATIENCE, check=True)


def test_old_and_new_actors_compute_with_the_current_globals():
    run_cells("""
        for RATE in (1, 2, 1):
            for actor in (worker, baton.spawn(Worker)):
                assert [call(actor, each) for each in (Plain(), Data(), Mode.ON)] == [RATE] * 3
                assert actor.apply.ask(scale, 10).get() == 10 * RATE
        def scale(x): return -x
        assert call(worker, Data()) == worker.apply.ask(scale, 1).get() == -1
    """)


def test_methods_and_class_attributes_are_current_and_the_class_stays_the_same():
    run_cells("""
        worker.keep.ask(Plain()).get()
        Plain.factor = 5
        assert call(worker, Plain()) == 5
        Plain.rate = lambda self: "replaced"
        Plain.added = lambda self: RATE
        assert (call(worker, Plain()), call(worker, Plain(), "added")) == ("replaced", 1)
        added = Plain.added
        del Plain.added
        assert not worker.apply.ask(hasattr, Plain(), "added").get()
        Plain.added = added
        assert call(worker, Plain(), "added") == 1
        assert worker.is_like_kept.ask(Plain()).get()
        back = worker.echo.ask([Plain(), Data(), Mode.ON, scale, Plain]).get()
        assert (type(back[0]), back[1:]) == (Plain, [Data(), Mode.ON, scale, Plain])
    """)


def test_a_cell_that_is_run_again_gives_a_class_that_old_actors_know():
    run_cells("""
        assert worker.is_data.ask(Data()).get()
        @dataclasses.dataclass
        class Data:
            y: int = 3
            def rate(self): return self.y
        assert (worker.is_data.ask(Data()).get(), call(worker, Data())) == (True, 3)
        assert worker.echo.ask(Data()).get() == Data()
    """)


def test_a_receiver_keeps_its_own_state_until_the_notebook_changes_that():
    run_cells("""
        assert [call(worker, Plain(), "count") for _ in "ab"] == [(1, 1, 1), (2, 2, 1)]
        RATE = 2
        assert call(worker, Plain(), "count") == (3, 3, 2)
        assert type(worker.echo.ask(Plain()).get()) is Plain and (CALLS, Plain.uses) == ([], 0)
        CALLS += [1] * 10
        assert call(worker, Plain(), "count") == (11, 4, 2)
    """)


def test_globals_that_share_an_object_still_share_it_when_one_of_them_changes():
    run_cells("""
        model = {"weights": [0], "mode": "train"}
        optimizer = {"weights": model["weights"], "rate": 1}
        def peek(): return model["weights"][0]
        def step():
            before = peek()
            optimizer["weights"][0] += optimizer["rate"]
            return peek() - before
        def run(function): return worker.apply.ask(function).get()
        assert [run(peek), run(step), run(step), run(peek)] == [0, 1, 1, 2]
        optimizer["rate"] = 2
        assert run(step) == 2
        model["mode"] = "eval"
        assert [run(peek), run(step)] == [0, 2]

        MISSING = object()
        def is_missing(x=MISSING): return x is MISSING and RATE
        for RATE in (1, 1, 2): assert run(is_missing) == RATE
    """)


def test_a_global_that_is_made_anew_or_deleted_is_so_in_the_receiver():
    run_cells("""
        assert [call(worker, Plain(), "count")[0] for _ in "ab"] == [1, 2]
        CALLS = []
        assert [call(worker, Plain(), "count")[0] for _ in "ab"] == [1, 2]
        del RATE
        try: call(worker, Plain(), "count")
        except NameError: pass
        else: raise AssertionError("it was computed")
        RATE = 5
        assert call(worker, Plain()) == 5
    """)


def test_an_actor_passes_on_the_notebooks_changes_and_not_its_own():
    run_cells("""
        other = baton.spawn(Worker)
        for count in (1, 2):
            RATE = count
            for _ in range(3): call(worker, Plain(), "count")
            got = worker.pass_on.ask(other, Plain(), "count").get()
            assert got[2] == RATE and (count == 1 or got[0] == first[0] + 1), got
            first = got
    """)


def test_a_definition_that_arrives_late_undoes_no_later_one():
    run_cells("""
        sender, receiver = baton.channel(1)
        sender.send(Data())
        RATE = 2
        assert call(worker, Data()) == 2
        def take(receiver): return receiver.recv().rate()
        assert worker.apply.ask(take, receiver).get() == 2
    """)


def test_a_fork_and_the_notebook_each_send_their_own_globals():
    run_cells("""
        import baton.multiprocessing as mp
        def in_child(actor):
            global RATE
            RATE = 7
            os._exit(call(actor, Data()))
        assert call(worker, Data()) == 1
        child = mp.get_context("fork").Process(target=lambda: in_child(refs.get()))
        refs = mp.Queue()
        refs.put(worker)
        child.start()
        child.join()
        assert (child.exitcode, call(worker, Data())) == (7, 1)
    """)


def test_requests_of_one_definition_are_batched():
    run_cells("""
        class Model(baton.Actor):
            @baton.batched(max_size=2, max_delay=None)
            def rate(self, given): return given.rate()
        model = baton.spawn(Model)
        for RATE in (2, 3):
            replies = [model.rate.ask(Data(x)) for x in (1, 10)]
            assert [reply.get() for reply in replies] == [RATE, 10 * RATE]
    """)


def test_a_global_that_cannot_be_pickled_is_named_and_no_old_one_is_used():
    run_cells("""
        assert call(worker, Data()) == 1
        RATE = threading.Lock()
        for given in (Data(), Plain()):
            try: call(worker, given)
            except baton.Error as error: assert "lock" in str(error) and "in a module" in str(error)
            else: raise AssertionError("it was computed")
        assert baton._core.round_trip(Data()) == Data()
    """)


def test_classes_of_every_kind_are_kept_up_to_date():
    run_cells("""
        import abc, functools, typing
        KINDS = {}
        class Base(abc.ABC):
            def __init_subclass__(cls): KINDS[cls.__name__] = cls
            @abc.abstractmethod
            def rate(self): return RATE
        class Derived(Base):
            __slots__ = ("x",)
            def rate(self): return super().rate() * (KINDS["Derived"] is type(self))
        class Outer:
            class Inner:
                rate = staticmethod(lambda: Outer.get())
            @classmethod
            def get(cls): return cls().current
            current = property(lambda self: RATE)
        class Named(typing.NamedTuple):
            x: int = 1
            def rate(self): return RATE
        @dataclasses.dataclass(frozen=True, slots=True)
        class Slotted:
            def rate(self): return DEFAULT.rate()
        DEFAULT = Plain()
        class Cached:
            kept = functools.cached_property(lambda self: RATE)
            def rate(self): return self.kept
        class Refusal(Exception):
            def rate(self): return RATE
        for RATE in (2, 3):
            for cls in (Derived, Outer.Inner, Named, Slotted, Cached, Refusal):
                assert call(worker, cls()) == RATE, cls
                assert type(worker.echo.ask(cls()).get()) is cls
    """)


def test_what_functools_and_typing_make_of_a_definition_travels():
    run_cells("""
        import functools, typing
        Count = typing.NewType("Count", int)
        @functools.lru_cache(50, typed=True)
        def fib(n: Count): return RATE if n < 2 else fib(n - 1) + fib(n - 2)
        @functools.singledispatch
        def kind(value): return "any"
        @kind.register
        def _(value: int): return "int"
        class Cached:
            @functools.cache
            def rate(self): return fib(3)
            @functools.singledispatchmethod
            def kind(self, value): return "any"
            @kind.register
            def _(self, value: int): return "int"
        assert worker.apply.ask(fib, 30).get() == 1346269
        assert worker.apply.ask(lambda f: f.cache_info()[2:], fib).get() == (50, 31)
        assert worker.echo.ask(fib).get() is fib
        assert call(worker, Cached()) == 3
        assert [worker.apply.ask(kind, each).get() for each in (1, "")] == ["int", "any"]
        local = functools.cache(lambda: (fib(4), kind(1), Cached().kind(1), Count(1)))
        assert worker.apply.ask(local).get() == (5, "int", "int", 1)
    """)


def test_the_hooks_that_made_a_class_do_not_run_again():
    run_cells("""
        class Meta(type):
            def __new__(meta, name, bases, names, *, size=0, **rest):
                CALLS.append(name)
                return super().__new__(meta, name, bases, {**names, "size": size}, **rest)
        class Base(metaclass=Meta):
            tags = {}
            def __init_subclass__(cls, tag="default"): cls.tags[tag] = cls
        def define():
            class Strict(Base, tag="strict", size=2):
                def __init_subclass__(cls, *, tag): cls.tag = tag
            class Local(Strict, tag="local"): pass
            return Local
        class Sub(define(), tag="sub"):
            def rate(self): return self.tag, list(self.tags), CALLS
        assert call(worker, Sub()) == Sub().rate()
        other = baton.spawn(Worker)
        assert other.apply.ask(lambda: Sub().rate()).get() == Sub().rate()
    """)
