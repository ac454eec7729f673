"""A check's verdict, on the terminal and as JSON."""

from functools import partial

from optrack import Check, Database
from optrack.cli.out import say
from optrack.cli.review_text import print_review, print_standing
from optrack.present.documents import Document, empty_comparison, review_document, standing_documents
from optrack.present.launches import recording_note


def print_check(db: Database, check: Check, everything: bool, as_json: bool) -> None:
    """With `as_json`, only what belongs on standard error."""
    run = check.run
    if not as_json and check.review:
        print_review(check.review, everything, partial(print_standing, db, run, check.standing, everything))
    elif not as_json:
        say(f"{run.title}: {run.describe_counts()} ({run.describe_setting()})", bold=True)
        print_standing(db, run, check.standing, everything)
        if note := recording_note(db.store, run):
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
