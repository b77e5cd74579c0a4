"""Records with strings, bytes and arrays of varying length, and the bound in bytes."""

import asyncio
import contextlib
import json
import re
import threading

import numpy as np
import pytest
from support import PATIENCE, eventually, scaled

import baton

MIB = 1 << 20


def rows_of(padded):
    assert type(padded) is baton.Padded
    rows = list(zip(padded.values, padded.lengths, strict=True))
    assert not any(row[length:].any() for row, length in rows)
    assert padded.values.shape[1] == padded.lengths.max()
    return [row[:length].tolist() for row, length in rows]


def blob(key, most):
    random = np.random.default_rng(key)
    return random.bytes(int(random.integers(most)))


class Photographer(baton.Actor):
    def shoot(self, replay, count):
        for key in range(count):
            replay.insert({"jpeg": blob(key, 20_000), "name": f"é{key}"}, timeout=PATIENCE)
        return replay.sample(count, timeout=PATIENCE).records


def test_any_text_and_bytes_come_back_as_they_were():
    texts = ["", "go left", "naïve 😀", "a\0b\0", json.loads('"\\ud83d"'), "\udcff", "é" * 9000]
    texts += ["\udced\udca0\udcbd", "\ud83d\ude00", np.str_("red box")]
    blobs = [
        b"",
        b"\0\xff",
        bytearray(b"ab"),
        np.bytes_(b"c"),
        *(blob(key, 9000) for key in range(6)),
    ]
    replay = baton.replay(20, sampling="fifo")
    for text, data in zip(texts, blobs, strict=True):
        replay.insert({"text": text, "data": data})
    replay.insert_batch({"text": tuple(texts), "data": blobs})
    records = replay.sample(20).records
    assert records == {"text": texts * 2, "data": blobs * 2}
    assert {*map(type, records["text"])} == {str}
    assert {*map(type, records["data"])} == {bytes}

    replay.insert_batch({"text": np.array(["up", "ü"]), "data": np.array([b"", b"x"], object)})
    assert replay.sample(2).records == {"text": ["up", "ü"], "data": [b"", b"x"]}


def test_strings_cross_processes_both_ways():
    records = baton.spawn(Photographer).shoot.ask(baton.replay(9, sampling="fifo"), 9).get(PATIENCE)
    assert records["jpeg"] == [blob(key, 20_000) for key in range(9)]
    assert records["name"] == [f"é{key}" for key in range(9)]


def test_a_batch_may_have_more_bytes_than_a_message():
    frames = [bytes([index]) * (13 * MIB) for index in range(5)]
    replay = baton.replay(5, sampling="fifo")
    replay.insert_batch(frames)
    assert replay.sample(5).records == frames


def test_arrays_and_lists_that_vary_come_back_padded_with_their_lengths():
    points = np.arange(24, dtype=np.float32).reshape(3, 8).T
    replay = baton.replay(8, sampling="fifo", varying=["tokens", "obs"])
    given = [
        ([], np.array([])),
        ([7], points),
        (list(range(5000)), points[::3]),
        ((np.int8(1), True), [[1, 2, 3.5]]),
        (np.array([4, 5]), [points[1], points[0]]),
    ]
    for tokens, seen in given:
        replay.insert({"tokens": tokens, "obs": {"points": seen, "count": len(seen)}})
    records = replay.sample(5).records
    assert rows_of(records["tokens"]) == [list(tokens) for tokens, _ in given]
    assert rows_of(records["obs"]["points"]) == [np.array(seen).tolist() for _, seen in given]
    assert records["obs"]["count"].tolist() == [0, 8, 3, 1, 2]
    dtypes = [array.dtype.name for array in (*records["tokens"], *records["obs"]["points"])]
    assert dtypes == ["int64", "int64", "float32", "int64"]

    replay.insert({"tokens": [], "obs": {"points": [], "count": 0}})
    assert replay.sample(1).records["obs"]["points"].values.shape == (1, 0, 3)


