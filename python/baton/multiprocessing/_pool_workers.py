"""A pool's workers, and the two threads that give them tasks and collect the outcomes.

The workers share one queue, so none is idle while a task waits. A task's number is its stamp in
that queue, which knows what each worker took last. So it is known which task a death fails.
"""

from __future__ import annotations

import contextlib
import queue
import threading
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from typing import Any

from baton import _core
from baton._errors import ClosedError
from baton.multiprocessing import _ending, _pool_tasks
from baton.multiprocessing.queue import Queue
from baton.multiprocessing.spawn import _exit_of

# After this many workers in a row have died without taking a task, a task that waits fails.
_MOST_FAILED_STARTS = 3

# Beyond one for each worker, tasks are sent ahead while all that are unfinished weigh less.
_MOST_BYTES_AHEAD = 1 << 20

# Seconds from SIGTERM to SIGKILL.
_TERMINATION = 5

# Seconds.
_POLL_INTERVAL = 0.1

# The job's number, the call's number in it, and the call.
Call = tuple[int, int, Callable[..., object], Iterable[Any], dict[str, Any]]
Job = tuple[Iterable[Call], Callable[[int], None] | None]
# A task's outcome, or the index of a worker whose process has ended, or `_TASKS_WAIT`.
Report = _pool_tasks.Outcome | int
_TASKS_WAIT = -1


@dataclass
class _Worker:
    """A place for one process after another."""

    index: int
    has_process: bool = False
    failed_starts: int = 0

    @property
    def mark(self) -> int:
        return self.index + 1


