"""Stores results that were made elsewhere as one run."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import partial
from typing import get_args

from optrack.importers.assemble import Given, assemble, date_of, store
from optrack.importers.gather import gather
from optrack.importers.origin import parse_date
from optrack.importers.texts import Texts
from optrack.model.errors import InputError
from optrack.model.options import as_text
from optrack.model.progress import Progress
from optrack.model.runs import Run
from optrack.model.selection import Covers
from optrack.model.stack import check_field
from optrack.model.text import listing, plural
from optrack.store import results, runs
from optrack.store.database import Db


@dataclass(frozen=True)
class Imported:
    """The run that holds the imported results."""

    run: Run
    #: False when these files had been imported before, as `run`.
    added: bool


def _given_date(text: str) -> datetime:
    date = parse_date(text)
    if date is None:
        raise InputError(f"--date takes a date such as 2026-01-31 or 2026-01-31T23:59Z, not {text!r}.")
    # Today's date in a zone east of UTC can be most of a day ahead.
    if date > datetime.now(timezone.utc) + timedelta(days=1):
        raise InputError(f"--date {text} is in the future. Give the date on which the tests ran.")
    return date


def checked(
    label: str | None, stack: Mapping[str, str], env: Mapping[str, str], date: str | None, covers: Covers | None
) -> Given:
    runs.check_label(label)
    if covers not in (*get_args(Covers), None):
        raise InputError(f"covers takes one of {', '.join(get_args(Covers))}, not {covers!r}.")
    fields = {check_field(name): value for name, value in as_text(stack).items()}
    return Given(label, fields, as_text(env), None if date is None else _given_date(date), covers)


def import_files(
    reading: Db, writing: Callable[[], Db], paths: Sequence[str], given: Given, skip_bad: bool, progress: Progress
) -> Imported:
    """The database is opened for writing, and so created, only once the files have proved good."""
    with tempfile.TemporaryFile() as spool:
        gathered = gather(list(paths), Texts(spool), skip_bad)
        run, parsed = assemble(gathered, given, partial(results.case_names_outside, reading))
        is_dated = date_of(gathered, given) is not None
        run, is_new = store(writing(), run, parsed, gathered.texts, is_dated)
    if gathered.passed_over:
        others = gathered.passed_over
        progress.note(f"Passed over {plural(len(others), 'file')} with no results: {listing(others)}")
    for warning in run.warnings:
        progress.warn(warning)
    if not is_new and not is_dated:
        progress.warn(
            f"these files have no date and are the same as those of the latest run, {run.title}, so they were not"
            " stored. If the tests ran again, import them with --date or a new --label."
        )
    elif not is_new and given.label not in (None, run.label):
        progress.warn(f"these files are already {run.title}, so the label {given.label!r} was not given to any run.")
    return Imported(run, is_new)
