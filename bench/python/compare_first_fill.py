"""The first write to every page of new memory, beside NumPy's and what the kernel allows."""

from contender import running
from report import Report, interleave

PEERS: list[str] = []
ROUNDS = 5


def compare(report: Report) -> None:
    with running("first_fills.py") as fills:
        rounds = {
            "Shared memory, page by page": fills("small pages"),
            "Shared memory, in huge pages": fills("huge pages"),
            "NumPy": fills("numpy"),
            "Baton": fills("baton"),
        }
        heading = "First fill of a new array of 512 MiB"
        report.compare(heading, interleave(ROUNDS, rounds), None)

        rounds = {"NumPy's copy": fills("numpy copy"), "Baton": fills("baton copy")}
        heading = "Copy of 512 MiB into new memory, of which the receiver reads each page"
        report.compare(heading, interleave(ROUNDS, rounds), None)
