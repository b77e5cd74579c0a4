"""A pool's workers. Each is given one task at a time, so it is known which task a death fails."""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing.pool
import queue
import threading
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from typing import Any

from baton import _core
from baton._arrays.pickling import put_together
from baton._children import workers
from baton._errors import ClosedError
from baton.multiprocessing import _ending, _handlers, _pickling
from baton.multiprocessing.queue import Queue
from baton.multiprocessing.spawn import _exit_of

_standard: Any = multiprocessing.pool

# After this many workers in a row have died without taking a task, the task that waits fails.
_MOST_FAILED_STARTS = 3

# Seconds from SIGTERM to SIGKILL.
_TERMINATION = 5

# Seconds.
_POLL_INTERVAL = 0.1

Packed = tuple[bytes, list[object]]
# The job's number, the task's number in it, and the call.
Task = tuple[int, int, Callable[..., object], Iterable[Any], dict[str, Any]]
Job = tuple[Iterable[Task], Callable[[int], None] | None]
# A worker's index, and its task's outcome, or None when its process has ended.
Report = tuple[int, Packed | None]


def _outcome_of(task: Packed) -> tuple[bool, object]:
    try:
        function, args, kwargs = put_together(*task)
        return True, function(*args, **kwargs)
    except Exception as error:
        workers.fail_task(task[1], error)
        return False, _standard.ExceptionWithTraceback(error, error.__traceback__)


def _report(reports: Queue[Report | None], index: int, outcome: tuple[bool, object]) -> None:
    try:
        reports.put((index, _pickling.pack(outcome)))
    except Exception as error:
        failure = _standard.MaybeEncodingError(error, outcome[1])
        reports.put((index, _pickling.pack((False, failure))))


def _work(
    index: int,
    tasks: Queue[Packed | None],
    reports: Queue[Report | None],
    initializer: Callable[..., object] | None,
    initargs: tuple[Any, ...],
    most_tasks: int | None,
) -> None:
    if initializer is not None:
        initializer(*initargs)
    _handlers.set_idle(True)
    for task in itertools.islice(iter(tasks.get, None), most_tasks):
        _handlers.set_idle(False)
        workers.set_has_task(True)
        outcome = _outcome_of(task)
        workers.set_has_task(False)
        _handlers.set_idle(True)
        _report(reports, index, outcome)
        del task, outcome


@dataclass
class _Worker:
    """Its queue outlasts each of its processes, so an untaken task goes to the next."""

    index: int
    tasks: Queue[Packed | None] = field(default_factory=Queue)
    task: tuple[int, int] | None = None
    has_process: bool = False
    failed_starts: int = 0