def test_insert_batch_takes_a_sample_lists_of_rows_or_rows_of_one_length():
    replay = baton.replay(16, sampling="fifo", varying="tokens")
    rows = [[1, 2, 3], [], [4]]
    rest = {"prompt": ["a", "", "c"], "reward": [1, 0.5, 0]}
    replay.insert_batch({"tokens": [np.array(row, np.int32) for row in rows], **rest})
    sampled = replay.sample(3).records
    replay.insert_batch(sampled)
    replay.insert_batch({"tokens": rows, **rest})
    replay.insert_batch({"tokens": baton.Padded(np.ones((3, 2), np.int32), [2, 0, 1]), **rest})
    replay.insert_batch({"tokens": np.ones((3, 1), np.int32), **rest})
    records = replay.sample(12).records
    assert rows_of(records["tokens"]) == [*rows, *rows, [1, 1], [], [1], [1], [1], [1]]
    assert records["tokens"].values.dtype == np.int32
    assert records["prompt"] == rest["prompt"] * 4
    assert records["reward"].tolist() == rest["reward"] * 4


def test_a_record_that_cannot_be_kept_names_the_cause_and_inserts_nothing():
    replay = baton.replay(4, varying=["xy"])
    good = {"xy": np.ones((1, 2)), "obs": {"ids": np.ones(2)}, "path": [1, 2], "say": "a"}
    replay.insert(good)
    for change, words in [
        ({"obs": {"ids": np.ones(3)}}, 'varying=["obs.ids"]'),
        ({"path": [1, 2, 3]}, 'varying=["path"]'),
        ({"path": []}, 'varying=["path"]'),
        ({"xy": np.ones((1, 3))}, "record.xy is f64[1, 3], not f64[any, 2]"),
        ({"xy": np.ones((1, 2), np.int32)}, "record.xy is i32[1, 2]"),
        ({"xy": [[1, 2], [3]]}, "only its first dimension can vary"),
        ({"xy": [{"x": 1}]}, "record.xy holds what is no number"),
        ({"xy": 1.0}, "record.xy has one number"),
        ({"xy": "a"}, "record.xy is not an array"),
        ({"say": b"a"}, "record.say is not text"),
        ({"obs": {"ids": "a"}}, "record.obs.ids is text"),
    ]:
        with pytest.raises(baton.TypeMismatchError, match=re.escape(words)):
            replay.insert(good | change)
    batch = replay.sample(2).records
    for change, words in [
        ({"say": "ab"}, "a list with one for each record"),
        ({"say": ["a"]}, "record.say has 1 rows"),
        ({"say": ["a", b"b"]}, "record.say is not text"),
        *(
            (
                {"xy": batch["xy"]._replace(lengths=lengths)},
                "2 lengths, each an integer from 0 to 1",
            )
            for lengths in ([1, 2], [1, -1], [1], np.ones(2))
        ),
    ]:
        with pytest.raises(baton.TypeMismatchError, match=words):
            replay.insert_batch(batch | change)
    assert replay.stats().inserted == 1
    with pytest.raises(baton.InvalidArgumentError, match=r'"token".*record\.tokens'):
        baton.replay(1, varying=["token"]).insert({"tokens": np.ones(1)})


