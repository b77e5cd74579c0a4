"""Environments in processes of their own, which take their actions from one batched model.

stepping.py baton
stepping.py gymnasium
stepping.py torch QUEUE_CLASS SHARING_STRATEGY tensors|ndarrays
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from contender import answer_rounds

import baton

WORKERS = 8
SHAPE = (84, 84, 4)
ACTIONS = 6
ROUND_SECONDS = 0.2
FEWEST_STEPS = 40

# Has every worker take that many steps, and gives their total reward.
Run = Callable[[int], float]

_WEIGHTS = np.random.default_rng(0).integers(-9, 10, (7 * 7 * 4, ACTIONS)).astype(np.float32)


def policy(frames: Any) -> Any:
    """Cheap, so that what is timed is the way there and back. Its sums are exact."""
    return (frames[:, ::12, ::12].reshape(len(frames), -1) @ _WEIGHTS).argmax(1)


class Screen(gymnasium.Env):  # type: ignore[misc]
    """Gives a new array at each step, and rewards the action that the policy has for the last."""

    def __init__(self, seed: int) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, SHAPE, np.uint8)
        self.action_space = gymnasium.spaces.Discrete(ACTIONS)
        self._frames = np.random.default_rng(seed).integers(0, 256, (16, *SHAPE), np.uint8)
        self._right = policy(self._frames).tolist()
        self._index = 0

    def reset(self, **_: Any) -> tuple[Any, dict[str, Any]]:
        return self._frames[self._index].copy(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = float(action == self._right[self._index])
        self._index = (self._index + 1) % len(self._frames)
        return self._frames[self._index].copy(), reward, False, False, {}


def play(screen: Screen, act: Callable[[Any], int], steps: int) -> float:
    frame, total = screen.reset()[0], 0.0
    for _ in range(steps):
        frame, reward, *_rest = screen.step(act(frame))
        total += reward
    return total


class Model(baton.Actor):
    @baton.batched(max_size=WORKERS)
    def act(self, frames: Any) -> Any:
        return policy(frames)


class Worker(baton.Actor):
    def __init__(self, seed: int, model: baton.ActorRef[Model]) -> None:
        self._screen = Screen(seed)
        self._ask = model.act.ask

    def run(self, steps: int) -> float:
        return play(self._screen, lambda frame: int(self._ask(frame).get()), steps)


def on_baton() -> Run:
    model = baton.spawn(Model)
    workers = [baton.spawn(Worker, seed, model) for seed in range(WORKERS)]
    return lambda steps: sum(total.get() for total in [each.run.ask(steps) for each in workers])


def on_torch(queue_class: str, strategy: str, form: str) -> Run:
    """Tensors go through shared memory, and NumPy's arrays are pickled. So are the actions."""
    import torch

    torch.multiprocessing.set_sharing_strategy(strategy)
    context = torch.multiprocessing.get_context("fork")
    make = getattr(context, queue_class)
    requests, totals = make(), make()
    orders, replies = [make() for _ in range(WORKERS)], [make() for _ in range(WORKERS)]
    wrap, stack = (torch.from_numpy, torch.stack) if form == "tensors" else (np.asarray, np.stack)

    def serve() -> None:
        while True:
            batch = [requests.get()]
            while len(batch) < WORKERS and not requests.empty():
                batch.append(requests.get())
            callers, frames = zip(*batch, strict=True)
            actions = policy(np.asarray(stack(frames))).tolist()
            for caller, action in zip(callers, actions, strict=True):
                replies[caller].put(action)

    def work(number: int) -> None:
        def act(frame: Any) -> Any:
            requests.put((number, wrap(frame)))
            return replies[number].get()

        screen = Screen(number)
        while True:
            totals.put(play(screen, act, orders[number].get()))

    context.Process(target=serve, daemon=True).start()
    for number in range(WORKERS):
        context.Process(target=work, args=(number,), daemon=True).start()

    def run(steps: int) -> float:
        for order in orders:
            order.put(steps)
        return float(sum(totals.get() for _ in orders))

    return run


def on_gymnasium() -> Run:
    """The model reads the shared buffer itself, so the batch is not copied."""
    screens = gymnasium.vector.AsyncVectorEnv(
        [lambda seed=seed: Screen(seed) for seed in range(WORKERS)], shared_memory=True, copy=False
    )
    frames = screens.reset()[0]

    def run(steps: int) -> float:
        return float(np.sum([screens.step(policy(frames).tolist())[1] for _ in range(steps)]))

    return run


class Rounds:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._steps = FEWEST_STEPS

    def __call__(self) -> list[float]:
        count = self._steps * WORKERS
        start = time.perf_counter()
        reward = self._run(self._steps)
        each = (time.perf_counter() - start) / count
        assert reward == count, "an environment got another's action"
        self._steps = max(int(ROUND_SECONDS / each / WORKERS), FEWEST_STEPS)
        return [each * 1e6]


if __name__ == "__main__":
    setups: dict[str, Callable[..., Run]] = {
        "baton": on_baton,
        "gymnasium": on_gymnasium,
        "torch": on_torch,
    }
    answer_rounds({"steps": Rounds(setups[sys.argv[1]](*sys.argv[2:]))})
