import pytest
from stored import attempt, store_run

from benchmarks.made_up import record_many
from optrack.store import bulk, interned, results, runs


def test_alike_attempts_stored_together_equal_those_stored_one_by_one(db):
    attempts = [
        *(attempt(f"add:float32:{n}", "pass", seconds=n / 4) for n in range(3)),
        *(attempt(f"t.py::test_é[{n}]", "xfail", message="why", expected_failure=True, suite="t") for n in range(2)),
        *(attempt(f"mul:int32:{n}", "mismatch", message="wrong", elements={"shape": [n]}) for n in range(2)),
        *(attempt(f"div:int32:{n}", "pass", output_hash=-(2**63) + n // 2) for n in range(3)),
    ]
    together = store_run(db, {})
    record_many(db, together.id, attempts)
    singly = store_run(db, {each.case: each for each in attempts})
    assert results.of_run(db, together.id) == results.of_run(db, singly.id)
    assert runs.counts_by_suite(db, together.id) == runs.counts_by_suite(db, singly.id)
    assert sorted(results.op_names(db)) == ["add", "div", "mul"]


@pytest.mark.parametrize("longest", [4_294_967.0, 4_294_968.0, 999_999_999.0])
def test_the_longest_times_are_kept(db, longest):
    run = store_run(db, {})
    record_many(db, run.id, [attempt("a", "pass", seconds=longest), attempt("b", "pass", seconds=0.001)])
    assert [(result.case, result.ms) for result in results.of_run(db, run.id)] == [("a", longest * 1000), ("b", 1)]


def test_known_cases_keep_their_ids_and_new_ones_follow(db):
    known = interned.case_ids(db, {"z": {}, "left out": {}, "m": {}})
    items = list(bulk.with_case_ids(db, {"y": "Y", "m": "M", "add:int32:1": "A", "z": "Z"}))
    assert items == [(known["z"], "z", "Z"), (known["m"], "m", "M"), (4, "add:int32:1", "A"), (5, "y", "Y")]
    assert interned.case_ids(db, {"y": {}, "add:int32:1": {}}) == {"add:int32:1": 4, "y": 5}
    assert results.op_names(db) == ["add"]
