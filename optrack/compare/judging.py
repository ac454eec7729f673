"""Gathers each case's evidence from the store, for the verdict."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from optrack.compare.accepted import Accepted
from optrack.compare.shift_tickets import covers_for
from optrack.compare.unmatched import Pair
from optrack.compare.waivers import in_incomplete_runs, waivers_for
from optrack.model.cases import EXIT_CASE, Case
from optrack.model.expectations import Expectation
from optrack.model.launches import LAUNCH_PREFIX
from optrack.model.observations import PASSED, LoggedRun, Observation, Sighting
from optrack.model.results import Result
from optrack.model.runs import SIDE_PURPOSES, Run, run_changes
from optrack.model.shifts import Shift
from optrack.model.verdict import Evidence, Gap, Judgement, judge
from optrack.store import log, observing, results, runs
from optrack.store.database import Db

_MUST_PASS = Expectation()


def _named_side(case: Case, before: Result | None, after: Result | None) -> Result:
    """The result that a known issue has to name: a whole test goes by the sample that it stopped at."""
    side = before if before and (after is None or after.clean_pass or after.outcome == "skip") else after
    return Result(case, "skip") if side is None else side if side.case == case else side._replace(case=case)


def _went_wrong(result: Result | None) -> bool:
    return result is not None and not result.clean_pass and result.outcome != "skip"


class Judge:
    """Without `accepted`, the base's results are the expectations."""

    def __init__(self, db: Db, base: Run | None, new: Run, accepted: Accepted | None) -> None:
        self._db, self._base, self._new, self._accepted = db, base, new, accepted

    @cached_property
    def _log(self) -> log.Log:
        return log.read(self._db)

    @cached_property
    def _today(self) -> LoggedRun:
        return self._accepted.today if self._accepted else self._log.entry_for(self._new)

    def _expectations(self, pairs: Mapping[Case, Pair], renamed: Mapping[Case, Case]) -> dict[Case, Expectation | None]:
        if self._accepted:
            found = self._accepted.expectations({*pairs, *renamed.values()})
            # A worker's exit has passed wherever it has no result.
            return {
                case: found[case]
                or found[renamed.get(case, case)]
                or (_MUST_PASS if before and not case.is_test else None)
                for case, (before, _) in pairs.items()
            }
        # The details are read only where they can matter, since a bad driver flips 75,000 cases at once.
        again = (before for before, after in pairs.values() if before and _went_wrong(before) and _went_wrong(after))
        seen = observing.observe(self._db, self._base.id if self._base else 0, again)

        def expectation(before: Result | None) -> Expectation | None:
            if before is None or before.outcome == "skip":
                return None
            return _MUST_PASS if before.clean_pass else Expectation((seen.get(before.case) or Observation(before),))

        return {case: expectation(before) for case, (before, _) in pairs.items()}

    def judgements(
        self,
        pairs: Mapping[Case, Pair],
        renamed: Mapping[Case, Case] = {},
        shifts: Mapping[Case, Sequence[Shift]] = {},
        gaps: Mapping[Case, Gap] = {},
    ) -> Iterator[tuple[Case, Judgement]]:
        expected = self._expectations(pairs, renamed)
        waivers = waivers_for(self._log, self._today, (_named_side(case, *pair) for case, pair in pairs.items()))
        detailed = (
            after
            for case, (_, after) in pairs.items()
            if after and (case in waivers or ((each := expected[case]) and each.failures))
        )
        seen = observing.observe(self._db, self._new.id, detailed)
        covered = covers_for(self._log, self._today, shifts)
        for case, (before, after) in pairs.items():
            now = after and (seen.get(case) or Observation(after))
            file = pairs.get(Case(case.suite), (None, None))[1] if after is None and case.is_test else None
            evidence = Evidence(
                case,
                expected[case],
                now,
                before,
                waivers.get(case, ()),
                covered.get(case, ()),
                self.standing.get(case),
                replayed=after is None and case in self.standing and (case == EXIT_CASE or case in self._vouched_for),
                unloaded=bool(file and file.bad),
                gap=gaps.get(case),
            )
            yield case, judge(evidence)

    def not_covered(self, seen: Iterable[Observation]) -> set[Case]:
        """Those of these earlier results that would fail a check today."""
        seen = list(seen)
        expected = self._expectations({each.result.case: (None, each.result) for each in seen}, {})
        waivers = waivers_for(self._log, self._today, (each.result for each in seen))
        evidence = (Evidence(c := each.result.case, expected[c], each, None, waivers.get(c, ())) for each in seen)
        return {each.case for each in evidence if judge(each).state == "broken"}

    def not_gone(self, bears_on: Callable[[Run], bool] = lambda run: True) -> dict[Case, Expectation]:
        """The failures that earlier runs found, and that no later one showed to be gone."""
        earlier = [each for each in self.earlier if bears_on(each.run)]
        unfinished = (run for run in runs.listed(self._db) if run.purpose not in SIDE_PURPOSES and not run.complete)
        cut_short = defaultdict(list)
        for each in in_incomplete_runs(
            self._log, (run for run in unfinished if run.order < self._new.order and bears_on(run))
        ):
            if each.logged.run.suite == self._new.suite and self._today.follows(each.logged):
                cut_short[each.seen.result.case].append(each._replace(logged=replace(each.logged, logged=0)))
        wrong = self._log.gone_wrong(earlier)
        cases = {seen.result.case for seen in wrong}.union(cut_short)
        histories, found = log.Histories(self._log, cases), {}
        forced = [act for act in self._log.acceptances if act.loosened and act.logged in earlier]
        for case in cases:
            failing = _MUST_PASS
            given_up = max((act.logged.order for act in forced if case in act.loosened), default=("", 0))
            history = sorted((*histories.of(case, earlier), *cut_short[case]), key=lambda each: each.logged.order)
            for sighting in (each for each in history if each.logged.order >= given_up):
                if sighting.seen.result.clean_pass:
                    failing = failing.after_pass(sighting)
                else:
                    failing = failing.after_failure(sighting)
            if failing.failures:
                found[case] = failing
        return found

    @cached_property
    def earlier(self) -> list[LoggedRun]:
        """The runs of its line and suite that came before today's."""
        return self._log.before_in_suite(self._today)

    @cached_property
    def standing(self) -> dict[Case, Expectation]:
        """Within today's scope: what was found on this stack, and today's run does not show to be gone either."""
        new, today = self._new, self._today
        # An import's stack is seldom known well enough to call another the same.
        if new.traits.imported or not (self._accepted or new.is_check):
            return {}
        failing = self.not_gone(lambda run: not run_changes(run, new))
        seen = observing.observe(self._db, new.id, results.of_cases(self._db, new.id, failing))
        found = set(runs.found(self._db, new.id)) if failing else set()
        left = {}
        for case, expectation in failing.items():
            assert expectation.shown is not None
            found_in, now = expectation.shown.logged, seen.get(case)
            if case == EXIT_CASE and not now:
                in_scope = found_in.run.selection.key == new.selection.key or today.saw_as_much_as(found_in)
                now = PASSED if in_scope else None
            after = expectation.after_pass(Sighting(today, now)) if now and now.result.clean_pass else None
            # A launch that a quick check replayed is no case of its set.
            gone = case.is_test and case not in found and new.covers(case) and not case.startswith(LAUNCH_PREFIX)
            if (after and after.failures) or (now.is_absent if now else gone or case in self._vouched_for):
                left[case] = after or expectation
        return left

    @cached_property
    def _vouched_for(self) -> set[Case]:
        return set(runs.found(self._db, self._new.id)) if self._new.options.quick else set()
