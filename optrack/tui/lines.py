"""The widgets that draw text. Only the visible lines are drawn, and all of them pass through `printable`."""

import textwrap
from collections.abc import Callable, Iterator, Sequence

from rich.segment import Segment
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from optrack.model.text import printable
from optrack.tui.styles import Line, Paragraph, plain, shortened, style_of, width_of

#: The columns of a border that its title cannot use.
TITLE_MARGIN = 6
_LEAST_ROOM = 16


class Lines(ScrollView, can_focus=True, inherit_bindings=False):
    """Any number of lines under a heading that stays in place."""

    ALLOW_SELECT = False
    BINDINGS = [
        Binding("down,j", "step(1)", "Down", show=False),
        Binding("up,k", "step(-1)", "Up", show=False),
        Binding("pagedown,ctrl+d", "page(1)", "Page down", show=False),
        Binding("pageup,ctrl+u", "page(-1)", "Page up", show=False),
        Binding("home,g", "to_end(-1)", "Top", show=False),
        Binding("end,G", "to_end(1)", "Bottom", show=False),
    ]
    count = 0
    heading: Sequence[Line] = ()
    #: Shown when there is no line.
    empty = ""
    _draw: Callable[[int], Line]
    _laid_out = Size(0, 0)
    _title = ""

    class Resized(Message):
        """A screen's own Resize can come before its widgets have their sizes."""

    def on_resize(self) -> None:
        if self.size != self._laid_out:
            self._laid_out = self.size
            self._fit_title()
            self.rearrange()
            self.post_message(self.Resized())

    def rearrange(self) -> None:
        """For another size."""

    @property
    def width(self) -> int:
        return self.scrollable_content_region.width

    @property
    def room(self) -> int:
        return max(1, self.size.height - len(self.heading))

    def show(self, count: int, draw: Callable[[int], Line]) -> None:
        self.count, self._draw = count, draw
        self.set_heading(self.heading)

    def set_heading(self, heading: Sequence[Line]) -> None:
        self.heading = heading
        self.virtual_size = Size(0, self.count + len(heading))
        self.refresh()

    def set_titles(self, title: str, foot: str = "") -> None:
        self._title, self.border_subtitle = plain(title), Content(plain(foot))
        self._fit_title()

    def _fit_title(self) -> None:
        # Textual would cut off the end, which is what tells a case from its neighbours.
        room = self.outer_size.width - TITLE_MARGIN
        self.border_title = Content(shortened(self._title, room) if room > 0 else self._title)

    def go_to_line(self, number: int) -> None:
        # How far it can scroll is otherwise stale until the next layout.
        self._scroll_update(self.virtual_size)
        self.scroll_to(y=number, animate=False, force=True)

    def action_step(self, lines: int) -> None:
        self.go_to_line(self.scroll_offset.y + lines)

    def action_page(self, pages: int) -> None:
        self.action_step(pages * self.room)

    def action_to_end(self, direction: int) -> None:
        self.action_step(direction * self.count)

    def line_at(self, index: int) -> Line:
        return self._draw(index)

    def _empty_line(self, index: int) -> Line:
        lines = textwrap.wrap(self.empty, max(10, self.width - 1), max_lines=self.room, placeholder="…")
        return [(f" {text}", "dim") for text in lines[index : index + 1]]

    def render_line(self, y: int) -> Strip:
        index = y - len(self.heading) + self.scroll_offset.y
        if y < len(self.heading):
            line = self.heading[y]
        else:
            line = self.line_at(index) if self.count > index else [] if self.count else self._empty_line(index)
        dark, base = self.app.current_theme.dark, self.rich_style
        strip = Strip([Segment(plain(text), style_of(names, dark, base)) for text, names in line])
        if strip.cell_length > self.width > 0:
            strip = Strip([*strip.crop(0, self.width - 1), Segment("…", base)])
        return strip.simplify().adjust_cell_length(self.size.width, base)


class Pane(Lines):
    """Paragraphs. The last span of each is wrapped, and hangs under the spans before it."""

    _paragraphs: Sequence[Paragraph] = ()
    _wrapped_at = 0

    def write(self, paragraphs: Sequence[Paragraph]) -> None:
        if paragraphs != self._paragraphs:
            self._paragraphs = paragraphs
            self._wrap()
            self.rewind()

    def rewind(self) -> None:
        self.go_to_line(0)

    def rearrange(self) -> None:
        if self.width != self._wrapped_at:
            self._wrap()
            # A pane that is as high as its text may have another height now.
            self.refresh(layout=True)

    def _wrap(self) -> None:
        self._wrapped_at = self.width
        lines = [line for paragraph in self._paragraphs for line in self._folded(paragraph)]
        self.show(len(lines), lines.__getitem__)

    def _folded(self, paragraph: Paragraph) -> Iterator[Line]:
        if callable(paragraph):
            yield from paragraph(self.width or 80)
            return
        *lead, (text, style) = paragraph or [("", "")]
        if (indent := width_of(lead)) > (self.width or 80) - _LEAST_ROOM and text:
            # As a plot in a narrow pane, beside which the text would have no room.
            yield lead
            lead, indent = [("  ", "")], 2
        room = max(10, (self.width or 80) - indent)
        for part in printable(text).expandtabs().split("\n"):
            fits = width_of([(part, "")]) <= room
            for piece in [part] if fits else (line.plain for line in Text(part).wrap(self.app.console, room)):
                yield [*lead, (piece, style)]
                lead = [(" " * indent, "")]


class LogPane(Pane):
    """Opens at its end, where the exception or a crash's last words are."""

    def rewind(self) -> None:
        self.go_to_line(self.count)

    def rearrange(self) -> None:
        super().rearrange()
        self.rewind()


#: Some text, and the action that a click on it runs.
Item = tuple[Line, str]


class Bar(Lines, can_focus=False):
    """The line of tabs at the top, or of keys at the bottom. It takes clicks."""

    _left: Sequence[Item] = ()
    _right: Sequence[Item] = ()
    _by_need: Sequence[Item] = ()

    def set_items(self, left: Sequence[Item], right: Sequence[Item], by_need: Sequence[Item] = ()) -> None:
        """What does not fit is dropped from the end of the left side, or of `by_need`, its items in another order."""
        if (left, right) != (self._left, self._right):
            self._left, self._right, self._by_need = left, right, by_need or left
            self.show(1, lambda _: [span for line, _ in self._placed() for span in line])

    def _placed(self) -> list[Item]:
        room, placed = self.width - sum(width_of(line) for line, _ in self._right), []
        for item in self._by_need:
            if width_of(item[0]) > room:
                break
            room -= width_of(item[0])
            placed.append(item)
        return [*(item for item in self._left if item in placed), ([(" " * room, "")], ""), *self._right]

    async def on_click(self, event: events.Click) -> None:
        x = event.x
        for line, action in self._placed():
            if 0 <= x < width_of(line) and action:
                await self.app.run_action(action, self.screen)
            x -= width_of(line)


def key_name(binding: Binding) -> str:
    return binding.key_display or binding.key.replace(",", " ")


def key_item(binding: Binding) -> Item:
    return [(f" {key_name(binding)}", "accent bold"), (f" {binding.description} ", "")], binding.action
