"""`@baton.batched`. tests/batching has the rules that the two languages share."""

import asyncio
import contextlib
import enum
import logging
import os
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from support import PATIENCE, eventually

import baton

HERE = baton.SpawnOptions(own_process=False)


@baton.message("Pair")
@dataclass
class Pair:
    values: np.ndarray
    bonus: float


class Mood(enum.Enum):
    CALM = 3


class Model(baton.Actor):
    def __init__(self, other=None):
        self.other = other
        self.factor = 2
        self.batches = []

    @baton.batched(max_size=3, max_delay=None)
    def scale(self, values):
        self.batches.append(len(values))
        if values.shape[1:] != (2,):
            raise KeyError("a request is a pair")
        return {"scaled": values * self.factor, "factor": self.factor}

    @baton.batched(max_size=2, max_delay=None)
    def echo(self, *args, **kwargs):
        self.batches.append((args, kwargs))
        return args, kwargs

    @baton.batched(max_delay=0.01)
    def soon(self, values):
        return values

    @baton.batched
    def greedy(self, values):
        self.batches.append(len(values))

    @baton.batched(max_size=1)
    def misbehave(self, values, how):
        if how == "exit":
            sys.exit(3)
        if how == "crash":
            os._exit(4)
        return {"number": 7, "pickle": (values, {1}), "short": values[0]}[how]

    @baton.batched(max_size=2, max_delay=None)
    async def later(self, values):
        await asyncio.sleep(0)
        return self.other.negate.ask(values)

    @baton.handles(Pair)
    @baton.batched(max_size=2, max_delay=None)
    def score(self, pair):
        if (pair.bonus < 0).any():
            raise ValueError("a bonus is negative")
        return pair.values.sum(axis=1) + pair.bonus

    def negate(self, values):
        return -values

    def set_factor(self, factor):
        self.factor = factor

    def seen(self):
        return self.batches

    def hold(self, entered, gate):
        entered.send(None)
        gate.recv()

    def outlive(self, other):
        baton.context().monitor(other)
        self.mourner = baton.context().defer()

    def on_down(self, down):
        self.mourner.reply(self.promise.is_asker_gone())

    def remember(self):
        self.promise = baton.context().defer()
        self.batches.append(self.promise.is_asker_gone())


class Client(baton.Actor):
    def call(self, model):
        self.futures = model.scale.ask(np.full(2, 9)), model.remember.ask()
        return model.seen.ask()


class Answering(baton.Actor):
    def __init__(self, result):
        self.result = result

    @baton.batched(max_size=2, max_delay=None)
    def answer(self, numbers):
        return RESULTS[self.result](numbers)


def names(numbers):
    return [f"caller {number}" for number in numbers]


def shared_and_overlapping(numbers):
    return np.lib.stride_tricks.as_strided(baton.share(numbers), strides=(0,))


def torch_rows(numbers):
    return sys.modules["torch"].ones(len(numbers), 1 << 14)


RESULTS = {
    "list": names,
    "in a dict": lambda x: {"x": x, "deep": {"name": names(x)}, "version": 3},
    "in a tuple": lambda x: (names(x), x.tolist(), "both"),
    "in a dataclass": lambda x: Pair(x, names(x)),
    "of containers": lambda x: [{"tags": [name] * 3, "at": (1, 2)} for name in names(x)],
    "of ragged arrays": lambda x: [np.full(n, n) for n in x],
    "of batched arrays": lambda x: [x, x, names(x), []],
    "too long": lambda x: {"x": x, "name": names(x) * 2},
    "too short": lambda x: (x, names(x)[:1]),
    "tuple": lambda x: {"x": x, "name": tuple(names(x))},
    "square": lambda x: [np.full(2, n) for n in x],
    "unbound": lambda x: tuple(np.stack([x, x], axis=1)),
    "columns": lambda x: tuple(np.stack([x, -x], axis=1).T),
    "strings": lambda x: (x, np.array(names(x))),
    "objects": lambda x: {"x": x, "name": np.array(names(x), object)},
    "set": lambda x: [{name} for name in names(x)],
    "transposed": lambda x: np.stack([x] * 3),
    "overlapping": shared_and_overlapping,
    "rows": lambda x: np.ones((2, 1 << 14)),
    "one row for all": lambda x: np.broadcast_to(np.ones(1 << 14), (2, 1 << 14)),
    "one array for all": lambda x: [np.ones(1 << 14)] * 2,
    "torch rows": torch_rows,
    "one torch row for all": lambda x: torch_rows(x)[0].expand(2, -1),
}


