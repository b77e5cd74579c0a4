"""No write, by any library, reaches another holder of an array that was frozen or given away."""
# The fixtures are imported.
# ruff: noqa: F401, F811

import collections
import ctypes
import types
import typing
from pathlib import Path

import numpy as np
import pytest
from mirror import LARGE, copied, mirror, nothing_leaks
from support import PATIENCE, finish, start_program

import baton
import baton.multiprocessing as mp

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
SIZES = pytest.mark.parametrize("size", [8, LARGE])

# Statements that write to the last element of a read-only array `x`.
WRITES = [
    "np.add.at(x, -1, 1)",
    "torch.from_numpy(x)[-1] += 1",
    "torch.from_dlpack(x)[-1] += 1",
    "ctypes.c_double.from_address(x[-1:].ctypes.data).value += 1",
]
ALIASES = {
    "from_numpy": torch.from_numpy,
    "from_dlpack": torch.from_dlpack,
    "memoryview": memoryview,
    "frombuffer": lambda array: np.frombuffer(array.data),
    "ctypes": np.ctypeslib.as_ctypes,
    "as_strided": np.lib.stride_tricks.as_strided,
}


def ones(size):
    array = baton.empty(size)
    array[:] = 1
    return array


@pytest.mark.parametrize("size", [8, LARGE, 8 * LARGE])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_to_a_frozen_array_is_seen_only_by_its_writer_and_in_what_that_sends(
    mirror, write, size
):
    frozen = baton.freeze(np.ones(size))
    mirror.keep(frozen)
    mirror.execute("import torch, ctypes, warnings; warnings.simplefilter('ignore')")
    assert mirror.evaluate("x").sum() == size
    try:
        mirror.execute(write)
    except BufferError:
        assert "from_dlpack" in write
        pytest.skip("this PyTorch, as 2.6 does, refuses a read-only array by DLPack")
    sent_on = mirror.evaluate("x")
    assert (sent_on[-1], sent_on.sum(), sent_on.flags.writeable) == (2, size + 1, False)
    assert frozen.sum() == mirror.echo(frozen).sum() == size
    mirror.keep(None)
    mirror.keep(frozen)  # Which comes where the written one was.
    assert mirror.evaluate("x.sum()") == size


@SIZES
def test_many_holders_in_one_process_each_write_to_their_own(size):
    frozen, (sender, receiver) = baton.freeze(torch.zeros(size)), baton.channel(1)
    holders = []
    for number in range(10):
        sender.send(frozen)
        holders.append(receiver.recv(PATIENCE).add_(number))
    assert [held.unique().item() for held in (frozen, *holders)] == [0, *range(10)]


@SIZES
def test_a_frozen_array_or_tensor_stays_frozen_on_a_queue(size):
    queue, tensor = mp.Queue(), baton.freeze(torch.zeros(size))
    queue.put((tensor, baton.freeze(np.zeros(size))))
    arrived, array = queue.get(timeout=PATIENCE)
    arrived += 1
    assert (tensor.max(), array.flags.writeable) == (0, False)


@SIZES
def test_a_frozen_tensor_is_shared_once_the_program_asks_for_that(mirror, size):
    frozen = baton.freeze(torch.zeros(size))
    tensor = mirror.echo(frozen).share_memory_()
    mirror.keep(tensor)
    mirror.execute("x += 1")
    assert (tensor.is_shared(), tensor.min(), frozen.max()) == (True, 1, 0)


def test_only_the_part_that_was_written_to_is_copied_when_it_is_sent(mirror):
    rows = baton.freeze(torch.zeros(4, LARGE))
    rows[0] += 1
    before = copied()
    assert (mirror.echo(rows[2]).max(), copied()) == (0, before)
    assert (mirror.echo(rows[0]).min(), copied() - before) == (1, rows[0].nbytes)


