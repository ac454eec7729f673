"""Expected failures are per test: only when every sample of such a test passes is the pass unexpected."""

from collections import Counter

from optrack.model.runs import Run
from optrack.store import recording, results, runs
from optrack.store.database import Db


def settle_unexpected_passes(db: Db, run: Run) -> None:
    if passed := [result.case for result in results.expected_to_fail(db, run.id) if result.clean_pass]:
        passes, sizes = Counter(case.test for case in passed), Counter(case.test for case in runs.found(db, run.id))
        whole = {test for test, count in passes.items() if count == sizes[test] and run.selection.covers(test)}
        recording.mark_unexpected_passes(db, run.id, [case for case in passed if case.test in whole])
