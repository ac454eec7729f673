"""One case: its history, and all that a run recorded of it."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal

from optrack import Database
from optrack.model.cases import Case
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.present import plots, statistics
from optrack.tui.history_strip import HistoryStrip
from optrack.tui.kernels import KernelView, read_kernels
from optrack.tui.lines import Bar, Item, LogPane, Pane
from optrack.tui.page import ACTIONS, Page
from optrack.tui.plot_text import plotted
from optrack.tui.result_text import describe_result, differences, section
from optrack.tui.styles import Line, Paragraph
from optrack.tui.workspace import SelectedCases

PARTS = ("result", "log", "kernels")
#: From this size on, the three parts are shown together.
_ROOMY = 140, 40


def _numbers(db: Database, case: str, base: Run | None, run: Run) -> list[Line]:
    """The history of its measures on this run's device, and its kernels' statistics."""
    past = next((each for each in db.views.pasts(case) if any(run.key == other.key for other in each.runs)), None)
    title = f"Measures in {plots.span_of(past)}" if past else ""
    measures = [[], [(title, "accent bold")], *plotted(past, past.of_case(Case(case)))] if past else []
    rows = statistics.of_case(db.views.kernels_of(case, base), db.views.kernels_of(case, run))
    kernels: list[Line] = [line for name, said in rows for line in ([(name, "")], [("  ", ""), (said, "dim")])]
    return [*measures, *([[], [("Kernel statistics", "accent bold")], *kernels] if kernels else [])]


class CasePage(Page):
    AUTO_FOCUS = "#result"
    BINDINGS = [
        Binding("tab", "next_part(1)", "Part", tooltip="Go to the result, the log or the kernels"),
        Binding("left,h", "other_run(-1)", "Older", key_display="←", tooltip="The case in the run before"),
        Binding("right,l", "other_run(1)", "Newer", key_display="→", tooltip="The case in the run after"),
        Binding("d", "part('kernels')", "Diff", tooltip="Show the kernels and their diff"),
        Binding("s", "stage(1)", "Stage", tooltip="The kernels' next stage"),
        Binding("n", "jump(1)", "Next diff", tooltip="The next difference"),
        Binding("z", "zoom", "Zoom", tooltip="Give one part the whole screen"),
        *ACTIONS,
        Binding("shift+tab", "next_part(-1)", "The part before", show=False),
        Binding("S", "stage(-1)", "The kernels' previous stage", show=False),
        Binding("N", "jump(-1)", "The previous difference", show=False),
        Binding("shift+right,L", "scroll_sideways(16)", "Scroll the kernels right", show=False),
        Binding("shift+left,H", "scroll_sideways(-16)", "Scroll the kernels left", show=False),
        Binding("b", "pick_base", "Choose the run to compare with", show=False),
    ]

    def body(self) -> ComposeResult:
        self.part, self.zoomed = PARTS[0], False
        self.stage: str | None = None
        self.strip, self.parts = HistoryStrip(id="history"), Bar(id="parts")
        self.result, self.output, self.kernels = Pane(id="result"), LogPane(id="log"), KernelView(id="kernels")
        yield self.strip
        yield self.parts
        yield Horizontal(self.result, self.output, id="texts")
        yield self.kernels

    def selected(self) -> SelectedCases | None:
        return self.tui.open_case

    def inputs(self) -> object:
        return self.tui.open_case, self.workspace.contents.version, self.workspace.contents.issues

    def load(self) -> None:
        open_case, db = self.tui.open_case, self.workspace.db
        self.result.set_titles("Result")
        self.output.set_titles("Log")
        if open_case is None:
            self.strip.set_titles("No case is open")
            self.result.write([[("Press enter on a case in Flips, Timeline or Map.", "")]])
            return
        run, base, case = open_case.run, open_case.base, open_case.cases[0]
        self.stage = None

        def read() -> tuple[list[tuple[Run, Result]], list[Paragraph], str]:
            history, result = db.views.history(case), db.views.result_in(run, case)
            if result is None:
                return history, [[(f"{run.title} has no result for this case.", "")]], ""
            view = db.views.result(run, result, base)
            lines = describe_result(run, result, view, _numbers(db, case, base, run))
            lines += section(f"Since {base.title}", differences(base, run)) if base else []
            return history, lines, view.details.log or view.details.message

        def show(found: tuple[list[tuple[Run, Result]], list[Paragraph], str]) -> None:
            self.strip.show_history(found[0], run)
            self.strip.set_titles(case, f"{run.title}, against {base.title}" if base else run.title)
            self.result.write(found[1])
            self.output.write([[(found[2].rstrip(), "") if found[2] else ("No output was recorded.", "dim")]])
            self._load_kernels()

        self.fetch("case", read, show)

    def _load_kernels(self) -> None:
        if open_case := self.tui.open_case:
            arguments = self.workspace.db, open_case.cases[0], open_case.base, open_case.run, self.stage
            self.fetch("kernels", lambda: read_kernels(*arguments), self.kernels.show_kernels)

    def on_resize(self) -> None:
        single = self.zoomed or self.size.width < _ROOMY[0] or self.size.height < _ROOMY[1]
        for name in PARTS:
            self.query_one(f"#{name}").display = not single or name == self.part
        self.query_one("#texts").display = not single or self.part != "kernels"
        self.parts.display, self.strip.display = single, not self.zoomed
        tabs: list[Item] = [
            ([(f"[{name.title()}]", "chosen") if name == self.part else (f" {name.title()} ", "")], f"part('{name}')")
            for name in PARTS
        ]
        self.parts.set_items([([(" ", "")], ""), *tabs], [])

    def on_descendant_focus(self) -> None:
        if self.focused and self.focused.id in PARTS:
            self.part = self.focused.id or self.part

    def action_part(self, name: str) -> None:
        self.part = name
        self.on_resize()
        self.set_focus(self.query_one(f"#{name}"))

    def action_next_part(self, step: int) -> None:
        self.action_part(PARTS[(PARTS.index(self.part) + step) % len(PARTS)])

    def action_zoom(self) -> None:
        self.zoomed = not self.zoomed
        self.on_resize()

    def _open(self, run: Run, base: Run | None = None) -> None:
        """Against the base given, or else the run before it."""
        if open_case := self.tui.open_case:
            earlier = [other for other, _ in self.strip.entries if other.order < run.order]
            self.tui.open_case = SelectedCases(run, open_case.cases, base or next(reversed(earlier), None))
            self.load_if_changed()

    def action_other_run(self, step: int) -> None:
        if open_case := self.tui.open_case:
            order, runs = open_case.run.order, [run for run, _ in self.strip.entries][::step]
            if run := next((r for r in runs if (r.order > order if step > 0 else r.order < order)), None):
                self._open(run)

    def on_history_strip_picked(self, event: HistoryStrip.Picked) -> None:
        self._open(event.run)

    def action_pick_base(self) -> None:
        if open_case := self.tui.open_case:
            runs = [run for run, _ in self.strip.entries]
            self.tui.choose_run("Compare with", runs, open_case.base, lambda base: self._open(open_case.run, base))

    def on_kernel_view_stage_picked(self, event: KernelView.StagePicked) -> None:
        self.stage = event.stage
        self._load_kernels()

    def action_stage(self, step: int) -> None:
        self.action_part("kernels")
        if names := list(self.kernels.kernels.stages):
            now = self.stage if self.stage in names else self.kernels.kernels.stage
            self.stage = names[(names.index(now or "") + step) % len(names)]
            self._load_kernels()

    def action_jump(self, direction: int) -> None:
        self.action_part("kernels")
        self.kernels.jump(direction)

    def action_scroll_sideways(self, columns: int) -> None:
        self.kernels.scroll_sideways(columns)