@pytest.mark.parametrize("sampling", ["uniform", "prioritized"])
def test_the_oldest_records_make_way_for_bytes_and_their_memory_is_reused(sampling):
    before = baton.stats()["live_bytes"]
    replay = baton.replay(1000, sampling=sampling, max_bytes=MIB, min_size=1000, seed=1)
    sizes = []
    for key in range(scaled(300, 30_000)):
        replay.insert({"key": key, "data": (data := blob(key, 60_000))})
        sizes.append(len(data) + 8)
        stats = replay.stats()
        assert stats.bytes == 8000 + sum(sizes[-stats.size :]) <= MIB
        assert stats.size == len(sizes) or stats.bytes + sizes[-stats.size - 1] > MIB
    assert eventually(lambda: baton.stats()["live_bytes"] - before < MIB * 1.02)

    with pytest.raises(baton.ExhaustedError, match=r"max_bytes of 1\.0 MiB"):
        replay.insert({"key": -1, "data": bytes(MIB)})
    assert replay.stats() == stats
    records, keys, _ = replay.sample(200, timeout=PATIENCE)
    assert records["key"].tolist() == keys.tolist()
    assert keys.min() >= stats.inserted - stats.size
    assert records["data"] == [blob(key, 60_000) for key in keys]


def test_max_bytes_bounds_fixed_fields_too():
    for more, size in (({}, 10), ({"mission": "go"}, 9)):
        replay = baton.replay(1 << 28, max_bytes=10_500, seed=1)
        for key in range(25):
            replay.insert({"obs": np.full(1000, key, np.uint8), **more})
        assert (replay.stats().size, replay.stats().bytes <= 10_500) == (size, True)
        records, keys, _ = replay.sample(100)
        assert records["obs"][:, 0].tolist() == keys.tolist()
        with pytest.raises(baton.ExhaustedError, match=f"room for {size} such records"):
            replay.insert_batch(replay.sample(11).records)
    with pytest.raises(baton.ExhaustedError, match="does not fit max_bytes"):
        baton.replay(4, max_bytes=7).insert(1.0)


def test_without_max_bytes_replays_lose_nothing_and_leave_room_in_the_pool():
    baton.configure(pool_bytes=16 * MIB)
    first, second, fifo = baton.replay(999), baton.replay(999), baton.replay(999, sampling="fifo")
    record = bytes(100_000)
    fifo.insert(record)
    with pytest.raises(baton.ExhaustedError, match="set max_bytes"):
        for _ in range(999):
            first.insert(record, timeout=PATIENCE)
            second.insert(record, timeout=PATIENCE)
    for replay in (first, second):
        assert replay.stats().size == replay.stats().inserted > 50
        assert replay.sample(20).records == [record] * 20
    with pytest.raises(baton.TimedOutError, match="room"):
        for _ in range(999):
            fifo.insert(record, timeout=0.01)


def test_fifo_writers_wait_for_bytes_unless_a_sampler_waits_for_them():
    replay = baton.replay(100, sampling="fifo", max_bytes=10_000)
    replay.insert(bytes(6000))
    with pytest.raises(baton.TimedOutError, match="room"):
        replay.insert(bytes(6000), timeout=0.01)
    replay.sample(1)
    assert replay.stats().bytes == 0

    def write():
        for first in range(0, 42, 2):
            replay.insert_batch([blob(first, 4900), blob(first + 1, 4900)], timeout=PATIENCE)

    writer = threading.Thread(target=write)
    writer.start()
    sampled = [data for _ in range(6) for data in replay.sample(7, timeout=PATIENCE).records]
    writer.join()
    assert sampled == [blob(key, 4900) for key in range(42)]


@pytest.mark.parametrize("taken", [2, 4])
def test_a_fifo_sample_that_is_cancelled_puts_its_rows_back(taken):
    given = {"data": [blob(key, 9000) for key in range(4)], "ids": [[1], [], [2, 3], [4]]}

    async def cancel_a_sample():
        while True:
            replay = baton.replay(4, sampling="fifo", varying=["ids"], max_bytes=100_000)
            replay.insert_batch(given)
            sampling = replay.sample_async(taken)
            with contextlib.suppress(StopIteration):  # The reply came before it had to wait.
                sampling.send(None)
                sampling.close()
                return replay

    records = asyncio.run(cancel_a_sample()).sample(4, timeout=PATIENCE).records
    assert {"data": records["data"], "ids": rows_of(records["ids"])} == given