def ask_twice(result):
    model = baton.spawn(Answering, result, options=HERE)
    return [model.answer.ask(number) for number in (1, 2)]


def pair(first):
    return np.array([first, 10])


def test_callers_get_read_only_views_of_one_result_and_weights_change_between_batches():
    model = baton.spawn(Model)
    futures = [model.scale.ask(pair(n)) for n in range(4)]
    model.set_factor.tell(5)
    futures += [model.scale.ask(pair(n)) for n in (4, 5)]
    replies = [future.get(PATIENCE) for future in futures]
    assert [reply["scaled"].tolist() for reply in replies] == [
        *([0, 20], [2, 20], [4, 20]),
        *([15, 50], [20, 50], [25, 50]),
    ]
    assert [reply["factor"] for reply in replies] == [2, 2, 2, 5, 5, 5]
    first, second = (reply["scaled"] for reply in replies[:2])
    assert not first.flags.writeable and not second.flags.writeable


def test_nested_arrays_numbers_and_keywords_are_stacked():
    model = baton.spawn(Model, options=HERE)

    def ask(n, reward):
        obs = {"image": np.full((2, 3), n, np.uint8), "pairs": (Pair(pair(n), 0.5), None)}
        return model.echo.ask(obs, reward, Mood.CALM, done=n == 1, mode="fast")

    first, second = ask(1, 0.25), ask(7, np.float32(0.5))
    (obs, reward, mood), keywords = second.get(PATIENCE)
    assert obs["image"].tolist() == [[7] * 3] * 2
    assert obs["pairs"][0].values.tolist() == [7, 10]
    assert (reward, mood, keywords) == (0.5, 3, {"done": False, "mode": "fast"})
    assert first.get(PATIENCE)[1]["done"]

    [((obs, reward, _), keywords)] = model.seen.ask().get(PATIENCE)
    assert (obs["image"].shape, obs["image"].dtype) == ((2, 2, 3), np.uint8)
    assert obs["image"].flags.writeable
    assert type(obs["pairs"]) is tuple
    assert type(obs["pairs"][0]) is Pair
    assert reward.tolist() == [0.25, 0.5]
    assert keywords["done"].dtype == bool
    baton.stop(model)


def test_an_array_that_is_repeated_or_overlaps_itself_shares_a_batch_like_any_other():
    model = baton.spawn(Model, options=HERE)
    state = pair(1)
    overlapping = np.lib.stride_tricks.as_strided(pair(3), strides=(0,))
    futures = [model.echo.ask(state, state), model.echo.ask(pair(2), overlapping)]
    assert len(model.seen.ask().get(PATIENCE)) == 1
    rows = [[row.tolist() for row in future.get(PATIENCE)[0]] for future in futures]
    assert rows == [[[1, 10], [1, 10]], [[2, 10], [3, 3]]]


def test_a_moved_array_is_copied_only_into_the_batch():
    model = baton.spawn(Model, options=HERE)
    obs = baton.empty(1 << 16, np.uint8)
    before = baton.stats()["bytes_copied"]
    assert model.greedy.ask(baton.move(obs)).get(PATIENCE) is None
    assert baton.stats()["bytes_copied"] - before == 1 << 16


def test_tensors_stay_tensors_and_are_batched_apart_from_ndarrays():
    torch = pytest.importorskip("torch")
    model = baton.spawn(Model, options=HERE)
    requests = (torch.tensor([1, 2]), pair(3), torch.tensor([4, 5]), pair(6))
    futures = [model.echo.ask(request) for request in requests]
    for request, future in zip(requests, futures, strict=True):
        (row,), _ = future.get(PATIENCE)
        assert (type(row), row.tolist()) == (type(request), request.tolist())
    baton.stop(model)


