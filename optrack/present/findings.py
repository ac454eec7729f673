"""What searches found, in the words that `flips`, `explain`, `history`, the reports, the TUI and tickets share."""

from collections.abc import Iterable

from optrack.model.findings import Question, SavedFinding

TITLES: dict[Question, str] = {
    **dict.fromkeys(("stack", "commit", "number", "inductor"), "Bisected"),
    "pass": "Pass",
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
    fields = ("culprit", "sentence", "workaround", "diff")
    return [
        {"question": each.question, **{name: getattr(each.finding, name) for name in fields}, "date": each.created}
        for each in found
    ]
