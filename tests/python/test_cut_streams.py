"""A stream whose sender or maker is lost does not end as a finished one does."""

import asyncio
import contextlib
import copy
import multiprocessing
import os
import select
import signal
import time

import pytest
from cast import HERE, THERE
from support import PATIENCE, finish, start_program

import baton

EVERYWHERE = pytest.mark.parametrize("place", [HERE, THERE], ids=["here", "there"])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def trip():
    raise ValueError("tripped")


def rest():
    pass


class Source(baton.Actor):
    def __init__(self, sender=None):
        self.kept = sender

    def pid(self):
        return os.getpid()

    def hold(self, gate):
        list(gate)

    def stream(self, sender, items, then=rest):
        for item in items:
            sender.send(item)
        then()

    def stream_in_block(self, sender, items, then):
        with sender:
            self.stream(sender, items, then)

    def stream_and_close(self, sender, items, then):
        self.stream(sender, items)
        sender.close()
        then()

    def stream_own(self, items, then=rest):
        self.stream(self.kept, items, then)

    def keep(self, sender):
        self.stored = sender
        sender.send(0)

    def keep_and_trip(self, sender):
        self.kept = sender
        trip()

    def relay(self, receiver, senders):
        for item in receiver:
            senders["out"].send(item)

    def hand_over(self, sender, other):
        other.stream_and_close.tell(sender, [1], die)

    def make(self, kind, *args):
        self.kept, receiver = getattr(baton, kind)(*args)
        return receiver

    def read(self, receiver):
        return outcome(receiver)


class Closer(Source):
    def on_stop(self, reason):
        self.stored.close()


def outcome(receiver):
    """The items, and why the stream is cut off or None."""
    items = []
    try:
        for item in receiver:
            items.append(item)
    except baton.CutOffError as error:
        return items, str(error)
    return items, None


def cut_channel(items=(0, 1, 2)):
    sender, receiver = baton.channel(8)
    source = baton.spawn(Source)
    pid = source.pid.ask().get()
    with sender:
        source.stream.tell(sender, items, die)
    return receiver, pid


def test_a_loss_outlasts_the_nodes_record_of_the_death():
    sender, receiver = baton.channel(4)
    source = baton.spawn(Source)
    source.stream.tell(sender, [1], die)
    baton.join(source, PATIENCE)
    del source
    time.sleep(4)
    sender.close()
    assert receiver.recv(PATIENCE) == 1
    with pytest.raises(baton.CutOffError, match=r'"Source".*signal 9'):
        receiver.recv(PATIENCE)


def test_iteration_gives_all_that_was_sent_and_then_names_the_killed_sender():
    receiver, pid = cut_channel()
    items, cut = outcome(receiver)
    assert items == [0, 1, 2]
    assert f'"Source" (pid {pid})' in cut and "signal 9" in cut
    assert select.select([receiver], [], [], 0)[0]
    for call in (receiver.recv, receiver.try_recv, lambda: receiver.recv_many(9)):
        with pytest.raises(baton.ClosedError) as raised:
            call()
        assert type(raised.value) is baton.CutOffError


def test_a_coroutine_and_a_batch_get_the_items_first_too():
    async def read(receiver, items):
        async for item in receiver:
            items.append(item)

    items = []
    with pytest.raises(baton.CutOffError):
        asyncio.run(read(cut_channel()[0], items))
    receiver, _ = cut_channel()
    with pytest.raises(baton.CutOffError):
        while True:
            items += receiver.recv_many(9)
    assert items == [0, 1, 2] * 2


@pytest.mark.parametrize("kind", ["channel", "broadcast"])
@pytest.mark.parametrize("then", [die, trip, rest])
def test_a_receiver_in_a_third_process_hears_how_the_stream_ends(kind, then):
    sender, receiver = getattr(baton, kind)(8)
    reader, source = baton.spawn(Source), baton.spawn(Source)
    read = reader.read.ask(receiver)
    with sender:
        source.stream.tell(sender, [0, 1], then)
    items, cut = read.get(PATIENCE)
    assert (items, cut is None) == ([0, 1], then is rest)


