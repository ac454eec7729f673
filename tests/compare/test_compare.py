from dataclasses import replace

import pytest
from stored import accept, add_known, attempt, store_run

from optrack.compare.comparison import baseline_for, compare, default_base
from optrack.model.errors import NoVerdict
from optrack.model.known import KnownIssue
from optrack.model.results import Inputs
from optrack.model.run_options import RunOptions
from optrack.model.selection import Selection, Selector
from optrack.store import recording, runs

A, B, C = (f"lerp:float16:{n}" for n in range(3))
TEST = "lerp:float16"


def seen(comparison):
    return {flip.case: flip.change for flip in comparison.flips}, comparison.not_compared, comparison.exit_code


def only(*cases):
    return Selection(tuple(map(Selector.parse, cases)))


def test_selected_and_gone_has_vanished_and_new_has_appeared(db):
    base, new = store_run(db, {A: "pass", B: "pass"}), store_run(db, {A: "pass", C: "pass"})
    assert seen(compare(db, base, new)) == ({B: "vanished", C: "appeared"}, 0, 1)


def test_a_case_that_was_never_selected_is_not_compared(db):
    base = store_run(db, {A: "pass", B: "pass"}, selection=only(A, B))
    new = store_run(db, {A: "pass", C: "crash"}, selection=only(A, C))
    assert seen(compare(db, base, new)) == ({}, 2, 0)


@pytest.mark.parametrize(("symptom", "flips", "code"), [("pass", {}, 3), ("crash", {A: "regressed"}, 1)])
def test_a_run_that_stopped_short_is_never_green_and_a_regression_outranks_that(db, symptom, flips, code):
    base = store_run(db, {A: "pass", B: "pass"}, selection=only(A, B))
    new = store_run(db, {A: symptom}, plan=[A, B, C], complete=False)
    assert seen(compare(db, base, new)) == (flips, 2, code)


def test_nothing_vanishes_from_a_run_that_stopped_before_it_found_its_cases(db):
    base = store_run(db, {A: "pass", B: "pass"})
    new = runs.create(db, replace(base, uid="", complete=False, planned=0))
    recording.record(db, new.id, attempt(A, "pass"))
    assert seen(compare(db, base, runs.get(db, new.id))) == ({}, 1, 3)


@pytest.mark.parametrize(("before", "after"), [("skip", "skip"), ("skip", "pass")])
def test_no_verdict_when_no_case_ran_on_both_sides(db, before, after):
    assert compare(db, store_run(db, {A: before}), store_run(db, {A: after})).exit_code == 3


def test_no_verdict_when_the_runs_share_no_case(db):
    base, new = (store_run(db, {case: "pass"}, selection=only(case)) for case in (A, B))
    assert seen(compare(db, base, new)) == ({}, 2, 3)


def test_a_whole_test_is_compared_with_its_samples(db):
    whole, samples = store_run(db, {TEST: "pass"}), store_run(db, {A: "pass", B: "mismatch", C: "crash"})
    (flip,) = compare(db, whole, samples).flips
    assert (flip.case, flip.change, flip.after.symptom, flip.after.sample) == (TEST, "regressed", "mismatch", 1)
    assert seen(compare(db, samples, whole)) == ({TEST: "fixed"}, 0, 0)


def test_some_samples_passing_do_not_fix_a_whole_test(db):
    whole = store_run(db, {TEST: attempt("", "mismatch", sample=7)})
    assert seen(compare(db, whole, store_run(db, {A: "pass"}, selection=only(A)))) == ({}, 2, 3)


def test_drift_is_on_request_and_ranks_those_that_moved_nearest_to_their_tolerance(db):
    def passing(*figures):
        symptoms = [attempt("", "pass", output_hash=bits, error_ratio=ratio) for bits, ratio in figures]
        return store_run(db, {f"exp:float32:{n}": symptom for n, symptom in enumerate(symptoms)})

    base = passing((1, 0.1), (1, 0.99), (1, 0.1), (1, 0.1), (None, None))
    new = passing((2, 0.2), (2, 0.95), (2, 0.9), (1, 0.1), (None, None))
    assert compare(db, base, new).flips == []
    drift = compare(db, base, new, with_drift=True)
    assert ([flip.case[-1] for flip in drift.flips], drift.exit_code) == (["2", "0", "1"], 0)


