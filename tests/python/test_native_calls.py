"""A call runs no Python code of Baton's, and its native methods behave as functions do."""

import asyncio
import copy
import gc
import inspect
import pickle
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from cast import HERE, Runs
from support import PATIENCE

import baton


class Profiled(baton.Actor):
    def __init__(self):
        self.names = []

    def add(self, first, second=0):
        return first + second

    def begin(self):
        sys.setprofile(recorder(self.names))

    def end(self):
        sys.setprofile(None)
        names, self.names = self.names, []
        return names


def recorder(names):
    return lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name)


def test_calls_and_channels_run_no_frame_of_batons_on_either_side():
    actor = baton.spawn(Profiled, options=HERE)
    sender, receiver = baton.channel(1)

    def use():
        actor.begin.tell()
        actor.add.tell(1)
        assert actor.add.ask(1, second=2).get(PATIENCE) == 3
        sender.send(4)
        assert receiver.recv(timeout=PATIENCE) == 4
        return actor.end.ask().get()

    use()  # The first call of each method looks it up.
    names = []
    gc.disable()  # Or it might run the finalizers of other tests' objects.
    sys.setprofile(recorder(names))
    try:
        theirs = use()
    finally:
        sys.setprofile(None)
        gc.enable()
    assert (names, theirs) == (["use"], ["add", "add", "end"])


def test_native_methods_check_their_arguments():
    sender, receiver = baton.channel(1)
    future = baton.spawn(Runs, options=HERE).read.ask()
    for call, text in [
        (lambda: sender.send(), "missing the argument 'item'"),
        (lambda: sender.send(1, 2, 3), "too many"),
        (lambda: sender.send(1, item=1), "multiple values for argument 'item'"),
        (lambda: receiver.recv(seconds=1), r"Receiver.recv\(\) got an unexpected keyword"),
        (lambda: future.is_ready(1), "too many"),
        (lambda: baton.Future.get(), "'self'"),
        (lambda: baton.Future.get(sender), "Future"),
        (lambda: baton.Method.ask(future), "Method"),
        (lambda: baton.Receiver.recv(sender), "Receiver"),
        (lambda: baton.Future(), "Future"),
    ]:
        with pytest.raises(TypeError, match=text):
            call()
    with pytest.raises(AttributeError):
        baton.Method.__new__(baton.Method).ask()


def test_native_methods_can_be_inspected_copied_and_sent():
    sender, receiver = baton.channel(1)
    assert list(inspect.signature(sender.send).parameters) == ["item", "timeout"]
    assert pickle.loads(pickle.dumps(baton.Future.get)) is copy.deepcopy(baton.Future.get)
    assert weakref.WeakMethod(sender.send)() == sender.send
    baton.spawn(Runs, options=HERE).run.tell(sender.send, 5)
    assert receiver.recv(PATIENCE) == 5


class LoadsSlowly:
    is_loading, may_finish = threading.Event(), threading.Event()

    def __reduce__(self):
        return load_slowly, ()


def load_slowly():
    LoadsSlowly.is_loading.set()
    assert LoadsSlowly.may_finish.wait(PATIENCE)
    return []


def test_threads_that_get_one_future_get_one_object():
    future = baton.spawn(Runs, options=HERE).run.ask(LoadsSlowly)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(future.get)
        assert LoadsSlowly.is_loading.wait(PATIENCE)
        threading.Timer(0.01, LoadsSlowly.may_finish.set).start()
        assert future.get() is first.result()


def test_a_future_in_a_cycle_with_its_reply_is_collected():
    future = baton.spawn(Runs, options=HERE).run.ask(set)
    future.get(PATIENCE).add(future)
    reply = weakref.ref(future.get())
    del future
    gc.collect()
    assert reply() is None


class Cancelled(baton.Actor):
    def cancel(self):
        raise asyncio.CancelledError

    def ping(self):
        return "pong"


def test_plain_method_that_is_cancelled_fails_only_its_ask():
    actor = baton.spawn(Cancelled, options=HERE)
    with pytest.raises(baton.Error, match="the method was cancelled"):
        actor.cancel.ask().get(PATIENCE)
    assert actor.ping.ask().get(PATIENCE) == "pong"
