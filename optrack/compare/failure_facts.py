"""What the database knows of a failure."""

from collections.abc import Sequence
from dataclasses import dataclass

from optrack.compare.explain import Explanation, explain
from optrack.compare.history import case_history, findings_on, result_in
from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.findings import SavedFinding
from optrack.model.results import PASSING, Result
from optrack.model.runs import Run, run_changes
from optrack.model.stack import compiler_version, version_key
from optrack.store.database import Db


@dataclass(frozen=True)
class FailureFacts:
    run: Run
    result: Result
    good: Run | None = None
    explanation: Explanation | None = None
    #: The last run in which it passed on this device model under these toggles, and the run after it.
    last_good: Run | None = None
    first_bad: Run | None = None
    #: Attempts on this very stack and variant, over all runs.
    bad_attempts: int = 0
    attempts: int = 0
    findings: Sequence[SavedFinding] = ()

    @property
    def before(self) -> Result | None:
        """The case's result in the good run."""
        return self.explanation.before if self.explanation else None


def _before(run: Run, history: Sequence[tuple[Run, Result]]) -> list[tuple[Run, Result]]:
    """The nearest first. Compilers are tried in any order, above all in a bisection, so recompiles go by version."""
    by_version = run.traits.subject == "kernel" and compiler_version(run.stack) is not None

    def place(other: Run) -> tuple[tuple[int, ...], tuple[str, int]]:
        return version_key(compiler_version(other.stack) or "") if by_version else (), other.order

    fitting = (
        pair for pair in history if pair[0].setting == run.setting and (by_version or pair[0].purpose != "bisect")
    )
    return sorted(
        (pair for pair in fitting if place(pair[0]) < place(run)), key=lambda pair: place(pair[0]), reverse=True
    )


def gather(db: Db, run: Run, case: Case, good: Run | None) -> FailureFacts:
    result = result_in(db, run, case)
    if result is None:
        raise InputError(f"{case} has no result in {run.title}; `optrack history` lists the runs that have it.")
    # A kernel that builds can still be worse, and its ticket is then about its code.
    about_code = run.traits.subject == "kernel" and result.outcome == "pass"
    if result.outcome in (*PASSING, "skip") and not about_code:
        raise InputError(f"{case} did not fail in {run.title} ({result.outcome}), so there is nothing to report.")
    history = case_history(db, case, with_bisect_steps=True)

    def is_good(found: Result) -> bool:
        return found.clean_pass and not (about_code and found.kernels_id == result.kernels_id)

    same = [found for other, found in history if not run_changes(other, run)]
    last_good, first_bad = None, run
    for other, found in _before(run, history):
        if is_good(found):
            last_good = other
            break
        first_bad = other if found.bad or (about_code and found.clean_pass) else first_bad
    # A run that passes under a workaround says less about what broke it.
    good = good or last_good
    if good is None:
        # The nearest: the same device model, then the fewest differences, then the newest.
        passing = [other for other, found in reversed(history) if is_good(found)]
        model = run.stack["device_name"]
        good = min(passing, key=lambda o: (o.stack["device_name"] != model, len(run_changes(o, run))), default=None)
    explanation = explain(db, good, run, case) if good else None
    counts = sum(found.bad_attempts for found in same), sum(found.attempts for found in same)
    return FailureFacts(
        run, result, good, explanation, last_good, first_bad, *counts, findings_on(db, run, [result], good)
    )
