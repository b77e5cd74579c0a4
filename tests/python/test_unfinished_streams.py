"""A stream that an actor's end leaves unfinished is cut off, wherever the actor had its sender."""

import gc

import pytest
from support import PATIENCE

import baton

EVERYWHERE = pytest.mark.parametrize("own_process", [True, False], ids=["process", "thread"])


class Streamer(baton.Actor):
    async def relay_async(self, source, sender):
        async for item in source:
            await sender.send_async(item)

    def relay_stored(self, source, sender):
        self.sender = sender
        for item in source:
            self.sender.send(item)

    def from_a_cycle(self, sender):
        def step():
            baton.context().after(0.01, step)
            return sender

        sender.send(0)
        step()

    def through_the_outbox(self, sender):
        for item in range(20):
            baton.context().tell(sender, item)

    def page_by_page(self, pages, sender, last, number=0):
        def send_on(page):
            sender.send(page.get())
            if number != last:
                self.page_by_page(pages, sender, last, number + 1)

        baton.context().then(pages.page.ask(number), send_on)

    def page(self, number):
        baton.context().after(0.01, baton.context().defer().reply, number)

    def stop(self, gate):
        list(gate)
        baton.context().stop()

    def trip(self):
        raise ValueError("tripped")


def spawn(own_process):
    return baton.spawn(Streamer, options=baton.SpawnOptions(own_process=own_process))


def items_before_the_cut(receiver):
    items = []
    with pytest.raises(baton.CutOffError):
        while True:
            items.append(receiver.recv(PATIENCE))
    return items


@EVERYWHERE
@pytest.mark.parametrize("method", ["relay_async", "relay_stored"])
def test_a_relay_that_is_given_up_does_not_pass_for_finished(own_process, method):
    (opener, source), (sender, receiver) = baton.channel(1), baton.channel(1)
    opener.send(0)
    with baton.Supervisor() as supervisor, sender:
        relay = supervisor.spawn(Streamer, options=baton.ChildOptions(own_process=own_process))
        future = getattr(relay, method).ask(source, sender)
    with pytest.raises(baton.ClosedError, match="stopped waiting"):
        future.get(PATIENCE)
    assert items_before_the_cut(receiver) == [0]


@pytest.mark.parametrize("end", ["restart", "kill", "trip"])
def test_a_sender_in_a_reference_cycle_goes_with_its_actor(end):
    sender, receiver = baton.channel(1)
    gc.disable()
    try:
        with baton.Supervisor() as supervisor:
            actor = supervisor.spawn(Streamer, options=baton.ChildOptions(own_process=False))
            with sender:
                actor.from_a_cycle.ask(sender).get()
            ends = {"restart": supervisor.restart, "kill": baton.kill}
            ends[end](actor) if end in ends else actor.trip.tell()
            assert items_before_the_cut(receiver) == [0]
    finally:
        gc.enable()


@EVERYWHERE
def test_items_in_the_outbox_of_a_killed_actor_cut_their_stream(own_process):
    actor, (sender, receiver) = spawn(own_process), baton.channel(4)
    with sender:
        actor.through_the_outbox.ask(sender).get()
    baton.kill(actor)
    baton.join(actor)
    assert items_before_the_cut(receiver)[:4] == [0, 1, 2, 3]


@EVERYWHERE
def test_a_request_that_a_stop_drops_cuts_the_stream_that_it_asked_for(own_process):
    actor, (opener, gate), (sender, receiver) = spawn(own_process), *map(baton.channel, (1, 1))
    with opener, sender:
        actor.stop.tell(gate)
        actor.through_the_outbox.tell(sender)
    assert items_before_the_cut(receiver) == []


@EVERYWHERE
def test_so_does_one_that_waits_in_a_supervised_ref(own_process):
    (opener, gate), (sender, receiver) = map(baton.channel, (1, 1))
    with baton.Supervisor() as supervisor, opener, sender:
        actor = supervisor.spawn(Streamer, options=baton.ChildOptions(own_process=own_process))
        actor.stop.tell(gate)
        actor.through_the_outbox.tell(sender)
        baton.stop(actor)
    assert items_before_the_cut(receiver) == []


@EVERYWHERE
def test_a_drain_follows_a_chain_of_callbacks(own_process):
    pages, actor, (sender, receiver) = spawn(False), spawn(own_process), baton.channel(20)
    with sender:
        actor.page_by_page.tell(pages, sender, 19)
    baton.drain(actor)
    assert list(receiver) == list(range(20))


@EVERYWHERE
def test_a_chain_that_a_drain_gives_up_cuts_its_stream(own_process):
    baton.configure(stop_timeout=1)
    pages, actor, (sender, receiver) = spawn(False), spawn(own_process), baton.channel(20)
    with sender:
        actor.page_by_page.tell(pages, sender, None)
    baton.drain(actor)
    items = items_before_the_cut(receiver)
    assert items == list(range(len(items)))


@EVERYWHERE
def test_a_stop_cuts_the_stream_of_a_callback_that_it_drops(own_process):
    pages, actor, (sender, receiver) = spawn(False), spawn(own_process), baton.channel(10_000)
    with sender:
        actor.page_by_page.ask(pages, sender, None).get()
    baton.stop(actor)
    items = items_before_the_cut(receiver)
    assert items == list(range(len(items)))
