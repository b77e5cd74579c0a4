"""One `DataLoader` setting: `dataloader.py CONTEXT WORKERS [STRATEGY]`."""

import functools
import itertools
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from contender import answer_rounds
from report import Round

ROUND_SECONDS = 0.15
# Batches that the workers have made ahead while other contenders ran, which would count as free.
AHEAD = 5


class Samples:
    def __init__(self, make_sample: Callable[[], object]) -> None:
        self._make_sample = make_sample

    def __getitem__(self, index: int) -> object:
        return self._make_sample()


def leaves(batch: Any) -> list[Any]:
    return list(batch.values() if isinstance(batch, dict) else batch)


def workers() -> dict[str, Any]:
    count = int(sys.argv[2])
    return {"num_workers": count, "multiprocessing_context": sys.argv[1] if count else None}


def resized() -> object:
    photo = torch.ones(1, 3, 512, 512, dtype=torch.uint8)
    return torch.nn.functional.interpolate(photo, 224, mode="bilinear", antialias=True)[0] / 255, 1


def loading(
    make_sample: Callable[[], object], batch_size: int | None, is_fresh: bool = False
) -> Round:
    """Unless `is_fresh`, samples cost nothing, and the time is that of collating and sending."""

    @functools.cache
    def batches() -> Any:
        loader = torch.utils.data.DataLoader(
            Samples(make_sample if is_fresh else functools.cache(make_sample)),
            batch_size,
            sampler=range(10**9),
            **workers(),
        )
        return iter(loader)

    def run() -> list[float]:
        for _ in itertools.islice(batches(), AHEAD):
            pass
        count, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < ROUND_SECONDS:
            for leaf in leaves(next(batches())):
                if isinstance(leaf, torch.Tensor):  # A trainer reads each page.
                    leaf.numpy().reshape(-1)[:: 4096 // leaf.itemsize].sum()
            count += 1
        return [elapsed / count * 1e6]

    return run


def epochs() -> list[float]:
    rows = torch.utils.data.TensorDataset(torch.ones(320, 16))
    loader = torch.utils.data.DataLoader(rows, 32, **workers())
    start = time.perf_counter()
    assert len(list(loader)) == 10
    return [(time.perf_counter() - start) * 1e6]


if __name__ == "__main__":
    if sys.argv[1].startswith("baton"):
        import baton  # noqa: F401
    else:
        torch.multiprocessing.set_sharing_strategy(sys.argv[3])
    answer_rounds(
        {
            "rows": loading(lambda: (torch.ones(16), 1), 32),
            "tokens": loading(lambda: {key: torch.ones(512, dtype=int) for key in "abc"}, 32),
            "dicts": loading(lambda: {str(key): torch.ones(16) for key in range(50)}, 32),
            "small images": loading(lambda: (np.ones((3, 32, 32), np.float32), 1), 128),
            "images": loading(lambda: (torch.ones(3, 224, 224), 1), 64),
            "whole": loading(lambda: {"image": np.ones((64, 3, 84, 84), np.float32)}, None, True),
            "costly": loading(resized, 32, True),
            "text": loading(lambda: ("word " * 200, "label"), 32),
            "epochs": epochs,
        }
    )
