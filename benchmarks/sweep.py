"""A sweep by optrack against the same checks run the upstream way, all in one go."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.sweep_set import TESTS

HERE = Path(__file__).parent
#: Only Triton reads it, and it changes no result.
TOGGLE = ["--env", "TRITON_DISABLE_LINE_INFO=0"]


def timed(command, env):
    """The seconds, the output, and the peak memory of the first process alone."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryDirectory() as scratch:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, env={**env, "TMPDIR": scratch}, stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        output.seek(0)
        return seconds, output.read(), peak


def measure(device, jobs, folder):
    env = {
        **os.environ,
        "BENCH_DEVICE": device,
        "BENCH_VERDICTS": f"{folder}/verdicts",
        "BENCH_CLOCK": f"{folder}/clock",
    }
    env.update(OPTRACK_DB=f"{folder}/bench.db", XDG_CACHE_HOME=f"{folder}/cache")
    python = folder / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-u", str(HERE / "backend_clock.py")])} "$@"\n')
    python.chmod(0o755)
    optrack = [sys.executable, "-m", "optrack"]
    # Untimed, so that neither side pays for reading torch from the disk or compiling its bytecode.
    warm = ["exp:float32:0", "--device", device, "--no-reuse", "--db", f"{folder}/warm.db", *TOGGLE]
    timed([*optrack, "run", *warm], env)

    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-n",
        str(jobs),
        str(HERE / "upstream_way.py"),
    ]
    baseline, said, _ = timed(pytest, env)
    if not (folder / "verdicts").exists():
        sys.exit(f"The baseline ran nothing:\n{said}")
    verdicts = Counter((folder / "verdicts").read_text().split())
    print(f"{len(TESTS)} tests, {verdicts.total()} samples on {device}, {jobs} workers")
    print(f"upstream way       {baseline:6.1f} s  {dict(verdicts)}", flush=True)

    run = [
        *optrack,
        "run",
        *map(":".join, TESTS),
        "--device",
        device,
        "-j",
        str(jobs),
        "--python",
        str(python),
        "--json",
    ]
    sweeps = {"first sweep": []}
    if device != "cpu":
        sweeps["back-end toggle"] = TOGGLE
    for name, flags in sweeps.items():
        clock = folder / "clock"
        clock.write_text("")
        seconds, said, peak = timed([*run, *flags], env)
        counts = {outcome: n for outcome, n in json.loads(said)["runs"][0]["counts"].items() if n}
        if counts.get("pass") != verdicts["pass"]:
            sys.exit(f"The two sides did not do the same work: optrack has {counts}.")
        floor = sum(map(float, clock.read_text().split())) / jobs
        print(f"{name:18} {seconds:6.1f} s  {counts}  {baseline / seconds:.2f} times as fast;", end=" ")
        results = json.loads(timed([*optrack, "show", "latest", "--json"], env)[1])["results"]
        in_cases = sum(result["seconds"] for result in results) / jobs
        print(f"in cases {in_cases:.1f} s, floor {floor:.1f} s; supervisor {peak / 1e6:.0f} MB", flush=True)
    if len(sweeps) > 1:
        flips = json.loads(timed([*optrack, "flips", "--drift", "--json"], env)[1])["flips"]
        print(f"between the two sweeps: {dict(Counter(flip['change'] for flip in flips)) or 'no flip and no drift'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda", "xpu"))
    parser.add_argument("-j", "--jobs", type=int, default=min(8, os.cpu_count()))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        measure(arguments.device, arguments.jobs, Path(name))
