"""A replay of episodes, beside a model that keeps each episode whole."""

import asyncio
import copy
import multiprocessing
import random
import signal
from collections import OrderedDict
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytest
from support import PATIENCE, scaled

import baton
from baton import Episodes

PAIRS = Episodes(stack={"obs": 2}, next=["obs"])


def step(obs, reward=0.0):
    return {"obs": obs, "reward": reward}


def every_record(replay):
    """By key. With 40 draws for each record, the chance of missing one is tiny."""
    if not (size := replay.stats().size):
        return {}
    records, keys, probabilities = replay.sample(40 * size, timeout=0)
    for name in {"image", "next_image"} & set(records):  # Large rows are copied in another way.
        assert (records.pop(name) == records[name.replace("image", "obs")][..., None]).all()
    return {
        int(key): {name: records[name][at].tolist() for name in records}
        | {"chance": probabilities[at]}
        for key, at in zip(*np.unique(keys, return_index=True), strict=True)
    }


def pairs_in(replay):
    return sorted((record["obs"], record["next_obs"]) for record in every_record(replay).values())


class Model:
    """An episode is a list of (key, reward), whose last is its end if it has one."""

    def __init__(self, options, capacity):
        self.options, self.capacity = options, capacity
        self.episodes, self.end, self.priorities = [], 0, {}

    def begin(self):
        self.episodes.append(SimpleNamespace(rows=[], terminated=None))
        return self.episodes[-1]

    def add(self, episode, reward, priority):
        episode.rows.append((self.end, reward))
        self.priorities[self.end] = priority
        self.end += 1

    def stack(self, episode, at):
        padding = episode.rows[0][0] + 1 if self.options.padding == "repeat" else 0
        places = range(at - self.options.stack["obs"] + 1, at + 1)
        return [episode.rows[place][0] + 1 if place >= 0 else padding for place in places]

    def transition(self, episode, at, steps):
        if at >= steps:
            zeros = [0] * self.options.stack["obs"]
            return zeros, zeros, 0, 0, False, False
        k = min(self.options.n_steps, steps - at)
        terminated = bool(episode.terminated) and at + k == steps
        total = sum(0.5**i * episode.rows[at + i][1] for i in range(k))
        discount = 0 if terminated else 0.5**k
        stacks = self.stack(episode, at), self.stack(episode, at + k)
        return *stacks, total, discount, terminated, True

    def starts(self, episode, steps):
        options, length = self.options, self.options.sequence_length or 1
        for at in range(0, steps, options.stride):
            is_complete = episode.terminated is not None or at + length + options.n_steps <= steps
            is_held = episode.rows[max(at - options.stack["obs"] + 1, 0)][0] >= self.oldest
            if is_complete and is_held and (options.pad_sequences or at + length <= steps):
                yield at
            if at + length >= steps:
                return

    @property
    def oldest(self):
        return self.end - self.capacity

    def records(self):
        names = ["obs", "next_obs", "reward", "discount", "terminated", "mask"]
        length, records = self.options.sequence_length, {}
        for episode in self.episodes:
            steps = len(episode.rows) - (episode.terminated is not None)
            for at in self.starts(episode, steps):
                each = [self.transition(episode, at + i, steps) for i in range(length or 1)]
                fields = map(list, zip(*each, strict=True)) if length else each[0][:-1]
                records[episode.rows[at][0]] = dict(zip(names, fields, strict=False))
        total = sum(self.priorities[key] for key in records)
        for key, record in records.items():
            record["chance"] = pytest.approx(self.priorities[key] / total)
        return records


def random_options(rng, fields):
    length = rng.choice([None, None, 1, 3, 5])
    return Episodes(
        stack=dict.fromkeys(fields, rng.randint(1, 4)),
        next=fields,
        n_steps=rng.randint(1, 4),
        discount=0.5,
        padding=rng.choice(["repeat", "zeros"]),
        sequence_length=length,
        stride=rng.randint(1, length or 1),
        pad_sequences=rng.random() < 0.7,
    )


