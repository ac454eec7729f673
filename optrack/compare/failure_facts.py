"""What the database knows of a failure, or of a case that passes and has got worse."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from optrack.compare.comparison import compare, default_base
from optrack.compare.explain import Explanation, explain
from optrack.compare.history import case_history, findings_on, result_in
from optrack.compare.readings import check_name, number_of
from optrack.compare.worsened import worsened
from optrack.config import settings
from optrack.model.cases import Case
from optrack.model.errors import InputError, NoVerdict
from optrack.model.findings import SavedFinding
from optrack.model.measures import BITS
from optrack.model.results import PASSING, Result
from optrack.model.runs import Run, run_changes
from optrack.model.shifts import Shift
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
    #: For a case that passes, the number that has got worse since the good run, or its bits.
    shift: Shift | None = None

    @property
    def measure(self) -> str | None:
        return self.shift.measure if self.shift else None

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


def shift_of(db: Db, run: Run, case: Case, base: Run | None, measure: str | None = None) -> Shift | None:
    """The weightiest way in which the case is worse than in the base, by default the run's own."""
    with suppress(NoVerdict):
        base = base or default_base(db, run)
        comparison = compare(db, base, run, limits=settings.load().kernels)
        for shift in worsened(db, comparison, case.__eq__).get(case, ()):
            if measure in (None, shift.measure):
                return shift if shift.since and result_in(db, shift.since, case) else shift._replace(since=base)
    return None


def _is_as_before(db: Db, result: Result, shift: Shift) -> bool | None:
    if (value := number_of(db, result, shift.measure)) is None:
        return None
    if shift.measure == BITS:
        return value != shift.after
    return (value - shift.before) / (shift.after - shift.before) < 1 / 2


def gather(db: Db, run: Run, case: Case, good: Run | None, measure: str | None = None) -> FailureFacts:
    """`measure` chooses among the ways in which a passing case has got worse."""
    check_name(measure)
    result = result_in(db, run, case)
    if result is None:
        raise InputError(f"{case} has no result in {run.title}; `optrack history` lists the runs that have it.")
    history = case_history(db, case, with_bisect_steps=True)
    # A kernel that builds is worth a ticket if only its code is another.
    about_code = run.traits.subject == "kernel" and result.outcome == "pass"
    other_code = (other for other, found in _before(run, history) if found.kernels_id != result.kernels_id)
    base = good or (next(other_code, None) if about_code else None)
    shift = shift_of(db, run, case, base, measure) if result.outcome in PASSING else None
    if measure and not shift:
        raise InputError(f"{case} has not got worse in {run.title} by the measure {measure}, or does not pass.")
    if result.outcome in (*PASSING, "skip") and not (about_code or shift):
        raise InputError(
            f"{case} did not fail in {run.title} ({result.outcome}), and is no slower, no bigger and has the same bits"
            " as far as the runs show, so there is nothing to report."
        )

    def is_good(found: Result) -> bool:
        if shift:
            return found.clean_pass and bool(_is_as_before(db, found, shift))
        return found.clean_pass and not (about_code and found.kernels_id == result.kernels_id)

    def is_bad(found: Result) -> bool:
        return _is_as_before(db, found, shift) is False if shift else found.bad or (about_code and found.clean_pass)

    same = [found for other, found in history if not run_changes(other, run)]
    last_good, first_bad = None, run
    for other, found in _before(run, history):
        if is_good(found):
            last_good = other
            break
        first_bad = other if is_bad(found) else first_bad
    # A run that passes under a workaround says less about what broke it.
    good = shift.since if shift else good or last_good
    if good is None:
        # The nearest: the same device model, then the fewest differences, then the newest.
        passing = [other for other, found in reversed(history) if is_good(found)]
        model = run.stack["device_name"]
        good = min(passing, key=lambda o: (o.stack["device_name"] != model, len(run_changes(o, run))), default=None)
    explanation = explain(db, good, run, case) if good else None
    counts = sum(found.bad_attempts for found in same), sum(found.attempts for found in same)
    known = [
        each for each in findings_on(db, run, [result], good) if not shift or each.finding.measure == shift.measure
    ]
    return FailureFacts(run, result, good, explanation, last_good, first_bad, *counts, known, shift)
