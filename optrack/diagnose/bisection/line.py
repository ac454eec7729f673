"""Searches along a line of points for each place where the case changes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

from optrack.diagnose.bisection.gauges import LEAST_SHARE
from optrack.diagnose.bisection.search import Ends
from optrack.diagnose.bisection.step import Step
from optrack.model.findings import Finding

_MOST_SKIPS, _MOST_CHANGES = 12, 4


def _untried(low: int, high: int, skipped: set[int]) -> int | None:
    """What cannot be tested often lies together, so the search closes in on that from both sides."""
    gaps = [(a, b) for a, b in pairwise([low, *sorted(n for n in skipped if low < n < high), high]) if b - a > 1]
    widest = max(gaps, key=lambda gap: (low in gap or high in gap, gap[1] - gap[0]), default=None)
    return None if widest is None else sum(widest) // 2


def places(low: int, high: int, judged: Callable[[int], bool], differ: Callable[[int, int], bool]) -> Iterator[range]:
    """For each change between two points that differ, where it may lie: at one point, unless some cannot be judged."""
    skipped: set[int] = set()

    def within(low: int, high: int) -> Iterator[range]:
        while len(skipped) < _MOST_SKIPS and (middle := _untried(low, high, skipped)) is not None:
            if judged(middle):
                # Both are asked while that point is still in place.
                for half in [half for half in ((low, middle), (middle, high)) if differ(*half)]:
                    yield from within(*half)
                return
            skipped.add(middle)
        yield range(low + 1, high + 1)

    return within(low, high)


class Change(NamedTuple):
    #: The points of which one made it.
    among: range
    #: The steps on either side of those.
    ends: Ends


def changes(whole: Ends, low: int, high: int, step_at: Callable[[int], Step]) -> list[Change]:
    """The first few, in order. `step_at` may be asked for a point again, and need not measure it again."""
    found = places(low, high, lambda n: whole.judges(step_at(n)), lambda a, b: whole.differ(step_at(a), step_at(b)))
    confirmed = ((among, whole.confirmed(step_at(among[0] - 1), step_at(among[-1]))) for among in found)
    return list(islice((Change(among, ends) for among, ends in confirmed if ends), _MOST_CHANGES))


def conclusion(whole: Ends, found: Sequence[tuple[Ends, Finding]]) -> Finding:
    """Takes what is known of each change. The culprit is that of the one that did most of the whole."""
    if not found:
        return Finding(
            None,
            f"The ends differ ({whole.change}), but no single step was confirmed to make a fifth of that."
            " Either it builds up little by little, or the machine's own speed changed during the search.",
        )
    _, chief = max(found, key=lambda each: whole.share_of(each[0]))
    if len(found) == 1:
        partly = whole.share_of(found[0][0]) < 1 - LEAST_SHARE
        rest = f" That is only part of the whole change ({whole.change}), and no other step stands out."
        return replace(chief, sentence=chief.sentence + rest * partly)
    count = f"at least {len(found)}" if len(found) >= _MOST_CHANGES else len(found)
    sentences = [f"There were {count} steps, not one ({whole.change} in all).", *(each.sentence for _, each in found)]
    also = [each.culprit for _, each in found if each is not chief and each.culprit is not None]
    return replace(chief, sentence=" ".join(sentences), also=also)
