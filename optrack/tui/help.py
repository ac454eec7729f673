"""Every key of the screen below, taken from its bindings."""

from collections.abc import Iterable, Iterator

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from optrack.compare import query
from optrack.tui.dialogs import Overlay
from optrack.tui.lines import Pane, key_name
from optrack.tui.page import Page
from optrack.tui.result_text import section
from optrack.tui.styles import SIGNS, Line, fit

_MOVING = [
    Binding("↑ ↓ ← →", "", "Move; so do h j k l and the mouse"),
    Binding("pgup pgdn", "", "A page; so do ctrl+u and ctrl+d"),
    Binding("home end", "", "Top and bottom; so do g and G"),
    Binding("ctrl+p", "", "The command palette, with every action"),
]
_COLUMN = 66


def described(bindings: Iterable[BindingType]) -> Iterator[tuple[Binding, str]]:
    return ((b, b.tooltip or b.description) for b in bindings if isinstance(b, Binding))


class Help(Overlay):
    BINDINGS = [Binding("question_mark,q", "close")]

    def __init__(self, page: Page) -> None:
        super().__init__()
        self.page = page

    def compose(self) -> ComposeResult:
        yield Pane(id="help")

    def _keys(self, title: str, bindings: Iterable[BindingType]) -> list[Line]:
        keys = [
            [(f"{key_name(b):>13}  ", "accent bold"), (fit(text, _COLUMN - 15), "")] for b, text in described(bindings)
        ]
        return [[(fit(title, _COLUMN), "bold")], *keys]

    def on_lines_resized(self) -> None:
        page, pane = self.page, self.query_one(Pane)
        left = self._keys(self.app.current_mode.title(), type(page).BINDINGS)
        right = self._keys("Everywhere", [*_MOVING, *Page.BINDINGS, *self.app.BINDINGS])
        if pane.width >= 2 * _COLUMN:
            rows = range(max(len(left), len(right)))
            lines = [
                [*(left[n] if n < len(left) else [(" " * _COLUMN, "")]), *(right[n] if n < len(right) else [])]
                for n in rows
            ]
        else:
            lines = [*left, [], *right]
        if names := [f"{name}:" for fields in page.FIELDS for name in fields if name != query.TEXT]:
            rules = "A plain word matches anywhere; * and ? are wildcards; a,b is either; -word leaves out."
            lines += section("Filter", f"{' '.join(names)}  such as  {page.EXAMPLE}", rules)
        signs = [[(sign, style), (f" {state:11}", "")] for state, (sign, style) in SIGNS.items()]
        across = max(1, pane.width // 13)
        lines += [[], [("Signs", "accent bold")]]
        lines += [[span for pair in signs[n : n + across] for span in pair] for n in range(0, len(signs), across)]
        pane.write(lines)
        pane.set_titles("Keys", "↓ for more; " * (pane.count > self.size.height * 0.95 - 2) + "esc closes")
