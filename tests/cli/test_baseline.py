import pytest
from stored import accept, add_known, attempt, store_run

from optrack.model.known import KnownIssue
from optrack.model.results import Artifact
from optrack.workflows.check import near_matches

CASE = "lerp:float16:0"


def current(optrack):
    return [run["id"] for run in optrack("baseline", "list", "--json").json["runs"]]


def test_each_model_has_the_baseline_accepted_last(optrack, db):
    for model in ("B580", "A770", "B580"):
        store_run(db, {CASE: "pass"}, stack={"device_name": model})
        assert optrack("baseline", "accept", "latest").code == 0
    assert sorted(current(optrack)) == [2, 3]
    optrack("baseline", "accept", 1)
    assert sorted(current(optrack)) == [1, 2]


@pytest.mark.parametrize(
    ("symptom", "fields", "code"),
    [("pass", {"complete": False}, 3), ("skip", {}, 3), ("pass", {"purpose": "bisect"}, 2)],
)
def test_what_not_even_force_accepts(optrack, db, symptom, fields, code):
    store_run(db, {CASE: symptom}, **fields)
    assert (optrack("baseline", "accept", 1, "--force").code, current(optrack)) == (code, [])


@pytest.mark.parametrize("forced", [True, False])
def test_regressions_need_a_known_issue_or_force(optrack, db, forced):
    accept(db, store_run(db, {CASE: "pass"}).id)
    store_run(db, {CASE: "mismatch"})
    refused = optrack("baseline", "accept", 2)
    assert (refused.code, CASE in refused.err, current(optrack)) == (1, True, [1])
    if not forced:
        add_known(db, KnownIssue(CASE, "ticket"))
    assert (optrack("baseline", "accept", 2, *["--force"] * forced).code, current(optrack)) == (0, [2])


def test_near_matches_say_why_each_was_not_taken(db):
    accept(db, store_run(db, {CASE: "pass"}, stack={"device_name": "A770"}).id)
    store_run(db, {CASE: "pass"}, env={"TRITON_X": "1"}), store_run(db, {CASE: "pass"}, complete=False)
    assert near_matches(db, store_run(db, {})) == ["run 1: on A770", "run 2: under TRITON_X=1, not accepted"]


def test_a_first_baseline_needs_a_compiler_that_works(optrack, db):
    for stage, code in (("source", 3), ("binary", 0)):
        passing = attempt("", "pass", artifacts=(Artifact("k", stage, 1),))
        store_run(db, {CASE: "compile_error", "mm:float32:0": passing})
        assert optrack("baseline", "accept", "latest").code == code
