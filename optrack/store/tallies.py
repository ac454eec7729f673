"""Counts of a run's results, by op and dtype."""

from optrack.store.database import Db


def by_op_and_dtype(db: Db, run_id: int) -> list[tuple[str, str | None, str, int, int]]:
    """Op, dtype, outcome, how many, and how many of those are flaky. Any other test has its id and no dtype."""
    return db.rows(
        """SELECT coalesce(c.op, c.name), c.dtype, r.outcome, count(*), sum(r.flaky)
        FROM results r CROSS JOIN cases c WHERE r.run_id = ? AND c.id = r.case_id GROUP BY 1, 2, 3""",
        [run_id],
    )
