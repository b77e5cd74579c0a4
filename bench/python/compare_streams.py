"""A generator of an actor in another process, beside Ray's streaming generators."""

from compare_actors import isolation
from contender import running
from report import Report, interleave

PEERS = ["ray"]
ROUNDS = 7


def compare(report: Report) -> None:
    if (under := isolation()) is None:
        print("\nSkipped streams: Ray is run only in namespaces, which `unshare` cannot make here")
        return
    with running("streams.py", "ray", under=under) as ray, running("streams.py", "baton") as baton:
        for workload, heading, target in (
            ("numbers", "Stream of numbers from an actor in another process, for each item", 20),
            ("async", "The same from an async generator", 20),
            ("first", "From the call to a stream's first item", 20),
            ("arrays", "Stream of NumPy arrays of 1 MiB, for each item", None),
        ):
            samples = interleave(ROUNDS, {"Ray": ray(workload), "Baton stream": baton(workload)})
            report.compare(heading, samples, target)
            if workload != "first":
                rates = (f"{name} {1e6 / times.median():,.0f}" for name, times in samples.items())
                print(f"  Items a second: {', '.join(rates)}")