@pytest.mark.parametrize("seed", range(scaled(24, 1000)))
def test_records_are_those_of_a_model_that_keeps_whole_episodes(seed):
    rng = random.Random(seed)
    has_image, is_prioritized = seed % 3 == 0, seed % 2
    options = random_options(rng, ["obs", "image"] if has_image else ["obs"])
    capacity = rng.randint(14, 24 if has_image else 90)

    def seen(obs):
        image = np.repeat(np.uint16(obs)[..., None], 512, axis=-1)
        return {"obs": obs, "image": image} if has_image else {"obs": obs}

    sampling = "prioritized" if is_prioritized else "uniform"
    replay = baton.replay(
        capacity, sampling=sampling, priority_exponent=1, seed=seed, episodes=options
    )
    model = Model(options, capacity)
    writers = [[replay.writer(), model.begin()] for _ in range(rng.randint(1, 3))]
    for turn in range(100):
        writer, episode = chosen = rng.choice(writers)
        if (move := rng.random()) < 0.03:
            chosen[:] = replay.writer(), model.begin()  # It has died.
        elif move < 0.2 and episode.rows:
            episode.terminated = rng.random() < 0.5
            writer.end(seen(model.end + 1), terminated=episode.terminated)
            model.add(episode, 0, 0)
            chosen[1] = model.begin()
        elif move < 0.25 and is_prioritized and model.end:
            key = rng.randrange(model.end)
            replay.update_priorities([key], [2.5])
            model.priorities[key] = 2.5
        else:
            rewards = [rng.randint(-8, 8) for _ in range(rng.choice([1, 1, 4]))]
            priorities = [rng.randint(1, 3) if is_prioritized else 1 for _ in rewards]
            steps = seen(np.arange(len(rewards)) + model.end + 1) | {"reward": np.array(rewards)}
            key = writer.append_batch(steps, priorities=priorities if is_prioritized else None)
            assert key == model.end
            for reward, priority in zip(rewards, priorities, strict=True):
                model.add(episode, reward, priority)
        if turn % 20 == 19:
            assert every_record(replay) == model.records(), options


def test_uniform_draws_are_even_where_few_rows_start_a_record():
    replay = baton.replay(300, seed=1, episodes=Episodes(sequence_length=10, stride=10))
    replay.writer().append_batch({"obs": np.arange(211)})
    counts = np.unique(replay.sample(21_000).keys, return_counts=True)[1]
    assert len(counts) == 21
    assert ((counts - 1000) ** 2 / 1000).sum() < 80  # Chi-squared passes this once in 10^8.


@dataclass
class Step:
    obs: Any
    reward: Any


@pytest.mark.parametrize(("make", "kind"), [(Step, dict), (OrderedDict, OrderedDict)])
def test_a_part_of_a_nested_field_is_stacked_and_rewards_take_any_type(make, kind):
    options = Episodes(stack={"obs.image": 2}, next=["obs"], n_steps=3, discount=1)
    replay = baton.replay(8, sampling="prioritized", episodes=options)
    writer = replay.writer()
    for at, reward in enumerate([0, 0.5, np.array(2, np.int8)]):
        obs = {"image": np.full(3, at, np.uint8), "speed": (at / 2,)}
        writer.append(make(obs=obs, reward=reward), priority=at == 0)
    writer.end({"obs": {"image": np.full(3, 9, np.uint8)}}, terminated=True)
    records = replay.sample(1).records
    assert type(records) is kind
    assert (records["reward"].dtype, records["reward"].tolist()) == (np.float32, [2.5])
    assert records["next_obs"]["image"].tolist() == [[[2] * 3, [9] * 3]]
    assert records["next_obs"]["speed"][0].tolist() == [0]


def test_each_element_of_a_reward_is_summed_by_itself():
    replay = baton.replay(8, episodes=Episodes(n_steps=2, discount=0.5))
    replay.writer().append_batch({"reward": np.array([[1, 10], [2, 20], [3, 30]])})
    assert replay.sample(2).records["reward"].tolist() == [[2, 20]] * 2


def test_the_rewards_of_a_batch_may_be_a_list():
    replay = baton.replay(8, episodes=Episodes(n_steps=2, discount=0.5))
    replay.writer().append_batch({"reward": [1, 0.5, 3]})
    assert replay.sample(1).records["reward"].tolist() == [1.25]


def go_on_elsewhere(writer):
    for obs in (102, 103, 104):
        writer.append(step(obs))


@pytest.mark.parametrize("how", ["fork", "copy", "message"])
def test_a_writer_and_its_copy_never_share_an_episode(how):
    replay = baton.replay(32, episodes=PAIRS)
    writer = replay.writer()
    writer.append_batch(step(np.arange(2), np.zeros(2)))
    if how == "fork":
        child = multiprocessing.get_context("fork").Process(target=go_on_elsewhere, args=[writer])
        child.start()
        child.join(PATIENCE)
    elif how == "copy":
        go_on_elsewhere(copy.copy(writer))
    else:
        sender, receiver = baton.channel(1)
        sender.send(writer)
        go_on_elsewhere(receiver.recv())
    writer.append(step(2))
    assert pairs_in(replay) == [([0, 0], [0, 1]), ([0, 1], [1, 2]), ([102, 103], [103, 104])]


