"""The ways to send an array, beside pickle over a pipe, and what holding arrays costs a fork."""

from contender import running
from report import Report, interleave

PEERS: list[str] = []
ROUNDS = 5


def compare(report: Report) -> None:
    with running("arrays.py", "pipe") as pipe, running("arrays.py", "baton") as baton:
        for size in ("1 KiB", "1 MiB", "64 MiB"):
            for way in ("plain", "move", "freeze"):
                rounds = {
                    "Pickle over a pipe": pipe(f"{way} {size}"),
                    "Baton": baton(f"{way} {size}"),
                }
                heading = f"Call with an array of {size}, sent by {way}, whose ends are read"
                report.compare(heading, interleave(ROUNDS, rounds), None)
        for held in ("200,000 small", "2,000 large"):
            rounds = {"Ordinary arrays": pipe(f"fork {held}"), "Baton's": baton(f"fork {held}")}
            heading = (
                f"Fork of a process that has received {held} arrays, until the child has exited"
            )
            report.compare(heading, interleave(ROUNDS, rounds), None)
