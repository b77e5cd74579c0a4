"""A Python ask with `empty` and `move` each way, beside iceoryx2's Python package."""

from contender import running
from report import Report, interleave

PEERS = ["iceoryx2"]
ROUNDS = 9


def compare(report: Report) -> None:
    with (
        running("fresh_round_trips.py", "iceoryx2") as iceoryx2,
        running("fresh_round_trips.py", "baton") as baton,
    ):
        for size in ("1 KiB", "1 MiB"):
            rounds = {
                "iceoryx2, as NumPy arrays": iceoryx2(f"arrays {size}"),
                "iceoryx2, by payload()": iceoryx2(f"payload {size}"),
                "iceoryx2, by raw addresses": iceoryx2(f"addresses {size}"),
                "Baton, as NumPy arrays": baton(size),
            }
            heading = f"Round trip with a fresh {size} each way, of which 8 bytes are written"
            report.compare(heading, interleave(ROUNDS, rounds), 2)
