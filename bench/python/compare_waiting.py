"""Awaited channels and asks, and `as_completed`, beside asyncio and concurrent.futures."""

from contender import running
from report import Report, interleave

PEERS: list[str] = []

_ROUNDS = 5
_SMALL, _LARGE = 300, 3000
# A workload, its peer, and what it is. `asyncio.Queue` copies nothing and serves only one thread,
# so it is a floor and not a target.
_ROWS = (
    ("senders", "asyncio.Queue", "{} tasks send to a channel of 8, and one receives", None),
    ("receivers", "asyncio.Queue", "One task sends to a channel of 8, and {} receive", None),
    ("pair", "asyncio.Queue", "One task sends {} items to a channel of 8, and one receives", None),
    ("asks", "ProcessPoolExecutor", "{} tasks await a call in another process", 2),
    ("ask", "ProcessPoolExecutor", "One task awaits {} such calls in turn", 2),
    ("as_completed", "ProcessPoolExecutor", "as_completed of {} such calls", 2),
)


def compare(report: Report) -> None:
    with running("waiting.py", "standard") as standard, running("waiting.py", "baton") as baton:
        for workload, peer, heading, target in _ROWS:
            ours = {}
            for count in (_SMALL, _LARGE):
                rounds = {
                    peer: standard(f"{workload} {count}"),
                    "Baton": baton(f"{workload} {count}"),
                }
                samples = interleave(_ROUNDS, rounds)
                report.compare(f"{heading.format(count)}: the time for each", samples, target)
                ours[count] = samples["Baton"]
            # Quadratic growth would give 0.1.
            name = f"{heading.format(_LARGE)}, against {_SMALL}"
            report.verdict(name, ours[_LARGE], f"Baton with {_SMALL}", ours[_SMALL], 0.5)
