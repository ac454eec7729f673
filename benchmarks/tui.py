"""Times the real `optrack tui` through a terminal of 200x50: start, keys and memory.

python -m benchmarks.tui [--db PATH]
"""

import argparse
import os
import pty
import re
import select
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.history_db import ALL_FAIL, ALL_PASS, build

#: The screen is taken as settled after this long without output.
QUIET_SECONDS = 0.25
_GIVE_UP_SECONDS = 60
_PAGE_DOWN = "\x1b[6~"
#: Each screen's key, the text that shows that it has loaded, and the keys that are timed on it.
TOUR = [
    ("flips", "", "", [*"ljjjjjjjjjjjjjjjjjjjjkkkkk", *[_PAGE_DOWN] * 2, *"Ggjj/op:op_0*", "\x15", "\r"]),
    ("case", "4", "tolerance", [*"hlhlhlhlhlsszz"]),
    ("timeline", "2", "that changed", [*"jjjjjjjjjjhhhhhhhhhh", *[_PAGE_DOWN] * 5, *"Ggccccc"]),
    ("map", "3", "op_", [*"jjjjjjjjjjlhlhlh", *[_PAGE_DOWN] * 5, *"Gg"]),
    ("runs", "5", "Stack", [*"jjjjjjjjjjGg", *"1235123512"]),
    ("diagnosis", "9", "with findings", []),
]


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

    def close(self) -> float:
        """The peak of resident memory, in MB."""
        peak = re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{self.process.pid}/status").read_text())[0]
        self.process.terminate()
        while self.process.poll() is None:
            try:
                self._read(0.1)
            except OSError:
                self.process.wait()
        os.close(self._end)
        return int(peak) * 1024 / 1e6


def _spread(seconds: list[float]) -> str:
    p95 = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    figures = {"median": statistics.median(seconds), "95th percentile": p95, "worst": max(seconds)}
    return ", ".join(f"{name} {value * 1000:.0f} ms" for name, value in figures.items())


def measure(title: str, arguments: list[str], verbose: bool) -> None:
    terminal = Terminal(arguments)
    print(title)
    print(f"  first screen with flips: {terminal.wait_for('regressed'):.2f} s")
    print(f"  final verdict: {terminal.wait_for('Compared'):.2f} s")
    terminal.settle()
    answered, settled = [], []
    for name, opening, text, keys in TOUR:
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
    print(f"  key to first redraw ({len(answered)} keys): {_spread(answered)}")
    print(f"  key to last redraw, with the queries it started: {_spread(settled)}")
    # Another pair is the worst case for memory.
    terminal.send("1")
    terminal.settle()
    terminal.send("x")
    terminal.wait_for("Compared")
    print(f"  peak memory: {terminal.close():.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", type=Path, help="Where to keep the made-up database; it is built if missing.")
    parser.add_argument("--verbose", action="store_true", help="Print every key's times.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        db = ["--db", str(build(options.db or Path(folder, "history.db")))]
        measure("52 runs of 75,000 results, the last two", db, options.verbose)
        measure("52 runs of 75,000 results, a pair in which all flip", [ALL_PASS, ALL_FAIL, *db], options.verbose)