def test_a_batch_that_does_not_fill_runs_at_its_deadline():
    assert baton.spawn(Model, options=HERE).soon.ask(5).get(PATIENCE) == 5


def test_by_default_a_batch_is_what_came_while_the_model_was_busy():
    model = baton.spawn(Model, options=HERE)
    (entered, has_entered), (opener, gate) = baton.oneshot(), baton.oneshot()
    model.hold.tell(entered, gate)
    has_entered.recv(PATIENCE)
    futures = [model.greedy.ask(n) for n in range(40)]
    opener.send(None)
    futures[-1].get(PATIENCE)
    assert model.seen.ask().get(PATIENCE) == [32, 8]


def test_a_malformed_request_fails_alone_with_the_models_exception():
    model = baton.spawn(Model)
    bad = [model.scale.ask(np.zeros(3, int))]
    good = [model.scale.ask(pair(n)) for n in range(3)]
    bad += [model.scale.ask(np.zeros(3, int)) for _ in range(2)]
    for future in bad:
        with pytest.raises(KeyError, match="a request is a pair") as raised:
            future.get(PATIENCE)
        assert "in scale" in str(raised.value.__cause__)
        del raised
    assert [future.get(PATIENCE)["scaled"][0] for future in good] == [0, 2, 4]
    with pytest.raises(baton.InvalidArgumentError, match="has to be pickled"):
        model.scale.ask({1, 2}).get(PATIENCE)
    with pytest.raises(baton.InvalidArgumentError, match='"raw": bytes cannot be stacked'):
        model.scale.ask(raw=b"").get(PATIENCE)


@pytest.mark.parametrize(
    ("how", "error", "words"),
    [
        ("number", baton.TypeMismatchError, "there is no tensor or list"),
        ("short", baton.TypeMismatchError, r"\[2\] does not begin with 1"),
        ("pickle", baton.InvalidArgumentError, "cannot split"),
    ],
)
def test_what_goes_wrong_in_the_model_reaches_its_caller(how, error, words):
    with pytest.raises(error, match=words):
        baton.spawn(Model, options=HERE).misbehave.ask(pair(1), how).get(PATIENCE)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("list", lambda n, name: name),
        ("in a dict", lambda n, name: {"x": n, "deep": {"name": name}, "version": 3}),
        ("in a tuple", lambda n, name: (name, n, "both")),
        ("in a dataclass", Pair),
        ("columns", lambda n, name: (n, -n)),
        ("of containers", lambda n, name: {"tags": [name] * 3, "at": (1, 2)}),
        ("of ragged arrays", lambda n, name: np.full(n, n)),
        ("of batched arrays", lambda n, name: [n, n, name, []]),
    ],
)
def test_a_list_is_split_among_the_callers(result, expected):
    for number, future in enumerate(ask_twice(result), 1):
        np.testing.assert_equal(future.get(PATIENCE), expected(number, f"caller {number}"))


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ("too long", '"name": the list has 4 items for 2 requests: return one for each'),
        ("too short", "the list has 1 items for 2 requests"),
        ("tuple", '"name": a tuple is not split.*return a list'),
        ("square", "both the list and its tensors have the length 2.*stack"),
        ("unbound", "2 tensors are the rows of one.*or else a dict"),
        ("strings", r"tolist\(\)"),
        ("objects", r"tolist\(\)"),
        ("set", "has to be pickled"),
        ("transposed", r"\[3, 2\] does not begin with 2"),
        ("overlapping", "overlaps itself"),
    ],
)
def test_what_cannot_be_split_is_refused_with_the_remedy(result, words):
    for future in ask_twice(result):
        with pytest.raises(baton.Error, match=words):
            future.get(PATIENCE)


@pytest.mark.parametrize(
    "result",
    ["rows", "one row for all", "one array for all", "torch rows", "one torch row for all"],
)
def test_a_caller_that_writes_to_its_result_changes_no_other(result):
    if "torch" in result:
        pytest.importorskip("torch")
    first, second = (future.get(PATIENCE) for future in ask_twice(result))
    with contextlib.suppress(ValueError):
        first += 1
    assert (second == 1).all()


