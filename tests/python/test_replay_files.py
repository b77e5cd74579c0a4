"""Saved and supervised replays. The C++ tests cover forged files, and savers that fall behind."""

import asyncio
import logging
import os
import re
import signal
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import replay_samples
from replay_samples import FOLDER, Senses, Side, Step
from support import PATIENCE, children, eventually, finish, scaled, start_program, stop_all_threads

import baton


@pytest.fixture
def path(tmp_path):
    return tmp_path / "steps.replay"


def stamps_in(path):
    """The records of a file, which are their own keys."""
    replay = baton.load_replay(path)
    return sorted(set(replay.sample(200).records.tolist())) if replay.stats().size else []


@pytest.mark.parametrize("name", ["records", "episodes", "fifo", "empty"])
def test_a_loaded_replay_goes_on_as_the_original_would(name, path):
    make = getattr(replay_samples, name)
    make().save(path)
    for saved in path, FOLDER / f"{name}.replay":
        original, loaded = make(), baton.load_replay(saved)
        assert loaded.stats() == original.stats()
        if name != "episodes":
            record = replay_samples.step_of(9) if name == "records" else 6
            assert loaded.insert(record) == original.insert(record)
        count = 4 if name == "fifo" else 30
        with np.printoptions(threshold=10**6):
            assert repr(loaded.sample(count)) == repr(original.sample(count))


def test_a_stored_file_has_its_options_and_kinds():
    replay = baton.load_replay(FOLDER / "records.replay")
    step, keys, probabilities = replay.sample(510)
    assert type(step) is Step and type(step.obs) is Senses and type(step.obs.extras) is OrderedDict
    assert [type(key) for key in step.obs.extras["keyed"]] == [int, Side, np.int64]
    assert set(keys) == {2, 3, 4, 5} and (step.stamp == keys + 1).all()
    assert step.prompt == ["é" * stamp for stamp in step.stamp]
    assert np.allclose(probabilities, step.stamp / 18)
    with pytest.raises(baton.TimedOutError, match=r'"Steps" for writers to catch up'):
        replay.sample(1, timeout=0)


def test_a_file_from_cpp_opens_with_its_jump_of_keys():
    records, keys, _ = baton.load_replay(FOLDER / "restarted.replay").sample(50)
    assert set(keys) == {0, 1, 4} and (records.stamp == keys).all()


def test_a_file_imports_no_module_and_holds_no_definition(tmp_path, path):
    saving = """
        import sys, dataclasses, baton, replay_samples
        if __name__ == "__main__":
            @dataclasses.dataclass
            class Local:
                step: object
            replay = baton.replay(1)
            replay.insert(Local(replay_samples.Senses(1, {replay_samples.Side.LEFT: 2})))
            replay.save(sys.argv[1])
            assert type(baton.load_replay(sys.argv[1]).sample(1).records) is Local
    """
    loading = """
        import sys, baton
        records = baton.load_replay(sys.argv[1]).sample(1).records
        print(type(records).__name__, records.step.extras[3], "replay_samples" in sys.modules)
    """
    assert finish(start_program(tmp_path, saving, path)) == (0, "", "")
    assert b"__main__:Local" in path.read_bytes() and b"__main__:Local " not in path.read_bytes()
    assert finish(start_program(tmp_path, loading, path)) == (0, "Record [2] False\n", "")


def test_any_cut_or_changed_byte_is_named(path):
    whole = (FOLDER / "episodes.replay").read_bytes()
    for at in [*range(70), *range(70, len(whole), scaled(37, 1)), len(whole) - 1]:
        path.write_bytes(whole[:at])
        with pytest.raises(baton.MalformedError, match=r"steps\.replay.*truncated"):
            baton.load_replay(path)
        path.write_bytes(whole[:at] + bytes([whole[at] ^ (1 << at % 8)]) + whole[at + 1 :])
        with pytest.raises(baton.MalformedError, match="magic" if at < 8 else "checksum"):
            baton.load_replay(path)
    path.write_bytes(whole + b"..")
    with pytest.raises(baton.MalformedError, match="2 bytes after its end"):
        baton.load_replay(path)


