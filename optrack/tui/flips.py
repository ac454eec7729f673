"""The first screen: two runs, the verdict, and the flips folded by cluster."""

from collections import Counter
from collections.abc import Hashable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal

from optrack.compare.clusters import Cluster
from optrack.compare.comparison import Comparison, first_flips
from optrack.model.results import OUTCOMES
from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.present.review import Review
from optrack.tui import flip_text
from optrack.tui.folds import FLIP_FIELDS, Folds, category, identity, narrowed
from optrack.tui.lines import Pane
from optrack.tui.names import Names
from optrack.tui.page import ACTIONS, FILTER, PAIR, Page
from optrack.tui.result_text import FullName
from optrack.tui.rows import Rows
from optrack.tui.styles import SIGNS, Line, Paragraph, multiple, state_of
from optrack.tui.workspace import MANY_FLIPS, SelectedCases

#: Where the runs' counts differ by `MANY_FLIPS`, this many are shown while the rest are read.
FIRST_FLIPS = 500
_NARROW = 120
#: The columns of the list that its border, its cursor and a flip's signs take.
_BESIDE_NAME = 11


class FlipsPage(Page):
    BINDINGS = [
        Binding("enter", "open", "Open", tooltip="Open the case, or fold the cluster"),
        *PAIR,
        FILTER,
        *ACTIONS,
        Binding("K", "switch('known')", "Known", tooltip="Show or hide known issues"),
        Binding("F", "switch('flaky')", "Flaky", tooltip="Show or hide flaky cases"),
        Binding("D", "switch('drift')", "Drift", tooltip="Show or hide passing cases whose output changed"),
        Binding("s", "app.go('kernels')", "Show the kernels' statistics", show=False),
        Binding("left,h", "fold(False)", "Fold the cluster", show=False),
        Binding("right,l", "fold(True)", "Unfold the cluster", show=False),
        Binding("z", "fold_all", "Fold or unfold every cluster", show=False),
    ]
    FIELDS = (FLIP_FIELDS,)
    EXAMPLE = "op:cat* dtype:float64 change:regressed"

    def body(self) -> ComposeResult:
        self.review: Review | None = None
        self.folds, self.hidden = Folds(most_open=self.app.size.height // 2), set[str]()
        self.names = Names()
        #: The cluster and the case that the cursor returns to when the list is filled again.
        self._place: tuple[Hashable, str | None] = None, None
        self.header, self.rows, self.detail = Pane(id="header"), Rows(id="flips"), Pane(id="detail")
        yield self.header
        yield Horizontal(self.rows, self.detail, id="panes")

    def inputs(self) -> object:
        workspace = self.workspace
        return workspace.cache_key(workspace.base, workspace.new), workspace.drift, set(self.hidden)

    def refresh_detail(self) -> None:
        if self.review:
            self.on_rows_moved()

    def release_flips(self) -> None:
        self.review, self.names = None, Names()
        self.cancel_queries("flips", "rest")
        self._list([], "")

    def load(self) -> None:
        base, new = self.workspace.base, self.workspace.new
        if new is None:
            return
        if base is None:
            self.header.write(
                flip_text.header(None, new, [(" NO VERDICT: no earlier run shares a case ", "bold warn warn-fill")])
            )
            self._list([], "Nothing to compare with.")
            hint = "Press 3 to see its results, or b to choose a base."
            self.detail.write([[(f"{new.title}: {new.describe_counts()}.", "bold")], [(hint, "")]])
            return
        if self.review is None:
            self.header.write(flip_text.header(base, new, [("Comparing…", "dim")]))
            if sum(abs(base.counts.get(o, 0) - new.counts.get(o, 0)) for o in OUTCOMES) > 2 * MANY_FLIPS:
                self.fetch("flips", lambda: self._read_first(base, new), self._show_first)
                return
        terms = self.terms

        def read() -> tuple[Review, list[Line], list[Cluster], Names]:
            review = self.workspace.review(base, new)
            names = self.names if review is self.review else Names(flip.case for flip in review.flips)
            return review, flip_text.review_header(review), narrowed(review.clusters, terms), names

        self.fetch("flips", read, lambda found: self._show(*found))

    def _read_first(self, base: Run, new: Run) -> tuple[Review, list[Cluster]]:
        store = self.workspace.db.store
        flips = first_flips(store, base, new, FIRST_FLIPS)
        review = Review(store, Comparison(base, new, flips, 0, 0, 0))
        return review, narrowed(review.clusters, self.terms)

    def _show_first(self, found: tuple[Review, list[Cluster]]) -> None:
        review, clusters = found
        # A part can prove a failure, but never a pass.
        failed = [(f" {review.verdict} so far ", "bold bad bad-fill")] if review.comparison.blocking else []
        verdict = [*failed, ("  Reading the rest…", "dim")]
        self._show(
            review,
            flip_text.header(review.base, review.new, verdict),
            clusters,
            Names(flip.case for flip in review.flips),
        )
        self.pending["rest"] = review
        self.call_after_refresh(self._read_the_rest)

    def _read_the_rest(self) -> None:
        self.cancel_queries("rest")
        self.load()

    def _show(self, review: Review, header: list[Line], clusters: list[Cluster], names: Names) -> None:
        self.review, self.names = review, names
        self.on_resize()
        self.header.write(header)
        hidden = Counter[str]()
        for group in clusters:
            hidden[category(group)] += len(group.flips) * (category(group) in self.hidden)
        shown = [group for group in clusters if category(group) not in self.hidden]
        count, total = sum(len(group.flips) for group in shown), len(review.flips)
        self._list(shown, "No flip matches." if total else "No flips.")
        self.rows.set_titles(
            (f"{count:,} of " if count < total else "") + plural(total, "flip"),
            ", ".join(
                [f"{hidden[name]:,} {name} hidden" for name in sorted(self.hidden)]
                + ["with drift"] * self.workspace.drift
            ),
        )

    def on_resize(self) -> None:
        """In a narrow terminal, names that would be cut short beside the detail get the whole width above it."""
        width = self.size.width
        self.set_class(width < _NARROW and self.names.longest > width * 0.45 - _BESIDE_NAME, "stacked")

    def _list(self, clusters: list[Cluster], empty: str) -> None:
        if self.rows.count:
            group, flip = self.folds.at(self.rows.cursor)
            # From the top it stays at the top, where the worst is.
            self._place = (identity(group), flip and flip.case) if self.rows.cursor else (None, None)
        self.folds.fill(clusters)
        self.rows.show_rows(self.folds.count, self._row, self.folds.row_of(*self._place), empty)
        self.rows.set_titles("Flips")
        self.on_rows_moved()

    def _row(self, index: int) -> Line:
        group, flip = self.folds.at(index)
        if flip is None:
            known = "known " if group.known else ""
            title = f"{'▾' if self.folds.is_open(group) else '▸'} {len(group.flips):,} {known}{group.change} "
            worse = group.flips[0].worse
            symptom = (
                f"(was {group.symptom})"
                if group.change == "fixed" and group.symptom
                else f"{worse.name}, " + group.symptom
                if worse
                else group.symptom
            )
            # Two clusters may differ in nothing but their first difference.
            stage = f"  first diff: {group.first_diff}" if group.first_diff else ""
            cause = f"{stage}  {group.cause}" if self.rows.width > len(title + symptom) + 12 else ""
            cause = f"  {group.known.issue}{cause}" if group.known and cause else cause
            return [(title, f"bold {flip_text.style_of_cluster(group)}"), (symptom, ""), (cause, "dim")]
        before, after, ratio = SIGNS[state_of(flip.before)], SIGNS[state_of(flip.after)], flip.subject.error_ratio
        was, room = "was " * (flip.subject is not flip.after), self.rows.width - 8
        error = "" if ratio is None else f"  {was}{multiple(ratio)} × tol"
        error = error if room >= max(52, len(flip.case) + len(error)) else ""
        name = self.names.fit(flip.case, room - len(error))
        return [("  ", ""), before, ("→", "dim"), after, (f" {name}", ""), (error, "dim")]

    def on_rows_moved(self) -> None:
        db, review = self.workspace.db, self.review
        if review is None or not self.rows.count:
            self.cancel_queries("detail")
            self._detail("", [])
            return
        group, flip = self.folds.at(self.rows.cursor)
        self.fetch(
            "detail",
            lambda: (
                [FullName(flip.case), *flip_text.describe_flip(db, review, flip)]
                if flip
                else flip_text.describe_cluster(db, review, group)
            ),
            lambda lines: self._detail(flip.case if flip else "Cluster", lines),
        )

    def _detail(self, title: str, lines: list[Paragraph]) -> None:
        self.detail.set_titles(title)
        self.detail.write(lines)

    def selected(self) -> SelectedCases | None:
        if self.review is None or not self.rows.count:
            return None
        group, flip = self.folds.at(self.rows.cursor)
        cases: list[str] = [member.case for member in ([flip] if flip else group.flips)]
        return SelectedCases(self.review.new, cases, self.review.base)

    def on_rows_chosen(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if self.rows.count:
            group, flip = self.folds.at(self.rows.cursor)
            self.tui.action_go("case") if flip else self.action_fold(not self.folds.is_open(group))

    def action_fold(self, is_open: bool, everything: bool = False) -> None:
        if self.rows.count:
            group, flip = self.folds.at(self.rows.cursor)
            self.folds.set_open(self.folds.clusters if everything else [group], is_open)
            self.rows.show_rows(self.folds.count, self._row, self.folds.row_of(identity(group), flip and flip.case))
            self.on_rows_moved()

    def action_fold_all(self) -> None:
        self.action_fold(not any(map(self.folds.is_open, self.folds.clusters)), everything=True)

    def action_switch(self, name: str) -> None:
        if name == "drift":
            self.workspace.drift = not self.workspace.drift
        else:
            self.hidden ^= {name}
        self.load_if_changed()
