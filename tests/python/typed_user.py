"""A program for type checkers. Each line that ends in `# wrong` has to be refused, and no other.

What is outside `mistakes` is also run.
"""

import asyncio
from collections.abc import Iterator
from typing import Any

import baton


class Frame:
    """Stands for an array, whose library's types would only slow the checkers."""


class Counter(baton.Actor):
    def __init__(self, total: int, *, step: int = 1) -> None:
        self.total = total
        self.step = step

    @baton.method
    def add(self, more: int, *, times: int = 1) -> int:
        self.total += more * times
        return self.total

    @baton.method
    async def describe(self) -> str:
        return str(self.add(0))

    @baton.method
    async def length(self) -> int:
        return len(await self.describe())

    @baton.method
    def forward(self, other: "baton.TypedRef[Counter]") -> baton.Future[int]:
        return other.add.ask(self.step)

    @baton.method
    async def forward_later(self, other: "baton.TypedRef[Counter]") -> baton.Future[int]:
        return other.add.ask(0)

    @baton.method
    def count(self, limit: int) -> Iterator[int]:
        yield from range(limit)

    @baton.method
    def size(self, frame: Frame) -> int:
        return 1


class Doubler(Counter):
    @baton.method
    def add(self, more: int, *, times: int = 1) -> int:
        return super().add(more, times=2 * times)


HERE = baton.SpawnOptions(own_process=False)


def uses() -> list[int]:
    counter = baton.spawn(baton.bind(Counter, 1, step=2), options=HERE)
    with baton.Supervisor() as supervisor:
        doubler: baton.TypedRef[Counter] = supervisor.spawn(baton.bind(Doubler, 0), options=HERE)
        results = [
            counter.add.ask(2, times=2).get(),
            counter.length.within(30).ask().get(),
            counter.forward.ask(doubler).get(),
            counter.forward_later.ask(doubler).get(),
            counter.size.ask(baton.move(baton.empty(4))).get(),
            sum(counter.count.stream(4)),
            counter.add.ask(counter.add.ask(0).as_argument()).get(),
            asyncio.run(awaits()),
        ]
        supervisor.restart(doubler).get()
    with baton.spawn_pool(baton.bind(Counter, 3), 2, options=HERE) as pool:
        results += baton.typed(pool, Counter).add.ask_all(1).get()
    untyped: baton.ActorRef[Counter] = baton.spawn(Counter, 7, options=HERE)
    anything: Any = untyped.add.ask(0).get()
    report_to: baton.Method = counter.add
    report_to.tell(anything)
    baton.drain(counter)
    return [*results, baton.typed(untyped, Counter).add.ask(1).get()]


async def awaits() -> int:
    counter = await baton.spawn_async(baton.bind(Counter, total=3), options=HERE)
    return await counter.add.ask_async(1) + await counter.add.ask(0)


async def mistakes(counter: baton.TypedRef[Counter], supervisor: baton.Supervisor) -> None:
    baton.spawn(baton.bind(Counter, "one"))  # wrong
    baton.spawn(baton.bind(Counter))  # wrong
    supervisor.spawn(baton.bind(Counter, 1, stride=2), options=HERE)  # wrong

    counter.add.ask("two")  # wrong
    counter.add.tell()  # wrong
    counter.add.within(1).try_ask(1, time=2)  # wrong
    await counter.add.ask_async("two")  # wrong
    counter.add(1)  # wrong
    counter.count.stream("four")  # wrong
    counter.add.stream(1)  # wrong
    counter.add.ask(counter.describe.ask().as_argument())  # wrong

    counter.ad.ask(1)  # wrong
    baton.spawn(baton.bind(Counter, 1)).ad.ask(1)  # wrong

    _a: str = counter.add.ask(1).get()  # wrong
    _b: int = await counter.describe.ask()  # wrong
    _c: str = counter.forward.ask(counter).get()  # wrong
    _e: str = next(counter.count.stream(1))  # wrong
    _f: list[str] = counter.add.ask_all(1).get()  # wrong
    _d: int = counter.add.ask(1)  # wrong
