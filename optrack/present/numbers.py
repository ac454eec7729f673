"""What is said of a comparison's numbers: each suite's geometric mean, the worst cases, and whom to suspect."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from optrack.compare.attribution import factors_between, name_of
from optrack.compare.comparison import Comparison
from optrack.compare.numbers import geometric_mean
from optrack.compare.series import Past, Series
from optrack.model.cases import Case
from optrack.model.measures import EAGER, LAUNCH, MEASURES, SPEEDS, movement
from optrack.model.shifts import Shift
from optrack.model.text import listing, plural
from optrack.present import plots

#: How many of the worst cases get a plot where there is little room.
WORST = 5
#: An error wobbles by small factors with the order of a sum.
_ERROR_GROWTH = 10
#: Eager's kernels are not made by these.
_COMPILED_ONLY = ("triton", "ptxas", "compiler")


def slower_by(percent: float) -> str:
    """Half the time is 100% faster, as twice the time is 100% slower."""
    size = percent if percent > 0 else 100 * -percent / max(100 + percent, 1e-9)
    return "the same" if size < 0.05 else f"{size:,.1f}% {'slower' if percent > 0 else 'faster'}"


class NumberRow(NamedTuple):
    """A suite, or a case of the suite above it."""

    name: str
    change: str
    detail: str
    series: Series
    #: None for a suite.
    case: Case | None = None
    #: `slower`, `maybe_slower` or `same`. That of a suite is its worst case's.
    speed: str = "same"


@dataclass(frozen=True)
class Suite:
    name: str
    speeds: Mapping[Case, Shift]
    eager: Sequence[Shift]

    @cached_property
    def percent(self) -> float:
        return geometric_mean(list(self.speeds.values()))

    @property
    def eager_percent(self) -> float | None:
        return geometric_mean(self.eager) if self.eager else None

    @property
    def counts(self) -> Counter[str]:
        return Counter(shift.speed for shift in self.speeds.values())

    @property
    def detail(self) -> str:
        moved = [f"{n:,} {speed.replace('_', ' ')}" for speed, n in self.counts.most_common() if speed != "same"]
        eager = "" if self.eager_percent is None else f"; eager is {slower_by(self.eager_percent)}"
        return ", ".join([plural(len(self.speeds), "case"), *moved]) + eager


class Remark(NamedTuple):
    """The cases in which a measure that fails nothing has moved one way, the furthest first."""

    measure: str
    worse: bool
    shifts: Sequence[tuple[Case, Shift]]

    def describe(self) -> str:
        (case, shift), title = self.shifts[0], MEASURES[self.measure].title
        verb = ("grew tenfold or more" if self.measure == "error" else "grew") if self.worse else "fell"
        where = f"{plural(len(self.shifts), 'case')}, most in {case}" if self.shifts[1:] else case
        figures = movement(self.measure, shift.before, shift.after).removeprefix(title)
        return f"{title.capitalize()} {verb} in {where}:{figures}."


def _remarkable(shift: Shift) -> bool:
    if shift.measure == "error":
        return not shift.limit and shift.after >= _ERROR_GROWTH * max(shift.before, MEASURES["error"].least)
    # Nothing measures these again, so one that is in doubt has to be far past its noise.
    in_doubt = shift.speed.startswith("maybe") and abs(shift.percent) < 2 * shift.allowed
    return shift.measure not in (*SPEEDS, EAGER, LAUNCH) and shift.speed != "same" and not (shift.limit or in_doubt)


def _layers_changed(comparison: Comparison) -> dict[str, str]:
    """With their names. After a creep, they count from the run in which most cases were last as expected."""
    starts = {run.key: run for shift in comparison.numbers.speeds.values() if (run := shift.since)}
    votes = Counter(shift.since.key for shift in comparison.numbers.speeds.values() if shift.since)
    start, new = starts[max(votes, key=votes.__getitem__)] if votes else comparison.base, comparison.new
    return {each: name_of(each, run, new) for run in (comparison.base, start) for each in factors_between(run, new)}


def _not_on_record(comparison: Comparison) -> str | None:
    """A layer that could account for it all, and whose change would have gone unseen."""
    runs = comparison.base, comparison.new
    if not all(run.stack["torch"] for run in runs):
        return "torch"
    # Triton's own benchmark reports name everything but Triton.
    unnamed = any(run.traits.imported and not (run.stack["triton"] or run.stack["triton_commit"]) for run in runs)
    return "Triton" if unnamed and comparison.numbers.alike == "all" else None


def slow_host(comparison: Comparison) -> bool:
    """Everything is slower, and nothing that changed can account for it."""
    if not (alike := comparison.numbers.alike) or _not_on_record(comparison):
        return False
    return all(alike == "eager" and layer in _COMPILED_ONLY for layer in _layers_changed(comparison))


@dataclass(frozen=True)
class NumbersView:
    comparison: Comparison
    past: Past

    @cached_property
    def speeds(self) -> dict[Case, Shift]:
        return self.comparison.numbers.speeds

    @cached_property
    def suites(self) -> list[Suite]:
        """The slowest first."""
        by_suite, shifts = defaultdict[str, dict[Case, Shift]](dict), self.comparison.numbers.shifts
        for case, shift in self.speeds.items():
            by_suite[case.suite][case] = shift
        suites = (
            Suite(name, speeds, [each for case in speeds for each in shifts[case] if each.measure == EAGER])
            for name, speeds in by_suite.items()
        )
        return sorted(suites, key=lambda suite: (-suite.percent, suite.name))

    @cached_property
    def percent(self) -> float | None:
        return geometric_mean(list(self.speeds.values())) if self.speeds else None

    @property
    def headline(self) -> str:
        if self.percent is None:
            return "Numbers that fail nothing"
        how = f", by the geometric mean of {len(self.speeds):,} cases" * (len(self.speeds) > 1)
        return f"Speed: {slower_by(self.percent).replace('the same', 'as expected')}{how}"

    def worst(self, most: int) -> list[Case]:
        """Those past their noise. Where they are few, the worst of the others follow."""
        ranks = {"slower": 0, "maybe_slower": 1}
        worse = [(ranks.get(s.speed, 2), -s.percent, case) for case, s in self.speeds.items() if s.percent >= 1]
        return [case for n, (rank, _, case) in enumerate(sorted(worse)[:most]) if rank < 2 or n < WORST]

    def rows(self, most_cases: int = WORST, most_suites: int | None = None) -> list[NumberRow]:
        worst, rows = self.worst(most_cases), []
        for number, suite in enumerate(self.suites):
            cases = [self._row(case, suite) for case in worst if case in suite.speeds]
            if len(suite.speeds) == 1:
                cases = [self._row(case, suite)._replace(name=case) for case in suite.speeds]
            else:
                speed = next((each for each in ("slower", "maybe_slower") if suite.counts[each]), "same")
                mean = self.past.mean(suite.speeds)
                cases.insert(0, NumberRow(suite.name, slower_by(suite.percent), suite.detail, mean, None, speed))
            rows += cases if most_suites is None or number < most_suites or cases[-1].case in worst else []
        return rows

    def _row(self, case: Case, suite: Suite) -> NumberRow:
        shift = self.speeds[case]
        remark = "; within its noise" * (shift.speed == "same" and shift.percent >= 1)
        remark += "; not confirmed" * shift.speed.startswith("maybe") + "; as in eager" * shift.like_eager
        name = "  " + (case.removeprefix(suite.name).lstrip(":/") if case.startswith(suite.name + ":") else case)
        figures = movement(shift.measure, shift.before, shift.after).partition(" (")[0]
        series = self.past.of_shift(case, shift)
        return NumberRow(name, slower_by(shift.percent), figures + remark, series, case, shift.speed)

    @cached_property
    def suspect(self) -> str | None:
        """Where the compiler is not the first to suspect, who is."""
        comparison, alike = self.comparison, self.comparison.numbers.alike
        slower = [shift for shift in self.speeds.values() if shift.speed.endswith("slower")]
        if not alike:
            count = sum(shift.like_eager for shift in slower)
            which = f"{count:,} of the {len(slower):,} slower cases" if slower[1:] else "the slower case"
            return f"Eager is slower too in {which}, so there the machine or torch is the suspect." if count else None
        opening = "Eager is slower too" if alike == "eager" else "Nearly all cases are slower by about as much"
        layers = _layers_changed(comparison)
        changed = listing(list(layers.values()))
        if slow_host(comparison):
            why = f"eager does not use what changed ({changed})" if layers else "nothing in the stack has changed"
            return f"{opening}, and {why}. This looks like a slow host, so measure again on an idle one."
        if not layers:
            layer = _not_on_record(comparison)
            return f"{opening}, so suspect the machine or {layer}. The runs do not say whether {layer} has changed."
        return f"{opening}, so suspect the machine as well as what changed ({changed})."

    @cached_property
    def remarks(self) -> list[Remark]:
        moved = defaultdict(list)
        for case, shifts in self.comparison.numbers.shifts.items():
            for shift in filter(_remarkable, shifts):
                moved[shift.percent > 0, shift.measure].append((case, shift))
        return [
            Remark(name, worse, sorted(found, key=lambda each: (-abs(each[1].percent), each[0])))
            for worse in (True, False)
            for name in MEASURES
            if (found := moved[worse, name])
        ]

    def __bool__(self) -> bool:
        return bool(self.speeds or self.remarks)

    def legend(self, most_suites: int | None = None) -> str:
        some = most_suites is not None and most_suites < len(self.suites)
        return (
            f"The plots show {plots.span_of(self.past)}."
            + f" Of {len(self.suites):,} suites, these are the worst." * some
        )

    def table(self, most_cases: int = WORST, most_suites: int | None = None) -> list[tuple[str, str, str, str]]:
        """The rows with their plots as text. `plots.mark_lines` go under them."""
        return [
            (plots.spark(row.series), row.change, row.name, row.detail) for row in self.rows(most_cases, most_suites)
        ]

    def sentences(self) -> Iterator[str]:
        yield from filter(None, [self.suspect])
        yield from (remark.describe() for remark in self.remarks)
