"""Trains Stable-Baselines3's PPO on CartPole, with the environments in Baton's workers.

It stops once the policy reaches the goal on new episodes, and only then exits with 0.
"""

import argparse
import sys

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from baton.envs.sb3 import VecEnv

ENVIRONMENTS = 16
STEPS_BETWEEN_TESTS = 8192


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200_000, help="the most to train for")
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
            learning_rate=1e-3,
            gamma=0.98,
            gae_lambda=0.8,
            seed=options.seed,
            device="cpu",
        )
        while (left := options.steps - model.num_timesteps) > 0:
            model.learn(min(left, STEPS_BETWEEN_TESTS), reset_num_timesteps=False)
            score, _ = evaluate_policy(model, envs, n_eval_episodes=2 * ENVIRONMENTS)
            print(f"{model.num_timesteps:7} steps  mean return {score:5.1f}", flush=True)
            if score >= options.goal:
                print("learned")
                return 0
            model.set_env(envs)  # The test has moved the environments on, so PPO resets them.
    finally:
        envs.close()
    print("not learned")
    return 1


if __name__ == "__main__":
    sys.exit(main())
