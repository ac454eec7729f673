"""Reads what the policy needs of the past: what was accepted, and what became of each known issue."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from optrack.model.cases import EXIT_CASE, Case
from optrack.model.known import KnownIndex, KnownIssue
from optrack.model.policy import Claim, Failure, Observation
from optrack.model.results import PASSING, Result
from optrack.model.runs import Run
from optrack.store import interned, known, results, runs
from optrack.store.database import Db

#: How many runs before a known issue was opened are searched for the failure that it was written for.
_RUNS_BEFORE_OPENING = 20


def issues_on(db: Db, run: Run) -> KnownIndex:
    return KnownIndex(issue for issue in known.listed(db) if issue.holds_on(run.stack))


def shows_fix_of(issue: KnownIssue, run: Run, is_base: bool = False) -> bool:
    """A run by hand may have been an experiment, and outside its versions an issue is expected to pass."""
    counts = run.accepted or run.purpose == "check" or (is_base and run.engine == "import")
    return counts and not issue.came_after(run) and issue.holds_on(run.stack)


def implied_pass(db: Db, run: Run, case: Case) -> Result | None:
    """A worker's exit and the loading of a test file have a result only when they go wrong."""
    if case.is_test:
        return None
    # The cases that a quick check left out may be the ones that spoil an exit.
    seen_whole = run.complete and not run.options.quick
    went_well = seen_whole if case == EXIT_CASE else bool(results.starting_with(db, run.id, f"{case}::"))
    return Result(case, "pass") if went_well else None


def results_in(db: Db, run: Run, cases: Collection[Case]) -> list[Result]:
    found = results.of_cases(db, run.id, cases)
    unrecorded = {case for case in cases if not case.is_test} - {result.case for result in found}
    return [*found, *filter(None, (implied_pass(db, run, case) for case in sorted(unrecorded)))]


def observe(db: Db, run: Run, found: Iterable[Result]) -> dict[Case, Observation]:
    """By case."""
    found = list(found)
    tries = {
        result.case: (result.attempts > 1 and results.attempts(db, run.id, result.where)) or [("first", result)]
        for result in found
        if result.bad
    }
    figures = interned.figures(db, (attempt.detail_id for attempts in tries.values() for _, attempt in attempts))

    def failure(role: str, attempt: Result) -> Failure:
        mismatch, misplaced = figures.get(attempt.detail_id, (None, None))
        largest = (mismatch and mismatch.max_abs) or 0.0
        nonfinite = "NaNs" if math.isnan(largest) else "infinities" if math.isinf(largest) else misplaced
        return Failure(attempt.symptom, mismatch, nonfinite, role == "confirm")

    return {
        result.case: Observation(result, tuple(failure(*each) for each in tries.get(result.case, ()) if each[1].bad))
        for result in found
    }


