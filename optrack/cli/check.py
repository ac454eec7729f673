from pathlib import Path
from typing import Any

import click

from optrack.cli.check_text import show_check
from optrack.cli.common import db_option, json_option, reading, writing
from optrack.cli.flips import all_flips_option
from optrack.cli.out import emit_json, warn
from optrack.cli.progress import Reporter
from optrack.cli.run_options import SuiteCommand, run_options
from optrack.cli.run_text import exit_code_of, print_matrix
from optrack.config import settings
from optrack.model.errors import EXIT_NO_VERDICT, EXIT_OK, InputError
from optrack.present.reports.write import format_for, write_report
from optrack.store import runs
from optrack.store.database import open_for_reading
from optrack.workflows.check import Check, conclude, run_checks
from optrack.workflows.confirmation import DEFAULT_CONFIRMATIONS
from optrack.workflows.requests import requests_from


@click.command(cls=SuiteCommand)
@click.option("--baseline", metavar="RUN", help="Default: the last accepted run of this device model, variant and set.")
@click.option("--accept", is_flag=True, help="Make this run the baseline, if there is none or the check passes.")
@click.option("--force", is_flag=True, help="With --accept: accept it although the check fails or nothing passes.")
@click.option("--confirm", type=click.IntRange(1, 1000), metavar="N", help="Fresh attempts for each flip [5].")
@click.option("--report", "reports", metavar="FILE", multiple=True, help="Also write .md, .html, .xml or .csv.")
@run_options
@all_flips_option
@db_option
@json_option
def check_command(
    baseline: str | None,
    accept: bool,
    force: bool,
    confirm: int | None,
    reports: tuple[str, ...],
    all_flips: bool,
    db: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Run CASES on today's stack, compare with the baseline, and confirm every flip."""
    if force and not accept:
        raise InputError("--force goes with --accept.")
    path, configured = settings.database_path(db), settings.load()
    requests, formats = requests_from(options, configured), {Path(name): format_for(Path(name)) for name in reports}
    for file in formats:
        if file.is_dir() or not file.parent.is_dir():
            raise InputError(f"Cannot write the report {file}: it is a folder, or its folder does not exist.")
    with open_for_reading(path) as stored:
        given = runs.resolve(stored, baseline) if baseline else None
    confirmations = confirm or configured.confirm or DEFAULT_CONFIRMATIONS
    checks, documents, without_review, codes = list[Check](), [], [], []
    for end in run_checks(path, requests, given, confirmations, accept, force, Reporter()):
        if isinstance(end, str):
            without_review.append(end)
            codes.append(EXIT_NO_VERDICT)
            continue
        database = writing(db) if accept else reading(db)
        checks.append(check := conclude(database, end))
        documents.append(show_check(database, check, all_flips, as_json))
        codes.append(check.exit_code)
        if check.exit_code != EXIT_OK and not check.review:
            without_review.append(end.why_no_verdict() or f"{end.title} ({end.variant.describe()}) has no baseline")
    reviews = [check.review for check in checks if check.review]
    for file, name in formats.items():
        if reviews or without_review:
            write_report(reviews, name, file, without_review)
        else:
            warn(f"A first baseline has nothing to be compared with, so there is no {file}.")
    code = exit_code_of(codes)
    if as_json:
        # The top level is the check that decided the exit code.
        deciding = next((n for n, check in enumerate(checks) if check.exit_code == code), 0)
        emit_json({**documents[deciding], **({"checks": documents} if len(requests) > 1 else {})})
    elif len(checks) > 1:
        print_matrix(database, [check.run for check in checks])
    return code
