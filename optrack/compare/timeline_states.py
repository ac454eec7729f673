"""Reads what a timeline is drawn from."""

from optrack.model.runs import Run
from optrack.store import states
from optrack.store.database import Db


def states_in(db: Db, run: Run) -> bytes:
    """One byte for each case, indexed by the case's id in the database."""
    return states.of_run(db, run.id)


def case_names(db: Db, case_ids: list[int]) -> dict[int, str]:
    """By id, in the order in which cases are listed."""
    return states.case_names(db, case_ids)
