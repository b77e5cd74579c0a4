"""`baton.envs.VectorEnv`: it gives what `SyncVectorEnv` does, and outlives its workers."""

import contextlib
import gc
import os
import signal
import time
from functools import partial

import numpy as np
import pytest
from support import PATIENCE, children, eventually, finish, is_gone, scaled, start_program

import baton

gym = pytest.importorskip("gymnasium")

from gymnasium import spaces  # noqa: E402
from gymnasium.vector import AutoresetMode, SyncVectorEnv  # noqa: E402
from vector_envs import (  # noqa: E402
    END,
    EXIT,
    HANG,
    INTERRUPT,
    RAISE,
    SEGFAULT,
    STEP,
    WAIT,
    Obedient,
    Sampler,
    Trainer,
    Word,
    assert_same,
)

from baton.envs import VectorEnv  # noqa: E402

NEXT_STEP, SAME_STEP, DISABLED = (
    AutoresetMode.NEXT_STEP,
    AutoresetMode.SAME_STEP,
    AutoresetMode.DISABLED,
)

BOX = spaces.Box(-1, 1, (2, 3))
ARRAYS = spaces.Dict(
    box=BOX,
    pair=spaces.Tuple([spaces.Discrete(5, start=-2), spaces.MultiBinary([2, 2])]),
    counts=spaces.MultiDiscrete([3, 4]),
    scalar=spaces.Box(0, 1, (), np.float64),
    image=spaces.Box(0, 255, (256, 256), np.uint8),
)
OBJECTS = spaces.Dict(
    text=spaces.Text(6),
    sequence=spaces.Sequence(spaces.Discrete(3)),
    stacked=spaces.Sequence(BOX, stack=True),
    graph=spaces.Graph(BOX, spaces.Discrete(2)),
    either=spaces.OneOf([BOX, spaces.Discrete(2)]),
    custom=Word(),
    box=BOX,
)
CASES = [(ARRAYS, NEXT_STEP), (ARRAYS, DISABLED), (OBJECTS, SAME_STEP)]
EVERY_CASE = [
    (space, mode)
    for space in (ARRAYS, OBJECTS, *ARRAYS.values(), *OBJECTS.values())
    for mode in AutoresetMode
]


@contextlib.contextmanager
def pair(env_fns, **settings):
    with VectorEnv(env_fns, num_workers=2, **settings) as ours:
        yield ours, SyncVectorEnv(env_fns, **settings)


def obedient(count=4, gate=None, **settings):
    envs = VectorEnv([partial(Obedient, gate)] * count, **{"num_workers": 2, **settings})
    envs.reset(seed=0)
    return envs


def step(envs, *actions):
    return envs.step(np.array(actions))


@pytest.mark.parametrize(("space", "mode"), scaled(CASES, EVERY_CASE))
def test_every_kind_of_space_gives_what_sync_gives(space, mode):
    with pair([lambda: Sampler(space)] * 3, autoreset_mode=mode) as (ours, sync):
        for name in ("observation_space", "action_space", "single_action_space", "metadata"):
            assert getattr(ours, name) == getattr(sync, name)
        sync.action_space.seed(1)
        results = [[envs.reset(seed=7, options={"a": 1})] for envs in (ours, sync)]
        for _ in range(scaled(15, 200)):
            actions = sync.action_space.sample()
            for envs, kept in zip((ours, sync), results, strict=True):
                kept.append(envs.step(actions))
                if mode == DISABLED and (ended := kept[-1][2] | kept[-1][3]).any():
                    kept.append(envs.reset(options={"reset_mask": ended}))
        assert any(result[2].any() for result in results[1] if len(result) == 5)
    assert_same(*results)  # Only now, so that a batch that was overwritten would show.


