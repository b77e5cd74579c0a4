"""`baton.envs.VectorEnv` beside Gymnasium's, and EnvPool, whose environments are in C++."""

import contextlib
import importlib.util

from contender import running
from report import Report, interleave

PEERS = ["gymnasium", "ale_py", "cv2"]
ROUNDS = 15

ROWS = (("CartPole-v1", 32, "32 CartPoles", 1.5), ("Pong-v5", 8, "8 Pongs", 1.7))
KINDS = {"SyncVectorEnv": "sync", "AsyncVectorEnv": "async", "EnvPool": "envpool", "Baton": "baton"}


def compare(report: Report) -> None:
    kinds = dict(KINDS)
    if importlib.util.find_spec("envpool") is None:
        del kinds["EnvPool"]
    for game, count, name, target in ROWS:
        with contextlib.ExitStack() as stack:
            rounds = {
                peer: stack.enter_context(running("envs.py", kind, game, str(count)))("step")
                for peer, kind in kinds.items()
            }
            samples = interleave(ROUNDS, rounds)
        heading = f"Vector environment: a step of {name}"
        print(f"\n{heading}")
        for peer, times in samples.items():
            print(
                f"  {peer:<16}{times.describe('us')}{count / times.median() * 1e6:10,.0f} steps/s"
            )
        ours = samples.pop("Baton")
        for peer, times in samples.items():
            wanted = target if peer == "SyncVectorEnv" else None
            report.verdict(f"{heading}, beside {peer}", ours, peer, times, wanted)
