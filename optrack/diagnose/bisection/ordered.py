"""Searches along a line: named stacks, or an integer in a variable's value."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from optrack.config import settings
from optrack.diagnose.bisection.search import Ends, Search, Side
from optrack.model.errors import InputError
from optrack.model.findings import Finding, Question
from optrack.model.text import listing
from optrack.model.variant import Variant, toggle
from optrack.runner.target import Target
from optrack.workflows.requests import on_stack

_MOST_SKIPS = 12


def first_new(low: int, high: int, side_at: Callable[[int], Side]) -> range:
    """The positions where the change may lie, given `old` at low and `new` at high: one, unless some are skipped."""
    skipped: set[int] = set()
    while len(skipped) < _MOST_SKIPS:
        middle = (low + high) // 2
        nearby = (middle + offset for distance in range(_MOST_SKIPS + 1) for offset in (distance, -distance))
        position = next((n for n in nearby if low < n < high and n not in skipped), None)
        if position is None:
            break
        match side_at(position):
            case "old":
                low = position
            case "new":
                high = position
            case "skip":
                skipped.add(position)
    return range(low + 1, high + 1)


def _along(search: Search, low: int, high: int, point: Callable[[int], tuple[str, Target]]) -> tuple[Ends, range]:
    ends = search.differing(*(search.measure(*point(n), is_end=True) for n in (low, high)))
    return ends, first_new(low, high, lambda n: ends.side_of(search.measure(*point(n))))


@dataclass(frozen=True)
class Stacks:
    """Named stacks of optrack.toml, oldest first."""

    question: ClassVar[Question] = "stack"
    names: Sequence[str]

    def find(self, search: Search) -> Finding:
        if len(self.names) < 2 or len(set(self.names)) < len(self.names):
            raise InputError("--stacks takes two or more different names, oldest first.")
        configured = settings.load()
        stacks = [
            (name, on_stack(search.target, configured.named_stack(name), search.options, configured))
            for name in self.names
        ]
        ends, left = _along(search, 0, len(stacks) - 1, stacks.__getitem__)
        names = [stacks[n][0] for n in left]
        if len(names) > 1:
            return Finding(
                None,
                f"The first stack that {ends.verb} the case is one of {listing(names, 12)}; no more can be tested.",
            )
        return Finding(names[0], f"{names[0]} is the first stack that {ends.verb} the case ({ends.change}).")


@dataclass(frozen=True)
class Range:
    """The whole numbers from `low` to `high`, each put in place of {n} in a toggle's value."""

    question: ClassVar[Question] = "number"
    name: str
    template: str
    low: int
    high: int

    def _toggle_at(self, number: int) -> Variant:
        return toggle(self.name, self.template.replace("{n}", str(number)))

    def find(self, search: Search) -> Finding:
        if "{n}" not in self.template or self.low >= self.high:
            raise InputError("--range takes K=TEMPLATE with {n} in the template, then LOW and a greater HIGH.")
        ends, left = _along(search, self.low, self.high, lambda n: (f"n={n}", search.target.under(self._toggle_at(n))))
        if len(left) > 1:
            return Finding(
                None, f"The first n that {ends.verb} the case is from {left[0]} to {left[-1]}; no more can be tested."
            )
        sentence = f"n={left[0]} is the first value that {ends.verb} the case ({ends.change})."
        log = search.probe.log_of(search.steps[f"n={left[0]}"])
        if passes := dict.fromkeys(re.findall(rf"BISECT: running pass \({left[0]}\) (.*)", log)):
            sentence += f" LLVM's pass at that step: {'; '.join(passes)}."
        return Finding(left[0], sentence)
