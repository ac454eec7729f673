"""`runs` and `label`."""

import click

from optrack import Database
from optrack.cli.out import Messages, db_option, emit_json, json_option, say, table
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.model.stack import short_value
from optrack.present.documents import run_document
from optrack.present.runs import PassRates, pass_rates, percent

_STACK_COLUMNS = ("device", "torch", "triton_commit", "driver", "igc")


def print_runs(listed: list[Run], suites: dict[int, dict[str, PassRates]] | None = None) -> None:
    rows: list[list[object]] = []
    for run in listed:
        stack = [run.stack[name] and short_value(name, run.stack[name]) for name in _STACK_COLUMNS]
        status = run.status + ", baseline" * run.is_baseline + f", {run.purpose}" * (run.purpose in SIDE_PURPOSES)
        rates = map(percent, pass_rates(run.counts)[2:])
        toggles = run.variant.describe() if run.variant.toggles() else ""
        started = run.started[:16].replace("T", " ")
        rows.append([run.id, run.label, started, *stack, status, run.describe_counts(), *rates, toggles, run.note])
        for suite, of_suite in (suites or {}).get(run.id, {}).items():
            summary = f"{of_suite.passed:,} of {of_suite.total:,} in {suite}"
            rows.append([*[""] * (4 + len(stack)), summary, *map(percent, of_suite[2:]), "", ""])
    header = [
        "id",
        "label",
        "started (UTC)",
        *_STACK_COLUMNS,
        "status",
        "results",
        "pass",
        "w/o xfail",
        "toggles",
        "note",
    ]
    table(header, rows)


@click.command()
@click.option("--suites", is_flag=True, help="Give each run's pass rates by suite.")
@click.option("--bisect-steps", is_flag=True, help="Include the runs that bisections made.")
@db_option
@json_option
def runs_command(suites: bool, bisect_steps: bool, db: Database, as_json: bool) -> None:
    """List the stored runs, oldest first, with their pass rates."""
    listed = db.runs(bisect_steps=bisect_steps)
    if as_json:
        emit_json({"runs": [db.views.run_document(run) for run in listed]})
    elif listed:
        print_runs(listed, {run.id: db.views.rates_by_suite(run) for run in listed} if suites else None)
    else:
        say(f"No runs in {db.path} yet. Start with `optrack run` or `optrack import`.")


@click.command()
@click.argument("run")
@click.argument("text", required=False)
@click.option("--note", metavar="TEXT", help="A remark on the run, which comparisons and reports repeat.")
@db_option
@json_option
def label_command(run: str, text: str | None, note: str | None, db: Database, as_json: bool) -> None:
    """Give RUN the label TEXT, a note, or both. An empty text removes one."""
    labelled = db.label(run, text, note=note, progress=Messages())
    if as_json:
        emit_json({"runs": [run_document(labelled)]})
    else:
        label = f"the label {labelled.label}" if labelled.label else "no label"
        say(f"Run {labelled.id} has {label}" + (f", and the note: {labelled.note}" if labelled.note else "."))