def test_environments_see_actions_attributes_and_calls_as_under_sync():
    env_fns = [partial(Sampler, spaces.Box(0, high), spaces.Box(-9, 9, (2,))) for high in (1, 2, 3)]
    with pair(env_fns, observation_mode="different") as (ours, sync):
        assert ours.observation_space == sync.observation_space
        grid = np.arange(6).reshape(3, 2)
        forms = [grid, grid.astype(np.float16), grid.T.copy().T, grid.astype(">i2"), grid[:, 0]]
        forms += [grid.tolist(), tuple(grid), grid > 2, np.zeros((3, 5000))]
        if scaled(False, True):
            torch = pytest.importorskip("torch")
            forms += [torch.tensor(grid), torch.tensor(grid).bfloat16()]

        def use(envs):
            yield envs.reset(seed=[5, 1, 9])
            yield from map(envs.step, forms)
            envs.set_attr("gravity", [1, 2, 3])
            yield envs.get_attr("gravity"), envs.call("scaled", 2, plus=1), envs.render()
            yield envs.np_random_seed, [each.bit_generator.state for each in envs.np_random]
            yield envs.reset(seed=3, options={"reset_mask": np.array([False, True, False])})
            while not envs.step(grid)[2].any():
                pass
            yield envs.reset(seed=4)  # In place of an autoreset, which has no seed.

        assert_same(list(use(ours)), list(use(sync)))
        assert ours.apply(lambda env: env.gravity, [2, 0]) == (3, 1)


def test_make_vec_and_the_vector_wrappers_work_with_what_this_process_has_registered():
    class Counted(gym.Wrapper):
        def step(self, action):
            *result, _ = self.env.step(action)
            return *result, {"lives": 3, "x": result[0][0], "is_left": bool(action)}

    def vector_of(num_envs):
        return VectorEnv([lambda: Counted(gym.make("OnlyHere-v0"))] * num_envs)

    cart_pole = gym.spec("CartPole-v1").entry_point
    gym.register("OnlyHere-v0", cart_pole, vector_entry_point=vector_of)
    results = []
    for envs in (
        gym.make_vec("OnlyHere-v0", 3),
        gym.make_vec("OnlyHere-v0", 3, "sync", wrappers=[Counted]),
    ):
        wrappers = gym.wrappers.vector
        normal = wrappers.NormalizeReward(wrappers.NormalizeObservation(envs))
        counted = wrappers.RecordEpisodeStatistics(normal)
        counted.reset(seed=0)
        steps = [counted.step(np.array([0, 1, 0])) for _ in range(15)]
        for *_, infos in steps:
            infos.get("episode", {}).pop("t", None)
        results.append(steps)
        counted.close()
    del gym.registry["OnlyHere-v0"]
    assert any("episode" in infos for *_, infos in results[1])
    assert_same(*results)


def test_large_batches_are_the_callers_and_keeping_them_does_not_fill_the_pool():
    image = spaces.Box(0, 255, (256, 256), np.uint8)
    with pair([partial(Sampler, image, spaces.Discrete(2))] * 2) as (ours, sync):
        first, _ = ours.reset(seed=0)
        assert baton.stats()["live_bytes"] >= first.nbytes + 4 * 256 * 256  # Beside the board.
        expected, _ = sync.reset(seed=0)
        first[:] = 0
        mask = {"reset_mask": np.array([True, False])}
        assert np.array_equal(ours.reset(seed=0, options=mask)[0], expected)
        kept = [ours.step([0, 1])[0] for _ in range(scaled(100, 5000))]
        assert baton.stats()["live_bytes"] < 20 * first.nbytes
        assert all(np.array_equal(batch, sync.step([0, 1])[0]) for batch in kept)

        kept.clear()  # Then batches are written straight to the pool again.
        before = baton.stats()["live_bytes"]
        kept += [ours.step([0, 1])[0] for _ in range(3)]
        assert baton.stats()["live_bytes"] >= before + 3 * first.nbytes


