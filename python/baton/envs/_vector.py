"""A Gymnasium vector environment whose environments run in worker processes."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from baton import _core
from baton._arguments import count_of, real_of
from baton._errors import ClosedError, InvalidArgumentError, TypeMismatchError
from baton._options import SpawnOptions
from baton.envs import _notes, _spaces, _worker
from baton.envs._arguments import ids_of, masked_ids, options_of, seeds_of
from baton.envs._workers import Workers


class VectorEnv(gymnasium.vector.VectorEnv):  # type: ignore[misc]
    """Gives what Gymnasium's `SyncVectorEnv` would, from environments in worker processes.

    Every batch is the caller's to keep. A worker that crashes or hangs is restarted, and its
    episodes are truncated, with the cause in `infos["worker_failure"]`. An environment's exception
    is raised here, with its id as `env_id`. One thread at a time may use it.

    Args:
        env_fns: Each makes an environment, in a worker. Lambdas and closures will do.
        num_workers: By default one for each core, but no more than there are environments.
        autoreset_mode: As for `SyncVectorEnv`, and so is `observation_mode`.
        timeout: Seconds for one environment's step, reset or call, after which it counts as hung.
        max_restarts: How often a worker is restarted without completing a step. Then it raises.
        options: For the workers' processes, or a function that gives them for each rank.
    """

    def __init__(
        self,
        env_fns: Iterable[Callable[[], Any]],
        *,
        num_workers: int | None = None,
        autoreset_mode: Any = AutoresetMode.NEXT_STEP,
        observation_mode: Any = "same",
        timeout: float | None = 60.0,
        max_restarts: int = 5,
        options: SpawnOptions | Callable[[int], SpawnOptions] | None = None,
    ) -> None:
        self.env_fns = list(env_fns)
        self.num_envs = len(self.env_fns)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.observation_mode = observation_mode
        cores = _core.EnvDispatcher.usable_cores()
        wanted = cores if num_workers is None else count_of("num_workers", num_workers)
        self.num_workers = min(wanted, self.num_envs)
        if self.num_workers == 0:
            raise InvalidArgumentError("a VectorEnv has at least one environment and one worker")
        for env_fn in self.env_fns:
            if not callable(env_fn):
                raise TypeMismatchError(f"each of env_fns makes an environment, unlike {env_fn!r}")
        if timeout is not None and not real_of("timeout", timeout) > 0:
            raise InvalidArgumentError(f"timeout is above zero, or None, not {timeout}")
        _spaces.check_observation_mode(observation_mode)

        each = [options_of(rank, options) for rank in range(self.num_workers)]
        workers = Workers(self.env_fns, each, timeout, count_of("max_restarts", max_restarts))
        try:
            self._adopt(workers.start())
            plan = _spaces.make_plan(self, workers.first_envs, cores)
            workers.attach(plan, self.single_observation_space)
        except BaseException:
            workers.kill()
            raise
        self._open: Workers | None = workers
        self._abandon_when_collected(workers)
        self._has_sent = False

    def _abandon_when_collected(self, workers: Workers) -> None:
        self._finalizer = weakref.finalize(self, workers.abandon)
        self._finalizer.atexit = False

    def _adopt(self, envs: list[_worker.Description]) -> None:
        self.metadata = {**envs[0].metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode = envs[0].render_mode
        self.observation_space, self.single_observation_space = _spaces.observation_spaces(
            [env.observation_space for env in envs], self.observation_mode
        )
        self.action_space, self.single_action_space = _spaces.action_spaces(
            [env.action_space for env in envs]
        )

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Any = None
    ) -> tuple[Any, dict[str, Any]]:
        """Resets all the environments, or those of `options["reset_mask"]`.

        An int seeds them with `seed`, `seed + 1` and so on. Their steps that were sent and not
        received are waited for, and dropped.
        """
        workers = self._workers()
        seeds = seeds_of(seed, self.num_envs)
        ids = list(range(self.num_envs))
        if options is not None and "reset_mask" in options:
            options = dict(options)
            ids = masked_ids(options.pop("reset_mask"), self.num_envs)
            if len({*ids, *workers.dispatcher.begun()}) < self.num_envs:
                raise InvalidArgumentError("the first reset is for all: leave out reset_mask")
        notes = [_notes.dumps({"seed": seeds[env], "options": options}) for env in ids]
        self._drop_results(ids)
        for env in ids:
            workers.records[env].keep_seed(seeds[env])
        if len(ids) < self.num_envs:
            workers.post(ids, notes, is_reset=True)
            workers.wait_for(ids)
            return workers.results.take_among_all(ids)
        self._has_sent = False
        workers.post(ids, notes, is_reset=True)
        workers.wait(None)
        observations, *_, infos = workers.results.take(None)
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """Steps every environment: observations, rewards, terminations, truncations and infos.

        If it raises, as at Ctrl-C, the next step drops the results that it had. But an environment
        whose result ends an episode then gives that result, instead of taking its action.
        """
        workers = self._open or self._workers()
        if not workers.dispatcher.post_array(actions, None):
            self._post_step(actions)
        self._has_sent = False
        workers.wait(None)
        return workers.results.take(None)

    def send(self, actions: Any, env_ids: Any = None) -> None:
        """Starts a step of the environments `env_ids`, or of all, with a row of `actions` for each.

        It returns at once. An environment has to be received before it is sent another action.
        """
        workers = self._workers()
        ids = None if env_ids is None else ids_of(env_ids, self.num_envs)
        if ids is not None and len(set(ids)) < len(ids):
            raise InvalidArgumentError(f"env_ids has an environment twice: {ids}")
        if not self._has_sent:
            self._drop_results(range(self.num_envs) if ids is None else ids, keeps_endings=True)
        if not workers.dispatcher.post_array(actions, ids):
            ids = list(range(self.num_envs)) if ids is None else ids
            if self._has_sent and (busy := set(ids).intersection(workers.dispatcher.unaccepted())):
                raise InvalidArgumentError(
                    f"the environments {sorted(busy)} have been sent an action: call recv first"
                )
            self._post(ids, self._notes_of(actions, ids))
        self._has_sent = True

    def recv(self, count: int | None = None) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """As `step`, for the first `count` environments to finish, or for all that were sent.

        The rows are in the order of `infos["env_id"]`, which rises. If one of them has raised, so
        does this, and the others stay to be received.
        """
        workers = self._workers()
        sent = len(workers.dispatcher.unaccepted())
        count = sent if count is None else count_of("count", count)
        if not 0 < count <= sent:
            raise InvalidArgumentError(
                f"cannot receive {count} environments: {sent} have been sent an action"
            )
        try:
            workers.wait(count)
            ids = sorted(workers.dispatcher.ready()[:count])
            *arrays, infos = workers.results.take(None if count == self.num_envs else ids)
        except BaseException:
            # With all of them asked for, it is a step that has failed.
            self._has_sent = self._has_sent and count < self.num_envs
            raise
        infos["env_id"], infos["_env_id"] = np.array(ids), np.ones(count, np.bool_)
        return *arrays, infos  # type: ignore[return-value]

    def apply(self, function: Callable[[Any], Any], env_ids: Any = None) -> tuple[Any, ...]:
        """Gives `function(env)` for the environments `env_ids`, or all, run in their workers."""
        return tuple(self._workers().apply(function, [(env,) for env in self._ids(env_ids)]))

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Calls a method of each environment. An attribute that is no method is given as it is."""
        calls = [(env, name, args, kwargs) for env in range(self.num_envs)]
        return tuple(self._workers().apply(_worker.call_method, calls))

    def get_attr(self, name: str) -> tuple[Any, ...]:
        """A copy of the attribute of each environment. A method is called, as in Gymnasium."""
        return self.call(name)

    def set_attr(self, name: str, values: Any, env_ids: Any = None) -> None:
        """Sets an attribute of the environments `env_ids`, or all, and again after each restart.

        A list or a tuple has a value for each of them, and anything else is the value for all.
        """
        workers, ids = self._workers(), self._ids(env_ids)
        values = values if isinstance(values, (list, tuple)) else [values] * len(ids)
        if len(values) != len(ids):
            raise InvalidArgumentError(
                f"there are {len(ids)} environments, but {len(values)} values"
            )
        calls = [(env, name, value) for env, value in zip(ids, values, strict=True)]
        workers.apply(_worker.set_attribute, calls)
        for env, _, value in calls:
            workers.records[env].keep_attribute(name, value)

    def render(self) -> tuple[Any, ...]:
        """A frame from each environment."""
        return self.apply(_worker.render)

    @property
    def np_random(self) -> tuple[np.random.Generator, ...]:
        """A copy of each environment's generator."""
        return self.get_attr("np_random")

    @property
    def np_random_seed(self) -> tuple[int, ...]:
        """The seed of each environment's generator."""
        return self.get_attr("np_random_seed")

    def close_extras(self, **kwargs: Any) -> None:
        """What `close` does: it closes the environments, and waits until the workers are gone."""
        workers, self._open, self.closed = getattr(self, "_open", None), None, True
        if workers is None or workers.owner != os.getpid():
            return
        try:
            workers.close()
        finally:
            workers.kill()
            self._finalizer.detach()

    def __enter__(self) -> VectorEnv:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeMismatchError("a VectorEnv cannot be copied or sent: make one where it is used")

    def _workers(self) -> Workers:
        if self._open is None:
            raise ClosedError("the VectorEnv has been closed")
        if self._open.owner != os.getpid():
            raise ClosedError("a VectorEnv serves the process that made it: make one in the child")
        return self._open

    def _ids(self, env_ids: Any) -> list[int]:
        return list(range(self.num_envs)) if env_ids is None else ids_of(env_ids, self.num_envs)

    def _post_step(self, actions: Any) -> None:
        dispatcher, ids = self._workers().dispatcher, list(range(self.num_envs))
        if self._has_sent and dispatcher.unaccepted():
            raise InvalidArgumentError("environments have been sent an action: call recv first")
        notes = self._notes_of(actions, ids)
        self._drop_results(ids, keeps_endings=True)
        self._post(ids, notes)

    def _notes_of(self, actions: Any, ids: list[int]) -> list[bytes]:
        notes = [*map(_notes.dumps, iterate(self.action_space, actions))]
        if len(notes) != len(ids):
            raise InvalidArgumentError(
                f"there are {len(notes)} actions for {len(ids)} environments"
            )
        return notes

    def _post(self, ids: list[int], notes: list[bytes]) -> None:
        """Steps all of them but those that still have an episode's end to report."""
        workers = self._workers()
        if ended := sorted(set(ids).intersection(workers.dispatcher.needing_reset())):
            raise InvalidArgumentError(
                f"the episodes of the environments {ended} are over, and autoreset is disabled: "
                "call reset with options={'reset_mask': ...}"
            )
        held = set(workers.dispatcher.unaccepted())
        rows = [row for row, env in enumerate(ids) if env not in held]
        workers.post([ids[row] for row in rows], [notes[row] for row in rows], is_reset=False)

    def _drop_results(self, ids: Iterable[int], keeps_endings: bool = False) -> None:
        workers = self._workers()
        if stale := set(workers.dispatcher.unaccepted()).intersection(ids):
            workers.wait_for(stale)
            for env in stale.difference(workers.dispatcher.ending() if keeps_endings else ()):
                with contextlib.suppress(Exception):
                    workers.results.take([env])
