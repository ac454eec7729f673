"""One run of a case against the time that five confirmations of its flip add to a check, all in one go."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

CASE = "nn_functional_relu:float32:1"
CONFIRMATIONS = 5


def optrack(folder, *arguments, expected):
    """The seconds on the clock, the processor's seconds with those of workers and compilers, and the JSON."""
    command = [sys.executable, "-m", "optrack", *arguments, "--db", f"{folder}/bench.db", "--json"]
    env = {**os.environ, "XDG_CACHE_HOME": f"{folder}/cache"}
    started, used = time.perf_counter(), sum(os.times()[2:4])
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode != expected:
        sys.exit(f"optrack {arguments[0]} exited with {done.returncode}, not {expected}:\n{done.stderr}")
    return time.perf_counter() - started, sum(os.times()[2:4]) - used, json.loads(done.stdout)


def measure(device, jobs, folder):
    # Neither side reuses or records, so that the check's first attempt does just what the run does.
    good = [CASE, "--device", device, "--no-reuse", "--no-record", *(["-j", str(jobs)] if jobs else [])]
    bad = [*good, "--config", f"{'cpp' if device == 'cpu' else 'triton'}.inject_relu_bug_TESTING_ONLY=accuracy"]
    # The baseline is untimed, so that neither side pays for reading torch from the disk or hashing the stack.
    optrack(folder, "run", *good, expected=0)
    run, run_cpu, _ = optrack(folder, "run", *bad, expected=1)
    check, check_cpu, _ = optrack(folder, "check", *bad, "--baseline", "1", "--confirm", str(CONFIRMATIONS), expected=1)
    attempts = optrack(folder, "show", "latest", CASE, expected=0)[2]["results"][0]["attempts"]
    if attempts != 1 + CONFIRMATIONS:
        sys.exit(f"The check made {attempts} attempts, not {1 + CONFIRMATIONS}.")
    added, added_cpu = check - run, check_cpu - run_cpu
    print(f"{CASE} on {device}, with {jobs or 'the default number of'} workers")
    print(f"{'':20} {'clock':>8} {'processor':>10}")
    for name, clock, cpu in (
        ("one run", run, run_cpu),
        ("the check", check, check_cpu),
        (f"{CONFIRMATIONS} confirmations add", added, added_cpu),
    ):
        print(f"{name:20} {clock:6.1f} s {cpu:8.1f} s")
    print(f"{'times one run':20} {added / run:6.2f}   {added_cpu / run_cpu:8.2f}    (target: 2 on the clock)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda", "xpu"))
    parser.add_argument("-j", "--jobs", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        measure(arguments.device, arguments.jobs, name)
