"""What a known issue waives: the cases, the devices and the failure that it was written for, until they are fixed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.expectations import Expectation, breach
from optrack.model.flips import Worsening
from optrack.model.known import KnownIssue, Opening
from optrack.model.observations import LoggedRun, Observation, Sighting
from optrack.model.spellings import may_be_same_file


def is_same_case(one: Observation, case: Case) -> bool:
    """A log has a whole test where another run has the sample that it stopped at."""
    known = one.result.where
    if "::" in case:
        # An import may know less of a test's path.
        (file, _, test), (its_file, _, its_test) = case.partition("::"), known.partition("::")
        return test == its_test and may_be_same_file(file, its_file)
    return known == case or (known.test == case.test and (known.is_whole_test or case.is_whole_test))


def after_pass(failing: Expectation, sighting: Sighting) -> Expectation:
    """A pass on a stack that was rolled back is no fix."""
    rolled_back = failing.shown and sighting.logged.rolled_back_from(failing.shown.logged)
    return failing if rolled_back else failing.after_pass(sighting)


class Waiver(NamedTuple):
    """Where a known issue stands for one case in one line of runs."""

    issue: KnownIssue
    opening: Opening
    #: The failures that the case is held to.
    held: Expectation = Expectation()
    #: The run that showed it to be fixed.
    ended: LoggedRun | None = None
    #: Failures that it was written for elsewhere, if it may take up their like here.
    likes: Sequence[Observation] = ()
    #: The last steady pass on a stack that counts as older. It is a fix after all for as long as that stack is kept.
    rolled_back: LoggedRun | None = None

    def is_new(self, now: Observation) -> bool:
        """Whether the case is held to no failure of some kind that it has."""
        known = {way.symptom for bound in self.held.failures for way in bound.ways}
        return not known.issuperset(way.symptom for way in now.ways)

    def reaches(self, now: Observation) -> bool:
        """Whether it was written for this sort of failure, however large that is and whether or not it has ended."""
        issue, ways = self.issue, now.ways
        if not self.is_new(now):
            return True
        if ("kinds" if self.held.failures else "failures") in self.opening.wide:
            return all(issue.covers_symptom(way.symptom) for way in ways)
        alike = [way for like in self.likes for way in like.ways]
        return not self.held.failures and all(any(map(way.is_same_error, alike)) for way in ways)

    def lapse(self, now: Observation) -> Worsening | None:
        """Why it does not cover a failure that it reaches."""
        if self.ended:
            return Worsening("came back", f"known issue {self.issue.issue} had been fixed in {self.ended.run.title}")
        if now.inputs in self.held.passing_inputs:
            return Worsening("came back", f"it had passed on these inputs since {self.issue.issue} was opened")
        return (self._holding(now) if self.is_new(now) else self.held).worsening(now, to_the_word=True)

    def _holding(self, now: Observation) -> Expectation:
        known = {way.symptom for bound in self.held.failures for way in bound.ways}
        new = tuple(way for way in now.failures if way.symptom not in known)
        return self.held._replace(failures=(*self.held.failures, now._replace(failures=new)))

    def on(self, logged: LoggedRun) -> "Waiver":
        """As it stands for that run's stack."""
        if self.ended or not (self.rolled_back and self.held.shown):
            return self
        kept = self.rolled_back.rolled_back_from(self.held.shown.logged).items() <= logged.run.stack.items()
        return self._replace(ended=self.rolled_back) if kept else self

    def after(self, sighting: Sighting) -> "Waiver":
        seen, held = sighting.seen, self.held
        if self.ended or not self.issue.holds_on(sighting.logged.run.stack):
            return self
        if not seen.result.clean_pass:
            return self if self.on(sighting.logged).ended else self._after_failure(sighting)
        if not held.failures:
            return self
        if not (after := after_pass(held, sighting)).failures:
            return self._replace(ended=sighting.logged)
        return self._replace(
            held=after, rolled_back=self.rolled_back if held.after_pass(sighting).failures else sighting.logged
        )

    def _after_failure(self, sighting: Sighting) -> "Waiver":
        seen, held = sighting.seen, self.held
        if self.is_new(seen):
            held = self._holding(seen) if self.reaches(seen) else held
        elif _says_more(seen, held.failures) and not self.lapse(seen):
            held = held._replace(failures=(*held.failures, seen))
        if not held.failures:
            return self
        return self._replace(held=held.after_failure(sighting)._replace(failures=held.failures), rolled_back=None)


