"""What the database knows of a failure."""

from dataclasses import dataclass

from optrack.compare.explain import Explanation, explain
from optrack.compare.history import case_history, result_in
from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.results import PASSING, Result
from optrack.model.runs import Run, run_changes
from optrack.store.database import Db


@dataclass(frozen=True)
class Evidence:
    run: Run
    result: Result
    good: Run | None
    explanation: Explanation | None
    #: The last run in which it passed on this device model under these toggles, and the run after it.
    last_good: Run | None
    first_bad: Run
    #: Attempts on this very stack and variant, over all runs.
    bad_attempts: int
    attempts: int


def _passes(result: Result) -> bool:
    return result.outcome in PASSING and not result.flaky


def gather(db: Db, run: Run, case: Case, good: Run | None) -> Evidence:
    result = result_in(db, run, case)
    if result is None:
        raise InputError(f"{case} has no result in {run.title}; `optrack history` lists the runs that have it.")
    if result.outcome in (*PASSING, "skip"):
        raise InputError(f"{case} did not fail in {run.title} ({result.outcome}), so there is nothing to report.")
    history = case_history(db, case, with_bisect_steps=True)
    same = [found for other, found in history if not run_changes(other, run)]
    if good is None:
        # The nearest: the same device model, then the fewest differences, then the newest.
        passing = [other for other, found in reversed(history) if _passes(found)]
        model = run.stack["device_name"]
        good = min(passing, key=lambda o: (o.stack["device_name"] != model, len(run_changes(o, run))), default=None)
    last_good, first_bad = None, run
    for other, found in reversed(history):
        if other.order < run.order and other.purpose != "bisect" and other.setting == run.setting:
            if _passes(found):
                last_good = other
                break
            first_bad = other if found.bad else first_bad
    explanation = explain(db, good, run, case) if good else None
    counts = sum(found.bad_attempts for found in same), sum(found.attempts for found in same)
    return Evidence(run, result, good, explanation, last_good, first_bad, *counts)
