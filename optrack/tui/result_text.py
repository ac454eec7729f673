"""Results and findings as paragraphs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from rich.cells import cell_len, chop_cells

from optrack.compare.history import ResultDetails
from optrack.model.findings import SavedFinding
from optrack.model.repro import repro_commands
from optrack.model.results import Result
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.text import plural
from optrack.present import elements
from optrack.present.results import TITLES, finding_lines, measure_facts, outcome_word
from optrack.present.views import ResultView
from optrack.tui.lines import TITLE_MARGIN
from optrack.tui.styles import SIGNS, Line, Paragraph, Span, from_column, multiple, plain, state_of, to_skip

_DIFF_STYLES = {"-": "bad", "+": "good", "@": "accent"}
#: How much of a diff is shown beside other things.
_BRIEF = 12


def culprit(saved: SavedFinding) -> str:
    """The answer in a few words."""
    found = saved.finding.culprit
    named = "no culprit" if found is None else " ".join(found) if isinstance(found, list) else found
    return f"{TITLES[saved.question]}: {named}"


def answers(found: Sequence[SavedFinding], with_case: bool = False) -> list[Line]:
    return [[("• ", "dim"), (line, "")] for line in finding_lines(found, with_case)]


def diff_line(text: str) -> Line:
    return [(text, _DIFF_STYLES.get(text[:1], "dim"))]


def counterparts(diff: Sequence[str]) -> dict[int, int]:
    """Of a unified diff's lines, the one that each has replaced, or is replaced by."""
    blocks = [list(numbers) for _, numbers in groupby(range(len(diff)), lambda n: diff[n][:1])]
    replaced = ((old, new) for old, new in pairwise(blocks) if (diff[old[0]][:1], diff[new[0]][:1]) == ("-", "+"))
    pairs = {before: after for old, new in replaced for before, after in zip(old, new, strict=False)}
    return pairs | {after: before for before, after in pairs.items()}


def diff_window(text: str, other: str | None, shift: int, width: int) -> Line:
    """A line of a diff in this width, with the part in which it differs from its counterpart in sight."""
    skip = shift + (to_skip(text[1:], other[1:], width - 1) if other else 0)
    return [*diff_line(text[:1]), *from_column([(text[1:], diff_line(text)[0][1])], skip, width - 1)]


def diff_title(saved: SavedFinding) -> str:
    return f"LLVM IR across {saved.finding.culprit}"


@dataclass(frozen=True)
class ChangedLines:
    """The first changed lines of a diff, not wrapped."""

    diff: list[str]

    @cached_property
    def changed(self) -> list[int]:
        return [n for n, text in enumerate(self.diff) if text[:1] in ("-", "+") and text[:4] not in ("--- ", "+++ ")]

    def __call__(self, width: int) -> list[Line]:
        others = {n: self.diff[other] for n, other in counterparts(self.diff).items()}
        return [diff_window(self.diff[n], others.get(n), 0, width) for n in self.changed[:_BRIEF]]


def brief_findings(found: Sequence[SavedFinding], with_case: bool = False) -> list[Paragraph]:
    """The answers, and the first changed lines of the first diff. Nothing, where there is no finding."""
    lines: list[Paragraph] = [[], [("Findings", "accent bold")], *answers(found, with_case)] if found else []
    if saved := next((saved for saved in found if saved.finding.diff), None):
        diff = ChangedLines(saved.finding.diff.splitlines())
        lines += [[], [(diff_title(saved), "accent bold")], diff]
        if more := len(diff.changed[_BRIEF:]):
            lines.append([(f"… and {plural(more, 'more changed line')}, on screen 9", "dim")])
    return lines


def section(title: str, *texts: str | None, style: str = "") -> list[Line]:
    """Nothing, where there is no text."""
    body = [[(text, style)] for text in texts if text]
    return [[], [(title, "accent bold")], *body] if body else []


def fact(name: str, value: str, width: int = 9) -> Line:
    return [(f"{name:{width}}", "dim"), (value, "")]


def outcome(result: Result | None, words: str = "") -> Span:
    sign, style = SIGNS[state_of(result)]
    return f"{sign} {words or outcome_word(result)}", "dim" if result is None else style


def differences(base: Run, new: Run) -> str:
    changes = [describe_change(name, *values) for name, values in run_changes(base, new).items()]
    return "; ".join(changes) or "no recorded difference in stack or toggles"


@dataclass(frozen=True)
class MismatchMap:
    record: elements.Elements

    def __call__(self, width: int) -> list[Line]:
        """Where the pane is narrow, neighbouring cells are joined: cutting the map off could hide its wrong part."""
        grid = self.record["map"]
        label = len(str(len(grid["rows"]) * grid["cell"][0])) + 1
        step = math.ceil(len(grid["rows"][0]) / max(1, width - label))
        joined = ["".join(min(row[x : x + step]) for x in range(0, len(row), step)) for row in grid["rows"]]
        *rows, key = elements.draw({"map": {"cell": [grid["cell"][0], grid["cell"][1] * step], "rows": joined}})
        styles = {"#": "bad bad-fill", ".": "faint"}
        drawn = [[("".join(run), styles.get(cell, "dim")) for cell, run in groupby(row)] for row in rows]
        return [*drawn, [(key.strip(), "dim")]]


@dataclass(frozen=True)
class FullName:
    """A name that is its pane's title, spelt out only where the title has no room for it."""

    name: str

    def __call__(self, width: int) -> list[Line]:
        # A pane's text is four columns narrower than its border.
        name = plain(self.name)
        fits = cell_len(name) <= width + 4 - TITLE_MARGIN
        return [] if fits else [[(part, "bold")] for part in chop_cells(name, width)]


def evidence(details: ResultDetails, when: str = "") -> Sequence[Paragraph]:
    """How it is wrong, or else what it said. `when` ends the heading."""
    if not (record := details.elements):
        return section(f"Message{when}", details.message.rstrip())
    return [
        *section(f"Wrong elements{when}", "; ".join(elements.describe(record)) + ".", elements.blame(record)),
        MismatchMap(record),
        *([(example, "")] for example in elements.examples(record, 4)),
    ]


def facts(result: Result, view: ResultView) -> list[Line]:
    details, attempts, issue = view.details, view.details.attempts, view.known
    values = {
        "known": issue and issue.issue,
        "sample": result.sample is not None and str(result.sample),
        "error": result.error_ratio is not None and f"{multiple(result.error_ratio)} × the tolerance",
        "attempts": len(attempts) > 1 and ", ".join(f"{role} {attempt.symptom}" for role, attempt in attempts),
        "inputs": details.inputs and details.inputs.description,
    }
    measures = ", ".join(f"{title} {figure}" for title, figure in measure_facts(result).items())
    return [fact(name, value) for name, value in {**values, "measures": measures}.items() if value]


def repro(run: Run, result: Result) -> list[Line]:
    return [
        [],
        [("Repro", "accent bold")],
        *([("$ ", "dim"), (command, "")] for command in repro_commands(run, result)),
    ]


def describe_result(run: Run, result: Result, view: ResultView, numbers: Sequence[Line] = ()) -> list[Paragraph]:
    return [
        FullName(result.case),
        [outcome(result), (f" in {run.title}, {result.ms / 1000:.2f} s", "dim")],
        *facts(result, view),
        *brief_findings(view.findings),
        *evidence(view.details),
        *numbers,
        *repro(run, result),
    ]