def test_a_row_of_a_large_frozen_array_keeps_no_more_than_the_row(mirror):
    table = baton.freeze(np.arange(LARGE * 8.0).reshape(-1, 8))
    mirror.keep([table[9], table[11, ::-2]])
    assert mirror.evaluate("[row.tolist() for row in x]") == [[*range(72, 80)], [95, 93, 91, 89]]
    assert mirror.evaluate("baton.stats()['borrowed_blocks']") == 0


def test_a_process_that_locks_its_memory_sees_each_frozen_array_and_not_the_last(tmp_path):
    source = f"""
        import ctypes, numpy as np, baton
        address = baton.freeze(np.full({LARGE}, 1)).ctypes.data
        # What `mlockall` does to every mapping, but within the usual limit.
        assert ctypes.CDLL(None).mlock(ctypes.c_void_p(address), {8 * LARGE}) == 0
        again = baton.freeze(np.full({LARGE}, 2))
        print(again.ctypes.data == address, again.min())
    """
    assert finish(start_program(tmp_path, source)) == (0, "True 2\n", "")


def test_many_frozen_arrays_take_few_mappings(mirror):
    def mappings():
        return len(Path("/proc/self/maps").read_text().splitlines())

    before = mappings()
    arrays = mirror.evaluate("[baton.freeze(np.full(5000, n)) for n in range(1000)]")
    assert [array[-1] for array in arrays] == [*range(1000)]
    assert mappings() - before < 20


@SIZES
@pytest.mark.parametrize("how", [baton.move, baton.freeze])
@pytest.mark.parametrize("library", ALIASES)
@pytest.mark.parametrize("is_named", [True, False])
def test_an_array_that_another_library_can_reach_is_copied(mirror, how, library, size, is_named):
    arrays = [ones(size)]
    alias, before = ALIASES[library](arrays[0]), copied()
    mirror.keep(how(arrays[0] if is_named else arrays.pop()))
    assert copied() - before >= 8 * size
    alias[0] = 2.0
    mirror.execute("x.flags.writeable and x[1:].fill(3)")
    assert (mirror.evaluate("x[0]"), alias[0], alias[1]) == (1, 2, 1)


@pytest.mark.parametrize("how", [baton.move, baton.freeze])
@pytest.mark.parametrize(
    "reach",
    [
        lambda tensor: np.from_dlpack(tensor),
        lambda tensor: tensor.untyped_storage(),
    ],
)
def test_a_tensor_that_something_else_can_reach_is_not_given_away_in_place(mirror, how, reach):
    tensor = baton.empty(LARGE, torch.uint8).fill_(1)
    alias = reach(tensor)
    try:
        mirror.keep(how(tensor))
    except baton.InvalidArgumentError as error:
        assert how is baton.move and "another view" in str(error)
        mirror.keep(tensor)
    filler = baton.empty(LARGE, torch.uint8).fill_(9)
    torch.from_numpy(alias).fill_(2) if isinstance(alias, np.ndarray) else alias.fill_(2)
    assert (mirror.evaluate("x.unique().item()"), filler.unique().item()) == (1, 9)


def test_an_alias_is_not_taken_for_a_parameter_or_an_enclosed_variable(mirror):
    def send(array):
        mirror.keep(baton.move(array))

    def send_enclosed():
        mirror.keep(baton.move(enclosed))

    passed, enclosed, before = ones(LARGE), ones(LARGE), copied()
    aliases = memoryview(passed), memoryview(enclosed)
    send(passed)
    send_enclosed()
    assert copied() - before == sum(alias.nbytes for alias in aliases)


def test_an_alias_is_not_taken_for_a_second_sight_of_a_name(mirror):
    def send_from_generator(cell):
        array = ones(LARGE)
        alias, names = memoryview(array), locals()
        yield mirror.keep(baton.move(array)), alias, names, cell

    def send_enclosed(cell):
        mirror.keep(baton.move(enclosed))

    enclosed, before = ones(LARGE), copied()
    alias, cells = memoryview(enclosed), send_enclosed.__closure__
    next(send_from_generator(cells))
    send_enclosed(next(cell for cell in cells if cell.cell_contents is enclosed))
    assert copied() - before == 2 * alias.nbytes


