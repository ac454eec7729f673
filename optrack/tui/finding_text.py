"""Findings as paragraphs, with the IR diff across a pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from optrack.model.findings import SavedFinding
from optrack.model.text import plural
from optrack.present.findings import TITLES, finding_text
from optrack.tui.styles import Line, Paragraph

_DIFF_STYLES = {"-": "bad", "+": "good", "@": "accent"}
#: How much of a diff is shown beside other things.
_BRIEF = 12


def culprit(saved: SavedFinding) -> str:
    """The answer in a few words."""
    found = saved.finding.culprit
    named = "no culprit" if found is None else " ".join(found) if isinstance(found, list) else found
    return f"{TITLES[saved.question]}: {named}"


def answers(found: Sequence[SavedFinding], with_case: bool = False) -> list[Line]:
    return [
        [
            ("• ", "dim"),
            (f"{TITLES[saved.question]}{f' ({saved.case})' * with_case}: {finding_text(saved)}", ""),
        ]
        for saved in found
    ]


def diff_line(text: str) -> Line:
    return [(text, _DIFF_STYLES.get(text[:1], "dim"))]


def diff_title(saved: SavedFinding) -> str:
    return f"LLVM IR across {saved.finding.culprit}"


@dataclass(frozen=True)
class _Unwrapped:
    lines: list[Line]

    def __call__(self, width: int) -> list[Line]:
        return self.lines


def brief(found: Sequence[SavedFinding], with_case: bool = False) -> list[Paragraph]:
    """The answers, and the first changed lines of the first diff. Nothing, where there is no finding."""
    lines: list[Paragraph] = [[], [("Findings", "accent bold")], *answers(found, with_case)] if found else []
    if saved := next((saved for saved in found if saved.finding.diff), None):
        diff = saved.finding.diff.splitlines()
        changed = [text for text in diff if text.startswith(("-", "+")) and not text.startswith(("--- ", "+++ "))]
        lines += [[], [(diff_title(saved), "accent bold")], _Unwrapped(list(map(diff_line, changed[:_BRIEF])))]
        if changed[_BRIEF:]:
            lines.append([(f"… and {plural(len(changed) - _BRIEF, 'more changed line')}, on screen 9", "dim")])
    return lines
