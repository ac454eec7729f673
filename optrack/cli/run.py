"""`run` and `list`."""

from typing import Any, cast

import click

from optrack import CheckSummary, Database
from optrack.cli.check import check_document, print_check
from optrack.cli.out import db_option, emit_json, json_option, say, warn
from optrack.cli.run_options import SuiteCommand, options_from, run_options, selection_options, target_options
from optrack.cli.run_text import Reporter, print_matrices, print_run
from optrack.model.measures import BITS
from optrack.model.text import hex_digest, plural
from optrack.present.documents import Document, run_document


@click.command(cls=SuiteCommand)
@run_options
@click.option("--resume", metavar="RUN", help="Finish a run that was cut short.")
@click.option("--follow-up", is_flag=True, help="A rerun that settles a question: never `latest` or a baseline.")
@db_option
@json_option
def run_command(resume: str | None, db: Database, as_json: bool, **flags: Any) -> int:
    """Run CASES and store their results.

    A case is op, op:dtype or op:dtype:sample, a PyTorch test's name, or a whole repro line. With none,
    it runs the default set of optrack.toml, else the smoke set.
    """
    options, reporter = options_from(flags), Reporter()
    ended = db.run(options, progress=reporter) if resume is None else db.resume(resume, options, progress=reporter)
    made = [ended.checks[0].run] if isinstance(ended, CheckSummary) else ended.runs
    document: Document = {}
    if isinstance(ended, CheckSummary):
        for check in reversed(ended.checks):
            print_check(db, check, False, as_json)
        document = check_document(ended.checks[0]) if as_json else {}
    elif as_json:
        for advice in (line for run in made for line in db.views.run(run).gaps):
            say(advice, err=True)
    else:
        for run in made:
            print_run(db, run)
    if made[1:] and as_json:
        _, rows, _, numbers = db.views.matrix(made)
        document = {"matrix": {case: [result and result.outcome for result in row] for case, row in rows.items()}}
        document["matrix_measures"] = [
            {
                "case": case,
                "measure": name,
                "values": [hex_digest(cast(int | None, v)) if name == BITS else v for v in values],
            }
            for case, (name, values) in numbers.items()
        ]
    elif not as_json:
        print_matrices(db, made)
    if as_json:
        runs = [{**run_document(run), "unsteady_kernels": db.views.run(run).unsteady} for run in made]
        emit_json({"runs": runs, **document})
    return ended.exit_code


@click.command(cls=SuiteCommand)
@selection_options
@target_options
@db_option
@json_option
def list_command(db: Database, as_json: bool, **flags: Any) -> None:
    """Show the cases that `optrack run` would run, one a line."""
    found = db.list_cases(options_from(flags))
    for missing in found.missing:
        warn(missing)
    if as_json:
        emit_json({"cases": found.cases, "missing": found.missing})
    else:
        say("\n".join(found.cases))
        say(plural(len(found.cases), "case"), err=True)
