"""Lists and grids with a cursor."""

from collections.abc import Callable
from dataclasses import dataclass

from textual import events
from textual.binding import Binding
from textual.message import Message

from optrack.tui.lines import Lines
from optrack.tui.styles import Line, Span, fit, width_of


class Rows(Lines):
    BINDINGS = [Binding("enter", "choose", "Open", show=False)]
    cursor = 0

    @dataclass
    class Moved(Message):
        rows: "Rows"

    @dataclass
    class Chosen(Message):
        rows: "Rows"

    def show_rows(self, count: int, draw: Callable[[int], Line], cursor: int = 0, empty: str = "") -> None:
        self.cursor, self.empty = max(0, min(cursor, count - 1)), empty
        self.show(count, draw)
        self._follow_cursor()

    def _follow_cursor(self) -> None:
        top = max(min(self.scroll_offset.y, self.cursor, self.count - self.room), self.cursor - self.room + 1, 0)
        if self.size.height and top != self.scroll_offset.y:
            self.go_to_line(top)

    def rearrange(self) -> None:
        # A list that is as high as its rows was scrolled while it still had room for only one.
        if self.cursor < self.room:
            self.go_to_line(0)
        self._follow_cursor()

    def move_to(self, index: int) -> None:
        index = max(0, min(index, self.count - 1))
        if index != self.cursor:
            for row in (self.cursor, index):
                self.refresh_line(row + len(self.heading))
            self.cursor = index
            self._follow_cursor()
            self.post_message(self.Moved(self))

    def action_step(self, lines: int) -> None:
        self.move_to(self.cursor + lines)

    def action_choose(self) -> None:
        if self.count:
            self.post_message(self.Chosen(self))

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and offset.y >= len(self.heading):
            index = offset.y - len(self.heading) + self.scroll_offset.y
            if index < self.count:
                self.point_at(offset.x, index)
                if event.chain == 2:
                    self.action_choose()

    def point_at(self, x: int, index: int) -> None:
        self.move_to(index)

    def line_at(self, index: int) -> Line:
        line = super().line_at(index)
        if index != self.cursor:
            return [(" ", ""), *line]
        fill = "cursor" if self.has_focus else "resting"
        line = [("▌", "accent"), *line, (" " * (self.width - 1 - width_of(line)), "")]
        return [(text, f"{fill} {style}") for text, style in line]


class Cells(Rows):
    """Rows of a name and equally wide cells. The cursor is on one cell, and the columns scroll to follow it."""

    BINDINGS = [
        Binding("left,h", "sideways(-1)", "Left", show=False),
        Binding("right,l", "sideways(1)", "Right", show=False),
    ]
    column = columns = 0
    name_width = cell_width = 1
    _first = 0
    #: The heading's lines for the visible columns.
    head: Callable[[range], list[Line]] | None = None

    @property
    def in_view(self) -> range:
        fitting = max(1, (self.width - 1 - self.name_width) // self.cell_width)
        self._first = max(min(self._first, self.column, self.columns - fitting), self.column - fitting + 1, 0)
        return range(self._first, min(self.columns, self._first + fitting))

    def row(self, index: int, name: Span, cell: Callable[[int], Span]) -> Line:
        line = [(fit(name[0], self.name_width), name[1])]
        for column in self.in_view:
            text, style = cell(column)
            if (index, column) == (self.cursor, self.column):
                # Brackets, for a terminal without colours.
                text, style = f"[{text[1:-1]}]", "chosen"
            line.append((text, style))
        return line

    def lay_out(self) -> None:
        self.column = max(0, min(self.column, self.columns - 1))
        self.set_heading([[(" ", ""), *line] for line in self.head(self.in_view)] if self.head else [])

    def action_sideways(self, columns: int) -> None:
        self.column += columns
        self.lay_out()
        self.post_message(self.Moved(self))

    def point_at(self, x: int, index: int) -> None:
        self.move_to(index)
        if (column := self._first + (x - 1 - self.name_width) // self.cell_width) in self.in_view:
            self.action_sideways(column - self.column)
