"""Every run, newest first, with the trend of the pass rate."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal

from optrack.compare import query
from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.present.runs import pass_rates, percent
from optrack.tui import run_text
from optrack.tui.actions import Actions
from optrack.tui.lines import Lines, Pane
from optrack.tui.page import FILTER, REPORT, Page
from optrack.tui.rows import Rows
from optrack.tui.styles import Line, bar

_AXIS = 8


class RunsPage(Page):
    BINDINGS = [
        Binding("enter", "open", "Flips", tooltip="Compare the run with its baseline or predecessor"),
        Binding("space", "mark", "Mark two", tooltip="Mark a run; the second mark compares the two"),
        Binding("a", "accept", "Accept", tooltip="Accept the run as the baseline"),
        FILTER,
        REPORT,
    ]
    FIELDS = (run_text.FIELDS,)
    EXAMPLE = "label:nightly device:b580 driver:1222 status:incomplete"

    def body(self) -> ComposeResult:
        self.listed: list[Run] = []
        self.marked: int | None = None
        self.rows, self.detail, self.trend = Rows(id="runs"), Pane(id="run"), Lines(id="trend")
        self.trend.can_focus = False
        yield self.rows
        yield Horizontal(self.detail, self.trend, id="about")

    @property
    def current(self) -> Run | None:
        return self.listed[self.rows.cursor] if self.listed else None

    def inputs(self) -> object:
        return self.workspace.runs, self.workspace.pair

    def load(self) -> None:
        # At the top the cursor stays on the newest run; elsewhere it keeps to its own.
        kept = self.current.id if self.current and self.rows.cursor else None
        self.listed = query.select(self.terms, run_text.FIELDS, self.workspace.runs[::-1])
        cursor = next((n for n, run in enumerate(self.listed) if run.id == kept), 0)
        self.rows.show_rows(len(self.listed), self._row, cursor, "No run matches.")
        self.on_lines_resized()

    def on_lines_resized(self) -> None:
        heading, self._cells = run_text.table(self.listed, self.rows.width - 6)
        self.rows.set_heading([[(" " * 6, ""), *heading]])
        hint = (
            f"run {self.marked} is marked; mark another"
            if self.marked
            else "★ baseline  ↳ follow-up or trial  … incomplete"
        )
        self.rows.set_titles(plural(len(self.listed), "run"), hint)
        self.on_rows_moved()

    def _row(self, index: int) -> Line:
        run, (base, new) = self.listed[index], self.workspace.pair
        role = {base: ("base ", "dim"), new: ("new  ", "dim"), self.marked: ("mark ", "warn bold")}
        return [role.get(run.id, (" " * 5, "")), *self._cells(run)]

    def on_rows_moved(self) -> None:
        run = self.current
        self.detail.set_titles(run.title if run else "")
        self.fetch("detail", lambda: run_text.describe_run(self.workspace.db, run) if run else [], self.detail.write)
        lines = self._trend(run) if run else []
        self.trend.show(len(lines), lines.__getitem__)

    def _trend(self, run: Run) -> list[Line]:
        """Of the runs with the same cases on the same device model, since other runs' rates say nothing of it."""
        kind = run.baseline_key[:2], run.baseline_key[3:]
        like = [r for r in self.workspace.runs if (r.baseline_key[:2], r.baseline_key[3:]) == kind]
        like = [other for other in like if not other.why_no_verdict() and other.purpose != "trial"]
        self.trend.set_titles("Pass rate", f"{plural(len(like), 'run')} of these cases")
        room, height = max(1, self.trend.width - _AXIS), self.trend.size.height - 1
        if not like or height < 1:
            return []
        end = max(like.index(run) + 1 if run in like else len(like), room)
        like = like[max(0, end - room) : end]
        size = min(6, room // len(like))
        rates = [pass_rates(other.counts).rate or 0.0 for other in like]
        # One disastrous run would flatten all the others, so the lowest twentieth is left off the scale.
        low, high = sorted(rates)[len(rates) // 20], max(rates)
        low = min(rates) if low == high else low
        bars = [bar((rate - low) / (high - low) if high > low else rate, height) for rate in rates]
        labels = {height - 1: "≤" * (low > min(rates)) + percent(low) if high > low else "", 0: percent(high)}
        gap = " " * (size > 2)
        lines = [
            [(f"{labels.get(y, ''):>{_AXIS - 1}} ", "dim")]
            + [
                (b[y] * (size - len(gap)) + gap, "accent" if r is run else "faint")
                for r, b in zip(like, bars, strict=True)
            ]
            for y in range(height)
        ]
        indent = _AXIS + size * like.index(run) + (size - 1) // 2 if run in like else 0
        name = f"run {run.id}"
        fits = indent + len(name) + 2 <= self.trend.width
        pointer = " " * indent + f"▲ {name}" if fits else f"{name} ▲".rjust(indent + 1)
        return [*lines, [(pointer if indent else "", "accent")]]

    def on_rows_chosen(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if run := self.current:
            self.fetch("pair", lambda: self.workspace.pair_for(run), self.tui.show_flips)

    def action_mark(self) -> None:
        run, first = self.current, self.workspace.contents.by_id.get(self.marked or 0)
        self.marked = run.id if run and not first else None
        self.on_lines_resized()
        if run and first and run.id != first.id:
            base, new = sorted([first, run], key=lambda run: run.order)
            self.tui.show_flips((base.id, new.id))

    def action_accept(self) -> None:
        if run := self.current:
            Actions(self.tui, self).accept(run)
