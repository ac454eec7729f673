import json
from pathlib import Path

import pytest
from reports import Imported, opinfo, run_pytest, write
from stored import attempt, store_run

from optrack.model.results import Attempt
from optrack.model.selection import Selection, Selector

SUITE = """
import os, pytest
@pytest.mark.parametrize("op", ["+", "*", "a b", "x[0]", "int8-1", "1-int8"])
def test_op(op): assert op in ("+", "1-int8") or os.path.exists("fixed")
class TestA:
    def test_b(self): assert 0
    def test_c(self): pass
"""
SKIP_PLUGIN = "-p", "pytest_skip.plugin", "--skip-from-file=skip.txt", "--select-fail-on-missing"


@pytest.fixture
def suite(optrack):
    write("pytest.ini", "[pytest]\n")
    write("unit/test_core.py", SUITE)

    def run(*options):
        log = run_pytest("--junitxml=out.xml", *options)
        assert b"Missing test names" not in log
        return Imported(optrack, "out.xml").outcomes

    return run


def test_the_real_plugin_skips_exactly_the_bad_tests_and_fixed_entries_can_go(optrack, suite):
    before = suite()
    optrack("known", "add", "unit/test_core.py::test_op", "--issue", "https://example.org/1")
    assert optrack("skiplist", "-o", "skip.txt").out == "Wrote 5 tests to skip.txt.\n"
    written = Path("skip.txt").read_text()
    assert written.startswith("# https://example.org/1\nunit/test_core.py::test_op[*]\n")
    assert written.endswith("\n\n# No ticket: assert 0\nunit/test_core.py::TestA::test_b\n")
    assert suite(*SKIP_PLUGIN) == {test: outcome.replace("fail", "skip") for test, outcome in before.items()}
    # Being skipped is no proof of a fix, so the entries with a ticket stay.
    assert len(optrack("skiplist", "--json").json["entries"]) == 4
    assert optrack("skiplist", "--removable", "--against", "skip.txt").out.startswith("No entry can go")

    write("fixed", "")
    suite()
    removable = optrack("skiplist", "--against", "skip.txt", "--json").json["removable"]
    assert [(entry["where"], len(entry["cases"])) for entry in removable] == [(f"skip.txt:{n}", 1) for n in range(2, 6)]
    assert "known issue 1  unit/test_core.py::test_op  https://example.org/1" in optrack("skiplist").err


@pytest.mark.parametrize(
    "lines",
    [
        'unit/test_core.py::test_op[r"int8"]@regexp\nunit/test_core.py::test_op[r"[+]$"]@regexp\ntest_b',
        "unit/test_core.py::test_op[*]\ntest_op[x[0]]",
        "unit/test_core.py::test_op",
    ],
)
def test_a_list_covers_what_the_real_plugin_skips(optrack, suite, db, lines):
    write("skip.txt", lines)
    outcomes = suite(*SKIP_PLUGIN)
    optrack("known", "import", "skip.txt")
    base, new = (store_run(db, dict.fromkeys(outcomes, outcome)) for outcome in ("pass", "fail"))
    covered = {flip["case"] for flip in optrack("flips", base.id, new.id, "--json").json["flips"] if flip["known"]}
    assert covered and covered == {test for test, outcome in outcomes.items() if outcome == "skip"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("triton", f"# https://example.org/1\n{opinfo('_chunk_cat', 'float64')}\n"),
        (
            "xpu-ops",
            "Cases:\n# https://example.org/1\nop_ut,test.inductor.test_torchinductor_opinfo.TestInductorOpInfoXPU,"
            "test_comprehensive__chunk_cat_xpu_float64\n",
        ),
        (
            "pytorch-titles",
            "DISABLED test_comprehensive__chunk_cat_xpu_float64 (__main__.TestInductorOpInfoXPU) https://example.org/1\n"
            "Platforms: xpu\n",
        ),
    ],
)
def test_samples_are_written_as_their_whole_test(optrack, db, name, text):
    samples = {"_chunk_cat:float64:0": "pass", "_chunk_cat:float64:5": "crash", "_chunk_cat:float64:7": "mismatch"}
    store_run(db, {**samples, "add:float32:0": "xfail", "IGC/a.ll": "fail"})
    optrack("known", "add", "_chunk_cat:float64:7", "--issue", "https://example.org/1")
    reply = optrack("skiplist", "latest", "--format", name)
    assert (reply.code, reply.out) == (0, text)
    assert "no way to name 1 test: IGC/a.ll" in reply.err


def test_pytorchs_json_and_flaky_tests(optrack, db):
    store_run(db, {"t.py::TestA::test_b": "timeout", "t.py::TestA::test_c": Attempt("", "pass", flaky=True)})
    disabled = {"test_b (__main__.TestA)": ["", ["xpu"]]}
    assert json.loads(optrack("skiplist", "--format", "pytorch").out) == disabled
    assert len(json.loads(optrack("skiplist", "--format", "pytorch", "--flaky").out)) == 2


def test_a_message_cannot_add_a_line_to_the_list(optrack, db):
    store_run(db, {"t.py::test_a": attempt("", "exception", message="x\rt.py::test_z"), "t.py::test_b[\n]": "fail"})
    assert [line for line in optrack("skiplist").out.splitlines() if line[0] != "#"] == ["t.py::test_a"]


@pytest.mark.parametrize(
    ("pattern", "later", "selection", "can_go"),
    [
        ("add:float32", {"add:float32:0": "pass", "add:float32:1": "pass"}, "add", True),
        ("add:float32", {"add:float32": "pass"}, "add", True),
        ("add:float32", {"add:float32:0": "pass"}, "add:float32:0", False),
        ("add:float32", {"add:float32:0": "pass", "add:float32:1": ["fail", "pass"]}, "add", False),
        ("add", {"add:float32:0": "pass", "add:float32:1": "pass"}, "add:float32", False),
        ("u/t.py::test_a", {"u/t.py::test_a[1]": "pass"}, "add", False),
        ("u/t.py::test_a", {"t.py::test_a[1]": "pass", "t.py::test_a[2]": "pass"}, "add", True),
    ],
)
def test_an_entry_goes_only_when_all_that_it_names_passed(optrack, db, pattern, later, selection, can_go):
    tests = ("add:float32:0", "add:float32:1", "add:int64:0", "u/t.py::test_a[1]", "u/t.py::test_a[2]")
    store_run(db, dict.fromkeys(tests, "fail"))
    optrack("known", "add", pattern, "--issue", "T")
    store_run(db, later, selection=Selection((Selector.parse(selection),)))
    assert bool(optrack("skiplist", "--json").json["removable"]) == can_go


def test_a_run_that_proves_nothing_writes_no_empty_list(optrack, db):
    store_run(db, {"t.py::test_a": "pass"}, plan=["t.py::test_a", "t.py::test_b"], complete=False)
    assert optrack("skiplist", "-o", write("skip.txt", "kept")).code == 3
    assert Path("skip.txt").read_text() == "kept"
    assert optrack("skiplist", "-o", "results.db").code == 2
