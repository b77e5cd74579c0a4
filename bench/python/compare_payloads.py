"""What a call costs for each kind of argument, beside a pickle over a standard pipe."""

from contender import running
from payloads import PAYLOADS
from report import Report, interleave

PEERS = ["numpy"]
ROUNDS = 3
TARGETS = {
    "100,000 floats": 1.3,
    "100,000 integers below 100": 1.3,
    "1,000 lists of 200 integers": 1.3,
    "2,000 small dicts": 1,
    "2,000 dataclasses": 1,
    "1,000 small arrays": 4,
    "16 MiB of bytes": 2,
}


def compare(report: Report) -> None:
    with running("payloads.py", "pipe") as pipe, running("payloads.py", "baton") as baton:
        for name in PAYLOADS:
            samples = interleave(ROUNDS, {"Pickle over a pipe": pipe(name), "Baton": baton(name)})
            report.compare(f"Call that returns its argument: {name}", samples, TARGETS.get(name))
