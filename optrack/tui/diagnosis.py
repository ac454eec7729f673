"""The failures that flipped between the two runs, with what searches have found out about each."""

from collections import defaultdict
from typing import NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical

from optrack.compare import query
from optrack.model.findings import SavedFinding
from optrack.model.flips import Flip
from optrack.model.text import plural
from optrack.present.review import Review
from optrack.tui import finding_text, flip_text, keys
from optrack.tui.actions import diagnosis_title
from optrack.tui.folds import FLIP_FIELDS
from optrack.tui.job import Job
from optrack.tui.lines import Lines, Pane
from optrack.tui.names import Names
from optrack.tui.page import FILTER, Page
from optrack.tui.result_text import FullName, outcome
from optrack.tui.rows import Rows
from optrack.tui.styles import SIGNS, Line, Paragraph, window
from optrack.tui.workspace import SelectedCases

_NOTHING_YET = (
    "Nothing has been found yet. Press d to look for the launch, the side, the LLVM pass and a workaround,"
    " and to write a ticket. B runs one search alone."
)
#: In fewer lines, the header gives way to the diffs.
_ROOMY_HEIGHT = 30


class Failure(NamedTuple):
    flip: Flip
    findings: list[SavedFinding]


def _failures(review: Review, terms: list[query.Term]) -> list[Failure]:
    """Those with a finding come first. A case that was fixed is listed only if it has one."""
    flips = query.select(terms, FLIP_FIELDS, list(review.flips))
    by_case = defaultdict(list)
    for saved in review.findings(*flips):
        by_case[saved.case].append(saved)
    found = [Failure(flip, by_case.get(flip.subject.where, [])) for flip in flips]
    listed = [each for each in found if each.findings or (each.flip.after and each.flip.after.bad)]
    return sorted(listed, key=lambda each: not each.findings)


class DiffView(Lines):
    BINDINGS = [Binding("right,l,L", "sideways(16)", show=False), Binding("left,h,H", "sideways(-16)", show=False)]
    _diff, _shift = "", 0

    def show_diff(self, diff: str) -> None:
        if diff != self._diff:
            self._diff, self._shift, lines = diff, 0, diff.splitlines()
            self.show(len(lines), lambda n: window(finding_text.diff_line(lines[n]), self._shift, self.width))
            self.go_to_line(0)

    def action_sideways(self, columns: int) -> None:
        self._shift = max(0, self._shift + columns)
        self.refresh()


