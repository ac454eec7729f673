"""Finds the cases that pass, but are slower or bigger than they were, or have drifted."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from optrack.compare.comparison import Comparison
from optrack.compare.readings import STATISTICS, number_of, statistic
from optrack.compare.statistics import compare_kernels
from optrack.model.cases import Case
from optrack.model.flips import drifted
from optrack.model.kernel_limits import same_compiler
from optrack.model.measures import BITS, EAGER, MEASURES
from optrack.model.results import PASSING
from optrack.model.runs import Run
from optrack.model.shifts import Shift
from optrack.store import interned, results
from optrack.store.database import Db

Names = Callable[[Case], bool]


def _of_case(db: Db, case: Case, measure: str, base: Run, new: Run) -> Shift | None:
    sides = (results.one(db, run.id, case) for run in (base, new))
    before, after = (side and number_of(db, side, measure) for side in sides)
    return None if before is None or after is None else Shift(measure, before, after, since=base)


def _past_limits(db: Db, comparison: Comparison, names: Names) -> Iterator[tuple[Case, Shift]]:
    base, new = comparison.base, comparison.new
    for case in filter(names, comparison.past_limits):
        for excess in comparison.past_limits[case]:
            sides = (_of_case(db, case, excess.measure, run, new) for run in (excess.since or base, base, new))
            yield from [(case, shift._replace(limit=excess.limit)) for shift in sides if shift][:1]


def _bigger(db: Db, comparison: Comparison, names: Names) -> Iterator[tuple[Case, Shift]]:
    """The worst kernel's cases come first."""
    base, new = comparison.base, comparison.new
    hurt = (pair for pair in (comparison.kernels or compare_kernels(db, base, new)).kernels if pair.change == "hurt")
    cases = dict.fromkeys(case for pair in hurt for case in filter(names, pair.cases))
    old, now = (
        {each.case: each.kernels_id for each in results.of_cases(db, run.id, cases) if each.outcome in PASSING}
        for run in (base, new)
    )
    built = interned.kernels(db, [*old.values(), *now.values()])
    # Each version of a compiler has its own unit for an estimate.
    comparable = [name for name in STATISTICS if name != "spill_estimate" or same_compiler(base, new)]
    for case in (case for case in cases if case in old and case in now):
        for name in comparable:
            before, after = (statistic(built.get(side[case], ()), name) for side in (old, now))
            if before is not None and after is not None and (shift := Shift(name, before, after)).percent > 0:
                yield case, shift


def _drifted(db: Db, comparison: Comparison, names: Names) -> Iterator[tuple[Case, Shift]]:
    """Those that came nearest to their tolerance come first."""
    pairs = results.differing_pairs(db, comparison.base.id, comparison.new.id, with_drift=True)
    for before, after in sorted(pairs, key=lambda pair: -(pair[1].error_ratio or 0)):
        if drifted(before, after) and names(after.case):
            yield after.case, Shift(BITS, before.output_hash or 0, after.output_hash or 0)


def worsened(db: Db, comparison: Comparison, names: Names = lambda case: True) -> dict[Case, list[Shift]]:
    """The worst cases come first, and for each what fails a check, then what is slower, bigger and drifted."""
    shifts = comparison.numbers.shifts
    noisy = [(case, each) for case in filter(names, shifts) for each in shifts[case] if each.speed.endswith("slower")]
    # Eager's time is what the case is held beside, and no number of its own.
    noisy = [pair for pair in noisy if pair[1].measure != EAGER]
    noisy.sort(key=lambda pair: (list(MEASURES).index(pair[1].measure), -pair[1].percent))
    every = [*noisy, *(pair for find in (_past_limits, _bigger, _drifted) for pair in find(db, comparison, names))]
    found = defaultdict[Case, dict[str, Shift]](dict)
    for case, shift in sorted(every, key=lambda pair: not pair[1].fails):
        found[case].setdefault(shift.measure, shift)
    return {case: list(by_measure.values()) for case, by_measure in found.items()}