@pytest.mark.parametrize("kind", ["channel", "broadcast"])
@pytest.mark.parametrize("end", [baton.kill, baton.stop])
def test_a_killed_maker_cuts_the_stream_and_a_stopped_one_does_not(kind, end):
    maker = baton.spawn(Source)
    receiver = maker.make.ask(kind, 8).get()
    maker.stream_own.ask([0]).get()
    assert receiver.recv(PATIENCE) == 0
    end(maker)
    _, cut = outcome(receiver)
    assert cut is None if end is baton.stop else '"Source" (pid' in cut and "killed" in cut


@pytest.mark.parametrize("end", [baton.kill, baton.stop])
@pytest.mark.parametrize("items", [[], [0]], ids=["empty", "filled"])
def test_a_receiver_that_is_first_used_after_its_maker_has_ended(end, items):
    baton.configure(stop_timeout=0.2)  # So long the maker waits to hand its items over.
    maker = baton.spawn(Source)
    receiver = maker.make.ask("channel", 8).get()
    maker.stream_own.ask(items).get()
    end(maker)
    baton.join(maker)
    got, cut = outcome(receiver)
    assert (got, cut is None) == ([], end is baton.stop and not items)


def test_a_sender_that_was_closed_before_the_death_is_not_lost():
    for _ in range(5):
        sender, receiver = baton.channel(8)
        relay, source = baton.spawn(Source), baton.spawn(Source)
        relay.hand_over.ask(sender, source).get()
        baton.join(source)
        sender.close()
        assert outcome(receiver) == ([1], None)


@EVERYWHERE
def test_an_exception_that_ends_the_actor_cuts_the_stream(place):
    sender, receiver = baton.channel(8)
    source = baton.spawn(Source, options=place)
    with sender:
        source.stream.tell(sender, [0], trip)
    items, cut = outcome(receiver)
    assert items == [0] and '"Source"' in cut and "tripped" in cut


@EVERYWHERE
def test_an_asked_relay_passes_a_cut_on(place):
    sender, receiver = baton.channel(8)
    relay = baton.spawn(Source, options=place)
    with sender, pytest.raises(baton.CutOffError):
        relay.relay.ask(cut_channel()[0], {"out": sender}).get()
    items, cut = outcome(receiver)
    assert items == [0, 1, 2] and "signal 9" in cut


@EVERYWHERE
def test_a_failed_ask_cuts_no_sender_that_was_kept_or_closed(place):
    sender, receiver = baton.channel(8)
    source = baton.spawn(Source, options=place)
    with sender:
        source.keep_and_trip.ask(sender)
        source.stream_and_close.ask(sender, [0], trip)
    source.stream_own.ask([1]).get()
    baton.stop(source)
    assert outcome(receiver) == ([0, 1], None)


def test_an_exception_that_leaves_a_senders_block_cuts_the_stream():
    sender, receiver = baton.channel(8)
    source = baton.spawn(Source)
    with sender, pytest.raises(ValueError, match="tripped"):
        source.stream_in_block.ask(sender, [0], trip).get()
    assert "ValueError: tripped" in outcome(receiver)[1]

    sender, receiver = baton.channel(8)
    with contextlib.suppress(baton.ClosedError), sender:
        raise baton.ClosedError("the stream that feeds this one has finished")
    assert outcome(receiver) == ([], None)


@pytest.mark.parametrize("then", [die, trip])
def test_a_supervisor_replaces_arguments_and_queued_senders_but_not_the_one_in_hand(then):
    (opener, gate), own, in_hand, queued = (baton.channel(8) for _ in range(4))
    with baton.Supervisor() as supervisor, own[0]:
        source = supervisor.spawn(Source, own[0])
        with opener, in_hand[0], queued[0]:
            source.hold.tell(gate)
            source.stream.tell(in_hand[0], [0], then)
            source.stream.tell(in_hand[0], [1])
            source.stream.tell(queued[0], [2])
            source.stream_own.tell([3], then)
        source.stream_own.ask([4]).get()
    del supervisor, source
    items, cut = outcome(in_hand[1])
    assert items == [0, 1] and cut is not None
    assert outcome(queued[1]) == ([2], None)
    assert outcome(own[1]) == ([3, 4], None)


