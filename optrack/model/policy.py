"""The check's policy: whether a case is worse than what the user has knowingly accepted.

`decide` is the whole of it, and is pure. `check`, `flips`, the reports and the TUI all get their flips from it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.flips import Flip, Worsening, change_between
from optrack.model.kernel_limits import Excess, describe_excess
from optrack.model.known import KnownIssue
from optrack.model.results import PASSING, Mismatch, Result
from optrack.model.runs import Run
from optrack.model.text import plural

#: A failure is much worse when it has this many times the wrong elements, or this many times the error.
MUCH_WORSE = 10
#: A flaky case counts as always failing after a run of failures that luck would give this rarely,
LUCK = 0.02
#: but after no fewer and no more failures than these.
FEWEST_FAILURES, MOST_ATTEMPTS = 10, 30


class Failure(NamedTuple):
    """One bad attempt."""

    symptom: str
    mismatch: Mismatch | None = None
    #: "NaNs" or "infinities", where the wrong elements include them.
    nonfinite: str | None = None
    #: It ran in a process of its own.
    alone: bool = False


class Observation(NamedTuple):
    """A case's result in one run, with each attempt that went wrong."""

    result: Result
    failures: tuple[Failure, ...] = ()


class Claim(NamedTuple):
    """A known issue that names the case, and what has become of the case since the issue was opened."""

    issue: KnownIssue
    #: The failure that the issue was written for; None when that is the one being judged.
    written_for: Observation | None = None
    #: The run that showed the issue to be fixed.
    fixed_in: Run | None = None


def decide(
    accepted: Sequence[Observation],
    now: Observation | None,
    claims: Sequence[Claim] = (),
    excesses: Sequence[tuple[Case, Excess]] = (),
) -> Flip | None:
    """`accepted` holds the case's accepted results, oldest first, and ends with the baseline's.

    It is empty for a case that has none, and `now` is None for one that was selected and is no longer there.
    `excesses` holds each of the case's kernels that is past one of the user's limits.
    """
    flip = _by_outcome(accepted, now, claims)
    if not excesses or now is None or (flip and flip.blocking):
        return flip
    # A known issue was written for a failure, so it does not speak for what has become of a kernel.
    (kernel, excess), others = excesses[0], len(excesses) - 1
    detail = ("" if kernel == now.result.case else f"{kernel}: ") + describe_excess(excess)
    worse = Worsening("past a limit", detail + (f" (and {plural(others, 'more limit')})" if others else ""))
    return Flip(now.result.case, "changed", accepted[-1].result if accepted else None, now.result, True, worse=worse)


def _by_outcome(accepted: Sequence[Observation], now: Observation | None, claims: Sequence[Claim]) -> Flip | None:
    before, after = accepted[-1].result if accepted else None, now.result if now else None
    either, change = after or before, change_between(before, after)
    if either is None:
        return None
    terms = _terms(accepted)
    wanted = _attempts_wanted(terms, now)
    worse = _worsening(terms, now) if now and not (change and change[1]) else None
    if worse:
        change = "regressed" if worse.name == "always fails" else "changed", True
    if change is None:
        return None
    flip = Flip(either.case, change[0], before, after, change[1], worse=worse, attempts_wanted=wanted)

    new_symptom = (
        flip.change == "changed" and before is not None and after is not None and before.symptom != after.symptom
    )
    # A ticket was written for the old message, so it does not speak for another one of the same kind.
    if not flip.alarming and (flip.change == "appeared" or (flip.change == "changed" and not new_symptom)):
        return flip
    subject = before if flip.change == "vanished" and before else flip.subject
    symptoms = {subject.symptom, *(failure.symptom for failure in (now.failures if now and subject is after else ()))}
    lapsed = None
    for issue, written_for, fixed_in in claims:
        if not (symptoms <= set(issue.symptoms) if issue.symptoms else not (new_symptom and flip.alarming)):
            continue
        ticket_terms = [written_for] if written_for else []
        if flip.alarming and now and subject is after:
            if fixed_in:
                detail = f"known issue {issue.issue} had been fixed in {fixed_in.title}"
                lapsed = lapsed or flip._replace(worse=Worsening("came back", detail), lapsed=issue)
                continue
            if outgrown := _worsening(ticket_terms, now, any_symptom=True):
                lapsed = lapsed or flip._replace(worse=outgrown, lapsed=issue)
                continue
        return flip._replace(known=issue, attempts_wanted=max(wanted, _attempts_wanted(ticket_terms, now)))
    return lapsed or flip


