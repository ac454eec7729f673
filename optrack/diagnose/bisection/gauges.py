"""A gauge answers the one question that every search asks: does the case differ between these two steps?

There is one for outcomes, one for the bits of an output, and one for numbers.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from optrack.compare.readings import check_name, number_of
from optrack.diagnose.bisection import noise
from optrack.diagnose.bisection.step import PASS, UNTESTABLE, Step
from optrack.model.cases import EXIT_CASE
from optrack.model.errors import InputError
from optrack.model.measures import BITS, LAUNCH, MEASURES, SPEEDS, figure, median, movement
from optrack.model.results import PASSING, Result
from optrack.model.text import digest, hex_digest, plural
from optrack.store import interned, results
from optrack.store.database import Db

#: The chance that is accepted of a flaky failure hiding through all of a step's attempts.
_MISS_CHANCE = 0.02
#: Noise is not known from fewer values at each end than the first of these, and the second is enough at any step.
_TO_SEE_NOISE, MOST_ATTEMPTS = 3, 20
#: In standard errors: what shows a change, and what rules one out. The first is high because it is asked repeatedly.
_SHOWN, _RULED_OUT = 3.0, 2.0
#: A part of the whole change that is smaller than this share is no step of its own.
LEAST_SHARE = 0.2
#: Two noisy ends are measured until a change of this share of the number can be ruled out.
_LEAST_CHANGE = 0.05


def cases_of(db: Db, run_id: int | None) -> list[Result]:
    """The search is for its case, and a worker that ends badly at every step would hide the answer."""
    return [result for result in results.of_run(db, run_id or 0) if result.case != EXIT_CASE]


def failures_of(db: Db, run_id: int | None) -> list[Result]:
    return [result for result in cases_of(db, run_id) if result.outcome not in (*PASSING, "skip")]


class Gauge:
    """Goes by the case's outcome. The others go by something that a passing case has."""

    #: As --measure names it.
    measure: str | None = None

    def read(self, db: Db, step: Step) -> Step:
        """Fills in a step that has just been run."""
        if failing := failures_of(db, step.run):
            worst = max(failing, key=lambda result: result.bad_attempts)
            bad_attempts = worst.bad_attempts or worst.attempts
            return replace(step, state=worst.symptom, attempts=worst.attempts, bad_attempts=bad_attempts)
        passed = any(result.outcome in PASSING for result in cases_of(db, step.run))
        return step if passed else replace(step, state=UNTESTABLE, note="skipped")

    def chased(self, db: Db, step: Step) -> list[Result]:
        """The results that the search is about."""
        return failures_of(db, step.run)

    def shows(self, step: Step) -> bool:
        """Whether there is something to chase at this step."""
        return step.state not in (PASS, UNTESTABLE)

    def judges(self, step: Step, old: Step, new: Step) -> bool:
        """Whether the step is evidence on the change between these ends. A third way of failing is none."""
        return step.state in (old.state, new.state)

    def differ(self, a: Step, b: Step, whole: tuple[Step, Step] | None = None) -> bool | None:
        """None while it takes more attempts to tell. `whole` is the change of which this may be a part."""
        return a.state != b.state

    def why_alike(self, old: Step, new: Step) -> str:
        how = "passes" if old.state == PASS else f"fails ({old.state})"
        hint = " If it is flaky, raise --repeat." if old.state == PASS else ""
        return f"The case {how} at both ends, {old.name} and {new.name}.{hint}"

    def attempts_needed(self, old: Step, new: Step) -> int:
        """At each step between these ends."""
        # A few attempts can overstate the rate, so it is taken as half at most.
        rates = [min(0.5, end.bad_attempts / end.attempts) for end in (old, new) if 0 < end.bad_attempts < end.attempts]
        return max((math.ceil(math.log(_MISS_CHANCE) / math.log(1 - rate)) for rate in rates), default=1)

    @property
    def is_noisy(self) -> bool:
        """The machine's own state may then have moved between one step and another."""
        return False

    def worsening(self, a: Step, b: Step) -> float:
        """How much worse `b` is: negative if it is better, and zero if neither is."""
        return (a.state == PASS) - (b.state == PASS)

    def verb(self, a: Step, b: Step) -> str:
        return "breaks" if a.state == PASS else "fixes" if b.state == PASS else "changes"

    def describe(self, step: Step) -> str:
        return step.reading(self.measure)

    def change(self, a: Step, b: Step) -> str:
        return f"{self.describe(a)} → {self.describe(b)}"


class _OfPassing(Gauge):
    measure: str

    def _has_it(self, db: Db, result: Result) -> bool:
        raise NotImplementedError

    def _reading(self, db: Db, step: Step, found: Sequence[Result]) -> Step:
        raise NotImplementedError

    def chased(self, db: Db, step: Step) -> list[Result]:
        return [each for each in cases_of(db, step.run) if each.outcome in PASSING and self._has_it(db, each)]

    def read(self, db: Db, step: Step) -> Step:
        outcome = super().read(db, step)
        if outcome.state == PASS and (found := self.chased(db, step)):
            return self._reading(db, step, found)
        note = f"it has no {self.measure}" if outcome.state == PASS else outcome.note or f"it fails ({outcome.state})"
        return replace(step, state=UNTESTABLE, note=note)

    def shows(self, step: Step) -> bool:
        return step.state == PASS


