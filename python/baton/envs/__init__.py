"""Gymnasium's vector environments, in worker processes. Importing this imports Gymnasium."""

from baton.envs._vector import VectorEnv

__all__ = ["VectorEnv"]
