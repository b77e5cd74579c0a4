"""An actor that ends in order waits for the replies that its last messages have asked for."""

import threading
import time

import pytest
from support import PATIENCE, eventually

import baton

COUNT = 5


class Back(baton.Actor):
    def slowly(self, number):
        time.sleep(0.05)
        return number

    def by_timer(self, number):
        baton.context().after(0.3, baton.context().defer().reply, number)

    @baton.batched(max_size=100, max_delay=0.3)
    def in_a_batch(self, numbers):
        return numbers

    def never(self, number):
        self.promise = baton.context().defer()


class Front(baton.Actor):
    def __init__(self, back, method):
        self.call = getattr(back, method)

    def forward(self, number):
        return self.call.ask(number)

    @baton.batched(max_size=100, max_delay=None)
    def forward_batch(self, numbers):
        return self.call.ask(numbers)

    def wait(self, number):
        return self.call.ask(number).get()

    def call_back(self, number):
        promise = baton.context().defer()
        baton.context().then(self.call.ask(number), lambda future: promise.reply(future.get()))

    def call_back_twice(self, number):
        promise, then = baton.context().defer(), baton.context().then

        def ask_again(first):
            then(self.call.ask(first.get()), lambda second: promise.reply(second.get()))

        then(self.call.ask(number), ask_again)

    def in_a_thread(self, number):
        promise = baton.context().defer()
        threading.Thread(target=lambda: promise.reply(self.wait(number))).start()

    def ping(self):
        pass

    def fill(self, sender):
        while True:
            sender.send(0)

    def poll(self, number):
        baton.context().then(self.call.ask(number), lambda _: self.poll(number))


def ask_all(method):
    return [method.ask(number) for number in range(COUNT)]


def replies(futures):
    return [int(future.get(PATIENCE)) for future in futures]


@pytest.mark.parametrize("method", ["slowly", "by_timer", "in_a_batch"])
@pytest.mark.parametrize("way", ["forward", "wait", "call_back", "in_a_thread"])
def test_a_supervisors_end_waits_for_an_actor_outside(way, method):
    back = baton.spawn(Back)
    with baton.Supervisor() as supervisor:
        futures = ask_all(getattr(supervisor.spawn(Front, back, method), way))
    assert replies(futures) == list(range(COUNT))


@pytest.mark.parametrize("own_process", [True, False], ids=["process", "thread"])
@pytest.mark.parametrize("end", [baton.drain, id], ids=["drained", "dropped"])
@pytest.mark.parametrize("way", ["forward", "forward_batch", "call_back", "call_back_twice"])
def test_an_actor_that_runs_out_of_mail_waits(way, end, own_process):
    options = baton.SpawnOptions(own_process=own_process)
    front = baton.spawn(Front, baton.spawn(Back), "slowly", options=options)
    futures, down = ask_all(getattr(front, way)), baton.monitor(front)
    end(front)
    del front
    assert replies(futures) == list(range(COUNT))
    assert down.get(PATIENCE).reason.cause == "normal"


@pytest.mark.parametrize("own_process", [True, False], ids=["process", "thread"])
@pytest.mark.parametrize("way", ["forward", "forward_batch", "call_back", "call_back_twice"])
def test_a_graceful_restart_waits(way, own_process):
    back, options = baton.spawn(Back), baton.ChildOptions(own_process=own_process)
    with baton.Supervisor() as supervisor:
        front = supervisor.spawn(Front, back, "by_timer", options=options)
        before = ask_all(getattr(front, way))
        front.ping.ask().get()
        restarted = supervisor.restart(front)
        after = ask_all(getattr(front, way))
        restarted.get(PATIENCE)
        if way == "forward_batch":
            baton.drain(front)  # The successor's batch would wait to be full.
        assert replies(before) == replies(after) == list(range(COUNT))


def test_a_graceful_restart_does_not_wait_long_for_a_reply():
    back = baton.spawn(Back)
    with baton.Supervisor(stop_timeout=None) as supervisor:
        front = supervisor.spawn(Front, back, "never")
        future = front.forward.ask(0)
        front.ping.ask().get()
        supervisor.restart(front).get(PATIENCE)
        with pytest.raises(baton.ClosedError):
            future.get(PATIENCE)


def test_a_callback_that_a_restart_does_not_wait_for_is_counted_and_logged(caplog):
    back = baton.spawn(Back)
    with baton.Supervisor(stop_timeout=4) as supervisor:
        front = supervisor.spawn(Front, back, "never")
        front.poll.ask(0).get()
        supervisor.restart(front).get(PATIENCE)
    assert eventually(lambda: baton.stats()["messages_lost"]) == 1
    baton.shutdown()
    assert '1 message to "Front" was lost: it was restarted' in caplog.text


def test_a_graceful_restart_that_is_held_up_is_logged(caplog):
    sender, receiver = baton.channel(1)
    with baton.Supervisor(stop_timeout=11) as supervisor, sender:
        front = supervisor.spawn(Front, baton.spawn(Back), "never")
        front.fill.tell(sender)
        receiver.recv(PATIENCE)
        supervisor.restart(front).get(PATIENCE)
    baton.shutdown()
    assert caplog.text.count('waiting for "Front" to stop for its restart') == 2
    assert 'gave up waiting for "Front"' in caplog.text


def test_a_drain_ends_a_loop_of_callbacks_by_name_at_the_limit(caplog):
    baton.configure(stop_timeout=1)
    front = baton.spawn(Front, baton.spawn(Back), "slowly")
    front.poll.ask(0).get()
    baton.drain(front)
    assert baton.join(front, PATIENCE).cause == "normal"
    baton.shutdown()
    assert 'gave up waiting for "Front", which is drained' in caplog.text


@pytest.mark.parametrize("way", ["forward", "call_back"])
def test_a_drain_gives_up_a_reply_by_name_at_the_limit(way, caplog):
    baton.configure(stop_timeout=1)
    back = baton.spawn(Back)
    front = baton.spawn(Front, back, "never")
    future = getattr(front, way).ask(0)
    baton.drain(front)
    with pytest.raises(baton.ClosedError):
        future.get(PATIENCE)
    baton.shutdown()
    assert 'gave up waiting for "Front", which is drained and awaits a reply' in caplog.text


def test_a_supervisors_end_does_not_wait_for_a_forwarded_reply_that_cannot_come():
    back = baton.spawn(Back)
    with baton.Supervisor(stop_timeout=None) as supervisor:
        future = supervisor.spawn(Front, back, "never").forward.ask(0)
    with pytest.raises(baton.ClosedError):
        future.get(PATIENCE)
