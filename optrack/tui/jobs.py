"""The jobs that were started from here, with their output as it arrives."""

from textual.app import ComposeResult
from textual.binding import Binding

from optrack.model.text import clipped
from optrack.tui.job import Job
from optrack.tui.lines import Pane
from optrack.tui.page import Page
from optrack.tui.rows import Rows
from optrack.tui.styles import SIGNS, Line, fit_ends
from optrack.tui.written_ticket import VIEW, show_ticket


class JobsPage(Page):
    BINDINGS = [
        Binding("x", "cancel", "Cancel", tooltip="Cancel the job; a second time, kill it"),
        VIEW,
        Binding("escape", "leave", "Back", key_display="esc", tooltip="Go back; the job goes on"),
        Binding("y", "copy", "Copy command", tooltip="Copy the job's command"),
    ]
    NEEDS_RUNS = False

    def body(self) -> ComposeResult:
        self.listed: list[Job] = []
        self.rows, self.output = Rows(id="jobs"), Pane(id="output")
        yield self.rows
        yield self.output

    @property
    def current(self) -> Job | None:
        return self.listed[self.rows.cursor] if self.listed else None

    def inputs(self) -> object:
        return [(job.status, job.lines_read) for job in self.tui.jobs]

    def load(self) -> None:
        cursor = self.rows.cursor if len(self.listed) == len(self.tui.jobs) else 0
        self.listed = self.tui.jobs[::-1]
        self.rows.show_rows(
            len(self.listed), self._row, cursor, "None yet. C starts a check. On a case, r reruns it and B bisects."
        )
        self.rows.set_titles("Jobs")
        self.on_rows_moved()

    def _row(self, index: int) -> Line:
        words, state = self.listed[index].status
        sign, style = SIGNS[state]
        return [(f"{sign} {words:20} ", style), (fit_ends(self.listed[index].title, self.rows.width - 24), "")]

    def on_rows_moved(self) -> None:
        output, job = self.output, self.current
        output.set_titles("Output", "v shows the ticket" if job and job.tickets else "")
        if job:
            # The output is followed, unless the reader has scrolled up.
            top, following = output.scroll_offset.y, output.scroll_offset.y >= output.count - output.room
            output.write([[("$ ", "dim"), (clipped(job.command, 600), "accent")], [("\n".join(job.output.copy()), "")]])
            output.go_to_line(output.count if following else top)

    def action_cancel(self) -> None:
        if job := self.current:
            job.cancel()
            self.load_if_changed()

    def action_view_ticket(self) -> None:
        show_ticket(self, self.current)

    def action_copy(self) -> None:
        if job := self.current:
            self.tui.copy(job.command)
