"""A monitor gets its `Down`, and after the last message of the actor that has ended."""

import pytest
from support import PATIENCE

import baton

COUNT = 20


class Collector(baton.Actor):
    def __init__(self, written):
        self.written = written

    def watch(self, other):
        baton.context().monitor(other)

    @baton.batched(max_size=8, max_delay=None)
    def add(self, numbers):
        for number in numbers:
            self.written.send(int(number))

    def on_down(self, down):
        self.written.send("down")


class Reporter(baton.Actor):
    def report(self, collector):
        for number in range(COUNT):
            collector.add.tell(number)
        baton.context().stop()


def spawn(cls, *args, own_process=False):
    return baton.spawn(cls, *args, options=baton.SpawnOptions(own_process=own_process))


@pytest.mark.parametrize("own_process", [True, False], ids=["process", "thread"])
def test_a_down_does_not_pass_an_open_batch(own_process):
    sender, receiver = baton.channel(2 * COUNT)
    collector, reporter = spawn(Collector, sender, own_process=own_process), spawn(Reporter)
    collector.watch.ask(reporter).get()
    reporter.report.tell(collector)
    assert receiver.recv(PATIENCE) == 0
    seen = [0, *iter(lambda: receiver.recv(PATIENCE), "down")]
    assert seen == list(range(COUNT))


def test_a_monitor_that_is_drained_as_soon_as_the_end_is_known_gets_the_down():
    for _ in range(300):
        sender, receiver = baton.channel(1)
        collector, reporter = spawn(Collector, sender), spawn(Reporter)
        del sender
        collector.watch.ask(reporter).get()
        baton.stop(reporter)
        baton.join(reporter)
        baton.drain(collector)
        assert list(receiver) == ["down"]
