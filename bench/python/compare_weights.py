"""Publishing weights beside overwriting shared memory, and their files beside safetensors' own."""

from contender import running
from report import Report, interleave

PEERS = ["safetensors"]
ROUNDS = 3

SMALL = ("20 arrays of 4 KiB", "200 arrays of 4 KiB", "2,000 arrays of 4 KiB")
LARGE = "40 arrays of 1 MiB"
ROWS = (
    (
        "publish",
        "Publish {} to a worker that reads each",
        "One unversioned buffer",
        (*SMALL, LARGE),
    ),
    ("save", "Save and flush {}", "safetensors", (SMALL[-1], LARGE)),
    ("load", "Load {}", "safetensors", (*SMALL[1:], LARGE)),
)


def compare(report: Report) -> None:
    with running("weights.py", "peer") as peer, running("weights.py", "baton") as baton:
        for verb, heading, peer_name, models in ROWS:
            for model in models:
                rounds = {peer_name: peer(f"{verb} {model}"), "Baton": baton(f"{verb} {model}")}
                report.compare(heading.format(model), interleave(ROUNDS, rounds), None)
