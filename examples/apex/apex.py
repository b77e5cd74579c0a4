"""Ape-X: explorers fill a prioritized replay, and this process learns from it by double DQN.

Kill it in any way, and the same command resumes it. It exits with 0 once it has reached the goal.
"""

import argparse
import contextlib
import copy
import functools
import sys
import time
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import ale_py
import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, RecordEpisodeStatistics
from torch import nn
from tqdm import tqdm

import baton
from baton.envs import VectorEnv

ENVIRONMENTS = 8  # For each explorer.
SCORED_EPISODES = 10


class Task(NamedTuple):
    goal: float  # For the mean return of the last scored episodes.
    frames: int
    n_steps: int
    batch_size: int
    learning_rate: float
    target_period: int
    warm_up: int


TASKS = {
    "ALE/Pong-v5": Task(18, 4, 3, 32, 1e-4, 1000, 10_000),
    "CartPole-v1": Task(475, 1, 20, 256, 5e-3, 20, 1000),
}


def make_environment(name: str) -> Any:
    if name.startswith("ALE/"):
        gymnasium.register_envs(ale_py)
        environment = AtariPreprocessing(gymnasium.make(name, frameskip=1))
    else:
        environment = gymnasium.make(name)
    return FrameStackObservation(RecordEpisodeStatistics(environment), TASKS[name].frames)


def make_network(name: str) -> nn.Module:
    """Its first output is the state's value, and the others are the actions' advantages."""
    if name.startswith("ALE/"):
        layers = [nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU()]
        layers += [nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten(), nn.Linear(3136, 512)]
        return nn.Sequential(*layers, nn.ReLU(), nn.Linear(512, 1 + 6))
    layers = [nn.Flatten(), nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.LayerNorm(64)]
    return nn.Sequential(*layers, nn.ReLU(), nn.Linear(64, 1 + 2))


def q_values(network: nn.Module, obs: torch.Tensor) -> torch.Tensor:
    outputs = network(obs / 255 if obs.dtype == torch.uint8 else obs)
    return outputs[:, :1] + outputs[:, 1:] - outputs[:, 1:].mean(1, keepdim=True)


class Explorer(baton.Actor):
    """Plays each of its environments with another chance of a random action."""

    def __init__(self, name: str, weights: baton.WeightsReader, replay: baton.Replay, scores: Any):
        self.weights, self.scores = weights, scores
        self.network = make_network(name).requires_grad_(False)
        self.environments = VectorEnv([functools.partial(make_environment, name)] * ENVIRONMENTS)
        self.writer = replay.vector_writer(self.environments, stacked=True)
        self.obs, _ = self.environments.reset()
        self.epsilons = 0.4 ** np.linspace(1, 8, ENVIRONMENTS)

    def on_start(self) -> None:
        self.play()

    def play(self) -> None:
        self.weights.update(self.network)
        for _ in range(8):
            greedy = q_values(self.network, torch.from_numpy(self.obs)).argmax(1).numpy()
            explores = np.random.random(ENVIRONMENTS) < self.epsilons
            actions = np.where(explores, self.environments.action_space.sample(), greedy)
            obs, rewards, terminated, truncated, infos = self.environments.step(actions)
            step = {"obs": self.obs, "action": actions, "reward": np.sign(rewards)}
            try:
                self.writer.append(step, obs, terminated, truncated, infos)  # Waits when ahead.
            except baton.ClosedError:
                return
            self.obs = obs
            for index in np.flatnonzero(infos.get("_episode", False) & (self.epsilons < 0.02)):
                self.scores.send(float(infos["episode"]["r"][index]))
        baton.context().after(0, self.play)  # Not a loop, so that the actor can be stopped.


