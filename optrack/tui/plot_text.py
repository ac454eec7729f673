"""Numbers and their plots as paragraphs."""

from optrack.compare.series import Past, Series
from optrack.model.flips import Flip
from optrack.present import plots
from optrack.present.numbers import NumberRow, NumbersView
from optrack.tui.styles import Line, Paragraph

_STYLES = {"slower": "bad", "maybe_slower": "warn"}
_MOST_CASES = 10


def _marks(past: Past) -> list[Line]:
    return [[(f"{marks}  ", "accent"), (meaning, "dim")] for marks, meaning in plots.mark_lines(past)]


def _row(row: NumberRow, width: int) -> Line:
    style = f"{_STYLES.get(row.speed, '')} {'' if row.case else 'bold'}"
    lead = [(f"{plots.spark(row.series)}  ", _STYLES.get(row.speed, "calm")), (f"{row.change:{width}}  ", style)]
    return [*lead, (f"{row.name.strip()}: {row.detail}", "" if row.case else "bold")]


def describe_numbers(numbers: NumbersView) -> list[Paragraph]:
    rows = numbers.rows(_MOST_CASES)
    width = max((len(row.change) for row in rows), default=0)
    return [
        [(numbers.headline, "bold")],
        *([[(numbers.suspect, "warn")]] if numbers.suspect else []),
        *(_row(row, width) for row in rows),
        *([*_marks(numbers.past), [(numbers.legend(), "dim")]] if rows else []),
        *([(remark.describe(), "")] for remark in numbers.remarks),
    ]


def plotted(past: Past, series: list[Series]) -> list[Line]:
    return [*([(f"{plots.spark(each)}  ", "calm"), (plots.extremes(each), "")] for each in series), *_marks(past)]


def history_of_shift(numbers: NumbersView, flip: Flip) -> list[Line]:
    """Nothing, unless the flip is a measure of the case that has moved."""
    if not flip.shift or not (series := numbers.past.of_case(flip.case)) or flip.shift.kernel:
        return []
    return plotted(numbers.past, series)
