"""The actors of test_restart.py."""

import numpy as np
from cast import Runs, crash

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

    def quit(self):
        baton.context().stop()

    @baton.batched(max_size=3, max_delay=None)
    def double(self, numbers):
        if (numbers < 0).any():
            self.end(numbers[0] == -9)
        self.written.send(numbers.tolist())
        return 2 * np.asarray(numbers)
