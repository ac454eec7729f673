"""A recompile against the bare compiler calls under `xargs -P`, and its memory as the kernels grow in number."""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.sweep import timed
from optrack import Database
from optrack.backends.vendors import COMPILERS
from optrack.store import interned, kernels

ROOT = Path(__file__).parent.parent
TOOLS = Path(os.environ.get("OPTRACK_TOOLS") or ROOT / ".tools")


def recompile(cache, tool, arch, jobs, database):
    command = [sys.executable, "-m", "optrack", "run", "--recompile", cache, "--tool", tool, "--arch", arch]
    seconds, said, peak = timed([*command, "-j", str(jobs), "--db", database, "--json"], os.environ)
    return seconds, json.loads(said)["runs"][0]["counts"]["pass"], peak


def bare_calls(database, folder):
    """One line for each call that the recompile made, retries included, with its module put in `folder`."""
    lines = []
    with Database(database) as db:
        for number, use in enumerate(kernels.of_run(db.store, 1).values()):
            kernel, compiler = use.kernel, COMPILERS[use.kernel.stage]
            file = f"k{number}.{kernel.stage}"
            (folder / file).write_bytes(interned.text(db.store, kernel.input_hash))
            again = [compiler.retry(kernel.build, kernel.first_try)] if kernel.first_try else []
            lines += [shlex.join(compiler.arguments(file, build)) for build in (kernel.build, *again)]
    return "\n".join(lines)


def measure(folder, cache, tool, arch, jobs, rounds):
    (bare := folder / "bare").mkdir()
    ours, theirs = [], []
    for number in range(rounds):
        seconds, passed, peak = recompile(cache, tool, arch, jobs, folder / f"{number}.db")
        calls, started = bare_calls(folder / f"{number}.db", bare), time.perf_counter()
        xargs = ["xargs", "-P", str(jobs), "-L", "1", tool]
        env = {**os.environ, "NEO_CACHE_PERSISTENT": "0"}
        subprocess.run(xargs, input=calls, text=True, cwd=bare, env=env, capture_output=True, check=True)
        theirs.append(time.perf_counter() - started)
        ours.append(seconds)
    mine, least = statistics.median(ours), statistics.median(theirs)
    print(
        f"{passed:,} kernels: optrack {mine:.1f} s, xargs {least:.1f} s, {mine / least:.2f} times; {peak / 1e6:.0f} MB"
    )
    for part in sorted(cache.iterdir())[::10]:
        shutil.copytree(part, folder / "tenth" / part.name)
    _, passed, peak = recompile(folder / "tenth", tool, arch, jobs, folder / "tenth.db")
    print(f"{passed:,} kernels: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, help="A Triton cache folder. Default: 505 kernels from Intel's Triton.")
    parser.add_argument("--tool", type=Path, default=TOOLS / "igc-new/ocloc")
    parser.add_argument("--arch", default="pvc")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        cache = given.cache or Path(name, "cache")
        if not given.cache:
            fetch = [sys.executable, "-m", "optrack", "tools", "install", "triton-intel", "igc-new"]
            subprocess.run(fetch, env={**os.environ, "OPTRACK_TOOLS": str(TOOLS)}, check=True)
            sampling = [sys.executable, ROOT / "scripts/sample_kernels.py", cache, "500"]
            subprocess.run(sampling, env={**os.environ, "PYTHONPATH": str(TOOLS / "triton-intel")}, check=True)
        measure(Path(name), cache.absolute(), given.tool.absolute(), given.arch, given.jobs, given.rounds)
