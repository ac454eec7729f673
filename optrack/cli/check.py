"""`check`, and its verdict on the terminal and as JSON."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from optrack import Check, Database
from optrack.cli.diagnose import diagnosis_document, print_diagnoses, tickets_option
from optrack.cli.flips import all_flips_option
from optrack.cli.out import db_option, emit_json, heading, json_option, say, table, verdict_colour
from optrack.cli.review_text import print_review, print_standing
from optrack.cli.run_options import SuiteCommand, number_type, options_from, run_options
from optrack.cli.run_text import Reporter, print_matrices
from optrack.present.documents import Document, empty_comparison, review_document, standing_documents


def print_check(db: Database, check: Check, everything: bool, as_json: bool) -> None:
    """With `as_json`, only what belongs on standard error."""
    run = check.run
    if not as_json and check.review:
        print_review(check.review, everything, partial(print_standing, db, run, check.standing, everything))
    elif not as_json:
        say(f"{run.title}: {run.describe_counts()} ({run.describe_setting()})", bold=True)
        print_standing(db, run, check.standing, everything)
        for note in db.views.run(run).notes:
            say(note)
    if not check.review:
        say(
            "\n".join([check.verdict, *(f"  near match, {line}" for line in check.near_matches)]),
            bold=True,
            err=as_json,
        )
    if check.sequel:
        say(check.sequel, err=as_json)


def check_document(check: Check) -> Document:
    standing = {"standing": standing_documents(check.standing)}
    if check.review:
        return review_document(check.review) | standing
    return empty_comparison(check.run) | {"verdict": check.verdict, "near_matches": check.near_matches} | standing


@click.command(cls=SuiteCommand)
@click.option("--baseline", metavar="RUN", help="Default: the last accepted run of this device model, variant and set.")
@click.option("--accept", is_flag=True, help="Make this run the baseline, if there is none or the check passes.")
@click.option("--force", is_flag=True, help="With --accept: accept it although the check fails or nothing passes.")
@click.option("--trial", is_flag=True, help="For a pull request, say: change no baseline, ticket or history.")
@click.option("--quick", is_flag=True, help="Replay the baseline's launches, and run only the cases whose bits moved.")
@click.option("--diagnose", is_flag=True, help="Take the first case of each new cluster to its pass and a ticket.")
@click.option("--diagnose-budget", metavar="30m", help="The time for all diagnoses together [30m].")
@tickets_option
@click.option("--confirm", type=number_type("confirm"), metavar="N", help="Fresh attempts for each flip [5].")
@click.option("--report", "reports", metavar="FILE", multiple=True, help="Also write .md, .html, .xml or .csv.")
@run_options
@all_flips_option
@db_option
@json_option
def check_command(
    baseline: str | None,
    accept: bool,
    force: bool,
    trial: bool,
    quick: bool,
    diagnose: bool,
    diagnose_budget: str | None,
    tickets: Path | None,
    confirm: int | None,
    reports: tuple[str, ...],
    all_flips: bool,
    db: Database,
    as_json: bool,
    **flags: Any,
) -> int:
    """Run CASES on today's stack, compare with the baseline, and confirm every flip."""
    summary = db.check(
        options_from(flags),
        baseline=baseline,
        accept=accept,
        force=force,
        trial=trial,
        quick=quick,
        diagnose=diagnose,
        diagnose_budget=diagnose_budget,
        tickets=tickets,
        confirm=confirm,
        reports=reports,
        progress=Reporter(),
        on_check=lambda check: print_check(db, check, all_flips, as_json),
    )
    checks, code = summary.checks, summary.exit_code
    if as_json:
        documents = list(map(check_document, checks))
        # The top level is the check that decided the exit code.
        deciding = next((n for n, check in enumerate(checks) if check.exit_code == code), 0)
        more = {"checks": documents} if checks[1:] or summary.missing else {}
        more |= {"diagnoses": list(map(diagnosis_document, summary.diagnoses))} if diagnose else {}
        emit_json({**documents[deciding], **more})
        return code
    print_matrices(db, [check.run for check in checks])
    print_diagnoses(summary.diagnoses)
    if checks[1:] or summary.missing:
        heading("In all")
        table([""] * 3, [(check.run.title, check.run.describe_setting(), check.verdict) for check in checks], indent=2)
        for reason in summary.missing:
            say(reason, indent=2)
        heading(summary.verdict, verdict_colour(code))
    return code
