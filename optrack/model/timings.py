"""How long launches took, which launches of two runs do the same work, and when one of them is slower."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

from optrack.model.cases import Case
from optrack.model.measures import LAUNCH, MEASURES, median

SHORTEST = MEASURES[LAUNCH].least
#: The medians have to differ by this many percent, and the rank test has to leave chance no more than this.
LEAST_PERCENT, MOST_CHANCE = 5.0, 0.001

#: Worst first. `maybe` is what two runs show until a fresh measurement has been made.
Speed = Literal["slower", "maybe_slower", "too_noisy", "faster", "maybe_faster", "same", "too_short"]


class Timing(NamedTuple):
    """Of one launch, in microseconds."""

    samples: Sequence[float]
    #: Only in a fresh measurement: those of the base's binary, where the two took turns.
    base_samples: Sequence[float] = ()
    #: The kernel's id, and what its launch shares with any other that does the same work.
    kernel: str = ""
    work: str = ""
    #: The binary that was timed and its metadata, on their way from the worker to the run's launches.
    built: Mapping[str, bytes] = {}

    @property
    def median(self) -> float:
        return round(median(self.samples), 3)

    @property
    def too_short(self) -> bool:
        return self.median < SHORTEST


def chance(before: Sequence[float], after: Sequence[float]) -> float:
    """The one-sided p-value of Mann and Whitney's test that `after` is larger, with ties and continuity corrected."""
    ordered, pairs, count = sorted(before), len(before) * len(after), len(before) + len(after)
    wins = sum(bisect_left(ordered, sample) + bisect_right(ordered, sample) for sample in after) / 2
    ties = sum(alike**3 - alike for alike in Counter([*before, *after]).values())
    variance = pairs / 12 * (count + 1 - ties / (count * (count - 1)))
    return math.erfc((wins - pairs / 2 - 0.5) / math.sqrt(2 * variance)) / 2 if variance > 0 else 1.0


def _has_grown(before: Sequence[float], after: Sequence[float]) -> bool:
    return median(after) >= median(before) * (1 + LEAST_PERCENT / 100)


def _is_slower(before: Sequence[float], after: Sequence[float]) -> bool:
    return _has_grown(before, after) and chance(before, after) <= MOST_CHANCE


class TimeChange(NamedTuple):
    """A launch in two runs."""

    base_case: Case
    case: Case
    before: Timing
    after: Timing
    fresh: Timing | None = None

    @property
    def _deciding(self) -> tuple[Sequence[float], Sequence[float]]:
        latest = self.fresh or self.after
        return latest.base_samples or self.before.samples, latest.samples

    @property
    def percent(self) -> float:
        """By the fresh measurement, where there is one."""
        before, after = map(median, self._deciding)
        return 100 * (after - before) / before if before else math.inf if after else 0.0

    @property
    def speed(self) -> Speed:
        if self.before.too_short and self.after.too_short:
            return "too_short"
        before, after = self._deciding
        if _is_slower(self.before.samples, self.after.samples) and _is_slower(before, after):
            return "slower" if self.fresh else "maybe_slower"
        if _is_slower(self.after.samples, self.before.samples) and _is_slower(after, before):
            return "faster" if self.fresh else "maybe_faster"
        # The rank test has not shown that it is slower, which is far from showing that it is the same.
        grown = _has_grown(self.before.samples, self.after.samples) and _has_grown(before, after)
        return "too_noisy" if grown else "same"

    @property
    def unconfirmed(self) -> bool:
        return self.speed in ("maybe_slower", "maybe_faster")


def pair_launches(base: Mapping[Case, Timing], new: Mapping[Case, Timing]) -> dict[Case, Case]:
    """For each launch of the new run that has one, its counterpart in the base."""
    pairs = {case: case for case in new if case in base}
    keys: list[Callable[[Timing], Hashable]] = [lambda timing: (timing.work, timing.kernel), lambda timing: timing.work]
    for key in keys:
        olds, news = _grouped(base, set(pairs.values()), key), _grouped(new, set(pairs), key)
        for group, cases in news.items():
            pairs.update(zip(cases, olds[group], strict=False))
    return pairs


def _grouped(
    timings: Mapping[Case, Timing], taken: set[Case], key: Callable[[Timing], Hashable]
) -> dict[Hashable, list[Case]]:
    groups = defaultdict(list)
    # Autotuning gives the same work to several kernels. Taken fastest first, the winners are paired.
    for case in sorted(timings.keys() - taken, key=lambda case: (timings[case].median, case)):
        groups[key(timings[case])].append(case)
    return groups
