"""Questions: a few lines of text, a choice of run, or yes or no."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from optrack.compare import query
from optrack.model.errors import InputError
from optrack.model.runs import Run
from optrack.model.text import printable
from optrack.tui import run_text
from optrack.tui.bars import Bar, key_item
from optrack.tui.rows import Rows

#: What is done once a dialog has closed.
AfterClose = Callable[[], object]


def _text(text: str) -> Content:
    return Content(printable(text))


def _input(value: str = "", placeholder: str = "") -> Input:
    field = Input(printable(value), placeholder, compact=True, select_on_focus=False)
    field.cursor_blink = False
    return field


class Overlay(ModalScreen[None]):
    BINDINGS = [Binding("escape", "close")]

    def action_close(self, then: AfterClose | None = None) -> None:
        # Over a slow link a second enter or escape can arrive before the first has closed it.
        if self.is_active:
            self.dismiss()
            if then:
                self.app.call_later(then)


class Dialog(Overlay):
    #: What enter does.
    verb = "OK"

    def __init__(self, title: str) -> None:
        super().__init__()
        self._heading = title

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as box:
            box.border_title = _text(self._heading)
            yield from self.body()
            bar = Bar()
            bar.set_items(
                [], [key_item(Binding("enter", "submit", self.verb)), key_item(Binding("esc", "close", "Cancel"))]
            )
            yield bar


class Form(Dialog):
    """`submit` checks the fields' values and says what to do. Where it raises InputError, the form stays open."""

    BINDINGS = [Binding("enter", "submit"), Binding("down", "app.focus_next"), Binding("up", "app.focus_previous")]

    def __init__(
        self, title: str, note: str, fields: Mapping[str, str], verb: str, submit: Callable[..., AfterClose]
    ) -> None:
        super().__init__(title)
        self._note, self._fields, self.verb, self._submit = note, fields, verb, submit

    def body(self) -> ComposeResult:
        yield Label(_text(self._note))
        for name, value in self._fields.items():
            yield Label(_text(name), classes="field")
            yield _input(value)
        yield Label(id="input-error")

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        try:
            then = self._submit(*(field.value.strip() for field in self.query(Input)))
        except InputError as error:
            self.query_one("#input-error", Label).update(_text(str(error)))
        else:
            self.action_close(then)


class RunPicker(Dialog):
    AUTO_FOCUS = "Rows"
    BINDINGS = [
        Binding("slash", "app.focus_next"),
        Binding("down", "step(1)"),
        Binding("up", "step(-1)"),
    ]
    verb = "Choose"

    def __init__(self, title: str, runs: Sequence[Run], current: Run | None, choose: Callable[[Run], None]) -> None:
        super().__init__(title)
        self._all = self._listed = list(reversed(runs))
        self._current, self._choose, self.rows = current, choose, Rows()

    def body(self) -> ComposeResult:
        yield _input(placeholder="/ filters: nightly driver:1222")
        yield self.rows

    def on_lines_resized(self) -> None:
        heading, row = run_text.table(self._listed, self.rows.width - 1)
        listed = self._listed
        cursor = next((n for n, run in enumerate(listed) if self._current and run.id == self._current.id), 0)
        self.rows.set_heading([[(" ", ""), *heading]])
        self.rows.show_rows(len(listed), lambda index: row(listed[index]), cursor, "No run matches.")

    def on_input_changed(self, event: Input.Changed) -> None:
        try:
            self._listed = query.select(query.parse(event.value, run_text.FIELDS), run_text.FIELDS, self._all)
        except InputError:
            self._listed = []
        self.on_lines_resized()

    def action_step(self, rows: int) -> None:
        self.rows.action_step(rows)

    def on_input_submitted(self) -> None:
        self.action_submit()

    def on_rows_chosen(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        if self._listed:
            self.action_close(partial(self._choose, self._listed[self.rows.cursor]))
