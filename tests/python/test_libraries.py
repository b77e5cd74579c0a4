"""Gymnasium, Stable-Baselines3, TorchRL and `DataLoader`, in one file because imports are slow."""

import contextlib
import importlib
import json
import multiprocessing
import os
import signal
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from processes import in_dev_shm
from support import PATIENCE, scaled

import baton

torch = pytest.importorskip("torch")
gymnasium = pytest.importorskip("gymnasium")
pytest.importorskip("stable_baselines3")
pytest.importorskip("torchrl")

from library_envs import Walk, cart_pole, cart_pole_with_pid, the_one_walk  # noqa: E402
from stable_baselines3.common import vec_env  # noqa: E402
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from tensordict.nn import TensorDictModule  # noqa: E402
from torchrl import collectors  # noqa: E402
from torchrl import envs as torchrl_envs  # noqa: E402

from baton.envs import VectorEnv  # noqa: E402
from baton.envs.sb3 import VecEnv  # noqa: E402

NAMES = ("baton-fork", "baton-spawn", "baton-forkserver")
# A child that is not forked imports its library anew.
slow_names = pytest.mark.parametrize("name", scaled(NAMES[:1], NAMES))
WALKS = [partial(Walk, kind) for kind in range(3)]


def assert_same(ours, theirs):
    """In types too. A `Monitor`'s "t" is a time."""
    if isinstance(theirs, dict):
        assert isinstance(ours, dict) and ours.keys() == theirs.keys()
        for key in theirs.keys() - {"t"}:
            assert_same(ours[key], theirs[key])
        return
    assert type(ours) is type(theirs)
    if isinstance(theirs, (list, tuple)) or getattr(theirs, "dtype", None) == np.dtype(object):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def actions_for(envs, choices=2, steps=30):
    return np.random.default_rng(1).integers(choices, size=(steps, envs.num_envs))


def are_batons(processes):
    return all(type(each).__module__.startswith("baton.") for each in processes)


@pytest.mark.parametrize(
    ("name", "shared_memory"), [("baton-fork", True), ("baton-fork", False), ("baton-spawn", True)]
)
def test_async_vector_env_gives_what_the_sync_one_does(name, shared_memory):
    fns = WALKS[:1] * 2 if shared_memory else WALKS[1:]
    ours = gymnasium.vector.AsyncVectorEnv(fns, shared_memory, context=name)
    theirs = gymnasium.vector.SyncVectorEnv(fns)
    with contextlib.closing(ours):
        assert are_batons(ours.processes)
        assert_same(ours.reset(seed=3), theirs.reset(seed=3))
        for actions in actions_for(ours):
            assert_same(ours.step(actions), theirs.step(actions))
        with pytest.raises(ZeroDivisionError), pytest.warns(UserWarning):
            ours.step(np.array([3, 0]))


@slow_names
def test_subproc_vec_env_gives_what_it_does_on_the_standard_context(name):
    ours, theirs = (vec_env.SubprocVecEnv(WALKS, method) for method in (name, "fork"))
    with contextlib.closing(ours), contextlib.closing(theirs):
        assert are_batons(ours.processes)
        assert_same_steps(ours, theirs)


def torchrl_cart_pole():
    return torchrl_envs.GymWrapper(cart_pole(), categorical_action_encoding=True)


