"""Publishing and saving weights: `weights.py baton`, or `weights.py peer` for what one would write
without it: the standard library's shared memory and a pipe, and the safetensors package."""

import functools
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from contender import answer_rounds, time_calls

import baton

# How many arrays a model has, and how many floats each.
MODELS = {
    "20 arrays of 4 KiB": (20, 1 << 10),
    "200 arrays of 4 KiB": (200, 1 << 10),
    "2,000 arrays of 4 KiB": (2_000, 1 << 10),
    "40 arrays of 1 MiB": (40, 1 << 18),
}

State = dict[str, Any]


@functools.cache
def state_of(model: str) -> State:
    count, length = MODELS[model]
    return {f"layers.{index}.weight": np.ones(length, np.float32) for index in range(count)}


def sum_of_ends(state: State) -> int:
    return int(sum(array.item(-1) for array in state.values()))


class Worker(baton.Actor):
    def __init__(self, reader: baton.WeightsReader) -> None:
        self.reader = reader

    def read(self, number: int) -> int:
        return sum_of_ends(self.reader.wait_for(number).arrays())


def views_of(model: str, memory: Any) -> State:
    rows = np.frombuffer(memory, np.float32).reshape(MODELS[model])
    return dict(zip(state_of(model), rows, strict=True))


def read_when_told(model: str, memory: Any, pipe: Connection) -> None:
    views = views_of(model, memory)
    while pipe.recv():
        pipe.send(sum_of_ends(views))


@functools.cache
def baton_publisher(model: str) -> Callable[[State], Any]:
    publisher, reader = baton.weights()
    worker = baton.spawn(Worker, reader)
    return lambda state: worker.read.ask(publisher.publish(state)).get()


@functools.cache
def overwriter(model: str) -> Callable[[State], Any]:
    """A floor: it has one version, whose arrays are made once, so a reader may see a mix of two."""
    count, length = MODELS[model]
    memory = multiprocessing.RawArray("f", count * length)
    views = views_of(model, memory)
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(
        target=read_when_told, args=(model, memory, theirs), daemon=True
    ).start()

    def publish(state: State) -> Any:
        for name, array in state.items():
            views[name][...] = array
        ours.send(True)
        return ours.recv()

    return publish


def time_publishing(model: str) -> list[float]:
    state = state_of(model)
    publish = (baton_publisher if uses_baton else overwriter)(model)

    def step(_: int) -> None:
        assert publish(state) == len(state)

    return time_calls(int, step)


def saver(model: str, path: Path) -> Callable[[], object]:
    if uses_baton:
        publisher, reader = baton.weights()
        version = reader.wait_for(publisher.publish(state_of(model)))
        return lambda: baton.save_weights(path, version)
    from safetensors.numpy import save_file

    def save() -> None:
        """Whole or not at all, as Baton's is."""
        draft = path.with_suffix(".draft")
        save_file(state_of(model), draft)
        flush(draft)
        draft.replace(path)
        flush(path.parent)

    return save


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def load(path: Path) -> State:
    if uses_baton:
        return baton.load_weights(path).arrays()
    from safetensors.numpy import load_file

    return dict(load_file(path))


def time_file(verb: str, model: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        save = saver(model, path)
        save()
        assert sum_of_ends(load(path)) == len(state_of(model))
        return time_calls(int, lambda _: save() if verb == "save" else sum_of_ends(load(path)))


if __name__ == "__main__":
    uses_baton = sys.argv[1] == "baton"
    timers: dict[str, Callable[[str], list[float]]] = {
        "publish": time_publishing,
        "save": functools.partial(time_file, "save"),
        "load": functools.partial(time_file, "load"),
    }
    answer_rounds(
        {
            f"{verb} {model}": functools.partial(timer, model)
            for verb, timer in timers.items()
            for model in MODELS
        }
    )
