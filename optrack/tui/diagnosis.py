"""The failures that flipped between the two runs, with what searches have found out about each."""

from collections import defaultdict
from dataclasses import dataclass, field

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical

from optrack.compare import query
from optrack.model.findings import SavedFinding
from optrack.model.flips import Flip
from optrack.model.text import plural
from optrack.present.results import outcome_word
from optrack.present.review import Review, elsewhere
from optrack.tui import flip_text
from optrack.tui.actions import diagnosis_title
from optrack.tui.folds import FLIP_FIELDS
from optrack.tui.job import Job
from optrack.tui.lines import Lines, Pane
from optrack.tui.names import Names
from optrack.tui.page import ACTIONS, FILTER, PAIR, Page
from optrack.tui.result_text import FullName, answers, counterparts, culprit, diff_title, diff_window, fact, outcome
from optrack.tui.rows import Rows
from optrack.tui.styles import SIGNS, Line, Paragraph, Span, shortened
from optrack.tui.workspace import SelectedCases
from optrack.tui.written_ticket import VIEW, show_ticket

_NOTHING_YET = (
    "Nothing has been found yet. Press d to look for the launch, the side, the LLVM pass and a workaround,"
    " and to write a ticket. B runs one search alone."
)
#: In fewer lines, the header shrinks to the verdict, to leave room for the diffs.
_ROOMY_HEIGHT = 30


@dataclass(frozen=True)
class Failures:
    #: Those with a finding come first.
    flips: list[Flip] = field(default_factory=list)
    #: By case, and only for those that have any, since there can be 75,000 that have none.
    findings: dict[str, list[SavedFinding]] = field(default_factory=dict)
    names: Names = field(default_factory=Names)


def _fails(flip: Flip) -> bool:
    """Or it is slower, past a limit or has drifted, which is chased in the same way."""
    worse = flip.change == "drift" or (flip.shift is not None and flip.change != "faster")
    return flip.after is not None and (flip.after.bad or worse)


def _failures(review: Review, terms: list[query.Term]) -> Failures:
    """A case that was fixed is listed only if it has a finding."""
    flips = query.select(terms, FLIP_FIELDS, list(review.flips))
    by_sample: dict[str, list[SavedFinding]] = defaultdict(list)
    for saved in review.findings(*flips):
        by_sample[saved.case].append(saved)
    answered = [flip for flip in flips if flip.subject.where in by_sample] if by_sample else []
    findings: dict[str, list[SavedFinding]] = {flip.case: by_sample[flip.subject.where] for flip in answered}
    listed = answered + [flip for flip in flips if flip.case not in findings and _fails(flip)]
    return Failures(listed, findings, Names(flip.case for flip in listed))


class DiffView(Lines):
    BINDINGS = [Binding("right,l,L", "sideways(16)", show=False), Binding("left,h,H", "sideways(-16)", show=False)]
    _diff, _shift = "", 0

    def show_diff(self, diff: str) -> None:
        if diff != self._diff:
            self._diff, self._shift, lines = diff, 0, diff.splitlines()
            others = {n: lines[other] for n, other in counterparts(lines).items()}
            self.show(len(lines), lambda n: diff_window(lines[n], others.get(n), self._shift, self.width))
            self.go_to_line(0)

    def action_sideways(self, columns: int) -> None:
        self._shift = max(0, self._shift + columns)
        self.refresh()