class Lean(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.threshold = torch.nn.Parameter(torch.zeros(()))

    def forward(self, observation):
        return (observation[..., 2] > self.threshold).long()


def new_policy():
    return TensorDictModule(Lean(), ["observation"], ["action"])


# TorchRL keeps an ImportError from its first environment, and with it the frames of the callers.
torchrl_cart_pole().close()


def rollout(env):
    with contextlib.closing(env):
        env.set_seed(5)
        return env.rollout(30, new_policy(), break_when_any_done=False).clone()


def assert_same_data(ours, theirs):
    assert ours["next", "done"].any()
    assert set(ours.keys(True, True)) == set(theirs.keys(True, True))
    assert (ours == theirs).all()


@slow_names
@pytest.mark.parametrize("use_buffers", [True, False])
def test_parallel_env_gives_what_the_serial_one_does(name, use_buffers):
    make = partial(torchrl_envs.ParallelEnv, mp_start_method=name, use_buffers=use_buffers)
    ours = make(2, torchrl_cart_pole)
    ours.start()
    assert are_batons(ours._workers)
    assert_same_data(rollout(ours), rollout(torchrl_envs.SerialEnv(2, torchrl_cart_pole)))


@contextlib.contextmanager
def default_start_method(name):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(name, force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(before, force=True)


def collect(name, kind):
    """Batches from before and after an update that makes every action 0."""
    policy = new_policy()
    with default_start_method(name):
        collector = kind([torchrl_cart_pole] * 2, policy, frames_per_batch=40, total_frames=4000)
        try:
            assert type(collector.queue_out).__module__.startswith("baton") == (name in NAMES)
            collector.set_seed(5)
            batches = iter(collector)
            first = next(batches).exclude("collector").clone()
            policy.module.threshold.data.fill_(9)
            collector.update_policy_weights_()
            later = next(batch for batch in batches if not batch["action"].any())
            return first, later.exclude("collector").clone()
        finally:
            collector.shutdown()


@slow_names
def test_collectors_take_the_default_start_method_and_give_the_same_batches(name):
    ours, theirs = (collect(each, collectors.MultiSyncCollector) for each in (name, "fork"))
    for pair in zip(ours, theirs, strict=True):
        assert_same_data(*pair)
    assert collect(name, collectors.MultiAsyncCollector)[0]["action"].any()


def test_torchrl_wraps_a_vector_env_as_it_does_the_sync_one():
    def wrapped(kind, **settings):
        vector = kind([cart_pole] * 2, autoreset_mode="SameStep", **settings)
        return torchrl_envs.GymWrapper(vector, categorical_action_encoding=True)

    theirs = rollout(wrapped(gymnasium.vector.SyncVectorEnv))
    assert_same_data(rollout(wrapped(VectorEnv, num_workers=1)), theirs)


def shuffled_batches(**settings):
    rows = [{"row": torch.full((3,), row), "name": str(row)} for row in range(20)]
    seeded = torch.Generator().manual_seed(1)
    return list(torch.utils.data.DataLoader(rows, 4, shuffle=True, generator=seeded, **settings))


@pytest.mark.parametrize("name", scaled(NAMES[:1], NAMES))
@pytest.mark.parametrize("is_default", [False, True])
def test_data_loader_sends_the_same_batches_through_the_pool(name, is_default):
    before = len(in_dev_shm())
    with default_start_method(name if is_default else "fork"):
        context = None if is_default else name
        ours = shuffled_batches(num_workers=2, multiprocessing_context=context, timeout=PATIENCE)
    assert len(in_dev_shm()) <= before
    for mine, theirs in zip(ours, shuffled_batches(), strict=True):
        assert torch.equal(mine["row"], theirs["row"]) and mine["name"] == theirs["name"]


def assert_same_steps(ours, theirs):
    for envs in (ours, theirs):
        envs.seed(7)
        envs.set_options([{"level": index} if index else {} for index in range(envs.num_envs)])
    for _ in range(2):  # The seeds and options count once.
        results = [(ours.reset(), theirs.reset())]
        assert_same(ours.unwrapped.reset_infos, theirs.unwrapped.reset_infos)
        for actions in actions_for(ours):
            results.append((ours.step(actions), theirs.step(actions)))
            assert_same(ours.unwrapped.reset_infos, theirs.unwrapped.reset_infos)
        for pair in results:  # At the end, so that a later step would have overwritten them.
            assert_same(*pair)
    ends = [info for _, step in results[1:] for info in step[3] if "terminal_observation" in info]
    assert {info["TimeLimit.truncated"] for info in ends} == {False, True}


def test_vec_env_gives_what_the_dummy_one_does_bare_and_under_wrappers():
    def wrapped(envs):
        return vec_env.VecFrameStack(vec_env.VecNormalize(vec_env.VecMonitor(envs)), 2)

    with contextlib.closing(VecEnv(WALKS, num_workers=2)) as ours:
        theirs = vec_env.DummyVecEnv(WALKS)
        assert_same_steps(ours, theirs)
        assert_same_steps(wrapped(ours), wrapped(theirs))


def test_vec_env_reaches_its_environments_as_the_dummy_one_does():
    def limited():
        return gymnasium.wrappers.TimeLimit(Walk(5), 9)

    def use(envs):
        envs.reset()
        envs.step_async(np.zeros(4, int))
        envs.reset()
        envs.set_attr("kind", 8, [1, -1])
        envs.set_attr("pair", [1, 2, 3, 4])
        with pytest.raises(AttributeError, match="missing"):
            envs.get_attr("missing")
        with pytest.raises(IndexError):
            envs.get_attr("kind", 4)
        return [
            (envs.get_attr("kind"), envs.get_attr("kind", [2, 0, 2]), envs.get_attr("pair", 1)),
            (envs.get_attr("kind", []), [type(each) for each in envs.get_attr("pid", [])]),
            envs.env_method("scaled_kind", 10, offset=1, indices=range(1, 4)),
            (envs.has_attr("unsendable"), envs.has_attr("missing"), envs.has_attr("_index")),
            envs.env_is_wrapped(gymnasium.wrappers.TimeLimit),
            envs.env_is_wrapped(gymnasium.Wrapper, [0, 3]),
            (envs.get_images(), envs.render(), envs.metadata["render_fps"]),
        ]

    fns = [*WALKS, limited]
    with contextlib.closing(VecEnv(fns, num_workers=2)) as ours:
        assert_same(use(ours), use(vec_env.DummyVecEnv(fns)))
        with pytest.raises(ZeroDivisionError, match="no such action"):
            ours.step(np.full(4, 3))
        assert ours.reset()["place"].shape == (4, 2)


def test_vec_env_refuses_one_environment_twice_and_another_autoreset_mode():
    with pytest.raises(baton.InvalidArgumentError, match="the same environment"):
        VecEnv([the_one_walk] * 2, num_workers=1)
    with pytest.raises(baton.InvalidArgumentError, match="no autoreset_mode"):
        VecEnv(WALKS, autoreset_mode="NextStep")


def test_make_vec_env_is_as_with_the_dummy_and_keeps_its_log_when_a_worker_is_killed(tmp_path):
    make = partial(make_vec_env, cart_pole_with_pid, 2, seed=2)
    ours = make(monitor_dir=str(tmp_path), vec_env_cls=VecEnv, vec_env_kwargs={"num_workers": 1})
    with contextlib.closing(ours):
        theirs = make()
        assert [ours.action_space.sample() for _ in range(20)] == [
            theirs.action_space.sample() for _ in range(20)
        ]
        assert_same_steps(ours, theirs)
        log = tmp_path / "0.monitor.csv"
        logged, last = log.read_text().splitlines(), ours.reset()
        os.kill(ours.env_method("pid", indices=0)[0], signal.SIGKILL)

        _, rewards, dones, infos = ours.step(np.zeros(2, int))
        assert dones.all() and not rewards.any()
        for info, observation in zip(infos, last, strict=True):
            assert info["TimeLimit.truncated"] and "signal 9" in info["worker_failure"]
            assert_same(info["terminal_observation"], observation)
        later = [ours.step(actions)[3][0] for actions in actions_for(ours)]
        assert not any("worker_failure" in info for info in later)
        whole = log.read_text().splitlines()
        assert len(whole) == len(logged) + sum("episode" in info for info in later) > len(logged)
        assert whole[: len(logged)] == logged
        assert ours.get_attr("t_start", 0) == [json.loads(logged[0][1:])["t_start"]]

        if scaled(False, True):
            os.kill(ours.env_method("pid", indices=0)[0], signal.SIGKILL)
            ours.reset()
            assert all("signal 9" in info["worker_failure"] for info in ours.reset_infos)


def test_the_ppo_example_fails_unless_it_has_learned(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples" / "ppo")
    ppo = importlib.import_module("ppo")
    assert ppo.main(["--steps=512", "--workers=1"]) == 1
    assert capsys.readouterr().out.endswith("not learned\n")
    if scaled(False, True):
        assert ppo.main([]) == 0
