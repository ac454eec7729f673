from stored import store_run

from optrack.compare.comparison import compare
from optrack.compare.grid import grid, results_at


def test_a_run_is_counted_by_op_and_dtype(db):
    outcomes = {
        "add:int32:0": "pass",
        "add:float16:0": "pass",
        "add:float16:1": "mismatch",
        "T:bool:0": ["pass", "crash"],
        "cat:float16": "skip",
    }
    found = grid(db, store_run(db, outcomes))
    assert (found.ops, found.dtypes) == (["add", "cat", "T"], ["float16", "int32", "bool"])
    assert {place: (cell.worst, cell.bad, cell.total) for place, cell in found.cells.items()} == {
        ("add", "float16"): ("fail", 1, 2),
        ("add", "int32"): ("pass", 0, 1),
        ("cat", "float16"): ("skip", 0, 1),
        ("T", "bool"): ("crash", 1, 1),
    }
    assert found.cells["T", "bool"].describe() == "1 crash, 1 flaky"
    assert found.troubled_ops() == ["add", "T"]


def test_a_pair_keeps_a_cell_whose_cases_have_vanished(db):
    base = store_run(db, {"add:bool:0": "pass", "add:bool:1": "oom", "cat:bool:0": "pass"})
    new = store_run(db, {"add:bool:0": "oom", "add:bool:1": "pass"})
    cells = grid(db, new, compare(db, base, new).flips).cells
    assert cells["add", "bool"].describe() == "1 fail, 1 pass; 1 regressed, 1 fixed"
    assert (cells["cat", "bool"].worst, cells["cat", "bool"].worst_change) == ("absent", "vanished")


def test_other_tests_go_by_file_or_folder(db):
    cases = ["a/t.py::test_x[1/2]", "a/t.py::test_y", "a/t.py2::test_y", "IGC/sched/one.ll", "IGC/sched/sub/two.ll"]
    run = store_run(db, dict.fromkeys(cases, "pass"))
    found = grid(db, run)
    assert (found.ops, found.dtypes) == (["a/t.py", "a/t.py2", "IGC/sched", "IGC/sched/sub"], ["tests"])
    assert [result.case for result in results_at(db, run, ("a/t.py", "tests"))] == cases[:2]
    assert [result.case for result in results_at(db, run, ("IGC/sched", "tests"))] == cases[3:4]
