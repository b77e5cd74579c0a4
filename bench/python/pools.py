"""A pool of two actors: `pools.py baton`, or `pools.py ray`. `pools.py start` starts PyTorch."""

import contextlib
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from actors import Echo, ray_started
from contender import answer_rounds, time_calls
from report import Round

import baton

MEMBERS = 2
ITEMS = 2000
LARGE = np.ones(8 << 20, np.uint8)


class Member(Echo):
    def first(self, array: Any) -> int:
        return int(array[0])


class BatonMember(Member, baton.Actor):
    pass


def time_map(run: Callable[[range], list[int]]) -> list[float]:
    """The microseconds for each item."""
    start = time.perf_counter()
    replies = run(range(ITEMS))
    elapsed = time.perf_counter() - start
    assert replies == list(range(ITEMS))
    return [elapsed * 1e6 / ITEMS]


def small(call: Callable[[int], object]) -> Round:
    return functools.partial(time_calls, int, call)


def large(call: Callable[[Any], object]) -> Round:
    return functools.partial(time_calls, lambda _: LARGE, call)


@contextlib.contextmanager
def baton_rounds() -> Iterator[dict[str, Round]]:
    with baton.spawn_pool(BatonMember, MEMBERS) as pool:
        yield {
            "ask": small(lambda value: pool.echo.ask(value).get()),
            "map": lambda: time_map(lambda items: list(pool.echo.map(items))),
            "all": small(lambda value: pool.echo.ask_all(value).get()),
            "large": large(lambda array: pool.first.ask_all(array).get()),
        }


@contextlib.contextmanager
def ray_rounds() -> Iterator[dict[str, Round]]:
    with ray_started(500 << 20):
        import ray
        from ray.util import ActorPool

        remote = ray.remote(Member).options(enable_task_events=False)
        actors = [remote.remote() for _ in range(MEMBERS)]
        pool = ActorPool(actors)

        def submit(actor: Any, value: int) -> Any:
            return actor.echo.remote(value)

        def ask_pool(value: int) -> Any:
            pool.submit(submit, value)
            return pool.get_next()

        def by_turns(items: range) -> Any:
            return ray.get([submit(actors[item % MEMBERS], item) for item in items])

        def put_for_all(array: Any) -> Any:
            stored = ray.put(array)  # One copy for all.
            return ray.get([actor.first.remote(stored) for actor in actors])

        yield {
            "ask": small(lambda value: ray.get(submit(actors[value % MEMBERS], value))),
            "ask pool": small(ask_pool),
            "map": lambda: time_map(by_turns),
            "map pool": lambda: time_map(lambda items: list(pool.map(submit, items))),
            "all": small(lambda value: ray.get([submit(actor, value) for actor in actors])),
            "large": large(put_for_all),
        }


def time_start(start: Callable[[type[baton.Actor]], Any]) -> list[float]:
    from torch_member import TorchMember

    begun = time.perf_counter()
    ref = start(TorchMember)
    elapsed = time.perf_counter() - begun
    baton.stop(ref)
    baton.join(ref)
    return [elapsed * 1e6]


@contextlib.contextmanager
def start_rounds() -> Iterator[dict[str, Round]]:
    yield {
        "one": lambda: time_start(baton.spawn),
        "pool": lambda: time_start(lambda cls: baton.spawn_pool(cls, 32)),
    }


if __name__ == "__main__":
    with {"baton": baton_rounds, "ray": ray_rounds, "start": start_rounds}[sys.argv[1]]() as rounds:
        answer_rounds(rounds)