def test_recv_gives_the_first_that_are_ready():
    gate = baton.share(np.zeros(1))
    with obedient(gate=gate) as envs:
        envs.send(np.array([STEP, WAIT, END, STEP]))
        observations, _, terminated, _, infos = envs.recv(3)
        assert (infos["env_id"].tolist(), terminated.tolist()) == ([0, 2, 3], [False, True, False])
        with pytest.raises(baton.InvalidArgumentError, match=r"\[1\] have been sent"):
            envs.send([STEP, STEP], [0, 1])
        with pytest.raises(baton.InvalidArgumentError, match="call recv first"):
            step(envs, STEP, STEP, STEP, STEP)
        with pytest.raises(baton.InvalidArgumentError, match="1 have been sent"):
            envs.recv(2)

        envs.send([RAISE, STEP], [3, 2])
        with pytest.raises(KeyError) as raised:
            envs.recv(2)
        assert raised.value.env_id == 3
        del raised
        observations, *_, infos = envs.recv(1)
        assert (infos["env_id"].tolist(), observations[0, 0]) == ([2], 0)  # It was reset.
        gate[0] = 1
        observations, *_, infos = envs.recv()
        assert (infos["env_id"].tolist(), observations[0, 0]) == ([1], 1)

        envs.send([STEP, STEP], [3, 2])
        envs.call("pid")  # Their worker answers after both steps.
        assert envs.recv(1)[4]["env_id"].tolist() == [3]


@pytest.mark.parametrize(
    ("mode", "fault", "cause"),
    [(NEXT_STEP, SEGFAULT, "signal 11"), (SAME_STEP, EXIT, "code 3"), (DISABLED, HANG, "hung")],
)
def test_a_lost_workers_episodes_are_truncated(mode, fault, cause):
    with obedient(autoreset_mode=mode, timeout=1 if fault == HANG else 60) as envs:
        envs.set_attr("level", [1, 2, 3, 4])
        before = step(envs, STEP, STEP, STEP, STEP)[0]
        after, rewards, terminated, truncated, infos = step(envs, STEP, STEP, STEP, fault)

        assert truncated.tolist() == infos["_worker_failure"].tolist() == [0, 0, 1, 1]
        assert cause in infos["worker_failure"][2]
        assert "environment 3" in infos["worker_failure"][2]
        assert (rewards.tolist(), terminated.any()) == ([1, 1, 0, 0], False)
        last = np.stack(infos["final_obs"][2:]) if mode == SAME_STEP else after[2:]
        assert np.array_equal(last, before[2:])
        if mode == NEXT_STEP:
            after = step(envs, STEP, STEP, STEP, STEP)[0]
        elif mode == DISABLED:
            with pytest.raises(baton.InvalidArgumentError, match=r"\[2, 3\] are over"):
                step(envs, STEP, STEP, STEP, STEP)
            after = envs.reset(options={"reset_mask": truncated})[0]
        assert after[2:, 0].tolist() == [0, 0]
        assert np.array_equal(after[:2, 1], before[:2, 1])
        assert step(envs, STEP, STEP, STEP, STEP)[0][2:, 0].tolist() == [1, 1]
        assert envs.get_attr("level") == (1, 2, 3, 4)
        infos = step(envs, END, STEP, STEP, STEP)[4]  # Though the environment gives no info.
        assert ("final_obs" in infos) == (mode == SAME_STEP)


def test_a_hang_is_noticed_while_the_others_keep_recv_busy():
    with obedient(2, timeout=0.3) as envs:
        envs.send([STEP, HANG])
        deadline = time.monotonic() + PATIENCE
        while (received := envs.recv(1))[4]["env_id"].tolist() == [0]:
            assert time.monotonic() < deadline
            envs.send([STEP], [0])
        assert "hung" in received[4]["worker_failure"][0]