def _terms(accepted: Sequence[Observation]) -> list[Observation]:
    """The accepted results that still bind: those since the case last passed, or since a flip of it was accepted.

    Held only to the newest, a failure could grow ninefold each week, and every week's check would accept it.
    """
    terms: list[Observation] = []
    for observation in accepted:
        if terms:
            change = change_between(terms[-1].result, observation.result)
            if observation.result.clean_pass or (change and change[1]) or _worsening(terms, observation):
                terms = []
        terms.append(observation)
    return terms


def _worsening(terms: Sequence[Observation], now: Observation, any_symptom: bool = False) -> Worsening | None:
    """How a case that already went wrong has got worse, beyond what the flip table sees."""
    result = now.result
    failed = [term for term in terms if term.result.bad or term.result.flaky]
    if not failed or result.outcome in (*PASSING, "skip"):
        return None
    last = failed[-1].result
    if last.flaky and last.outcome in PASSING and not result.flaky:
        return Worsening("always fails", "it used to pass on a retry, and now no retry passes")
    if result.attempts >= _attempts_wanted(terms, now) > 0:
        passes, attempts = _pass_rate(terms)
        detail = f"it passed {passes} of {attempts} attempts then, and fails {result.attempts} in a row now"
        return Worsening("always fails", detail)
    if last.order_dependent and any(failure.alone for failure in now.failures):
        return Worsening("fails alone", "it used to fail only after other cases")
    if last.sample is not None and result.sample is not None and result.sample != last.sample:
        # A whole test stops at its first failing sample, so those before it had passed.
        return (
            Worsening("fails earlier", f"it used to reach sample {last.sample}")
            if result.sample < last.sample
            else None
        )
    symptoms = {failure.symptom for term in failed for failure in term.failures}
    for failure in now.failures:
        if symptoms and failure.symptom not in symptoms and not any_symptom:
            return Worsening("fails in a new way", f"one of its attempts ended in {failure.symptom}")
        # Each accepted run is a bound of its own, at the worst that it showed.
        for term in failed:
            growths = [_growth(earlier, failure) for earlier in term.failures if earlier.symptom == failure.symptom]
            if growths and all(growths):
                return Worsening("much worse", growths[0] or "")
    return None


def _growth(then: Failure, now: Failure) -> str | None:
    if now.nonfinite and now.nonfinite != then.nonfinite and then.nonfinite != "NaNs":
        return f"its output has {now.nonfinite} that it did not have"
    if then.mismatch is None or now.mismatch is None:
        return None
    old, new = then.mismatch, now.mismatch
    # Dividing leaves infinity over infinity undecided; the slack is for figures that were printed rounded.
    larger = bool(old.max_abs and new.max_abs and new.max_abs / old.max_abs > MUCH_WORSE - 1e-6)
    return f"it was {old.describe()}" if larger or new.wrong >= MUCH_WORSE * max(old.wrong, 1) else None


def _pass_rate(terms: Sequence[Observation]) -> tuple[int, int]:
    flaky = [term.result for term in terms if term.result.flaky]
    attempts = sum(result.attempts for result in flaky)
    return attempts - sum(result.bad_attempts for result in flaky), attempts


def _attempts_wanted(terms: Sequence[Observation], now: Observation | None) -> int:
    """For a flaky case whose attempts in this run all agree: how many in a row luck does not explain."""
    if now is None or not terms or not terms[-1].result.flaky:
        return 0
    result = now.result
    if result.flaky or result.order_dependent or result.outcome == "skip":
        return 0
    passes, attempts = _pass_rate(terms)
    # Passes matter too: accepted as steady by luck, the case would turn flaky again next week.
    agreeing, fewest = (passes, 0) if result.outcome in PASSING else (attempts - passes, FEWEST_FAILURES)
    if not 0 < agreeing < attempts:
        return fewest
    return max(fewest, min(math.ceil(math.log(LUCK) / math.log(agreeing / attempts)), MOST_ATTEMPTS))