class Learner:
    def __init__(self, name: str, path: Path) -> None:
        self.task, self.path, self.network = TASKS[name], path, make_network(name)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        rate = self.task.learning_rate
        self.optimizer = torch.optim.Adam(self.network.parameters(), rate, eps=1.5e-4, fused=True)
        self.parts = {"network": self.network, "target": self.target, "optimizer": self.optimizer}
        self.updates = 0
        if path.exists():
            state = baton.load_weights(path).state_dict()
            self.updates = state["updates"]
            for key, part in self.parts.items():
                part.load_state_dict(state[key])

    def save(self) -> None:
        state = {key: part.state_dict() for key, part in self.parts.items()}
        baton.save_weights(self.path, state | {"updates": self.updates})

    def update(self, replay: baton.Replay) -> float:
        batch, keys, probabilities = replay.sample(self.task.batch_size, as_torch=True)
        with torch.no_grad():
            best = q_values(self.network, batch["next_obs"]).argmax(1, keepdim=True)
            later = q_values(self.target, batch["next_obs"]).gather(1, best)[:, 0]
        chosen = q_values(self.network, batch["obs"]).gather(1, batch["action"][:, None])[:, 0]
        errors = batch["reward"] + batch["discount"] * later - chosen
        loss = ((probabilities / probabilities.min()) ** -0.4 * errors**2).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        replay.update_priorities(keys, errors.detach().abs() + 1e-6)
        self.updates += 1
        if self.updates % self.task.target_period == 0:
            self.target.load_state_dict(self.network.state_dict())
        return float(loss.item())


def train(arguments: argparse.Namespace, folder: Path) -> bool:
    from torch.utils.tensorboard import SummaryWriter  # Here, since explorers have no use for it.

    task, learner = TASKS[arguments.env], Learner(arguments.env, folder / "learner.safetensors")
    board = SummaryWriter(folder, purge_step=learner.updates)
    supervisor = baton.Supervisor(stop_timeout=600)  # The replay saves itself as it is stopped.
    episodes = baton.Episodes(stack={"obs": task.frames}, next=["obs"], n_steps=task.n_steps)
    replay = baton.replay(
        1_000_000, sampling="prioritized", episodes=episodes, min_size=task.warm_up,
        samples_per_insert=4, supervisor=supervisor, path=folder / "replay",
        save_every=arguments.save_every,
    )  # fmt: skip
    print(f"starting at update {learner.updates}, with {replay.stats().size} transitions")
    publisher, weights = baton.weights()
    publisher.publish(learner.network)
    sender, returns = baton.channel(10_000)
    scores, saved_at, is_solved = deque[float](maxlen=SCORED_EPISODES), time.monotonic(), False
    progress = tqdm(initial=learner.updates, total=arguments.updates, unit=" updates")
    with board, supervisor, contextlib.closing(replay), progress:  # Closing frees the explorers.
        for _ in range(arguments.explorers):
            supervisor.spawn(Explorer, arguments.env, weights, replay, sender)
        while not is_solved and learner.updates < arguments.updates:
            loss = sum(learner.update(replay) for _ in range(4)) / 4
            publisher.publish(learner.network)
            with contextlib.suppress(baton.WouldBlockError):
                while True:
                    scores.append(returns.try_recv())
                    board.add_scalar("return", scores[-1], learner.updates)
            score = sum(scores) / max(len(scores), 1)
            is_solved = len(scores) == SCORED_EPISODES and score >= task.goal
            board.add_scalar("loss", loss, learner.updates)
            progress.set_postfix(steps=replay.stats().inserted, score=score, refresh=False)
            progress.update(4)
            if time.monotonic() > saved_at + arguments.save_every:
                learner.save()
                saved_at = time.monotonic()
        learner.save()
    return is_solved


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--env", choices=TASKS, default="ALE/Pong-v5")
    add("--folder", type=Path, help="for checkpoints and TensorBoard (runs/ENV)")
    add("--explorers", type=int, choices=range(1, 65), default=1, metavar="1-64", help="(1)")
    add("--updates", type=int, default=2_000_000, help="give up at this many in all (2000000)")
    add("--save-every", type=float, default=300, metavar="SECONDS", help="(300)")
    arguments = parser.parse_args()
    torch.set_num_threads(max(1, torch.get_num_threads() // 2))  # The rest is for the explorers.
    is_solved = train(arguments, arguments.folder or Path("runs", arguments.env))
    print("solved" if is_solved else "not solved")
    sys.exit(not is_solved)
