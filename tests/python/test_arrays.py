"""NumPy's arrays, and what snapshots, `move`, `freeze` and `share` do with their memory."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import resource
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from mirror import LARGE, SEEDED, copied, describe, mirror, nothing_leaks
from support import PATIENCE, scaled

import baton
from baton import _core

PLAIN_DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
OTHER_DTYPES = [
    *(">i4", ">c16", "g", "G", "q", "M8[ns]", "m8[D]", "S3", "U2", "V5"),
    [("id", "u1"), ("at", ">f8", (2,))],
    np.dtype([("id", "u1"), ("at", "f8")], align=True),
    np.dtype("f4", metadata={"unit": "m"}),
    np.dtype(("i4", [("low", "i2"), ("high", "i2")])),
]


def noise(shape, dtype):
    """Every bit pattern, signalling NaNs among them."""
    array = np.zeros(shape, dtype)
    raw = array.reshape(-1).view(np.uint8)
    raw[:] = np.random.default_rng(7).integers(0, 2 if array.dtype == bool else 256, raw.size)
    return array


def address(array):
    return array.__array_interface__["data"][0]


class Tagged(np.ndarray):
    pass


class Counted(np.ndarray):
    def __reduce__(self):
        return np.full, (self.shape, 9)


@st.composite
def views_of(draw, base):
    view = base[(*draw(st.tuples(*(st.slices(extent) for extent in base.shape))), ...)]
    view = view.transpose(draw(st.permutations(range(view.ndim))))
    if draw(st.integers(0, 4)) == 4:
        view = np.broadcast_to(view, (2, *view.shape))
        view.flags.writeable = True
    if draw(st.integers(0, 4)) == 4:
        view.flags.writeable = False
    return view


BASES = st.builds(
    noise,
    hnp.array_shapes(min_dims=0, max_dims=6, min_side=0, max_side=3) | hnp.array_shapes(max_side=6),
    st.sampled_from(PLAIN_DTYPES) | st.sampled_from(["i2", *OTHER_DTYPES[:10]]),
)
ARRAYS = BASES.flatmap(views_of)
ATOMS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
NESTS = st.recursive(
    ATOMS | ARRAYS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=3) | st.integers() | st.tuples(st.none()), inner)
    ),
    max_leaves=6,
)


@SEEDED
@given(array=ARRAYS)
def test_any_array_arrives_exactly(mirror, array):
    mirror.assert_arrives_exactly(array)


@SEEDED
@given(nest=NESTS)
def test_any_nesting_arrives_exactly(mirror, nest):
    mirror.assert_arrives_exactly(nest)


@SEEDED
@given(data=st.data(), shape=st.sampled_from([(4, 5), (3, 2, 4), (120, 90)]))
def test_a_write_through_one_view_shows_in_the_others_as_it_would_here(mirror, data, shape):
    base = np.arange(np.prod(shape)).reshape(shape)
    views = data.draw(st.lists(views_of(base), min_size=2, max_size=4))
    mirror.keep(views)
    mirror.execute("x[0].flags.writeable and x[0].fill(-1)")
    if views[0].flags.writeable:
        views[0].fill(-1)
    for there, here in zip(mirror.evaluate("[view.copy() for view in x]"), views, strict=True):
        assert np.array_equal(there, here)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 3)])
def test_every_dtype_arrives_bit_for_bit(mirror, shape):
    for dtype in PLAIN_DTYPES + OTHER_DTYPES:
        mirror.assert_arrives_exactly(noise(shape, dtype))


def test_mixed_types_on_one_slab_stay_on_one(mirror):
    slab = noise(64, "u1")
    views = [slab[1:4], slab[2:8].view("i2"), slab[16:32].view("c16"), slab[3:11].view("f4")]
    mirror.assert_arrives_exactly(views)
    there = mirror.echo(views)
    assert [address(view) - address(there[0]) for view in there] == [0, 1, 15, 2]


def test_small_types_leave_larger_ones_aligned(mirror):
    slab = noise(1 << 20, "u1")
    views = [slab[3:40], slab[8:24].view("f8")]
    mirror.assert_arrives_exactly(views)
    assert mirror.echo(views)[1].flags.aligned


def test_objects_and_subclasses_arrive_as_what_they_were(mirror):
    objects = np.array([None, "text", np.arange(3)], dtype=object)
    locked = objects.copy()
    locked.flags.writeable = False
    tagged = np.arange(6, dtype=">i2")[::-2].view(Tagged)
    tagged.unit = "m"
    masked = np.ma.array([1.5, 2.5, 3.5], mask=[0, 1, 0], fill_value=-1, hard_mask=True)
    records = np.rec.array([(1, 2.0)], dtype=[("a", "i1"), ("b", "f4")])
    for value in (objects, locked, tagged, masked, np.ma.array([1]), records, np.zeros(2, [])):
        mirror.assert_arrives_exactly(value)
    assert mirror.echo(np.ma.masked) is np.ma.masked
    assert mirror.echo(np.zeros(2).view(Counted)).tolist() == [9, 9]


def test_an_array_that_numpy_exports_as_read_only_arrives_so(mirror):
    stretched, _ = np.broadcast_arrays(np.ones(3), np.ones((2, 3)))
    assert memoryview(stretched).readonly and not mirror.echo(stretched).flags.writeable


def test_a_mapped_file_arrives_without_its_file(mirror, tmp_path):
    mapped = np.memmap(tmp_path / "data", "i4", "w+", shape=3)
    mapped[:] = 5
    there = mirror.echo(mapped)
    assert (type(there), there.tolist(), there.filename) == (np.memmap, [5, 5, 5], None)


def test_strides_without_gaps_are_kept_and_gaps_are_not_copied(mirror):
    matrix = noise((400, 300), "f4")
    for view in (matrix.T, matrix[::-1, ::-1], np.broadcast_to(matrix[0], (10**6, 300))):
        mirror.keep(view)
        assert mirror.evaluate("x.strides") == view.strides
    for views in ([matrix[:, 7]], [matrix[0], matrix[399]], [matrix[:, 0], matrix[:, 1]]):
        before = copied()
        mirror.keep(views)
        assert copied() - before < sum(view.nbytes for view in views) + 64
        assert mirror.evaluate("len({view.base.base.address for view in x})") == 1
        mirror.assert_arrives_exactly(views)


def test_views_keep_their_offsets_and_one_array_stays_one_object(mirror):
    matrix = np.arange(25.0).reshape(5, 5)
    whole, row, column, again = mirror.echo((matrix, matrix[2], matrix[:, 1], matrix))
    assert again is whole
    assert (address(row) - address(whole), row.strides) == (80, (8,))
    assert (address(column) - address(whole), column.strides) == (8, (40,))


def test_a_snapshot_costs_one_copy_and_is_the_receivers_own(mirror):
    for array in (np.ones(1 << 17), np.ones(1 << 20), baton.empty(1 << 17)):
        array[:] = 1
        before = copied(), mirror.evaluate("baton.stats()['bytes_copied']")
        kept = mirror.ref.keep.ask(array)
        array[:] = 2
        kept.get(PATIENCE)
        assert mirror.evaluate("float(x.max())") == 1
        mirror.execute("x[:] = 3")
        assert array.max() == 2
        assert copied() - before[0] == array.nbytes
        assert mirror.evaluate("baton.stats()['bytes_copied']") == before[1]


def test_each_of_many_receivers_writes_to_its_own_copy():
    sender, first = baton.broadcast(2)
    second = sender.subscribe().get(PATIENCE)
    matrix = np.zeros((2, 2))
    sender.send([matrix, matrix[1]])
    mine, yours = first.recv(PATIENCE), second.recv(PATIENCE)
    mine[0][:] = 1
    assert (mine[1].tolist(), yours[0].max()) == ([1, 1], 0)


@pytest.mark.parametrize("dtype", ["f4", "M8[s]", [("a", ">i2"), ("b", "f8")]])
@pytest.mark.parametrize("rows", [3, LARGE // 4])
def test_a_move_copies_nothing_and_leaves_the_array_unwritable(mirror, dtype, rows):
    array = baton.empty((rows, 4), dtype)
    array[...] = noise((rows, 4), dtype)
    expected, before = describe(array), copied()
    mirror.keep({"array": baton.move(array)})
    assert copied() == before
    assert mirror.evaluate("mirror.describe(x['array'])") == expected
    with pytest.raises(ValueError, match="read-only"):
        array[...] = array
    with pytest.raises(ValueError, match="WRITEABLE"):
        array.flags.writeable = True
    for use in (mirror.keep, baton.move, baton.freeze, baton.share):
        with pytest.raises(baton.InvalidArgumentError, match="given away"):
            use(array)


def test_an_array_that_is_moved_back_can_be_moved_again(mirror):
    array = baton.empty(LARGE)
    array[:] = 0
    before = copied(), mirror.evaluate("baton.stats()['bytes_copied']")
    for _ in range(3):
        mirror.keep(baton.move(array))
        mirror.execute("x += 1")
        array = mirror.evaluate("baton.move(x)")
    assert set(array) == {3}
    assert (copied(), mirror.evaluate("baton.stats()['bytes_copied']")) == before


def test_moving_other_memory_copies_once(mirror):
    array, before = np.ones(8), copied()
    mirror.keep(baton.move(array))
    assert (copied() - before, array.flags.writeable) == (64, False)


def test_a_move_is_refused_while_another_view_lives(mirror):
    array = baton.empty(6)
    moved = baton.move(array)
    view = array[2:].reshape(2, 2)
    for attempt in (
        lambda: baton.move(array),
        lambda: baton.move(view),
        lambda: mirror.keep(moved),
    ):
        with pytest.raises(baton.InvalidArgumentError, match="another view"):
            attempt()
    view = None
    mirror.keep(moved)
    with pytest.raises(baton.InvalidArgumentError, match="given away"):
        mirror.keep(moved)

    siblings = mirror.echo([(base := np.ones(4))[:3], base[1:]])
    with pytest.raises(baton.InvalidArgumentError, match="another view"):
        baton.move(siblings[0])
    baton.move((siblings.pop(), siblings.clear())[0])


def test_a_send_that_fails_leaves_the_array_with_its_sender():
    sender, receiver = baton.channel(1)
    sender.send(None)
    array = baton.empty(3)
    with pytest.raises(baton.FullError):
        sender.try_send(baton.move(array))
    with pytest.raises(TypeError, match="generator"):
        sender.try_send([baton.move(array), (n for n in ())])
    array[:] = 7
    receiver.recv(PATIENCE)
    before = copied()
    sender.send(baton.move(array))
    arrived = receiver.recv(PATIENCE)
    arrived += 1
    assert (arrived.tolist(), copied()) == ([8] * 3, before)


def test_a_frozen_array_fans_out_and_is_forwarded_without_a_copy(mirror):
    source, before = np.arange(float(LARGE)), copied()
    frozen = baton.freeze(source)
    source[:] = 0
    back = mirror.echo([frozen, frozen[::-2]])
    assert copied() - before == frozen.nbytes
    assert mirror.evaluate("baton.stats()['live_bytes']") == 0
    assert np.shares_memory(*back) and back[1][-3:].tolist() == [5, 3, 1]
    for array in (frozen, *back):
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


def test_freezing_copies_only_what_could_still_be_written():
    alone, viewed = baton.empty(LARGE), baton.empty(LARGE)
    alone[:] = 3
    view, before = viewed[:], copied()
    assert baton.freeze(alone) is alone
    assert (alone.flags.writeable, set(alone), set(baton.freeze(alone))) == (False, {3}, {3})
    assert copied() == before
    for writable in (viewed, baton.share(baton.empty(4))):
        assert not np.shares_memory(baton.freeze(writable), writable)
    assert view.flags.writeable
    assert not np.shares_memory(baton.share(alone), alone)


@pytest.mark.parametrize("dtype", ["f4", ">i8"])
def test_the_sender_sees_writes_to_a_shared_array_through_every_view(mirror, dtype):
    matrix = baton.share(np.zeros((5, 5), dtype))
    column, before = matrix[:, 1], copied()
    mirror.keep([matrix, column])
    mirror.execute("x[0][:] = 4")
    assert (matrix.min(), column.min(), copied()) == (4, 4, before)
    column[:] = 5
    assert mirror.evaluate("x[1].tolist()") == [5] * 5
    with pytest.raises(baton.InvalidArgumentError, match="shared"):
        baton.move(matrix)


def test_share_and_freeze_reach_into_containers(mirror):
    own = baton.empty(2)
    shared = baton.share({"own": own, "masked": np.ma.array([0, 0], mask=[0, 1])})
    mirror.keep(shared)
    mirror.execute("x['own'][:] = 1; x['masked'][0] = 2")
    assert (own.tolist(), shared["masked"].tolist()) == ([1, 1], [2, None])
    assert not baton.freeze({"a": [np.ones(2)]})["a"][0].flags.writeable


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: baton.empty((2, -1)), ValueError, "negative"),
        (lambda: baton.empty((1 << 62, 4)), ValueError, "too large"),
        (lambda: baton.empty(1 << 50, "u1"), baton.ExhaustedError, "pool"),
        (lambda: baton.empty(2, object), TypeError, "shared memory"),
        (lambda: baton.empty(2, device="cuda:0"), ValueError, "PyTorch dtype"),
        (lambda: baton.empty(2.5), TypeError, "float"),
        (lambda: baton.share(np.empty(2, object)), TypeError, "shared memory"),
        (lambda: baton.share([1, 2]), TypeError, "expected an array"),
        (lambda: baton.freeze(None), TypeError, "expected an array"),
        (lambda: baton.move([np.ones(1)]), TypeError, "each array"),
    ],
)
def test_misuse_says_what_is_wrong(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_empty_takes_what_numpy_takes():
    shapes = [(), 0, [2, 3], np.int8(2), (2,), np.array([1, 2]), np.array(3), range(1, 3)]
    dtypes = ["f4", "i1", "U", "(3,)i2", [], None, np.float32, ">i8"]
    for shape, dtype in zip(shapes, dtypes, strict=True):
        ours, theirs = baton.empty(shape, dtype), np.empty(shape, dtype)
        assert (ours.shape, ours.dtype, ours.flags.writeable) == (theirs.shape, theirs.dtype, True)


def test_a_snapshot_waits_for_room_no_longer_than_its_timeout():
    most = baton.empty(baton.stats()["pool_bytes"] * 3 // 4, "u1")
    with pytest.raises(baton.TimedOutError, match="room"):
        baton.freeze(most[: most.size // 2], timeout=0.01)


def test_a_pool_whose_room_is_scattered_says_so():
    eighth = baton.stats()["pool_bytes"] // 8
    held = [baton.empty(eighth, "u1") for _ in range(6)]
    del held[::2]
    with pytest.raises(baton.TimedOutError, match="in one piece"):
        baton.empty(4 * eighth, "u1", timeout=0.01)


def test_a_dtype_that_numpy_lacks_is_a_record_of_its_bits():
    bits = np.array([(0x3F80,)], [("bfloat16", "u2")])
    assert describe(_core.round_trip(bits, unpickle=False)) == describe(bits)


def test_many_small_arrays_take_no_descriptors_and_few_mappings(mirror):
    def mappings():
        return len(Path("/proc/self/maps").read_text().splitlines())

    count, before = scaled(20_000, 200_000), mappings()
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
    try:
        batches = (f"[np.full(5, {n} + i) for i in range(1000)]" for n in range(0, count, 1000))
        arrays = [array for batch in batches for array in mirror.evaluate(batch)]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert np.array_equal(np.stack(arrays)[:, 4], np.arange(count))
    assert mappings() - before < 1000


def test_a_steady_stream_of_moved_arrays_maps_nothing_and_asks_the_kernel_nothing():
    def reads_and_faults():
        lines = Path("/proc/thread-self/io").read_text().splitlines()
        reads = int(dict(line.split(": ") for line in lines)["syscr"])
        return np.array([reads, resource.getrusage(resource.RUSAGE_THREAD).ru_minflt])

    def stream(count):
        for _ in range(count):
            array = baton.empty(LARGE)
            array[:] = 1
            sender.send(baton.move(array))
            assert receiver.recv(PATIENCE)[-1] == 1

    sender, receiver = baton.channel(1)
    stream(10)
    before, copies = reads_and_faults(), copied()
    stream(1000)
    # A sanitizer takes a fresh page now and then. A new mapping would take 128 each time.
    assert (reads_and_faults() - before < [100, 10_000]).all() and copied() == copies
