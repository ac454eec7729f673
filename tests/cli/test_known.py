from pathlib import Path

import pytest
from reports import opinfo, write
from stored import store_run

CASE = "_chunk_cat:float64:7"


def exit_code_after(optrack, db, outcomes, stack=None):
    base = store_run(db, dict.fromkeys(outcomes, "pass"), stack)
    return optrack("flips", base.id, store_run(db, outcomes, stack).id).code


def test_add_list_remove(optrack, db):
    assert exit_code_after(optrack, db, {CASE: "mismatch"}) == 1
    added = optrack("known", "add", "_chunk_cat:*", "--issue", "https://example.org/1", "--note", "IGC")
    assert added.out == "Known issue 1: _chunk_cat:* (mismatch) is https://example.org/1\n"
    assert optrack("flips", "--json").json["flips"][0]["known"] == "https://example.org/1"
    assert optrack("flips").code == 0
    row = " ".join(optrack("known", "list").out.split("\n")[1].split())
    assert row == "1 _chunk_cat:* https://example.org/1 mismatch Arc B580: still failing IGC"
    assert optrack("known", "remove", "1").code == 0
    assert (optrack("flips").code, optrack("known", "list", "--json").json["known"]) == (1, [])
    assert optrack("known", "remove", "1").code == 2


@pytest.mark.parametrize(("which", "left"), [("T", ["div"]), ("mul", ["add", "div"]), ("3", ["add", "mul"])])
def test_remove_by_ticket_pattern_or_id(optrack, which, left):
    for pattern, ticket in (("add", "T"), ("mul", "T"), ("div", "U"), ("add", "T")):
        assert "no recent run" in optrack("known", "add", pattern, "--issue", ticket).err
    optrack("known", "remove", which)
    assert [issue["pattern"] for issue in optrack("known", "list", "--json").json["known"]] == left


@pytest.mark.parametrize(
    ("options", "symptom", "stack", "code"),
    [
        ([], "crash", {}, 1),
        (["--kind", "any"], "crash", {}, 0),
        (["--kind", "crash"], "mismatch", {}, 1),
        (["--device", "b580"], "mismatch", {}, 0),
        (["--device", "cuda"], "mismatch", {}, 1),
        (["--versions", "agama=1146..1222"], "mismatch", {"agama": "1222"}, 0),
        (["--versions", "agama=1146..1222"], "mismatch", {"agama": "1223"}, 1),
        (["--versions", "agama=1146.."], "mismatch", {}, 1),
    ],
)
def test_an_issue_covers_only_what_it_is_limited_to(optrack, db, options, symptom, stack, code):
    base = store_run(db, {CASE: "pass"}, stack)
    store_run(db, {CASE: "mismatch"})
    optrack("known", "add", CASE, "--issue", "T", *options)
    assert optrack("flips", base.id, store_run(db, {CASE: symptom}, stack).id).code == code


@pytest.mark.parametrize(
    ("pattern", "case", "covered"),
    [
        (opinfo("_chunk_cat", "float64"), CASE, True),
        ("nn.functional.gelu", "nn_functional_gelu:float16:0", True),
        ("t", "T:float32:0", False),
        ("re:_chunk.*:[67]", CASE, True),
        ("unit/test_a.py", "unit/test_a.py::test_b[1]", True),
        ("python/unit/test_a.py::test_b", "unit/test_a.py::test_b[1]", True),
        ("intel/test_a.py::test_b", "language/test_a.py::test_b", False),
        ("test_a.py::test_b", "test_a.py::test_bc", False),
        ("test_a.py::test_b", "test_a.py::TestC::test_b", False),
        ("test_a.py::test_b[1]", "test_a.py::test_b[10]", False),
        ('test_a.py::test_b[r"int"]@regexp', "test_a.py::test_b[int8]", True),
        ('test_a.py::test_b[r"int"]@regexp', "test_a.py::test_b[uint8]", False),
    ],
)
def test_patterns(optrack, db, pattern, case, covered):
    assert exit_code_after(optrack, db, {case: "fail"}) == 1
    optrack("known", "add", pattern, "--issue", "T")
    assert optrack("flips").code == (0 if covered else 1)


@pytest.mark.parametrize(
    ("case", "code"),
    [("test/t.py::TestFooXPU::test_a_xpu_float32", 0), ("TestFoo::test_a", 0), ("test/t.py::TestBar::test_a", 1)],
)
def test_pytorchs_title_covers_each_device_and_dtype(optrack, db, case, code):
    optrack("known", "import", write("titles", "DISABLED test_a (__main__.TestFoo)"))
    assert exit_code_after(optrack, db, {case: "fail"}) == code


@pytest.mark.parametrize(
    "arguments",
    [
        ["re:(", "--issue", "T"],
        ['t.py::test_a[r"("]@regexp', "--issue", "T"],
        ["add", "--issue", " "],
        ["add", "--issue", "T", "--versions", "agama=9..1"],
        ["add", "--issue", "T", "--versions", "triton_commit=1..2"],
        ["add"],
    ],
)
def test_wrong_usage_writes_nothing(optrack, arguments):
    assert optrack("known", "add", *arguments).code == 2
    assert not Path("results.db").exists()


def test_an_id_is_not_taken_for_a_ticket_of_that_number(optrack):
    optrack("known", "add", "exp", "--issue", "https://example.org/1")
    optrack("known", "add", "cos", "--issue", "1")
    optrack("known", "remove", "1")
    assert [issue["issue"] for issue in optrack("known", "list", "--json").json["known"]] == ["1"]


@pytest.mark.parametrize(("others", "pattern"), [({}, "kernel/norm@1a"), ({"kernel/norm@2b": "pass"}, "kernel/norm@*")])
def test_a_kernel_goes_by_its_short_name(optrack, db, others, pattern):
    store_run(db, {"kernel/norm@1a": "compile_error", "kernel/norm_bwd@3c": "crash", **others}, engine="recompile")
    (added,) = optrack("known", "add", "norm", "--issue", "T", "--json").json["known"]
    assert (added["pattern"], added["kinds"]) == (pattern, ["compile_error"])
