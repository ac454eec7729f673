"""Searches along a line: named stacks, or an integer in a variable's value."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from optrack.config import settings
from optrack.diagnose.bisection.line import Change, changes, conclusion
from optrack.diagnose.bisection.search import Search
from optrack.diagnose.bisection.step import Step
from optrack.model.errors import InputError
from optrack.model.findings import Finding, Question
from optrack.model.text import listing
from optrack.model.variant import Variant, toggle
from optrack.workflows.requests import on_stack


def _along(
    search: Search, low: int, high: int, step_at: Callable[[int, bool], Step], blame: Callable[[Change], Finding]
) -> Finding:
    whole = search.differing(step_at(low, True), step_at(high, True))
    found = changes(whole, low, high, lambda n: step_at(n, False))
    return conclusion(whole, [(change.ends, blame(change)) for change in found])


def among_names(search: Search, noun: str, names: Sequence[str], step_at: Callable[[int, bool], Step]) -> Finding:
    """`step_at` takes a name's position, and whether that is an end."""

    def blame(change: Change) -> Finding:
        left, ends = [names[n] for n in change.among], change.ends
        does = f"{noun} that {ends.verb} the case ({ends.change})"
        if left[1:]:
            return Finding(None, f"The {does} is one of {listing(left, 12)}; no more can be tested.")
        return Finding(left[0], f"{left[0]} is the {does}.")

    return _along(search, 0, len(names) - 1, step_at, blame)


@dataclass(frozen=True)
class Stacks:
    """Named stacks of optrack.toml, oldest first."""

    question: ClassVar[Question] = "stack"
    names: Sequence[str]

    def find(self, search: Search) -> Finding:
        if len(self.names) < 2 or len(set(self.names)) < len(self.names):
            raise InputError("--stacks takes two or more different names, oldest first.")
        configured = settings.load()
        at = [on_stack(search.target, configured.named_stack(name), search.options, configured) for name in self.names]
        return among_names(search, "stack", self.names, lambda n, is_end: search.measure(self.names[n], at[n], is_end))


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

        def step_at(number: int, is_end: bool) -> Step:
            return search.measure(f"n={number}", search.target.under(self._toggle_at(number)), is_end)

        def blame(change: Change) -> Finding:
            left, does = change.among, f"value that {change.ends.verb} the case ({change.ends.change})"
            if len(left) > 1:
                return Finding(None, f"The {does} is from {left[0]} to {left[-1]}; no more can be tested.")
            sentence, log = f"n={left[0]} is the {does}.", search.probe.log_of(search.steps[f"n={left[0]}"])
            if passes := dict.fromkeys(re.findall(rf"BISECT: running pass \({left[0]}\) (.*)", log)):
                sentence += f" LLVM's pass at that step: {'; '.join(passes)}."
            return Finding(left[0], sentence)

        return _along(search, self.low, self.high, step_at, blame)
