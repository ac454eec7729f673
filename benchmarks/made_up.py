"""Stores many made-up attempts quickly, for the benchmarks and the tests."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import fields
from operator import attrgetter

from optrack.model.results import Attempt
from optrack.store import interned
from optrack.store.database import Db
from optrack.store.recording import Alike, record_alike

_ALL_BUT_CASE_AND_TIME = attrgetter(
    *(f.name for f in fields(Attempt) if f.name not in ("case", "seconds", "params", "measures"))
)


def record_many(db: Db, run_id: int, attempts: Iterable[Attempt]) -> None:
    """As `record_alike`, for attempts that have not been grouped."""
    groups: dict[object, list[Attempt]] = defaultdict(list)
    params = {}
    for attempt in attempts:
        alone = attempt.elements is not None or attempt.measures
        groups[attempt.case if alone else _ALL_BUT_CASE_AND_TIME(attempt)].append(attempt)
        params[attempt.case] = attempt.params
    with db.transaction():
        ids = interned.case_ids(db, params)
        alike = (Alike(same[0], {ids[each.case]: each.seconds for each in same}) for same in groups.values())
        record_alike(db, run_id, alike)
