"""Finds what a new known issue is written for, when its cases pass but are slower or bigger, or have drifted."""

from collections.abc import Callable, Collection, Iterable, Iterator

from optrack.compare.comparison import Comparison, compare, default_base
from optrack.compare.readings import number_of
from optrack.compare.statistics import compare_kernels
from optrack.config import settings
from optrack.model.cases import Case
from optrack.model.errors import NoVerdict
from optrack.model.known import KnownShift
from optrack.model.measures import BITS
from optrack.model.runs import Run
from optrack.model.shifts import SHIFT_KINDS, Shift, kind_of
from optrack.store import log, results
from optrack.store.database import Db

#: The weightiest first.
_STATISTICS = ("spills", "spill_bytes", "simd", "code_bytes", "registers", "shared_bytes")


def _of_case(db: Db, case: Case, measure: str, base: Run, new: Run) -> Shift | None:
    sides = (results.one(db, run.id, case) for run in (base, new))
    before, after = (side and number_of(db, side, measure) for side in sides)
    return None if before is None or after is None else Shift(measure, before, after)


def _in(db: Db, comparison: Comparison, names: Callable[[Case], bool]) -> Iterator[tuple[Case, Shift]]:
    base, new = comparison.base, comparison.new
    for case in filter(names, comparison.numbers.shifts):
        worse = [shift for shift in comparison.numbers.shifts[case] if shift.speed.endswith("slower")]
        yield from ((case, shift) for shift in [shift for shift in worse if shift.fails] or worse[:1])
    for pair in (comparison.kernels or compare_kernels(db, base, new)).kernels:
        for case in filter(names, pair.cases if pair.change == "hurt" else ()):
            grown = (_of_case(db, case, measure, base, new) for measure in _STATISTICS)
            if shift := next((each for each in grown if each and each.percent > 0), None):
                yield case, shift
    for case in filter(names, comparison.past_limits):
        for excess in comparison.past_limits[case]:
            sides = (_of_case(db, case, excess.measure, run, new) for run in (excess.since or base, base, new))
            yield from [(case, shift) for shift in sides if shift][:1]
    for flip in (flip for flip in comparison.flips if flip.change == "drift" and names(flip.case)):
        assert flip.before and flip.after
        yield flip.case, Shift(BITS, flip.before.output_hash or 0, flip.after.output_hash or 0)


def shifts_in(
    db: Db, pairs: Iterable[tuple[Run | None, Run]], names: Callable[[Case], bool], kinds: Collection[str]
) -> tuple[KnownShift, ...]:
    """In these runs, each after its base. Without `kinds`, those that fail a check, or else the weightiest kind."""
    found: dict[tuple[object, ...], tuple[KnownShift, bool]] = {}
    written, limits = log.read(db), settings.load().kernels
    for base, run in (pair for pair in pairs if pair[1].key in written.by_key):
        try:
            comparison = compare(db, base or default_base(db, run), run, with_drift=True, limits=limits)
        except NoVerdict:
            continue
        for case, shift in _in(db, comparison, names):
            fails = shift.fails or shift.measure in (each.measure for each in comparison.past_limits.get(case, ()))
            found[run.setting[:2], case, shift.measure] = KnownShift(case, run.key, *shift[:3]), fails
    present = {kind_of(each.measure) for each, _ in found.values()}
    failing = {kind_of(each.measure) for each, fails in found.values() if fails}
    wanted = kinds or failing or [kind for kind in SHIFT_KINDS if kind in present][:1]
    return tuple(each for each, _ in found.values() if kind_of(each.measure) in wanted)
