"""Measures from run to run, for plots. They come from the log, so they reach back past what has been pruned."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from optrack.compare.timeline import layer_changes
from optrack.model.cases import Case
from optrack.model.measures import MEASURES, Measured, typical
from optrack.model.observations import Line, LoggedRun
from optrack.model.runs import Run
from optrack.model.shifts import Shift
from optrack.store import log
from optrack.store.database import Db

#: Half a year of weekly runs, which still leaves room for a name in a narrow terminal.
MOST_RUNS = 26


class Series(NamedTuple):
    measure: str
    #: One for each run. None where it was not measured, or on other inputs.
    values: Sequence[float | None]
    expected: float | None = None
    #: By how many percent it may be worse than that.
    allowed: float = 0.0
    #: It is a mean of several cases, as a percentage of what is expected of them.
    relative: bool = False


@dataclass(frozen=True)
class Past:
    """Runs that follow each other, oldest first, with what each measured."""

    runs: Sequence[Run] = ()
    measured: Sequence[Mapping[Case, Measured]] = ()

    @cached_property
    def changes(self) -> dict[str, dict[int, str]]:
        """By layer of the stack: the positions of the runs in which it is new, with what it became."""
        return layer_changes(self.runs)

    def _values(self, case: Case, name: str) -> list[float | None]:
        found = [each.get(case) for each in self.measured]
        inputs = next((each.inputs for each in reversed(found) if each), None)
        return [typical(e.values[name]) if e and e.inputs == inputs and name in e.values else None for e in found]

    def of_shift(self, case: Case, shift: Shift) -> Series:
        return Series(shift.measure, self._values(case, shift.measure), shift.before, shift.allowed)

    def of_case(self, case: Case) -> list[Series]:
        every = (Series(name, self._values(case, name)) for name in MEASURES)
        return [series for series in every if any(value is not None for value in series.values)]

    def mean(self, shifts: Mapping[Case, Shift]) -> Series:
        """Each case counts against what is expected of it today, so one that joins or leaves makes no step."""
        changes: list[list[float]] = [[] for _ in self.runs]
        for case, shift in shifts.items():
            cost = MEASURES[shift.measure].cost
            for of_run, value in zip(changes, self._values(case, shift.measure), strict=True):
                of_run += [] if value is None else [cost(value) - cost(shift.before)]
        name = next(iter(shifts.values())).measure
        means = [100 * MEASURES[name].value(math.fsum(each) / len(each)) if each else None for each in changes]
        return Series(name, means, 100, relative=True)


def _past(written: log.Log, listed: Sequence[LoggedRun], cases: Collection[Case]) -> Past:
    found: list[tuple[Run, Mapping[Case, Measured]]] = []
    for logged in reversed(listed):
        if len(found) < MOST_RUNS and not (measured := written.measured(logged)).keys().isdisjoint(cases):
            found.append((logged.run, measured))
    return Past(*zip(*reversed(found), strict=True))


def past_of_pair(db: Db, base: Run, new: Run, cases: Collection[Case]) -> Past:
    """The runs that led up to the new one. A base of another variant or stack brings its own."""
    if not cases:
        return Past()
    written = log.read(db)
    then, today = written.entry_for(base), written.entry_for(new)
    earlier = written.before_in_suite(today)
    if then not in earlier:
        earlier = [*written.before_in_suite(then), then]
    return _past(written, [*(each for each in earlier if each is not today), today], cases)


def trend_of(db: Db, run: Run) -> Past:
    """The runs of the same set up to this one, for their counts."""
    written = log.read(db)
    earlier = [each.run for each in written.before(written.entry_for(run))]
    same = [each for each in earlier if (each.suite, each.baseline_key[3:5]) == (run.suite, run.baseline_key[3:5])]
    # A quick check runs only a few of its cases in full.
    return Past([*(each for each in same if not each.options.quick), run][-MOST_RUNS:])


def pasts_of_case(db: Db, case: Case) -> list[Past]:
    """One for each device model, variant and named stack on which it was measured."""
    written, lines = log.read(db), defaultdict[Line, list[LoggedRun]](list)
    wanted = written.bits([case])
    for logged in written.runs:
        if logged.cases & wanted:
            lines[logged.line].append(logged)
    return [past for listed in lines.values() if (past := _past(written, listed, [case])).runs]
