"""A call of an actor in another process, beside Ray's plain calls and its compiled graphs."""

import os
import shutil
import subprocess

from contender import running
from report import Report, interleave

PEERS = ["ray"]
ROUNDS = 11


def isolation() -> list[str] | None:
    """A command that keeps Ray's ports to itself, and ends all of its processes with the first."""
    command = ["unshare", "--net", "--pid", "--kill-child", "--mount-proc"]
    if os.geteuid() != 0:
        command.append("--map-root-user")
    works = shutil.which("unshare") and subprocess.run([*command, "true"]).returncode == 0
    return command if works else None


def compare(report: Report) -> None:
    if (under := isolation()) is None:
        print("\nSkipped actors: Ray is run only in namespaces, which `unshare` cannot make here")
        return
    with running("actors.py", "ray", under=under) as ray, running("actors.py", "baton") as baton:
        for workload, heading, target in (
            ("number", "Call of an actor in another process, which returns its argument", 30),
            ("array", "The same with a NumPy array of 5 elements", None),
        ):
            rounds = {
                "Ray": ray(f"call {workload}"),
                "Ray, compiled graph": ray(f"graph {workload}"),
                "Baton ask": baton(f"call {workload}"),
            }
            samples = interleave(ROUNDS, rounds)
            report.compare(heading, samples, 2)
            name = f"{heading}, against plain calls"
            report.verdict(name, samples["Baton ask"], "Ray", samples["Ray"], target)
