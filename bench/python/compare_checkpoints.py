"""Loading a large sharded checkpoint, beside the safetensors package."""

import tempfile

from contender import running
from report import Report, interleave

PEERS = ["safetensors", "torch"]
ROUNDS = 5


def compare(report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder, running("checkpoints.py", folder) as loads:
        rounds = {
            "safetensors, mapped and cloned": loads("copied"),
            "safetensors, with pread": loads("pread"),
            "Baton": loads("baton"),
        }
        heading = "Load 1 GiB in 4 shards into new memory, and read each page"
        report.compare(heading, interleave(ROUNDS, rounds), 1.0)

        # A mapping copies nothing, so its tensors change or fault if the file is overwritten.
        rounds = {"safetensors, only mapped": loads("mapped"), "Baton": loads("baton")}
        report.compare("The same beside a mapping of the files", interleave(ROUNDS, rounds), None)
