"""Runs the benchmarks of the files compare_NAME.py. Exits with 1 if a target is missed.

Each has `PEERS`, the modules without which it is skipped, and a function `compare(report)`.
"""

import argparse
import importlib.util
import os
import sys
from pathlib import Path

from report import Report


def main() -> int:
    files = sorted(Path(__file__).parent.glob("compare_*.py"))
    names = [file.stem.removeprefix("compare_") for file in files]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}")
    chosen = parser.parse_args().names or names
    if unknown := [name for name in chosen if name not in names]:
        parser.error(f"there is no benchmark '{unknown[0]}', only: {' '.join(names)}")

    report = Report()
    for name in chosen:
        benchmark = importlib.import_module(f"compare_{name}")
        if missing := [peer for peer in benchmark.PEERS if importlib.util.find_spec(peer) is None]:
            print(f"\nSkipped {name}: {missing[0]} is not installed")
        else:
            benchmark.compare(report)
    if file := os.environ.get("BENCH_JSON"):
        report.add_to_json(Path(file))
    return 0 if report.all_met else 1


if __name__ == "__main__":
    sys.exit(main())
