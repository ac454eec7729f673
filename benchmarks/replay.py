"""A quick check and each kind of replay against the full sweep that they stand in for, all in one go. Needs a GPU."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.sweep import timed

STEPS = ("plain", "quick", "ttir", "binary")


def measure(arguments, folder):
    env = {**os.environ, "OPTRACK_DB": f"{folder}/bench.db", "XDG_CACHE_HOME": f"{folder}/cache"}
    pace = ["--device", arguments.device, *(["-j", str(arguments.jobs)] if arguments.jobs else [])]
    cases = ["--op", arguments.ops, "--dtype", "float32", "--sample", "0-3", "--no-reuse", *pace]

    def optrack(title, *words):
        seconds, said, peak = timed([sys.executable, "-m", "optrack", *words, "--json"], env)
        document = json.loads(said)
        run = document.get("new") or document["runs"][0]
        counts = {outcome: n for outcome, n in run["counts"].items() if n}
        print(f"{title:20} {seconds:6.1f} s  {counts}; supervisor {peak / 1e6:.0f} MB", flush=True)
        return seconds, document

    # So that nothing else pays for reading torch from the disk, or for hashing the stack.
    optrack("warm-up", "run", "exp:float32:0", "--no-reuse", *pace, "--db", f"{folder}/warm.db")
    sweep, _ = optrack("sweep, recording", "run", *cases, "--record")
    print(f"  {(folder / 'bench.db').stat().st_size / 1e6:.0f} MB of database")
    timed([sys.executable, "-m", "optrack", "baseline", "accept", "1", "--force"], env)
    if "plain" in arguments.steps:
        recording, (sweep, _) = sweep, optrack("sweep", "run", *cases)
        print(f"  recording costs {recording / sweep - 1:.1%}")
    if "quick" in arguments.steps:
        seconds, check = optrack("check --quick", "check", "--quick", *cases)
        print(f"  {sweep / seconds:.1f} times as fast; {check['verdict']}", *check["notes"], sep="\n  ")
    for stage in filter(arguments.steps.__contains__, ("ttir", "binary")):
        seconds, _ = optrack(f"replay from {stage}", "run", "--replay", "1", "--from", stage, *pace)
        print(f"  {sweep / seconds:.1f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=("cuda", "xpu"))
    parser.add_argument("-j", "--jobs", type=int, help="For every step. Without it, each command has its own default.")
    parser.add_argument("--ops", default="*", help="A glob, for a smaller sweep.")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS, help="What follows the recording sweep.")
    parser.add_argument("--keep", type=Path, help="A new folder to work in, which is then left.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (folder := arguments.keep or Path(name)).mkdir(exist_ok=not arguments.keep)
        measure(arguments, folder.resolve())
