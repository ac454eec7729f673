"""A case's kernels with syntax colours: alone, or side by side with those of another run."""

import re
from dataclasses import dataclass, field
from functools import cache, lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from textual import events
from textual.message import Message

from optrack import Database
from optrack.backends.pipeline import PIPELINE
from optrack.compare import explain
from optrack.kernels.hashing import STAGES
from optrack.kernels.side_by_side import Row, Side, side_by_side
from optrack.model.runs import Run
from optrack.tui.lines import Lines
from optrack.tui.styles import Line, Span, fit, from_column, to_skip

_TOKENS = (
    (Token.Comment, "dim"),
    (Token.Keyword, "keyword"),
    (Token.Literal, "literal"),
    (Token.Name.Variable, "symbol"),
    (Token.Name.Function, "accent"),
    (Token.Name.Builtin, "accent"),
)
_CONTEXT = 3
_NARROW, _LONGEST = 70, 400


@dataclass(frozen=True)
class Kernels:
    #: Each recorded stage, and whether it differs; None where there is nothing to compare with.
    stages: dict[str, bool | None] = field(default_factory=dict)
    stage: str = ""
    rows: list[Row] = field(default_factory=list)
    #: One run, or the two that are compared.
    titles: tuple[str, ...] = ()
    sentence: str = ""


@cache
def _lexer(language: str | None) -> Lexer:
    # Pygments lacks most intermediate languages; LLVM's lexer knows their values, types and numbers.
    return get_lexer_by_name(language or "llvm", stripnl=False)


@lru_cache(maxsize=2048)
def _coloured(stage: str, text: str) -> tuple[Span, ...]:
    # A line at a time, so that only visible lines cost anything, and a kernel inside a Python string has colours too.
    is_cpp = stage == "source" and text.endswith((";", "{", "}"))
    tokens = _lexer("cpp" if is_cpp else PIPELINE[stage].lexer).get_tokens(text)
    return tuple(
        (part.rstrip("\n"), next((s for kind, s in _TOKENS if token[: len(kind)] == kind), ""))
        for token, part in tokens
    )


def read_kernels(db: Database, case: str, base: Run | None, run: Run, stage: str | None) -> Kernels:
    """At the stage given, or else at the first that differs."""
    view = db.views.stages(case, base, run)
    if not (differing := view.differing):
        return Kernels()
    first = view.first_diff
    stage = next(name for name in (stage, first, *filter(differing.get, STAGES), *STAGES) if name in differing) or ""
    # Lexers are slow to load, and this is not the UI's thread.
    for language in [PIPELINE[stage].lexer, *["cpp"] * (stage == "source")]:
        _lexer(language)
    titles = (base.title, run.title) if base and differing[stage] else (run.title,)
    rows = side_by_side(view.old, view.new, stage, explain.tool_folders(run, base))
    return Kernels(differing, stage, rows, titles, view.sentence)


def _before_the_gist(kernels: Kernels) -> int:
    """The last row before the first difference that is more than boilerplate, or -1."""
    same, boilerplate = -1, (kernels.stage and PIPELINE[kernels.stage].boilerplate) or ""
    for number, row in enumerate(kernels.rows if boilerplate else ()):
        if row.kind != "differs":
            same = number
        elif not all(re.match(boilerplate, f"{side.text}\n") for side in (row.left, row.right) if side):
            return same
    return -1


def _dedented(text: str, width: int) -> str:
    """Generated loops nest so deeply that half of a narrow terminal would show nothing else."""
    code = text.lstrip(" ")
    return text if width > _NARROW else " " * -((len(code) - len(text)) // 4) + code


class KernelView(Lines):
    kernels = Kernels()
    shift = 0
    #: The row of the difference that was last gone to.
    _at = -1

    @dataclass
    class StagePicked(Message):
        stage: str

    def show_kernels(self, kernels: Kernels) -> None:
        if kernels != self.kernels or not kernels.rows:
            self.kernels, self.shift, self.empty = kernels, 0, "No kernels were recorded for this case."
            self.set_class(not kernels.rows, "bare")
            self.show(len(kernels.rows), self._row)
            self._at = _before_the_gist(kernels)
            self.jump(1)

    def _tabs(self) -> Line:
        kernels, signs = self.kernels, {True: " ≠", False: " =", None: ""}
        return [
            (f"[{name}{signs[differs]}]", "chosen")
            if name == kernels.stage
            else (f" {name}{signs[differs]} ", "bad" if differs else "dim")
            for name, differs in kernels.stages.items()
        ]

    def rearrange(self) -> None:
        sentence = [[(fit(self.kernels.sentence, self.width), "accent")]] if self.kernels.sentence else []
        self.set_heading([self._tabs(), *sentence] if self.kernels.stages else [])
        self.go_to_line(self._at - _CONTEXT)

    def jump(self, direction: int) -> None:
        """To the next or the previous difference."""
        rows = self.kernels.rows
        starts = [n for n, row in enumerate(rows) if row.kind == "differs" != rows[n - 1].kind]
        if ahead := [n for n in starts[::direction] if (n - self._at) * direction > 0]:
            self._at = ahead[0]
        self.rearrange()
        place = f"difference {starts.index(self._at) + 1} of {len(starts)}; " if starts else ""
        self.set_titles(
            f"Kernels: {' │ '.join(self.kernels.titles)}" if rows else "Kernels",
            f"{place}H L scroll sideways" * bool(rows),
        )

    def scroll_sideways(self, columns: int) -> None:
        self.shift = max(0, self.shift + columns)
        self.refresh()

    def _row(self, index: int) -> Line:
        row = self.kernels.rows[index]
        if len(self.kernels.titles) == 1:
            return self._side(row, row.right, self.width, "")
        half = (self.width - 1) // 2
        return [*self._side(row, row.left, half, "-"), ("│", "faint"), *self._side(row, row.right, half, "+")]

    def _side(self, row: Row, side: Side | None, width: int, sign: str) -> Line:
        if side is None or side.number is None:
            return [(fit(f" {side.text}" if side else "", width), "bold resting" if row.kind == "title" else "dim")]
        fill = {"-": "bad-fill", "+": "good-fill"}[sign] if row.kind == "differs" else ""
        number, text = f"{side.number:>4}", _dedented(side.text, width)
        room, skip = width - len(number) - 1, self.shift
        if fill and row.left and row.right:
            skip += to_skip(_dedented(row.left.text, width), _dedented(row.right.text, width), room)
        code = text.lstrip(" ")
        spans = [
            (text[: len(text) - len(code)], ""),
            *_coloured(self.kernels.stage, code[: max(_LONGEST, skip + room)]),
        ]
        visible = [(part, f"{style} {fill}") for part, style in from_column(spans, skip, room)]
        return [(number, "faint"), (sign if fill else " ", f"bold {fill}"), *visible]

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        x = offset.x if offset and offset.y == 0 else -1
        for stage, (text, _) in zip(self.kernels.stages, self._tabs(), strict=True):
            if 0 <= x < len(text):
                self.post_message(self.StagePicked(stage))
            x -= len(text)
