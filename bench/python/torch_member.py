"""An actor whose process has to import PyTorch, for pools.py."""

import torch

import baton


class TorchMember(baton.Actor):
    def __init__(self) -> None:
        self.weights = torch.zeros(4)
