"""`Future.cancel`, and asyncio's. tests/actors has the rules that the two languages share."""

import asyncio

import numpy as np
import pytest
from cast import HERE, Runs, hold
from support import PATIENCE, eventually

import baton


class Cook(Runs):
    def forward(self, other, note):
        return other.note.ask(note)

    def promise(self):
        self.promised = baton.context().defer()

    def is_cancelled(self):
        return self.promised.is_cancelled()

    def break_promise(self, exception):
        self.promised.fail(exception)

    @baton.batched(max_size=2, max_delay=None)
    def batch(self, values):
        self.notes.append(values[:, 0].tolist())
        return values


def test_a_cancelled_ask_is_not_run_and_only_a_real_failure_is_logged(caplog):
    cook, front = baton.spawn(Cook), baton.spawn(Cook, options=HERE)
    with hold(cook):
        direct, kept = cook.note.ask("direct"), cook.note.ask("kept")
        forwarded = front.forward.ask(cook, "forwarded")
        front.read.ask().get(PATIENCE)
        assert (direct.cancel(), direct.cancel(), forwarded.cancel()) == (True, False, True)
        with pytest.raises(baton.CancelledError, match="Cook"):
            direct.get(0)
        with pytest.raises(baton.TimedOutError):
            kept.get(0)
    assert cook.read.ask().get(PATIENCE) == ["kept"]
    assert not kept.cancel()

    for exception in (baton.CancelledError("stopped"), KeyError("burnt")):
        promised = cook.promise.ask()
        assert not cook.is_cancelled.ask().get(PATIENCE)
        promised.cancel()
        assert cook.is_cancelled.ask().get(PATIENCE)
        cook.break_promise.ask(exception).get(PATIENCE)
    baton.shutdown()
    [line] = caplog.messages
    assert "burnt" in line


def test_the_reply_of_a_method_that_had_begun_does_not_undo_a_cancellation():
    cook = baton.spawn(Cook, options=HERE)
    (started, has_started), (opener, gate) = baton.oneshot(), baton.channel(1)
    late = cook.hold.ask(started, gate)
    has_started.recv(PATIENCE)
    assert late.cancel()
    opener.close()
    cook.read.ask().get(PATIENCE)
    with pytest.raises(baton.CancelledError):
        late.get(0)


def test_asyncio_cancels_what_a_task_awaits_unless_it_is_shielded():
    async def main():
        cook = baton.spawn(Cook, options=HERE)
        with hold(cook):
            shielded = asyncio.ensure_future(cook.note.ask("shielded"))
            awaited = (
                cook.note.ask("future"),
                cook.note.ask_async("async"),
                asyncio.shield(shielded),
            )
            for each in awaited:
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(each, 0.01)
        await shielded
        return await cook.read.ask()

    assert asyncio.run(main()) == ["shielded"]


def test_a_request_leaves_its_batch_while_the_actor_is_busy():
    cook = baton.spawn(Cook)
    before = baton.stats()["live_bytes"]
    waiting = cook.batch.ask(np.full(1 << 16, 1))
    with hold(cook):
        waiting.cancel()
        eventually(lambda: baton.stats()["live_bytes"] == before)
    rows = [cook.batch.ask(np.full(1 << 16, number)) for number in (2, 3)]
    assert [row.get(PATIENCE)[0] for row in rows] == [2, 3]
    assert cook.read.ask().get(PATIENCE) == [[2, 3]]