@pytest.mark.parametrize("is_given_again", [False, True])
def test_a_step_that_timed_out_is_given_again_or_cuts_its_episode(is_given_again):
    replay = baton.replay(32, samples_per_insert=1, tolerance=0, episodes=PAIRS)
    writer = replay.writer()
    writer.append_batch(step(np.arange(3), np.zeros(3)))
    with pytest.raises(baton.TimedOutError, match="samplers to catch up"):
        writer.append(step(3), timeout=0)
    replay.sample(1)
    if is_given_again:
        writer.append(step(3), timeout=0)
        replay.sample(1)
    writer.append_batch(step(np.arange(4, 7), np.zeros(3)), timeout=0)
    newest = [obs[-1] for obs, _ in pairs_in(replay)]
    assert newest == ([0, 1, 2, 3, 4, 5] if is_given_again else [0, 1, 5])


def test_a_step_that_differs_only_in_its_bytes_is_not_the_one_that_timed_out():
    episodes = Episodes(next=["obs"])
    replay = baton.replay(32, samples_per_insert=1, tolerance=0, episodes=episodes)
    writer = replay.writer()
    for number in range(3):
        writer.append({"obs": bytes([number])})
    with pytest.raises(baton.TimedOutError):
        writer.append({"obs": b"3"}, timeout=0)
    replay.sample(1)
    writer.append({"obs": b"4"}, timeout=0)
    assert replay.stats().size == 2


def test_a_sampler_does_not_wait_when_max_bytes_is_too_small_for_the_writers():
    replay = baton.replay(1000, max_bytes=1 << 17, episodes=Episodes(next=["obs"], n_steps=3))
    writers = [replay.writer() for _ in range(8)]
    for size in (1, *[20_000] * 3):
        for writer in writers:
            writer.append({"obs": bytes(size), "reward": 1})
    with pytest.raises(baton.InvalidArgumentError, match="too small for its writers"):
        replay.sample(1, timeout=0)


def test_an_episode_whose_first_step_is_lost_gets_no_padding_in_its_place():
    replay = baton.replay(32, samples_per_insert=1, tolerance=0, episodes=PAIRS)
    replay.writer().append_batch(step(np.arange(3), np.zeros(3)))
    writer = replay.writer()
    with pytest.raises(baton.TimedOutError):
        writer.append(step(10), timeout=0)
    replay.sample(1)
    writer.append_batch(step(np.arange(11, 14), np.zeros(3)), timeout=0)
    assert [obs for obs, _ in pairs_in(replay)] == [[0, 0], [0, 1], [11, 12]]


def test_a_step_that_ctrl_c_has_lost_cuts_its_episode():
    replay = baton.replay(32, samples_per_insert=1, tolerance=0, episodes=PAIRS)
    writer = replay.writer()
    writer.append_batch(step(np.arange(3), np.zeros(3)))
    places = []

    def interrupt_a_wait(_, frame):
        """Only in a wait do signals keep finding the same instruction."""
        places.append((frame.f_code, frame.f_lasti))
        if places[-3:] == [places[-1]] * 3:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, 0.002)

    before = signal.signal(signal.SIGALRM, interrupt_a_wait)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.002)
            writer.append(step(3), timeout=PATIENCE)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    replay.sample(1)
    writer.append_batch(step(np.arange(4, 7), np.zeros(3)), timeout=0)
    assert [obs for obs, _ in pairs_in(replay)] == [[0, 0], [0, 1], [4, 5]]


def test_a_cancelled_append_frees_its_writer_and_two_at_once_are_refused():
    replay = baton.replay(32, samples_per_insert=1, tolerance=0, episodes=PAIRS)
    writer = replay.writer()

    async def write():
        await writer.append_batch_async(step(np.arange(3), np.zeros(3)))
        waiting = asyncio.create_task(writer.append_async(step(3)))
        await asyncio.sleep(0)
        with pytest.raises(baton.InvalidArgumentError, match="in another call"):
            await writer.append_async(step(4))
        waiting.cancel()
        await asyncio.wait([waiting])
        ending = asyncio.create_task(writer.end_async({"obs": 4}, terminated=False))
        await replay.sample_async(1)
        await ending

    asyncio.run(write())
    assert pairs_in(replay) == [([0, 0], [0, 1]), ([0, 1], [1, 2])]