def test_writes_to_a_frozen_array_in_huge_pages_are_found_and_nothing_else_is_copied(mirror):
    frozen = baton.freeze(ones(6 << 20))
    before = copied()
    assert frozen[::512].all()
    mirror.keep(frozen)
    assert copied() == before
    np.add.at(frozen, -(1 << 20), 1)
    assert mirror.evaluate("x[-(1 << 20)]") == 1
    mirror.keep(frozen)
    assert mirror.evaluate("x[-(1 << 20)]") == 2


class Buffers(typing.Generic[typing.AnyStr]):
    __slots__ = ("named",)


def test_an_array_that_is_only_named_is_moved_without_a_copy(mirror):
    def send(array):
        mirror.keep(baton.move(array))

    def send_enclosed():
        mirror.keep(baton.move(enclosed))

    owner, before = Buffers(), copied()
    owner.named = types.SimpleNamespace(slots=collections.deque([{"obs": ones(LARGE)}]))
    mirror.keep(baton.move(owner.named.slots[0]["obs"]))
    first = second = enclosed = ones(LARGE)
    send_enclosed()
    arguments = (ones(LARGE),)
    send(*arguments)
    assert (copied(), first.flags.writeable, second is first) == (before, False, True)


class Relay(baton.Actor):
    def __init__(self, onwards):
        self.onwards = onwards

    def by_tell(self, array):
        self.onwards.keep.tell(baton.move(array))

    async def by_coroutine(self, batch):
        await self.onwards.keep.ask_async(baton.move(batch["obs"]))

    def by_reply(self, array):
        return baton.move(array)

    def copied(self):
        return copied()


def test_an_actor_moves_its_arguments_on_without_a_copy(mirror):
    relay = baton.spawn(Relay, mirror.ref)
    relay.by_tell.ask(np.ones(LARGE)).get(PATIENCE)
    relay.by_coroutine.ask({"obs": np.ones(LARGE)}).get(PATIENCE)
    assert relay.by_reply.ask(np.ones(LARGE)).get(PATIENCE).sum() == LARGE
    assert relay.copied.ask().get(PATIENCE) == 0


def test_looking_for_names_keeps_no_variable_alive(mirror):
    other, array = ones(LARGE), ones(LARGE)
    mirror.keep(baton.move(array))
    mirror.keep(None)
    del other
    assert baton.stats()["live_bytes"] == 0


def test_a_small_array_that_was_moved_keeps_its_values_to_itself(mirror):
    array = ones(8)
    mirror.keep(baton.move(array))
    torch.from_numpy(array)[0] = 5
    mirror.execute("x[1:] = 2")
    assert (array.tolist(), mirror.evaluate("x[0]")) == ([5] + [1] * 7, 1)


def test_a_large_array_that_was_moved_gives_no_number_and_holds_no_memory(mirror):
    array = ones((2, LARGE))
    mirror.keep(baton.move(array))
    assert (array.shape, array.nbytes) == ((2, LARGE), 16 * LARGE)
    for use in (np.sum, torch.from_numpy, lambda x: x.astype(float), lambda x: x[0, 0] + 1):
        with pytest.raises(TypeError):
            use(array)
    mirror.keep(None)
    assert baton.stats()["live_bytes"] == 0


@SIZES
def test_an_array_that_has_arrived_can_be_shared_itself(mirror, size):
    array, tensor = mirror.echo((np.zeros(size), torch.zeros(size)))
    row = tensor[:2]
    assert baton.share(array) is array and baton.share(tensor) is tensor
    mirror.keep([array, tensor])
    mirror.execute("x[0] += 1; x[1] += 1")
    assert (array.min(), row.min()) == (1, 1)
    assert mirror.evaluate("x[1]").data_ptr() == tensor.data_ptr()
