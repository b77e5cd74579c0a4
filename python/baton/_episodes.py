"""A replay that stores the steps of episodes, each once, and what writes those."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from baton import _core
from baton._arguments import count_of, items_of, names_of, number_of, real_of, text_of
from baton._async_waits import until_pool_has_room
from baton._errors import InvalidArgumentError, TypeMismatchError
from baton._references import Reference
from baton._replay_turns import finish_async

StackPadding = Literal["repeat", "zeros"]


@dataclass(frozen=True, kw_only=True)
class Episodes:
    """How a replay makes records of the steps of episodes.

    A record is a dict with the fields of a step. Its reward is the discounted sum over `k` steps,
    which is `n_steps` or as many as the episode has left. It also has "terminated", "discount",
    which is `discount ** k` or 0 if terminated, and in a sequence "mask".

    Attributes:
        stack: The fields that come as stacks of their last so many frames, oldest first. A name
            such as "obs.image" picks a part of a field.
        next: The fields that also come as they are `k` steps later, as `next_obs` for "obs".
        n_steps: How many rewards are summed.
        discount: From 0 to 1.
        reward: The field, which is kept as float32. Steps may lack it if `n_steps` is 1.
        padding: What a stack has before its episode's first frame: that frame, or zeros.
        sequence_length: If set, a record is a sequence of so many consecutive transitions.
        stride: A sequence starts at every so many steps of an episode.
        pad_sequences: Whether the steps that no whole sequence covers get one that is padded with
            zeros, or are left out.
    """

    stack: Mapping[str, int] = field(default_factory=dict)
    next: Sequence[str] = ()
    n_steps: int = 1
    discount: float = 0.99
    reward: str = "reward"
    padding: StackPadding = "repeat"
    sequence_length: int | None = None
    stride: int = 1
    pad_sequences: bool = True


def native_episodes(episodes: Episodes) -> _core.Episodes:
    if not isinstance(episodes, Episodes):
        raise TypeMismatchError(f"episodes is a baton.Episodes, not {episodes!r}")
    stack, length = episodes.stack, episodes.sequence_length
    if not isinstance(stack, Mapping):
        raise TypeMismatchError(f'stack is a dict such as {{"obs": 4}}, not {stack!r}')
    if length == 0:
        raise InvalidArgumentError("sequence_length is at least 1, or None")
    return _core.Episodes(
        {text_of("a name in stack", name): count_of("a stack", stack[name]) for name in stack},
        names_of("next", episodes.next),
        count_of("n_steps", episodes.n_steps),
        real_of("discount", episodes.discount),
        text_of("reward", episodes.reward),
        number_of("padding", episodes.padding, StackPadding),
        0 if length is None else count_of("sequence_length", length),
        count_of("stride", episodes.stride),
        bool(episodes.pad_sequences),
    )


class Append(NamedTuple):
    """One request of a writer, as `Appending` in C++ takes it."""

    records: list[object]
    is_stacked: bool
    stepping: list[int]
    ends: list[tuple[int, bool]]
    priorities: Any


class Writer:
    """A replay, and a place in the episode of each environment. A copy never shares an episode."""

    _is_vector = False

    def __init__(self, replay: Reference[_core.Replay], environments: int) -> None:
        self._replay = replay
        self._cursors = _core.Cursors([0] * environments, self._is_vector)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cursors": self._cursors.steps()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _cursors=_core.Cursors(state["_cursors"], self._is_vector))

    def _send(self, request: Append, timeout: float | None) -> int:
        return self._cursors.append(self._replay._handle, *request, timeout)

    async def _send_async(self, request: Append, timeout: float | None) -> int:
        if request.priorities is not None:  # Each try reads them.
            request = request._replace(priorities=items_of(request.priorities))
        begin = functools.partial(self._cursors.begin_append, self._replay._handle, *request)
        return int(await finish_async(await until_pool_has_room(begin, timeout)))


class EpisodeWriter(Writer):
    """What `Replay.writer` makes. It appends one episode after another, one call at a time.

    Its calls raise as the replay's do. After an error, give the same steps again or call `abandon`.
    No record joins the steps on the two sides of one that timed out or was cancelled and was not
    given again, or of a fork or a copy of the writer.
    """

    def __init__(self, replay: Reference[_core.Replay], /) -> None:
        super().__init__(replay, 1)

    def append(
        self, step: object, *, priority: float | None = None, timeout: float | None = None
    ) -> int:
        """Adds a step, and gives the key of the record that starts there.

        A step has an observation, the action taken on it, the reward for that and anything else, as
        the fields of a dict or a dataclass.
        """
        return self._send(Append([step], False, [0], [], priority), timeout)

    def append_batch(
        self, steps: object, *, priorities: Any = None, timeout: float | None = None
    ) -> int:
        """As `append`, for consecutive steps that are stacked. Gives the first key."""
        return self._send(Append([steps], True, [0], [], priorities), timeout)

    def end(self, last: object = None, *, terminated: bool, timeout: float | None = None) -> None:
        """Ends the episode. One without a step adds nothing.

        `last` has the observation that followed the last step, as in `{"obs": obs}`. The fields
        that it lacks are zeros. Unless the episode is `terminated`, it needs those in `next`.
        """
        self._send(Append([None, last], False, [], [(0, bool(terminated))], None), timeout)

    def abandon(self) -> None:
        """Leaves the episode as a dead writer would. The next step starts a new one."""
        self._cursors.abandon([0])

    async def append_async(
        self, step: object, *, priority: float | None = None, timeout: float | None = None
    ) -> int:
        """As `append`, for a coroutine."""
        return await self._send_async(Append([step], False, [0], [], priority), timeout)

    async def append_batch_async(
        self, steps: object, *, priorities: Any = None, timeout: float | None = None
    ) -> int:
        """As `append_batch`, for a coroutine."""
        return await self._send_async(Append([steps], True, [0], [], priorities), timeout)

    async def end_async(
        self, last: object = None, *, terminated: bool, timeout: float | None = None
    ) -> None:
        """As `end`, for a coroutine."""
        request = Append([None, last], False, [], [(0, bool(terminated))], None)
        await self._send_async(request, timeout)
