"""What a skip list should hold after a run, and which of its entries can go."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from optrack.compare.waivers import issues_on
from optrack.model.cases import Case
from optrack.model.known import KnownIndex, KnownIssue
from optrack.model.results import PASSING
from optrack.model.runs import Run
from optrack.model.spellings import same_tests
from optrack.store import interned, results, runs
from optrack.store.database import Db


class Skip(NamedTuple):
    #: No skip list can hold a sample, so an OpInfo case is its whole test.
    test: str
    ticket: str | None
    cause: str


def tests_to_skip(db: Db, run: Run, with_flaky: bool) -> list[Skip]:
    """The bad tests, and those that are skipped for a known issue: leaving them out would undo the last list."""
    issues = issues_on(db, run)
    listed = results.of_run(db, run.id)
    causes = interned.phrases(db, (result.cause_id for result in listed))
    ran = {result.case.test for result in listed if result.outcome != "skip"}
    skips: dict[str, Skip] = {}
    for result in listed:
        test = result.case.test
        if result.bad or (with_flaky and result.flaky):
            issue = issues.covering(result) if result.bad else next(iter(issues.naming(result.case)), None)
        elif test in ran or not (issue := next(iter(issues.naming(result.case)), None)):
            continue
        if test not in skips or (issue and not skips[test].ticket):
            cause = (causes[result.cause_id] or result.outcome) if result.bad else "flaky"
            skips[test] = Skip(test, issue.issue if issue else None, cause)
    return list(skips.values())


def now_passing(db: Db, run: Run, issues: Sequence[KnownIssue]) -> dict[KnownIssue, list[str]]:
    """The issues whose cases all passed cleanly, with those cases. One that was skipped or not run proves nothing."""
    index = KnownIndex(issue for issue in issues if issue.holds_on_device(run.stack))
    by_case = {result.case: result for result in results.of_run(db, run.id)}
    passed: dict[KnownIssue, list[str]] = defaultdict(list)
    needed: set[KnownIssue] = set()
    for case, result in by_case.items():
        for issue in index.naming(case):
            test = case.test
            some_samples_only = test != case and issue.names(test) and not run.selection.covers(test)
            if result.outcome in PASSING and not result.flaky and not some_samples_only:
                passed[issue].append(case)
            else:
                needed.add(issue)
    # Cases that other runs had and this one did not select may be the ones that fail.
    tests_seen = {case.test for case in by_case}
    unreached = set(runs.found(db, run.id)) - by_case.keys()
    for case in results.case_names(db) if passed else ():
        if case in unreached or (case.test not in tests_seen and not run.selection.covers(case)):
            needed.update(issue for issue in index.naming(case) if not _has_twin(case, passed.get(issue, [])))
    return {issue: cases for issue, cases in passed.items() if issue not in needed}


def _has_twin(case: Case, passed: list[str]) -> bool:
    """Whether it is only another run's spelling of one of these."""
    return bool(same_tests([case], passed))
