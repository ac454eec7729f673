"""The known issues, one for each ticket, worst first."""

from textual.app import ComposeResult
from textual.binding import Binding

from optrack import Database
from optrack.compare import query
from optrack.compare.tickets import DeviceState, State, Ticket
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.model.text import first_line, plural
from optrack.present import known
from optrack.tui.actions import Actions
from optrack.tui.lines import Pane
from optrack.tui.names import Names
from optrack.tui.page import BISECT, BUNDLE, FILTER, Page
from optrack.tui.result_text import FullName, fact
from optrack.tui.rows import Rows
from optrack.tui.styles import SIGNS, Line, Paragraph, Span, fit, width_of
from optrack.tui.workspace import SelectedCases

_SIGNS: dict[State | None, Span] = {
    "came back": SIGNS["regressed"],
    "failing": SIGNS["fail"],
    "passing": SIGNS["flaky"],
    "fixed": SIGNS["fixed"],
    "never failed": SIGNS["pass"],
    None: (SIGNS["absent"][0], "dim"),
}
_LABEL, _MOST_CASES = 12, 200
TICKET_FIELDS: query.Fields[Ticket] = {
    query.TEXT: lambda ticket: " ".join(
        [ticket.issue, ticket.owner or "", ticket.note or "", *ticket.cases, *(p.pattern for p in ticket.patterns)]
    ),
    "status": lambda ticket: ticket.state or "",
    "device": lambda ticket: " ".join(state.device for state in ticket.devices if state.state != "never failed"),
}


def _describe(ticket: Ticket) -> list[Paragraph]:
    """The state comes first, and the cases last, since a note can be long and they can be many."""
    facts = known.facts(ticket, _MOST_CASES)
    facts = {"state": facts.pop("state"), **facts}
    facts["limited to"] = known.limits(ticket)
    facts["cases"] = facts.pop("cases")
    signs = {known.state_line(state): _SIGNS[state.state] for state in ticket.devices}
    lines: list[Paragraph] = [FullName(ticket.issue)]
    for name, texts in facts.items():
        for number, text in enumerate(texts):
            label, value = fact("" if number else name, text, _LABEL)
            lines.append([label, signs[text], (" ", ""), value] if text in signs else [label, value])
    return lines


def _cases(state: DeviceState) -> list[str]:
    return list(state.failing or state.cases)


def _last_failure(db: Database, runs: list[Run], ticket: Ticket) -> Run:
    """Of its first case. The newest run may pass it, lack it, or show another bug than the ticket's."""
    state = ticket.devices[0]
    last, case = state.last_run, _cases(state)[0]
    for run in sorted(runs, key=lambda run: run.order, reverse=True):
        if run.purpose not in SIDE_PURPOSES and (run.setting, run.lane) == (last.setting, last.lane):
            result = db.views.result_in(run, case)
            went_wrong = result and not result.clean_pass and result.outcome != "skip"
            if result and went_wrong and any(pattern.covers(result, run.stack) for pattern in ticket.patterns):
                return run
    return last