class Precedents:
    def __init__(self, db: Db, base: Run, new: Run) -> None:
        self._db, self._base, self._new = db, base, new
        self._issues = issues_on(db, new)
        self._fixes: dict[KnownIssue, Run | None] = {}
        self._troubled: dict[int, list[Result]] = {}

    @cached_property
    def _earlier_baselines(self) -> list[Run]:
        """Those of the same line that came before the base, newest first."""
        base, new, accepted = self._base, self._new, runs.baselines(self._db)
        ids = [run.id for run in accepted]
        earlier = accepted[: ids.index(base.id)] if base.id in ids else [r for r in accepted if r.order < new.order]
        like = base if base.id in ids else new
        return [run for run in reversed(earlier) if run.id != new.id and like.follows(run)]

    def last_accepted(self, cases: Iterable[Case]) -> dict[Case, Result]:
        """For cases that the base lacks: their results in the last baseline that had them."""
        missing, found = set(cases), dict[Case, Result]()
        for run in self._earlier_baselines:
            if not missing:
                break
            found |= {result.case: result for result in results_in(self._db, run, missing)}
            missing -= found.keys()
        return found

    def accepted(self, befores: Sequence[Result]) -> dict[Case, list[Observation]]:
        """For cases that went wrong in the base: their accepted results since they last passed, oldest first."""
        history = {case: [observation] for case, observation in observe(self._db, self._base, befores).items()}
        # A base that nobody accepted speaks for itself alone.
        pending = set(history) if self._base.accepted else set()
        for run in self._earlier_baselines:
            if not pending:
                break
            for case, observation in observe(self._db, run, results_in(self._db, run, pending)).items():
                if observation.result.clean_pass:
                    pending.remove(case)
                else:
                    history[case].insert(0, observation)
        return history

    @cached_property
    def _earlier_runs(self) -> list[Run]:
        """On this device model under this variant, newest first."""
        new = self._new
        alike = (
            run for run in reversed(runs.listed(self._db)) if run.purpose != "follow-up" and new.shares_setting(run)
        )
        return [run for run in alike if run.order < new.order]

    def _runs_bearing_on(self, issue: KnownIssue) -> list[Run]:
        before = [run for run in self._earlier_runs if issue.came_after(run)]
        left_out = {run.id for run in before[_RUNS_BEFORE_OPENING:]}
        return [run for run in self._earlier_runs if run.id not in left_out]

    def _can_show_fix(self, issue: KnownIssue, run: Run) -> bool:
        return shows_fix_of(issue, run, is_base=run.id == self._base.id)

    def claims(self, subjects: Iterable[Result]) -> dict[Case, list[Claim]]:
        """By case: the known issues that name it."""
        named: dict[KnownIssue, dict[Case, Result]] = defaultdict(dict)
        for result in subjects:
            for issue in self._issues.naming(result.where):
                named[issue][result.case] = result
        claims: dict[Case, list[Claim]] = defaultdict(list)
        for issue, cases in named.items():
            failing = [case for case, result in cases.items() if not result.clean_pass]
            histories = {} if issue.came_after(self._new) else self._histories(issue, failing)
            for case in cases:
                claims[case].append(self._claim(issue, histories[case]) if case in histories else Claim(issue))
        return claims

    def _histories(self, issue: KnownIssue, cases: list[Case]) -> dict[Case, list[tuple[Run, Observation]]]:
        """Oldest first, from the last failure that the user can have seen when opening the issue."""
        histories: dict[Case, list[tuple[Run, Observation]]] = {case: [] for case in cases}
        pending = set(cases)
        for run in self._runs_bearing_on(issue):
            if not pending:
                break
            for case, observation in observe(self._db, run, results_in(self._db, run, pending)).items():
                histories[case].insert(0, (run, observation))
                if issue.came_after(run) and _went_wrong(observation.result):
                    pending.remove(case)
        return histories

    def _claim(self, issue: KnownIssue, history: list[tuple[Run, Observation]]) -> Claim:
        failures: list[Observation] = []
        for run, observation in history:
            if _went_wrong(observation.result):
                failures.append(observation)
                continue
            # A flaky case passes by luck.
            was_steady = failures and not failures[-1].result.flaky
            if was_steady and observation.result.clean_pass and self._can_show_fix(issue, run):
                return Claim(issue, failures[0], run)
        if failures:
            return Claim(issue, failures[0])
        if issue not in self._fixes:
            self._fixes[issue] = self._fix_of_other_cases(issue)
        return Claim(issue, None, self._fixes[issue])

    def _fix_of_other_cases(self, issue: KnownIssue) -> Run | None:
        """An issue whose failing cases have all been fixed does not cover the next case that its pattern names."""
        failing: dict[Case, Result] = {}
        for run in reversed(self._runs_bearing_on(issue)):
            if failing and self._can_show_fix(issue, run):
                for result in results_in(self._db, run, failing):
                    if result.clean_pass and not failing[result.case].flaky:
                        del failing[result.case]
                if not failing:
                    return run
            if run.id not in self._troubled:
                self._troubled[run.id] = results.troubled(self._db, run.id)
            failing |= {result.case: result for result in self._troubled[run.id] if issue.names(result.where)}
        return None


def _went_wrong(result: Result) -> bool:
    return result.flaky or result.outcome not in (*PASSING, "skip")
