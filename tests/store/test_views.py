from itertools import product

import pytest
from stored import attempt, store_run

from optrack.compare.comparison import compare
from optrack.model.results import Inputs
from optrack.model.run_options import RunOptions

SIDES = [
    *(None, "pass", "xpass", "skip", "xfail", "mismatch", "crash", ["crash", "pass"], ["mismatch", "pass"]),
    *(attempt("", "exception", message=message) for message in ("boom", "bang", "")),
    *(attempt("", outcome, inputs=Inputs(n, str(n))) for n, outcome in enumerate(["mismatch", "pass"])),
]


def both_ways(db, before, after, **options):
    base = store_run(db, before)
    new = store_run(db, after, purpose="check", options=RunOptions(baseline=base.uid, **options))
    flips = compare(db, base, new).flips
    assert db.rows("SELECT DISTINCT run, baseline FROM v_flips") == [(new.id, base.id)]
    return dict(db.rows('SELECT "case", change FROM v_flips')), {flip.case: flip.change for flip in flips}


def test_v_flips_is_the_flip_table(db):
    pairs = {f"t.py::t[{n}]": pair for n, pair in enumerate(product(SIDES, SIDES))}
    in_view, flips = both_ways(db, *({case: pair[n] for case, pair in pairs.items() if pair[n]} for n in (0, 1)))
    assert in_view == flips and len(set(flips.values())) == 6


@pytest.mark.parametrize("sides", [(0, 1), (1, 0)])
def test_v_flips_knows_that_a_clean_exit_has_no_result(db, sides):
    outcomes = {"t.py::t": "pass"}, {"t.py::t": "pass", "@exit": "crash"}
    in_view, flips = both_ways(db, *(outcomes[side] for side in sides))
    assert in_view == flips


def test_what_a_budget_left_out_has_not_vanished_in_v_flips(db):
    in_view, _ = both_ways(db, {"t.py::a": "pass", "t.py::b": "pass"}, {"t.py::a": "crash"}, budget=60)
    assert in_view == {"t.py::a": "regressed"}


def test_v_runs_has_the_compilers_build(db):
    store_run(db, {"t.py::t": "pass"}, {"compiler_build": "c0ffee", "igc_build": "beef"})
    assert db.rows("SELECT compiler_build, igc_build FROM v_runs") == [("c0ffee", "beef")]
