"""A training program that is killed in parts, at random. test_chaos.py runs it and does the sums.

Every process notes what it does in one journal, a line at a time, which no kill can tear.
"""

import contextlib
import logging
import os
import queue
import random
import signal
import sys
import time

import numpy as np
from support import PATIENCE, is_gone

import baton
import baton.multiprocessing as mp

WORKERS, LOADERS = 3, 2
ELEMENTS = 10_000  # Enough for a block.
EPISODE = 200


def note(*words):
    journal = os.open(os.environ["JOURNAL"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(journal, (" ".join(map(str, words)) + "\n").encode())
    os.close(journal)


def filled(number):
    return np.full(ELEMENTS, number, np.float64)


def check(array, number):
    if array.shape != (ELEMENTS,) or (array != number).any():
        note("wrong", number, array.min(), array.max())


def play(reader, replay, number):
    version = reader.latest()
    check(version.arrays()["w"], version.number)
    replay.insert({"obs": filled(number), "number": number})


class Scores(baton.Actor):
    def add(self, number, array):
        check(array, number)
        note("scored", number)


class Worker(baton.Actor):
    def __init__(self, name, reader, replay, scores):
        self.reader, self.replay, self.scores = reader, replay, scores
        note("started", name, os.getpid())

    def job(self, number, array, is_bad):
        note("began", number)
        check(array, number)
        if is_bad:
            raise ValueError("a bad job")
        play(self.reader, self.replay, number)
        self.scores.add.tell(number, array)
        note("handled", number)

    def double(self, number, array):
        note("began", number)
        return array * 2


def load(tasks, results, count, worker, reader, replay):
    for number in iter(tasks.get, None):
        note("took", number, os.getpid())
        play(reader, replay, number)
        try:
            check(worker.double.ask(number, filled(number)).get(PATIENCE), 2 * number)
        except baton.ClosedError:
            note("failed", number)
        add_one(count)
        results.put((number, filled(number)))


def add_one(count):
    """It holds the lock for long enough to be killed with it."""
    while True:
        try:
            with count.get_lock():
                before = count.value
                time.sleep(0.001)
                count.value = before + 1
                return
        except mp.PoisonedError:
            count.get_lock().clear_poison()


def stream(sender):
    with sender:
        for step in range(EPISODE):
            sender.send(filled(step))


class Training:
    def __init__(self, seed, supervisor):
        self.random, self.supervisor = random.Random(seed), supervisor
        self.numbers = iter(range(1, 1 << 30))
        self.publisher, self.reader = baton.weights()
        self.version = self.publisher.publish({"w": filled(1)})
        self.replay = baton.replay(200)
        self.replay.insert({"obs": filled(0), "number": 0})
        self.scores = baton.spawn(Scores)
        self.workers = {
            f"kept{index}": self.spawn(supervisor, f"kept{index}", own_process=index != 0)
            for index in range(WORKERS)
        }
        self.workers["lone"] = self.spawn(baton, "lone")
        self.asks = {}
        self.forks = mp.get_context("fork")
        self.tasks, self.results = self.forks.Queue(), self.forks.Queue()
        self.count = self.forks.Value("q")
        self.loaders = [self.fork_loader() for _ in range(LOADERS)]

    def spawn(self, owner, name, own_process=True):
        options = baton.SpawnOptions(name=name, own_process=own_process)
        return owner.spawn(Worker, name, self.reader, self.replay, self.scores, options=options)

    def fork_loader(self):
        worker = self.workers[f"kept{self.random.randrange(WORKERS)}"]
        given = (self.tasks, self.results, self.count, worker, self.reader, self.replay)
        loader = self.forks.Process(target=load, args=given)
        loader.start()
        return loader

    def send(self, bad_share):
        for _ in range(40):
            name, number = self.random.choice([*self.workers]), next(self.numbers)
            worker, array = self.workers[name], filled(number)
            if self.random.random() < 0.5:
                array = baton.freeze(array)
            if self.random.random() < 0.3:
                self.asks[number] = name, worker.double.ask(number, array)
                continue
            is_bad = self.random.random() < bad_share
            with contextlib.suppress(baton.ClosedError):  # That is a failure to its caller.
                worker.job.tell(number, array, is_bad)
                note("told", number, name, int(is_bad))
        for _ in range(10):
            note("put", number := next(self.numbers))
            self.tasks.put(number)

    def learn(self):
        records = self.replay.sample(8).records
        for array, number in zip(records["obs"], records["number"], strict=True):
            check(array, number)
        self.version = self.publisher.publish({"w": filled(self.version + 1)})

    def collect(self):
        for number, (name, future) in self.asks.items():
            try:
                check(future.get(PATIENCE), 2 * number)
                note("asked", number, name, "answered")
            except baton.ClosedError:
                note("asked", number, name, "failed")
        self.asks.clear()
        with contextlib.suppress(queue.Empty):
            while True:
                number, array = self.results.get_nowait()
                check(array, number)
                note("got", number)
        with contextlib.suppress(baton.TimedOutError):
            baton.join(self.workers["lone"], 0)
            self.workers["lone"] = self.spawn(baton, "lone")

    def kill_worker(self):
        name = self.random.choice([name for name in self.workers if name != "kept0"])
        with open(os.environ["JOURNAL"]) as journal:
            starts = [line.split() for line in journal if line.startswith(f"started {name} ")]
        pid = int(starts[-1][2])
        if not is_gone(pid):
            note("killed", name)
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def kill_loader(self):
        loader = self.loaders.pop(self.random.randrange(LOADERS))
        loader.kill()
        loader.join()
        note("killed", "loader")
        self.loaders.append(self.fork_loader())

    def roll_out(self):
        self.supervisor.restart(self.workers[f"kept{self.random.randrange(WORKERS)}"])

    def read_episode(self):
        sender, receiver = baton.channel(8)
        with sender:
            writer = self.forks.Process(target=stream, args=(sender,))
            writer.start()
        fatal, steps = self.random.randrange(1, 2 * EPISODE), 0
        try:
            for steps, array in enumerate(receiver, 1):
                check(array, steps - 1)
                if steps == fatal:
                    writer.kill()
            note("episode", steps, "finished")
        except baton.ClosedError:
            note("episode", steps, "cut")
        writer.join()

    def run(self, rounds):
        faults = (self.kill_worker, self.kill_loader, self.roll_out, self.read_episode)
        for number in range(rounds):
            self.send(bad_share=0.01)
            time.sleep(self.random.random() * 0.02)
            faults[number % len(faults) if number < 8 else self.random.randrange(len(faults))]()
            self.learn()
            self.collect()
        for _ in self.loaders:
            self.tasks.put(None)
        for loader in self.loaders:
            loader.join(PATIENCE)
            note("loader", loader.exitcode)
        note("counted", self.count.get_obj().value)
        self.send(bad_share=0)
        self.collect()
        self.send(bad_share=0)  # For the orderly end to finish.
        note("left", self.tasks.qsize())


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    with baton.Supervisor(max_restarts=100_000, max_backoff=0.02) as supervisor:
        training = Training(int(sys.argv[1]), supervisor)
        training.run(int(sys.argv[2]))
