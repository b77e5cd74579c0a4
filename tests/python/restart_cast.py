"""The actors of test_restart.py."""

import numpy as np
from cast import Runs, crash
from support import eventually

import baton


class Scribe(Runs):
    """Sends each number that it handles to a channel."""

    def __init__(self, written):
        super().__init__()
        self.written = written

    def write(self, number):
        self.written.send(number)
        return number

    def end(self, is_killed):
        if is_killed:
            crash()
        raise SystemExit("out of luck")

    def increment(self, array):
        array += 1
        return baton.move(array)

    def own_ref(self):
        return baton.context().ref

    def tell_self(self, is_killed, count):
        context = baton.context()
        context.tell(context.ref.end, is_killed)
        for number in range(count):
            context.tell(context.ref.write, number)

    def flood(self, other, count):
        for number in range(count):
            baton.context().tell(other.write, number)
        raise KeyError("flooded")

    def feed(self, other, way, count):
        self.written.send("feeding")
        for number in range(count):
            if way == "outbox":
                baton.context().tell(other.write, number)
            elif way == "tell":
                other.write.tell(number)
            else:
                other.write.ask(number).get()

    async def feed_async(self, other):
        self.written.send("feeding")
        await other.write.ask(0)

    def ask_when_opened(self, gate, other, method, *args):
        self.written.send("waiting")
        eventually(gate.exists)
        return getattr(other, method).ask(*args).get()

    def quit(self):
        baton.context().stop()

    @baton.batched(max_size=3, max_delay=None)
    def double(self, numbers):
        if (numbers < 0).any():
            self.end(numbers[0] == -9)
        self.written.send(numbers.tolist())
        return 2 * np.asarray(numbers)
