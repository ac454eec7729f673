"""Importing, as whole processes: two large JUnit files with their flips, and large logs.

python -m benchmarks.imports [--tests 75000] [--log-mb 1000]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROUNDS = 5
FAILURE = (
    "AssertionError: Tensor-likes are not close!\n\nMismatched elements: {0} / 1674 (0.4%)\n"
    "Greatest absolute difference: 0.{0} at index (0, 1, 7) (up to 1e-07 allowed)\n"
)
FRAMES = '  File "/ci/site-packages/triton/runtime/jit.py", line 419, in run\n    kernel.run(grid)\n' * 20
STAMP = "2026-05-08T13:46:10.1769910Z "
NOISE = "ZE ---> zeCommandListAppendLaunchKernel(0x55d0c0a1b2c0, 0x55d0c0a1f000, groups=(16, 1, 1), nullptr, 0)\n"


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float
    document: Any


def optrack(folder: Path, *words: str) -> Measured:
    arguments = ["-m", "optrack", *words, "--db", "results.db", "--json"]
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode > 1:
            sys.exit(f"{' '.join(arguments)} ended with {process.returncode}")
        output.seek(0)
        return Measured(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, json.load(output))


def file_and_name(number: int) -> tuple[str, str]:
    return f"python/test/unit/language/test_{number % 40}", f"test_dot_{number % 25}[{number}-64-128-True-tf32-float16]"


def junit_lines(tests: int, failing_every: int) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest">'
    for number in range(tests):
        file, name = file_and_name(number)
        child = '<skipped type="pytest.xfail" message="not on this device"/>' if number % 10 == 3 else ""
        if number % failing_every == 0:
            message = FAILURE.format(number)
            child = f'<failure message="{message}">Traceback (most recent call last):\n{FRAMES}{message}</failure>'
        yield f'<testcase classname="{file.replace("/", ".")}" name="{name}" time="0.{number:03}">{child}</testcase>'
    yield "</testsuite></testsuites>"


def log_lines(tests: int, size: int) -> Iterator[str]:
    """A session under `-vs` with time stamps: one test in 20 fails, and driver output makes up the size."""

    def stamped(text: str) -> str:
        return "".join(STAMP + line for line in text.splitlines(keepends=True))

    failing = range(0, tests, 20)
    noise = stamped(NOISE) * round(max(0, size / tests - 310) / len(stamped(NOISE)))
    yield stamped(f"=== test session starts ===\ncollected {tests} items\n")
    for number in range(tests):
        file, name = file_and_name(number)
        yield f"{STAMP}{file}.py::{name} \n{noise}{STAMP}{'FAILED' if number in failing else 'PASSED'}\n"
    yield stamped("=== FAILURES ===\n")
    for number in failing:
        title = f"___ {file_and_name(number)[1]} ___\n"
        yield stamped(f"{title}Traceback (most recent call last):\n{FRAMES}{FAILURE.format(number)}")
    yield stamped(f"=== {len(failing)} failed, {tests - len(failing)} passed in 9000.00s ===\n")


def write(path: Path, lines: Iterator[str]) -> None:
    with path.open("w") as file:
        file.writelines(lines)


def junit_pair(folder: Path, tests: int) -> None:
    write(folder / "base.xml", junit_lines(tests, 500))
    write(folder / "new.xml", junit_lines(tests, 100))
    expected = len(range(0, tests, 100)) - len(range(0, tests, 500))
    rounds = []
    for _ in range(ROUNDS):
        commands = ["import", "base.xml"], ["import", "new.xml"], ["flips", "1", "2"]
        steps = [optrack(folder, *words) for words in commands]
        if len(steps[2].document["flips"]) != expected:
            sys.exit(f"expected {expected} flips, got {len(steps[2].document['flips'])}")
        rounds.append(steps)
        (folder / "results.db").unlink()
    first, second, flips = (statistics.median(step.seconds for step in steps) for steps in zip(*rounds, strict=True))
    total = statistics.median(sum(step.seconds for step in steps) for steps in rounds)
    peak = max(step.peak_mb for steps in rounds for step in steps)
    print(f"two JUnit files of {tests:,} tests and their {expected:,} flips: {total:.2f} s, {peak:.0f} MB")
    print(f"  medians of {ROUNDS}: import {first:.2f} s, import {second:.2f} s, flips {flips:.2f} s")
    cpu = statistics.median(sum(step.cpu_seconds for step in steps) for steps in rounds)
    print(f"  CPU time of all three: {cpu:.2f} s")


def large_log(folder: Path, tests: int, size: int) -> None:
    write(folder / "job.log", log_lines(tests, size))
    seconds, _, peak, document = optrack(folder, "import", "job.log")
    counts = document["runs"][0]["counts"]
    if (counts["pass"] + counts["fail"], counts["fail"]) != (tests, len(range(0, tests, 20))):
        sys.exit(f"wrong counts: {counts}")
    megabytes = (folder / "job.log").stat().st_size / 1e6
    print(f"{megabytes:,.0f} MB log of {tests:,} tests: {seconds:.1f} s, {megabytes / seconds:.0f} MB/s, {peak:.0f} MB")
    (folder / "results.db").unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=75_000)
    parser.add_argument("--log-mb", type=int, default=1000, help="0 leaves the logs out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        junit_pair(Path(name), options.tests)
        # A quarter and the whole: the same MB/s for both shows that the time is linear.
        for share in (4, 1) if options.log_mb else ():
            large_log(Path(name), options.tests // share, options.log_mb * 1_000_000 // share)


if __name__ == "__main__":
    main()
