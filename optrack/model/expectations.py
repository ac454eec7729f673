"""What is expected of a case: how the acts of the log shape that, and when a result breaks it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from optrack.model.acts import Act
from optrack.model.cases import EXIT_CASE, Case
from optrack.model.flips import Change, Worsening, change_between
from optrack.model.observations import PASSED, Failure, LoggedRun, Observation, Sighting
from optrack.model.results import PASSING, Result

#: A failure is much worse when it has this many times the wrong elements, or this many times the error.
MUCH_WORSE = 10
#: A flaky case counts as steady after a run of like attempts that luck would give this rarely,
LUCK = 0.02
#: but after no fewer failures and no more attempts than these.
FEWEST_FAILURES, MOST_ATTEMPTS = 10, 30
_FLAGS, _CASES = ("forced", "first", "carried_over"), ("loosened", "raised", "waived", "retired", "gaps")


class Breach(NamedTuple):
    change: Change
    worse: Worsening | None = None


class Expectation(NamedTuple):
    """That a case passes, or goes wrong no worse than it has. A waiver and a ticket's state follow the same rules."""

    #: Each is a bound of its own, or a failure could grow ninefold every week. With none, the case has to pass.
    failures: tuple[Observation, ...] = ()
    #: The last result that showed it.
    shown: Sighting | None = None
    #: How many attempts in a row have passed since the last failure.
    passes: int = 0
    #: And how many have failed since a flaky case last passed.
    fails: int = 0
    #: The other inputs on which it has passed, and has to go on passing.
    passing_inputs: frozenset[int | None] = frozenset()

    @property
    def never_passed(self) -> bool:
        """It has been accepted only under a waiver, so it has to be there, and to pass."""
        return not self.failures and self.shown is not None and not self.shown.seen.result.clean_pass

    def after_failure(self, sighting: Sighting) -> "Expectation":
        """For one that keeps it."""
        seen, failures = sighting.seen, self.failures
        # Without a pass among its few attempts, a flaky case is flaky still.
        by_luck = failures and failures[-1].result.flaky and not seen.result.flaky
        # Nor does one attempt show that a case no longer depends on the order.
        unconfirmed = failures and failures[-1].result.order_dependent and seen.result.attempts == 1
        if not (by_luck or unconfirmed) and not (failures and failures[-1] is seen and not seen.result.flaky):
            failures = (*(each for each in failures if each is not seen or seen.result.flaky), seen)
        fails = self.fails + seen.result.attempts if by_luck else 0
        return Expectation(failures, sighting, 0, fails, self.passing_inputs)

    def after_pass(self, sighting: Sighting) -> "Expectation":
        """It has no failures left once the pass is steady, on the same inputs, and in the same company."""
        if not self.failures:
            return Expectation((), sighting)
        last, seen = self.failures[-1].result, sighting.seen
        if all(map(seen.has_other_inputs, self.failures)):
            return self._replace(passing_inputs=self.passing_inputs | {seen.inputs})
        needs_company = last.order_dependent or last.case == EXIT_CASE
        if needs_company and self.shown and not sighting.logged.saw_as_much_as(self.shown.logged):
            return self
        passes = self.passes + seen.result.attempts
        steady = passes >= self._steady_after(True)
        return Expectation((), sighting) if steady else self._replace(passes=passes, fails=0)

    def bounds_for(self, now: Observation | None) -> Sequence[Observation]:
        """What it showed on other inputs binds only until it has been seen on today's."""
        if now is None:
            return self.failures
        first = next((n for n, each in enumerate(self.failures) if not each.has_other_inputs(now)), None)
        if now.inputs in self.passing_inputs or (first is None and self.passing_inputs):
            return ()
        return [
            each for n, each in enumerate(self.failures) if first is None or n < first or not each.has_other_inputs(now)
        ]

    def result_for(self, now: Observation | None) -> Result:
        if self.shown and self.never_passed:
            return self.shown.seen.result
        return bounds[-1].result if (bounds := self.bounds_for(now)) else PASSED.result

    def attempts_wanted(self, now: Observation | None) -> int:
        """For a flaky case whose attempts today all agree: how many it takes to show that it is no longer flaky."""
        if now is None or now.result.flaky or now.result.order_dependent or now.is_absent:
            return 0
        if now.result.outcome in PASSING:
            return max(self._steady_after(True) - self.passes, 0)
        return max(self._steady_after(False) - self.fails, 1) if self._steady_after(False) else 0

    def _pass_rate(self) -> tuple[int, int]:
        flaky = [each.result for each in self.failures if each.result.flaky]
        attempts = sum(result.attempts for result in flaky)
        return attempts - sum(result.bad_attempts for result in flaky), attempts

    def _steady_after(self, passing: bool) -> int:
        if not self.failures or not self.failures[-1].result.flaky:
            return 0
        passes, attempts = self._pass_rate()
        # Where a suite retries by itself, the tries are not counted, so they are taken to be even.
        chance = (passes if passing else attempts - passes) / attempts if 0 < passes < attempts else 0.5
        return max(0 if passing else FEWEST_FAILURES, min(math.ceil(math.log(LUCK) / math.log(chance)), MOST_ATTEMPTS))

    def worsening(self, now: Observation, to_the_word: bool = False) -> Worsening | None:
        """How a case that already went wrong has got worse, beyond what the flip table sees."""
        result = now.result
        bounds = [each for each in self.bounds_for(now) if each.result.bad or each.result.flaky]
        if not bounds or result.outcome in (*PASSING, "skip"):
            return None
        last = bounds[-1].result
        if last.flaky and last.outcome in PASSING and not result.flaky:
            return Worsening("always fails", "it used to pass on a retry, and now no retry passes")
        if result.attempts >= self.attempts_wanted(now) > 0:
            passes, attempts = self._pass_rate()
            detail = (
                f"it passed {passes} of {attempts} attempts then, and fails {result.attempts + self.fails} in a row now"
            )
            return Worsening("always fails", detail)
        if rarer := next((each.result for each in bounds if _fails_more_often(each.result, result)), None):
            return Worsening("much worse", f"it used to fail {rarer.bad_attempts} of {rarer.attempts} attempts")
        if any(each.result.order_dependent for each in bounds) and any(failure.alone for failure in now.failures):
            return Worsening("fails alone", "it used to fail only after other cases")
        if last.sample is not None and result.sample is not None and result.sample != last.sample:
            # A whole test stops at its first failing sample, so those before it had passed.
            earlier = result.sample < last.sample
            return Worsening("fails earlier", f"it used to reach sample {last.sample}") if earlier else None
        return next(filter(None, (_beyond(bounds, failure, to_the_word) for failure in now.failures)), None)