def _says_more(seen: Observation, bounds: Sequence[Observation]) -> bool:
    """One attempt cannot show that a failure comes and goes, and a log's summary may lack its message or figures."""
    if (seen.result.flaky or seen.result.order_dependent) and all(bound.result.attempts == 1 for bound in bounds):
        return True
    ways = [way for bound in bounds for way in bound.failures]
    return any(
        any(getattr(way, part) for way in seen.failures) and not any(getattr(way, part) for way in ways)
        for part in ("mismatch", "cause")
    )


def waiver_of(
    issue: KnownIssue,
    opening: Opening,
    case: Case,
    today: LoggedRun,
    written_for: Sequence[Sighting],
    history: Sequence[Sighting],
    spent: LoggedRun | None = None,
) -> Waiver | None:
    """None if the issue was not written for this case on this device.

    `history` holds the case's earlier results that bear on today's. `spent` is the run by which all the failures that
    the issue was written for had been fixed, after which it takes up no other.
    """
    wide, line = opening.wide, today.line
    # A namesake, or a script with other arguments, is another program.
    written_for = [each for each in written_for if each.logged.run.suite[1:] == today.run.suite[1:] or "cases" in wide]
    own = [each for each in written_for if is_same_case(each.seen, case)]
    on_device = [each for each in own if each.logged.line[:2] == line[:2]]
    alike = [each for each in on_device if each.logged.line[:3] == line[:3] and each.logged.line[4] == line[4]]
    since_opening = [each for each in history if each.logged.logged > opening.at]
    if held := [each for each in alike if each.logged.line == line] or alike or on_device:
        last = max(held, key=lambda each: each.logged.order)
        waiver = Waiver(issue, opening, Expectation(tuple(each.seen for each in held), last))
        # Under another variant, a pass on the failure's own stack shows that the failure never reached it.
        history = [each for each in since_opening if each.logged.order > last.logged.order] if alike else history
        if spent and not alike and all(each.seen.result.clean_pass for each in history):
            return waiver._replace(ended=spent)
    else:
        likes = [
            each.seen
            for each in (written_for if "cases" in wide else own)
            if "devices" in wide or each.logged.line[:2] == line[:2]
        ]
        if not likes and not wide >= {"cases", "devices"}:
            return None
        waiver, history = Waiver(issue, opening, likes=likes), since_opening
    for sighting in history:
        if spent and not waiver.held.failures and sighting.logged.order >= spent.order:
            break
        waiver = waiver.after(sighting)
    return waiver._replace(ended=spent) if spent and not waiver.held.failures else waiver.on(today)


def written_for(histories: Iterable[Sequence[Sighting]]) -> list[Sighting]:
    """Of each case's history in each line: the failures that have not been fixed, or else those that were the last."""
    standing, fixed = list[Sighting](), list[Sighting]()
    for history in histories:
        failing, last = Expectation(), None
        for sighting in history:
            if not sighting.seen.result.clean_pass:
                failing, last = failing.after_failure(sighting), sighting
            elif failing.failures:
                failing = after_pass(failing, sighting)
        if last:
            # A flaky case that failed its only attempt is flaky still.
            flaky = Expectation(tuple(bound for bound in failing.failures[-1:] if bound is not last.seen))
            bounds = [last.seen, *(() if breach(flaky, last.seen) else flaky.failures)]
            (standing if failing.failures else fixed).extend(Sighting(last.logged, bound) for bound in bounds)
    newest = max((each.logged.order for each in fixed), default=None)
    return standing or [each for each in fixed if each.logged.order == newest]
