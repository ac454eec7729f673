"""The first screen: two runs, the verdict, and the flips folded by cluster."""

from collections import Counter
from collections.abc import Hashable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal

from optrack.compare.clusters import Cluster
from optrack.model.flips import Flip
from optrack.model.results import OUTCOMES
from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.model.verdict import Gap
from optrack.present.review import Review
from optrack.present.sections import ClusterView, FlipsView, GapsView, gaps_views
from optrack.tui import flip_text, plot_text
from optrack.tui.folds import FLIP_FIELDS, Folds, Group, Overview, category, groups_of, identity, members, name_of
from optrack.tui.lines import Pane
from optrack.tui.names import Names
from optrack.tui.page import ACTIONS, FILTER, PAIR, Page
from optrack.tui.result_text import FullName
from optrack.tui.rows import Rows
from optrack.tui.styles import SIGNS, Line, Paragraph, multiple, state_of
from optrack.tui.workspace import SelectedCases

#: Where the runs' counts differ by `MANY_FLIPS`, this many are shown while the rest are read.
MANY_FLIPS, FIRST_FLIPS = 20_000, 500
_NARROW = 120
#: The columns of the list that its border, its cursor and a flip's signs take.
_BESIDE_NAME = 11


def _names(review: Review) -> Names:
    gaps = (gap.subject for view in gaps_views(review) for gap in view.gaps)
    return Names([*(flip.case for flip in review.flips), *gaps])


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

    def forget_pair(self) -> None:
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

        def read() -> tuple[Review, list[Line], list[Group], Names]:
            review = self.workspace.review(base, new)
            names = self.names if review is self.review else _names(review)
            return review, flip_text.review_header(review), groups_of(review, terms), names

        self.fetch("flips", read, lambda found: self._show(*found))

    def _read_first(self, base: Run, new: Run) -> tuple[Review, list[Group]]:
        review = self.workspace.db.views.first_flips(base, new, FIRST_FLIPS)
        return review, groups_of(review, self.terms)

    def _show_first(self, found: tuple[Review, list[Group]]) -> None:
        review, groups = found
        # A part can prove a failure, but never a pass.
        failed = [(f" {review.verdict} so far ", "bold bad bad-fill")] if review.comparison.blocking else []
        verdict = [*failed, ("  Reading the rest…", "dim")]
        self._show(review, flip_text.header(review.base, review.new, verdict), groups, _names(review))
        self.pending["rest"] = review
        self.call_after_refresh(self._read_the_rest)

    def _read_the_rest(self) -> None:
        self.cancel_queries("rest")
        self.load()

    def _show(self, review: Review, header: list[Line], groups: list[Group], names: Names) -> None:
        self.review, self.names = review, names
        self.header.write(header)
        hidden, count, total = Counter[str](), 0, len(review.flips)
        for group in groups:
            if category(group) in self.hidden:
                hidden[category(group)] += len(members(group))
            elif isinstance(group, Cluster):
                count += len(group.flips)
        shown = [group for group in groups if category(group) not in self.hidden]
        self._list(shown, "No flip matches." if total else "No flips.")
        self.on_resize()
        self.rows.set_titles(
            (f"{count:,} of " if count < total else "") + plural(total, "flip"),
            ", ".join(
                [f"{hidden[name]:,} {name} hidden" for name in sorted(self.hidden)]
                + ["with drift"] * self.workspace.drift
            ),
        )

    def on_resize(self) -> None:
        """In a narrow terminal, the list goes above the detail where names, plots or code would be cut short."""
        width = self.size.width
        wide = any(isinstance(group, Overview) for group in self.folds.groups[:1])
        self.set_class(width < _NARROW and (wide or self.names.longest > width * 0.45 - _BESIDE_NAME), "stacked")

    def _list(self, groups: list[Group], empty: str) -> None:
        if self.rows.count:
            group, flip = self.folds.at(self.rows.cursor)
            # From the top it stays at the top, where the worst is.
            self._place = (identity(group), flip and name_of(flip)) if self.rows.cursor else (None, None)
        self.folds.fill(groups)
        self.rows.show_rows(self.folds.count, self._row, self.folds.row_of(*self._place), empty)
        self.rows.set_titles("Flips")
        self.on_rows_moved()

    def _group_row(self, group: Group) -> Line:
        if isinstance(group, Overview):
            return [(f"  {group.title.partition(',')[0]}", "bold")]
        sign = "▾" if self.folds.is_open(group) else "▸"
        if isinstance(group, GapsView):
            return [(f"{sign} {group.title}", f"bold {flip_text.style_of_gaps(group)}")]
        title = f"{sign} {len(group.flips):,} {'known ' if group.known else ''}{group.change} "
        symptom = ", ".join(filter(None, [group.worsening, group.symptom]))
        symptom = f"(was {symptom})" if group.change == "fixed" and symptom else symptom
        # Two clusters may differ in nothing but the run that they start from, or their first difference.
        since, stage = group.flips[0].since, group.first_diff
        more = [group.known.issue if group.known else "", f"since {since.title}" if since else ""]
        more += [f"first diff: {stage}"] if stage else []
        rest = "  ".join(["", *filter(None, more), group.cause]) if self.rows.width > len(title + symptom) + 12 else ""
        return [(title, f"bold {flip_text.style_of_cluster(group)}"), (symptom, ""), (rest, "dim")]

    def _row(self, index: int) -> Line:
        group, flip = self.folds.at(index)
        if flip is None:
            return self._group_row(group)
        if isinstance(flip, Gap):
            return [("   ? ", "warn"), (f" {self.names.fit(flip.subject, self.rows.width - 8)}", "")]
        if flip.shift and not flip.subject.bad:
            moved = f"  {flip_text.moved_by(flip.shift)}"
            name = self.names.fit(flip.case, self.rows.width - 8 - len(moved))
            return [("   ", ""), SIGNS[flip.change], (f"  {name}", ""), (moved, "dim")]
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
        group, member = self.folds.at(self.rows.cursor)

        def read() -> list[Paragraph]:
            if isinstance(group, Overview):
                is_speed = group.section == "Speed"
                return plot_text.describe_numbers(review.numbers) if is_speed else flip_text.describe_effects(review)
            if isinstance(group, GapsView):
                return flip_text.describe_gap(
                    db, group, member if isinstance(member, Gap) else group.gaps[0], review.new
                )
            if isinstance(member, Flip):
                return [FullName(member.case), *flip_text.describe_flip(db, FlipsView(review, [member]))]
            return flip_text.describe_cluster(db, ClusterView(review, group.flips, group))

        title = name_of(member) if member else "Cluster" if isinstance(group, Cluster) else group.section
        self.fetch("detail", read, lambda lines: self._detail(title, lines))

    def _detail(self, title: str, lines: list[Paragraph]) -> None:
        self.detail.set_titles(title)
        self.detail.write(lines)

    def selected(self) -> SelectedCases | None:
        if self.review is None or not self.rows.count:
            return None
        group, flip = self.folds.at(self.rows.cursor)
        chosen = [flip] if flip else members(group)
        cases = [name_of(member) for member in chosen if isinstance(member, Flip) or member.kind != "set"]
        first = next((member for member in chosen if isinstance(member, Flip)), None)
        return self.workspace.select(first, cases, self.review.base, self.review.new) if cases else None

    def on_rows_chosen(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if self.rows.count:
            group, flip = self.folds.at(self.rows.cursor)
            self.tui.action_open_case() if flip else self.action_fold(not self.folds.is_open(group))

    def action_fold(self, is_open: bool, everything: bool = False) -> None:
        if self.rows.count:
            group, flip = self.folds.at(self.rows.cursor)
            self.folds.set_open(self.folds.groups if everything else [group], is_open)
            self.rows.show_rows(self.folds.count, self._row, self.folds.row_of(identity(group), flip and name_of(flip)))
            self.on_rows_moved()

    def action_fold_all(self) -> None:
        self.action_fold(not any(map(self.folds.is_open, self.folds.groups)), everything=True)

    def action_switch(self, name: str) -> None:
        if name == "drift":
            self.workspace.drift = not self.workspace.drift
        else:
            self.hidden ^= {name}
        self.load_if_changed()
