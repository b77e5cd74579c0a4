"""`@baton.batched` with requests that vary in size: `pad` and `as_list`."""

import numpy as np
import pytest
from support import PATIENCE

import baton

HERE = baton.SpawnOptions(own_process=False)


def model_of(answer=lambda tokens, other: tokens, spawn=HERE, **options):
    class Model(baton.Actor):
        def __init__(self):
            self.batches = []

        @baton.batched(**{"max_size": 3, "max_delay": None} | options)
        def run(self, tokens, other=None):
            self.batches.append(tokens if other is None else (tokens, other))
            return answer(tokens, other)

        def seen(self):
            return self.batches

    return baton.spawn(Model, options=spawn)


def ask_each(model, *requests):
    return [future.get(PATIENCE) for future in [model.run.ask(each) for each in requests]]


def seen(model):
    return model.seen.ask().get(PATIENCE)


@pytest.mark.parametrize(
    ("side", "padded"),
    [("right", [[1, 2, -1], [-1] * 3, [3, 4, 5]]), ("left", [[-1, 1, 2], [-1] * 3, [3, 4, 5]])],
)
def test_arrays_and_lists_are_padded_and_a_padded_result_is_cut(side, padded):
    model = model_of(pad="tokens", pad_value=-1, pad_side=side)
    requests = [[1, 2], [], np.array([5, 4, 3])[::-1]]
    np.testing.assert_equal(ask_each(model, *requests), requests)
    (batch,) = seen(model)
    assert type(batch) is baton.Padded
    assert (batch.values.tolist(), batch.lengths.tolist()) == (padded, [2, 0, 3])
    assert batch.values.dtype == batch.lengths.dtype == np.int64


def test_the_form_is_the_same_alone_and_when_all_lengths_agree():
    for size in (1, 3):
        model = model_of(pad="tokens", as_list="other", max_size=size)
        for future in [model.run.ask(np.ones(2), other=np.ones(size)) for _ in range(size)]:
            future.get(PATIENCE)
        ((tokens, other),) = seen(model)
        assert (type(tokens), type(other), len(other)) == (baton.Padded, list, size)


def test_only_what_is_named_is_padded_and_each_with_its_own_value():
    model = model_of(
        pad=["tokens.ids", "tokens.mask"], pad_value={"tokens.ids": 9}, pad_side="left", max_size=2
    )
    requests = [{"ids": [1] * n, "mask": [True] * n, "ids2": np.zeros(2), "n": n} for n in (1, 2)]
    for future in [model.run.ask(tokens=each) for each in requests]:
        future.get(PATIENCE)
    (batch,) = seen(model)
    assert batch["ids"].values.tolist() == [[9, 1], [1, 1]]
    assert batch["mask"].values.tolist() == [[False, True], [True, True]]
    assert (batch["ids2"].shape, batch["n"].tolist()) == ((2, 2), [1, 2])


def test_the_value_for_a_part_overrules_that_for_the_whole():
    model = model_of(pad="tokens", pad_value={"tokens": 7, "tokens.labels": -100}, max_size=2)
    ask_each(model, *[{"ids": [1] * n, "labels": [1] * n} for n in (1, 2)])
    (batch,) = seen(model)
    assert (batch["ids"].values[0, 1], batch["labels"].values[0, 1]) == (7, -100)


def test_another_axis_can_vary():
    model = model_of(pad=True, pad_axis=-1, pad_value=-np.inf)
    requests = [np.arange(2 * n, dtype=np.float16).reshape(2, n) for n in (1, 3, 2)]
    np.testing.assert_equal(ask_each(model, *requests), requests)
    assert seen(model)[0].values[0].tolist() == [[0, -np.inf, -np.inf], [1, -np.inf, -np.inf]]


def test_a_result_may_have_other_lengths_and_be_padded_on_the_other_side():
    def generate(tokens, _):
        return {"new": baton.Padded(np.arange(9).reshape(3, 3), [1, 3, 0]), "n": tokens.lengths}

    model = model_of(generate, pad=True, pad_side="left", result_side="right")
    replies = ask_each(model, [1], [1, 2], [1])
    assert [each["new"].tolist() for each in replies] == [[0], [3, 4, 5], []]


@pytest.mark.parametrize(
    ("values", "lengths", "words"),
    [
        (np.zeros((3, 2)), [1, 3, 1], "cannot be cut to lengths from 1 to 3"),
        (np.zeros((3, 2)), [1, -1, 1], "cannot be cut to lengths from -1 to 1"),
        (np.zeros(3), [1, 1, 1], "cannot be cut"),
        (np.zeros((2, 2)), [1, 1, 1], "does not begin with 3"),
        (np.zeros((3, 2)), [1, 1], "2 lengths for 3 requests"),
        (np.zeros((3, 2)), np.ones(3), "a vector of integers"),
        (["a", "b", "c"], [1, 1, 1], "are a tensor"),
    ],
)
def test_a_padded_result_that_cannot_be_cut_fails_its_batch(values, lengths, words):
    model = model_of(lambda *_: baton.Padded(values, lengths))
    for future in [model.run.ask(1) for _ in range(3)]:
        with pytest.raises(baton.TypeMismatchError, match=words):
            future.get(PATIENCE)


