"""NumPy arrays that no tensor describes as they are: unaligned, or with no dimension to spare."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import numpy as np
import pytest
from mirror import describe, mirror, nothing_leaks
from support import PATIENCE

import baton
from baton import _core


def unaligned(tmp_path):
    raw = b"\0" + np.arange(6.0).tobytes()
    (tmp_path / "file").write_bytes(raw)
    return {
        "read-only": np.frombuffer(raw, "f8", offset=1),
        "transposed": np.frombuffer(bytearray(raw), "f8", offset=1).reshape(2, 3).T[::-1],
        "mapped": np.asarray(np.memmap(tmp_path / "file", "f8", "r", offset=1)),
    }


def test_an_unaligned_array_arrives_aligned_with_no_pickle(mirror, tmp_path):
    for array in unaligned(tmp_path).values():
        mirror.assert_arrives_exactly(array)
        first, second = _core.round_trip([array, array], unpickle=False)
        assert (describe(first), first.flags.aligned, first is second) == (
            describe(array),
            True,
            True,
        )
        frozen = baton.freeze(array)
        assert (frozen.tolist(), frozen.flags.aligned) == (array.tolist(), True)


def test_cpp_reads_an_unaligned_array(peer):
    scorer = baton.spawn_command([peer], 100, actor="Scorer")
    obs = np.frombuffer(b"\0" + np.ones(3, "f4").tobytes(), "f4", offset=1)
    assert scorer["Step"].ask(baton.Record("Step", obs=obs, reward=0.5)).get(PATIENCE) == 103.5


def test_unaligned_arrays_and_memmaps_are_published(tmp_path):
    state = unaligned(tmp_path)
    state["memmap"] = np.memmap(tmp_path / "file", "f8", "r", offset=1)
    state["aligned memmap"] = np.memmap(tmp_path / "file", "u1", "r")
    state["field"] = np.array([(0, 1), (0, 2)], "u1,f4")["f1"]
    state["shared"] = baton.share(np.zeros(9, "u1"))[1:].view("f8")
    state["frozen"] = baton.freeze(np.zeros(3, "u1,f4"))["f1"]
    state["overlapping"] = state["read-only"][1:]
    state["tied"] = state["field"]
    publisher, reader = baton.weights()
    publisher.publish(state)
    arrays = reader.latest().arrays()
    assert {k: v.tolist() for k, v in arrays.items()} == {k: v.tolist() for k, v in state.items()}
    assert np.shares_memory(arrays["tied"], arrays["field"])


def test_an_unaligned_view_stays_a_view_of_what_is_sent_with_it_or_shared(mirror):
    raw = np.zeros(9, "u1")
    whole, view = mirror.echo([raw, raw[1:].view("f8")])
    assert np.shares_memory(whole, view)
    shared = baton.share(raw)[1:].view("f8")
    mirror.keep(shared)
    mirror.execute("x[0] = 2")
    assert shared[0] == 2


@pytest.mark.parametrize("dtype", ["f4", ">i2", "M8[s]"])
def test_an_array_may_have_all_the_dimensions_that_numpy_allows(mirror, dtype):
    most = 32 if np.__version__.startswith("1.") else 64
    shape = (2, *[1] * (most - 2), 3)
    mirror.assert_arrives_exactly(np.arange(6).astype(dtype).reshape(shape))
    mirror.assert_arrives_exactly(np.empty((0,) * most, dtype))
    shared = baton.share(baton.empty(shape, dtype))
    mirror.keep(shared)
    mirror.execute("x[...] = np.array(7).astype(x.dtype)")
    assert shared.astype("i8").ravel().tolist() == [7] * 6
