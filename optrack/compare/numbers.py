"""Holds each noisy number of a run to the level that its history in the log gives."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from optrack.compare.accepted import Accepted
from optrack.compare.speed import time_changes
from optrack.model.cases import Case
from optrack.model.kernel_limits import Limits
from optrack.model.levels import LEAST, Level, Speed
from optrack.model.measures import EAGER, LAUNCH, MEASURES, SPEEDS, Measured, median, speed_among, typical
from optrack.model.observations import LoggedRun
from optrack.model.runs import Run
from optrack.model.shifts import Shift
from optrack.model.timings import TimeChange
from optrack.model.verdict import Gap
from optrack.store import log, results
from optrack.store.database import Db

#: The readings that move a level. A value that is only maybe faster never does, or luck would set the level.
_ACCEPTED: tuple[Speed, ...] = ("faster",)
_SERIES: tuple[Speed, ...] = ("faster", "slower")
_FORCED: tuple[Speed, ...] = (*_SERIES, "maybe_slower")
#: A run is held to a faster base in any case. A base that is maybe slower waits for that run to confirm it.
_BASE: tuple[Speed, ...] = (*_SERIES, "maybe_faster")
_ANEW: tuple[Speed, ...] = (*_FORCED, "maybe_faster")
#: With no eager time to go by, it takes this many cases, and this share of them, to say that all moved alike.
_MANY, _NEARLY_ALL = 10, 0.8


@dataclass(frozen=True)
class Numbers:
    """A run's measures, each beside what is expected of it."""

    #: By case, in the order of `MEASURES`. Also those that stayed the same.
    shifts: Mapping[Case, Sequence[Shift]] = field(default_factory=dict)
    #: Where a number that would decide the verdict is missing or in doubt.
    gaps: Mapping[Case, Gap] = field(default_factory=dict)
    #: The suite as a whole is slower, and so is `eager`, or nearly `all` its cases are by about as much.
    alike: Literal["eager", "all"] | None = None

    @property
    def speeds(self) -> dict[Case, Shift]:
        """The one measure of each case that says how fast it is."""
        return {case: shifts[0] for case, shifts in self.shifts.items() if shifts[0].measure in SPEEDS}

    def telling(self, case: Case) -> list[Shift]:
        """Those that make a flip: its speed if that has moved, and whatever is past a limit."""
        shifts = enumerate(self.shifts.get(case, ()))
        return [each for n, each in shifts if each.limit or (not n and each.measure in SPEEDS and each.speed != "same")]


def geometric_mean(shifts: Sequence[Shift]) -> float:
    """By how many percent they are worse."""
    return 100 * math.expm1(sum(map(_change, shifts)) / len(shifts))


def _change(shift: Shift) -> float:
    measure = MEASURES[shift.measure]
    return measure.cost(shift.after) - measure.cost(shift.before)


class _Past(NamedTuple):
    logged: LoggedRun
    measured: Mapping[Case, Measured]
    #: How many of its cases have each measure.
    counts: Mapping[str, int]
    #: The readings with which it moves a level, and the cases whose levels it never moves.
    follows: Sequence[Speed]
    waived: Container[str]


def _counts(measured: Mapping[Case, Measured]) -> Mapping[str, int]:
    return Counter(name for each in measured.values() for name in each.values)


def _as_accepted(written: log.Log, accepted: Accepted) -> list[tuple[LoggedRun, Sequence[Speed], Container[str]]]:
    """Each run once, at its last acceptance. Only an acceptance moves a level."""
    earlier = written.before_in_suite(accepted.today)
    events: dict[LoggedRun, tuple[int, Sequence[Speed], Container[str]]] = {e: (e.logged, (), ()) for e in earlier}
    seen: list[LoggedRun] = []
    for act in accepted.acts:
        restores = act.logged in seen and act.logged is not seen[-1]
        follows = _ANEW if act.first or restores else _FORCED if act.forced else _ACCEPTED
        events[act.logged] = act.at, max(follows, events.get(act.logged, (0, ()))[1], key=len), act.waived
        seen.append(act.logged)
    return [(logged, *events[logged][1:]) for logged in sorted(events, key=lambda logged: events[logged][0])]


class _History:
    """Without `accepted`, a level follows the series up to the base."""

    def __init__(self, written: log.Log, base: Run, accepted: Accepted | None) -> None:
        self._base = written.entry_for(base)
        if accepted:
            events = _as_accepted(written, accepted)
        else:
            series = written.before_in_suite(self._base)
            events = [*((each, _SERIES, ()) for each in series), (self._base, _BASE, ())]
        self._past = [
            _Past(logged, found, _counts(found), follows, waived)
            for logged, follows, waived in events
            if (found := written.measured(logged))
        ]

    def _of(self, case: Case, inputs: int | None, name: str) -> Iterator[tuple[_Past, Sequence[float]]]:
        for past in self._past:
            if (found := past.measured.get(case)) and found.inputs == inputs and name in found.values:
                yield past, found.values[name]

    def shift(self, case: Case, inputs: int | None, name: str, today: Sequence[float], cases: int) -> Shift | None:
        measure, earlier = MEASURES[name], list(self._of(case, inputs, name))
        if not earlier:
            return None
        level = Level(measure.precise)
        for past, values in earlier:
            level.take([*map(measure.cost, values)], past.counts[name], () if case in past.waived else past.follows)
        speed, expected, bar = level.read([*map(measure.cost, today)], cases)
        since = None
        if speed != "same":
            # After a creep, the base is itself part of the way there.
            half = abs(measure.cost(typical(today)) - expected) / 2
            near = [past.logged for past, values in earlier if abs(measure.cost(typical(values)) - expected) < half]
            since = self._base.run if self._base in near or not near else near[-1].run
        before = measure.value(expected)
        if before <= measure.least:
            # The level knows only that it was too small to judge.
            before = median([small for _, values in earlier if (small := typical(values)) <= before] or [before])
        return Shift(name, before, typical(today), speed, 100 * math.expm1(bar), since)


