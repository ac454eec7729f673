"""Gathers each case's evidence from the store, for the verdict."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from optrack.compare.accepted import Accepted
from optrack.compare.limits import Limited
from optrack.compare.unmatched import Pair
from optrack.compare.waivers import waivers_for
from optrack.model.cases import EXIT_CASE, Case
from optrack.model.expectations import Expectation
from optrack.model.observations import PASSED, LoggedRun, Observation, Sighting
from optrack.model.results import Result
from optrack.model.runs import Run, run_changes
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
        limited: Limited | None = None,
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
        for case, (before, after) in pairs.items():
            now = after and (seen.get(case) or Observation(after))
            standing = self.standing.get(case)
            excesses = limited.excesses.get(case, ()) if limited else ()
            evidence = Evidence(
                case, expected[case], now, before, waivers.get(case, ()), excesses, standing, gaps.get(case)
            )
            yield case, judge(evidence)

    def not_covered(self, seen: Iterable[Observation]) -> set[Case]:
        """Those of these earlier results that would fail a check today."""
        seen = list(seen)
        expected = self._expectations({each.result.case: (None, each.result) for each in seen}, {})
        waivers = waivers_for(self._log, self._today, (each.result for each in seen))
        evidence = (Evidence(c := each.result.case, expected[c], each, None, waivers.get(c, ())) for each in seen)
        return {each.case for each in evidence if judge(each).state == "broken"}

    def not_gone(self, earlier: Sequence[LoggedRun]) -> dict[Case, Expectation]:
        """The failures that checks among these runs found, and that no later one of them showed to be gone."""
        checks = [each for each in earlier if each.run.purpose == "check"]
        cases = {seen.result.case for seen in self._log.gone_wrong(checks)} if checks else set()
        histories, found = log.Histories(self._log, cases), {}
        forced = {act.logged for act in self._log.acceptances if act.forced}
        for case in cases:
            failing = _MUST_PASS
            for sighting in histories.of(case, earlier):
                if sighting.seen.result.clean_pass:
                    failing = _MUST_PASS if sighting.logged in forced else failing.after_pass(sighting)
                elif failing.failures or sighting.logged.run.purpose == "check":
                    failing = failing.after_failure(sighting)
            if failing.failures:
                found[case] = failing
        return found

    @cached_property
    def earlier(self) -> list[LoggedRun]:
        """The runs of its line and suite that came before today's."""
        return [each for each in self._log.before(self._today) if each.run.suite == self._new.suite]

    @cached_property
    def standing(self) -> dict[Case, Expectation]:
        """Within today's scope: what checks found on this stack, and today's run does not show to be gone either."""
        new, today = self._new, self._today
        if not (self._accepted or new.purpose == "check"):
            return {}
        failing = self.not_gone([each for each in self.earlier if not run_changes(each.run, new)])
        seen = observing.observe(self._db, new.id, results.of_cases(self._db, new.id, failing))
        vouched_for = set(runs.found(self._db, new.id)) if failing and new.options.quick else set()
        left = {}
        for case, expectation in failing.items():
            assert expectation.shown is not None
            found_in, now = expectation.shown.logged, seen.get(case)
            if case == EXIT_CASE and not now:
                in_scope = found_in.run.selection.key == new.selection.key or today.saw_as_much_as(found_in)
                now = PASSED if in_scope else None
            after = expectation.after_pass(Sighting(today, now)) if now and now.result.clean_pass else None
            if (after and after.failures) or (not now and case in vouched_for):
                left[case] = after or expectation
        return left
