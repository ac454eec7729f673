"""What `run` and `check` say about the runs that they have made."""

from collections.abc import Sequence

from optrack.cli.out import heading, say, table
from optrack.cli.review_text import print_repro
from optrack.compare.matrix import differing_cases, variant_names
from optrack.compare.stages import no_effect, unsteady_kernels
from optrack.model.errors import EXIT_BAD, EXIT_NO_VERDICT, EXIT_OK
from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.present.review import outcome_word, summarise
from optrack.store import results
from optrack.store.database import Db

_MOST_ROWS = 30


def exit_code_of(codes: Sequence[int]) -> int:
    return EXIT_BAD if EXIT_BAD in codes else max(codes, default=EXIT_NO_VERDICT)


def run_exit_code(run: Run) -> int:
    return EXIT_BAD if run.bad_cases else EXIT_NO_VERDICT if run.why_no_verdict() else EXIT_OK


def _folded(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table(header, rows[:_MOST_ROWS], indent=2)
    if len(rows) > _MOST_ROWS:
        say(f"+{plural(len(rows) - _MOST_ROWS, 'other case')}", indent=2)


def advice_on(db: Db, run: Run) -> str | None:
    """Why the run has no verdict, and what to do about it."""
    reason = run.why_no_verdict()
    if reason and not run.complete:
        return f"No verdict: {reason}\nFinish it with `optrack run --resume {run.id}`."
    skipped = results.of_run(db, run.id) if reason else []
    why = f" The first says: {summarise(db, skipped[0])}" if skipped else ""
    return reason and f"No verdict: {reason}.{why}"


def print_run(db: Db, run: Run) -> None:
    say(f"{run.title}: {run.describe_counts()} ({run.variant.describe()})", "red" if run.bad_cases else None, bold=True)
    if troubled := results.troubled(db, run.id):
        shown = [(r.case, outcome_word(r), summarise(db, r) if n < _MOST_ROWS else "") for n, r in enumerate(troubled)]
        _folded([""] * 3, shown)
        print_repro(run, troubled[0].case)
    if unsteady := unsteady_kernels(db, run):
        say(f"{plural(len(unsteady), 'case')} compiled differently from the same input:", "yellow")
        _folded(["", ""], [(case, f"first differs at {stage}") for case, stage in unsteady.items()])
    for line in filter(None, [run.options.get("coverage"), advice_on(db, run)]):
        say(line, "yellow")


def print_matrix(db: Db, made: Sequence[Run]) -> None:
    names, rows = variant_names(made), differing_cases(db, made)
    heading(f"{plural(len(rows), 'case')} differ{'s' * (len(rows) == 1)} between the {len(made)} runs")
    if rows:
        _folded(["case", *names], [(case, *map(outcome_word, row)) for case, row in rows.items()])
        return
    for name, run in zip(names[1:], made[1:], strict=True):
        if made[0].variant.changes_to(run.variant) and (evidence := no_effect(db, made[0], run)):
            say(f"{name} had no effect against {names[0]}: {evidence}.", indent=2)