def test_a_refused_step_changes_nothing_and_a_refused_end_still_ends():
    replay = baton.replay(32, episodes=PAIRS)
    writer = replay.writer()
    writer.end(terminated=True)
    writer.append(step(1))
    with pytest.raises(baton.TypeMismatchError, match=r"record\.reward is missing"):
        writer.append({"obs": 2})
    writer.append(step(2))
    with pytest.raises(baton.InvalidArgumentError, match=r"truncated episode needs record\.obs"):
        writer.end(terminated=False)
    writer.append(step(11))
    with pytest.raises(baton.TypeMismatchError, match="pickled"):
        writer.end({"obs": object()}, terminated=True)
    writer.append(step(21))
    writer.abandon()
    writer.append(step(31))
    writer.end(terminated=True)
    assert pairs_in(replay) == [([1, 1], [1, 2]), ([31, 31], [31, 0])]
    writer.end(terminated=True)
    assert writer.append(step(41)) == 6  # An end without a step has taken no row.
    replay.close()
    with pytest.raises(baton.ClosedError):
        writer.append(step(42))


@pytest.mark.parametrize(
    ("options", "first", "said"),
    [
        ({"stack": {"ob": 4}}, step(0), r'stack names "ob".*record\.obs, record\.reward'),
        ({"next": ["action"]}, step(0), 'next names "action"'),
        ({"n_steps": 2}, {"obs": 0}, 'reward names "reward"'),
        ({"stack": {"reward": 2}}, step(0), "cannot be stacked"),
        ({}, {"reward": {"a": 1}}, "one real number"),
        ({}, {"obs": 0, "terminated": False}, 'adds "terminated"'),
        ({}, np.zeros(3), "named fields"),
        ({"stack": {"obs": 0}}, None, 'stack of "obs" is from 1'),
        ({"next": ["obs", "obs"]}, None, "next twice"),
        ({"n_steps": 0}, None, "n_steps is from 1"),
        ({"discount": 1.5}, None, "discount is from 0 to 1"),
        ({"stride": 2}, None, "stride, given its sequence_length"),
        ({"sequence_length": 8}, None, "capacity, given the steps of one record, is from 9"),
    ],
)
def test_options_that_do_not_suit_the_steps_are_refused(options, first, said):
    with pytest.raises(baton.InvalidArgumentError, match=said):
        baton.replay(8, episodes=Episodes(**options)).writer().append(first)


def test_too_many_steps_for_a_batch_or_environments_for_the_replay_are_refused():
    replay = baton.replay(2000, episodes=Episodes(sequence_length=1000))
    with pytest.raises(baton.InvalidArgumentError, match="a batch is made of at most"):
        replay.sample(100_000, timeout=0)
    writer, zeros = replay.vector_writer(SimpleNamespace(num_envs=2)), np.zeros(2)
    with pytest.raises(baton.InvalidArgumentError, match="room for 2002 steps"):
        writer.append(step(zeros, zeros), np.ones(2), zeros, zeros, {})


def test_a_replay_takes_either_steps_or_records():
    with pytest.raises(baton.InvalidArgumentError, match="no inserts"):
        baton.replay(8, episodes=PAIRS).insert(step(0))
    with pytest.raises(baton.InvalidArgumentError, match="made with episodes"):
        baton.replay(8).writer().append(step(0))
    with pytest.raises(baton.InvalidArgumentError, match="uniform or prioritized"):
        baton.replay(8, sampling="fifo", episodes=PAIRS)


def test_min_size_counts_records_until_the_replay_is_full():
    replay = baton.replay(8, min_size=8, samples_per_insert=1, episodes=PAIRS)
    writer = replay.writer()
    writer.append_batch(step(np.arange(7), np.zeros(7)))
    with pytest.raises(baton.TimedOutError, match="min_size records: it holds 6"):
        replay.sample(1, timeout=0)
    writer.append(step(7))
    assert replay.sample(1, timeout=0).keys[0] < 7


