"""Questions: a few lines of text, a choice of run, or yes or no."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate

from textual import events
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
from optrack.tui.lines import Bar, Lines, key_item
from optrack.tui.rows import Rows
from optrack.tui.styles import Line, shortened

_TITLE = 70
#: What a wrapped line holds at least, the lines that a field takes, and those of an error.
_WRAPPED, _FIELD_LINES, _ERROR_LINES = 60, 3, 4
#: What is done once a dialog has closed.
AfterClose = Callable[[], object]
#: A form's fields by name: the text to start with, or the words to choose from.
Fields = Mapping[str, str | tuple[str, ...]]


def _text(text: str) -> Content:
    return Content(printable(text))


def _within(text: str, lines: int) -> Content:
    """A longer one would push the fields and the keys off the screen."""
    parts = text.split("\n")
    return Content("\n".join(shortened(part, max(1, lines // len(parts)) * _WRAPPED) for part in parts[:lines]))


def _input(value: str = "", placeholder: str = "") -> Input:
    field = Input(printable(value), placeholder, compact=True, select_on_focus=False)
    field.cursor_blink = False
    return field


class Choice(Lines):
    """One of a few words, side by side. The first is chosen at the start."""

    BINDINGS = [Binding("right,space", "choose(1)"), Binding("left", "choose(-1)")]

    def __init__(self, options: Sequence[str]) -> None:
        super().__init__()
        self._options, self.value = options, options[0]

    def _spans(self) -> Line:
        chosen = "chosen" if self.has_focus else "bold"
        return [(f" (•) {o} ", chosen) if o == self.value else (f" ( ) {o} ", "") for o in self._options]

    def on_mount(self) -> None:
        self.show(1, lambda _: self._spans())

    def action_step(self, lines: int) -> None:
        self.screen.focus_next() if lines > 0 else self.screen.focus_previous()

    def action_choose(self, step: int) -> None:
        self.value = self._options[(self._options.index(self.value) + step) % len(self._options)]
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        ends = accumulate(len(text) for text, _ in self._spans())
        self.value = next((o for o, end in zip(self._options, ends, strict=True) if event.x < end), self.value)
        self.refresh()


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
            box.border_title = _text(shortened(self._heading, _TITLE))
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
        self, title: str, note: str, fields: Fields, verb: str, submit: Callable[..., AfterClose], error: str = ""
    ) -> None:
        super().__init__(title)
        self._error = error
        self._note, self._fields, self.verb, self._submit = note, fields, verb, submit

    def body(self) -> ComposeResult:
        # The border and the keys take three lines.
        yield Label(_within(self._note, self.app.size.height - 3 - _ERROR_LINES - _FIELD_LINES * len(self._fields)))
        for name, value in self._fields.items():
            yield Label(_text(name), classes="field")
            yield _input(value) if isinstance(value, str) else Choice(value)
        yield Label(_within(self._error, _ERROR_LINES), id="input-error")

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_submit(self) -> None:
        fields = [field for field in self.query("*") if isinstance(field, Input | Choice)]
        try:
            then = self._submit(*(field.value.strip() for field in fields))
        except InputError as error:
            self.query_one("#input-error", Label).update(_within(str(error), _ERROR_LINES))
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
