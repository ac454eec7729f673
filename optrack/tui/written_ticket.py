"""The tickets that a job wrote, to read and to copy."""

from pathlib import Path

from textual.app import ComposeResult
from textual.binding import Binding

from optrack.tui.dialogs import Overlay
from optrack.tui.job import Job
from optrack.tui.lines import Pane
from optrack.tui.page import Page
from optrack.tui.styles import Line

VIEW = Binding("v", "view_ticket", "Ticket", tooltip="Read the ticket that the job wrote")


class WrittenTicket(Overlay):
    BINDINGS = [Binding("q,v", "close"), Binding("y", "copy")]

    def __init__(self, page: Page, texts: dict[Path, str]) -> None:
        super().__init__()
        self._page, self._texts = page, texts

    def compose(self) -> ComposeResult:
        yield Pane(id="written")

    def on_mount(self) -> None:
        lines: list[Line] = []
        for path, text in self._texts.items():
            lines += [[(str(path), "dim")]]
            lines += [[(line, "accent bold" * line.startswith("#"))] for line in (*text.splitlines(), "")]
        pane = self.query_one(Pane)
        pane.write(lines)
        pane.set_titles("Ticket", "y copies it; esc closes")

    def action_copy(self) -> None:
        self.app.copy_to_clipboard("\n".join(self._texts.values()))
        self._page.tui.show_message("Copied the ticket.")


def show_ticket(page: Page, job: Job | None) -> None:
    try:
        texts = {path: path.read_text("utf-8", "replace") for path in job.tickets} if job else {}
    except OSError as error:
        return page.tui.show_message(f"Cannot read {error.filename}: {error.strerror}.", "error")
    if texts:
        page.app.push_screen(WrittenTicket(page, texts))
    else:
        page.tui.show_message("No ticket has been written for it here. A diagnosis or a bundle writes one.", "warning")