def test_plain_integers_become_floats_when_a_float_comes_if_that_is_exact():
    replay = baton.replay(3, sampling="fifo", varying=["ids"])
    replay.insert_batch({"reward": [0, 7], "ids": [[], [1]]})
    integers = replay.sample(1).records
    with pytest.raises(baton.TypeMismatchError, match="one too many"):
        replay.insert({"reward": 0.5, "ids": [0.5], "more": 1})
    assert replay.insert({"reward": -3, "ids": [2, 3]}) == 2
    replay.insert({"reward": np.float32(0.5), "ids": [1, 0.25]})
    records = replay.sample(3).records
    assert (integers["reward"].dtype, records["reward"].dtype) == (np.int64, np.float64)
    assert records["reward"].tolist() == [7, -3, 0.5]
    assert rows_of(records["ids"]) == [[1], [2, 3], [1, 0.25]]
    replay.insert_batch({"reward": np.array([5]), "ids": np.array([[6]])})
    records = replay.sample(1).records
    assert (records["reward"].tolist(), rows_of(records["ids"])) == ([5], [[6]])

    for kept in ([np.int64(0)], [0, 2**53 + 1], [0, np.array(2**53 + 1)]):
        replay = baton.replay(4)
        for number in kept:
            replay.insert(number)
        with pytest.raises(baton.TypeMismatchError, match="does not fit i64"):
            replay.insert(0.5)


def test_priorities_may_be_a_column_and_another_shape_is_shown():
    replay = baton.replay(2, sampling="prioritized", priority_exponent=1)
    asyncio.run(replay.insert_batch_async(np.arange(2), priorities=np.ones((2, 1))))
    for dtype in (np.float32, np.float16):
        replay.update_priorities([0, 1], [1, 1])
        assert replay.update_priorities([0, 1], np.array([[1, 9], [3, 9]], dtype)[:, :1]) == 2
        batch = replay.sample(9)
        assert batch.probabilities.tolist() == [[0.25, 0.75][key] for key in batch.keys]
    for shape in ((1, 2), (2, 2), (2, 0)):
        with pytest.raises(baton.TypeMismatchError, match=re.escape(f"the shape {shape}")):
            replay.update_priorities([0, 1], np.ones(shape))


def test_torch_gives_and_takes_padded_rows_and_errors_that_require_grad():
    torch = pytest.importorskip("torch")
    replay = baton.replay(2, sampling="prioritized", varying=["tokens"])
    for tokens in ([5], [6, 7]):
        replay.insert({"tokens": torch.tensor(tokens), "prompt": "hi"})
    errors = torch.tensor([[0.0], [2.0]], requires_grad=True)
    assert replay.update_priorities(torch.arange(2), errors.abs()) == 2
    records = replay.sample(2, as_torch=True).records
    assert {*map(type, records["tokens"])} == {torch.Tensor}
    assert (rows_of(records["tokens"]), records["prompt"]) == ([[6, 7]] * 2, ["hi"] * 2)
    assert replay.insert_batch(records) == 2


@pytest.mark.parametrize("is_trajectory", [False, True])
def test_a_tensordict_of_varying_length_goes_back_in_as_it_was_sampled(is_trajectory):
    torch, tensordict = pytest.importorskip("torch"), pytest.importorskip("tensordict")
    first, second = (baton.replay(2, sampling="fifo", varying=["ids"]) for _ in range(2))
    for ids in ([5], [6, 7]):
        size = [len(ids)] if is_trajectory else []
        first.insert(tensordict.TensorDict({"ids": torch.tensor(ids)}, size))
    for replay in (first, second):
        replay.insert_batch(first.sample(2).records)
    records = second.sample(2).records
    padded = (records.values["ids"], records.lengths) if is_trajectory else records["ids"].values()
    assert rows_of(baton.Padded(*padded)) == [[5], [6, 7]]


