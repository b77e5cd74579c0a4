"""Learners that average their gradients, and end with the model of one that sees every batch whole.

Each is a process with a share of each batch. Exits with 0 only if the models match.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch

import baton

STEPS = 100
LEARNING_RATE = 0.1
ROWS_PER_LEARNER = 32
TOLERANCE = 1e-9  # Sums in another order round differently.


def make_model(seed: int) -> Any:
    torch.manual_seed(seed)
    layers = torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)
    return torch.nn.Sequential(*layers).double()


def average_gradients(model: Any, group: baton.Group) -> None:
    started = [group.start_all_reduce(each.grad, "mean") for each in model.parameters()]
    for future in started:
        future.get()


def train(model: Any, inputs: Any, targets: Any, group: baton.Group | None = None) -> None:
    """Takes one step for each batch of `inputs`."""
    for batch, wanted in zip(inputs, targets, strict=True):
        model.zero_grad()
        torch.nn.functional.mse_loss(model(batch), wanted).backward()
        if group is not None:
            average_gradients(model, group)
        with torch.no_grad():  # Or any optimizer's step.
            for parameter in model.parameters():
                parameter -= LEARNING_RATE * parameter.grad


class Learner(baton.Actor):
    def learn(self, meeting: Path, rank: int, size: int, inputs: Any, targets: Any) -> Any:
        model = make_model(seed=rank)
        with baton.Group(meeting, rank, size) as group:
            for parameter in model.parameters():
                group.broadcast(parameter, root=0)  # All start from rank 0's model.
            train(model, inputs.chunk(size, 1)[rank], targets.chunk(size, 1)[rank], group)
        return dict(model.state_dict())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=2, choices=range(1, 17), metavar="1..16")
    size = parser.parse_args().learners

    baton.configure(stall_after=None)  # A learner does all its training in one call.
    model = make_model(seed=0)
    inputs = torch.randn(STEPS, size * ROWS_PER_LEARNER, 8, dtype=torch.float64)
    targets = inputs.sin().sum(-1, keepdim=True)
    data = baton.freeze((inputs, targets))  # One copy, for all the learners.

    with tempfile.TemporaryDirectory() as folder:
        learners = [baton.spawn(Learner) for _ in range(size)]
        learning = [
            learner.learn.ask(Path(folder) / "meeting", rank, size, *data)
            for rank, learner in enumerate(learners)
        ]
        states = [future.get() for future in learning]

    before = torch.nn.functional.mse_loss(model(inputs), targets).item()
    train(model, inputs, targets)
    after = torch.nn.functional.mse_loss(model(inputs), targets).item()
    print(f"one learner on the joined batches: the loss fell from {before:.3f} to {after:.3f}")

    alone = model.state_dict()
    gaps = torch.stack(
        [torch.cat([(s[name] - alone[name]).flatten() for name in alone]) for s in states]
    ).abs()
    for rank, gap in enumerate(gaps):
        print(
            f"learner {rank} of {size}: no weight differs from that one's by over {gap.max():.1e}"
        )
    return 0 if gaps.max() <= TOLERANCE else 1


if __name__ == "__main__":
    raise SystemExit(main())
