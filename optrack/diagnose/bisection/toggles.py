"""Finds the smallest set of toggles that changes a case."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import ClassVar

from optrack.diagnose.bisection.igc_keys import is_pattern, search_keys
from optrack.diagnose.bisection.line import conclusion
from optrack.diagnose.bisection.search import Search
from optrack.diagnose.bisection.step import Step
from optrack.model.errors import InputError
from optrack.model.findings import Finding, Question
from optrack.model.options import as_words
from optrack.model.variant import UNSET, Variant, parse_assignment
from optrack.runner.target import Target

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


def _with(target: Target, assignments: Iterable[tuple[str, str]]) -> Target:
    for name, value in assignments:
        target = replace(target, given=target.given.with_toggle(name, value))
    return target


def _without(target: Target, assignments: Iterable[tuple[str, str]]) -> Target:
    """A toggle that the shell or the options have already set would be on at both ends."""
    present = Variant(target.inherited).overlaid(target.given)
    already_on = [name for name, value in assignments if present.with_toggle(name, value).key == present.key]
    return _with(target, ((name, UNSET) for name in already_on))


@dataclass(frozen=True)
class Toggles:
    """Suspects, each as K=V or config.NAME=V. The value @unset takes one away. IGC_* stands for IGC's own keys."""

    question: ClassVar[Question] = "toggle"
    suspects: Sequence[str]

    def find(self, search: Search) -> Finding:
        if any(map(is_pattern, as_words(self.suspects))):
            return search_keys(search, as_words(self.suspects))
        assignments = [parse_assignment(text, "--toggle") for text in dict.fromkeys(as_words(self.suspects))]
        if not assignments or len(dict(assignments)) < len(assignments):
            raise InputError(
                "--toggle takes each name once, with one value; compare values with `optrack run --matrix`."
            )
        toggles = {"=".join(pair): pair for pair in assignments}
        base = _without(search.target, assignments)

        def point(chosen: Sequence[str]) -> tuple[str, Target]:
            ordered = [name for name in toggles if name in chosen]
            return " ".join(ordered) or "no toggle", _with(base, (toggles[name] for name in ordered))

        ends = search.differing(*(search.measure(*point(chosen), is_end=True) for chosen in ([], list(toggles))))

        def step_with(chosen: Sequence[str]) -> Step:
            return search.measure(*point(chosen))

        found = smallest_set(list(toggles), lambda chosen: ends.side_of(step_with(chosen)) == "new")
        if (seen := ends.confirmed(ends.old, step_with(found))) is None:
            return conclusion(ends, [])
        subject = f"{found[0]} alone" if len(found) == 1 else f"It takes {' and '.join(found)} together: that"
        sentence = f"{subject} {seen.verb} the case ({seen.change})."
        if parts := [name for name in found if found[1:] and ends.side_of(step_with([name])) == "between"]:
            alone = (f"{name} ({search.gauge.change(ends.old, step_with([name]))})" for name in parts)
            sentence += f" There is more than one step, since each of these changes it alone: {'; '.join(alone)}."
        present = Variant(base.inherited).overlaid(base.given)
        # Of the suspects that break it, only taking all away was seen to pass.
        undone = [f"{name}={present.value_of(name)}" for name, _ in assignments]
        workaround = " ".join(undone if ends.worsening > 0 else found) if ends.worsening else None
        return Finding(found, sentence, workaround=workaround)
