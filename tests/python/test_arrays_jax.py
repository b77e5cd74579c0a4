"""JAX's arrays, and NumPy's with the dtypes that JAX brings."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import os
import pickle

import numpy as np
import pytest
from mirror import copied, describe, mirror, nothing_leaks
from support import PATIENCE

import baton
import baton.multiprocessing as mp
from baton import _core

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
jax = pytest.importorskip("jax")
ml_dtypes = pytest.importorskip("ml_dtypes")
jnp = jax.numpy

KNOWN_TO_CPP = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float4_e2m1fn"]
OTHERS = ["int4", "uint4", "float8_e3m4"]


def described(array):
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    elements = np.asarray(jax.random.key_data(array) if is_key else array)
    weak = not is_key and array.weak_type
    return type(array), array.dtype, array.shape, elements.tobytes(), weak, array.committed


def with_a_form():
    dtypes = ["bool", "int8", "uint32", "float16", "float32", "complex64", *KNOWN_TO_CPP]
    arrays = [jnp.arange(6).reshape(2, 3).astype(dtype) for dtype in dtypes]
    halves = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x"))
    sharded = jax.device_put(jnp.arange(4), halves)
    return [
        *arrays,
        jnp.zeros((0, 3)),
        jnp.asarray(0.5),
        jnp.full(3, 1),
        jax.random.PRNGKey(3),
        sharded,
    ]


def through_queue(value):
    queue = mp.Queue()
    queue.put(value)
    return queue.get(timeout=PATIENCE)


def test_arrays_arrive_as_from_a_pickle(mirror):
    keys = [jax.random.key(3), jax.random.split(jax.random.key(1, impl="rbg"))]
    for sent in [*with_a_form(), *keys, *(jnp.arange(4).astype(dtype) for dtype in OTHERS)]:
        expected = described(pickle.loads(pickle.dumps(sent)))
        for carry in (mirror.echo, through_queue, baton.freeze):
            for beside in (None, {"has no form"}):
                first, second, _ = carry([sent, sent, beside])
                assert (described(first), first is second) == (expected, True)


def test_those_with_a_dtype_of_batons_need_no_pickle():
    for sent in with_a_form():
        arrived = _core.round_trip(sent, unpickle=False)
        assert described(arrived) == described(pickle.loads(pickle.dumps(sent)))


def test_a_weak_type_gives_way_in_the_receiver(mirror):
    mirror.keep(jnp.asarray(0.5))
    product = "jax.jit(lambda x: jax.numpy.ones(2, 'bfloat16') * x)(x).dtype.name"
    assert mirror.evaluate(product) == "bfloat16"


def test_an_array_that_has_arrived_never_changes(mirror):
    board = baton.share(np.zeros(1 << 15, "f4"))
    mirror.keep(jnp.from_dlpack(board))
    board[:] = 1
    assert mirror.evaluate("float(x.sum())") == 0


def test_a_frozen_array_is_sent_with_no_copy(mirror):
    frozen, before = baton.freeze(jnp.ones(1 << 16, jnp.bfloat16)), copied()
    mirror.keep(frozen)
    assert (mirror.evaluate("float(x[-1])"), copied()) == (1, before)


@pytest.mark.parametrize("name", KNOWN_TO_CPP + OTHERS)
def test_numpy_keeps_the_dtypes_of_ml_dtypes(mirror, name):
    array = np.arange(6).astype(getattr(ml_dtypes, name)).reshape(2, 3)
    locked = array.copy()
    locked.setflags(write=False)
    for sent in (array, array.T, array[:0], locked):
        mirror.assert_arrives_exactly(sent)
        assert through_queue(sent).dtype == array.dtype
    whole, row, again, scalar = mirror.echo([array, array[1], array, array[0, 1]])
    assert (np.shares_memory(whole, row), whole is again) == (True, True)
    assert (type(scalar), scalar) == (array.dtype.type, 1)
    shared = baton.share(array)
    mirror.keep(shared)
    mirror.execute("x[0, 0] = 3")
    assert shared[0, 0] == 3


@pytest.mark.parametrize("name", KNOWN_TO_CPP)
def test_those_that_cpp_has_need_no_pickle_and_can_be_published(name):
    array = np.arange(4).astype(getattr(ml_dtypes, name))
    assert describe(_core.round_trip(array, unpickle=False)) == describe(array)
    publisher, reader = baton.weights()
    publisher.publish({"numpy": array, "jax": jnp.asarray(array)})
    for bits in reader.latest().arrays().values():
        assert (bits.dtype.names, bits.tobytes()) == ((name,), array.tobytes())
