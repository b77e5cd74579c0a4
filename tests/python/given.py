"""What children do with their handles, apart from the tests so that they need not import pytest."""

import os
import time
from multiprocessing.reduction import ForkingPickler

from support import PATIENCE

import baton


def use_all(handles):
    """Takes what `every_kind` of test_handles.py gives, and says what each has answered."""
    for name in ("channel", "oneshot"):
        handles[name].send(name, PATIENCE)
    handles["method"].ask("noted").get(PATIENCE)
    handles["replay"].insert({"x": 1.0}, timeout=PATIENCE)
    handles["watch sender"].send("changed")
    handles["broadcast sender"].send("again")
    return {
        **{name: handles[name].pid.ask().get(PATIENCE) for name in ("here", "there", "supervised")},
        "weak": handles["weak"].upgrade().pid.ask().get(PATIENCE),
        "receiver": handles["receiver"].recv(PATIENCE),
        "oneshot receiver": handles["oneshot receiver"].recv(PATIENCE),
        "watch": handles["watch"].wait_for(lambda value: value == "changed", PATIENCE),
        "broadcast": [handles["broadcast"].recv(PATIENCE) for _ in range(2)],
        "weights": handles["weights"].latest(PATIENCE).arrays()["w"].tolist(),
    }


def report_use(handles, results):
    results.put(use_all(handles))


def send_when_told(sender, go, count=3):
    assert go.wait(PATIENCE)
    for number in range(count):
        sender.send(number)


def ask_when_told(actor, go):
    assert go.wait(PATIENCE)
    assert actor.read.ask().get(PATIENCE) == ["kept"]


def drain_or_explain(receiver, results):
    try:
        results.put(list(receiver))
    except baton.Error as error:
        results.put(str(error))


def send_one(sender, item):
    sender.send(item)


def pid_of(actor):
    return actor.pid.ask().get(PATIENCE)


def itself(value):
    return value


def keep(actor):
    global kept
    kept = actor


def pid_of_kept(_):
    return pid_of(kept)


def echo_by_kept(value):
    return kept.echo.ask(value).get(PATIENCE)


def ask_the_next(inbox, results):
    results.put(pid_of(inbox.get(timeout=PATIENCE)))


def sum_of_payload(payload):
    return float(ForkingPickler.loads(payload).sum())


class Dataset:
    """Each item is what an actor and the weights say. It is also put in a replay."""

    def __init__(self, actor, replay, reader):
        self.actor, self.replay, self.reader = actor, replay, reader

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.replay.insert({"index": index}, timeout=PATIENCE)
        (echoed,), _ = self.actor.echo.ask(index).get(PATIENCE)
        return echoed + int(self.reader.latest(PATIENCE).arrays()["w"][0])


def send_one_and_raise(sender):
    sender.send(0)
    raise ValueError("tripped")


def send_by_kept(item):
    kept.send(item)


def send_and_stay(sender=None):
    (sender or kept).send(0)
    time.sleep(PATIENCE)


def send_from_box(box):
    box.sender.send(box.item)


def send_from_queue(queue):
    queue.get(timeout=PATIENCE)["to"].send(0)


class ExitsAtLoad:
    def __init__(self, code):
        self.code = code

    def __reduce__(self):
        return os._exit, (self.code,)
