"""How a supervised replay ends, and what its next start finds."""

import contextlib
import logging
import os
import signal

import numpy as np
import pytest
from support import PATIENCE, children, eventually, finish, scaled, start_program, stop_all_threads

import baton


@pytest.fixture
def path(tmp_path):
    return tmp_path / "steps.replay"


def signal_host(number):
    (pid,) = [pid for pid, command in children().items() if "host_replay" in command]
    if number == signal.SIGSTOP:
        stop_all_threads(pid)
    else:
        os.kill(pid, number)


@pytest.fixture
def when_awaited(monkeypatch):
    """Takes what to do once the log says that a last save is waited for."""
    monkeypatch.setattr("baton._supervisor.FAILED_GRACE", 0.01)
    actions = []

    def notice(record):
        if "waiting for the last save" in record.getMessage():
            actions.pop()()
        return True

    logging.getLogger("baton").addFilter(notice)
    yield actions.append
    logging.getLogger("baton").removeFilter(notice)


@pytest.mark.parametrize("cause", [KeyboardInterrupt, ValueError])
def test_an_exception_leaves_the_block_only_after_the_last_save(cause, path, when_awaited, caplog):
    when_awaited(lambda: signal_host(signal.SIGCONT))
    with pytest.raises(cause), baton.Supervisor() as supervisor:
        baton.replay(8, supervisor=supervisor, path=path).insert(1)
        signal_host(signal.SIGSTOP)
        raise cause
    assert baton.load_replay(path).stats().size == 1
    assert "not saved" not in caplog.text and os.listdir(path.parent) == [path.name]


def test_a_second_ctrl_c_gives_the_save_up_and_the_log_counts_the_loss(path, when_awaited, caplog):
    def interrupt():
        raise KeyboardInterrupt

    when_awaited(interrupt)
    with pytest.raises(KeyboardInterrupt), baton.Supervisor(stop_timeout=None) as supervisor:
        replay = baton.replay(8, supervisor=supervisor, path=path)
        replay.insert(0)
        replay.save(path)
        replay.insert_batch(np.arange(3))
        signal_host(signal.SIGSTOP)
        raise KeyboardInterrupt
    eventually(lambda: "3 records were not saved" in caplog.text)


@pytest.mark.parametrize("cause", ["KeyboardInterrupt", "ValueError"])
def test_an_exception_ends_the_program_only_after_the_last_save(cause, tmp_path, path):
    count = scaled(16, 2000)
    source = f"""
        import sys, baton
        baton._exit.FAILED_GRACE = baton._exit._INTERRUPTED_GRACE = 0.001
        replay = baton.replay({count}, supervisor=baton.Supervisor(), path=sys.argv[1])
        for _ in range({count}):
            replay.insert(bytes(1 << 20))
        raise {cause}
    """
    assert cause in finish(start_program(tmp_path, source, path))[2]
    assert baton.load_replay(path).stats().size == count


def test_a_path_has_one_replay_until_its_program_is_killed(tmp_path, path):
    source = """
        import os, signal, sys, baton
        replay = baton.replay(8, supervisor=baton.Supervisor(), path=sys.argv[1])
        replay.insert(0)
        replay.save(sys.argv[1])
        print(flush=True)
        signal.pause()
    """
    baton.replay(8).save(path)
    (link := tmp_path / "link").symlink_to(path.name)
    first = start_program(tmp_path, source, link)
    with contextlib.ExitStack() as stack:
        stack.callback(finish, first)
        stack.callback(first.kill)
        first.stdout.readline()
        supervisor = stack.enter_context(baton.Supervisor())
        with pytest.raises(baton.InvalidArgumentError, match="another supervised replay"):
            baton.replay(8, supervisor=supervisor, path=path)
        first.kill()
        assert baton.replay(8, supervisor=supervisor, path=path).insert(1) == 1


def test_a_restart_fails_if_the_saved_file_has_gone(path, caplog):
    with baton.Supervisor(max_restarts=1) as supervisor:
        replay = baton.replay(8, supervisor=supervisor, path=path)
        replay.insert(0)
        replay.save(path)
        path.unlink()
        signal_host(signal.SIGKILL)
        with pytest.raises(baton.ClosedError):
            replay.insert(1, timeout=PATIENCE)
    eventually(lambda: "cannot load a replay" in caplog.text)


def test_a_new_rate_limit_counts_from_the_resume_and_a_deleted_file_comes_back(path):
    first = baton.replay(999)
    first.insert_batch(np.arange(500))
    first.sample(7)
    first.save(path)
    with baton.Supervisor() as supervisor:
        limit = {"samples_per_insert": 8, "min_size": 5, "tolerance": 4}
        baton.replay(999, supervisor=supervisor, path=path, **limit)
        path.unlink()
    replay = baton.load_replay(path)
    assert replay.stats() == first.stats()
    replay.insert(np.int64(0), timeout=0)
    replay.save(path)

    replay = baton.load_replay(path)
    with pytest.raises(baton.TimedOutError, match="samplers to catch up"):
        replay.insert(np.int64(0), timeout=0)
    replay.sample(13, timeout=0)
    with pytest.raises(baton.TimedOutError, match="writers to catch up"):
        replay.sample(1, timeout=0)


def test_names_may_be_reordered_and_a_changed_option_shows_both_values(path):
    def make(names, discount, **supervised):
        episodes = baton.Episodes(next=list(names), discount=discount)
        baton.replay(9, varying=list(names), episodes=episodes, **supervised).save(path)

    make("ab", 0.5)
    with baton.Supervisor() as supervisor:
        with pytest.raises(baton.InvalidArgumentError, match=r"discount, 0\.5 and not 0\.25"):
            make("ba", 0.25, supervisor=supervisor, path=path)
        make("ba", 0.5, supervisor=supervisor, path=path)
