"""What `run` and `check` say about the runs that they have made."""

from collections.abc import Sequence

from optrack import Database
from optrack.cli.out import heading, print_repro, say, table
from optrack.model.repro import repro_commands
from optrack.model.runs import Run
from optrack.model.text import plural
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


def print_matrix(db: Database, made: Sequence[Run]) -> None:
    names, rows, idle = db.views.matrix(made)
    heading(f"{plural(len(rows), 'case')} differ{'s' * (len(rows) == 1)} between the {len(made)} runs")
    if rows:
        _folded(["case", *names], [(case, *map(outcome_word, row)) for case, row in rows.items()], len(rows))
    for line in idle:
        say(line, indent=2)
