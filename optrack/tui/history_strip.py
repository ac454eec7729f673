"""One case across its runs: the outcomes, and above them its speed, or else its error against the tolerance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from textual import events
from textual.message import Message

from optrack.compare.series import Series
from optrack.model.measures import MEASURES, speed_among
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.present.plots import scale_of
from optrack.tui.lines import Lines
from optrack.tui.styles import SIGNS, Line, bar, state_of, tile

_AXIS, _UNIT = 10, 8


def _scale(ratios: Sequence[float]) -> tuple[int, int]:
    """Powers of ten for the bottom and the top, with the tolerance on the border between the two halves."""
    finite = [ratio for ratio in ratios if 0 < ratio < math.inf]
    low, high = min([0.1, *finite]), max([10, *finite])
    return max(-6, math.floor(math.log10(low))), min(12, math.ceil(math.log10(high)))


def _share(ratio: float, low: float, high: float) -> float:
    if not ratio < math.inf:
        return 1
    power = math.log10(max(ratio, 10**low))
    return 0.5 + 0.5 * power / (high if power > 0 else -low)


class HistoryStrip(Lines, can_focus=False):
    entries: Sequence[tuple[Run, Result]] = ()
    _first, _size_of_cell = 0, 3
    _chosen: int | None = None

    @dataclass
    class Picked(Message):
        run: Run

    def show_history(self, entries: Sequence[tuple[Run, Result]], chosen: Run) -> None:
        self.entries, self._chosen = entries, chosen.id
        self.rearrange()
        # The strip is as high as its lines, and was laid out before it had any.
        self.refresh(layout=True)

    def rearrange(self) -> None:
        room = self.width - _AXIS - _UNIT * any(result.measures for _, result in self.entries)
        narrowest = max([3, *(len(str(run.id)) + 1 for run, _ in self.entries)])
        size = self._size_of_cell = max(narrowest, min(7, room // max(1, len(self.entries))))
        fitting = max(1, room // size)
        at = next((n for n, (run, _) in enumerate(self.entries) if run.id == self._chosen), 0)
        self._first = max(0, min(at - fitting // 2, len(self.entries) - fitting))
        shown = self.entries[self._first : self._first + fitting]
        outcomes: Line = [("outcome ".rjust(_AXIS), "dim")]
        ids: Line = [
            (f"{'‹ ' * bool(self._first)}run{' ›' * (self._first + fitting < len(self.entries))} ".rjust(_AXIS), "dim")
        ]
        for run, result in shown:
            sign, here = SIGNS[state_of(result)][0].center(size - 2), run.id == self._chosen
            outcomes.append((f"[{sign}]", "chosen") if here else tile(state_of(result), f" {sign} "))
            ids.append((f" {run.id:^{size - 2}}".ljust(size), "accent bold" if here else "dim"))
        results = [result for _, result in shown]
        lines = [*(self._speed_chart(results) or self._chart([r.error_ratio for r in results])), outcomes, ids]
        self.show(len(lines), lines.__getitem__)

    def _speed_chart(self, shown: Sequence[Result]) -> list[Line]:
        if not (name := speed_among({name for result in shown for name in result.measures})):
            return []
        series = Series(name, [result.measures.get(name) for result in shown])
        scale, height, size = scale_of(series), 4 if self.app.size.height >= 36 else 2, self._size_of_cell
        labels = {0: f"{math.exp(scale.high):.4g} ", height - 1: f"{math.exp(scale.low):.4g} "}
        bars = [" " * height if value is None else bar(scale.share(value), height) for value in series.values]
        unit: Line = [(f" {MEASURES[name].unit}", "dim")]
        return [
            [
                (labels.get(y, "").rjust(_AXIS), "dim"),
                *((f" {b[y] * (size - 2)} ", "accent") for b in bars),
                *unit * (not y),
            ]
            for y in range(height)
        ]

    def _chart(self, shown: Sequence[float | None]) -> list[Line]:
        ratios = [result.error_ratio for _, result in self.entries if result.error_ratio is not None]
        if not ratios:
            return []
        height, size = 4 if self.app.size.height >= 36 else 2, self._size_of_cell
        low, high = _scale(ratios)
        labels = {
            0: f"{'1e' + str(high) if high > 3 else 10**high}× ",
            height - 1: f"{10**low:g}× ",
            height // 2: "≤ tol ",
            height // 2 - 1: "> tol ",
        }
        bars = [" " * height if ratio is None else bar(_share(ratio, low, high), height) for ratio in shown]
        return [
            [(labels[y].rjust(_AXIS), "dim")]
            + [(f" {b[y] * (size - 2)} ", "calm" if (r or 0) <= 1 else "bad") for r, b in zip(shown, bars, strict=True)]
            for y in range(height)
        ]

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        index = self._first + (offset.x - _AXIS) // self._size_of_cell if offset and offset.x >= _AXIS else -1
        if 0 <= index < len(self.entries):
            self.post_message(self.Picked(self.entries[index][0]))
