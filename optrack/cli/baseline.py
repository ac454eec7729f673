import click

from optrack import Database
from optrack.cli.out import db_option, emit_json, json_option, say, table, warn
from optrack.model.stack import describe_stack
from optrack.model.text import listing, plural
from optrack.present.documents import run_document


@click.group()
def baseline_command() -> None:
    """List, accept or revoke the runs that checks compare with."""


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


@baseline_command.command("revoke")
@click.argument("run")
@db_option
@json_option
def revoke(run: str, db: Database, as_json: bool) -> None:
    """Take back the acceptance of RUN. If it was the baseline, the one accepted before it holds again."""
    revoked, baseline, tolerated = db.revoke(run)
    if as_json:
        holding = baseline and run_document(baseline)
        emit_json({"runs": [run_document(revoked)], "baseline": holding, "tolerated": tolerated})
    elif baseline:
        say(f"Revoked {revoked.title}. The baseline is {baseline.title}: {baseline.describe_counts()}.")
    else:
        say(f"Revoked {revoked.title}. Its device model, variant and set have no baseline now, so no check can pass.")
    if baseline and tolerated:
        warn(
            f"{baseline.title} was accepted with {plural(len(tolerated), 'failure')} that a check lets stand:"
            f" {listing(tolerated, 10)}. If that is wrong, use `optrack baseline revoke {baseline.id}` as well."
        )