def compare_numbers(db: Db, base: Run, new: Run, accepted: Accepted | None, limits: Limits) -> Numbers:
    written = log.read(db)
    today, then = (written.measured(written.entry_for(run)) for run in (new, base))
    if not today and not then:
        return Numbers()
    times = {change.case: change for change in time_changes(db, base, new)}
    counts = _counts(today)
    history = _History(written, base, accepted)
    shifts: dict[Case, list[Shift]] = defaultdict(list)
    for case, (inputs, values) in today.items() if _same_model(base, new) else ():
        time = times.get(case)
        for name in (name for name in MEASURES if name in values):
            attempts = [*values[name], *(_timed_again(time) if name == LAUNCH else ())]
            if shift := history.shift(time.base_case if time else case, inputs, name, attempts, counts[name]):
                kernel = Case(time.after.kernel) if name == LAUNCH and time else None
                shifts[case].append(_within(shift, limits)._replace(kernel=kernel))
    doubts = ((c, _doubt(base, new, then.get(c), today.get(c), shifts.get(c, ()), limits)) for c in {*then, *today})
    reasons = {case: reason for case, reason in doubts if reason}
    # A case that is new, or fails on either side, has no number to be held to.
    old, now = ({each.case for each in results.of_cases(db, run.id, reasons) if each.clean_pass} for run in (base, new))
    gaps = {case: Gap(case, reasons[case], "limit") for case in now if case in old or case in then}
    return _beside_eager(Numbers(dict(shifts), gaps))


def _timed_again(change: TimeChange | None) -> list[float]:
    """In turns with the base's binary, which takes out whatever the machine does to both."""
    if change is None or change.fresh is None or change.speed == "too_noisy":
        return []
    return [change.before.median * (1 + change.percent / 100)]


def _within(shift: Shift, limits: Limits) -> Shift:
    name, allowed = limits.on(shift.measure)
    is_past = allowed is not None and shift.speed == "slower" and shift.percent > allowed
    return shift._replace(limit=name, allowed=allowed or 0.0) if is_past else shift


def _why_not_held(name: str, base: Run, new: Run, old: Measured | None, now: Measured | None) -> str:
    title = MEASURES[name].title
    if lacking := [run for run, side in ((new, now), (base, old)) if not side or name not in side.values]:
        return f"{lacking[0].title} did not measure its {title}"
    return f"its {title} was measured on {'other inputs' if _same_model(base, new) else 'another device model'}"


def _doubt(
    base: Run, new: Run, old: Measured | None, now: Measured | None, shifts: Sequence[Shift], limits: Limits
) -> str | None:
    """Why a number of one case that could fail the check has not been shown to hold."""
    held = {shift.measure: shift for shift in shifts}
    if old and _same_model(base, new) and (speed := speed_among(old.values)) and speed not in held:
        return _why_not_held(speed, base, new, old, now)
    for name in (name for side in (old, now) if side for name in side.values):
        limit, allowed = limits.on(name)
        if allowed is not None and name not in held:
            return f"{limit} cannot be applied, as {_why_not_held(name, base, new, old, now)}"
        if allowed is not None and held[name].speed == "maybe_slower" and held[name].percent > allowed:
            return f"it may be past {limit}, which no second measurement has settled"
    return None


def _same_model(base: Run, new: Run) -> bool:
    """Two device models differ in speed, and neither is at fault."""
    return base.setting[:2] == new.setting[:2]


def _beside_eager(numbers: Numbers) -> Numbers:
    speeds = numbers.speeds
    eager = {case: _change(each) for case in speeds for each in numbers.shifts[case] if each.measure == EAGER}
    changes = {case: _change(shift) for case, shift in speeds.items()}
    whole = median([changes[case] for case in eager or changes]) if changes else 0.0
    alike: Literal["eager", "all"] | None = None
    if whole > LEAST / 2 and eager:
        alike = "eager" if median(list(eager.values())) > whole / 2 else None
    elif whole > LEAST / 2 and len(changes) >= _MANY:
        alike = "all" if sum(each > whole / 2 for each in changes.values()) >= _NEARLY_ALL * len(changes) else None

    def marked(case: Case, shift: Shift) -> Shift:
        # Eager's time is noisy too, so where the whole suite's has moved, that speaks for each case.
        with_suite = alike == "eager" and changes[case] - whole < math.log1p(shift.allowed / 100)
        return shift._replace(like_eager=with_suite or eager[case] / changes[case] > 1 / 2)

    moved = {case: marked(case, speeds[case]) for case in eager if speeds[case].speed != "same"}
    shifts = {case: [moved.get(case, first), *rest] for case, (first, *rest) in numbers.shifts.items()}
    return Numbers(shifts, numbers.gaps, alike)
