"""Colours and signs. Every state has a sign or a word of its own, so colour is never the only clue."""

import os
from collections.abc import Callable, Sequence
from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from textual.theme import Theme

from optrack.model.results import Result
from optrack.model.text import printable

#: Text, and the names of its styles. Nothing is ever read as markup.
Span = tuple[str, str]
Line = list[Span]
#: A line to wrap, or a drawing that makes its own lines for a width.
Paragraph = Line | Callable[[int], list[Line]]

DARK = Theme(
    "optrack-dark", "#58a6ff", accent="#58a6ff", warning="#e3b341", error="#ff7b72", success="#56d364",
    foreground="#d5dce4", background="#0d1117", surface="#161b22", panel="#21262d", dark=True,
    variables={"border-blurred": "#3d444d"},
)  # fmt: skip
LIGHT = Theme(
    "optrack-light", "#0969da", accent="#0969da", warning="#8a5c00", error="#cf222e", success="#1a7f37",
    foreground="#1f2328", background="#ffffff", surface="#f6f8fa", panel="#e6eaef", dark=False,
    variables={"border-blurred": "#b7bfc8"},
)  # fmt: skip

#: Name: in the dark theme, and in the light one.
_STYLES = {
    "bold": ("bold", "bold"),
    "dim": ("#9198a1", "#59636e"),
    "faint": ("#4f5762", "#a9b2bc"),
    "accent": (DARK.primary, LIGHT.primary),
    "bad": (DARK.error, LIGHT.error),
    "good": (DARK.success, LIGHT.success),
    "warn": (DARK.warning, LIGHT.warning),
    "calm": ("#3a8a4a", "#3b9255"),
    "bad-fill": ("on #54181d", "on #ffdcd9"),
    "good-fill": ("on #123a20", "on #d3f5dc"),
    "warn-fill": ("on #453408", "on #fff1b8"),
    "cursor": ("on #1c3a63", "on #cfe6ff"),
    "resting": ("on #21262d", "on #e6eaef"),
    "chosen": ("bold #0d1117 on #58a6ff", "bold #ffffff on #0969da"),
    "keyword": ("#d2a8ff", "#8250df"),
    "literal": ("#79c0ff", "#0550ae"),
    "symbol": ("#ffa657", "#953800"),
}
#: An outcome, a change or a cell's state: its sign and its style.
SIGNS = {
    "pass": ("✓", "good"),
    "fail": ("✗", "bad"),
    "crash": ("!", "bad"),
    "timeout": ("T", "bad"),
    "flaky": ("~", "warn"),
    "xfail": ("x", "dim"),
    "xpass": ("+", "warn"),
    "skip": ("-", "dim"),
    "mixed": ("±", "warn"),
    "absent": ("·", "faint"),
    "running": ("…", "warn"),
    "regressed": ("▼", "bad"),
    "changed": ("≠", "bad"),
    "vanished": ("ø", "bad"),
    "appeared": ("*", "accent"),
    "fixed": ("▲", "good"),
    "slower": ("↘", "bad"),
    "faster": ("↗", "good"),
    "drift": ("≈", "warn"),
}
_BLOCKS = " ▁▂▃▄▅▆▇█"


@lru_cache(maxsize=1024)
def style_of(names: str, dark: bool, base: Style) -> Style:
    return sum((Style.parse(_STYLES[name][not dark] or "") for name in names.split()), base)


def state_of(result: Result | None) -> str:
    return "absent" if result is None else "flaky" if result.flaky else result.outcome


def tile(state: str, text: str) -> Span:
    """A cell of a grid: trouble is filled in, so that it stands out from a field of passes."""
    style = SIGNS[state][1]
    return text, "calm" if state == "pass" else f"{style} {style}-fill" if style in ("bad", "warn", "good") else style


def legend(states: Sequence[str]) -> str:
    return "  ".join(f"{SIGNS[state][0]} {state}" for state in states)


def plain(text: str) -> str:
    """As one line of the screen shows it. Only this has a width."""
    return text if text.isprintable() else printable(text).replace("\n", " ").replace("\t", " ")


def fit(text: str, width: int) -> str:
    """Exactly this wide."""
    text = plain(text)
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)) + "…"


def fit_ends(text: str, width: int) -> str:
    """Drops the middle, since the end of a case id or a toggle is what tells it from its neighbours."""
    text = plain(text)
    if cell_len(text) > width > 3:
        head = width // 3
        text = f"{set_cell_size(text, head)}…{set_cell_size(text[::-1], width - head - 1)[::-1]}"
    return fit(text, width)


def shortened(text: str, width: int) -> str:
    """At most this wide."""
    return fit_ends(text, width).rstrip()


def multiple(ratio: float) -> str:
    return f"{ratio:,.0f}" if 100 <= ratio < 1e7 else f"{ratio:.3g}"


def width_of(line: Line) -> int:
    return sum(cell_len(plain(text)) for text, _ in line)


def window(line: Line, skip: int, width: int) -> Line:
    """Exactly this wide, without the first characters, and marked where it is cut at the end."""
    rest = []
    for text, style in line:
        text = plain(text)
        rest.append((text[skip:], style))
        skip = max(0, skip - len(text))
    cut = width_of(rest) > width
    shown, room = [], width - cut
    for text, style in rest:
        used = max(0, min(room, cell_len(text)))
        shown.append((set_cell_size(text, used), style))
        room -= used
    return [*shown, ("…" if cut else " " * room, "dim")]


def to_skip(text: str, other: str, width: int) -> int:
    """How many of a line's first characters have to go for the place where it parts from the other to show."""
    same = len(os.path.commonprefix([text, other]))
    longest = max(len(text), len(other))
    in_sight = text == other or longest <= width or same <= width // 2
    return 0 if in_sight else min(same - width // 4, longest - width + 1)


def from_column(line: Line, skip: int, width: int) -> Line:
    """As `window`, and marked where its start is left out."""
    return [("…", "dim"), *window(line, skip, width - 1)] if skip else window(line, 0, width)


def bar(share: float, height: int) -> str:
    """A bar of a chart, from its top line to its bottom one. Even the lowest shows."""
    eighths = max(1, round(min(share, 1) * 8 * height))
    return "".join(_BLOCKS[max(0, min(8, eighths - 8 * level))] for level in reversed(range(height)))
