import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import emit_json, say, table
from optrack.compare.history import stored_case
from optrack.model.runs import describe_change, run_changes
from optrack.model.stack import describe_stack
from optrack.model.text import listing
from optrack.present.documents import result_documents, run_document
from optrack.present.findings import finding_documents, finding_lines
from optrack.present.review import outcome_word, summarise


@click.command()
@click.argument("case")
@click.option("--bisect-steps", is_flag=True, help="Include the runs that bisections made.")
@db_option
@json_option
def history_command(case: str, bisect_steps: bool, db: Database, as_json: bool) -> None:
    """Show CASE in every run that has it, oldest first, with what changed from each run to the next."""
    case, entries = stored_case(db.store, case), db.history(case, bisect_steps=bisect_steps)
    found = db.findings(case)
    if as_json:
        documents = result_documents(db.store, [result for _, result in entries])
        pairs = zip(entries, documents, strict=True)
        history = [{"run": run_document(run), "result": r} for (run, _), r in pairs]
        emit_json({"case": case, "history": history, "findings": finding_documents(found)})
        return
    rows = []
    for n, (run, result) in enumerate(entries):
        if n:
            changes = run_changes(entries[n - 1][0], run)
            context = listing([describe_change(name, *values) for name, values in changes.items()], 3)
        else:
            context = f"{describe_stack(run.stack)}; {run.variant.describe()}"
        error = None if result.error_ratio is None else f"{result.error_ratio:.3g}"
        rows.append(
            (run.id, run.label, run.started[:10], outcome_word(result), error, summarise(db.store, result), context)
        )
    say(case, bold=True)
    table(("run", "label", "date", "outcome", "error/tol", "detail", "what changed"), rows)
    for saved, line in zip(found, finding_lines(found), strict=True):
        say(f"{saved.created[:10]}, {saved.symptom} on {describe_stack(saved.stacks[0])}. {line}")
