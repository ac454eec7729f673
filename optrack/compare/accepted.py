"""What has been accepted for a run: the acceptances that bind it, and the expectations that they add up to."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from operator import and_, or_

from optrack.model.cases import EXIT_CASE, Case
from optrack.model.expectations import Acceptance, Expectation, expectation_of
from optrack.model.kernels import Kernel
from optrack.model.lanes import filters_of, in_lane, lane_of
from optrack.model.observations import LoggedRun, Sighting
from optrack.model.runs import Run, run_changes
from optrack.model.spellings import same_tests
from optrack.model.stack import stack_identity
from optrack.model.verdict import Gap
from optrack.store import acceptances, runs
from optrack.store.kernels import moved
from optrack.store.log import Histories, Log


class Accepted:
    def __init__(self, log: Log, run: Run, until: int | None = None) -> None:
        """`until` leaves out the acts from that time on."""
        self.log, self.today = log, log.entry_for(run)
        alike = [
            act
            for act in log.every_acceptance
            if (act.logged.run.setting, act.logged.run.suite) == (run.setting, run.suite)
            if until is None or act.at < until
        ]
        self._revoked = [act for act in alike if act.revoked and lane_of(act.logged.run) == lane_of(run)]
        self.acts: list[Acceptance] = []
        #: A bit for each case that has an expectation.
        self.cases = 0
        for act in in_lane([act for act in alike if not act.revoked], lambda act: act.logged.run, run):
            # Once a first baseline is revoked, the next one takes its place.
            is_first = not self.cases & act.logged.cases & log.tests
            self.acts.append(replace(act, first=True) if is_first and not act.first else act)
            self.cases = (self.cases | act.logged.cases) & ~(log.bits(act.retired) if act.retired else 0)

    @classmethod
    def before(cls, log: Log, run: Run) -> "Accepted":
        """As it was when the run itself was accepted, so that accepting a run does not change its verdict."""
        return cls(log, run, next((act.at for act in log.acceptances if act.logged.run.key == run.key), None))

    @cached_property
    def _found(self) -> int:
        """The cases of today's selection, in whichever shard."""
        run = self.today.run
        return self.log.bits([*runs.found(self.log.db, run.id), *self.renamed.values()]) if run.id else 0

    @cached_property
    def renamed(self) -> dict[Case, Case]:
        """By today's name, the one under which a case was accepted. An import may know less of a test's path.

        A kernel's id holds its hash, which moves when another Triton makes it.
        """
        ran, known, run = self.today.cases, self.cases, self.today.run
        if not ((run.traits.imported or run.traits.subject == "kernel") and ran & ~known and known & ~ran):
            return {}
        new = set(self.log.names(ran & ~known))
        if not run.traits.imported:
            gone, found = set(self.log.names(known & ~ran)), {}
            for act in reversed(self.acts):
                if gone and act.logged.cases & known & ~ran and act.logged.run.id in self.log.stored:
                    for name, old in moved(self.log.db, act.logged.run, run).items():
                        if name in new and name not in found and old in gone:
                            found[name] = old
                            gone.remove(old)
            return found
        return {Case(name): Case(old) for old, name in same_tests(set(self.log.names(known & ~ran)), new).items()}

    def held(self) -> int:
        """How many cases have an expectation. A shard counts its whole set's, or the split would decide the verdict."""
        cases = self._found if self.today.run.options.shard else self.today.cases
        return (self.cases & cases).bit_count() + len(self.renamed)

    def _is_first_of_its_shard(self) -> bool:
        """The other shards' first baselines do not take that from it."""
        shard = self.today.run.options.shard
        planned = runs.plan(self.log.db, self.today.run.id) if shard else []
        if not shard or not planned or self.cases & self.log.bits(planned):
            return False
        others = (act.logged.run.options.shard or shard for act in self.acts if self._is_of_the_set(act.logged))
        return all(other != shard and other.partition("/")[2] == shard.partition("/")[2] for other in others)

    def _is_of_the_set(self, other: LoggedRun) -> bool:
        return self.log.same_set(other, self.today) or bool(other.cases & self._found & self.log.tests)

    def baseline(self, of_any_set: bool = True) -> Run | None:
        """The accepted run to show today's beside. One that has been pruned serves only if there is no other."""
        run = self.today.run
        newest_first = [act.logged for act in reversed(self.acts) if self._is_of_the_set(act.logged)]
        if self._is_first_of_its_shard():
            return None

        def fitting(logged: list[LoggedRun]) -> Iterable[LoggedRun]:
            yield from (each for each in logged if each.run.can_be_baseline_of(run))
            yield from (each for each in logged if each.run.selection.key == run.selection.key)
            yield from logged if of_any_set else ()

        if stored := next(iter(fitting([each for each in newest_first if each.run.id in self.log.stored])), None):
            return runs.get(self.log.db, stored.run.id)
        return next((replace(each.run, accepted=True) for each in fitting(newest_first)), None)

    def lacking(self, with_the_same_filters: bool = False) -> list[Case]:
        """The cases that have an expectation and that today's run did not run, leaving out other projects' cases."""
        run, missing = self.today.run, self.cases & ~self.today.cases

        def is_related(other: LoggedRun) -> bool:
            if with_the_same_filters and filters_of(other.run) != filters_of(run):
                return False
            # Nothing says which job an import is of, or whether another folder holds the same project.
            surely = not run.traits.imported and other.run.options.root == run.options.root
            return surely or self._is_of_the_set(other)

        related = (act.logged.cases for act in self.acts if act.logged.cases & missing and is_related(act.logged))
        return self.log.names(missing & reduce(or_, related, 0) | self._failed_since() & ~self.today.cases)

    def _failed_since(self) -> int:
        """The new cases that went wrong in this job's imports since its last acceptance. They have to pass."""
        last = max((act.logged.order for act in self.acts if self._is_of_the_set(act.logged)), default=None)
        if last is None or not self.today.run.traits.imported:
            return 0
        since = [
            each
            for each in self.log.before(self.today)
            if each.order > last and each.run.traits.imported and self._is_of_the_set(each)
        ]
        wrong = {seen.result.case for seen in self.log.gone_wrong(since) if seen.result.bad} - {EXIT_CASE}
        respelt = same_tests(wrong, set(self.log.names(self.today.cases))) if wrong else {}
        return self.log.bits(wrong - respelt.keys()) & ~self.cases

    def skipped_or_gone(self, base: Run, earlier: Sequence[LoggedRun]) -> list[Case]:
        """The expected cases that the base did not run, nor the last whole sweep, nor one on today's stack."""
        run, sweeps = self.today.run, defaultdict[tuple[int, object], list[LoggedRun]](list)
        for each in earlier:
            options = each.run.options
            if each.run.selection.key == run.selection.key and not (options.quick or options.budget):
                count = int((options.shard or "1/1").partition("/")[2])
                sweeps[count, stack_identity(each.run.stack) if options.shard else each].append(each)
        whole = [
            (parts[-1].run, reduce(or_, (each.cases for each in parts)))
            for (count, _), parts in sorted(sweeps.items(), key=lambda sweep: sweep[1][-1].order)
            if len({each.run.options.shard for each in parts}) == count
        ]
        telling = [*whole[-1:], *[each for each in whole if not run_changes(each[0], run)][-1:]]
        return self.log.names(self.cases & ~reduce(and_, (ran for _, ran in telling), self.log.entry_for(base).cases))

    @cached_property
    def _undone_by(self) -> dict[Acceptance, list[Acceptance]]:
        """Accepting a run again undoes what was loosened between, and forcing it what was tightened too."""
        undone, last = defaultdict(list), dict[LoggedRun, int]()
        for n, act in enumerate(self.acts):
            for between in self.acts[last.get(act.logged, n) + 1 : n]:
                if act.forced or between.forced:
                    undone[between].append(act)
            last[act.logged] = n
        return dict(undone)

    def _holds_for(self, act: Acceptance, case: Case, histories: Histories) -> bool:
        # Every set has workers that exit.
        if case == EXIT_CASE and not self._is_of_the_set(act.logged):
            return False
        if act not in self._undone_by:
            return True
        loosened = case in act.loosened or case in act.raised
        restoring = (e for e in self._undone_by[act] if (e.forced or loosened) and case not in e.waived)
        return not any(not case.is_test or histories.ran(case, each.logged) for each in restoring)

    def expectations(self, cases: Collection[Case]) -> dict[Case, Expectation | None]:
        histories, logged = Histories(self.log, cases), [act.logged for act in self.acts]
        places, retiring = defaultdict[int, list[int]](list), defaultdict[str, list[int]](list)
        for n, act in enumerate(self.acts):
            places[act.logged.id].append(n)
            for name in act.retired:
                retiring[name].append(n)
        passing = {each: Expectation((), each.passed) for each in logged}
        found: dict[Case, Expectation | None] = {}
        for case in cases:
            # A bad driver flips 75,000 cases at once, and few of those have a past to go through.
            if not histories.telling(case) and case not in retiring and case.is_test:
                found[case] = next((passing[each] for each in reversed(logged) if histories.ran(case, each)), None)
                continue
            telling = {n for key in histories.telling(case) for n in places[key]}.union(retiring.get(case, ()))
            found[case] = self._expectation(case, histories, sorted(telling) if case.is_test else range(len(logged)))
        return found

    @cached_property
    def _former_names(self) -> dict[str, tuple[int, Case]]:
        """By a case's name, the act that gave it that one, and the name that it had until then."""
        return {
            name: (n, Case(old))
            for n, act in enumerate(self.acts)
            if act.retired and act.logged.run.traits.imported
            for old, name in same_tests(act.retired, act.loosened | act.waived).items()
        }

    def _expectation(
        self, case: Case, histories: Histories, telling: Iterable[int], end: int | None = None
    ) -> Expectation | None:
        """Between the `telling` acts it passed or did not run, so once no failure is left, the last pass decides."""

        def step(n: int) -> list[tuple[Acceptance, Sighting | None]]:
            act = self.acts[n]
            return [(act, histories.in_each(case, [act.logged])[0])] if self._holds_for(act, case, histories) else []

        expected, n, end = None, 0, len(self.acts) if end is None else end
        if (former := self._former_names.get(case)) and former[0] < end:
            n, old = former
            expected = self._expectation(old, Histories(self.log, [old]), range(n), n)
        for stop in (*(each for each in telling if each >= n), end):
            while n < stop and expected and expected.failures:
                expected, n = expectation_of(case, step(n), expected), n + 1
            passes = (steps for steps in map(step, reversed(range(n, stop))) if steps and steps[0][1])
            expected = expectation_of(case, [*next(passes, ()), *(step(stop) if stop < end else ())], expected)
            n = stop + 1
        return expected

    @cached_property
    def builds(self) -> acceptances.AcceptedBuilds:
        every = sorted((*self.acts, *self._revoked), key=lambda act: act.at)
        by_act = acceptances.builds_of(self.log.db, [act.id for act in every])
        histories = Histories(self.log, set().union(*by_act.values()) if self._undone_by or self._revoked else ())
        found: acceptances.AcceptedBuilds = defaultdict(list)
        left: dict[Case, tuple[Acceptance, list[Kernel]]] = {}
        for act in every:
            if act.revoked:
                left |= {case: (act, kernels) for case, kernels in by_act[act.id].items()}
                continue
            # An act stores only the builds that had changed, so it may rest on one that has been revoked since.
            rested_on = {case: left.pop(case) for case in list(left) if histories.ran(case, act.logged)}
            same = {case: kernels for case, (earlier, kernels) in rested_on.items() if act.at < earlier.revoked}
            for case, kernels in (same | by_act[act.id]).items():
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
