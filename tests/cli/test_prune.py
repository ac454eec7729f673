import os
import random
import subprocess
import sys

import pytest
from stored import accept, add_known, attempt, dump, store_run

from optrack.compare import stages
from optrack.model.known import KnownIssue
from optrack.model.results import Artifact, Inputs
from optrack.model.runs import days_ago
from optrack.store import interned, results, runs
from optrack.workflows import pruning

CASE = "lerp:float16:0"


def week(db, number, symptom="pass", days=None, inputs=None, **fields):
    """Each has a kernel of its own, and one that all share."""
    own = Artifact("k", "binary", number, random.Random(number).randbytes(50_000))
    details = {"message": f"week {number}", "log": f"log {number}", "inputs": Inputs(inputs or number, "x")}
    ran = attempt("", symptom, artifacts=(Artifact("k", "source", -1, b"shared"), own), **details)
    return store_run(db, {CASE: ran}, started=days_ago(400 - number if days is None else days), **fields)


def texts(db, run_id):
    return [artifact.stage for artifact in stages.artifacts_of(db, results.one(db, run_id, CASE)) if artifact.content]


def ids(db):
    return [run.id for run in runs.listed(db, with_bisect_steps=True)]


@pytest.mark.parametrize("flags", [[], ["--runs"], ["--runs", "--yes", "--dry-run"], ["--runs", "--json"]])
def test_without_consent_it_only_says_what_would_go(optrack, db, flags):
    week(db, 1), week(db, 2)
    before = dump(db.path)
    reply = optrack("prune", *flags)
    assert reply.json["done"] is False if "--json" in flags else "Would drop 1 " in reply.out
    assert (reply.code, dump(db.path)) == (0, before)


@pytest.mark.parametrize(("answer", "left"), [("y", [2]), ("n", [1, 2])])
def test_on_a_terminal_it_asks_after_showing_the_plan(db, answer, left):
    week(db, 1), week(db, 2)
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    command = [sys.executable, "-m", "optrack", "prune", "--runs"]
    shown = subprocess.run(command, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout
    os.close(keyboard), os.close(terminal)
    assert shown.index("Would drop 1 run") < shown.index("Go ahead?")
    assert ids(db) == left


def test_old_runs_lose_only_the_kernel_texts_that_no_kept_run_needs(optrack, db):
    week(db, 1, "mismatch"), week(db, 2, days=89), week(db, 3, days=0)
    done = optrack("prune", "--yes", "--json").json
    assert (done["old"], done["runs"], done["texts"]) == ([1], [], 1)
    assert [texts(db, n) for n in ids(db)] == [["source"], ["source", "binary"], ["source", "binary"]]
    assert interned.log(db, results.one(db, 1, CASE)) == "log 1"
    assert optrack("prune", "--yes").out == "Nothing to prune.\n"


def test_dropped_runs_leave_nothing_behind_and_the_file_shrinks(optrack, db):
    for number in range(1, 5):
        week(db, number, "exception")
    size = db.value("PRAGMA page_count") * 4096
    optrack("prune", "--runs", "--yes")
    assert ids(db) == [4]
    tables = {"results": 1, "details": 1, "kernel_sets": 1, "inputs": 1, "texts": 3, "phrases": 2, "counts": 1}
    assert {table: db.value(f"SELECT count(*) FROM {table}") for table in tables} == tables
    assert db.rows("PRAGMA foreign_key_check") == []
    assert db.value("PRAGMA page_count") * 4096 < size - 140_000
    assert week(db, 5).id == 5


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        (["--keep-last", "2"], [3, 4]),
        (["--keep-last", "9"], [1, 2, 3, 4]),
        (["--keep-last", "0"], []),
        (["--older-than", "2w"], [3, 4]),
        (["--older-than", "25"], [2, 3, 4]),
        (["--older-than", "12h", "--keep-last", "3"], [2, 3, 4]),
        (["--older-than", "999y"], [1, 2, 3, 4]),
    ],
)
def test_which_runs_are_old(optrack, db, flags, left):
    for number, days in enumerate((30, 20, 10, 1), start=1):
        week(db, number, days=days)
    optrack("prune", "--runs", "--yes", *flags)
    assert ids(db) == left


def test_baselines_are_kept_with_their_texts(optrack, db):
    for number in range(1, 5):
        week(db, number)
    accept(db, 1), accept(db, 2)
    assert "keep: a baseline" in optrack("prune", "--runs", "--yes").out
    assert ids(db) == [1, 2, 4]
    optrack("prune", "--runs", "--yes", "--old-baselines")
    assert (ids(db), texts(db, 2)) == ([2, 4], ["source", "binary"])


def test_the_evidence_for_a_known_issue_is_kept(optrack, db):
    for number, symptom in enumerate(
        ["pass", "pass", "mismatch", "mismatch", "mismatch", "pass", "pass", "pass"], start=1
    ):
        week(db, number, symptom, inputs=1, stack={"driver": f"1.{number}"})
    add_known(db, KnownIssue("lerp", "https://example.org/1"))
    assert "keep: evidence for https://example.org/1" in optrack("prune", "--runs", "--yes").out
    assert ids(db) == [2, 3, 5, 6, 8]
    assert texts(db, 2) == texts(db, 3) == ["source", "binary"]
    assert "passes since driver 1.6 (run 6)" in optrack("flips").out


def test_a_run_that_may_be_under_way_is_kept(optrack, db):
    week(db, 1, complete=False), week(db, 2, days=1, complete=False), week(db, 3, days=0)
    optrack("prune", "--runs", "--keep-last", "1", "--yes")
    assert ids(db) == [2, 3]


def test_nothing_goes_that_was_not_shown_or_was_accepted_meanwhile(db):
    week(db, 1), week(db, 2), week(db, 3)
    policy = pruning.PrunePolicy(days=0, keep_last=1, whole_runs=True)
    shown = pruning.plan(db, policy)
    accept(db, 1), week(db, 4)
    pruning.carry_out(db, shown)
    assert ids(db) == [1, 3, 4]


@pytest.mark.parametrize("age", ["", "-3d", "3m", "soon", "1e9", "99999999999d"])
def test_a_wrong_age_is_refused(optrack, age):
    reply = optrack("prune", "--older-than", age, "--yes")
    assert (reply.code, "--older-than takes" in reply.err) == (2, True)
