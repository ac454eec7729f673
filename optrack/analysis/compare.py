"""Compares two runs, case by case."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from optrack.analysis.whole_tests import pair_whole_tests
from optrack.model.cases import sort_key
from optrack.model.errors import EXIT_BAD, EXIT_NO_VERDICT, EXIT_OK, NoVerdict
from optrack.model.flips import CHANGES, Flip, drifted, judge
from optrack.model.known import KnownIndex
from optrack.model.results import Result
from optrack.model.runs import Run, run_changes
from optrack.model.spellings import same_tests
from optrack.model.stack import Changes
from optrack.store import known, results, runs
from optrack.store.database import Db

Pair = tuple[Result | None, Result | None]


@dataclass(frozen=True)
class Comparison:
    base: Run
    new: Run
    #: Worst first; drift by how near it came to its tolerance.
    flips: list[Flip]
    compared: int
    not_compared: int
    #: The compared cases that ran on both sides.
    ran_in_both: int

    @property
    def changed(self) -> Changes:
        return run_changes(self.base, self.new)

    @cached_property
    def blocking(self) -> list[Flip]:
        return [flip for flip in self.flips if flip.blocking]

    def why_no_verdict(self) -> str | None:
        unusable = self.new.why_no_verdict() or self.base.why_no_verdict()
        if not unusable and not self.ran_in_both:
            return f"{self.base.title} and {self.new.title} share no case that ran"
        return unusable

    @property
    def exit_code(self) -> int:
        return EXIT_BAD if self.blocking else EXIT_NO_VERDICT if self.why_no_verdict() else EXIT_OK


def compare(db: Db, base: Run, new: Run, with_drift: bool = False) -> Comparison:
    compared, ran_in_both = results.shared_counts(db, base.id, new.id)
    pairs: list[Pair] = list(results.differing_pairs(db, base.id, new.id, with_drift))
    not_compared = 0
    if compared < max(base.planned, new.planned):
        lone_base, lone_new = results.only_in(db, base.id, new.id), results.only_in(db, new.id, base.id)
        found_base, found_new = set(runs.found(db, base.id)), set(runs.found(db, new.id))
        whole, lone_base, lone_new = pair_whole_tests((base, lone_base, found_base), (new, lone_new, found_new))
        if "import" in (base.engine, new.engine):
            respelled, lone_base, lone_new = _pair_spellings(lone_base, lone_new)
            whole += respelled
        extra: list[Pair] = [
            *whole,
            *((result, None) for result in _gone_from(db, new, found_new, lone_base, base)),
            *((None, result) for result in _gone_from(db, base, found_base, lone_new, new)),
        ]
        reached = {result.case for run in (base, new) if not run.complete for result in results.of_run(db, run.id)}
        unreached = {case for run in (base, new) if not run.complete for case in runs.plan(db, run.id)} - reached
        lone = {result.case for result in (*lone_base, *lone_new)}
        not_compared = len(lone | unreached) - (len(extra) - len(whole))
        compared += len(extra)
        ran_in_both += sum("skip" not in (before.outcome, after.outcome) for before, after in whole)
        pairs += extra
    flips = sorted(_flips(pairs, issues_on(db, new), with_drift), key=_worst_first)
    return Comparison(base, new, flips, compared, not_compared, ran_in_both)


def first_flips(db: Db, base: Run, new: Run, most: int) -> list[Flip]:
    """Some of the flips, to look at while `compare` reads a great many."""
    pairs: list[Pair] = list(results.differing_pairs(db, base.id, new.id, False, most))
    return sorted(_flips(pairs, issues_on(db, new), False), key=_worst_first)


def issues_on(db: Db, run: Run) -> KnownIndex:
    return KnownIndex(issue for issue in known.listed(db) if issue.holds_on(run.stack))


def _pair_spellings(
    base: list[Result], new: list[Result]
) -> tuple[list[tuple[Result, Result]], list[Result], list[Result]]:
    """An import may know less of a test's path than the other run. The pairs, and what is left on each side."""
    before, after = ({result.case: result for result in side} for side in (base, new))
    names = same_tests(before, after)
    pairs = [(before.pop(old), after.pop(name)) for old, name in names.items() if name in after]
    return pairs, list(before.values()), list(after.values())


def _gone_from(db: Db, run: Run, found: set[str], lone: list[Result], other: Run) -> Iterator[Result]:
    """Those of the other run's cases that this run selected and did not find."""
    if run.engine == "import" and other.engine != "import" and "*" not in run.selection.patterns:
        # What an import selected is inferred from its files, which holds only against reports of the same job.
        return
    if not run.complete and not runs.has_plan(db, run.id):
        # It never got to know which cases there are.
        return
    # Where one side has a whole test and the other its samples, the test has gone nowhere.
    tests_found = {case.rpartition(":")[0] for case in found}
    for result in lone:
        present = result.case in found or result.case in tests_found or result.case.rpartition(":")[0] in found
        if not present and run.selection.covers(result.case):
            yield result


def _flips(pairs: list[Pair], issues: KnownIndex, with_drift: bool) -> Iterator[Flip]:
    for before, after in pairs:
        verdict = judge(before, after)
        if verdict is None and with_drift and before and after and drifted(before, after):
            verdict = "drift", False
        if verdict is None:
            continue
        change, alarming = verdict
        either = after or before
        assert either is not None
        flip = Flip(either.case, change, before, after, alarming)
        subject = before if change == "vanished" and before else flip.subject
        # A ticket was written for the old message, so it does not speak for another one of the same kind.
        other_cause = change == "changed" and before and after and before.way == after.way
        if change == "drift" or (change == "appeared" and not alarming) or other_cause:
            yield flip
        else:
            issue = issues.covering(subject, new_way=change == "changed" and alarming)
            yield flip._replace(known=issue) if issue else flip


def _worst_first(flip: Flip) -> tuple[bool, int, float, tuple[str, int]]:
    nearness = 0.0
    if flip.change == "drift" and flip.before and flip.after:
        now, then = flip.after.error_ratio or 0.0, flip.before.error_ratio or 0.0
        # Those that moved towards their tolerance come before those that moved away from it.
        nearness = now + (1.0 if now > then else 0.0)
    return not flip.blocking, CHANGES.index(flip.change), -nearness, sort_key(flip.case)


def baseline_for(db: Db, run: Run) -> Run | None:
    """The last accepted run, other than this one, with its device model, variant and set."""
    # A shard can also be held against a run of the whole set.
    keys = run.baseline_key, (*run.baseline_key[:-1], None)
    accepted = reversed(runs.baselines(db))
    return next((other for other in accepted if other.baseline_key in keys and other.id != run.id), None)


def default_base(db: Db, new: Run) -> Run:
    """Its baseline, else the most recent earlier run that shares cases, preferring the same device model."""
    if baseline := baseline_for(db, new):
        return baseline
    earlier = [run for run in reversed(runs.listed(db)) if run.order < new.order]
    for run in sorted(earlier, key=lambda run: run.stack["device_name"] != new.stack["device_name"]):
        if results.share_a_test(db, run.id, new.id):
            return run
    raise NoVerdict(f"No earlier run shares a case with {new.title}, so there is nothing to compare it with.")
