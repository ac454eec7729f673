"""What `run` and `check` say about the runs that they have made."""

from collections.abc import Sequence

from optrack import Database
from optrack.cli.out import heading, print_repro, say, table
from optrack.compare.matrix import differing_cases, variant_names
from optrack.compare.stages import no_effect, unsteady_kernels
from optrack.compare.standing import troubled_results
from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.present.launches import drift_note, recording_note
from optrack.present.review import advice_on, outcome_word, summarise

_MOST_ROWS = 30


def _folded(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table(header, rows[:_MOST_ROWS], indent=2)
    if len(rows) > _MOST_ROWS:
        say(f"+{plural(len(rows) - _MOST_ROWS, 'other case')}", indent=2)


def gap_lines(run: Run) -> list[str]:
    return [f"No verdict on {entry}, which did not run: {reason}" for entry, reason in run.options.gaps.items()]


def print_run(db: Database, run: Run) -> None:
    say(f"{run.title}: {run.describe_counts()} ({run.describe_setting()})", "red" if run.bad_cases else None, bold=True)
    if troubled := troubled_results(db.store, run):
        shown = [
            (r.case, outcome_word(r), summarise(db.store, r) if n < _MOST_ROWS else "") for n, r in enumerate(troubled)
        ]
        _folded([""] * 3, shown)
        print_repro(run, troubled[0].case)
    if unsteady := unsteady_kernels(db.store, run):
        say(f"{plural(len(unsteady), 'case')} compiled differently from the same input:", "yellow")
        _folded(["", ""], [(case, f"first differs at {stage}") for case, stage in unsteady.items()])
    for line in filter(None, [recording_note(db.store, run), drift_note(db.store, run)]):
        say(line)
    for line in filter(None, [run.options.coverage, advice_on(db.store, run)]):
        say(line, "yellow")
    for line in gap_lines(run):
        say(line, "yellow")


def print_matrix(db: Database, made: Sequence[Run]) -> None:
    names, rows = variant_names(made), differing_cases(db.store, made)
    heading(f"{plural(len(rows), 'case')} differ{'s' * (len(rows) == 1)} between the {len(made)} runs")
    if rows:
        _folded(["case", *names], [(case, *map(outcome_word, row)) for case, row in rows.items()])
        return
    for name, run in zip(names[1:], made[1:], strict=True):
        if made[0].variant.changes_to(run.variant) and (evidence := no_effect(db.store, made[0], run)):
            say(f"{name} had no effect against {names[0]}: {evidence}.", indent=2)