class BitsGauge(_OfPassing):
    measure = BITS

    def _has_it(self, db: Db, result: Result) -> bool:
        return result.output_hash is not None

    def _reading(self, db: Db, step: Step, found: Sequence[Result]) -> Step:
        if any(result.output_varies for result in found):
            return replace(step, state=UNTESTABLE, note="its output differs from one attempt to the next")

        def joint(hashes: Sequence[int | None]) -> str | None:
            return hex_digest(digest(repr(hashes)) if hashes[1:] else hashes[0])

        given = interned.inputs(db, [result.inputs_id for result in found])
        inputs = [given[result.inputs_id].hash if result.inputs_id else None for result in found]
        return replace(step, bits=joint([result.output_hash for result in found]), inputs=joint(inputs))

    def judges(self, step: Step, old: Step, new: Step) -> bool:
        return step.state == PASS and step.inputs == old.inputs

    def differ(self, a: Step, b: Step, whole: tuple[Step, Step] | None = None) -> bool:
        return a.inputs == b.inputs and a.bits != b.bits

    def why_alike(self, old: Step, new: Step) -> str:
        what = "the same bits at both ends" if old.inputs == new.inputs else "other inputs at its two ends"
        return f"The case has {what}, {old.name} and {new.name}."

    def verb(self, a: Step, b: Step) -> str:
        return "changes the bits of"


class NumberGauge(_OfPassing):
    def __init__(self, measure: str, steps: Collection[Step]) -> None:
        """`steps` follows the search, and all of them show how noisy the number is."""
        self.measure, self._kind, self._steps = measure, MEASURES[measure], steps

    def _has_it(self, db: Db, result: Result) -> bool:
        return number_of(db, result, self.measure) is not None

    def _reading(self, db: Db, step: Step, found: Sequence[Result]) -> Step:
        if found[1:]:
            raise InputError(f"{plural(len(found), 'case')} of that name have a number. Name one, as {found[0].case}.")
        attempts = results.attempts(db, step.run or 0, found[0].case)
        values = (number_of(db, attempt, self.measure) for _, attempt in attempts)
        return replace(step, values=tuple(value for value in values if value is not None))

    @property
    def _noise(self) -> float:
        return noise.deviation(step.values for step in self._steps)

    @property
    def is_noisy(self) -> bool:
        return self._noise > 0

    def differ(self, a: Step, b: Step, whole: tuple[Step, Step] | None = None) -> bool | None:
        attempts, groups = min(a.attempts, b.attempts), [step.values for step in self._steps]
        if whole is None and attempts < _TO_SEE_NOISE:
            return None
        moved, error = abs(self.worsening(a, b)), noise.error_of_shift(groups, a.values, b.values)
        least = LEAST_SHARE * abs(self.worsening(*whole)) if whole else 0.0
        if moved >= least and moved > _SHOWN * error:
            return True
        too_much_to_miss = 2 * least if whole else _LEAST_CHANGE * abs(median(a.values))
        if not error or (moved + _RULED_OUT * error < too_much_to_miss and (moved < least or not whole)):
            return False
        if attempts < MOST_ATTEMPTS:
            return None
        # The ends have shown that there is a change, and this is the likelier place for it.
        return whole is not None and moved >= 2 * least

    def why_alike(self, old: Step, new: Step) -> str:
        ends = f"{old.name} and {new.name}"
        if not self.is_noisy:
            return f"The case has the same {self.measure} at both ends, {ends} ({self.describe(old)})."
        hint = " Raise --repeat, or use a quieter machine." * (min(old.attempts, new.attempts) >= MOST_ATTEMPTS)
        return (
            f"The ends, {ends}, do not differ beyond their noise ({self.change(old, new)}; one attempt varies"
            f" by about {figure(self.measure, self._noise)}), so nothing is blamed.{hint}"
        )

    def attempts_needed(self, old: Step, new: Step) -> int:
        # The error of a shift is then a sixth of the whole change, and few steps have to be visited twice.
        return math.ceil(2 * (6 * self._noise / self.worsening(old, new)) ** 2)

    def worsening(self, a: Step, b: Step) -> float:
        return noise.shift(a.values, b.values) * (-1 if self._kind.higher_is_better else 1)

    def verb(self, a: Step, b: Step) -> str:
        worse, better = ("slows", "speeds up") if self.measure in (*SPEEDS, LAUNCH) else ("worsens", "improves")
        return worse if self.worsening(a, b) > 0 else better

    def change(self, a: Step, b: Step) -> str:
        # It goes in brackets of its own.
        return movement(self.measure, median(a.values), median(b.values)).replace(" (", ", ").removesuffix(")")


def gauge_for(measure: str | None, steps: Collection[Step]) -> Gauge:
    if measure is None:
        return Gauge()
    check_name(measure)
    return BitsGauge() if measure == BITS else NumberGauge(measure, steps)
