import click

from optrack.cli.common import db_option, json_option, reading
from optrack.cli.out import emit_json, say, table
from optrack.compare.rates import pass_rates, percent
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.model.stack import short_value
from optrack.present.documents import rated_run_document
from optrack.store import runs

_STACK_COLUMNS = ("device", "torch", "triton_commit", "driver", "igc")


def print_runs(listed: list[Run], suites: dict[int, dict[str, dict[str, int]]] | None = None) -> None:
    rows: list[list[object]] = []
    for run in listed:
        stack = [run.stack[name] and short_value(name, run.stack[name]) for name in _STACK_COLUMNS]
        status = (
            run.status + (", baseline" if run.accepted else "") + f", {run.purpose}" * (run.purpose in SIDE_PURPOSES)
        )
        rates = map(percent, pass_rates(run.counts)[2:])
        toggles = run.variant.describe() if run.variant.toggles() else ""
        started = run.started[:16].replace("T", " ")
        rows.append([run.id, run.label, started, *stack, status, run.describe_counts(), *rates, toggles])
        for suite, counts in (suites or {}).get(run.id, {}).items():
            of_suite = pass_rates(counts)
            summary = f"{of_suite.passed:,} of {of_suite.total:,} in {suite}"
            rows.append([*[""] * (4 + len(stack)), summary, *map(percent, of_suite[2:]), ""])
    header = ["id", "label", "started (UTC)", *_STACK_COLUMNS, "status", "results", "pass", "w/o xfail", "toggles"]
    table(header, rows)


@click.command()
@click.option("--suites", is_flag=True, help="Give each run's pass rates by suite.")
@click.option("--bisect-steps", is_flag=True, help="Include the runs that bisections made.")
@db_option
@json_option
def runs_command(suites: bool, bisect_steps: bool, db: str | None, as_json: bool) -> None:
    """List the stored runs, oldest first, with their pass rates."""
    database = reading(db)
    listed = runs.listed(database, bisect_steps)
    if as_json:
        emit_json({"runs": [rated_run_document(database, run) for run in listed]})
    elif listed:
        print_runs(listed, {run.id: runs.counts_by_suite(database, run.id) for run in listed} if suites else None)
    else:
        say(f"No runs in {database.path} yet. Start with `optrack run` or `optrack import`.")
