"""All the workers of a vector environment: waiting for them, calling them and ending them."""

from __future__ import annotations

import atexit
import bisect
import contextlib
import os
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from baton._errors import TimedOutError
from baton._future import Future
from baton._options import SpawnOptions
from baton._refs import join, stop
from baton.envs._launcher import EnvRecord, Launcher, Worker
from baton.envs._process import WorkerLostError, cancelling
from baton.envs._spaces import Plan
from baton.envs._worker import Description

# How long `close` lets a step go on whose result nobody wants.
_CLOSING_GRACE = 2.0

_unclosed: weakref.WeakSet[Workers] = weakref.WeakSet()


@atexit.register
def _abandon_unclosed() -> None:
    """Before Baton's own exit, which would wait for a step that hangs. Finalizers may run later."""
    for workers in list(_unclosed):
        workers.abandon()


class Workers:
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
            Worker(rank, range(*self.first_envs[rank : rank + 2]), options[rank])
            for rank in range(count)
        ]
        self._timeout = timeout
        self._launcher = Launcher(self.records, timeout, max_restarts)

    def start(self) -> list[Description]:
        try:
            return self._launcher.make_envs(self._workers)
        except WorkerLostError as loss:
            raise loss.for_user("while it made its environments") from None

    def attach(self, plan: Plan, observation_space: Any) -> None:
        self._launcher.make_board(plan, observation_space)
        self.dispatcher, self.results = self._launcher.dispatcher, self._launcher.results
        for worker in self._workers:
            with worker.noting_loss():
                self._launcher.connect(worker)
        _unclosed.add(self)

    def post(self, ids: list[int], notes: list[bytes], is_reset: bool) -> None:
        capacity = self.dispatcher.note_capacity()
        parked = {env: note for env, note in zip(ids, notes, strict=True) if len(note) > capacity}
        for env in ids:
            self.records[env].parked_request = parked.get(env)
        for worker, envs in self._by_worker(parked):
            with worker.noting_loss():
                worker.process.call("park", {env: parked[env] for env in envs})
        fitting = [note if len(note) <= capacity else None for note in notes]
        self.dispatcher.post_notes(ids, fitting, is_reset)

    def wait(self, count: int | None) -> None:
        """Until `count` environments are ready, or all that have a request."""
        while not self.dispatcher.wait(count):
            self._restart_the_lost()
            for worker, envs in self._by_worker(self.dispatcher.lacking_notes()):
                with worker.noting_loss():
                    for env, note in zip(envs, worker.process.call("parked", envs), strict=True):
                        self.dispatcher.supply(env, note)

    def wait_for(self, ids: Collection[int]) -> None:
        while True:
            self.wait(len({*self.dispatcher.ready(), *ids}))
            if set(self.dispatcher.ready()).issuperset(ids):
                return

    def apply(self, function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
        """`function(env, *arguments)` for each call, which is an id and those arguments."""
        self._restart_the_lost()
        places: dict[int, list[int]] = {}
        for place, call in enumerate(calls):
            places.setdefault(self._rank_of(call[0]), []).append(place)
        parts = [(self._workers[rank], [calls[at] for at in places[rank]]) for rank in places]
        values: dict[int, Any] = {}
        with cancelling([]) as futures:
            futures.extend(worker.process.ask("apply", function, part) for worker, part in parts)
            for (worker, part), future in zip(parts, futures, strict=True):
                replies = self._applied(worker, future, function, part)
                values.update(zip(places[worker.rank], replies, strict=True))
        return [values[place] for place in range(len(calls))]

    def close(self) -> None:
        """Raises what an environment's `close` raised, once all have been closed."""
        workers = [worker for worker in self._workers if worker.loss is None]
        with cancelling([worker.process.ask("close") for worker in workers]) as futures:
            failures = [*filter(None, map(self._closing_failure, workers, futures))]
        for worker in workers:
            if worker.loss is None:
                with contextlib.suppress(TimedOutError):
                    join(worker.process.ref, self._timeout)
        if failures:
            raise failures.pop(0)

    def kill(self) -> None:
        _unclosed.discard(self)
        for worker in self._workers:
            if hasattr(worker, "process"):
                worker.process.kill()
        self._launcher.template.end()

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

    def _closing_failure(self, worker: Worker, future: Future[Any]) -> Exception | None:
        worker.process.hurry(_CLOSING_GRACE)
        try:
            with worker.noting_loss():
                worker.process.reply(future, self._limit_for(len(worker.envs)))
        except Exception as error:
            return error
        finally:
            stop(worker.process.ref)
        return None

    def _applied(self, worker: Worker, future: Future[Any], *call: Any) -> Any:
        limit = self._limit_for(len(call[1]))
        try:
            return worker.process.reply(future, limit)
        except WorkerLostError as error:
            loss = worker.loss = error.bare()
        # It may have died before the call, or hung in a step.
        if not loss.is_hung or self.dispatcher.progress(worker.rank)[1] is not None:
            self._launcher.restart_if_lost(worker)
            with worker.noting_loss():
                return worker.process.reply(worker.process.ask("apply", *call), limit)
        loss = worker.loss
        self._launcher.restart_if_lost(worker)
        raise loss.for_user("during this call. It has been restarted")

    def _restart_the_lost(self) -> None:
        for worker in self._workers:
            if worker.loss is None:
                with worker.noting_loss():
                    worker.process.check()
            self._launcher.restart_if_lost(worker)

    def _limit_for(self, envs: int) -> float | None:
        return None if self._timeout is None else self._timeout * envs

    def _rank_of(self, env: int) -> int:
        return bisect.bisect(self.first_envs, env) - 1

    def _by_worker(self, envs: Iterable[int]) -> list[tuple[Worker, list[int]]]:
        groups: dict[int, list[int]] = {}
        for env in envs:
            groups.setdefault(self._rank_of(env), []).append(env)
        return [(self._workers[rank], group) for rank, group in groups.items()]
