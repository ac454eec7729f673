"""The samples of a run's timed launches, and the fresh measurements that were made of them."""

import json

from optrack.model.cases import Case
from optrack.model.timings import Timing
from optrack.store.database import Db


def save(db: Db, run_id: int, case: str, timing: Timing, against: str = "") -> None:
    """`against` is the uid of the base that a fresh measurement was made for. The first of each is kept."""
    fields = {name: value for name, value in timing._asdict().items() if name != "built"}
    db.execute(
        "INSERT OR IGNORE INTO timings SELECT ?, id, ?, ? FROM cases WHERE name = ?",
        [run_id, against, json.dumps(fields, separators=(",", ":")), case],
    )


def of_run(db: Db, run_id: int, against: str = "") -> dict[Case, Timing]:
    query = "SELECT name, timing FROM timings CROSS JOIN cases WHERE id = case_id AND run_id = ? AND against = ?"
    return {Case(name): Timing(**json.loads(timing)) for name, timing in db.rows(query, [run_id, against])}
