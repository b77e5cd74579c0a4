"""Actor-critic updates, with V-trace to correct for the workers' older weights."""

from pathlib import Path

import numpy as np
import torch
from policy import ACTIONS, perceptron
from torch import Tensor
from workers import Unroll

import baton

DISCOUNT = 0.99
REWARD_SCALE = 0.05  # Keeps values near the size of a new network's outputs.
ENTROPY_BONUS = 0.002
LEARNING_RATE = 1e-3


@torch.no_grad()  # type: ignore[untyped-decorator]
def vtrace(
    ratios: Tensor, discounts: Tensor, rewards: Tensor, values: Tensor
) -> tuple[Tensor, Tensor]:
    """The targets for the values, and the advantages of the actions. Both clips are at 1.

    Each argument is indexed by step first, and `values` has one step more. `ratios` are those of
    the actions' probabilities now to their probabilities when they were taken.
    """
    clipped = ratios.clamp(max=1)
    errors = clipped * (rewards + discounts * values[1:] - values[:-1])
    traces = discounts * clipped
    corrections = torch.zeros_like(values)
    for step in reversed(range(len(rewards))):
        corrections[step] = errors[step] + traces[step] * corrections[step + 1]
    targets = values + corrections
    return targets[:-1], clipped * (rewards + discounts * targets[1:] - values[:-1])


class Learner:
    def __init__(self) -> None:
        self.networks = torch.nn.ModuleDict({"policy": perceptron(ACTIONS), "value": perceptron(1)})
        self.optimizer = torch.optim.Adam(self.networks.parameters(), LEARNING_RATE, fused=True)
        self.steps = 0
        self.version = 1

    def update(self, unrolls: list[Unroll]) -> None:
        obs, actions, old_log_probs, rewards, terminated, resets = (
            torch.from_numpy(np.concatenate([getattr(each, field) for each in unrolls], axis=1))
            for field in ("obs", "actions", "log_probs", "rewards", "terminated", "resets")
        )
        log_probs = self.networks["policy"](obs[:-1]).log_softmax(-1)
        values = self.networks["value"](obs)[..., 0]
        chosen = log_probs.gather(-1, actions[..., None])[..., 0]

        # A ratio of 0 ends the trace at a reset, so an episode that was cut short bootstraps from
        # the value of its last observation.
        ratios = (chosen - old_log_probs).exp() * ~resets
        targets, advantages = vtrace(
            ratios, DISCOUNT * ~terminated, REWARD_SCALE * rewards.float(), values
        )
        entropy = -(log_probs.exp() * log_probs).sum(-1)
        losses = -advantages * chosen + 0.5 * (targets - values[:-1]) ** 2 - ENTROPY_BONUS * entropy

        self.optimizer.zero_grad()
        losses[~resets].mean().backward()
        self.optimizer.step()
        self.steps += int((~resets).sum())
        self.version += 1

    def save(self, path: Path) -> None:
        """Writes one safetensors file, whole or not at all."""
        state = self.networks.state_dict()
        for index, moments in self.optimizer.state_dict()["state"].items():
            state |= {f"adam.{index}.{name}": tensor for name, tensor in moments.items()}
        publisher, reader = baton.weights(first_version=self.version)
        publisher.publish(state, metadata={"steps": str(self.steps)})
        baton.save_weights(path, reader.latest())

    def resume(self, path: Path) -> None:
        checkpoint = baton.load_weights(path)
        state = checkpoint.state_dict()
        moments: dict[int, dict[str, Tensor]] = {}
        for key in [key for key in state if key.startswith("adam.")]:
            _, index, name = key.split(".")
            moments.setdefault(int(index), {})[name] = state.pop(key)
        self.networks.load_state_dict(state)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self.steps, self.version = int(checkpoint.metadata["steps"]), checkpoint.number
