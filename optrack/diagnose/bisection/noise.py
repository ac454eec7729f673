"""Tells a change in a number from its noise. One wild value sways none of these."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations

from optrack.model.measures import median

#: For normal noise, the upper quartile of the distance between two values, in standard deviations.
_QUARTILE = 1.627


def deviation(groups: Iterable[Sequence[float]]) -> float:
    """Of one value, from groups that each measured one thing. It is zero only if no group varies at all."""
    apart = sorted(abs(a - b) for group in groups for a, b in combinations(group, 2))
    return (apart[len(apart) * 3 // 4] or sum(apart) / len(apart)) / _QUARTILE if apart else 0.0


def shift(before: Sequence[float], after: Sequence[float]) -> float:
    """Hodges and Lehmann's estimate, which needs a third fewer values than the difference of two medians."""
    return median([b - a for a in before for b in after])


def error_of_shift(groups: Sequence[Sequence[float]], before: Sequence[float], after: Sequence[float]) -> float:
    """It is widened, much as by Student's t, while the groups have few values to show the noise."""
    freedom = max(1, sum(len(group) - 1 for group in groups if group))
    return deviation(groups) * (1 + 3 / freedom) * math.sqrt(1 / len(before) + 1 / len(after))
