"""Times the real `optrack tui` through a terminal of 200x50: start, keys and memory.

python -m benchmarks.tui [--db PATH]
"""

import argparse
import os
import pty
import re
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from benchmarks.history_db import ALL_FAIL, ALL_PASS, build
from optrack import Database
from optrack.model.kernels import Kernel, Stats
from optrack.model.results import Artifact, Attempt
from optrack.model.runs import Run
from optrack.model.text import digest
from optrack.store import recording, runs
from optrack.store.database import open_for_writing

#: The screen is taken as settled after this long without output.
QUIET_SECONDS = 0.25
_GIVE_UP_SECONDS = 60
_PAGE_DOWN = "\x1b[6~"
KERNELS = 5_000
#: Each screen's name, its key, the text that shows that it has loaded, and the keys that are timed on it.
Tour = list[tuple[str, str, str, list[str]]]
TOUR: Tour = [
    ("flips", "", "", [*"ljjjjjjjjjjjjjjjjjjjjkkkkk", *[_PAGE_DOWN] * 2, *"Ggjj/op:op_0*", "\x15", "\r"]),
    ("case", "4", "tolerance", [*"hlhlhlhlhlsszz"]),
    ("timeline", "2", "that changed", [*"jjjjjjjjjjhhhhhhhhhh", *[_PAGE_DOWN] * 5, *"Ggccccc"]),
    ("map", "3", "op_", [*"jjjjjjjjjjlhlhlh", *[_PAGE_DOWN] * 5, *"Gg"]),
    ("runs", "5", "Stack", [*"jjjjjjjjjjGg", *"1235123512"]),
    ("kernels", "7", "no kernel statistics", []),
    ("diagnosis", "9", "with findings", [*"jjjjjjjjjj", *[_PAGE_DOWN] * 2, *"Gg/op:op_0*", "\x15", "\r"]),
    ("tickets", "8", "first bad", [*"jjjjjjjjjj", _PAGE_DOWN, *"Gg/op_1", "\x15", "\r", *"7898"]),
]
#: The history has no kernel statistics, so their screen has a database of its own.
KERNELS_TOUR: Tour = [
    ("kernels", "7", "shared bytes", [*"jjjjjjjjjj", *[_PAGE_DOWN] * 5, *"Gg/fused_1", "\x15", "\r"]),
]


def with_tickets(history: Path, copy: Path) -> Path:
    """Each week's compile errors are marked as one ticket."""
    with Database(shutil.copy(history, copy)) as db:
        for base, new in pairwise(db.runs()[2:]):
            flips = db.compare(base, new).comparison.blocking
            if cases := [flip.case for flip in flips if flip.after and flip.after.kind == "compile_error"]:
                db.mark_known(new, cases, f"https://example.com/issues/{new.id}")
    return copy


def two_recompiles(path: Path) -> Path:
    """In the second, one kernel no longer builds and every other has grown."""

    def attempt(number: int, growth: int) -> Attempt:
        built, name = bool(number or not growth), f"triton_poi_fused_{number}"
        stats = Stats(1_000 + number + growth, registers=128, simd=16, spills=False) if built else None
        kernel = Kernel(name, "spv", digest(name), stats=stats)
        made = Attempt(kernel.case, "pass") if built else Attempt(kernel.case, "fail", "compile_error")
        return replace(made, artifacts=(Artifact(name, "spv", kernel.input_hash),), kernels=(kernel,))

    with open_for_writing(path) as db, db.transaction():
        for igc, growth in (("2.20.1", 0), ("2.21.1", 500)):
            attempts = [attempt(number, growth) for number in range(KERNELS)]
            run = Run({"device": "xpu", "igc": igc}, "recompile", complete=True)
            run = runs.create(db, run, [each.case for each in attempts])
            for each in attempts:
                recording.record(db, run.id, each)
    return path