def test_a_method_that_ends_its_actor_tells_its_callers_why():
    with pytest.raises(baton.ClosedError, match='"Model" failed in its model: SystemExit: 3'):
        baton.spawn(Model).misbehave.ask(pair(1), "exit").get(PATIENCE)


def test_a_supervised_model_that_dies_fails_only_its_running_batch_and_then_serves_again():
    restarted, restarts = baton.channel(1)
    with baton.Supervisor(on_restart=restarted.send) as supervisor:
        model = supervisor.spawn(Model)
        gathering = model.scale.ask(pair(1))
        with pytest.raises(baton.ClosedError, match="exited with code 4"):
            model.misbehave.ask(pair(1), "crash").get(PATIENCE)
        restarts.recv(PATIENCE)
        for future in [gathering, model.scale.ask(pair(1)), model.scale.ask(pair(1))]:
            assert future.get(PATIENCE)["scaled"].shape == (2,)
        assert model.soon.ask(5).get(PATIENCE) == 5


def test_a_dead_caller_gets_no_row():
    model, client = baton.spawn(Model, options=HERE), baton.spawn(Client)
    assert client.call.ask(model).get(PATIENCE) == [False]
    is_gone = model.outlive.ask(client)
    baton.kill(client)
    assert is_gone.get(PATIENCE)
    futures = [model.scale.ask(pair(n)) for n in (1, 2, 3)]
    assert [future.get(PATIENCE)["scaled"][0] for future in futures] == [2, 4, 6]
    assert model.seen.ask().get(PATIENCE) == [False, 3]


def test_draining_answers_a_batch_that_is_not_full():
    model = baton.spawn(Model, options=HERE)
    future = model.scale.ask(pair(1))
    baton.drain(model)
    assert future.get(PATIENCE)["scaled"].tolist() == [2, 20]


def test_told_requests_are_batched_and_their_failures_logged(caplog):
    model = baton.spawn(Model, options=HERE)
    with caplog.at_level(logging.WARNING, "baton"):
        for _ in range(3):
            model.scale.tell(np.zeros(3))
        assert model.seen.ask().get(PATIENCE) == [3]
        eventually(lambda: "a request is a pair" in caplog.text)


def test_an_async_method_can_pass_its_batch_on():
    model = baton.spawn(Model, baton.spawn(Model, options=HERE), options=HERE)
    futures = [model.later.ask(n) for n in (1, 2)]
    assert [future.get(PATIENCE) for future in futures] == [-1, -2]


def test_a_message_by_wire_name_shares_a_batch_with_a_call_and_gets_an_error_for_an_exception():
    model = baton.spawn(Model, options=HERE)
    futures = [model[Pair].ask(Pair(pair(1), 0.5)), model.score.ask(Pair(pair(2), 1.0))]
    assert [future.get(PATIENCE) for future in futures] == [11.5, 13]
    by_name, called = model[Pair].ask(Pair(pair(1), -1.0)), model.score.ask(Pair(pair(2), 1.0))
    with pytest.raises(baton.Error, match="ValueError: a bonus is negative"):
        by_name.get(PATIENCE)
    with pytest.raises(ValueError, match="a bonus is negative"):
        called.get(PATIENCE)


def test_python_calls_a_cpp_batcher(peer):
    model = baton.spawn_command([peer], actor="Doubler")
    futures = [model["Tensor"].ask(np.full(2, n, np.float32)) for n in (1, 2)]
    assert [future.get(PATIENCE).tolist() for future in futures] == [[2, 2], [4, 4]]


@pytest.mark.parametrize(
    "options", [{"max_size": 0}, {"max_size": 65537}, {"max_delay": -1}, {"device": "tpu"}]
)
def test_options_are_checked_where_they_are_written(options):
    with pytest.raises(baton.InvalidArgumentError, match=next(iter(options))):
        baton.batched(**options)