class DiagnosisPage(Page):
    BINDINGS = [
        Binding("d", "diagnose", "Diagnose", tooltip="Run every search, and write a ticket"),
        VIEW,
        Binding("z", "zoom", "Zoom", tooltip="Give the IR diff the whole screen"),
        Binding("enter", "app.open_case", "Open", tooltip="Open the case"),
        FILTER,
        *PAIR,
        *ACTIONS,
    ]
    FIELDS = (FLIP_FIELDS,)
    EXAMPLE = "op:cat* kind:mismatch"

    def body(self) -> ComposeResult:
        self.failures, self.zoomed = Failures(), False
        self.review: Review | None = None
        self._verdict: Line = []
        self._has_diffs = False
        #: The case that was selected on the screen before, and the one that the cursor was on here.
        self._wanted: str | None = None
        self._kept: str | None = None
        #: The wanted case, if it is not listed. Unless that is said, the one under the cursor is taken for it.
        self._missing = ""
        self.header, self.rows = Pane(id="header"), Rows(id="failures")
        self.answers, self.diff = Pane(id="answers"), DiffView(id="diff")
        yield Vertical(self.header, self.rows, self.answers, id="found")
        yield self.diff

    @property
    def current(self) -> Flip | None:
        return self.failures.flips[self.rows.cursor] if self.failures.flips else None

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
        self._show_current()

    def forget_pair(self) -> None:
        self.cancel_queries("failures")
        self._missing = ""
        self._list(None, Failures(), "Comparing…")

    def load(self) -> None:
        base, new, terms = self.workspace.base, self.workspace.new, self.terms
        if new is None:
            return
        if self.review is None:
            self._show_header()
        if base is None:
            return self._list(None, Failures(), "Nothing to compare with. Press b to choose a base.")

        def read() -> tuple[Review, Span, Failures]:
            review = self.workspace.review(base, new)
            return review, flip_text.verdict_of(review), _failures(review, terms)

        def show(found: tuple[Review, Span, Failures]) -> None:
            review, verdict, failures = found
            self._verdict = [verdict]
            none = "No case has begun to fail, or fails in a new way."
            none = "No failure is known, but there is no verdict." if review.comparison.why_no_verdict() else none
            self._list(review, failures, "No failure matches." if terms else none)

        self.fetch("failures", read, show)

    def _list(self, review: Review | None, failures: Failures, empty: str) -> None:
        kept, flips = self.current.case if self.current else self._kept, failures.flips
        places = {flip.case: n for n, flip in enumerate(flips) if flip.case in (self._wanted, kept)}
        if review and self._wanted:
            self._missing = "" if self._wanted in places else self._wanted
            kept, self._wanted = kept if self._missing else self._wanted, None
        self.review, self.failures, self._kept = review, failures, kept
        self.rows.show_rows(len(flips), self._row, next((n for case, n in places.items() if case == kept), 0), empty)
        self._has_diffs = any(saved.finding.diff for found in failures.findings.values() for saved in found)
        self._show_current()

    def _job(self, flip: Flip) -> Job | None:
        title = self.review and diagnosis_title(self.review.new, flip.case)
        return next((job for job in reversed(self.tui.jobs) if job.title == title), None)

    def _row(self, index: int) -> Line:
        flip, names = self.failures.flips[index], self.failures.names
        found, job = self.failures.findings.get(flip.case), self._job(flip)
        said = ("; ".join(map(culprit, found)), "bold") if found else ("no finding", "dim")
        known = [("known; ", "dim")] if flip.known else []
        running = [("diagnosing… ", "warn")] if job and job.running else []
        name = names.fit(flip.case, min(names.longest, self.rows.width * 3 // 5))
        return [SIGNS[flip.change], (f" {name}  ", ""), *running, *known, said]

    def _describe(self, flip: Flip, found: list[SavedFinding]) -> list[Paragraph]:
        sides = (flip.before, flip.since), (flip.after, flip.found_in)
        states = [outcome_word(result) + elsewhere(run) for result, run in sides]
        states = [*self.review.row(flip)[1:3]] if self.review and (flip.shift or flip.change == "drift") else states
        before, after = outcome(flip.before, states[0]), outcome(flip.after, states[1])
        lines: list[Paragraph] = [FullName(flip.case), [before, (" → ", "dim"), after]]
        if self.review and (flip.shift or flip.change == "drift"):
            lines.append([(self.review.summary(flip), "")])
        if flip.known:
            lines.append(fact("known", flip.known.issue, 6))
        if self.review and not _fails(flip):
            lines.append([(f"Found about its failure in {self.review.base.title}:", "dim")])
        job = self._job(flip)
        if job is None:
            return [*lines, *(answers(found) or [[(_NOTHING_YET, "dim")]])]
        (words, state), told = job.status, tuple(saved.finding.sentence for saved in found)
        status = [
            (f"{SIGNS[state][0]} Diagnosis: {words}", SIGNS[state][1]),
            ("  (v shows the ticket)" if job.tickets else "  (job on screen 6)", "dim"),
        ]
        output = [[("  ", ""), (line, "dim")] for line in job.output.copy() if not line.endswith(told)]
        # The last line is the step under way, the ticket's path or the error, and a small pane shows only its top.
        return [*lines, status, *output[-1:], *answers(found), *output[:-1]]

    def on_rows_moved(self) -> None:
        self._missing = ""
        self._show_current()

    def _show_header(self) -> None:
        review, base, new = self.review, self.workspace.base, self.workspace.new
        if review is None:
            self.header.write(flip_text.header(base, new) if new else [])
        elif self._has_diffs and self.size.height < _ROOMY_HEIGHT:
            self.header.write([[(f"run {review.base.id} → run {review.new.id} ", "bold"), *self._verdict]])
        else:
            self.header.write(flip_text.header(review.base, review.new, self._verdict))

    def _show_current(self) -> None:
        flip, failures = self.current, self.failures
        found = failures.findings.get(flip.case, []) if flip else []
        self.answers.set_titles(flip.case if flip else "")
        self.answers.write(self._describe(flip, found) if flip else [])
        saved = next((saved for saved in found if saved.finding.diff), None)
        self.zoomed = self.zoomed and bool(saved)
        self.set_class(bool(saved), "with-diff")
        self.query_one("#found").display = not self.zoomed
        self._show_header()
        title = f"{plural(len(failures.flips), 'failure')}, {len(failures.findings):,} with findings"
        missing = f"{shortened(self._missing, 40)} is not in this list" if self._missing else ""
        self.rows.set_titles(title if flip else "Failures", missing)
        if saved:
            self.diff.set_titles(diff_title(saved), "z zooms; ← → scroll sideways")
        elif self.diff.has_focus:
            self.set_focus(self.rows)
        self.diff.show_diff(saved.finding.diff if saved else "")

    def on_resize(self) -> None:
        self._show_current()

    def selected(self) -> SelectedCases | None:
        review, flip = self.review, self.current
        return self.workspace.select(flip, [flip.case], review.base, review.new) if review and flip else None

    def action_diagnose(self) -> None:
        if self.review and self.current and not _fails(self.current):
            self.tui.show_message(f"It does not fail in {self.review.new.title}. x swaps the two runs.", "warning")
        else:
            self.tui.act("diagnose", self.selected())

    def action_view_ticket(self) -> None:
        show_ticket(self, self.current and self._job(self.current))

    def on_rows_chosen(self) -> None:
        self.tui.action_open_case()

    def action_zoom(self) -> None:
        self.zoomed = not self.zoomed
        self._show_current()
        self.set_focus(self.diff if self.zoomed else self.rows)

    def action_filter(self) -> None:
        self.zoomed = False
        self._show_current()
        super().action_filter()

    def action_leave(self) -> None:
        self.action_zoom() if self.zoomed else super().action_leave()
