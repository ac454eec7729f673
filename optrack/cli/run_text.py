"""What `run` and `check` say about their runs, as they go and once they are made."""

import sys
from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.progress import Progress as ProgressBar
from rich.text import Text

from optrack import Database
from optrack.cli.out import heading, print_repro, say, table
from optrack.compare.readings import reading
from optrack.model.repro import repro_commands
from optrack.model.runs import Run
from optrack.model.text import plural, printable
from optrack.present.progress import Attempts
from optrack.present.results import outcome_word

_MOST_ROWS = 30


def _folded(header: Sequence[str], rows: Sequence[Sequence[object]], total: int) -> None:
    table(header, rows[:_MOST_ROWS], indent=2)
    if total > _MOST_ROWS:
        say(f"+{plural(total - _MOST_ROWS, 'other case')}", indent=2)


def print_run(db: Database, run: Run) -> None:
    view = db.views.run(run)
    say(f"{run.title}: {run.describe_counts()} ({run.describe_setting()})", "red" if run.bad_cases else None, bold=True)
    if view.troubled:
        _folded([""] * 3, db.views.rows(view.troubled[:_MOST_ROWS]), len(view.troubled))
        print_repro(repro_commands(run, view.troubled[0]._replace(sample=None)), 2)
    if unsteady := view.unsteady:
        say(f"{plural(len(unsteady), 'case')} compiled differently from the same input:", "yellow")
        _folded(["", ""], [(case, f"first differs at {stage}") for case, stage in unsteady.items()], len(unsteady))
    for line in view.notes:
        say(line)
    for line in filter(None, [run.options.coverage, *view.gaps]):
        say(line, "yellow")


def print_matrices(db: Database, made: Sequence[Run]) -> None:
    """One for each set that had several runs."""
    for name in dict.fromkeys(run.options.set_name for run in made):
        if len(of_set := [run for run in made if run.options.set_name == name]) > 1:
            _print_matrix(db, of_set)


def _print_matrix(db: Database, made: Sequence[Run]) -> None:
    names, rows, idle, numbers = db.views.matrix(made)
    count = len(rows) + len(numbers)
    heading(f"{plural(count, 'case')} differ{'s' * (count == 1)} between the {len(made)} runs")
    if rows:
        _folded(["case", *names], [(case, *map(outcome_word, row)) for case, row in rows.items()], len(rows))
    if numbers:
        cells = [(case, name, *(reading(name, value) for value in values)) for case, (name, values) in numbers.items()]
        _folded(["case", "measure", *names], cells, len(cells))
    for line in idle:
        say(line, indent=2)


class Reporter(Attempts):
    """A bar on a terminal, plain lines anywhere else."""

    _bar: ProgressBar | None = None

    def _print(self, text: str, colour: str | None = None) -> None:
        if self._bar:
            self._bar.console.print(Text(printable(text), style=colour or ""), soft_wrap=True)
        else:
            say(text, colour, err=True)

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
