"""Starts the workers of a vector environment, and starts one again that has been lost."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from baton import _core
from baton._arrays import empty, share
from baton._errors import ClosedError
from baton._options import SpawnOptions
from baton.envs._process import Process, WorkerLostError, cancelling
from baton.envs._results import Results
from baton.envs._spaces import Plan
from baton.envs._template import Template
from baton.envs._worker import Description, registrations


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

    def keep_seed(self, seed: Any) -> None:
        if type(seed) is int and seed >= 0:
            self.seed, self.restarts_since_seed = seed, 0

    def next_seed(self) -> int | None:
        """The same in each run, but not the one whose episodes have been seen."""
        self.restarts_since_seed += 1
        if self.seed is None:
            return None
        sequence = np.random.SeedSequence(self.seed, spawn_key=[self.restarts_since_seed])
        return int(sequence.generate_state(1)[0]) >> 1


@dataclass
class Worker:
    """A rank, through all its processes."""

    rank: int
    envs: range
    options: SpawnOptions
    process: Process = field(init=False)
    loss: WorkerLostError | None = None  # Set until a restart is complete.
    restarts_in_a_row: int = 0
    steps_at_restart: int = 0

    @contextlib.contextmanager
    def noting_loss(self) -> Iterator[None]:
        try:
            yield
        except WorkerLostError as loss:
            self.loss = loss.bare()


class Launcher:
    dispatcher: _core.EnvDispatcher
    results: Results

    def __init__(self, records: list[EnvRecord], timeout: float | None, max_restarts: int) -> None:
        self._records = records
        self._timeout = timeout
        self._max_restarts = max_restarts
        self._registrations = registrations()
        self.template = Template([record.env_fn for record in records])

    def make_envs(self, workers: Sequence[Worker]) -> list[Description]:
        """In new processes, side by side."""
        if len(workers) == 1:
            self._spawn(workers[0])
        else:
            with ThreadPoolExecutor(len(workers)) as threads:
                list(threads.map(self._spawn, workers))
        self._ask_each([(worker, "register", self._registrations) for worker in workers])
        made: dict[int, Description] = {}
        for index in range(max(len(worker.envs) for worker in workers)):
            turn = {worker.envs[index]: worker for worker in workers if index < len(worker.envs)}
            calls = [
                (worker, "make", self._records[env].env_fn, self._records[env].attributes)
                for env, worker in turn.items()
            ]
            made.update(zip(turn, self._ask_each(calls), strict=True))
        return [made[env] for env in sorted(made)]

    def make_board(self, plan: Plan, observation_space: Any) -> None:
        self._plan = plan
        self._board = share(empty(_core.EnvDispatcher.board_bytes(plan), np.uint8))
        self.dispatcher = _core.EnvDispatcher(plan, self._board)
        self.results = Results(self.dispatcher, plan, observation_space)

    def connect(self, worker: Worker) -> None:
        """Has a new process serve the worker's queue, from where the last one was lost."""
        process = worker.process
        self._ask_each([(worker, "attach", self._plan, self._board, worker.rank)])
        for env in filter(worker.envs.__contains__, self.dispatcher.begun()):
            seed, last = self._records[env].next_seed(), self.results.last_observation(env)
            process.call("resume", env, seed, last, str(worker.loss))
        parked = {env: note for env in worker.envs if (note := self._records[env].parked_request)}
        if parked:
            process.call("park", parked)
        process.dispatcher = self.dispatcher
        self.dispatcher.connect(worker.rank, process.ref.serve.tell)
        worker.loss = None

    def restart_if_lost(self, worker: Worker) -> None:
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
            with worker.noting_loss():
                self.make_envs([worker])
                self.connect(worker)

    def _spawn(self, worker: Worker) -> None:
        try:
            ref = self.template.spawn(worker.rank, worker.envs.start, worker.options)
        except ClosedError as error:
            raise WorkerLostError(f"worker {worker.rank} did not start: {error}") from None
        worker.process = Process(ref, worker.rank, self._timeout)

    def _ask_each(self, calls: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Each call is a worker, a method and its arguments."""
        with cancelling([]) as futures:
            futures.extend(worker.process.ask(*call) for worker, *call in calls)
            return [
                worker.process.reply(future, self._limit_to_start(worker))
                for (worker, *_), future in zip(calls, futures, strict=True)
            ]

    def _limit_to_start(self, worker: Worker) -> float | None:
        limit = worker.options.start_timeout
        return None if limit is None or self._timeout is None else max(limit, self._timeout)