@pytest.mark.skipif(scaled(True, False), reason="it has to run for seconds")
def test_a_busy_worker_does_not_count_as_stalled():
    with obedient(options=baton.SpawnOptions(kill_when_stalled_for=1)) as envs:
        envs.send([STEP] * 4)
        for number in range(200_000):
            infos = envs.recv(1)[4]
            assert "worker_failure" not in infos
            envs.send([STEP], infos["env_id"])
            if number == 199_000:
                assert len(envs.call("pid")) == 4


def test_restarts_get_seeds_that_are_reproducible_but_not_repeated():
    with obedient(2, num_workers=1) as envs:

        def seeds_after_kills():
            envs.reset(seed=0)
            seeds = list(envs.np_random_seed)
            for _ in range(2):
                step(envs, STEP, END)
                os.kill(envs.call("pid")[0], signal.SIGKILL)
                seeds += envs.np_random_seed
                _, _, _, truncated, infos = step(envs, STEP, STEP)
                assert truncated.tolist() == [True, False]  # The second had no episode to lose.
                assert infos["_worker_failure"].all()
                step(envs, STEP, STEP)
            return seeds

        seeds = seeds_after_kills()
        assert len(set(seeds)) == 6
        assert seeds_after_kills() == seeds


def test_a_worker_that_never_gets_anywhere_raises_and_can_be_used_again():
    with obedient(1, max_restarts=2) as envs:
        with pytest.raises(baton.ClosedError, match=r"code 3.*no step in 2 restarts"):
            envs.reset(options={"do": EXIT})
        envs.reset()
        assert step(envs, STEP)[0][0, 0] == 1
        with pytest.raises(baton.ClosedError, match=r"code 3.*during this call"):
            envs.call("obey", EXIT)
        assert step(envs, STEP)[3].tolist() == [True]
        with pytest.raises(baton.ClosedError, match="no step in 2 restarts"):
            for _ in range(6):  # Neither a truncation nor its reset counts as a step.
                step(envs, EXIT)


def test_a_failed_start_raises_its_cause_and_leaves_no_process():
    with pytest.raises(baton.ClosedError, match=r"code 4.*while it made"):
        VectorEnv([Obedient, lambda: os._exit(4)])
    with pytest.raises(RuntimeError, match="environment 1 observes"):
        VectorEnv([Obedient, partial(Sampler, BOX)])
    for settings in ({"num_workers": 0}, {"timeout": 0}, {"observation_mode": "any"}):
        with pytest.raises(baton.InvalidArgumentError):
            VectorEnv([Obedient], **settings)
    eventually(lambda: not children())


def test_an_exception_or_ctrl_c_loses_no_end_of_an_episode():
    gate = baton.share(np.zeros(1))
    with obedient(gate=gate) as envs:
        with pytest.raises(KeyError, match="no such move") as raised:
            step(envs, RAISE, END, STEP, STEP)
        assert "in obey" in str(raised.value.__cause__)
        del raised
        observations, _, terminated, _, _ = step(envs, STEP, STEP, STEP, STEP)
        assert (observations[:, 0].tolist(), terminated.tolist()) == ([1, 1, 2, 2], [0, 1, 0, 0])

        with pytest.raises(KeyboardInterrupt):
            step(envs, INTERRUPT, STEP, STEP, END)
        gate[0] = 1
        observations, _, terminated, _, _ = step(envs, STEP, STEP, STEP, STEP)
        assert (observations[:, 0].tolist(), terminated.tolist()) == ([3, 1, 4, 3], [0, 0, 0, 1])

        with pytest.raises(baton.InvalidArgumentError, match="3 actions for 4"):
            step(envs, STEP, STEP, STEP)
        envs.set_attr("state", np.zeros(3), [1])
        with pytest.raises(ValueError, match=r"shape \(3,\), but its space"):
            step(envs, STEP, STEP, STEP, STEP)


