"""A check's verdict, on the terminal and as JSON."""

from typing import Any

from optrack.cli.out import say
from optrack.cli.review_text import print_review, print_standing
from optrack.cli.run_text import advice_on
from optrack.compare import baselines
from optrack.compare.standing import Standing, standing_failures
from optrack.present.documents import review_document, run_document
from optrack.store.database import Db
from optrack.workflows.check import Check


def _standing_documents(failures: list[Standing]) -> list[dict[str, Any]]:
    return [
        {
            "case": failure.result.case,
            "outcome": failure.result.outcome,
            "kind": failure.result.kind,
            "flaky": bool(failure.result.flaky),
            "known": failure.known and failure.known.issue,
            "last_passed": (then := failure.last_passed) and {"id": then.id, "stack": dict(then.stack)},
        }
        for failure in failures
    ]


def _without_baseline(db: Db, check: Check, everything: bool, as_json: bool) -> dict[str, Any]:
    run = check.run
    failures, near = standing_failures(db, run, set()), [] if run.accepted else baselines.near_matches(db, run)
    if not as_json:
        say(f"{run.title}: {run.describe_counts()} ({run.variant.describe()})", bold=True)
        print_standing(db, run, failures, everything)
    verdict = (check.acceptance and "NO VERDICT. " * (not run.accepted) + check.acceptance) or advice_on(db, run)
    verdict = verdict or (
        "NO VERDICT: no baseline has this device model, variant and set."
        f" Make this run the first with `optrack baseline accept {run.id}`, or choose one with --baseline."
    )
    say("\n".join([verdict, *(f"  near match, {line}" for line in near)]), bold=True, err=as_json)
    document: dict[str, Any] = {"base": None, "new": run_document(run), "changed": {}, "not_compared": 0, "flips": []}
    return document | {"verdict": verdict, "near_matches": near, "standing": _standing_documents(failures)}


def show_check(db: Db, check: Check, everything: bool, as_json: bool) -> dict[str, Any]:
    """Prints what is for people, and with `as_json` returns the document."""
    review = check.review
    if review is None:
        return _without_baseline(db, check, everything, as_json)
    if not as_json:
        print_review(review, everything, with_standing=True)
    if closing := check.acceptance or (
        not check.run.complete and f"Finish it with `optrack run --resume {check.run.id}`."
    ):
        say(closing, err=as_json)
    return {**review_document(review), "standing": _standing_documents(review.standing)} if as_json else {}
