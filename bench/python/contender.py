"""Each contender is a program of its own, so that none is changed by another's imports.

It reads the name of a workload, runs one round of it, and answers with the times in microseconds.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from report import Round

T = TypeVar("T")

_ROUND_SECONDS = 0.1
_FEWEST_CALLS = 3


def time_calls(make: Callable[[int], T], call: Callable[[T], object]) -> list[float]:
    """One round. Making the argument and dropping the result are not timed."""
    times: list[float] = []
    stop = time.perf_counter() + _ROUND_SECONDS
    while len(times) < _FEWEST_CALLS or time.perf_counter() < stop:
        argument = make(len(times))
        start = time.perf_counter()
        result = call(argument)
        times.append((time.perf_counter() - start) * 1e6)
        del argument, result
    return times


def answer_rounds(workloads: Mapping[str, Round]) -> None:
    with open(int(os.environ["BENCH_ANSWERS"]), "w", buffering=1) as answers:
        for line in sys.stdin:
            print(json.dumps(workloads[line.strip()]()), file=answers)


@contextlib.contextmanager
def running(
    script: str, *arguments: str, under: Sequence[str] = ()
) -> Iterator[Callable[[str], Round]]:
    """Starts a contender, and gives a function from a workload's name to one round of it.

    `script` is a Python file of this folder.
    """
    program = [sys.executable, str(Path(__file__).with_name(script))]
    reading, writing = os.pipe()
    process = subprocess.Popen(
        [*under, *program, *arguments],
        stdin=subprocess.PIPE,
        pass_fds=[writing],
        env={**os.environ, "BENCH_ANSWERS": str(writing), "OMP_NUM_THREADS": "1"},
        text=True,
    )
    os.close(writing)
    with process, open(reading) as answers:

        def run(workload: str) -> list[float]:
            print(workload, file=process.stdin, flush=True)
            if not (line := answers.readline()):
                raise RuntimeError(f"{script} {' '.join(arguments)} has failed")
            times: list[float] = json.loads(line)
            return times

        try:
            yield lambda workload: lambda: run(workload)
            process.communicate(timeout=30)
        finally:
            process.kill()
