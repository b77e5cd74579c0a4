"""What is around the arrays: plain data, records, and objects that have to be pickled."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import collections
import copyreg
import dataclasses
import enum
import io
import os
import pickle
import subprocess
import sys
import threading
import typing
import weakref

import numpy as np
import pytest
from mirror import copied, describe, mirror, nothing_leaks
from support import PATIENCE

import baton
from baton import _core
from baton._arrays import pickling


class Phase(enum.IntEnum):
    TRAIN = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Step:
    obs: object
    reward: float = 0.0


@dataclasses.dataclass
class Cached:
    size: int

    def __post_init__(self):
        self.buffer = np.zeros(self.size)


@dataclasses.dataclass
class Censored:
    secret: str

    def __getstate__(self):
        return {"secret": "?"}


class Pair(typing.NamedTuple):
    first: object
    second: object = 2


class Box:
    def __init__(self, content):
        self.content = content


def without_pickle(value):
    return _core.round_trip(value, unpickle=False)


NEEDS_NO_PICKLE = [
    [None, True, -(2**63), 2**64 - 1, -0.0, float("nan"), "é\0", b"\xff", os.fsdecode(b"\xff")],
    {(1, (2,)): [(), {}], None: ""},
    Step(Pair(np.ones(2), Phase.TRAIN), np.float32(0.1)),
    [np.bool_(True), np.uint64(2**64 - 1), np.int8(-3), np.float16(0.1), np.float64(0.1)],
    baton.Variant("i32", baton.Record("Unheard", name="x", self=1)),
]
NEEDS_A_PICKLE = [
    2**64,
    -(2**63) - 1,
    "\ud800",
    "\udcc3\udca9",
    {1j, frozenset({2})},
    bytearray(b"x"),
    np.complex64(1j),
    np.datetime64("2020-01-01"),
    collections.OrderedDict(weight=np.ones(2)),
    Cached(2),
]


@pytest.mark.parametrize("value", NEEDS_NO_PICKLE, ids=range(len(NEEDS_NO_PICKLE)))
def test_plain_data_and_records_need_no_pickle(mirror, value):
    mirror.assert_arrives_exactly(value)
    assert describe(without_pickle(value)) == describe(value)


@pytest.mark.parametrize("value", NEEDS_A_PICKLE, ids=range(len(NEEDS_A_PICKLE)))
def test_all_else_is_a_pickle_which_can_be_forbidden(mirror, value):
    mirror.assert_arrives_exactly(value)
    with pytest.raises(baton.RefusedError, match="pickle"):
        without_pickle(value)


def test_where_pickles_are_forbidden_no_module_is_imported():
    assert without_pickle(baton.Variant("#class:this:Missing", 1)) == 1
    assert without_pickle(baton.Variant("#class:subprocess:Popen", "true")) == "true"
    with pytest.raises(baton.RefusedError, match="import that first"):
        without_pickle(baton.Variant("#array:::dlpack:this", np.ones(1)))
    assert "this" not in sys.modules


def test_a_class_that_says_how_it_is_pickled_is_obeyed(mirror):
    assert mirror.echo(Censored("word")) == Censored("?")


def test_arrays_and_refs_in_a_pickle_travel_as_handles(mirror):
    sender, receiver = baton.channel(1)
    shared, moved, before = baton.share(baton.empty(3)), baton.empty(1 << 17), copied()
    mirror.keep([shared, Box([shared, baton.move(moved), sender])])
    assert (copied(), moved.flags.writeable) == (before, False)
    mirror.execute("x[1].content[0][:] = 4; x[1].content[2].send(x[0] is x[1].content[0])")
    assert (shared.tolist(), receiver.recv(PATIENCE)) == ([4] * 3, True)


def test_cycles_and_what_is_past_a_messages_limits_still_arrive(mirror):
    cycle = [np.ones(1)]
    cycle.append(cycle)
    there = mirror.echo(cycle)
    assert there[1] is there
    deep = np.ones(1)
    for _ in range(40):
        deep = (deep,)
    mirror.assert_arrives_exactly(deep)
    mirror.keep(bytes(65 << 20))
    assert mirror.evaluate("len(x)") == 65 << 20
    mirror.keep([None] * 2_500_000)
    assert mirror.evaluate("len(x)") == 2_500_000


def test_for_multiprocessing_one_container_stays_one():
    for inner in ([1], {}, Step(1)):
        first, second = _core.round_trip([inner, inner], share_torch=True)
        assert first is second


def test_one_object_in_the_arguments_and_the_keywords_stays_one(mirror):
    for one in ([1], {}, ([],), Step([]), bytearray(1)):
        assert mirror.ref.are_one.ask(one, second=one).get(PATIENCE)
    assert not mirror.ref.are_one.ask([1], second=[1]).get(PATIENCE)


def test_repeats_need_no_pickle_and_a_graph_of_them_does_not_blow_up(mirror):
    rows = without_pickle([[0] * 3] * 2)
    assert (rows, rows[0] is rows[1]) == ([[0] * 3] * 2, True)
    many = [[number] for number in range(100)]
    arrived = without_pickle(many + many)
    assert [id(row) for row in arrived[:100]] == [id(row) for row in arrived[100:]]
    for pair in (lambda x: [x, x], lambda x: (x, x), lambda x: Pair(x, x)):
        for depth in (8, 15, 23, 45, 100):
            graph = [1]
            for _ in range(depth):
                graph = pair(graph)
            graph = mirror.echo(graph)
            for _ in range(depth):
                assert id(graph[0]) == id(graph[1])
                graph = graph[0]
            assert graph == [1]


def test_cpp_reads_repeats_and_one_that_it_changes_is_a_repeat_no_more(peer):
    editor = baton.spawn_command([peer], actor="Editor")
    grid = baton.Record("Grid", rows=[[1, 2]] * 2, maps=[{"n": 10}] * 2, edited=[[0, 5]] * 3)
    edited = editor["Grid"].ask(grid).get(PATIENCE)
    assert (edited, edited[0] is edited[2]) == ([[0, 5], [26, 5], [0, 5]], True)


class Remembering:
    """A descriptor that keeps its values outside the objects, where pickle does not look."""

    def __init__(self):
        self.values = weakref.WeakKeyDictionary()

    def __get__(self, instance, _owner):
        return 0 if instance is None else self.values.get(instance, 0)

    def __set__(self, instance, value):
        self.values[instance] = value


@dataclasses.dataclass(eq=False)
class Outsourced:
    size: int = Remembering()


def test_a_field_that_a_descriptor_keeps_elsewhere_arrives():
    assert without_pickle(Outsourced(4)).size == 4


class Coded(np.ndarray):
    pass


def test_a_reducer_is_obeyed_whenever_it_was_registered(monkeypatch):
    assert _core.round_trip(Step(1)) == Step(1)
    for cls in (Step, Coded):
        monkeypatch.setitem(copyreg.dispatch_table, cls, lambda _: (str, ("reduced",)))
    assert _core.round_trip(Step(1)) == _core.round_trip(np.ones(1).view(Coded)) == "reduced"


@dataclasses.dataclass
class Weighted:
    low: list
    high: list
    weight: int = dataclasses.field(default=1, init=False)


class Adder(baton.Actor):
    @baton.batched(max_size=2, max_delay=None)
    def add(self, given):
        return (given.low[0] + given.high[0]) * given.weight


def test_a_batch_and_a_replay_take_records_however_they_are_aliased():
    same, heavy = [1], Weighted([2], [3])
    heavy.weight = 10
    records = [Weighted(same, same), heavy]
    adder = baton.spawn(Adder, options=baton.SpawnOptions(own_process=False))
    replies = [adder.add.ask(record) for record in records]
    assert [reply.get(PATIENCE) for reply in replies] == [2, 50]
    replay = baton.replay(2, sampling="fifo")
    for record in records:
        replay.insert(record)
    sampled = replay.sample(2).records
    columns = [sampled.low[0], sampled.high[0], sampled.weight]
    assert [column.tolist() for column in columns] == [[1, 2], [1, 3], [1, 10]]


def test_what_cannot_be_sent_raises_in_the_sender(mirror):
    with pytest.raises(TypeError, match="lock"):
        mirror.ref.keep.tell([np.ones(3), threading.Lock()])
    with pytest.raises(TypeError, match="only a send"):
        pickle.dumps(baton.move(np.ones(1)))
    assert mirror.evaluate("x") is None


def test_a_record_is_matched_to_its_class_by_wire_name_and_field():
    @baton.message("Reading")
    @dataclasses.dataclass
    class Sample:
        value: float
        note: str | None
        unit: str = "m"

    assert without_pickle(baton.Record("Reading", extra=1, value=2.0)) == Sample(2.0, None, "m")
    assert without_pickle(Sample(1.0, "x", "s")) == Sample(1.0, "x", "s")
    with pytest.raises(baton.TypeMismatchError, match=r"Reading\.value"):
        without_pickle(baton.Record("Reading"))
    with pytest.raises(TypeError, match="above @dataclass"):
        baton.message(Box)


def test_a_record_of_a_class_that_the_receiver_lacks_arrives_with_its_fields():
    sent = baton.Variant("#class:no_such_module:Event", baton.Record("Event", at=1))
    assert _core.round_trip(sent) == baton.Record("Event", at=1)
    older = baton.Variant(f"#class:{__name__}:Pair", baton.Record("Pair", first=1, gone=0))
    assert _core.round_trip(older) == Pair(1, 2)


def test_a_pickle_can_travel_apart_from_its_arrays():
    array = np.ones(1000)
    data, carried = pickling.take_apart(Box([array, array]), share_torch=True)
    assert len(data) < 500
    first, second = pickling.put_together(data, _core.round_trip(carried)).content
    assert (first is second, first.sum()) == (True, 1000)


def test_no_array_library_is_imported_before_it_is_needed():
    program = """if True:
        import sys, baton
        baton._core.round_trip([{1}, baton.Record("R"), type("Tensor", (), {}).__name__])
        assert "numpy" not in sys.modules
        baton._core.round_trip([baton.freeze(baton.empty(1, ">i2")), {1}])
        assert "torch" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", program], check=True, timeout=PATIENCE)
