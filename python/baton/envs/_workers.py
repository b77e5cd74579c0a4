"""All the workers of a vector environment, and what it takes to restart one."""

from __future__ import annotations

import bisect
import contextlib
import logging
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from baton import _core
from baton._arrays import empty, share
from baton._errors import ClosedError, TimedOutError
from baton._options import SpawnOptions
from baton._refs import join, stop
from baton.envs._process import Process, Template, WorkerLostError
from baton.envs._results import Results
from baton.envs._spaces import Plan
from baton.envs._worker import Description, LostEpisode, registrations

# How long `close` lets a step go on whose result nobody wants.
_CLOSING_GRACE = 2.0


@dataclass
class EnvRecord:
    """What makes an environment again."""

    env_fn: Callable[[], Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    restarts_since_seed: int = 0
    parked_request: bytes | None = None

    def keep_attribute(self, name: str, value: Any) -> None:
        self.attributes.pop(name, None)  # They are set again in the order of their last setting.
        self.attributes[name] = value

    def next_seed(self) -> int | None:
        """The same in each run, but not the one whose episodes have been seen."""
        self.restarts_since_seed += 1
        if self.seed is None:
            return None
        sequence = np.random.SeedSequence(self.seed, spawn_key=[self.restarts_since_seed])
        return int(sequence.generate_state(1)[0]) >> 1


@dataclass
class _Worker:
    rank: int
    envs: range
    options: SpawnOptions
    process: Process = field(init=False)
    loss: WorkerLostError | None = None  # Set until a restart is complete.
    restarts_in_a_row: int = 0
    steps_at_restart: int = 0


class Workers:
    dispatcher: _core.EnvDispatcher
    results: Results

    def __init__(
        self,
        env_fns: Sequence[Callable[[], Any]],
        options: Sequence[SpawnOptions],
        timeout: float | None,
        max_restarts: int,
    ) -> None:
        count = len(options)
        self.first_envs = [rank * len(env_fns) // count for rank in range(count + 1)]
        self.records = [EnvRecord(env_fn) for env_fn in env_fns]
        self.owner = os.getpid()
        self._workers = [
            _Worker(rank, range(*self.first_envs[rank : rank + 2]), options[rank])
            for rank in range(count)
        ]
        self._timeout = timeout
        self._max_restarts = max_restarts
        self._registrations = registrations()
        self._template = Template(env_fns)

    def start(self) -> list[Description]:
        try:
            return self._make_envs(self._workers)
        except WorkerLostError as loss:
            raise loss.for_user("while it made its environments") from None

    def attach(self, plan: Plan, observation_space: Any) -> None:
        self._plan = plan
        self._board = share(empty(_core.EnvDispatcher.board_bytes(plan), np.uint8))
        self.dispatcher = _core.EnvDispatcher(plan, self._board)
        self.results = Results(self.dispatcher, plan, observation_space)
        for worker in self._workers:
            with self._noting_loss(worker):
                self._connect(worker, {})

    def wait(self, count: int | None) -> None:
        """Until `count` environments are ready, or all that have a request."""
        while not self.dispatcher.wait(count):
            self._restart_the_lost()
            for worker, envs in self._by_worker(self.dispatcher.lacking_notes()):
                with self._noting_loss(worker):
                    notes = self._call(worker, "parked", envs)
                    for env, note in zip(envs, notes, strict=True):
                        self.dispatcher.supply(env, note)

    def wait_for(self, ids: Collection[int]) -> None:
        while True:
            self.wait(len({*self.dispatcher.ready(), *ids}))
            if set(self.dispatcher.ready()).issuperset(ids):
                return

    def post(self, ids: list[int], notes: list[bytes], is_reset: bool) -> None:
        capacity = self.dispatcher.note_capacity()
        parked = {env: note for env, note in zip(ids, notes, strict=True) if len(note) > capacity}
        for env in ids:
            self.records[env].parked_request = parked.get(env)
        for worker, envs in self._by_worker(parked):
            with self._noting_loss(worker):
                self._call(worker, "park", {env: parked[env] for env in envs})
        fitting = [note if len(note) <= capacity else None for note in notes]
        self.dispatcher.post_notes(ids, fitting, is_reset)

    def apply(self, function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
        """`function(env, *arguments)` for each call, which is an id and those arguments."""
        self._restart_the_lost()
        places: dict[int, list[int]] = {}
        for place, call in enumerate(calls):
            places.setdefault(self._worker_of(call[0]).rank, []).append(place)
        parts = [(self._workers[rank], [calls[at] for at in places[rank]]) for rank in places]
        futures = [worker.process.ask("apply", function, part) for worker, part in parts]
        values: dict[int, Any] = {}
        with _cancelling(futures):
            for (worker, part), future in zip(parts, futures, strict=True):
                replies = self._applied(worker, future, function, part)
                values.update(zip(places[worker.rank], replies, strict=True))
        return [values[place] for place in range(len(calls))]

    def close(self) -> None:
        """Raises what an environment's `close` raised, once every process is gone."""
        workers = [worker for worker in self._workers if worker.loss is None]
        futures = [worker.process.ask("close") for worker in workers]
        with _cancelling(futures), contextlib.ExitStack() as stack:
            stack.callback(self._join)
            for worker, future in zip(workers, futures, strict=True):
                stack.callback(self._await_closing, worker, future)

    def kill(self) -> None:
        for worker in self._workers:
            if hasattr(worker, "process"):
                worker.process.kill()
        with contextlib.suppress(AttributeError):
            del self._template

    def abandon(self) -> None:
        """For a vector that was never closed. Idle workers close their environments and end."""
        if os.getpid() != self.owner:
            return
        for worker in self._workers:
            # One that is at work may hang, or write to a batch that is about to be freed.
            if self.dispatcher.progress(worker.rank)[1] is None and worker.loss is None:
                self.dispatcher.recall(worker.rank)
                stop(worker.process.ref)
            else:
                worker.process.kill()

    def _await_closing(self, worker: _Worker, future: Any) -> None:
        with self._noting_loss(worker):
            worker.process.hurry(_CLOSING_GRACE)
            worker.process.reply(future, self._limit_for(len(worker.envs)))
            stop(worker.process.ref)

    def _join(self) -> None:
        for worker in self._workers:
            if worker.loss is None:
                stop(worker.process.ref)
                with contextlib.suppress(TimedOutError):
                    join(worker.process.ref, self._timeout)

    def _applied(self, worker: _Worker, future: Any, *call: Any) -> Any:
        limit = self._limit_for(len(call[1]))
        try:
            return worker.process.reply(future, limit)
        except WorkerLostError as loss:
            worker.loss = loss.bare()
        # It may have died before the call, or hung in a step.
        if not worker.loss.is_hung or self.dispatcher.progress(worker.rank)[1] is not None:
            self._restart(worker)
            with self._noting_loss(worker):
                return worker.process.reply(worker.process.ask("apply", *call), limit)
        last = worker.loss
        self._restart(worker)
        raise last.for_user("during this call. It has been restarted")

    def _restart_the_lost(self) -> None:
        for worker in self._workers:
            if worker.loss is None:
                with self._noting_loss(worker):
                    worker.process.check()
            self._restart(worker)

    def _restart(self, worker: _Worker) -> None:
        """If this is cut short, the next call begins it again."""
        while (loss := worker.loss) is not None:
            worker.process.kill()
            if (steps := self.dispatcher.steps(worker.rank)) != worker.steps_at_restart:
                worker.steps_at_restart, worker.restarts_in_a_row = steps, 0
            if worker.restarts_in_a_row >= self._max_restarts:
                worker.restarts_in_a_row = 0
                self.dispatcher.connect(worker.rank, None)
                raise loss.for_user(
                    f"and has completed no step in {self._max_restarts} restarts (max_restarts)"
                )
            worker.restarts_in_a_row += 1
            logging.getLogger("baton").warning("VectorEnv: %s, and is restarted", str(loss))
            with self._noting_loss(worker):
                self._make_envs([worker])
                lost = {
                    env: LostEpisode(
                        self.records[env].next_seed(), self.results.last_observation(env)
                    )
                    for env in self.dispatcher.begun()
                    if env in worker.envs
                }
                self._connect(worker, lost)

    def _make_envs(self, workers: list[_Worker]) -> list[Description]:
        """In new processes, side by side."""
        if len(workers) == 1:
            self._spawn(workers[0])
        else:
            with ThreadPoolExecutor(len(workers)) as threads:
                list(threads.map(self._spawn, workers))
        futures = [worker.process.ask("register", self._registrations) for worker in workers]
        with _cancelling(futures):
            for worker, future in zip(workers, futures, strict=True):
                worker.process.reply(future, self._limit_to_start(worker))
        made: dict[int, Description] = {}
        for index in range(max(len(worker.envs) for worker in workers)):
            turn = [(worker, worker.envs[index]) for worker in workers if index < len(worker.envs)]
            futures = [
                worker.process.ask("make", self.records[env].env_fn, self.records[env].attributes)
                for worker, env in turn
            ]
            with _cancelling(futures):
                for (worker, env), future in zip(turn, futures, strict=True):
                    made[env] = worker.process.reply(future, self._limit_to_start(worker))
        return [made[env] for env in sorted(made)]

    def _spawn(self, worker: _Worker) -> None:
        try:
            ref = self._template.spawn(worker.rank, worker.envs.start, worker.options)
        except ClosedError as error:
            raise WorkerLostError(f"worker {worker.rank} did not start: {error}") from None
        worker.process = Process(ref, worker.rank, self._timeout)

    def _connect(self, worker: _Worker, lost: dict[int, LostEpisode]) -> None:
        self._call(worker, "attach", self._plan, self._board, worker.rank)
        for env, episode in lost.items():
            self._call(worker, "resume", env, episode, str(worker.loss))
        parked = {env: note for env in worker.envs if (note := self.records[env].parked_request)}
        if parked:
            self._call(worker, "park", parked)
        worker.process.dispatcher = self.dispatcher
        self.dispatcher.connect(worker.rank, worker.process.ref.serve.tell)
        worker.loss = None

    def _call(self, worker: _Worker, method: str, *args: object) -> Any:
        if worker.loss is not None and worker.process.dispatcher is not None:
            raise worker.loss.bare()
        return worker.process.reply(worker.process.ask(method, *args), self._timeout)

    def _limit_to_start(self, worker: _Worker) -> float | None:
        limit = worker.options.start_timeout
        return None if limit is None or self._timeout is None else max(limit, self._timeout)

    def _limit_for(self, envs: int) -> float | None:
        return None if self._timeout is None else self._timeout * envs

    def _worker_of(self, env: int) -> _Worker:
        return self._workers[bisect.bisect(self.first_envs, env) - 1]

    def _by_worker(self, envs: Iterable[int]) -> list[tuple[_Worker, list[int]]]:
        groups: dict[int, list[int]] = {}
        for env in envs:
            groups.setdefault(self._worker_of(env).rank, []).append(env)
        return [(self._workers[rank], group) for rank, group in groups.items()]

    @staticmethod
    @contextlib.contextmanager
    def _noting_loss(worker: _Worker) -> Any:
        try:
            yield
        except WorkerLostError as loss:
            worker.loss = loss.bare()


@contextlib.contextmanager
def _cancelling(futures: list[Any]) -> Any:
    """After one failure the others are not news, and would be logged as unread."""
    try:
        yield
    except BaseException:
        for future in futures:
            future.cancel()
            with contextlib.suppress(Exception):
                future.get(0)
        raise