class Terminal:
    def __init__(self, arguments: list[str]) -> None:
        self._end, other_end = pty.openpty()
        env = {**os.environ, "TERM": "xterm-256color", "COLORTERM": "truecolor", "COLUMNS": "200", "LINES": "50"}
        self.started = time.perf_counter()
        command = [sys.executable, "-m", "optrack", "tui", *arguments]
        self.process = subprocess.Popen(command, stdin=other_end, stdout=other_end, stderr=other_end, env=env)
        os.close(other_end)
        self._reported = b""

    def _read(self, seconds: float) -> bool:
        ready = bool(select.select([self._end], [], [], seconds)[0])
        self._reported += os.read(self._end, 1 << 20) if ready else b""
        return ready

    def wait_for(self, text: str) -> float:
        """Seconds since the start or the last key."""
        while text.encode() not in self._reported:
            if not self._read(_GIVE_UP_SECONDS):
                raise TimeoutError(f"{text!r} never appeared.")
        return time.perf_counter() - self.started

    def send(self, key: str) -> None:
        self._reported, self.started = b"", time.perf_counter()
        os.write(self._end, key.encode())

    def settle(self) -> list[float]:
        """When each piece of output came."""
        times = []
        while self._read(QUIET_SECONDS):
            times.append(time.perf_counter() - self.started)
        return times

    def peak(self) -> float:
        """Of resident memory so far, in MB."""
        peak = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{self.process.pid}/status").read_text())[0]
        return int(peak) * 1024 / 1e6

    def close(self) -> None:
        self.process.terminate()
        while self.process.poll() is None:
            try:
                self._read(0.1)
            except OSError:
                self.process.wait()
        os.close(self._end)


def _spread(seconds: list[float]) -> str:
    p95 = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    figures = {"median": statistics.median(seconds), "95th percentile": p95, "worst": max(seconds)}
    return ", ".join(f"{name} {value * 1000:.0f} ms" for name, value in figures.items())


def measure(title: str, arguments: list[str], tour: Tour, verbose: bool) -> None:
    terminal = Terminal(arguments)
    print(title)
    print(f"  first screen with flips: {terminal.wait_for('regressed'):.2f} s")
    print(f"  final verdict: {terminal.wait_for('Compared'):.2f} s")
    terminal.settle()
    answered, settled = [], []
    for name, opening, text, keys in tour:
        if opening:
            terminal.send(opening)
            print(f"  {name} first loaded: {terminal.wait_for(text):.2f} s")
            terminal.settle()
        for key in keys:
            terminal.send(key)
            # A key that changes nothing, such as up at the top, draws nothing.
            if times := terminal.settle():
                answered.append(times[0])
                settled.append(times[-1])
                if verbose:
                    print(f"    {name} {key!r}: {times[0] * 1000:.0f} ms, {times[-1] * 1000:.0f} ms")
        if verbose:
            print(f"    peak memory after {name}: {terminal.peak():.0f} MB")
    print(f"  key to first redraw ({len(answered)} keys): {_spread(answered)}")
    print(f"  key to last redraw, with the queries it started: {_spread(settled)}")
    # Another pair is the worst case for memory.
    terminal.send("1")
    terminal.settle()
    terminal.send("x")
    terminal.wait_for("Compared")
    print(f"  peak memory: {terminal.peak():.0f} MB")
    terminal.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", type=Path, help="Where to keep the made-up database; it is built if missing.")
    parser.add_argument(
        "--verbose", action="store_true", help="Print every key's times, and the memory after each screen."
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        history = build(options.db or Path(folder, "history.db"))
        db = ["--db", str(with_tickets(history, Path(folder, "tickets.db")))]
        measure("52 runs of 75,000 results, the last two", db, TOUR, options.verbose)
        all_flip = [ALL_PASS, ALL_FAIL, *db]
        measure("52 runs of 75,000 results, a pair in which all flip", all_flip, TOUR, options.verbose)
        db = ["--db", str(two_recompiles(Path(folder, "kernels.db")))]
        measure(f"Two recompiles of {KERNELS:,} kernels, all of which differ", db, KERNELS_TOUR, options.verbose)
