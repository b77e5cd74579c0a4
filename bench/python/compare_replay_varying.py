"""Records of varying length. cpprb can share those between processes only if they are padded."""

import contextlib

from contender import running
from report import Report, interleave

PEERS = ["cpprb"]
ROUNDS = 5

ROWS = (
    ("insert tokens", "Replay: insert 16 to 4,096 tokens and a prompt"),
    ("sample tokens", "Replay: sample 64 such records"),
    ("insert jpeg", "Replay: insert 2 to 128 KiB of bytes, as of a JPEG frame"),
    ("sample jpeg", "Replay: sample 32 such records"),
)


def compare(report: Report) -> None:
    with contextlib.ExitStack() as stack:
        contenders = {
            f"cpprb, padded, {backend}": stack.enter_context(
                running("replay_varying.py", "cpprb", backend)
            )
            for backend in ("sharedctypes", "SharedMemory")
        }
        contenders["Baton"] = stack.enter_context(running("replay_varying.py", "baton"))
        for workload, heading in ROWS:
            rounds = {name: rounds_of(workload) for name, rounds_of in contenders.items()}
            report.compare(heading, interleave(ROUNDS, rounds), None)
        for kind in ("tokens", "jpeg"):
            print(f"\nReplay: 2,000 records of {kind}")
            for name, rounds_of in contenders.items():
                print(f"  {name:<36}{rounds_of(f'memory {kind}')()[0]:8.2f} MiB")
