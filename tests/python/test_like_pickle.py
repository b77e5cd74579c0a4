"""Whatever is sent arrives as pickle would deliver it: types, values, attributes and aliasing."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import pickle

import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
import zoo
from hypothesis import given, settings
from hypothesis import strategies as st
from mirror import SEEDED, mirror, nothing_leaks
from support import PATIENCE, scaled
from zoo import graph_of

import baton
import baton.multiprocessing as mp
from baton import _core

MANY = settings(SEEDED, max_examples=scaled(300, 20_000))


def with_bits(dtype):
    """Scalars with any bits, and so with every NaN."""
    size = np.dtype(dtype).itemsize
    return st.binary(min_size=size, max_size=size).map(lambda raw: np.frombuffer(raw, dtype)[0])


def unaligned(array):
    raw = bytearray(1) + array.tobytes()
    return np.frombuffer(raw, array.dtype, array.size, 1).reshape(array.shape)


def arrays_of(dtypes):
    shapes = hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)
    views = [np.array, np.transpose, lambda a: np.atleast_1d(a)[::-2], unaligned]
    made = st.tuples(st.sampled_from(views), hnp.arrays(dtypes, shapes))
    return made.map(lambda pair: np.asarray(pair[0](pair[1])))


NUMERIC = st.sampled_from(["?", "i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8", "c8"])
KEYS_WITH_A_FORM = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    with_bits("f8").map(float),
    st.text(max_size=3),
    st.binary(max_size=3),
    st.sampled_from(zoo.MEMBERS_WITH_A_FORM),
    NUMERIC.filter(lambda name: name != "c8").flatmap(
        lambda name: hnp.from_dtype(np.dtype(name), **({"allow_nan": False} if "f" in name else {}))
    ),
)
LEAVES_WITH_A_FORM = KEYS_WITH_A_FORM | arrays_of(NUMERIC)
KEYS = st.one_of(
    KEYS_WITH_A_FORM,
    st.integers(),
    st.complex_numbers(allow_nan=False),
    st.text(st.characters(categories=["Cs", "L"]), max_size=2),
    st.frozensets(st.integers(), max_size=2),
    st.sampled_from(zoo.OTHER_CONSTANTS),
    st.sampled_from(["f2", "f4", "c8", "q", "M8[s]", "m8[D]"]).flatmap(with_bits),
    st.sampled_from([np.float16, np.float32]).map(
        lambda kind: (np.array(np.inf, kind).view(f"u{kind(0).itemsize}") + 1).view(kind)
    ),
    st.floats().map(lambda number: np.longdouble(number) / 3),
)
LEAVES = st.one_of(
    KEYS,
    LEAVES_WITH_A_FORM,
    st.binary(max_size=3).map(bytearray),
    st.sets(st.integers(), max_size=2),
    arrays_of(st.sampled_from([">i4", "M8[ms]", "U2", "S3", "g", "u1,f8"]).map(np.dtype)),
    hnp.arrays("f4", 3).map(lambda array: np.ma.masked_array(array, [0, 1, 0], fill_value=7)),
)


def object_array(content):
    array = np.empty(2, object)
    array[0] = content
    return array


@st.composite
def graphs(draw, leaves, keys, holders, has_cycles):
    """Objects that are made of earlier ones, any of which may be used again."""
    made = draw(st.lists(leaves, min_size=1, max_size=4))
    lists = []

    def parts(least=0):
        places = draw(st.lists(st.integers(1, len(made)), min_size=least, max_size=3))
        return [made[-place] for place in places]

    def key():
        wrap = draw(st.sampled_from([None, None, zoo.Frozen, zoo.Pair, lambda key: (key, ())]))
        return draw(keys) if wrap is None else wrap(draw(keys))

    for kind in draw(st.lists(st.sampled_from("ltdhh"), min_size=1, max_size=8)):
        if kind == "l":
            lists.append(parts())
            made.append(lists[-1])
        elif kind == "t":
            made.append(tuple(parts()))
        elif kind == "d":
            made.append({key(): part for part in parts()})
        else:
            made.append(draw(st.sampled_from(holders))(parts(1)[0]))
    value = [made[-1], *parts()]
    # Python never collects a cycle through an array of objects, which would look like a leak.
    is_collected = not any(isinstance(part, np.ndarray) and part.dtype.hasobject for part in made)
    if has_cycles and is_collected and lists and draw(st.integers(0, 5)) == 0:
        draw(st.sampled_from(lists)).append(value)
    return value  # Nothing else refers to its parts now, as is so for most messages.


HOLDERS = [*zoo.HOLDERS_WITH_A_FORM, *zoo.OTHER_HOLDERS, object_array]
WITH_A_FORM = graphs(LEAVES_WITH_A_FORM, KEYS_WITH_A_FORM, zoo.HOLDERS_WITH_A_FORM, False)
# One part without a form has the whole pickled, so most of these have few.
ANYTHING = st.one_of(
    graphs(LEAVES, KEYS, HOLDERS, True),
    graphs(LEAVES, KEYS, zoo.HOLDERS_WITH_A_FORM, False),
    graphs(LEAVES_WITH_A_FORM, KEYS_WITH_A_FORM, HOLDERS, True),
)


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def through_pipe(value):
    reader, writer = mp.Pipe(duplex=False)
    with reader, writer:
        writer.send(value)
        return reader.recv()


def through_queue(value):
    queue = mp.Queue()
    queue.put(value)
    return queue.get(timeout=PATIENCE)


def through_channel(value):
    sender, receiver = baton.channel(1)
    sender.send(value)
    return receiver.recv(PATIENCE)


def assert_arrives_as_pickled(mirror, value):
    before, once = graph_of(value), pickled(value)
    for carry in (through_channel, through_queue, through_pipe):
        assert graph_of(carry(value)) == graph_of(once)
    assert graph_of(_core.round_trip(value, fan_out=True)) == graph_of(once)
    assert graph_of(mirror.echo(value)) == graph_of(pickled(once))
    assert graph_of(value) == before


@MANY
@given(value=ANYTHING)
def test_any_object_arrives_as_pickle_would_deliver_it(mirror, value):
    assert_arrives_as_pickled(mirror, value)


@MANY
@given(value=WITH_A_FORM)
def test_data_and_records_do_so_without_a_pickle_however_they_are_aliased(value):
    assert graph_of(_core.round_trip(value, unpickle=False)) == graph_of(pickled(value))


@pytest.mark.parametrize("holder", HOLDERS, ids=range(len(HOLDERS)))
def test_each_kind_of_object_arrives_so(mirror, holder):
    held = holder([1])
    assert_arrives_as_pickled(mirror, [held, held, holder(2)])


def test_so_do_tensors(mirror):
    torch = pytest.importorskip("torch")
    views = [
        torch.clone,
        lambda tensor: tensor.flatten()[::2],
        lambda tensor: tensor.to(torch.bfloat16),
        lambda tensor: tensor.clone().requires_grad_(),
        torch.nn.Parameter,
        torch.Tensor.to_sparse,
    ]
    elements = hnp.arrays("f4", hnp.array_shapes(max_side=3), elements=st.floats(-9, 9, width=32))
    tensors = st.builds(lambda view, a: view(torch.tensor(a)), st.sampled_from(views), elements)
    holders = [
        *HOLDERS,
        *[lambda content: zoo.noted(torch.ones(2), content)] * 4,
        *[lambda content: zoo.noted(torch.nn.Parameter(torch.ones(2)), content)] * 4,
    ]

    @SEEDED
    @given(value=graphs(tensors | LEAVES_WITH_A_FORM, KEYS_WITH_A_FORM, holders, False))
    def check(value):
        assert_arrives_as_pickled(mirror, value)

    check()


def test_so_does_what_a_pool_takes_and_gives():
    values = [holder([1]) for holder in HOLDERS]
    with mp.Pool(1) as pool:
        arrived = pool.apply_async(list, ([values, values],)).get(PATIENCE)
    assert graph_of(arrived) == graph_of(pickled(pickled([values, values])))