class TicketsPage(Page):
    BINDINGS = [
        Binding("e", "edit", "Edit", tooltip="Change the ticket's URL, owner or note"),
        Binding("x", "remove", "Remove", tooltip="Remove the ticket, with all its patterns"),
        Binding("enter", "app.open_case", "Open", tooltip="Open its first case, where that last failed"),
        FILTER,
        Binding("r", "rerun", "Rerun", tooltip="Rerun its cases"),
        BISECT,
        BUNDLE,
        Binding("y", "copy", "Copy URL", tooltip="Copy the ticket's URL"),
    ]
    FIELDS = (TICKET_FIELDS,)
    EXAMPLE = "softmax status:failing device:b580"
    NEEDS_RUNS = False

    def body(self) -> ComposeResult:
        self.listed, self.names = list[Ticket](), Names()
        self._read_for: tuple[object, list[Ticket], dict[int, Run]] | None = None
        #: By the ticket's id.
        self._last_failures: dict[int, Run] = {}
        self.rows, self.detail = Rows(id="tickets"), Pane(id="ticket")
        self.rows.empty = "Following each ticket through the runs…"
        yield self.rows
        yield self.detail

    @property
    def current(self) -> Ticket | None:
        return self.listed[self.rows.cursor] if self.listed else None

    def inputs(self) -> object:
        return self.workspace.contents.version

    def load(self) -> None:
        workspace, inputs, terms = self.workspace, self.inputs(), self.terms

        def read() -> tuple[list[Ticket], int, dict[int, Run]]:
            found = self._read_for
            if found is None or found[0] != inputs:
                tickets, runs = workspace.db.tickets(), workspace.runs
                failures = {t.id: _last_failure(workspace.db, runs, t) for t in tickets if t.devices}
                found = self._read_for = inputs, tickets, failures
            return query.select(terms, TICKET_FIELDS, found[1]), len(found[1]), found[2]

        self.fetch("tickets", read, lambda found: self._show(*found))

    def _show(self, listed: list[Ticket], total: int, last_failures: dict[int, Run]) -> None:
        self._last_failures = last_failures
        kept = self.current and self.current.id
        cursor = next((n for n, ticket in enumerate(listed) if ticket.id == kept), self.rows.cursor)
        self.listed, self.names = listed, Names(ticket.issue for ticket in listed)
        empty = "No ticket matches." if total else "None yet. On a failing case or a cluster, m makes one."
        self.rows.show_rows(len(listed), self._row, cursor, empty)
        self.rows.set_titles(f"{len(listed):,} of " * (len(listed) < total) + plural(total, "ticket"))
        self.on_lines_resized()
        self.on_rows_moved()

    def on_lines_resized(self) -> None:
        ids = max([2, *(len(str(ticket.id)) for ticket in self.listed)])
        owners = min(16, max([5, *(width_of([(ticket.owner or "", "")]) for ticket in self.listed)]))
        issues = max(6, min(self.names.longest, max(self.rows.width * 2 // 5, self.rows.width // 2 - ids - owners)))
        self._widths = ids, issues, owners
        heading = f" {'id':>{ids}}  {'state':12}  {'cases':>5}  {'ticket':{issues}}  {'owner':{owners}}  note"
        self.rows.set_heading([[(heading, "dim bold")]] if self.listed else [])
        self.rows.refresh(layout=True)

    def _row(self, index: int) -> Line:
        ticket, (ids, issues, owners) = self.listed[index], self._widths
        sign, style = _SIGNS[ticket.state]
        return [
            (f"{ticket.id:>{ids}}  ", "dim"),
            (f"{sign} {ticket.state or 'no failure':10}  ", f"bold {style}"),
            (f"{len(ticket.cases):>5,}  {self.names.fit(ticket.issue, issues)}  ", ""),
            (f"{fit(ticket.owner or '', owners)}  ", "accent"),
            (first_line(ticket.note or ""), "dim"),
        ]

    def on_rows_moved(self) -> None:
        ticket = self.current
        self.detail.set_titles(ticket.issue if ticket else "")
        self.detail.write(_describe(ticket) if ticket else [])

    def selected(self) -> SelectedCases | None:
        """Its cases on the device where it stands worst."""
        ticket = self.current
        if ticket is None or not ticket.devices:
            return None
        run, good = self._last_failures[ticket.id], ticket.last_good
        same_device = good is not None and good.stack["device_name"] == run.stack["device_name"]
        return SelectedCases(run, _cases(ticket.devices[0]), good if same_device else None)

    def why_nothing_selected(self) -> str:
        return f"This ticket has no case yet: {known.NO_FAILURE}." if self.current else "There is no ticket."

    def on_rows_chosen(self) -> None:
        self.tui.action_open_case()

    def action_rerun(self) -> None:
        """As in the newest run, since the Python of an old failure would not say whether it is fixed now."""
        ticket = self.current
        state = ticket.devices[0] if ticket and ticket.devices else None
        self.tui.act("rerun", SelectedCases(state.last_run, _cases(state)) if state else None)

    def action_edit(self) -> None:
        if ticket := self.current:
            Actions(self.tui, self).edit_ticket(ticket)

    def action_remove(self) -> None:
        if ticket := self.current:
            Actions(self.tui, self).remove_ticket(ticket)

    def action_copy(self) -> None:
        if ticket := self.current:
            self.tui.copy(ticket.issue)
