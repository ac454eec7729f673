"""Compares how long two runs' launches took."""

from collections.abc import Sequence

from optrack.model.runs import Run
from optrack.model.timings import TimeChange, pair_launches
from optrack.store import launches, runs
from optrack.store.database import Db


def why_not_timed(base: Run, new: Run) -> str | None:
    if untimed := [run.title for run in (base, new) if not run.options.timed]:
        return f"{' and '.join(untimed)} did not have --time"
    return None if base.stack["device_name"] == new.stack["device_name"] else "the runs were on two device models"


def time_changes(db: Db, base: Run, new: Run) -> list[TimeChange]:
    """One for each launch that both runs timed."""
    if why_not_timed(base, new):
        return []
    old, now = launches.timings(db, base.id), launches.timings(db, new.id)
    pairs, fresh = pair_launches(old, now), launches.timings(db, new.id, base.uid)
    return [TimeChange(then, case, old[then], now[case], fresh.get(case)) for case, then in sorted(pairs.items())]


def count_left_out(db: Db, base: Run, new: Run, changes: Sequence[TimeChange]) -> int:
    """The launches of two timed runs that are in no change: they did not pass, or none does the same work."""
    if not (base.options.timed and new.options.timed):
        return 0
    olds = set(runs.plan(db, base.id)) - {change.base_case for change in changes}
    return len(olds | set(runs.plan(db, new.id)) - {change.case for change in changes})
