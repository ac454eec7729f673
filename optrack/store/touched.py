"""The cases that pass in two runs, and are not quite the same in them."""

from typing import NamedTuple

from optrack.model.cases import Case
from optrack.store.connection import Db


class Touched(NamedTuple):
    case: Case
    other_inputs: bool
    #: The same inputs gave other bits.
    drifted: bool
    #: The ids of its two sets of kernels.
    kernels: tuple[int | None, int | None]


def touched_between(db: Db, base_id: int, new_id: int) -> list[Touched]:
    query = """SELECT name, coalesce(a.inputs_id != b.inputs_id, 0) AS other_inputs,
            coalesce(a.output_hash != b.output_hash AND NOT (a.output_varies OR b.output_varies), 0) AS moved,
            a.kernels_id, b.kernels_id
        FROM results a CROSS JOIN results b CROSS JOIN cases c
        WHERE a.run_id = ? AND b.run_id = ? AND b.case_id = a.case_id AND c.id = a.case_id
            AND (a.kernels_id != b.kernels_id OR other_inputs OR moved)
            AND a.outcome IN ('pass', 'xpass') AND b.outcome IN ('pass', 'xpass')"""
    return [
        Touched(Case(name), bool(inputs), bool(moved and not inputs), (old, new))
        for name, inputs, moved, old, new in db.rows(query, [base_id, new_id])
    ]
