"""The network, and the actor that runs it for all the workers."""

from typing import Any

import torch
from torch import nn

import baton

OBSERVATION_SIZE = 4
ACTIONS = 2


def perceptron(outputs: int, width: int = 64) -> nn.Module:
    hidden = [nn.Linear(OBSERVATION_SIZE, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()]
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


class Policy(baton.Actor):
    def __init__(self, seed: int, weights: baton.WeightsReader) -> None:
        torch.manual_seed(seed)
        self._weights = weights
        self._network = perceptron(ACTIONS).requires_grad_(False)

    @baton.batched
    def act(self, obs: Any) -> tuple[Any, Any, int]:
        """`obs` has a row for each worker that is waiting, and so have the arrays in the result."""
        version = self._weights.update(self._network)
        log_probs = self._network(torch.from_numpy(obs)).log_softmax(-1)
        # The Gumbel-max trick, which samples much faster than `torch.distributions` does.
        actions = (log_probs - torch.empty_like(log_probs).exponential_().log()).argmax(-1)
        chosen = log_probs.gather(-1, actions[..., None])[..., 0]
        return actions.numpy(), chosen.numpy(), version
