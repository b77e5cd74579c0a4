"""Baton's contexts by their names in the standard library."""

import multiprocessing
import pickle

import pytest
from support import finish, scaled, start_program

import baton.multiprocessing as mp

METHODS = ("fork", "spawn", "forkserver")


@pytest.mark.parametrize("method", METHODS)
def test_a_name_gives_batons_context_which_tells_libraries_the_plain_method(method):
    name = f"baton-{method}"
    context = multiprocessing.get_context(name)
    assert context is mp.get_context(method) is mp.get_context(name)
    assert context is multiprocessing.get_context("fork").get_context(name)
    assert context.get_start_method() == method
    assert name in multiprocessing.get_all_start_methods()
    assert pickle.loads(pickle.dumps(multiprocessing.Queue)) is multiprocessing.Queue
    with pytest.raises(ValueError, match="cannot find context for 'baton-thread'"):
        multiprocessing.get_context("baton-thread")


UNTOUCHED = """
import sys
import {}, {}

default, *others = multiprocessing.get_all_start_methods()
assert not default.startswith("baton") and "baton-spawn" in others
assert "baton.multiprocessing" not in sys.modules
assert multiprocessing.get_context("baton") is baton.multiprocessing.get_context(default)
assert multiprocessing.get_start_method(allow_none=True) is None
multiprocessing.set_start_method("spawn")
assert multiprocessing.get_context("baton") is baton.multiprocessing.get_context("spawn")
assert type(multiprocessing.Lock()).__module__ == "multiprocessing.synchronize"
"""


@pytest.mark.parametrize("order", [("baton", "multiprocessing"), ("multiprocessing", "baton")])
def test_importing_baton_or_using_a_name_changes_no_default(tmp_path, order):
    assert finish(start_program(tmp_path, UNTOUCHED.format(*order))) == (0, "", "")


AS_DEFAULT = """
import multiprocessing
import sys
from multiprocessing import JoinableQueue as EarlyQueue, Pool as EarlyPool

def report(queue):
    ours = hasattr(multiprocessing.current_process(), "_ends_with_parent")
    queue.put((multiprocessing.get_start_method(), type(multiprocessing.Lock()).__module__, ours))

def run(context, queue):
    child = context.Process(target=report, args=(queue,))
    child.start()
    child.join()
    assert child.exitcode == 0
    return queue.get()

if __name__ == "__main__":
    import baton  # Here, so that a spawned child has not imported it when it hears the method.

    name = sys.argv[1]
    multiprocessing.set_start_method(name)
    assert multiprocessing.get_start_method() == name
    assert multiprocessing.get_context() is multiprocessing.get_context(name)
    assert type(multiprocessing.Pipe()[0]).__module__.startswith("baton.")
    assert type(multiprocessing.Queue()) is baton.multiprocessing.queue.Queue
    expected = name, "baton.multiprocessing._locks", True
    assert run(multiprocessing, multiprocessing.Queue()) == expected
    assert run(multiprocessing.get_context(), EarlyQueue()) == expected
    standard = multiprocessing.get_context("spawn")
    assert run(standard, standard.Queue()) == ("spawn", "multiprocessing.synchronize", False)
    for make_pool in (multiprocessing.Pool, EarlyPool):
        with make_pool(1) as pool:
            assert pool.map(abs, [-1, 2]) == [1, 2]
"""


@pytest.mark.parametrize("method", scaled(("spawn",), METHODS))
def test_a_name_can_be_the_default_of_a_program_and_its_children(tmp_path, method):
    assert finish(start_program(tmp_path, AS_DEFAULT, f"baton-{method}")) == (0, "", "")
