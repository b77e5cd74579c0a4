"""Trains a language model on its own samples, which a pool of generators streams token by token.

Each step starts more rollouts than it needs, and learns from those that end first. The others are
stale once the new weights are out, and are cancelled. One generator is killed on the way. Exits
with 0 only if every token that was learnt from came from the weights that it was meant to.
"""

import argparse
import asyncio
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers

import baton

PROMPTS = (
    "I think",
    "The film was",
    "Everyone at the party said that the food was",
    "After a long day of walking through the old town in the rain, we found that the hotel was",
    "The reviewer had read all seven volumes twice, once as a student and once after retiring, "
    "and when the editor asked for a verdict in a single line, she wrote that the series was",
)
LENGTHS = (4, 8, 200, 400, 12, 6, 100, 300)
TOLERANCE = 1e-2  # A cached step and a whole pass round a log-probability differently.


def load_model(name: str) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoModelForCausalLM.from_pretrained(name).eval()


class Generator(baton.Actor):
    def __init__(self, name: str, weights: baton.WeightsReader) -> None:
        self.model = load_model(name)
        self.weights = weights
        self.version = -1
        self.open_rollouts = 0

    def generate(self, prompt: list[int], length: int, version: int) -> Iterator[tuple[int, float]]:
        """Yields each token with its log-probability. Rollouts take turns, token by token."""
        if self.version < version:
            self.weights.wait_for(version)
            self.version = self.weights.update(self.model, assign=True)  # With no copy.
        self.open_rollouts += 1
        try:
            tokens, cache = prompt, None
            for _ in range(length):
                with torch.no_grad():
                    output = self.model(torch.tensor([tokens]), cache=cache)
                odds = output.logits[0, -1].log_softmax(-1)
                tokens, cache = odds.exp().multinomial(1).tolist(), output.cache
                yield tokens[0], odds[tokens[0]].item()
        finally:  # A cancelled rollout comes here too.
            self.open_rollouts -= 1

    def count_open_rollouts(self) -> int:
        return self.open_rollouts


@dataclass
class Rollout:
    prompt: list[int]
    length: int
    tokens: list[int] = field(default_factory=list)
    odds: list[float] = field(default_factory=list)
    attempts: int = 0

    async def run(self, pool: baton.ActorPool[Generator], version: int) -> "Rollout":
        while len(self.tokens) < self.length:
            self.attempts += 1
            rest = self.prompt + self.tokens, self.length - len(self.tokens), version
            try:
                async for token, odds in pool.generate.stream(*rest):
                    self.tokens.append(token)
                    self.odds.append(odds)
            except baton.ClosedError:  # Its generator has died, so another goes on from here.
                if self.attempts == 3:
                    raise
        return self


class Trainer:
    """Policy gradient, with a reward for short words."""

    def __init__(self, name: str) -> None:
        self.model = load_model(name)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=2e-5)
        self.worst_gap = 0.0

    def learn(self, rollouts: list[Rollout]) -> float:
        """Takes one step, and gives the mean reward."""
        rewards = torch.tensor(
            [-len(self.tokenizer.decode(each.tokens)) / each.length for each in rollouts]
        )
        self.optimizer.zero_grad()
        for rollout, advantage in zip(rollouts, rewards - rewards.mean(), strict=True):
            text = torch.tensor([rollout.prompt + rollout.tokens])
            logits = self.model(text[:, :-1], logits_to_keep=rollout.length).logits[0]
            odds = logits.log_softmax(-1)[range(rollout.length), rollout.tokens]
            gap = (odds.detach() - torch.tensor(rollout.odds)).abs().max().item()
            self.worst_gap = max(self.worst_gap, gap)
            (-advantage * odds.mean()).backward()
        self.optimizer.step()
        return float(rewards.mean())


async def train(name: str, generators: int, steps: int, batch: int) -> bool:
    trainer = Trainer(name)
    publisher, reader = baton.weights()
    version = publisher.publish(trainer.model)
    with baton.spawn_pool(Generator, generators, name, reader) as pool:
        for step in range(steps):
            began = time.monotonic()
            rollouts = [
                Rollout(trainer.tokenizer.encode(random.choice(PROMPTS)), LENGTHS[i % len(LENGTHS)])
                for i in range(2 * batch)
            ]
            tasks = [asyncio.create_task(each.run(pool, version)) for each in rollouts]
            finished = []
            for task in asyncio.as_completed(tasks):
                finished.append(await task)
                if len(finished) == batch:
                    break
                if step == steps // 2 and len(finished) == 1:
                    print(f"killing {baton.name_of(pool[0])}")
                    baton.kill(pool[0])

            reward = await asyncio.to_thread(trainer.learn, finished)  # The others stream on.
            version = publisher.publish(trainer.model)
            stale = sum(task.cancel() for task in tasks)
            await asyncio.wait(tasks)

            print(
                f"step {step}: reward {reward:.2f}, {sum(len(each.tokens) for each in rollouts)} "
                f"tokens in {time.monotonic() - began:.1f} s, {stale} stale rollouts cancelled, "
                f"{sum(each.attempts > 1 for each in rollouts)} resumed after a death"
            )
            print(f"  {trainer.tokenizer.decode(finished[-1].prompt + finished[-1].tokens)!r}")
        deadline = time.monotonic() + 10  # A generator is closed a moment after its stream.
        while left_open := sum(await pool.count_open_rollouts.ask_all()):
            if time.monotonic() > deadline:
                break

    print(f"{left_open} rollouts were left open")
    print(f"generators and trainer differ on a log-probability by {trainer.worst_gap:.1e} at most")
    return left_open == 0 and trainer.worst_gap < TOLERANCE


def main() -> int:
    def positive(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError(f"{text} is less than 1")
        return int(text)

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--generators", type=positive, default=2)
    parser.add_argument("--steps", type=positive, default=5)
    parser.add_argument("--batch", type=positive, default=4, help="rollouts to learn from a step")
    chosen = parser.parse_args()
    return not asyncio.run(train(chosen.model, chosen.generators, chosen.steps, chosen.batch))


if __name__ == "__main__":
    raise SystemExit(int(main()))
