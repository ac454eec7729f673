"""A shift: one number of one case, beside what was expected of it."""

import math
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.levels import Speed
from optrack.model.measures import BITS, MEASURES, SPEEDS, movement
from optrack.model.runs import Run

#: The kinds by which a known issue names a shift, the weightiest first.
SHIFT_KINDS = ("slower", "bigger", "drift")
_FORBIDDEN = {
    "first_spill": "it began to spill",
    "register_mode": "its register mode changed",
    "simd": "its SIMD width changed",
}


def kind_of(measure: str) -> str:
    return "drift" if measure == BITS else "bigger" if MEASURES[measure].is_size else "slower"


class Shift(NamedTuple):
    measure: str
    before: float
    after: float
    #: For a kernel's statistic, `slower` means worse.
    speed: Speed = "slower"
    #: By how many percent it may be worse.
    allowed: float = 0.0
    #: The last run that showed what is expected.
    since: Run | None = None
    #: The user's limit that it is past, or the entry of `fail_on`.
    limit: str | None = None
    #: Only for a kernel's statistic or a launch's time.
    kernel: Case | None = None
    #: Eager's time moved alike, so the machine or torch is the suspect.
    like_eager: bool = False

    @property
    def percent(self) -> float:
        """By how much it is worse. Half the throughput is 100%, as twice the time is."""
        low, high = (self.after, self.before) if MEASURES[self.measure].higher_is_better else (self.before, self.after)
        return 100 * (high - low) / low if low else math.inf if high else 0.0

    @property
    def fails(self) -> bool:
        return self.limit is not None or (self.measure in SPEEDS and self.speed == "slower")

    def describe(self) -> str:
        since = f" since {self.since.title}" if self.since else ""
        if self.limit in _FORBIDDEN:
            return f"{_FORBIDDEN[self.limit]}{since}, which fail_on forbids"
        if self.limit:
            growth = "from nothing" if self.percent == math.inf else f"+{self.percent:,.1f}%"
            what = "spills" if self.measure.startswith("spill") else MEASURES[self.measure].title
            return f"{what} {growth}{since}, and {self.limit} is {self.allowed:g}"
        doubt = "; not confirmed by a second measurement" if self.speed.startswith("maybe") else ""
        moved = movement(self.measure, self.before, self.after)
        return moved + doubt + ("; eager's time moved alike" if self.like_eager else "")
