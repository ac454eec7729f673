from stored import attempt, store_run

from benchmarks.made_up import record_many
from optrack.store import results, runs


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
