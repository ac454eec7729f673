"""The supervisor's memory over a run as long as a full sweep, with an earlier run to plan from.

The cases are empty pytest tests, since 75,000 real samples take most of a day on two cores.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.made_up import record_many
from benchmarks.sweep import timed
from optrack.model.results import Attempt
from optrack.model.runs import Run
from optrack.model.stack import full_stack
from optrack.store import runs
from optrack.store.database import open_for_writing

SUITE = "import pytest\n@pytest.mark.parametrize('n', range({}))\ndef test_empty(n): pass\n"


def measure(folder, count):
    (folder / "test_many.py").write_text(SUITE.format(count))
    (folder / "pytest.ini").write_text("[pytest]\naddopts = --disable-plugin-autoload\n")
    cases = [f"test_many.py::test_empty[{n}]" for n in range(count)]
    with open_for_writing(folder / "bench.db") as db:
        earlier = runs.create(db, Run(full_stack({"device": "cpu"}), "pytest", complete=True), cases)
        record_many(db, earlier.id, (Attempt(case, "pass") for case in cases))
    command = [sys.executable, "-m", "optrack", "run", "--pytest", str(folder), "--device", "cpu", "-j", "2", "--json"]
    seconds, said, peak = timed(command, {**os.environ, "OPTRACK_DB": str(folder / "bench.db")})
    passed = json.loads(said)["runs"][0]["counts"]["pass"]
    print(f"{passed:,} cases in {seconds:.0f} s, {1000 * seconds / passed:.1f} ms each; supervisor {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=75_000)
    with tempfile.TemporaryDirectory() as name:
        measure(Path(name), parser.parse_args().cases)
