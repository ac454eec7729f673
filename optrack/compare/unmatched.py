"""What becomes of the cases that today's run has and the base has not, or that it lacks."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from optrack.compare.accepted import Accepted
from optrack.compare.whole_tests import pair_whole_tests
from optrack.model.cases import EXIT_CASE, Case
from optrack.model.lanes import filters_of
from optrack.model.launches import LAUNCH_PREFIX
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.model.spellings import same_tests
from optrack.model.verdict import Gap
from optrack.store import kernels, results, runs
from optrack.store.database import Db

#: The base's result and today's. Today's is None when the run selected the case and did not find it.
Pair = tuple[Result | None, Result | None]


@dataclass
class Unmatched:
    #: Those that can be judged after all.
    pairs: dict[Case, Pair] = field(default_factory=dict)
    #: By today's name, the name under which a case was known.
    renamed: dict[Case, Case] = field(default_factory=dict)
    #: Those that an import should have had.
    gaps: dict[Case, Gap] = field(default_factory=dict)
    #: How many are not compared, and the bad ones among those of the new run.
    not_compared: int = 0
    failures: list[Result] = field(default_factory=list)
    added: list[Case] = field(default_factory=list)
    dropped: list[Case] = field(default_factory=list)


def implied_pass(db: Db, run: Run, case: Case) -> Result | None:
    """A worker's exit and the loading of a test file have a result only when they go wrong."""
    if case.is_test:
        return None
    # The cases that a quick check left out may be the ones that spoil an exit.
    seen_whole = run.complete and not run.options.quick
    went_well = seen_whole if case == EXIT_CASE else bool(results.starting_with(db, run.id, f"{case}::"))
    return Result(case, "pass") if went_well else None


def match_the_rest(
    db: Db, base: Run, new: Run, accepted: Accepted | None, lacking: Collection[Case], gating: bool
) -> Unmatched:
    """`lacking` has expectations and no result today. When gating, a case that has no expectation has to pass."""
    lone_base, lone_new = results.only_in(db, base.id, new.id), results.only_in(db, new.id, base.id)
    found_base, found_new = set(runs.found(db, base.id)), set(runs.found(db, new.id))
    whole, lone_base, lone_new = pair_whole_tests((base, lone_base, found_base), (new, lone_new, found_new))
    rest = Unmatched({after.case: (before, after) for before, after in whole})
    in_base, in_new = ({result.case: result for result in side} for side in (lone_base, lone_new))
    lost = dict.fromkeys(lacking if accepted else in_base)
    if accepted:
        rest.renamed = accepted.renamed
    elif base.traits.imported or new.traits.imported:
        # An import may know less of a test's path than the other run.
        rest.renamed = {Case(name): Case(old) for old, name in same_tests(lost, in_new).items() if name in in_new}
    else:
        rest.renamed = kernels.moved(db, base, new)
    for name, old in rest.renamed.items():
        lost.pop(old, None)
        if name in in_new:
            rest.pairs[name] = in_base.pop(old, None), in_new.pop(name)

    # What a filter of the user's own leaves out is not in the scope, unless the same filter once took it in.
    unfiltered = not filters_of(new) or (not accepted and filters_of(new) == filters_of(base))
    own = set(accepted.lacking(with_the_same_filters=True)) if accepted and filters_of(new) else set()
    is_gone = _gone_from(db, new, found_new, base, lambda case: unfiltered or case in own)
    undeclared = new.traits.imported and not new.options.covers
    for case in lost:
        before = in_base.get(case)
        if passed := implied_pass(db, new, case):
            rest.pairs[case] = before, passed
        elif case.is_graph and new.carrier:
            # Another torch may cut a healthy model into other graphs, so one that has gone is no failure.
            if is_gone(case) and case not in new.options.gaps:
                rest.gaps[case] = Gap(case, "the script did not call this compiled graph today")
        # A worker's exit is no case that a run could find, so it cannot vanish.
        elif case != EXIT_CASE and is_gone(case) and not _is_replayed_beside(new, case):
            rest.pairs[case] = before, None
        elif undeclared and case != EXIT_CASE and (accepted or _ran(before)) and case.test not in found_new:
            rest.gaps[case] = Gap(case, f"{new.title} has no result for it, and was not imported with --covers")

    was_gone = _gone_from(
        db, base, found_base, new, lambda case: not filters_of(base) or filters_of(base) == filters_of(new)
    )
    expected = set(accepted.log.names(accepted.cases & accepted.log.bits(in_new))) if accepted else set()
    left_new = []
    for case, result in in_new.items():
        if case == EXIT_CASE:
            rest.pairs[case] = implied_pass(db, base, case), result
        elif case in expected or was_gone(case) or (gating and (result.bad or result.flaky)):
            rest.pairs[case] = None, result
        else:
            left_new.append(result)

    unfinished = [run for run in (base, new) if not run.complete]
    reached = {result.case for run in unfinished for result in results.of_run(db, run.id)} | rest.pairs.keys()
    unreached = {case for run in unfinished for case in runs.plan(db, run.id)} - reached
    left_base = [case for case in in_base if case not in rest.pairs]
    rest.not_compared = len({*left_base, *(result.case for result in left_new), *unreached, *rest.gaps})
    rest.failures = [result for result in left_new if result.bad]
    rest.added = [case for case in in_new if case not in found_base and case.is_test and not was_gone(case)]
    rest.dropped = [case for case in left_base if case not in found_new and case != EXIT_CASE]
    return rest


def _is_replayed_beside(run: Run, case: Case) -> bool:
    """A launch has a result among a suite's cases only while it fails."""
    return run.traits.launches_kernels and case.startswith(LAUNCH_PREFIX)


def _ran(result: Result | None) -> bool:
    return result is not None and result.outcome != "skip"


def _gone_from(
    db: Db, run: Run, found: set[Case], other: Run, was_wanted: Callable[[Case], bool]
) -> Callable[[Case], bool]:
    """Tells the cases that this run selected and did not find. `was_wanted` tells them among the deselected."""
    # What an import selected is inferred from its files, which holds only against reports of the same job.
    inferred = run.traits.imported and not other.traits.imported and "*" not in run.selection.patterns
    pruned = run.finished_cases and not found
    if inferred or pruned or not (run.complete or runs.has_plan(db, run.id)):
        return lambda case: False
    if run.engine == other.engine:
        # It was then the suite or the shell that left these out.
        found = found.difference(case for case in runs.deselected(db, run.id) if was_wanted(Case(case)))
    # Where one side has a whole test and the other its samples, the test has gone nowhere.
    tests_found = {case.test for case in found}
    # What a script would yield is unknown in a run that left the script itself to another shard, or did not reach it.
    covers = run.covers if run.carrier and results.of_cases(db, run.id, [run.carrier]) else run.selection.covers

    def is_gone(case: Case) -> bool:
        present = case in found or case in tests_found or case.test in found
        return not present and covers(case)

    return is_gone
