"""One program for `multiprocessing` and its replacement: `standard_parts.py MODULE`."""

import functools
import importlib
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from contender import answer_rounds
from report import Round

WORKERS = 2
ENVIRONMENTS = 4
ROUND_SECONDS = 0.04

context = importlib.import_module(sys.argv[1]).get_context("fork")


def repeated(call: Callable[[], object], operations: int = 1) -> Round:
    """A round of `call`, which gives the time for each of the `operations` that a call makes."""

    def run() -> list[float]:
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
            call()
            calls += 1
        return [elapsed / (calls * operations) * 1e6]

    return run


def in_child(target: Callable[..., object], *args: object) -> None:
    context.Process(target=target, args=args, daemon=True).start()


def square(number: int) -> int:
    return number * number


def last_of(array: Any) -> int:
    return int(array[-1])


@functools.cache
def pool() -> Any:
    return context.Pool(WORKERS)


def squares(count: int, run: Callable[[range], list[int]]) -> Round:
    expected = [square(number) for number in range(count)]

    def call() -> None:
        assert run(range(count)) == expected

    return repeated(call, count)


def apply_async(numbers: range) -> list[int]:
    submit = pool().apply_async
    return [result.get() for result in [submit(square, (number,)) for number in numbers]]


def map_arrays() -> Round:
    arrays = [np.full(1 << 20, number, np.uint8) for number in range(16)]

    def call() -> None:
        assert pool().map(last_of, arrays, 1) == list(range(16))

    return repeated(call, len(arrays))


def environment(end: Any, observation: Any) -> None:
    while True:
        _, action = end.recv()
        end.send((observation, float(action), False, {}))


def pipe_steps(observation: Any) -> Round:
    ends = []
    for _ in range(ENVIRONMENTS):
        mine, theirs = context.Pipe()
        in_child(environment, theirs, observation)
        ends.append(mine)

    def step() -> None:
        for end in ends:
            end.send(("step", np.int64(1)))
        for end in ends:
            assert end.recv()[1] == 1

    return repeated(step)


def echo(receive: Callable[[], object], send: Callable[[object], None]) -> None:
    while True:
        send(receive())


def pipe_trips(message: object, suffix: str = "") -> Round:
    mine, theirs = context.Pipe()
    in_child(echo, getattr(theirs, f"recv{suffix}"), getattr(theirs, f"send{suffix}"))
    send, receive = getattr(mine, f"send{suffix}"), getattr(mine, f"recv{suffix}")

    def trip() -> None:
        send(message)
        assert receive() == message

    return repeated(trip)


def queue_trips() -> Round:
    there, back = context.SimpleQueue(), context.SimpleQueue()
    in_child(echo, there.get, back.put)

    def trip() -> None:
        there.put(7)
        assert back.get() == 7

    return repeated(trip)


def finish_tasks(tasks: Any) -> None:
    while True:
        tasks.get()
        tasks.task_done()


def joinable_tasks() -> Round:
    tasks = context.JoinableQueue()
    for _ in range(WORKERS):
        in_child(finish_tasks, tasks)

    def call() -> None:
        for number in range(1000):
            tasks.put(number)
        tasks.join()

    return repeated(call, 1000)


def hundred(call: Callable[[], object]) -> Round:
    def run() -> None:
        for _ in range(100):
            call()

    return repeated(run, 100)


def entering(lock: Any) -> Round:
    def call() -> None:
        with lock:
            pass

    return hundred(call)


def acquiring(lock: Any) -> Round:
    def call() -> None:
        lock.acquire()
        lock.release()

    return hundred(call)


def for_ever(call: Callable[[], object]) -> None:
    while True:
        call()


def taking_turns(wake: Callable[[int], object], wait: Callable[[int], object]) -> Round:
    """Side 0 wakes side 1, which wakes side 0."""
    in_child(for_ever, lambda: (wait(1), wake(0)))
    return repeated(lambda: (wake(1), wait(0)))


def semaphore_trips() -> Round:
    sides = context.Semaphore(0), context.Semaphore(0)
    return taking_turns(lambda side: sides[side].release(), lambda side: sides[side].acquire())


def event_trips() -> Round:
    sides = context.Event(), context.Event()
    return taking_turns(
        lambda side: sides[side].set(), lambda side: (sides[side].wait(), sides[side].clear())
    )


def condition_trips() -> Round:
    condition, turn = context.Condition(), context.RawValue("i")

    def wake(side: int) -> None:
        with condition:
            turn.value = side
            condition.notify()

    def wait(side: int) -> None:
        with condition:
            condition.wait_for(lambda: turn.value == side)

    return taking_turns(wake, wait)


def barrier_rounds() -> Round:
    barrier = context.Barrier(4)
    for _ in range(3):
        in_child(for_ever, barrier.wait)
    return repeated(barrier.wait)


def contended_counting() -> Round:
    total, start, done = context.Value("q"), context.Semaphore(0), context.Semaphore(0)

    def count() -> None:
        for _ in range(2000):
            with total.get_lock():
                total.value += 1

    def call() -> None:
        total.value = 0
        start.release()
        count()
        done.acquire()
        assert total.value == 4000

    def count_too() -> None:
        start.acquire()
        count()
        done.release()

    in_child(for_ever, count_too)
    return repeated(call, 4000)


def run_process() -> None:
    process = context.Process(target=int)
    process.start()
    process.join()
    assert process.exitcode == 0


def run_pool() -> None:
    with context.Pool(WORKERS) as started:
        assert started.apply(square, (3,)) == 9


WORKLOADS: dict[str, Callable[[], Round]] = {
    "process": lambda: repeated(run_process),
    "pool": lambda: repeated(run_pool),
    "map": lambda: squares(1000, lambda numbers: pool().map(square, numbers)),
    "long map": lambda: squares(100_000, lambda numbers: pool().map(square, numbers)),
    "map by ones": lambda: squares(2000, lambda numbers: pool().map(square, numbers, 1)),
    "imap": lambda: squares(2000, lambda numbers: list(pool().imap(square, numbers))),
    "apply_async": lambda: squares(2000, apply_async),
    "apply": lambda: squares(1, lambda numbers: [pool().apply(square, numbers)]),
    "map arrays": map_arrays,
    "small steps": lambda: pipe_steps(np.zeros(4, np.float32)),
    "large steps": lambda: pipe_steps(np.ones((4, 84, 84), np.uint8)),
    "pipe text": lambda: pipe_trips("text"),
    "pipe bytes": lambda: pipe_trips(bytes(1 << 20), "_bytes"),
    "simple queue": queue_trips,
    "joinable queue": joinable_tasks,
    "with lock": lambda: entering(context.Lock()),
    "lock": lambda: acquiring(context.Lock()),
    "semaphore": lambda: acquiring(context.Semaphore()),
    "semaphore trips": semaphore_trips,
    "event trips": event_trips,
    "condition trips": condition_trips,
    "barrier": barrier_rounds,
    "value": contended_counting,
}


@functools.cache
def prepared(name: str) -> Round:
    return WORKLOADS[name]()


def run(name: str) -> list[float]:
    return prepared(name)()


if __name__ == "__main__":
    answer_rounds({name: functools.partial(run, name) for name in WORKLOADS})
