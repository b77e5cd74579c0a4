"""Loading a sharded checkpoint from the page cache, into memory that the process has never had."""

import json
import mmap
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from contender import answer_rounds
from safetensors.torch import load_file, save_file

import baton

State = dict[str, Any]

SHARDS = 4
# The bytes of a layer's tensors, as in a language model: 128 MiB and two small norms.
LAYER = [32 << 20] * 3 + [8 << 20] * 3 + [2 << 20] * 4 + [4 << 10] * 2
LAYERS_IN_SHARD = 2


def write_checkpoint(folder: Path) -> None:
    weight_map: dict[str, str] = {}
    for shard in range(SHARDS):
        file = f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors"
        sizes = enumerate(LAYER * LAYERS_IN_SHARD)
        state = {f"{shard}.{at}": torch.ones(size // 2, dtype=torch.bfloat16) for at, size in sizes}
        save_file(state, folder / file)
        weight_map |= dict.fromkeys(state, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


def load_shards(folder: Path, backend: str) -> State:
    files = sorted(folder.glob("*.safetensors"))
    return {name: each for file in files for name, each in load_file(file, backend=backend).items()}


def time_load(load: Callable[[], State]) -> list[float]:
    # A hypervisor takes back memory that has lain free, which would then be slow for any contender.
    np.ones(sum(LAYER) * LAYERS_IN_SHARD * SHARDS * 5 // 4, np.uint8)
    start = time.perf_counter()
    state = load()
    assert all(tensor[:: mmap.PAGESIZE // 2].all() for tensor in state.values())
    elapsed = time.perf_counter() - start
    assert len(state) == len(LAYER) * LAYERS_IN_SHARD * SHARDS
    return [elapsed * 1e6]


def time_baton(folder: Path) -> list[float]:
    baton.stats()  # Which starts the node.
    times = time_load(lambda: baton.load_weights(folder).state_dict())
    baton.shutdown()
    return times


def main(folder: Path) -> None:
    write_checkpoint(folder)
    torch.set_num_threads(len(os.sched_getaffinity(0)))

    def copied() -> State:
        return {name: tensor.clone() for name, tensor in load_shards(folder, "mmap").items()}

    answer_rounds(
        {
            "mapped": lambda: time_load(lambda: load_shards(folder, "mmap")),
            "copied": lambda: time_load(copied),
            "pread": lambda: time_load(lambda: load_shards(folder, "pread")),
            "baton": lambda: time_baton(folder),
        }
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
