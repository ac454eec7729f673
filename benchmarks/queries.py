"""Times whole optrack processes: --help, and `flips` and `history` on a year of runs and on ten times as many.

python -m benchmarks.queries [--folder DIR]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.history_db import CASES, RUNS, build, case_names

REPEATS = 7


def report(arguments: list[str], db: Path | None = None) -> None:
    command = [sys.executable, "-m", "optrack", *arguments, *(["--db", str(db)] if db else [])]
    seconds = []
    # The first is not counted: it fills the file system's cache.
    for _ in range(1 + REPEATS):
        started = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds.append(time.perf_counter() - started)
        if done.returncode > 1:
            raise SystemExit(done.stderr)
    median, worst = statistics.median(seconds[1:]), max(seconds[1:])
    print(f"  optrack {' '.join(arguments)}: median {median:.2f} s, worst {worst:.2f} s")


def main(folder: Path) -> None:
    print("No database")
    report(["--help"])
    case = case_names()[CASES // 2]
    for runs in (RUNS, 10 * RUNS):
        db = build(folder / f"history-{runs}.db", runs)
        print(f"{runs} runs of {CASES:,} results ({db.stat().st_size / 1e6:,.0f} MB)")
        for arguments in (["flips"], ["flips", "--json"], ["history", case], ["history", case.rpartition(":")[0]]):
            report(arguments, db)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="Where to keep the made-up databases (3 GB); built if missing.")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().folder or Path(scratch))
