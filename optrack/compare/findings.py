"""Which of the stored findings are about a failure."""

from collections.abc import Sequence
from typing import get_args

from optrack.model.findings import Question, SavedFinding, was_seen
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.store import findings
from optrack.store.database import Db


def _is_about(saved: SavedFinding, run: Run, result: Result, base: Run | None) -> bool:
    """A failure of the same kind on another stack, or under other toggles, may have another cause."""
    same_base = base is None or saved.finding.base in (None, base.uid)
    return saved.symptom == result.symptom and was_seen(saved, run.stack, run.variant) and same_base


def findings_on(db: Db, run: Run, failures: Sequence[Result], base: Run | None = None) -> list[SavedFinding]:
    """For each case, the newest answer to each question, unless only an older one has a culprit."""
    if not failures:
        return []
    stored = sorted(findings.listed(db), key=lambda saved: saved.finding.culprit is not None)
    # A whole test's are under the sample that it stopped at.
    names = {name for saved in stored for name in (saved.case, saved.case.test)}
    by_case = {result.where: result for result in failures if result.case in names}
    answers: dict[tuple[str, Question], SavedFinding] = {}
    for saved in stored:
        if saved.case in by_case and _is_about(saved, run, by_case[saved.case], base):
            answers[saved.case, saved.question] = saved
    return sorted(answers.values(), key=lambda saved: get_args(Question).index(saved.question))
