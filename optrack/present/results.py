"""Results, and what searches found about them, in the words that every view shares."""

from collections.abc import Iterable
from typing import NamedTuple

from optrack.model.findings import Question, SavedFinding
from optrack.model.measures import MEASURES, figure, speed_among
from optrack.model.results import Detail, Result
from optrack.model.text import first_line


class ResultRow(NamedTuple):
    case: str
    outcome: str
    summary: str


def summarise(result: Result, detail: Detail) -> str:
    """One line on a result."""
    parts = [] if result.sample is None else [f"sample {result.sample}"]
    if mismatch := detail.mismatch:
        parts.append(mismatch.describe())
    elif detail.message:
        parts.append(first_line(detail.message, 120))
    if result.order_dependent:
        parts.append("passes alone, fails after other cases in the same process")
    elif result.attempts > 1 and result.bad:
        parts.append(f"failed {result.bad_attempts} of {result.attempts} attempts")
    elif result.flaky:
        parts.append("passed only on a retry")
    return "; ".join(parts)


def measure_facts(result: Result) -> dict[str, str]:
    measures = result.measures
    return {MEASURES[name].title: figure(name, measures[name]) for name in MEASURES if name in measures}


def speed_of(result: Result) -> str | None:
    name = speed_among(measures := result.measures)
    return name and figure(name, measures[name])


def outcome_word(result: Result | None) -> str:
    if result is None:
        return "absent"
    return result.outcome + (f" ({result.kind})" if result.kind else "") + (" flaky" if result.flaky else "")


def result_row(result: Result, detail: Detail) -> ResultRow:
    return ResultRow(result.case, outcome_word(result), summarise(result, detail))


TITLES: dict[Question, str] = {
    **dict.fromkeys(("stack", "commit", "number", "inductor"), "Bisected"),
    "pass": "Pass",
    "dumps": "Inside IGC",
    "layer": "Side",
    "opinion": "Second opinion",
    "toggle": "Toggle",
}


def finding_text(saved: SavedFinding) -> str:
    workaround = f" Workaround: {saved.finding.workaround}" if saved.finding.workaround else ""
    return saved.finding.sentence + workaround


def finding_lines(found: Iterable[SavedFinding], with_case: bool = False) -> list[str]:
    return [f"{TITLES[each.question]}{f' ({each.case})' * with_case}: {finding_text(each)}" for each in found]


def finding_documents(found: Iterable[SavedFinding]) -> list[dict[str, object]]:
    fields = ("culprit", "sentence", "workaround", "diff", "measure", "also")
    return [
        {"question": each.question, **{name: getattr(each.finding, name) for name in fields}, "date": each.created}
        for each in found
    ]
