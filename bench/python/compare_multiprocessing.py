"""baton.multiprocessing beside the standard library and faster-fifo."""

import contextlib

from contender import running
from report import Report, interleave

PEERS = ["faster_fifo"]
ROUNDS = 7

# The first two come before any other has left children, which would make each fork dearer.
_STANDARD_PARTS = (
    ("process", "Process: start and join, by fork", None),
    ("pool", "Pool of 2: start, one task and terminate", None),
    ("map", "Pool.map of 1,000 small tasks, in the default chunks: each task", 2),
    ("long map", "Pool.map of 100,000 small tasks, in the default chunks: each task", 2),
    ("map by ones", "Pool.map of small tasks, with chunksize=1: each task", 2),
    ("imap", "Pool.imap of small tasks: each task", 2),
    ("apply_async", "Pool.apply_async of 2,000 small tasks, then get: each task", 2),
    ("apply", "Pool.apply of one small task", None),
    ("map arrays", "Pool.map of arrays of 1 MiB: each task", None),
    ("small steps", "Pipe: a step of 4 environments, whose observations are 4 floats", 1.5),
    ("large steps", "Pipe: a step of 4 environments, whose observations are 4x84x84", 1.5),
    ("pipe text", "Pipe: round trip of a short string", None),
    ("pipe bytes", "Pipe: round trip of 1 MiB by send_bytes", None),
    ("simple queue", "SimpleQueue: round trip of a number", None),
    ("joinable queue", "JoinableQueue with 2 readers: each task", None),
    ("with lock", "Lock: a `with` block, uncontended", None),
    ("lock", "Lock: acquire and release, uncontended", None),
    ("semaphore", "Semaphore: acquire and release, uncontended", None),
    ("semaphore trips", "Semaphore: round trip between two processes", None),
    ("event trips", "Event: round trip between two processes", None),
    ("condition trips", "Condition: round trip between two processes", None),
    ("barrier", "Barrier: a round of 4 processes", None),
    ("value", "Value: an increment under its lock, by 2 processes at once", None),
)

_QUEUE = "Queue between 4 writers and 4 readers"
_SHARED_QUEUE = (
    ("tuple", f"{_QUEUE}: each small tuple", 2),
    ("bounded", f"{_QUEUE}, with room for 64: each small tuple", 2),
    ("step", f"{_QUEUE}: each tuple with an array of 17 floats", 2),
    ("frame", f"{_QUEUE}: each array of 4x84x84", 2),
    ("mebibyte", f"{_QUEUE}: each array of 1 MiB", 2),
)


def standard_parts(report: Report) -> None:
    with (
        running("standard_parts.py", "multiprocessing") as standard,
        running("standard_parts.py", "baton.multiprocessing") as baton,
    ):
        for workload, heading, target in _STANDARD_PARTS:
            rounds = {"multiprocessing": standard(workload), "Baton": baton(workload)}
            report.compare(heading, interleave(ROUNDS, rounds), target)


def shared_queue(report: Report) -> None:
    """faster-fifo is given `pickle` in the place of its default, which is slower."""
    with contextlib.ExitStack() as stack:
        peers = {
            f"faster-fifo, {size} MiB": stack.enter_context(
                running("shared_queue.py", "fifo", size)
            )
            for size in ("4", "64")
        }
        many = stack.enter_context(running("shared_queue.py", "fifo", "4", "many"))
        baton = stack.enter_context(running("shared_queue.py", "baton"))
        for workload, heading, target in _SHARED_QUEUE:
            rounds = {name: peer(workload) for name, peer in peers.items()}
            samples = interleave(ROUNDS, {**rounds, "Baton": baton(workload)})
            report.compare(heading, samples, target)
        rounds = {"faster-fifo, 100 to a call": many("tuple"), "Baton, singly": baton("tuple")}
        heading = f"{_QUEUE}: each small tuple, against put_many and get_many"
        report.compare(heading, interleave(ROUNDS, rounds), None)


def compare(report: Report) -> None:
    standard_parts(report)
    shared_queue(report)