def test_a_sampler_does_not_wait_for_steps_that_never_make_a_record():
    replay = baton.replay(8, episodes=Episodes(sequence_length=3, pad_sequences=False))
    writer = replay.writer()
    for length in (4, 1, 1, 1):
        writer.append_batch(step(np.zeros(length), np.zeros(length)))
        writer.end(terminated=True)
    with pytest.raises(baton.TimedOutError):  # Its last record is gone, but was not long ago.
        replay.sample(1, timeout=0)
    writer.append_batch(step(np.zeros(3), np.zeros(3)))
    with pytest.raises(baton.InvalidArgumentError, match="episodes are too short"):
        replay.sample(1, timeout=0)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_writer_stores_what_a_writer_for_each_environment_would(mode):
    gymnasium = pytest.importorskip("gymnasium")
    options = Episodes(stack={"obs": 3}, next=["obs"], n_steps=2)
    together, apart = (baton.replay(400, seed=0, episodes=options) for _ in range(2))

    def make(index):
        env = gymnasium.make("CartPole-v1", max_episode_steps=7 + 3 * index)
        return gymnasium.wrappers.FrameStackObservation(env, 3)

    makers = [lambda index=index: make(index) for index in range(3)]
    envs = gymnasium.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    writer = together.vector_writer(envs, stacked=True)
    obs, _ = envs.reset(seed=0)
    actions, counts = np.zeros(3, np.int64), np.zeros(3, np.int64)
    for _ in range(45):
        next_obs, rewards, terminated, truncated, infos = envs.step(actions)
        keys = writer.append(step(obs, rewards), next_obs, terminated, truncated, infos)
        counts += [key is not None for key in keys]
        obs, ended = next_obs, terminated | truncated
        if mode == "Disabled" and ended.any():
            obs, _ = envs.reset(options={"reset_mask": ended})

    stacks = []
    for index, count in enumerate(counts):
        env, writer = make(index), apart.writer()
        obs, _ = env.reset(seed=index)
        for _ in range(count):
            stacks.append(obs.tolist())
            next_obs, reward, terminated, truncated, _ = env.step(0)
            writer.append(step(obs[-1], reward))
            obs = next_obs
            if terminated or truncated:
                writer.end({"obs": obs[-1]}, terminated=terminated)
                obs, _ = env.reset()
    records = list(every_record(together).values())
    assert sorted(records, key=str) == sorted(every_record(apart).values(), key=str)
    assert all(record["obs"] in stacks for record in records)
    assert {record["terminated"] for record in records} == {False, True}


def test_a_vector_writer_takes_some_environments_and_leaves_out_a_failed_workers_step():
    replay = baton.replay(32, episodes=PAIRS)
    writer = replay.vector_writer(SimpleNamespace(num_envs=3))

    def append(ids, obs, next_obs, truncated=(False, False), **infos):
        steps, next_obs = step(np.array(obs), np.ones(2)), np.array(next_obs)
        return writer.append(steps, next_obs, [False, False], truncated, infos, env_ids=ids)

    assert append([2, 0], [20, 0], [21, 1]) == [0, 1]
    failed = [True, False]
    assert append([0, 2], [1, 21], [1, 22], failed, _worker_failure=failed) == [None, 2]
    assert append([0, 1], [1, 10], [50, 11]) == [None, 4]
    append([0, 1], [50, 11], [51, 12], [True, False])
    expected = [([0, 0], [0, 1]), ([10, 10], [10, 11]), ([20, 20], [20, 21]), ([50, 50], [50, 51])]
    assert pairs_in(replay) == expected
    for ids, said in [([1, 1], "named twice"), ([1, 3], "number 3"), (None, "give env_ids")]:
        with pytest.raises(baton.InvalidArgumentError, match=said):
            append(ids, [0, 0], [0, 0])
    with pytest.raises(baton.InvalidArgumentError, match="3 steps for 2 environments"):
        writer.append(
            step(np.arange(3), np.ones(3)), np.ones(2), [0, 0], [0, 0], {}, env_ids=[1, 2]
        )


def test_a_vector_writer_notices_a_reset_and_refuses_observations_that_never_follow():
    replay = baton.replay(32, episodes=PAIRS)
    writer = replay.vector_writer(SimpleNamespace(num_envs=2))

    def append(obs, next_obs):
        writer.append(step(np.array(obs), np.ones(2)), np.array(next_obs), [0, 0], [0, 0], {})

    append([0, 10], [1, 11])
    append([50, 11], [51, 12])
    append([51, 12], [52, 13])
    assert [pair[1] for pair in pairs_in(replay)] == [[10, 11], [11, 12], [50, 51]]
    append([0, 0], [1, 1])
    with pytest.raises(baton.InvalidArgumentError, match="not the next_obs of the step before"):
        append([0, 0], [1, 1])
