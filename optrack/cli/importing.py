import tempfile
from datetime import datetime, timedelta, timezone
from typing import get_args

import click

from optrack.cli.common import db_option, json_option, reading, writing
from optrack.cli.out import emit_json, say, warn
from optrack.config.settings import database_path
from optrack.importers.assemble import Given, assemble, date_of, store
from optrack.importers.coverage import Covers
from optrack.importers.dates import parse_date
from optrack.importers.gather import gather
from optrack.importers.texts import Texts
from optrack.model.errors import InputError
from optrack.model.runs import Run
from optrack.model.stack import describe_stack, parse_overrides
from optrack.model.text import listing, plural
from optrack.model.variant import parse_assignment
from optrack.present.documents import rated_run_document
from optrack.store import results, runs
from optrack.store.database import check_writable


def _given_date(text: str) -> datetime:
    date = parse_date(text)
    if date is None:
        raise InputError(f"--date takes a date such as 2026-01-31 or 2026-01-31T23:59Z, not {text!r}.")
    # Today's date in a zone east of UTC can be most of a day ahead.
    if date > datetime.now(timezone.utc) + timedelta(days=1):
        raise InputError(f"--date {text} is in the future. Give the date on which the tests ran.")
    return date


def _print_run(run: Run, is_new: bool) -> None:
    if not is_new:
        say(f"Already imported as {run.title}; nothing was added.")
        return
    say(f"Imported {run.title}: {run.describe_counts()}", bold=True)
    say(f"{run.started}, {describe_stack(run.stack)}, {run.variant.describe()}")
    if run.stopped:
        say(f"It is incomplete: {run.stopped}.", "red")
    elif coverage := run.options.get("coverage"):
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
    default="files",
    show_default=True,
    help="Which missing tests have vanished: none (for a shard), those of the test files that it names, or all.",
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
    covers: Covers,
    skip_bad: bool,
    db: str | None,
    as_json: bool,
) -> None:
    """Store JUnit files and logs as one run. A PATH is a file, a folder, a zip, gzip or tar file, or - for stdin."""
    runs.check_label(label)
    started = None if date is None else _given_date(date)
    env = dict(parse_assignment(toggle, "--env") for toggle in toggles)
    given = Given(label, parse_overrides(fields), env, started, covers)
    check_writable(database_path(db))
    with tempfile.TemporaryFile() as spool:
        gathered = gather(list(paths), Texts(spool), skip_bad)
        run, report = assemble(gathered, given, results.case_names(reading(db)))
        database = writing(db)
        is_dated = date_of(gathered, given) is not None
        run, is_new = store(database, run, report, gathered.texts, is_dated)
    if gathered.passed_over:
        others = gathered.passed_over
        say(f"Passed over {plural(len(others), 'file')} with no results: {listing(others)}", err=True)
    for warning in run.warnings:
        warn(warning)
    if not is_new and not is_dated:
        warn(
            f"these files have no date and are the same as those of {run.title}, so they were not stored."
            " If the tests ran again, import them with --date or a new --label; until then no comparison sees them."
        )
    elif not is_new and label not in (None, run.label):
        warn(f"these files are already {run.title}, so the label {label!r} was not given to any run.")
    if as_json:
        emit_json({"runs": [rated_run_document(database, run)], "added": is_new})
    else:
        _print_run(run, is_new)