def test_a_call_that_raises_in_every_worker_leaves_no_failure_unread(tmp_path):
    begun, raised = tmp_path / "begun", tmp_path / "raised"

    def fail(env):
        if env.is_late:
            begun.touch()
        while not (raised if env.is_late else begun).exists():
            time.sleep(0.001)
        raise KeyError

    with obedient(2) as envs:
        envs.set_attr("is_late", [False, True])
        unread = baton.stats()["failures_unread"]
        with pytest.raises(KeyError):
            envs.apply(fail)
        raised.touch()
        envs.call("pid")
        gc.collect()
        assert baton.stats()["failures_unread"] == unread


def test_observations_are_converted_to_their_space_or_refused():
    class Literal(Obedient):
        def reset(self, *, seed=None, options=None):
            return options["make"](), {}

        def step(self, action):
            return np.zeros(2), 0.0, False, {}

    with VectorEnv([Literal]) as envs:
        for make in (lambda: np.float32([0, 2]), lambda: np.arange(4.0)[::2], lambda: [0, 2]):
            assert envs.reset(options={"make": make})[0].tolist() == [[0, 2]]
        swapped = np.array([0, 2], np.dtype(float).newbyteorder())
        assert envs.reset(options={"make": lambda: swapped})[0].tolist() == [[0, 2]]
        with pytest.raises(ValueError, match="returns 5 values, but this one gave 4"):
            step(envs, STEP)
        with pytest.raises(TypeError, match=r"complex128 .* but its space has float64"):
            envs.reset(options={"make": lambda: np.ones(2, complex)})


def test_large_infos_and_options_arrive_whole():
    class Wordy(Obedient):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)[0], options

    words = {"text": "x" * 100_000, "array": np.arange(50_000)}
    with pair([Wordy] * 3) as (ours, sync):
        assert_same(ours.reset(seed=0, options=words), sync.reset(seed=0, options=words))
        words["text"] = "y" * 100_000
        assert_same(ours.reset(seed=0, options=words), sync.reset(seed=0, options=words))
        os.kill(ours.call("pid")[0], signal.SIGKILL)
        assert ours.reset(seed=0, options=words)[1]["text"].tolist() == [words["text"]] * 3


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_idle_workers_close_their_environments_and_hung_ones_are_killed(ending):
    closed = baton.share(np.zeros(1))

    class Closing(Obedient):
        def close(self):
            closed[0] += 1

    envs = VectorEnv([Closing] * 2, num_workers=2)
    envs.reset()
    pids = envs.call("pid")
    envs.send([HANG], [1])
    if ending == "close":
        envs.close()
        assert all(map(is_gone, pids))
        with pytest.raises(baton.ClosedError, match="has been closed"):
            envs.reset()
    else:
        del envs
        gc.collect()
    eventually(lambda: not children())
    assert closed[0] == 1


def test_an_actor_can_have_one():
    assert baton.spawn(Trainer).rollout.ask().get() == 1


def test_a_daemon_process_can_have_one_and_no_worker_outlives_its_kill(tmp_path):
    program = start_program(
        tmp_path,
        """
        import multiprocessing, os, signal, sys
        import baton
        assert "gymnasium" not in sys.modules

        def train(inherited):
            try:
                inherited.step([0])
            except baton.ClosedError:
                inherited.close()
            envs = VectorEnv([Obedient] * 2, num_workers=2)
            envs.reset()
            print(*envs.call("pid"), flush=True)
            envs.send([HANG], [0])
            os.kill(os.getpid(), signal.SIGKILL)

        if __name__ == "__main__":
            from vector_envs import HANG, Obedient
            from baton.envs import VectorEnv

            envs = VectorEnv([Obedient])
            envs.reset()
            forks = multiprocessing.get_context("fork")
            child = forks.Process(target=train, args=[envs], daemon=True)
            child.start()
            child.join()
            assert envs.step([0])[0][0, 0] == 1
        """,
    )
    code, output, errors = finish(program)
    assert (code, errors, len(output.split())) == (0, "", 2)
    eventually(lambda: all(is_gone(int(pid)) for pid in output.split()))
