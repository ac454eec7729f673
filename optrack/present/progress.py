"""Work as it goes, in plain lines, for the command line and the TUI's jobs."""

import time
from datetime import timedelta

from optrack.model.progress import Progress
from optrack.model.results import BAD, Attempt, Result
from optrack.model.text import first_line

_SECONDS_BETWEEN_LINES = 20


class Notes(Progress):
    """For work that has no attempts to count. `quiet` leaves only warnings, for the many small runs of a bisection."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet, self._warned = quiet, set[str]()

    def _print(self, text: str, colour: str | None = None) -> None:
        print(text)

    def note(self, text: str) -> None:
        if not self._quiet:
            self._print(text)

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._print(f"warning: {text}", "yellow")


class Attempts(Notes):
    """Also names each bad attempt, and now and then says how far the run is."""

    def begin(self, title: str, total: int) -> None:
        self._title, self._total, self._done, self._bad = title, total, 0, 0
        self._began = self._last_line = time.monotonic()
        self._show_start()

    def advance(self, attempt: Attempt, result: Result) -> None:
        self._done += 1
        # A script's graphs turn up as it runs.
        self._total = max(self._total, self._done)
        self._bad += attempt.outcome in BAD
        if attempt.outcome in BAD and attempt.role in ("first", "repeat"):
            reason = attempt.mismatch.describe() if attempt.mismatch else first_line(attempt.message, 160)
            self._print(f"{attempt.outcome.upper()} {attempt.case}  {reason}", "red")
        self._show_status(f"{self._title}, {self._bad:,} bad" if self._bad else self._title)

    def _show_start(self) -> None:
        self._print(f"{self._title}: {self._total:,} to run")

    def _show_status(self, status: str) -> None:
        if (now := time.monotonic()) - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line, left = now, round((now - self._began) / self._done * (self._total - self._done))
            self._print(f"{status}: {self._done:,} of {self._total:,}, about {timedelta(seconds=left)} left")
