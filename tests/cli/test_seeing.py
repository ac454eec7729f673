import math
import os
import re
import subprocess
import sys

import pytest
from expecttest import assert_expected_inline
from stored import add_known, attempt, store_run

from optrack.model.known import KnownIssue
from optrack.model.results import Inputs, Mismatch

A, B = "_chunk_cat:float64:5", "_chunk_cat:float64:7"
WRONG = attempt("", "mismatch", message="Not close!", log="last words", mismatch=Mismatch(6, 1674, 8.25, math.nan))
STARTED = "2026-01-05T09:00:00Z"


@pytest.fixture
def story(db):
    store_run(db, {A: "pass", B: "pass"}, label="good", started=STARTED)
    store_run(db, {A: "pass", B: WRONG}, label="bad", started=STARTED, env={"TRITON_INTEL_PREDICATED": "1"})


def test_flips(optrack, story):
    reply = optrack("flips")
    assert reply.code == 1
    assert "XPU.test_comprehensive__chunk_cat_xpu_float64\n" in reply.out
    successors = "TRITON_INTEL_PREDICATED_LOAD=1 TRITON_INTEL_PREDICATED_STORE=1 "
    assert successors in reply.out
    assert_expected_inline(
        re.sub(r" python .*", " python ...", reply.out.replace(successors, "")).replace("→", "->"),
        """\
run 1 (good) -> run 2 (bad) on Arc B580, torch 2.13.0, triton_commit aaaa, driver 1.6.100
  toggle TRITON_INTEL_PREDICATED: unset -> 1
Compared 2 of 2 cases

1 case regressed, mismatch: values differ from the reference [sample 7 only]
  _chunk_cat:float64:7  pass -> mismatch  6 of 1,674 wrong, by up to 8.25
  Follows the toggle TRITON_INTEL_PREDICATED (the only thing that changed).
  rerun:  optrack run _chunk_cat:float64:7 --device xpu --env TRITON_INTEL_PREDICATED=1 --follow-up
  or:     TRITON_INTEL_PREDICATED=1 PYTORCH_OPINFO_SAMPLE_INPUT_INDEX=7 python ...

FAIL: 1 regressed
""",
    )


def test_history(optrack, story):
    pasted = optrack("show", "bad", B, "--json").json["results"][0]["repro"][1]
    assert optrack("history", pasted).out == optrack("history", "chunk_cat:double:7").out
    (_, _, first, second) = optrack("history", B).out.splitlines()
    assert "good" in first and "driver 1.6.100; no toggles" in first
    assert "6 of 1,674 wrong, by up to 8.25  toggle TRITON_INTEL_PREDICATED: unset → 1" in second
    whole = optrack("history", "_chunk_cat:float64", "--json").json["history"]
    assert [(entry["result"]["outcome"], entry["result"]["sample"]) for entry in whole] == [("pass", None), ("fail", 7)]


def test_show(optrack, story):
    assert "run 2 (bad): complete, 1 pass, 1 fail" in optrack("show").out
    shown = optrack("show", "bad", B)
    assert shown.code == 0
    assert all(words in shown.out for words in ("Not close!", "last words", f"optrack run {B}", "INPUT_INDEX=7"))


def test_the_json_of_the_contract(optrack, story):
    flips, shown = optrack("flips", "good", "bad", "--json").json, optrack("show", "bad", "--json").json
    assert flips["changed"] == {"env.TRITON_INTEL_PREDICATED": [None, "1"]}
    flip = {"case": B, "change": "regressed", "before": "pass", "after": "fail", "known": None, "first_diff": None}
    assert flips["not_compared"] == 0 and flip.items() <= flips["flips"][0].items()
    fields = "torch torch_commit triton triton_commit device device_name driver agama igc compiler python"
    for run in (flips["new"], shown["run"], optrack("runs", "--json").json["runs"][1]):
        assert (run["id"], run["label"], run["status"], run["engine"]) == (2, "bad", "complete", "builtin")
        assert (run["env"], run["config"], run["counts"]["fail"]) == ({"TRITON_INTEL_PREDICATED": "1"}, {}, 1)
        assert set(fields.split()) <= set(run["stack"])
    result = {"case": B, "op": "_chunk_cat", "dtype": "float64", "sample": 7, "kind": "mismatch", "flaky": False}
    assert result.items() <= shown["results"][1].items()
    assert shown["results"][1]["mismatch"] == {"count": 6, "total": 1674, "max_abs": 8.25, "max_rel": "NaN"}


def test_nothing_to_compare_is_no_verdict_and_still_one_document(optrack, db):
    for newest in (None, 1):
        reply = optrack("flips", "--json")
        assert (reply.code, reply.json["base"], (reply.json["new"] or {}).get("id")) == (3, None, newest)
        store_run(db, {A: "pass"})


def test_long_lists_fold_unless_all_are_asked_for(optrack, db):
    cases = [f"sum:bool:{n}" for n in range(60)]
    store_run(db, dict.fromkeys(cases, "pass")), store_run(db, dict.fromkeys(cases, "crash"))
    assert "+50 other cases" in optrack("flips").out and cases[-1] in optrack("flips", "--all-flips").out
    assert cases[-1] not in optrack("show", 1).out and cases[-1] in optrack("show", 1, "--all").out


def test_a_function_means_its_own_parameters(optrack, db):
    store_run(db, dict.fromkeys(["a.py::test_x[1]", "a.py::test_x[2]", "a.py::test_xy"], "pass"))
    counts = [len(optrack("show", 1, name, "--json").json["results"]) for name in ("a.py::test_x", "a.py")]
    assert counts == [2, 3]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["history", "chunk_cats"], "Did you mean _chunk_cat"),
        (["history", "_chunk_cat:float64:9"], "No run has a case"),
        (["history", "a.py::\udcff"], "not UTF-8"),
        (["history", ""], "not a case"),
        (["show", "god"], "Did you mean good"),
        (["flips", "1", "9"], "no run 9"),
    ],
)
def test_wrong_names(optrack, story, command, words):
    reply = optrack(*command, "--json")
    assert (reply.code, reply.out, words in reply.err) == (2, "", True)


def test_hostile_text_stays_text(optrack, db):
    evil = "'; DROP TABLE runs; -- [red]%s{x} \x1b]0;title\x07\x1b[2J\x9b\x08"
    case = f"a.py::t[{evil}]"
    store_run(db, {case: "pass"})
    failed = attempt("", "exception", message=evil + "\0\udcff", log=evil, inputs=Inputs(1, evil), suite=evil)
    store_run(db, {case: failed}, label=evil, stack={"driver": evil}, env={"TRITON_X": evil}, warnings=(evil,))
    add_known(db, KnownIssue("b.py", evil, note=evil))
    for command in (["runs", "--suites"], ["show"], ["show", evil, case], ["history", case], ["flips"]):
        shown = optrack(*command).out
        assert "'; DROP TABLE runs; -- [red]%s{x}" in shown and not set(shown) & set("\x1b\x9b\x07\x08\0")
        assert optrack(*command, "--json").json


def test_a_terminal_that_lacks_a_character_still_gets_the_verdict(story):
    environment = {**os.environ, "PYTHONIOENCODING": "latin-1"}
    done = subprocess.run([sys.executable, "-m", "optrack", "flips"], env=environment, capture_output=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, b"FAIL: 1 regressed")