def _fails_more_often(then: Result, now: Result) -> bool:
    if not (then.flaky and then.bad_attempts and now.flaky):
        return False
    # A check repeats a case because it failed, so one failure says nothing of the rate.
    rate, fails, tries = (then.bad_attempts + 1) / (then.attempts + 2), now.bad_attempts - 1, now.attempts - 1
    spread = math.sqrt(tries * rate * (1 - rate))
    return fails > MUCH_WORSE / 2 * then.bad_attempts / then.attempts * tries and fails > tries * rate + 4 * spread


def _beyond(bounds: Sequence[Observation], now: Failure, to_the_word: bool) -> Worsening | None:
    before = [failure for bound in bounds for failure in bound.failures]
    alike = [failure for failure in before if failure.symptom == now.symptom]
    # A suite that retries does not say how the first try failed, but its process lived.
    died = now.symptom in ("crash", "timeout") and bounds[-1].result.outcome in PASSING
    if (before or died) and not alike:
        return Worsening("fails in a new way", f"one of its attempts ended in {now.symptom}")
    told = [failure for failure in alike if failure.cause]
    if told and not any(map(now.has_same_words if to_the_word else now.is_same_error, told)):
        return Worsening("fails in a new way", f"it was {told[-1].cause}")
    for bound in bounds:
        growths = [_growth(failure, now) for failure in bound.failures if failure.symptom == now.symptom]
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


def breach(expected: Expectation | None, now: Observation | None) -> Breach | None:
    """A case with no expectation has to pass. `now` is None for one that was selected and is not there."""
    never_passed = expected and expected.never_passed and now and not now.is_absent
    change = change_between(None if never_passed else expected and expected.result_for(now), now and now.result)
    if change and change[1]:
        return Breach(change[0])
    if expected and now and expected.failures and (worse := expected.worsening(now)):
        return Breach("regressed" if worse.name == "always fails" else "changed", worse)
    return None


@dataclass(frozen=True, eq=False)
class Acceptance:
    """The act of accepting a run, with all that it changed beyond tightening."""

    logged: LoggedRun
    forced: bool = False
    #: None of its cases had an expectation, so their failures were accepted as they were.
    first: bool = False
    #: The cases whose failures it accepted, and those whose kernels it let past a limit.
    loosened: frozenset[str] = frozenset()
    raised: frozenset[str] = frozenset()
    #: The failures that a known issue covered. They are never written into an expectation.
    waived: frozenset[str] = frozenset()
    #: The vanished cases that it gave up, and the gaps that it let stand.
    retired: frozenset[str] = frozenset()
    gaps: frozenset[str] = frozenset()
    #: It is from an older format, which did not say whether it let a kernel past a limit.
    carried_over: bool = False
    id: int = 0
    #: When it was made and, if so, revoked, in microseconds.
    at: int = 0
    revoked: int = 0

    def details(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in _FLAGS} | {name: sorted(getattr(self, name)) for name in _CASES}

    @classmethod
    def of(cls, act: Act, logged: LoggedRun) -> "Acceptance":
        fields: dict[str, Any] = {name: frozenset(act.details[name]) for name in _CASES}
        return cls(logged, id=act.id, at=act.at, **fields, **{name: act.details[name] for name in _FLAGS})


def expectation_of(
    case: Case, acts: Iterable[tuple[Acceptance, Sighting | None]], expected: Expectation | None = None
) -> Expectation | None:
    """Each acceptance comes with what its run showed of the case, oldest first."""
    for act, sighting in acts:
        if sighting is None:
            expected = None if case in act.retired else expected
        elif sighting.seen is PASSED or sighting.seen.result.clean_pass:
            # One shard's clean exit says nothing of the next shard's, which may be a first baseline too.
            if expected or case.is_test:
                expected = (expected or Expectation()).after_pass(sighting)
        elif expected and not breach(expected, sighting.seen):
            expected = expected.after_failure(sighting)
        elif case in act.waived:
            expected = expected or Expectation((), sighting)
        elif case in act.loosened or (act.first and expected is None):
            expected = Expectation((sighting.seen,), sighting)
    return expected