@pytest.mark.parametrize("own_process", [True, False], ids=["process", "thread"])
@pytest.mark.parametrize("by", ["request", "sibling"])
@pytest.mark.parametrize("cls", [Source, Closer])
def test_a_restart_without_a_failure_cuts_only_a_stored_sender(own_process, by, cls):
    own, stored, later = (baton.channel(8) for _ in range(3))
    options = baton.ChildOptions(own_process=own_process)
    with baton.Supervisor(strategy="one_for_all") as supervisor, own[0], later[0]:
        source = supervisor.spawn(cls, copy.copy(own[0]), options=options)
        sibling = supervisor.spawn(Source, options=baton.ChildOptions(own_process=False))
        with stored[0]:
            source.keep.ask(stored[0]).get()
        supervisor.restart(source).get() if by == "request" else sibling.keep_and_trip.tell(None)
        items, cut = outcome(stored[1])
        assert items == [0]
        assert cut is None if cls is Closer else "was restarted" in cut
        source.stream_own.tell([1])
        source.keep.tell(later[0])
    del supervisor, source
    assert (outcome(own[1]), outcome(later[1])) == (([1], None), ([0], None))


@pytest.mark.parametrize("own_process", [True, False], ids=["process", "thread"])
@pytest.mark.parametrize("way", ["tell", "ask"])
@pytest.mark.parametrize("method", ["stream", "stream_in_block"])
def test_a_handler_that_the_end_gives_up_cuts_its_stream(own_process, way, method):
    sender, receiver = baton.channel(2)
    with baton.Supervisor() as supervisor, sender:
        source = supervisor.spawn(Source, options=baton.ChildOptions(own_process=own_process))
        getattr(getattr(source, method), way)(sender, list(range(10)), rest)
    items, cut = outcome(receiver)
    assert items == [0, 1] and "stopped waiting" in cut


def test_a_sender_that_a_failed_spawn_was_given_is_not_lost():
    sender, receiver = baton.channel(8)
    with sender, pytest.raises(baton.Error):
        baton.spawn(Stillborn, sender)
    assert outcome(receiver) == ([], None)


class Stillborn(baton.Actor):
    def __init__(self, sender):
        die()


def produce(sender, items, then):
    for item in items:
        sender.send(item)
    then()


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("then", [die, trip, rest])
@pytest.mark.parametrize("items", [[], [0]], ids=["at once", "later"])
def test_a_child_of_multiprocessing_cuts_its_stream_unless_it_returns(method, then, items):
    sender, receiver = baton.channel(8)
    child = multiprocessing.get_context(method).Process(target=produce, args=(sender, items, then))
    with sender:
        child.start()
    got, cut = outcome(receiver)
    child.join()
    assert (got, cut is None) == (items, then is rest)


SENDING_PROGRAM = """
    import baton, os, signal, sys

    address, credentials, end = sys.argv[1:]
    baton.configure(credentials=credentials)
    sender = baton.lookup(address, "desk", 30).give.ask().get()
    sender.send(0)
    baton.lookup(address, "desk").give.ask().get()  # So that the item has arrived.
    if end == "raise":
        raise ValueError("tripped")
    if end == "die":
        os.kill(os.getpid(), signal.SIGKILL)
"""


class Desk(baton.Actor):
    def __init__(self, sender):
        self.senders = [sender]

    def give(self):
        return self.senders.pop() if self.senders else None


@pytest.mark.parametrize("end", ["exit", "raise", "die"])
@pytest.mark.parametrize("is_far", [False, True], ids=["this host", "another host"])
def test_another_program_cuts_its_stream_unless_it_exits_in_order(tmp_path, is_far, end):
    host = ".".join(map(str, os.getpid().to_bytes(3, "big")))
    address = f"tls://127.{host}:27100" if is_far else f"cut-streams-{os.getpid()}"
    baton.make_credentials(tmp_path / "cluster")
    baton.configure(credentials=tmp_path / "cluster")
    sender, receiver = baton.channel(8)
    with sender:
        desk = baton.spawn(Desk, sender)
    baton.expose("desk", desk)
    baton.listen(address)
    finish(start_program(tmp_path, SENDING_PROGRAM, address, tmp_path / "cluster", end))
    items, cut = outcome(receiver)
    assert (items, cut is None) == ([0], end == "exit")
    assert end != "raise" or "ValueError: tripped" in cut
    baton.stop(desk)