def test_strings_bytes_and_arrays_come_as_a_list_and_go_back_by_item():
    model = model_of(as_list=True, spawn=baton.SpawnOptions())
    for requests in [
        ["a", "", "é" * 50_000],
        [b"a", b"", b"b" * 50_000],
        [np.full((3, n), n) for n in (1, 2, 5000)],  # Each has as many rows as there are callers.
        [[{"role": "user", "text": "hi"}] * n for n in (1, 2, 3)],
    ]:
        np.testing.assert_equal(ask_each(model, *requests), requests)
        batch = seen(model)[-1]
        assert type(batch) is list
        np.testing.assert_equal(batch, requests)


@pytest.mark.parametrize(
    ("form", "good", "bad"),
    [
        ("pad", np.zeros((1, 2)), np.zeros((1, 2), np.float32)),
        ("pad", np.zeros((1, 2)), np.zeros(2)),
        ("pad", np.zeros((1, 2)), np.zeros((1, 3))),
        ("pad", [1], [0.5]),
        ("as_list", np.zeros(2), np.zeros(2, np.float32)),
        ("as_list", np.zeros(2), np.zeros((2, 1))),
        ("as_list", "text", b"text"),
        ("as_list", ["text"], ["text", None]),
    ],
)
def test_a_request_of_a_wrong_kind_joins_no_batch_of_the_others(form, good, bad):
    model = model_of(lambda *_: None, **{form: True})
    odd = model.run.ask(bad)
    ask_each(model, good, good, good)
    assert odd.cancel()


def test_what_cannot_be_padded_fails_at_once():
    model = model_of(pad=True, pad_value=-100, max_length=2)
    with pytest.raises(baton.InvalidArgumentError, match="length 3 is past max_length, 2"):
        model.run.ask([1, 2, 3]).get(PATIENCE)
    with pytest.raises(baton.InvalidArgumentError, match="u8 cannot be padded with -100"):
        model.run.ask(np.zeros(1, np.uint8)).get(PATIENCE)
    for value, dtype in (0.5, np.int64), (-1e9, np.float16):
        with pytest.raises(baton.InvalidArgumentError, match="cannot be padded with"):
            model_of(pad=True, pad_value=value).run.ask(np.zeros(1, dtype)).get(PATIENCE)


def rows_in_batch(tokens, _):
    rows = len(tokens if type(tokens) is list else tokens.values)
    return [rows] * rows


def test_a_huge_request_runs_apart_from_the_small():
    model = model_of(rows_in_batch, pad=True)
    requests = [np.zeros(n, np.uint8) for n in (1, 8 << 20, 2)]
    assert ask_each(model, *requests) == [2, 1, 2]


def test_a_batch_that_the_pool_cannot_hold_runs_in_parts():
    baton.configure(pool_bytes=8 << 20)
    model = model_of(rows_in_batch, pad=True)
    requests = [np.zeros(n, np.uint8) for n in (1, 3 << 20, 2)]
    assert ask_each(model, *requests) == [1, 1, 1]


def test_lists_that_are_too_long_for_one_message_run_in_parts():
    model = model_of(rows_in_batch, as_list=True)
    assert ask_each(model, "a", "b" * (17 << 20), "c") == [2, 1, 2]


def test_a_restarted_model_gets_the_requests_that_were_gathering():
    class Model(baton.Actor):
        @baton.batched(max_size=2, max_delay=None, pad="tokens", as_list="text")
        def run(self, tokens, text):
            return tokens, text

        def crash(self):
            raise RuntimeError("on purpose")

    with baton.Supervisor() as supervisor:
        model = supervisor.spawn(Model, options=HERE)
        first = model.run.ask([1], "a")
        model.crash.tell()
        second = model.run.ask([2, 3], "b")
        np.testing.assert_equal(
            [first.get(PATIENCE), second.get(PATIENCE)], [([1], "a"), ([2, 3], "b")]
        )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pad": "tokns"}, "no argument 'tokns'"),
        ({"pad": "tokens.ids", "as_list": "tokens"}, "both padded and in a list"),
        ({"pad": "tokens", "pad_value": {"other": 1}}, "pad does not name"),
        ({"pad_value": 1}, "for what `pad` names"),
        ({"pad": True, "pad_side": "top"}, "one of right, left"),
        ({"as_list": [0]}, "names of arguments"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, words):
    with pytest.raises(baton.Error, match=words):
        model_of(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"pad": "other.typo"},
        {"as_list": "other.typo"},
        {"pad": True, "pad_value": {"other.typo": 1}},
    ],
)
def test_a_named_part_has_to_exist_unless_its_argument_is_left_out_or_none(options):
    run = model_of(lambda tokens, other: [0], max_size=1, **options).run
    for future in (run.ask(1, {"ids": 1}), run.ask(1, other={"ids": 1}), run.ask(1, 2)):
        with pytest.raises(baton.InvalidArgumentError, match='no part "typo"'):
            future.get(PATIENCE)
    for future in (run.ask(1), run.ask(tokens=1), run.ask(1, None), run.ask(1, {"typo": None})):
        assert future.get(PATIENCE) == 0
