"""What has been accepted for a run: the acceptances that bind it, and the expectations that they add up to."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_

from optrack.model.cases import Case
from optrack.model.expectations import Acceptance, Expectation, expectation_of
from optrack.model.observations import LoggedRun
from optrack.model.runs import Run
from optrack.model.verdict import Gap
from optrack.store import acceptances, runs
from optrack.store.log import Histories, Log


def _of_lane(acts: list[Acceptance], today: LoggedRun) -> list[Acceptance]:
    """Stacks that are checked side by side start from what was accepted before they were."""
    lane = today.lane
    if acts and not today.run.options.stack_name and all(act.logged.lane for act in acts):
        lane = acts[-1].logged.lane
    parted = next((n for n, act in enumerate(acts) if act.logged.run.lane), len(acts)) if lane else 0
    return [act for n, act in enumerate(acts) if n < parted or act.logged.lane == lane]


class Accepted:
    def __init__(self, log: Log, run: Run, until: int | None = None) -> None:
        """`until` leaves out the acts from that time on."""
        self.log, self.today = log, log.entry_for(run)
        alike = [
            act
            for act in log.acceptances
            if (act.logged.run.setting, act.logged.run.suite) == (run.setting, run.suite)
            if until is None or act.at < until
        ]
        self.acts: list[Acceptance] = []
        #: A bit for each case that has an expectation.
        self.cases = 0
        for act in _of_lane(alike, self.today):
            # Once a first baseline is revoked, the next one takes its place.
            self.acts.append(act if act.first or self.cases & act.logged.cases else replace(act, first=True))
            self.cases = (self.cases | act.logged.cases) & ~(log.bits(act.retired) if act.retired else 0)

    @classmethod
    def before(cls, log: Log, run: Run) -> "Accepted":
        """As it was when the run itself was accepted, so that accepting a run does not change its verdict."""
        return cls(log, run, next((act.at for act in log.acceptances if act.logged.run.key == run.key), None))

    @cached_property
    def _found(self) -> int:
        """The cases of today's selection, in whichever shard."""
        run = self.today.run
        return self.log.bits(runs.found(self.log.db, run.id)) if run.id else 0

    def held(self) -> int:
        """How many cases have an expectation. A shard counts its whole set's, or the split would decide the verdict."""
        return (self.cases & (self._found if self.today.run.options.shard else self.today.cases)).bit_count()

    def _is_of_the_set(self, other: LoggedRun) -> bool:
        same_name = other.run.selection.key == self.today.run.selection.key
        return same_name or bool(other.cases & self.today.cases or other.cases & self._found)

    def baseline(self, of_any_set: bool = True) -> Run | None:
        """The accepted run to show today's beside. One that has been pruned serves only if there is no other."""
        run, newest_first = self.today.run, [act.logged for act in reversed(self.acts)]

        def fitting(logged: list[LoggedRun]) -> Iterable[LoggedRun]:
            yield from (each for each in logged if each.run.can_be_baseline_of(run))
            yield from (each for each in logged if each.run.selection.key == run.selection.key)
            yield from (each for each in logged if of_any_set and self._is_of_the_set(each))

        if stored := next(iter(fitting([each for each in newest_first if each.run.id in self.log.stored])), None):
            return runs.get(self.log.db, stored.run.id)
        return next((replace(each.run, accepted=True) for each in fitting(newest_first)), None)

    def lacking(self, with_the_same_filters: bool = False) -> list[Case]:
        """The cases that have an expectation and that today's run did not run, leaving out other suites' cases."""
        run, missing = self.today.run, self.cases & ~self.today.cases
        related = (
            act.logged.cases
            for act in self.acts
            if act.logged.cases & missing and run.source in ((), act.logged.run.source)
            if (not with_the_same_filters or act.logged.run.filters == run.filters) and self._is_of_the_set(act.logged)
        )
        return self.log.names(missing & reduce(or_, related, 0))

    @cached_property
    def _undone_by(self) -> dict[Acceptance, list[LoggedRun]]:
        """Accepting a run again restores its cases' expectations, whatever was accepted between."""
        undone, last = defaultdict(list), dict[LoggedRun, int]()
        for n, act in enumerate(self.acts):
            for between in self.acts[last.get(act.logged, n) + 1 : n]:
                undone[between].append(act.logged)
            last[act.logged] = n
        return dict(undone)

    def _holds_for(self, act: Acceptance, case: Case, histories: Histories) -> bool:
        return not any(not case.is_test or histories.ran(case, each) for each in self._undone_by.get(act, ()))

    def expectations(self, cases: Collection[Case]) -> dict[Case, Expectation | None]:
        histories, logged = Histories(self.log, cases), [act.logged for act in self.acts]
        retired = frozenset().union(*(act.retired for act in self.acts))
        passing = {each: Expectation((), each.passed) for each in logged}
        found: dict[Case, Expectation | None] = {}
        for case in cases:
            # A bad driver flips 75,000 cases at once, and few of those have a past to go through.
            if histories.always_passed(case) and case not in retired and case.is_test:
                found[case] = next((passing[each] for each in reversed(logged) if histories.ran(case, each)), None)
                continue
            steps = zip(self.acts, histories.in_each(case, logged), strict=True)
            holding = (
                (step for step in steps if self._holds_for(step[0], case, histories)) if self._undone_by else steps
            )
            found[case] = expectation_of(case, holding)
        return found

    @cached_property
    def builds(self) -> acceptances.AcceptedBuilds:
        by_act = acceptances.builds_of(self.log.db, [act.id for act in self.acts])
        histories = Histories(self.log, set().union(*by_act.values()) if self._undone_by else ())
        found: acceptances.AcceptedBuilds = defaultdict(list)
        for act in self.acts:
            for case, kernels in by_act[act.id].items():
                if self._holds_for(act, case, histories):
                    found[case].append((act, kernels))
        return dict(found)

    def standing(self, gaps: Collection[Gap]) -> set[Gap]:
        """Those that the last acceptance which could have had them let stand."""
        histories, key = Histories(self.log, [Case(gap.subject) for gap in gaps]), self.today.run.selection.key

        def speaks_of(act: Acceptance, gap: Gap) -> bool:
            if gap.kind == "set":
                return act.logged.run.selection.key == key
            return histories.ran(Case(gap.subject), act.logged)

        def stands(gap: Gap) -> bool:
            last = next((act for act in reversed(self.acts) if gap.key in act.gaps or speaks_of(act, gap)), None)
            return last is not None and gap.key in last.gaps

        return set(filter(stands, gaps))
