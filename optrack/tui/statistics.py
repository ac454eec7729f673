"""The kernels whose statistics differ between the two runs, worst first."""

from textual.app import ComposeResult
from textual.binding import Binding

from optrack.compare import query
from optrack.compare.statistics import KernelComparison, KernelPair
from optrack.model.text import listing, plural
from optrack.present import statistics
from optrack.tui import flip_text
from optrack.tui.lines import Pane
from optrack.tui.names import Names
from optrack.tui.page import BISECT, BUNDLE, FILTER, MARK, PAIR, REPORT, Page
from optrack.tui.result_text import FullName, fact
from optrack.tui.rows import Rows
from optrack.tui.styles import Line, Paragraph, Span
from optrack.tui.workspace import SelectedCases

_STYLES = {"lost": "bad", "hurt": "bad", "changed": "warn", "gained": "accent", "helped": "good"}
_MOST_CASES = 50
KERNEL_FIELDS: query.Fields[KernelPair] = {
    query.TEXT: lambda pair: " ".join([pair.kernel, *pair.served]),
    "change": lambda pair: " ".join([pair.change, *pair.difference.events, pair.time.speed if pair.time else ""]),
}


def _change(pair: KernelPair) -> str:
    """A confirmed time says more than "hurt" or "helped". One that is faster but began to spill is neither."""
    speed = pair.time.speed if pair.time else ""
    return speed if (speed, pair.change) in (("slower", "hurt"), ("faster", "helped")) else pair.change


def _describe(pair: KernelPair) -> list[Paragraph]:
    sides = [
        statistics.stats_cells(side.stats) if side else ("absent", "", "", "", "") for side in (pair.before, pair.after)
    ]
    figures = zip(statistics.STATS_HEADER, *sides, strict=True)
    return [
        FullName(pair.kernel),
        [("; ".join(statistics.phrases(pair)), "")],
        *([(phrase, "bad")] for phrase in statistics.limit_phrases(pair)),
        *(fact(name, f"{old or '-'} → {new or '-'}", 14) for name, old, new in figures),
        fact("cases", listing(pair.served, _MOST_CASES), 14),
    ]


class StatisticsPage(Page):
    BINDINGS = [
        Binding("enter", "app.open_case", "Open", tooltip="Open the kernel's first case"),
        Binding("d", "app.act('diagnose')", "Diagnose", tooltip="Run every search, and write a ticket"),
        *(MARK, BISECT, BUNDLE),
        *PAIR,
        FILTER,
        REPORT,
    ]
    FIELDS = (KERNEL_FIELDS,)
    EXAMPLE = "softmax change:hurt,lost,slower"

    def body(self) -> ComposeResult:
        self.listed: list[KernelPair] = []
        self.header, self.rows, self.detail = Pane(id="header"), Rows(id="statistics"), Pane(id="figures")
        yield self.header
        yield self.rows
        yield self.detail

    def inputs(self) -> object:
        return self.workspace.cache_key(self.workspace.base, self.workspace.new)

    def forget_pair(self) -> None:
        self.cancel_queries("statistics")
        self._list([], "Comparing…")

    def load(self) -> None:
        base, new, terms = self.workspace.base, self.workspace.new, self.terms
        if new is None:
            return
        if base is None:
            self.header.write(flip_text.header(None, new))
            return self._list([], "Nothing to compare with. Press b to choose a base.")

        if not self.listed:
            self.header.write(flip_text.header(base, new))

        def read() -> tuple[Span, KernelComparison, list[KernelPair]]:
            review = self.workspace.review(base, new)
            found = review.records.kernels
            return flip_text.verdict_of(review), found, query.select(terms, KERNEL_FIELDS, list(found.kernels))

        self.fetch("statistics", read, lambda answer: self._show(*answer))

    def _show(self, verdict: Span, found: KernelComparison, listed: list[KernelPair]) -> None:
        reason = found.why_nothing_compared()
        summary: list[Line] = [] if reason else [[(statistics.headline(found), "bold")]]
        totals: list[Line] = [[(line, "dim")] for line in statistics.totals(found)]
        self.header.write(flip_text.header(found.base, found.new, [verdict], *summary) + totals)
        empty = "No kernel matches." if found.kernels else "No kernel differs."
        self._list(listed, f"Nothing to compare: {reason}." if reason else empty)
        if found.kernels:
            some = f"{len(listed):,} of " * (len(listed) < len(found.kernels))
            self.rows.set_titles(some + plural(len(found.kernels), "kernel"))

    def _list(self, listed: list[KernelPair], empty: str) -> None:
        # At the top the cursor stays on the worst; elsewhere it keeps to its own kernel.
        kept = self.listed[self.rows.cursor].kernel if self.listed and self.rows.cursor else None
        self.listed, self.names = listed, Names(pair.kernel for pair in listed)
        cursor = next((n for n, pair in enumerate(listed) if pair.kernel == kept), 0)
        self.rows.show_rows(len(listed), self._row, cursor, empty)
        self.rows.set_titles("Kernels")
        self.on_rows_moved()

    def _row(self, index: int) -> Line:
        pair = self.listed[index]
        width = min(self.names.longest, max(self.rows.width * 9 // 20, self.rows.width - 80))
        # A limit is what fails a check, so it comes before the row is cut off.
        summary = "; ".join([*statistics.limit_phrases(pair), *statistics.phrases(pair)])
        return [
            (f"{_change(pair):8}", f"bold {'bad' if pair.excesses else _STYLES[pair.change]}"),
            (f"{self.names.fit(pair.kernel, width)}  ", ""),
            (summary, "bad" if pair.excesses else "dim"),
        ]

    def on_rows_moved(self) -> None:
        pair = self.listed[self.rows.cursor] if self.listed else None
        self.detail.set_titles(pair.kernel if pair else "")
        self.detail.write(_describe(pair) if pair else [])

    def selected(self) -> SelectedCases | None:
        base, new = self.workspace.base, self.workspace.new
        if new is None or not self.listed:
            return None
        return SelectedCases(new, list(self.listed[self.rows.cursor].cases), base)

    def on_rows_chosen(self) -> None:
        self.tui.action_open_case()
