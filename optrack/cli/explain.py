import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import emit_json, heading, say, say_command
from optrack.cli.show import print_elements
from optrack.kernels.hashing import STAGES
from optrack.model.runs import run_changes
from optrack.present import elements
from optrack.present.documents import run_document
from optrack.present.review import outcome_word

_MOST_DIFF_LINES = 120


@click.command()
@click.argument("base")
@click.argument("new")
@click.argument("case")
@click.option("--stage", type=click.Choice(STAGES), help="Show this stage's diff instead of the first that differs.")
@click.option("--full", is_flag=True, help="Show all of a long diff.")
@db_option
@json_option
def explain_command(base: str, new: str, case: str, stage: str | None, full: bool, db: Database, as_json: bool) -> None:
    """Say where CASE first differs between the runs BASE and NEW, and which elements are wrong."""
    base_run, new_run = db.get_run(base), db.get_run(new)
    found = db.explain(base_run, new_run, case, stage=stage)
    record, attribution = found.elements, found.attribution
    if as_json:
        document = {
            "base": run_document(base_run),
            "new": run_document(new_run),
            "changed": run_changes(base_run, new_run),
            "case": found.case,
            "before": found.before.outcome,
            "after": found.after.outcome,
            "first_diff": found.first_diff,
            "sentence": found.sentence,
            "attribution": attribution and attribution.sentence,
            "passing": found.passing,
            "passing_that_differ": found.passing_that_differ,
            "diff": found.diff,
            "spirv_validation": found.validation,
            "elements": record,
            "pattern": elements.describe(record) if record else None,
            "float64": elements.blame(record) if record else None,
        }
        emit_json(document)
        return
    outcomes = f"{outcome_word(found.before)} in {base_run.title} → {outcome_word(found.after)} in {new_run.title}"
    say(f"{found.case}: {outcomes}", bold=True)
    say("\n".join(filter(None, [found.sentence, found.reach, attribution.sentence if attribution else None])))
    if attribution and attribution.next_run:
        say_command("settle:", attribution.next_run)
    for kernel, word in found.validation.items():
        say(f"spirv-val on {kernel}: {word}")
    if record:
        print_elements(record)
    if found.diff:
        heading(f"Diff of {stage or found.first_diff}")
        for line in found.diff if full else found.diff[:_MOST_DIFF_LINES]:
            say(line, {"-": "red", "+": "green", "@": "cyan"}.get(line[:1]))
        if not full and len(found.diff) > _MOST_DIFF_LINES:
            say(f"… {len(found.diff) - _MOST_DIFF_LINES:,} more lines (--full shows them)")
    elif stage:
        say(f"No recorded kernel differs at {stage}.")
