"""Finds what a new known issue is written for, when its cases pass but are slower or bigger, or have drifted."""

from collections.abc import Callable, Collection, Iterable, Sequence

from optrack.compare.comparison import compare, default_base
from optrack.compare.worsened import worsened
from optrack.config import settings
from optrack.model.cases import Case
from optrack.model.errors import NoVerdict
from optrack.model.known import KnownShift
from optrack.model.runs import Run
from optrack.model.shifts import SHIFT_KINDS, Shift, kind_of
from optrack.store import log
from optrack.store.database import Db


def _weightiest(shifts: Sequence[Shift]) -> list[Shift]:
    """Those that fail a check, and the first of each kind."""
    firsts = {kind_of(shift.measure): shift for shift in reversed(shifts)}.values()
    return [shift for shift in shifts if shift.fails or shift in firsts]


def shifts_in(
    db: Db, pairs: Iterable[tuple[Run | None, Run]], names: Callable[[Case], bool], kinds: Collection[str]
) -> tuple[KnownShift, ...]:
    """In these runs, each after its base. Without `kinds`, those that fail a check, or else the weightiest kind."""
    found: dict[tuple[object, ...], tuple[KnownShift, bool]] = {}
    written, limits = log.read(db), settings.load().kernels
    for base, run in (pair for pair in pairs if pair[1].key in written.by_key):
        try:
            comparison = compare(db, base or default_base(db, run), run, limits=limits)
        except NoVerdict:
            continue
        for case, shifts in worsened(db, comparison, names).items():
            for shift in _weightiest(shifts):
                key = written.by_key[run.key].line, run.suite, case, shift.measure
                found[key] = KnownShift(case, run.key, *shift[:3]), shift.fails
    present = {kind_of(each.measure) for each, _ in found.values()}
    failing = {kind_of(each.measure) for each, fails in found.values() if fails}
    wanted = kinds or failing or [kind for kind in SHIFT_KINDS if kind in present][:1]
    return tuple(each for each, _ in found.values() if kind_of(each.measure) in wanted)
