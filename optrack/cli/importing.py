from typing import get_args

import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import Messages, emit_json, say
from optrack.model.runs import Run
from optrack.model.selection import Covers
from optrack.model.stack import describe_stack, parse_overrides
from optrack.model.variant import parse_assignment
from optrack.present.documents import rated_run_document


def _print_run(run: Run, is_new: bool) -> None:
    if not is_new:
        say(f"Already imported as {run.title}; nothing was added.")
        return
    say(f"Imported {run.title}: {run.describe_counts()}", bold=True)
    say(f"{run.started}, {describe_stack(run.stack)}, {run.variant.describe()}")
    if run.stopped:
        say(f"It is incomplete: {run.stopped}.", "red")
    elif coverage := run.options.coverage:
        say(coverage)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--label", help="A name for the run.")
@click.option("--stack", "fields", multiple=True, metavar="FIELD=V", help="What was tested; outranks a .env file.")
@click.option("--env", "toggles", multiple=True, metavar="K=V", help="A toggle that the tests ran under.")
@click.option(
    "--date", metavar="DATE", help="When they ran, as 2026-01-31 or 2026-01-31T23:59Z. Default: from the files."
)
@click.option(
    "--covers",
    type=click.Choice(get_args(Covers)),
    help="What the job selected: only the listed tests (a shard), every test of the files that it names, or all tests."
    " By default, a test that is missing from a file that the import has, has vanished; a whole file that is missing,"
    " or a test that a partial log does not name, is unproven (exit 3).",
)
@click.option("--skip-bad", is_flag=True, help="Leave out files that are broken or hold no results.")
@db_option
@json_option
def import_command(
    paths: tuple[str, ...],
    label: str | None,
    fields: tuple[str, ...],
    toggles: tuple[str, ...],
    date: str | None,
    covers: Covers | None,
    skip_bad: bool,
    db: Database,
    as_json: bool,
) -> None:
    """Store JUnit files and logs as one run. A PATH is a file, a folder, a zip, gzip or tar file, or - for stdin."""
    env, stack = dict(parse_assignment(toggle, "--env") for toggle in toggles), parse_overrides(fields)
    imported = db.import_results(
        paths, label=label, stack=stack, env=env, date=date, covers=covers, skip_bad=skip_bad, progress=Messages()
    )
    run, is_new = imported.run, imported.added
    if as_json:
        emit_json({"runs": [rated_run_document(db.store, run)], "added": is_new})
    else:
        _print_run(run, is_new)
