import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import emit_json, say, table
from optrack.model.stack import describe_stack
from optrack.present.documents import run_document


@click.group()
def baseline_command() -> None:
    """List or accept the runs that checks compare with."""


@baseline_command.command("list")
@db_option
@json_option
def list_baselines(db: Database, as_json: bool) -> None:
    """List the baseline of each device model, variant and set."""
    current = db.baselines()
    if as_json:
        emit_json({"runs": [run_document(run) for run in current]})
    elif current:
        rows = [
            (r.id, r.label, r.selection.describe(), r.variant.describe(), r.describe_counts(), describe_stack(r.stack))
            for r in current
        ]
        table(("run", "label", "cases", "variant", "results", "stack"), rows)
    else:
        say("No baseline yet. Make the first with `optrack check --accept`.")


@baseline_command.command("accept")
@click.argument("run")
@click.option("--force", is_flag=True, help="Accept it although it has uncovered regressions, or nothing passes.")
@db_option
@json_option
def accept(run: str, force: bool, db: Database, as_json: bool) -> None:
    """Make RUN the baseline for its device model, variant and set."""
    accepted = db.accept(run, force=force)
    if as_json:
        emit_json({"runs": [run_document(accepted)]})
    else:
        say(f"Accepted {accepted.title} as the baseline: {accepted.describe_counts()}.")