class PoolWorkers:
    """Has no reference to its pool, so that dropping the pool can end it."""

    def __init__(self, make_process: Callable[..., BaseProcess], settings: tuple[Any, ...]) -> None:
        self.jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self.results: dict[int, Any] = {}
        self.processes: list[BaseProcess] = []
        self._make_process = make_process
        self._settings = settings
        self._tasks = _core.QueueEnd(0)
        self._reports: Queue[Report | None] = Queue()
        self._termination = _core.Region(1)  # Set, it has the workers skip the tasks that wait.
        self._workers: list[_Worker] = []
        self._threads: list[threading.Thread] = []
        self._lock = threading.RLock()
        # For starting workers. `terminate` cannot take the other, under which a task may wait.
        self._starting = threading.RLock()
        self._is_ending = False
        self._is_terminated = False
        self._is_sending = False
        self._has_vacancy = False

        # The job, the call and the weight of each task, by its number.
        self._unfinished: dict[int, tuple[int, int, int]] = {}
        self._weight_sent = 0  # Each of these two is changed by one thread.
        self._weight_finished = 0
        self._awaits_room = False
        self._room: queue.SimpleQueue[None] = queue.SimpleQueue()

    def start(self, count: int) -> None:
        self._workers = [_Worker(index) for index in range(count)]
        for worker in self._workers:
            self._start_process(worker)
        for target in (self._dispatch, self._collect):
            self._threads.append(threading.Thread(target=target, daemon=True))
            self._threads[-1].start()

    def terminate(self) -> None:
        with self._starting:
            self._is_ending = self._is_terminated = True
        self._termination.create_memoryview()[0] = True
        self.jobs.put(None)
        self._room.put(None)
        try:
            _ending.end(self.processes, 0, _TERMINATION, is_busy=bool(self._unfinished))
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
        shared = self._tasks, self._reports, self._termination
        process = self._make_process(
            target=_pool_tasks.work, args=(worker.mark, *shared, *self._settings)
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
                self._reports.put(index)

    def _has_room(self, most_bytes: int = _MOST_BYTES_AHEAD) -> bool:
        is_light = self._weight_sent - self._weight_finished < most_bytes
        return is_light or len(self._unfinished) < len(self._workers)

    def _await(self, condition: Callable[[], bool]) -> None:
        """Or until the pool is terminated."""
        while True:
            self._awaits_room = True
            if condition() or self._is_terminated:
                break
            self._room.get()
        self._awaits_room = False

    def _dispatch(self) -> None:
        while (job := self.jobs.get()) is not None:
            if not self._dispatch_job(*job):
                return
            del job
        self._await(lambda: not self._unfinished)
        if not self._is_terminated:
            with self._lock:
                self._is_ending = True
            for _ in self._workers:
                self._tasks.put(None, None)
            self._reports.put(None)

    def _dispatch_job(
        self, calls: Iterable[Call], set_length: Callable[[int], None] | None
    ) -> bool:
        """False if the pool has been terminated."""
        count = 0
        for call in calls:
            count += 1
            if not self._has_room():
                self._await(self._has_room)
            if self._is_terminated:
                return False
            try:
                self._send(*call)
            except Exception as error:
                self._set_result(call[0], call[1], (False, error))
        if set_length is not None:
            set_length(count)
        return True

    def _send(self, job: int, place: int, function: Any, args: Any, kwargs: Any) -> None:
        number = self._tasks.next_stamp()
        self._is_sending = True
        try:
            task, weight = _pool_tasks.task_of(number, function, args, kwargs)
            self._unfinished[number] = job, place, weight
            self._tasks.put(task, None)
        except Exception:
            self._unfinished.pop(number, None)
            raise
        finally:
            self._is_sending = False
        self._weight_sent += weight
        if self._has_vacancy:
            self._has_vacancy = False
            self._reports.put(_TASKS_WAIT)

    def _collect(self) -> None:
        while (report := self._reports.get()) is not None:
            if not isinstance(report, int):
                number, success, value = report
                self._finish(
                    number, _pool_tasks.unpacked(value) if success is None else (success, value)
                )
                del value
            else:
                for number, error in self._keep_up_workers(report):
                    self._finish(number, (False, error))
            del report

    def _keep_up_workers(self, report: int) -> list[tuple[int, Exception]]:
        """Starts what processes are due, and gives the tasks that fail."""
        with self._lock:
            if self._is_ending:
                return []
            failed = [] if report == _TASKS_WAIT else self._replace(self._workers[report])
            return failed + self._fill_vacancies()

    def _replace(self, worker: _Worker) -> list[tuple[int, Exception]]:
        process = self.processes[worker.index]
        process.join()
        worker.has_process = False
        error = _exit_of(process, worker.index, f"the pool's worker {process.name}")
        taken = self._tasks.last_taken_by(worker.mark)
        worker.failed_starts = 0 if taken else worker.failed_starts + 1
        if worker.failed_starts >= _MOST_FAILED_STARTS:
            return self._fail_next(error)
        with contextlib.suppress(Exception):  # It is tried again for a task, which then fails.
            self._start_process(worker)
        return [(number, error) for number in taken]

    def _fill_vacancies(self) -> list[tuple[int, Exception]]:
        """A worker that cannot start is tried again only while tasks wait."""
        failed = []
        for worker in self._workers:
            while not worker.has_process and not self._is_terminated:
                self._has_vacancy = True  # First, so that a task is either seen or announced.
                if self._tasks.size() == 0:
                    break
                try:
                    self._start_process(worker)
                except Exception as error:
                    failed += self._fail_next(error)
                    if any(other.has_process for other in self._workers):
                        break
        return failed

    def _fail_next(self, error: Exception) -> list[tuple[int, Exception]]:
        task = self._tasks.get(0, None)
        return [] if task is None else [(task[0], error)]

    def _finish(self, number: int, outcome: tuple[bool, object]) -> None:
        """Does nothing if that task has been finished."""
        if (task := self._unfinished.pop(number, None)) is None:
            return
        job, place, weight = task
        self._weight_finished += weight
        # Not for each task, or the two threads would take turns.
        if self._awaits_room and self._has_room(_MOST_BYTES_AHEAD // 2):
            self._awaits_room = False
            self._room.put(None)
        self._set_result(job, place, outcome)

    def _set_result(self, job: int, place: int, outcome: tuple[bool, object]) -> None:
        if (result := self.results.get(job)) is not None:
            try:
                result._set(place, outcome)
            except Exception:
                traceback.print_exc()  # A callback's, which must not stop the other results.
