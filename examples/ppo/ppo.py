"""Trains Stable-Baselines3's PPO on CartPole, with the environments in Baton's workers.

Exits with 0 only if the trained policy reaches the goal, on episodes that it has not seen.
"""

import argparse
import sys

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from baton.envs.sb3 import VecEnv

ENVIRONMENTS = 16
REPORTS = 10


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60_000, help="of all environments together")
    parser.add_argument("--goal", type=float, default=475, help="the mean return to reach, of 500")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, help="by default, as the cores suggest")
    options = parser.parse_args(arguments)

    torch.set_num_threads(1)  # The networks are small, and the workers need the other cores.
    envs = make_vec_env(
        "CartPole-v1",
        ENVIRONMENTS,
        vec_env_cls=VecEnv,  # The one line that differs from any other PPO program.
        vec_env_kwargs={"num_workers": options.workers},
    )
    try:
        model = PPO(
            "MlpPolicy",
            envs,
            n_steps=32,
            batch_size=256,
            n_epochs=10,
            learning_rate=2e-3,
            gamma=0.98,
            gae_lambda=0.8,
            seed=options.seed,
            device="cpu",
        )
        for report in range(1, REPORTS + 1):
            if (steps := options.steps * report // REPORTS - model.num_timesteps) > 0:
                model.learn(steps, reset_num_timesteps=False)
                returns = [episode["r"] for episode in model.ep_info_buffer]
                mean = sum(returns) / max(len(returns), 1)
                print(f"{model.num_timesteps:7} steps  recent return {mean:5.1f}", flush=True)
        score, _ = evaluate_policy(model, envs, n_eval_episodes=ENVIRONMENTS)
    finally:
        envs.close()
    print(f"mean return {score:.1f}: {'learned' if score >= options.goal else 'not learned'}")
    return 0 if score >= options.goal else 1


if __name__ == "__main__":
    sys.exit(main())
