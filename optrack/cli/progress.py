"""Shows a run as it goes: a bar on a terminal, plain lines anywhere else."""

import sys

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar
from rich.text import Text

from optrack.cli import out
from optrack.model.text import printable
from optrack.present.progress import Attempts


class Reporter(Attempts):
    _bar: ProgressBar | None = None

    def _print(self, text: str, colour: str | None = None) -> None:
        if self._bar:
            self._bar.console.print(Text(printable(text), style=colour or ""), soft_wrap=True)
        else:
            out.say(text, colour, err=True)

    def _show_start(self) -> None:
        if not sys.stderr.isatty():
            return super()._show_start()
        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        times = TimeElapsedColumn(), TextColumn("left"), TimeRemainingColumn()
        self._bar = ProgressBar(
            *columns, *times, console=Console(stderr=True), transient=True, speed_estimate_period=600
        )
        self._task = self._bar.add_task(printable(self._title), total=self._total)
        self._bar.start()

    def _show_status(self, status: str) -> None:
        if self._bar:
            self._bar.update(self._task, advance=1, description=printable(status))
        else:
            super()._show_status(status)

    def end(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None
