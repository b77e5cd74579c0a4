"""The arrays of libraries that Baton knows only by DLPack."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import numpy as np
import pytest
from mirror import LARGE, copied, mirror, nothing_leaks

import baton
from baton import _core


class Foreign:
    """An array of a library that this module stands for."""

    def __init__(self, elements, exporter=None):
        self.elements, self.exporter = elements, exporter

    def __dlpack__(self, **options):
        return self.elements.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.elements.__dlpack_device__()


class Derived(Foreign):
    pass


def from_dlpack(source):
    return Foreign(np.from_dlpack(source), source)


def test_an_array_arrives_in_its_own_library_with_no_pickle(mirror):
    sent = Foreign(np.arange(6, dtype="i2").reshape(2, 3).T[::-1])
    for arrived in (mirror.echo(sent), _core.round_trip(sent, unpickle=False)):
        assert (type(arrived), arrived.elements.strides) == (Foreign, sent.elements.strides)
        assert np.array_equal(arrived.elements, sent.elements)
        assert not np.shares_memory(arrived.elements, sent.elements)


def test_what_dlpack_would_change_is_pickled(mirror):
    assert type(mirror.echo(Derived(np.ones(2)))) is Derived
    assert mirror.echo(Foreign(np.zeros(2, "M8[s]"))).elements.dtype == "M8[s]"


def test_an_export_says_that_it_is_frozen_and_refuses_what_it_cannot_do():
    frozen = baton.freeze(Foreign(np.ones(2)))
    assert not frozen.elements.flags.writeable
    assert "versioned" not in repr(frozen.exporter.__dlpack__())
    for options in ({"stream": 1}, {"dl_device": (2, 0)}, {"copy": True}):
        with pytest.raises(BufferError):
            frozen.exporter.__dlpack__(**options)


@pytest.fixture
def paddle():
    return pytest.importorskip("paddle", reason="PaddlePaddle is not installed")


def test_paddle_tensors_arrive_as_paddle_tensors(mirror, paddle):
    names = [
        "bool",
        "int8",
        "uint8",
        "int16",
        "int32",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex64",
    ]
    matrix = paddle.arange(6.0).reshape([2, 3])
    views = [matrix.T, matrix[:, 1], matrix[0, 1], matrix[:0]]
    for sent in [*(matrix.astype(name) for name in names), *views]:
        arrived = mirror.echo(sent)
        assert (type(arrived), arrived.dtype, arrived.shape) == (type(sent), sent.dtype, sent.shape)
        assert arrived.numpy().tobytes() == sent.numpy().tobytes()
    matrix.stop_gradient = False
    arrived = mirror.echo(matrix)
    assert (arrived.stop_gradient, arrived.tolist()) == (False, matrix.tolist())


def test_paddle_and_batons_memory_are_exchanged_both_ways_without_a_copy(mirror, paddle):
    shared, frozen = baton.share(paddle.zeros([3])), baton.freeze(paddle.ones([LARGE]))
    array, before = baton.share(baton.empty(2, "f4")), copied()
    array[:] = 0
    mirror.keep([shared, paddle.from_dlpack(array), frozen])
    mirror.execute("x[0].fill_(4); x[1].fill_(5)")
    assert (np.from_dlpack(shared).tolist(), array.tolist()) == ([4, 4, 4], [5, 5])
    assert (mirror.evaluate("x[2].tolist()"), copied()) == ([1] * LARGE, before)
