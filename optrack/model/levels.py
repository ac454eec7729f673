"""What is expected of a noisy number: its level and its spread, both from the case's own history.

Values are taken as logarithms, with the sign that makes more worse. A change is then a difference, whatever the unit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from optrack.model.measures import median, typical

#: The level is the median of this many values, the first since it was set. Later ones would let it creep.
ENOUGH = 5
#: A change has to be larger than the first of these, and than the second until there are enough values.
LEAST, LEAST_OF_FEW = math.log(1.05), math.log(1.10)
#: The spread is that of the last so many values.
REMEMBERED = 30
#: The chance that noise alone takes any of a run's cases past the bar, and the most that one case is given.
CHANCE, CHANCE_OF_ONE = 0.03, 0.001
#: A value this many deviations away is an outlier. Attempts that differ by more than that much are not merely noisy.
_WILD, _NOISIEST = 7, 0.08

#: Worst first. A `maybe` waits for a second measurement.
Speed = Literal["slower", "maybe_slower", "faster", "maybe_faster", "same"]
_ANY = (-math.inf, math.inf)
_SIDES: dict[int, tuple[Speed, Speed]] = {1: ("slower", "maybe_slower"), -1: ("faster", "maybe_faster")}


class Reading(NamedTuple):
    """What a level makes of a value."""

    speed: Speed
    expected: float
    #: How far from that the value may be.
    bar: float


class Spread(NamedTuple):
    deviation: float
    #: The degrees of freedom behind it.
    freedom: int


@cache
def _sigmas(cases: int, freedom: int = 0) -> float:
    """How many deviations noise seldom reaches. One that rests on few values takes more, as Student's t says."""
    # Every command loads this module, and few of them meet a measure.
    from statistics import NormalDist

    z = -NormalDist().inv_cdf(min(CHANCE / cases, CHANCE_OF_ONE))
    # Wallace's approximation, which is good to a few percent from three degrees of freedom on.
    return math.sqrt(freedom * math.expm1(z * z * (freedom - 1.5) / (freedom - 1) ** 2)) if freedom else z


def _squares(values: Sequence[float]) -> tuple[float, int]:
    """About their trend, where there are enough to have one: a creep must not pass for noise."""
    count, mean = len(values), sum(values) / len(values)
    squares = sum((value - mean) ** 2 for value in values)
    if count < ENOUGH:
        return squares, count - 1
    trend = sum((n - (count - 1) / 2) * value for n, value in enumerate(values)) ** 2 / (count * (count**2 - 1) / 12)
    rest = max(squares - trend, 0.0)
    return (rest, count - 2) if trend > 9 * rest / (count - 2) else (squares, count - 1)


def spread_of(stretches: Sequence[Sequence[float]]) -> Spread:
    """Each stretch has a level of its own."""
    parts = [_squares(values) for values in stretches if values]
    freedom = sum(count for _, count in parts)
    return Spread(math.sqrt(sum(squares for squares, _ in parts) / freedom) if freedom else 0.0, freedom)


def _without_outliers(values: list[float]) -> list[float]:
    """A few wild days must not blind a case for the thirty that follow."""
    if len(values) < ENOUGH:
        return values
    middle = median(values)
    # Two thirds of normal noise lie within one deviation.
    usual = sorted(abs(value - middle) for value in values)[math.ceil(len(values) * 2 / 3) - 1]
    return [value for value in values if abs(value - middle) <= max(LEAST_OF_FEW, _WILD * usual)]


def _shown_today(attempts: Sequence[float]) -> float:
    """The deviation of a case's attempts, but for the worst, which something may have disturbed."""
    rest = sorted(attempts)[:-1]
    return math.sqrt(sum((each - sum(rest) / len(rest)) ** 2 for each in rest) / (len(rest) - 1)) if rest[1:] else 0.0