class DiagnosisPage(Page):
    BINDINGS = [
        Binding("d", "app.act('diagnose')", "Diagnose", tooltip="Run every search, and write a ticket"),
        Binding("z", "zoom", "Zoom", tooltip="Give the IR diff the whole screen"),
        Binding("enter", "app.go('case')", "Open", tooltip="Open the case"),
        FILTER,
        *keys.PAIR,
        *keys.ACTIONS,
    ]
    FIELDS = (FLIP_FIELDS,)
    EXAMPLE = "op:cat* kind:mismatch"

    def body(self) -> ComposeResult:
        self.listed, self.names, self.zoomed = list[Failure](), Names(), False
        self.review: Review | None = None
        self._has_diffs = False
        #: The case that the cursor goes to when the list is filled again.
        self._wanted: str | None = None
        self.header, self.rows = Pane(id="header"), Rows(id="failures")
        self.answers, self.diff = Pane(id="answers"), DiffView(id="diff")
        yield Vertical(self.header, self.rows, self.answers, id="found")
        yield self.diff

    @property
    def current(self) -> Failure | None:
        return self.listed[self.rows.cursor] if self.listed else None

    def on_screen_resume(self) -> None:
        if case := self.tui.case_to_diagnose:
            self._wanted, self.tui.case_to_diagnose, self.loaded_for = case, None, None

    def inputs(self) -> object:
        workspace = self.workspace
        return workspace.cache_key(workspace.base, workspace.new), workspace.drift, workspace.contents.version

    def load_if_changed(self) -> None:
        super().load_if_changed()
        # A job's progress is shown without reading anything again.
        self.rows.refresh()
        self.on_rows_moved()

    def release_flips(self) -> None:
        self.cancel_queries("failures")
        self._list(None, [], Names(), "")

    def load(self) -> None:
        base, new, terms = self.workspace.base, self.workspace.new, self.terms
        if new is None:
            return
        self.header.write(flip_text.header(base, new))
        if base is None:
            return self._list(None, [], Names(), "Nothing to compare with. Press b to choose a base.")

        def read() -> tuple[Review, list[Failure], Names]:
            review = self.workspace.review(base, new)
            listed = _failures(review, terms)
            return review, listed, Names(each.flip.case for each in listed)

        empty = "No failure matches." if terms else "No case has begun to fail, or fails in a new way."
        self.fetch("failures", read, lambda found: self._list(*found, empty))

    def _list(self, review: Review | None, listed: list[Failure], names: Names, empty: str) -> None:
        wanted = self._wanted or (self.current and self.current.flip.case)
        self.review, self.listed, self.names, self._wanted = review, listed, names, None if review else wanted
        cursor = next((n for n, each in enumerate(listed) if each.flip.case == wanted), 0)
        self.rows.show_rows(len(listed), self._row, cursor, empty)
        self._has_diffs = any(saved.finding.diff for each in listed for saved in each.findings)
        answered = sum(bool(each.findings) for each in listed)
        self.rows.set_titles(f"{plural(len(listed), 'failure')}, {answered:,} with findings" if listed else "Failures")
        self.on_rows_moved()

    def _job(self, flip: Flip) -> Job | None:
        title = self.review and diagnosis_title(self.review.new, flip.case)
        return next((job for job in reversed(self.tui.jobs) if job.title == title), None)

    def _row(self, index: int) -> Line:
        flip, found = self.listed[index]
        job, width = self._job(flip), min(self.names.longest, self.rows.width * 3 // 5)
        said = ("; ".join(map(finding_text.culprit, found)), "bold") if found else ("no finding", "dim")
        running = [("diagnosing… ", "warn")] if job and job.running else []
        return [SIGNS[flip.change], (f" {self.names.fit(flip.case, width)}  ", ""), *running, said]

    def _describe(self, failure: Failure) -> list[Paragraph]:
        flip, found = failure
        lines: list[Paragraph] = [FullName(flip.case), [outcome(flip.before), (" → ", "dim"), outcome(flip.after)]]
        lines += finding_text.answers(found)
        if job := self._job(flip):
            words, state = job.status
            told = tuple(saved.finding.sentence for saved in found)
            lines.append([(f"{SIGNS[state][0]} Diagnosis: {words}", SIGNS[state][1]), ("  (job on screen 6)", "dim")])
            lines += [[("  ", ""), (line, "dim")] for line in job.output.copy() if not line.endswith(told)]
        elif not found:
            lines.append([(_NOTHING_YET, "dim")])
        return lines

    def on_rows_moved(self) -> None:
        failure = self.current
        self.answers.set_titles(failure.flip.case if failure else "")
        self.answers.write(self._describe(failure) if failure else [])
        saved = next((saved for saved in failure.findings if saved.finding.diff), None) if failure else None
        self.zoomed = self.zoomed and bool(saved)
        self.set_class(bool(saved), "with-diff")
        self.query_one("#found").display = not self.zoomed
        self.header.display = not self._has_diffs or self.size.height >= _ROOMY_HEIGHT
        if saved:
            self.diff.set_titles(finding_text.diff_title(saved), "z zooms; ← → scroll sideways")
        self.diff.show_diff(saved.finding.diff if saved else "")

    def on_resize(self) -> None:
        self.on_rows_moved()

    def selected(self) -> SelectedCases | None:
        review, failure = self.review, self.current
        return SelectedCases(review.new, [failure.flip.case], review.base) if review and failure else None

    def on_rows_chosen(self) -> None:
        self.tui.action_go("case")

    def action_zoom(self) -> None:
        self.zoomed = not self.zoomed
        self.on_rows_moved()
        self.set_focus(self.diff if self.zoomed else self.rows)

    def action_leave(self) -> None:
        self.action_zoom() if self.zoomed else super().action_leave()
