"""A run's results as one byte a case, so that a year of runs fits in a few megabytes."""

import json
from functools import lru_cache

from optrack.model.results import OUTCOMES
from optrack.store.database import Db

#: Each state has a bit, so that several runs combine by OR. Zero is a case without a result.
BITS = {state: 1 << n for n, state in enumerate((*OUTCOMES, "flaky"))}
_BIT = "CASE WHEN flaky THEN {flaky} ".format(**BITS) + "".join(
    f"WHEN outcome = '{o}' THEN {BITS[o]} " for o in OUTCOMES
)


@lru_cache(maxsize=4)
def _all_passing(case_ids: str) -> bytes:
    # Runs mostly have the same cases, so this is seldom worked out.
    ids = json.loads(f"[{case_ids}]")
    states = bytearray(max(ids, default=0) + 1)
    for case_id in ids:
        states[case_id] = BITS["pass"]
    return bytes(states)


def of_run(db: Db, run_id: int) -> bytes:
    """Indexed by case id, up to the run's highest."""
    [(case_ids, others)] = db.rows(
        f"""SELECT group_concat(case_id),
            json_group_array(json_array(case_id, {_BIT} END)) FILTER (WHERE outcome != 'pass' OR flaky)
        FROM results WHERE run_id = ?""",
        [run_id],
    )
    states = bytearray(_all_passing(case_ids or ""))
    for case_id, bit in json.loads(others):
        states[case_id] = bit
    return bytes(states)


def case_names(db: Db, case_ids: list[int]) -> dict[int, str]:
    """A whole test before its samples, and sample 2 before sample 10."""
    query = """SELECT id, name FROM cases WHERE id IN (SELECT value FROM json_each(?))
        ORDER BY coalesce(op || ':' || dtype, name), sample"""
    return dict(db.execute(query, [json.dumps(case_ids)]))