def test_what_is_no_file_is_refused(tmp_path, path):
    replay = baton.replay(1)
    for use in replay.save, baton.load_replay:
        with pytest.raises(baton.UnsupportedError, match="is a directory"):
            use(tmp_path)
        with pytest.raises(baton.NotFoundError, match="missing"):
            use(tmp_path / "missing" / "file")
        with pytest.raises(baton.InvalidArgumentError, match="empty"):
            use("")
    asyncio.run(replay.save_async(path))
    assert os.listdir(tmp_path) == [path.name]


def test_a_save_is_of_one_moment_while_a_writer_laps_it(path):
    width, capacity = 1 << 13, scaled(200, 20_000)
    replay, is_done = baton.replay(capacity), threading.Event()

    def write():
        while not is_done.is_set():
            stamps = replay.stats().inserted + np.arange(capacity // 2)
            replay.insert_batch(np.repeat(stamps[:, None], width, axis=1))

    with ThreadPoolExecutor() as threads:
        writing = threads.submit(write)
        try:
            eventually(lambda: replay.stats().inserted > capacity)
            replay.save(path)
        finally:
            is_done.set()
        writing.result()
    loaded = baton.load_replay(path)
    records, keys, _ = loaded.sample(200)
    assert loaded.stats().size == capacity and (records == keys[:, None]).all()


class Saver(baton.Actor):
    def save(self, replay, folder, name):
        os.chdir(folder)
        replay.save(name)

    def fill_the_disk(self, replay, path):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        replay.save(path)


def test_a_save_is_the_callers_own_and_one_that_fails_keeps_the_old_file(tmp_path, path):
    replay, saver = baton.replay(4), baton.spawn(Saver)
    replay.insert(bytes(scaled(3, 70) << 20))  # More than a piece, or than a message.
    saver.save.ask(replay, tmp_path, path.name).get(PATIENCE)
    replay.insert(b"")
    with pytest.raises(baton.ExhaustedError, match="ulimit -f"):
        saver.fill_the_disk.ask(replay, path).get(PATIENCE)
    assert os.listdir(tmp_path) == [path.name]
    assert baton.load_replay(path).sample(1).records == [bytes(scaled(3, 70) << 20)]
    replay.save(path, timeout=PATIENCE)


def test_a_program_that_is_killed_in_mid_save_leaves_only_the_old_file(tmp_path):
    source = """
        import asyncio, os, sys, numpy as np, baton
        def has_a_draft():
            for fd in os.listdir("/proc/self/fd"):
                try:
                    if os.readlink(f"/proc/self/fd/{fd}").startswith(os.getcwd() + "/"):
                        return os.stat(int(fd)).st_size > 0
                except OSError:
                    pass
        async def main():
            os.chdir(sys.argv[1])
            replay = baton.replay(1 << 10)
            replay.insert(np.zeros(1 << 15, np.uint8))
            replay.save("file")
            replay.insert_batch(np.zeros((1 << 10, 1 << 15), np.uint8))
            saving = asyncio.create_task(replay.save_async("file"))
            while not has_a_draft() and not saving.done():
                await asyncio.sleep(0)
            os.kill(os.getpid(), 9)
        asyncio.run(main())
    """
    (folder := tmp_path / "saves").mkdir()
    assert finish(start_program(tmp_path, source, folder))[0] == -signal.SIGKILL
    assert os.listdir(folder) == ["file"]
    assert baton.load_replay(folder / "file").stats().inserted in (1, 1025)  # If it was too late.


def host_of_replay():
    (pid,) = [pid for pid, command in children().items() if "host_replay" in command]
    return pid


class Learner(baton.Actor):
    def sample(self, replay, count, begun):
        begun.send(None)
        return replay.sample(count).records


def test_a_supervised_replay_comes_back_behind_the_same_handle(path):
    with baton.Supervisor() as supervisor, ThreadPoolExecutor() as threads:
        replay = baton.replay(
            8,
            sampling="prioritized",
            priority_exponent=1,
            min_size=5,
            supervisor=supervisor,
            path=path,
            save_every=None,
        )
        learner = baton.spawn(Learner)
        replay.insert_batch(np.array([[0], [1]]))
        replay.save(path)
        assert replay.insert_batch(np.array([[2], [3]])) == 2
        begun, beginning = baton.channel(1)
        waiting = learner.sample.ask(replay, 100, begun)
        beginning.recv(PATIENCE)
        for _ in range(100):  # Until it waits for its turn.
            replay.stats()

        stop_all_threads(host_of_replay())
        inserting = threads.submit(replay.insert_batch, np.array([[4], [5], [6]]))
        os.kill(host_of_replay(), signal.SIGKILL)
        assert inserting.result(PATIENCE) == 4
        assert set(waiting.get(PATIENCE).flat) == {0, 1, 4, 5, 6}

        assert replay.update_priorities([1, 2, 3, 5], [0, 1e9, 1e9, 0]) == 2
        records, keys, probabilities = replay.sample(100)
        assert set(keys) == {0, 4, 6} and (records[:, 0] == keys).all()
        assert np.allclose(probabilities, 1 / 3)
        with pytest.raises(baton.InvalidArgumentError, match="the key 7"):
            replay.update_priorities([7], [1])

        replay.close()
        os.kill(host_of_replay(), signal.SIGKILL)
        with pytest.raises(baton.ClosedError, match="has been closed"):
            replay.insert(np.array([7]))
    with pytest.raises(baton.ClosedError):
        replay.stats()


def test_waits_of_coroutines_and_writers_of_episodes_go_on_after_a_crash(path):
    async def main(replay):
        writer = replay.writer()
        for stamp in range(4):
            await writer.append_async({"obs": stamp})
            if stamp == 1:
                await replay.save_async(path)
        sampling = asyncio.create_task(replay.sample_async(100))
        for _ in range(10):  # Until it waits for its turn.
            await asyncio.to_thread(replay.stats)
        os.kill(host_of_replay(), signal.SIGKILL)
        for stamp in range(4, 8):
            assert await writer.append_async({"obs": stamp}) == stamp
        return await sampling

    with baton.Supervisor() as supervisor:
        episodes = baton.Episodes(next=["obs"])
        replay = baton.replay(20, min_size=4, episodes=episodes, supervisor=supervisor, path=path)
        records, keys, _ = asyncio.run(main(replay))
    assert set(keys) == {0, 4, 5, 6} and (records["next_obs"] == keys + 1).all()


def test_a_supervised_replay_saves_by_itself_and_resumes(tmp_path, caplog):
    (folder := tmp_path / "saves").mkdir()
    path = folder / "file"
    with baton.Supervisor() as supervisor:
        replay = baton.replay(8, supervisor=supervisor, path=path, save_every=0.02)
        replay.insert(0)
        eventually(path.exists)
        folder.rename(tmp_path / "away")
        with caplog.at_level(logging.ERROR):
            replay.insert(1)
            eventually(lambda: re.search(r"cannot save the replay to .*saves/file", caplog.text))
        (tmp_path / "away").rename(folder)
        eventually(lambda: stamps_in(path) == [0, 1])

    with baton.Supervisor() as supervisor:
        with pytest.raises(baton.InvalidArgumentError, match="another value for capacity"):
            baton.replay(9, supervisor=supervisor, path=path)
        assert baton.replay(8, supervisor=supervisor, path=path).insert(2) == 2
    assert stamps_in(path) == [0, 1, 2]


def test_a_supervised_replay_saves_a_change_of_priorities_alone(path):
    first = baton.replay(2, sampling="prioritized")
    first.insert_batch(np.arange(2))
    first.save(path)
    with baton.Supervisor() as supervisor:
        replay = baton.replay(2, sampling="prioritized", supervisor=supervisor, path=path)
        replay.update_priorities([0], [0])
    assert stamps_in(path) == [1]


def test_supervision_needs_both_a_supervisor_and_a_path(path):
    with pytest.raises(baton.InvalidArgumentError, match="with a `supervisor`"):
        baton.replay(1, path=path)
    with baton.Supervisor() as supervisor:
        with pytest.raises(baton.InvalidArgumentError, match="needs a `path`"):
            baton.replay(1, supervisor=supervisor)
        with pytest.raises(baton.InvalidArgumentError, match="save_every"):
            baton.replay(1, supervisor=supervisor, path=path, save_every=0)
        with pytest.raises(baton.NotFoundError, match="cannot save the replay"):
            baton.replay(1, supervisor=supervisor, path=path / "missing")
