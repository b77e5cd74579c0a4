"""Gymnasium's and Stable-Baselines3's vector environments, with Baton and without."""

import contextlib

from contender import running
from report import Report, Samples, interleave

PEERS = ["gymnasium", "stable_baselines3", "ale_py", "cv2"]
ROUNDS = 7

_ASYNC_WORKLOADS = (
    ("cart poles", "32 CartPoles", 1.2),
    ("piped cart poles", "32 CartPoles, with shared_memory=False", 1.2),
    ("pongs", "8 Pongs", None),
    ("piped pongs", "8 Pongs, with shared_memory=False", None),
)
_SB3_KINDS = {
    "DummyVecEnv": "dummy",
    "SubprocVecEnv": "fork",
    "SubprocVecEnv on baton-fork": "baton-fork",
    "Baton's VecEnv": "baton",
}


def async_vector_env(report: Report) -> None:
    with (
        running("libraries.py", "gymnasium", "fork") as standard,
        running("libraries.py", "gymnasium", "baton-fork") as baton,
    ):
        for workload, heading, target in _ASYNC_WORKLOADS:
            samples = interleave(
                ROUNDS, {"fork": standard(workload), "baton-fork": baton(workload)}
            )
            report.compare(f"AsyncVectorEnv of {heading}: each step", samples, target)


def stable_baselines(report: Report) -> None:
    with contextlib.ExitStack() as stack:
        contenders = {
            name: stack.enter_context(running("libraries.py", "sb3", kind))
            for name, kind in _SB3_KINDS.items()
        }
        for workload, title in (("cart poles", "32 CartPoles"), ("pongs", "8 Pongs")):
            rounds = {name: each(workload) for name, each in contenders.items()}
            _report_pairs(report, f"Stable-Baselines3, {title}", interleave(ROUNDS, rounds))


def _report_pairs(report: Report, heading: str, samples: dict[str, Samples]) -> None:
    print(f"\n{heading}: each step")
    for name, times in samples.items():
        print(f"  {name:<36}{times.describe('us')}, {1e6 / times.median():,.0f} steps a second")
    dummy, subproc, on_baton, adapter = samples
    for ours, peer, target in (
        (adapter, dummy, 1),
        (adapter, subproc, 1),
        (on_baton, subproc, None),
    ):
        name = f"{heading}: {ours} against {peer}"
        report.verdict(name, samples[ours], peer, samples[peer], target)


def compare(report: Report) -> None:
    async_vector_env(report)
    stable_baselines(report)