def test_stacks_and_sequences_of_episodes_have_varying_fields_within_max_bytes():
    episodes = baton.Episodes(stack={"jpeg": 2}, next=["jpeg", "ids"], sequence_length=2, stride=2)
    replay = baton.replay(99, episodes=episodes, varying=["ids"], max_bytes=30_000, seed=1)
    writer = replay.writer()
    for first in range(0, 60, 4):
        for at in range(first, first + 3):
            writer.append({"at": at, "jpeg": blob(at, 5000), "ids": [at] * (at % 3)})
        writer.end({"jpeg": blob(first + 3, 5000), "ids": [-1]}, terminated=False)
    assert replay.stats().bytes <= 30_000
    records = replay.sample(30).records
    assert {*records["at"][:, 0] % 4} == {0, 2}
    for row, at in enumerate(records["at"][:, 0].tolist()):
        frames = [blob(max(at + step, at - at % 4), 5000) for step in (-1, 0, 1, 2)]
        is_whole = at % 4 == 0
        assert records["jpeg"][row] == [frames[:2], frames[1:3] if is_whole else [b"", b""]]
        assert records["next_jpeg"][row][0] == frames[1:3]
        values, lengths = records["next_ids"]
        after = [at + 1] * ((at + 1) % 3) if is_whole else [-1]
        assert values[row, 0, : lengths[row, 0]].tolist() == after


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_writer_keeps_the_text_and_sequences_of_each_environment(mode):
    gymnasium = pytest.importorskip("gymnasium")
    spaces = gymnasium.spaces

    class Errand(gymnasium.Env):
        action_space = spaces.Discrete(1)
        observation_space = spaces.Dict(
            mission=spaces.Text(9), seen=spaces.Sequence(spaces.Discrete(9), stack=True)
        )

        def __init__(self, length):
            self.length = length

        def look(self):
            return {"mission": f"go{self.at}", "seen": np.full(self.at, self.at)}

        def reset(self, **_):
            self.at = 1
            return self.look(), {}

        def step(self, _):
            self.at += 1
            return self.look(), 0.0, False, self.at == self.length, {}

    makers = [lambda: Errand(3), lambda: Errand(4)]
    envs = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    replay = baton.replay(99, episodes=baton.Episodes(next=["obs"]), varying=["obs.seen"], seed=1)
    writer, (obs, _) = replay.vector_writer(envs), envs.reset()
    for _ in range(8):
        next_obs, _, *rest = envs.step([0, 0])
        writer.append({"obs": obs}, next_obs, *rest)
        obs = next_obs
    records = replay.sample(99).records
    missions = zip(records["obs"]["mission"], records["next_obs"]["mission"], strict=True)
    assert {*missions} == {("go1", "go2"), ("go2", "go3"), ("go3", "go4")}
    counts = [int(mission[2]) for mission in records["next_obs"]["mission"]]
    assert rows_of(records["next_obs"]["seen"]) == [[count] * count for count in counts]


def test_a_loaded_replay_goes_on_as_the_saved_one_does(tmp_path):
    saved = baton.replay(999, varying=["ids"], max_bytes=100_000)

    def record(key):
        ids = [key] * (key % 3) if key >= 40 else []
        return {
            "data": blob(key, 9000),
            "ids": ids,
            "name": f"é{key}",
            "x": key * (key < 45 or 0.5),
        }

    for key in range(40):
        saved.insert(record(key))
    for end in (45, 50):  # The types of "ids" and of "x" change after a save.
        saved.save(tmp_path / "replay")
        loaded = baton.load_replay(tmp_path / "replay")
        for key in range(end - 5, end):
            assert saved.insert(record(key)) == loaded.insert(record(key))
        assert loaded.stats() == saved.stats()
        records, keys, _ = loaded.sample(200)
        records["ids"] = rows_of(records["ids"])
        for name, column in records.items():
            assert list(column) == [record(key)[name] for key in keys.tolist()]
