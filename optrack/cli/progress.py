"""Shows a run as it goes: a bar on a terminal, plain lines anywhere else."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar
from rich.text import Text

from optrack import Progress
from optrack.cli import out
from optrack.model.results import BAD, Attempt, Result
from optrack.model.text import first_line, printable

_SECONDS_BETWEEN_LINES = 20


def _what_went_wrong(attempt: Attempt) -> str:
    return attempt.mismatch.describe() if attempt.mismatch else first_line(attempt.message, 160)


class Reporter(Progress):
    """`quiet` leaves out all but warnings, for the many small runs of a bisection."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet, self._warned = quiet, set[str]()
        self._bar: ProgressBar | None = None

    def _print(self, text: str, colour: str | None = None) -> None:
        if self._bar:
            self._bar.console.print(Text(printable(text), style=colour or ""), soft_wrap=True)
        else:
            out.say(text, colour, err=True)

    def note(self, text: str) -> None:
        if not self._quiet:
            self._print(text)

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._print(f"warning: {text}", "yellow")

    def begin(self, title: str, total: int) -> None:
        self._title, self._total, self._done, self._bad = printable(title), total, 0, 0
        self._began = self._last_line = time.monotonic()
        if sys.stderr.isatty() and not self._quiet:
            columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
            times = TimeElapsedColumn(), TextColumn("left"), TimeRemainingColumn()
            self._bar = ProgressBar(
                *columns, *times, console=Console(stderr=True), transient=True, speed_estimate_period=600
            )
            self._task = self._bar.add_task(self._title, total=total)
            self._bar.start()
        else:
            self.note(f"{title}: {total:,} to run")

    def advance(self, attempt: Attempt, result: Result) -> None:
        self._done += 1
        self._bad += attempt.outcome in BAD
        if self._quiet:
            return
        if attempt.outcome in BAD and attempt.role in ("first", "repeat"):
            self._print(f"{attempt.outcome.upper()} {attempt.case}  {_what_went_wrong(attempt)}", "red")
        status, now = f"{self._title}, {self._bad:,} bad" if self._bad else self._title, time.monotonic()
        if self._bar:
            self._bar.update(self._task, advance=1, description=status)
        elif now - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line, left = now, round((now - self._began) / self._done * (self._total - self._done))
            self._print(f"{status}: {self._done:,} of {self._total:,}, about {timedelta(seconds=left)} left")

    def end(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