def test_other_inputs_are_marked_and_fix_nothing(db):
    base = store_run(db, {A: attempt("", "mismatch", inputs=Inputs(1, "a"))})
    (flip,) = compare(db, base, store_run(db, {A: attempt("", "pass", inputs=Inputs(2, "b"))})).flips
    assert (flip.change, flip.inputs_differ) == ("appeared", True)


@pytest.mark.parametrize(
    ("issue", "before", "after", "code"),
    [
        ({}, "pass", "mismatch", 0),
        ({"pattern": "sum"}, "pass", "mismatch", 1),
        ({"pattern": "*:float16:?"}, "pass", "mismatch", 0),
        ({"pattern": "re:lerp:.*:[01]"}, "pass", "mismatch", 0),
        ({"symptoms": ("mismatch",)}, "pass", "crash", 1),
        ({"symptoms": ("mismatch",)}, "pass", "skip", 1),
        ({}, "mismatch", "crash", 1),
        ({"symptoms": ("mismatch", "crash")}, "mismatch", "crash", 0),
        ({"device": "b580"}, "pass", "mismatch", 0),
        ({"device": "cuda"}, "pass", "mismatch", 1),
        ({"stack_field": "driver", "low": "1.6.99", "high": "1.6"}, "pass", "mismatch", 0),
        ({"stack_field": "driver", "high": "1.6.99"}, "pass", "mismatch", 1),
        ({"stack_field": "igc", "high": "9"}, "pass", "mismatch", 1),
    ],
)
def test_what_a_known_issue_covers(db, issue, before, after, code):
    add_known(db, KnownIssue(**{"pattern": "lerp", "issue": "ticket", **issue}))
    base, new = store_run(db, {A: before, "exp:bool:0": "pass"}), store_run(db, {A: after, "exp:bool:0": "pass"})
    assert compare(db, base, new).exit_code == code


def test_a_ticket_does_not_speak_for_another_message(db):
    add_known(db, KnownIssue("lerp", "ticket", ("exception",)))
    base, new = (store_run(db, {A: attempt("", "exception", message=text)}) for text in ("KeyError", "TypeError"))
    (flip,) = compare(db, base, new).flips
    assert (flip.change, flip.known) == ("changed", None)


def test_the_default_base(db):
    with pytest.raises(NoVerdict):
        default_base(db, first := store_run(db, {A: "pass"}))
    same_model = store_run(db, {TEST: "pass"})
    store_run(db, {A: "pass"}, stack={"device_name": "A770"})
    store_run(db, {"sum:bool:0": "pass"}), store_run(db, {A: "pass"}, purpose="bisect")
    new = store_run(db, {A: "pass"})
    assert default_base(db, new).id == same_model.id
    accept(db, first.id), accept(db, new.id)
    assert default_base(db, new).id == first.id


def test_a_baseline_is_for_one_model_variant_and_set_and_serves_its_shards(db):
    accept(db, store_run(db, {A: "pass"}).id)
    for fields in ({"stack": {"device_name": "A770"}}, {"env": {"TRITON_X": "1"}}, {"engine": "lit"}):
        assert baseline_for(db, store_run(db, {A: "pass"}, **fields)) is None
    assert baseline_for(db, store_run(db, {B: "pass"}, selection=only(B))) is None
    assert baseline_for(db, store_run(db, {A: "pass"}, selection=only(A))).id == 1
    shard = store_run(db, {A: "pass"}, options=RunOptions(shard="1/2"))
    assert baseline_for(db, shard).id == 1
    accept(db, shard.id)
    assert baseline_for(db, store_run(db, {A: "pass"}, stack={"driver": "2"})).id == 1
