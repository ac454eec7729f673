from pathlib import Path
from typing import Any

import click

from optrack.analysis import baselines
from optrack.analysis.check import DEFAULT_CONFIRMATIONS, check
from optrack.analysis.compare import compare
from optrack.analysis.review import Review
from optrack.analysis.standing import Standing, standing_failures
from optrack.cli.common import db_option, json_option, reading, writing
from optrack.cli.flips import all_flips_option
from optrack.cli.out import emit_json, say, warn
from optrack.cli.progress import Reporter
from optrack.cli.requests import requests_from
from optrack.cli.review_text import print_review, print_standing
from optrack.cli.run_options import SuiteCommand, run_options
from optrack.cli.run_text import advice_on, exit_code_of, print_matrix
from optrack.config import settings
from optrack.formats.documents import review_document, run_document
from optrack.formats.reports.write import format_for, write_report
from optrack.model.errors import EXIT_NO_VERDICT, EXIT_OK, InputError
from optrack.model.runs import Run
from optrack.store import runs
from optrack.store.database import Db, open_for_reading


def _standing_documents(failures: list[Standing]) -> list[dict[str, Any]]:
    return [
        {
            **{
                "case": s.result.case,
                "outcome": s.result.outcome,
                "kind": s.result.kind,
                "flaky": bool(s.result.flaky),
            },
            "known": s.known and s.known.issue,
            "last_passed": s.last_passed and {"id": s.last_passed.id, "stack": dict(s.last_passed.stack)},
        }
        for s in failures
    ]


def _without_baseline(db: Db, run: Run, accept: bool, everything: bool, as_json: bool) -> tuple[int, dict[str, Any]]:
    failures, near = standing_failures(db, run, set()), list[str]()
    if not as_json:
        say(f"{run.title}: {run.describe_counts()} ({run.variant.describe()})", bold=True)
        print_standing(db, run, failures, everything)
    if accept and not run.why_no_verdict():
        run = baselines.accept(db, run)
        verdict = f"Accepted {run.title} as the first baseline for this device model, variant and set."
    else:
        near = baselines.near_matches(db, run)
        verdict = advice_on(db, run) or (
            "NO VERDICT: no baseline has this device model, variant and set."
            f" Make this run the first with `optrack baseline accept {run.id}`, or choose one with --baseline."
        )
    say("\n".join([verdict, *(f"  near match, {line}" for line in near)]), bold=True, err=as_json)
    document: dict[str, Any] = {"base": None, "new": run_document(run), "changed": {}, "not_compared": 0, "flips": []}
    document |= {"verdict": verdict, "near_matches": near, "standing": _standing_documents(failures)}
    return EXIT_OK if run.accepted else EXIT_NO_VERDICT, document


def _against_baseline(review: Review, accept: bool, everything: bool, as_json: bool) -> tuple[int, dict[str, Any]]:
    code, run = review.comparison.exit_code, review.comparison.new
    if not as_json:
        print_review(review, everything, with_standing=True)
    if accept and code == EXIT_OK:
        run = baselines.accept(review.db, run, force=True)
        say(f"Accepted {run.title} as the new baseline.", err=as_json)
    elif accept and run.complete:
        say(f"Not accepted. To accept it all the same: optrack baseline accept {run.id} --force", err=as_json)
    if not as_json:
        return code, {}
    return code, {**review_document(review), "new": run_document(run), "standing": _standing_documents(review.standing)}


@click.command(cls=SuiteCommand)
@click.option("--baseline", metavar="RUN", help="Default: the last accepted run of this device model, variant and set.")
@click.option("--accept", is_flag=True, help="Make this run the baseline, if there is none or the check passes.")
@click.option("--confirm", type=click.IntRange(1, 1000), metavar="N", help="Fresh attempts for each flip [5].")
@click.option("--report", "reports", metavar="FILE", multiple=True, help="Also write .md, .html, .xml or .csv.")
@run_options
@all_flips_option
@db_option
@json_option
def check_command(
    baseline: str | None,
    accept: bool,
    confirm: int | None,
    reports: tuple[str, ...],
    all_flips: bool,
    db: str | None,
    as_json: bool,
    **options: Any,
) -> int:
    """Run CASES on today's stack, compare with the baseline, and confirm every flip."""
    path, configured = settings.database_path(db), settings.load()
    requests, formats = requests_from(options, configured), {Path(name): format_for(Path(name)) for name in reports}
    for file in formats:
        if file.is_dir() or not file.parent.is_dir():
            raise InputError(f"Cannot write the report {file}: it is a folder, or its folder does not exist.")
    with open_for_reading(path) as stored:
        given = runs.resolve(stored, baseline) if baseline else None
    made, reviews, verdicts = list[Run](), list[Review](), []
    for request in requests:
        base, run = check(path, request, given, confirm or configured.confirm or DEFAULT_CONFIRMATIONS, Reporter())
        database = writing(db) if accept else reading(db)
        if base is None:
            verdicts.append(_without_baseline(database, run, accept, all_flips, as_json))
        else:
            reviews.append(Review(database, compare(database, base, run)))
            verdicts.append(_against_baseline(reviews[-1], accept, all_flips, as_json))
        made.append(run)
        if run.stopped == "interrupted":
            break
    unjudged = [
        run.why_no_verdict() or f"{run.title} ({run.variant.describe()}) has no baseline"
        for run, (code, _) in zip(made, verdicts, strict=True)
        if code != EXIT_OK and all(review.comparison.new.id != run.id for review in reviews)
    ]
    for file, name in formats.items():
        if reviews or unjudged:
            write_report(reviews, name, file, unjudged)
        else:
            warn(f"A first baseline has nothing to be compared with, so there is no {file}.")
    if as_json:
        # The top level is the check that decided the exit code.
        code = exit_code_of([code for code, _ in verdicts])
        deciding = next(document for own, document in verdicts if own == code)
        emit_json({**deciding, **({"checks": [document for _, document in verdicts]} if len(made) > 1 else {})})
    elif len(made) > 1:
        print_matrix(database, made)
    return exit_code_of([code for code, _ in verdicts])
