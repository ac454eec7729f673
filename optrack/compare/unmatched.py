"""What becomes of the cases that have a result in only one of two runs."""

from collections.abc import Callable
from typing import NamedTuple

from optrack.compare.precedents import Precedents, implied_pass
from optrack.compare.whole_tests import pair_whole_tests
from optrack.model.cases import EXIT_CASE, Case
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.model.spellings import same_tests
from optrack.store import results, runs
from optrack.store.database import Db

#: Before and after. A side is None when its run selected the case and did not find it.
Pair = tuple[Result | None, Result | None]


class Unmatched(NamedTuple):
    #: Those that can be judged after all.
    pairs: list[Pair]
    #: How many are not compared, and the bad ones among those of the new run.
    not_compared: int
    failures: list[Result]
    added: list[Case]
    dropped: list[Case]


def match_the_rest(db: Db, base: Run, new: Run, precedents: Precedents | None) -> Unmatched:
    """With precedents, a case that the base lacks is held to its last accepted result, or else has to pass."""
    lone_base, lone_new = results.only_in(db, base.id, new.id), results.only_in(db, new.id, base.id)
    found_base, found_new = set(runs.found(db, base.id)), set(runs.found(db, new.id))
    whole, lone_base, lone_new = pair_whole_tests((base, lone_base, found_base), (new, lone_new, found_new))
    if "import" in (base.engine, new.engine):
        respelled, lone_base, lone_new = _pair_spellings(lone_base, lone_new)
        whole += respelled
    pairs: list[Pair] = list(whole)
    gone_from_base, gone_from_new = _gone_from(db, base, found_base, new), _gone_from(db, new, found_new, base)

    left_base, left_new = [], []
    for result in lone_base:
        if (result.bad or result.flaky) and (passed := implied_pass(db, new, result.case)):
            pairs.append((result, passed))
        # A worker's exit is no case that a run could find, so it cannot vanish.
        elif result.case != EXIT_CASE and gone_from_new(result.case):
            pairs.append((result, None))
        else:
            left_base.append(result.case)
    back = [r.case for r in lone_new if (r.bad or r.flaky) and r.case.is_test and gone_from_base(r.case)]
    returning = precedents.last_accepted(back) if precedents else {}
    for result in lone_new:
        if result.case == EXIT_CASE:
            pairs.append((implied_pass(db, base, result.case), result))
        elif gone_from_base(result.case):
            pairs.append((returning.get(result.case), result))
        else:
            left_new.append(result)
    added = [r.case for r in left_new if r.case not in found_base and r.case.is_test]

    if precedents:
        # A budget leaves cases out of the baseline, and they can vanish too.
        left_out = found_base - set(runs.plan(db, base.id)) if base.options.coverage else set()
        lost = list(filter(gone_from_new, left_out - set(runs.deselected(db, base.id))))
        accepted = precedents.last_accepted([*lost, *(result.case for result in left_new)])
        pairs += [(accepted[case], None) for case in lost if case in accepted]
        judged = {result.case for result in left_new if result.case in accepted or result.bad or result.flaky}
        pairs += [(accepted.get(result.case), result) for result in left_new if result.case in judged]
        left_new = [result for result in left_new if result.case not in judged]

    unfinished = [run for run in (base, new) if not run.complete]
    reached = {result.case for run in unfinished for result in results.of_run(db, run.id)}
    reached |= {side.case for pair in pairs for side in pair if side} if unfinished else set()
    unreached = {case for run in unfinished for case in runs.plan(db, run.id)} - reached
    count = len({*left_base, *(result.case for result in left_new), *unreached})
    dropped = [case for case in left_base if case not in found_new and case != EXIT_CASE]
    return Unmatched(pairs, count, [result for result in left_new if result.bad], added, dropped)


def _pair_spellings(
    base: list[Result], new: list[Result]
) -> tuple[list[tuple[Result, Result]], list[Result], list[Result]]:
    """An import may know less of a test's path than the other run. The pairs, and what is left on each side."""
    before, after = ({result.case: result for result in side} for side in (base, new))
    names = same_tests(before, after)
    pairs = [(before.pop(Case(old)), after.pop(Case(name))) for old, name in names.items() if name in after]
    return pairs, list(before.values()), list(after.values())


def _gone_from(db: Db, run: Run, found: set[Case], other: Run) -> Callable[[Case], bool]:
    """Tells the cases of the other run that this run selected and did not find."""
    # What an import selected is inferred from its files, which holds only against reports of the same job.
    inferred = run.engine == "import" and other.engine != "import" and "*" not in run.selection.patterns
    if inferred or not (run.complete or runs.has_plan(db, run.id)):
        return lambda case: False
    if run.options.args == other.options.args and run.engine == other.engine:
        # The user asked for the same tests, so it was the suite or the shell that left these out.
        found = found.difference(runs.deselected(db, run.id))
    # Where one side has a whole test and the other its samples, the test has gone nowhere.
    tests_found = {case.test for case in found}

    def is_gone(case: Case) -> bool:
        present = case in found or case in tests_found or case.test in found
        return not present and run.selection.covers(case)

    return is_gone