@dataclass
class Level:
    #: Each value is itself the median of many samples, so the first is as good as several.
    precise: bool = False
    _first: list[float] = field(default_factory=list)
    #: The median as it was after each of those, with how many those were and its least bar. Each binds.
    _terms: list[tuple[float, int, float]] = field(default_factory=list)
    #: The values that are within the least bar of all of them. Most are, and then the spread is not needed.
    _near: tuple[float, float] = _ANY
    #: The values that were not past the bar, in a stretch for each time that the level was set.
    _stretches: list[list[float]] = field(default_factory=lambda: [[]])
    #: The last values, while they are past the bar on one side, and what was made of the latest.
    _apart: list[float] = field(default_factory=list)
    _latest: Speed = "same"

    @property
    def count(self) -> int:
        return sum(map(len, self._stretches))

    @property
    def expected(self) -> float:
        return self._terms[-1][0]

    def _is_near(self, value: float) -> bool:
        return self._near[0] <= value <= self._near[1]

    def read(self, attempts: Sequence[float], cases: int) -> Reading:
        """`cases` is how many are judged together, since one of many is sure to stray."""
        value = typical(attempts)
        if self._is_near(value):
            return Reading("same", *(self._terms[-1][::2] if self._terms else (value, LEAST_OF_FEW)))
        history = [_without_outliers(values) for values in self._stretches]
        deviation, freedom = spread_of(history)
        known = self.count >= ENOUGH and freedom > 2
        # A few values cannot tell noise from a creep.
        deviation *= known
        # Measured again, a case shows its own noise too, which a short history may understate.
        widened = max(deviation, min(_shown_today(attempts), 2 * deviation if known else _NOISIEST))

        def noise(count: int, values: int = 1) -> float:
            # The level is itself only the median of a sample.
            return math.sqrt(1 / values + min(1, math.pi / 2 / count))

        for sign, (expected, count, least) in (*((1, term) for term in reversed(self._terms)), (-1, self._terms[-1])):
            speed, maybe = _SIDES[sign]
            bar, wider = (max(least, _sigmas(cases) * each * noise(count)) for each in (deviation, widened))
            if sign * (value - expected) > wider or min(sign * (each - expected) for each in attempts) > bar:
                in_a_row = [*self._apart[-ENOUGH:] * (self._latest in (speed, maybe)), value]
                change = min(sign * (each - expected) for each in in_a_row)
                if known:
                    sure = change > _sigmas(cases, freedom) * deviation * noise(count, len(in_a_row))
                else:
                    pooled = spread_of([*history, in_a_row]).deviation
                    sure = len(in_a_row) > 1 and change > _sigmas(cases) * pooled * noise(count)
                confirmed = sure or len(attempts) > 1 or self._latest == speed
                return Reading(speed if confirmed else maybe, expected, bar)
        _, count, least = self._terms[-1]
        return Reading("same", self.expected, max(least, _sigmas(cases) * deviation * noise(count)))

    def take(self, attempts: Sequence[float], cases: int, follows: Sequence[Speed] = ()) -> None:
        """Adds a run's value. The level moves to it only if its reading is one of those that it `follows`."""
        speed = "same" if self._is_near(value := typical(attempts)) else self.read(attempts, cases).speed
        if speed == "same":
            # What no second measurement confirmed was noise, and the spread has to know of it.
            self._stretches[-1] += self._apart if self._latest.startswith("maybe") else []
            self._apart, self._latest = [], speed
            return self._add(value)
        same_side = any(speed in side and self._latest in side for side in _SIDES.values())
        self._apart, self._latest = [*self._apart * same_side, value], speed
        if speed in follows:
            # They may have moved more than once.
            values = [each for each in self._apart if abs(each - value) <= LEAST]
            self._first, self._terms, self._near, self._apart, self._latest = [], [], _ANY, [], "same"
            self._stretches.append([])
            for each in values:
                self._add(each)

    def _add(self, value: float) -> None:
        self._stretches[-1].append(value)
        if len(self._first) < ENOUGH:
            self._first.append(value)
            least = LEAST if self.precise or self.count >= ENOUGH else LEAST_OF_FEW
            self._terms.append((median(self._first), len(self._first), least))
            self._near = max(self._near[0], self.expected - least), min(self._near[1], self.expected + least)
        while self.count > REMEMBERED:
            del self._stretches[0][0]
            self._stretches = list(filter(None, self._stretches))
