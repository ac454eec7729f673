"""Finds the smallest set of toggles that changes a case's outcome."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from optrack.model.errors import InputError
from optrack.model.options import as_words
from optrack.model.variant import Variant, parse_assignment, toggle
from optrack.runner.target import Target
from optrack.workflows.bisection.search import Finding, Search

#: Smaller sets than the one that halving found are tried too, as long as there are no more than this.
MOST_SMALLER_SETS = 32


def _needed(kept: list[str], candidates: list[str], changes: Callable[[Sequence[str]], bool]) -> list[str]:
    """Those of the candidates that `kept` needs, given that it changes the outcome with all of them and not alone."""
    if len(candidates) == 1:
        return candidates
    first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
    if changes([*kept, *first]):
        return _needed(kept, first, changes)
    from_second = _needed([*kept, *first], second, changes)
    if changes([*kept, *from_second]):
        return from_second
    return [*_needed([*kept, *from_second], first, changes), *from_second]


def smallest_set(names: list[str], changes: Callable[[Sequence[str]], bool]) -> list[str]:
    found, tried = _needed([], names, changes), 0
    for size in range(1, len(found)):
        tried += math.comb(len(names), size)
        if size > 1 and tried > MOST_SMALLER_SETS:
            break
        if smaller := next((subset for subset in combinations(names, size) if changes(subset)), None):
            return list(smaller)
    return found


def _without(target: Target, toggles: Mapping[str, Variant]) -> Target:
    """A toggle that the shell has already set would be on at both ends."""
    present = {**target.inherited, **target.given.env}
    values = [item for toggle in toggles.values() for item in toggle.env.items()]
    return target.under(Variant({name: None for name, value in values if present.get(name) == value}))


@dataclass(frozen=True)
class Toggles:
    """Suspects, each as K=V, K=@unset or config.NAME=V."""

    suspects: Sequence[str]

    def find(self, search: Search) -> Finding:
        assignments = [parse_assignment(text, "--toggle") for text in dict.fromkeys(as_words(self.suspects))]
        if not assignments or len(dict(assignments)) < len(assignments):
            raise InputError(
                "--toggle takes each name once, with one value; compare values with `optrack run --matrix`."
            )
        toggles = {"=".join(pair): toggle(*pair) for pair in assignments}
        base = _without(search.target, toggles)

        def point(chosen: Sequence[str]) -> tuple[str, Target]:
            ordered, target = [name for name in toggles if name in chosen], base
            for name in ordered:
                target = target.under(toggles[name])
            return " ".join(ordered) or "no toggle", target

        ends = search.differing(*(search.measure(*point(chosen), is_end=True) for chosen in ([], list(toggles))))
        found = smallest_set(list(toggles), lambda chosen: ends.side_of(search.measure(*point(chosen))) == "new")
        subject = (
            f"{found[0]} alone {ends.verb}"
            if len(found) == 1
            else f"It takes {' and '.join(found)} together: that {ends.verb}"
        )
        return Finding(found, f"{subject} the case ({ends.change}).")