class PoolWorkers:
    """Has no reference to its pool, so that dropping the pool can end it."""

    def __init__(self, make_process: Callable[..., BaseProcess], settings: tuple[Any, ...]) -> None:
        self.jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self.results: dict[int, Any] = {}
        self.processes: list[BaseProcess] = []
        self._make_process = make_process
        self._settings = settings
        self._reports: Queue[Report | None] = Queue()
        self._idle: queue.SimpleQueue[_Worker | None] = queue.SimpleQueue()
        self._workers: list[_Worker] = []
        self._threads: list[threading.Thread] = []
        self._lock = threading.RLock()
        # For starting workers. `terminate` cannot take the other, under which a task may wait.
        self._starting = threading.RLock()
        self._is_ending = False
        self._is_terminated = False
        self._is_sending = False

    def start(self, count: int) -> None:
        self._workers = [_Worker(index) for index in range(count)]
        for worker in self._workers:
            self._start_process(worker)
            self._idle.put(worker)
        for target in (self._dispatch, self._collect):
            self._threads.append(threading.Thread(target=target, daemon=True))
            self._threads[-1].start()

    def terminate(self) -> None:
        with self._starting:
            self._is_ending = self._is_terminated = True
        self.jobs.put(None)
        self._idle.put(None)
        is_busy = any(worker.task is not None for worker in self._workers)
        try:
            _ending.end(self.processes, 0, _TERMINATION, is_busy=is_busy)
        finally:
            with contextlib.suppress(ClosedError):  # The node's shutdown ends the wait too.
                self._reports.put(None)
        self.join()

    def join(self) -> None:
        for thread in self._threads:
            while thread is not threading.current_thread() and thread.is_alive():
                thread.join(_POLL_INTERVAL)
                if self._is_terminated and self._is_sending:
                    break  # The task may be waiting for room that only the caller can make.
        for process in self.processes:
            process.join()

    def _start_process(self, worker: _Worker) -> None:
        process = self._make_process(
            target=_work, args=(worker.index, worker.tasks, self._reports, *self._settings)
        )
        process.daemon = True  # A class may override the property, to let workers have children.
        process.name = process.name.replace("Process", "PoolWorker")
        with self._starting:
            if self._is_terminated:
                return
            process.start()
            self.processes[worker.index : worker.index + 1] = [process]
        worker.has_process = True
        threading.Thread(target=self._watch, args=(worker.index, process), daemon=True).start()

    def _watch(self, index: int, process: BaseProcess) -> None:
        connection.wait([process.sentinel])
        with self._lock:
            if not self._is_ending:
                _core.catch_up()  # So that this comes after the worker's last report.
                self._reports.put((index, None))

    def _dispatch(self) -> None:
        while (job := self.jobs.get()) is not None:
            if not self._dispatch_job(*job):
                return
            del job
        if all(self._idle.get() for _ in self._workers):
            with self._lock:
                self._is_ending = True
            for worker in self._workers:
                worker.tasks.put(None)
            self._reports.put(None)

    def _dispatch_job(
        self, tasks: Iterable[Task], set_length: Callable[[int], None] | None
    ) -> bool:
        """False if the pool has been terminated."""
        count = 0
        for job, number, *call in tasks:
            count += 1
            if (worker := self._idle.get()) is None:
                return False
            self._is_sending = True
            try:
                self._assign(worker, (job, number), _pickling.pack(call))
                self._is_sending = False
            except Exception as error:
                self._is_sending = False
                self._settle(worker, (job, number), (False, error))
        if set_length is not None:
            set_length(count)
        return True

    def _assign(self, worker: _Worker, task: tuple[int, int], call: Packed) -> None:
        with self._lock:
            if self._is_ending:
                return
            if not worker.has_process:
                self._start_process(worker)
            worker.task = task
            worker.tasks.put(call)

    def _collect(self) -> None:
        for index, packed in iter(self._reports.get, None):
            worker = self._workers[index]
            if packed is None:
                if (error := self._replace(worker)) is not None:
                    self._settle(worker, worker.task, (False, error))
            else:
                worker.failed_starts = 0
                self._settle(worker, worker.task, _unpacked(packed))
            del packed

    def _replace(self, worker: _Worker) -> Exception | None:
        """Starts the next worker, and gives the error for a task that the last one has failed."""
        with self._lock:
            if self._is_ending:
                return None
            process = self.processes[worker.index]
            process.join()
            worker.has_process = False
            error: Exception = _exit_of(process, worker.index, f"the pool's worker {process.name}")
            had_task = worker.task is not None and worker.tasks.empty()
            worker.failed_starts = 0 if had_task else worker.failed_starts + 1
            if worker.failed_starts < _MOST_FAILED_STARTS:
                try:
                    self._start_process(worker)
                except Exception as failure:
                    error = error if had_task else failure
            if worker.task is None or (worker.has_process and not had_task):
                return None
            if not had_task:
                worker.tasks.get()
            return error

    def _settle(
        self, worker: _Worker, task: tuple[int, int] | None, outcome: tuple[bool, object]
    ) -> None:
        worker.task = None
        self._idle.put(worker)
        if task is not None and (result := self.results.get(task[0])) is not None:
            try:
                result._set(task[1], outcome)
            except Exception:
                traceback.print_exc()  # A callback's, which must not stop the other results.


def _unpacked(packed: Packed) -> tuple[bool, object]:
    try:
        outcome: tuple[bool, object] = put_together(*packed)
    except Exception as error:
        return False, error
    return outcome
