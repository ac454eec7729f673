import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import permutations
from pathlib import Path

import pytest
from stored import accept, add_known, attempt, dump, store_run

from benchmarks.made_up import record_many
from optrack.compare import stages
from optrack.model.known import KnownIssue
from optrack.model.results import Artifact, Attempt, Inputs, Mismatch
from optrack.model.run_options import RunOptions
from optrack.model.runs import Run
from optrack.model.selection import Selection, Selector
from optrack.store import interned, known, recording, results, runs
from optrack.store.database import open_for_reading, open_for_writing

CASES = [f"lerp:float16:{n}" for n in range(6)]
WRONG = Attempt(
    "",
    "fail",
    "mismatch",
    "Tensor-likes are not close!",
    log="the log",
    suite="opinfo",
    inputs=Inputs(7, "Tensor[5, 5]"),
    mismatch=Mismatch(4, 25, float("inf"), 0.5),
    elements={"count": 4},
    artifacts=(Artifact("k", "source", -5, b"x = 1\n"),),
)


def shard(number, count=3, file=None, symptom="pass", reached=None, found=CASES, options=None, **fields):
    plan = found[number - 1 :: count]
    file = Path(file or f"shard{number}.db")
    with open_for_writing(file) as db:
        options = {"shard": f"{number}/{count}", **(options or {})}
        outcomes = dict.fromkeys(plan[:reached], symptom)
        run = store_run(db, outcomes, options=RunOptions(**options), complete=reached is None, **fields)
        runs.set_plan(db, run.id, plan, found)
    return file


def listed(optrack, *flags):
    return optrack("runs", "--json", *flags).json["runs"]


def statuses(optrack):
    return [(run["status"], sum(run["counts"].values())) for run in listed(optrack)]


@pytest.mark.parametrize("order", permutations(range(3)))
def test_shards_become_one_run_in_any_order_over_several_calls(optrack, order):
    files = [shard(1, stack={"host": "a"}), shard(2, symptom=WRONG, stack={"host": "b"}), shard(3, stack={"host": "a"})]
    for done, index in enumerate(order, start=1):
        assert optrack("merge", files[index]).code == 0
        assert statuses(optrack) == [("complete" if done == 3 else "incomplete", 2 * done)]
    (run,) = listed(optrack)
    assert (run["id"], run["shard"], run["planned"], run["stopped"]) == (1, None, 6, None)
    assert (run["counts"]["fail"], run["stack"]["host"]) == (2, "a, b")


def test_a_missing_shard_is_named_and_gives_no_verdict(optrack, db):
    store_run(db, dict.fromkeys(CASES, "pass"), started="2020-01-01T00:00:00Z")
    assert "shard 2/3 is missing" in optrack("merge", shard(1), shard(3)).err
    reply = optrack("flips", "--json")
    assert (reply.code, reply.json["flips"], reply.json["not_compared"]) == (3, [], 2)
    assert optrack("baseline", "accept", "latest").code == 3


@pytest.mark.parametrize(
    "other",
    [
        {"stack": {"driver": "1.6.200"}},
        {"stack": {"igc": "2.27"}},
        {"env": {"TRITON_X": "1"}},
        {"engine": "pytorch"},
        {"selection": Selection((Selector("lerp"),))},
        {"found": CASES[:4]},
        {"count": 3},
    ],
)
def test_shards_that_differ_are_never_mixed(optrack, other):
    optrack("merge", shard(1, 2), shard(2, **{"count": 2, **other}))
    assert [run["status"] for run in listed(optrack)] == ["incomplete"] * 2


def test_says_why_shards_were_kept_apart(optrack):
    reply = optrack("merge", shard(1, 2), shard(2, 2, stack={"driver": "1.6.200"}))
    assert "kept apart: driver: 1.6.100 → 1.6.200" in reply.err


def test_a_new_sweep_does_not_fill_the_gap_of_an_old_one(optrack):
    optrack("merge", shard(1, 2, "old.db", started="2020-01-01T00:00:00Z"))
    optrack("merge", shard(2, 2, started="2020-01-08T00:00:00Z"), shard(1, 2, started="2020-01-08T00:00:01Z"))
    assert statuses(optrack) == [("incomplete", 3), ("complete", 6)]


def test_a_late_shard_joins_the_sweep_of_its_label(optrack):
    optrack("merge", shard(1, 2, "a.db", label="monday"), shard(1, 2, "b.db", label="tuesday"))
    optrack("merge", shard(2, 2, label="monday"))
    assert {run["label"]: run["status"] for run in listed(optrack)} == {"monday": "complete", "tuesday": "incomplete"}


def test_a_shard_that_was_resumed_completes_the_run(optrack):
    files = shard(1, 2), shard(2, 2, reached=1)
    assert "shard 2/2 stopped short" in optrack("merge", *files).err
    with open_for_writing(files[1]) as db:
        record_many(db, 1, [attempt(case, "pass") for case in CASES[3::2]])
        runs.update(db, 1, complete=True)
    assert optrack("merge", *files, "--json").json["updated"] == [1]
    assert statuses(optrack) == [("complete", 6)]


def test_a_retried_shard_joins_and_its_pass_hides_no_failure(optrack):
    optrack("merge", shard(1, 2), shard(2, 2, "killed.db", symptom="crash", reached=1))
    optrack("merge", shard(2, 2, "retried.db"))
    (run,) = listed(optrack)
    assert (run["status"], run["counts"]["pass"], run["counts"]["crash"]) == ("complete", 5, 1)


def test_a_shard_that_died_before_finding_its_cases_makes_nothing_complete(optrack):
    with open_for_writing(Path("dead.db")) as db:
        run = runs.create(db, Run({}, "builtin", options=RunOptions(shard="1/2")))
        optrack("merge", "dead.db")
        runs.set_plan(db, run.id, CASES[::2], CASES)
        record_many(db, run.id, [attempt(case, "pass") for case in CASES[::2]])
        runs.update(db, run.id, complete=True)
    optrack("merge", "dead.db")
    assert statuses(optrack) == [("incomplete", 3)]


def test_shards_under_a_budget_make_a_complete_run_that_states_its_coverage(optrack):
    files = [shard(n, 2, reached=1, options={"coverage": f"Part {n} covers a third."}) for n in (1, 2)]
    for file in files:
        with open_for_writing(file) as db:
            runs.update(db, 1, complete=True)
    (run,) = optrack("merge", *files, "--json").json["runs"]
    assert (run["status"], run["planned"]) == ("complete", 2)
    assert run["coverage"] == "Part 1 covers a third. Part 2 covers a third."


def test_an_unexpected_pass_takes_the_samples_of_all_shards(optrack):
    lucky = attempt("", "pass", expected_failure=True)
    optrack("merge", shard(1, 2, symptom=lucky))
    assert listed(optrack)[0]["counts"]["xpass"] == 0
    optrack("merge", shard(2, 2, symptom=lucky), "shard1.db")
    assert listed(optrack)[0]["counts"]["xpass"] == 6


def test_finished_shards_of_the_database_itself_are_folded(optrack):
    shard(1, file="results.db"), shard(2, file="results.db"), shard(3, file="results.db", reached=1)
    optrack("merge", "results.db")
    assert sorted((run["shard"] or "", run["counts"]["pass"]) for run in listed(optrack)) == [("", 4), ("3/3", 1)]


def test_hosts_that_each_merged_some_shards_end_with_the_same_one_run(optrack):
    files = shard(1), shard(2), shard(3)
    optrack("merge", *files[:2])
    optrack("merge", *files[1:], "--db", "other.db")
    optrack("merge", "other.db")
    optrack("merge", "results.db", "--db", "other.db")
    optrack("merge", "results.db", "--db", files[0])
    for file in ("results.db", "other.db", files[0]):
        assert [(run["status"], run["counts"]["pass"]) for run in listed(optrack, "--db", file)] == [("complete", 6)]


def test_an_accepted_shard_stays_a_baseline(optrack):
    files = shard(1, 2), shard(2, 2)
    optrack("baseline", "accept", "1", "--db", files[0])
    optrack("merge", *files)
    assert [(run["shard"], run["accepted"]) for run in listed(optrack)] == [("1/2", True), (None, False)]
    assert optrack("merge", *files).out.startswith("0 runs added, 0 updated")


@pytest.fixture
def lab():
    with open_for_writing(Path("lab.db")) as db:
        accept(db, store_run(db, {CASES[0]: "pass"}, label="good", started="2020-01-01T00:00:00Z").id)
        pytest_case = attempt("", "pass", params={"n": "1"})
        store_run(db, {CASES[0]: [WRONG, "pass"], "t.py::t[1]": pytest_case}, label="bad", env={"TRITON_X": "1"})
        add_known(db, KnownIssue("lerp", "https://example.org/1", ("mismatch",), note="driver"))
    return Path("lab.db")


def test_a_whole_database_carries_everything(optrack, db, lab):
    store_run(db, {"sum:int32:0": attempt("", "crash", message="other", inputs=Inputs(8, "other"))})
    reply = optrack("merge", lab)
    assert reply.out.endswith("2 runs added, 0 updated, 0 already here; 1 baseline and 1 known issue carried.\n")
    for case in (CASES[0], "t.py::t[1]"):
        here, there = (optrack("show", "bad", case, "--json", "--db", file).json for file in (db.path, lab))
        assert here["results"] == there["results"]
    bad = runs.resolve(db, "bad")
    result = results.one(db, bad.id, CASES[0])
    assert [row.outcome for _, row in results.attempts(db, bad.id, CASES[0])] == ["fail", "pass"]
    assert (stages.artifacts_of(db, result), interned.log(db, result)) == (list(WRONG.artifacts), "the log")
    assert results.params(db, ["t.py::t[1]"]) == {"t.py::t[1]": {"n": "1"}}
    assert [run.label for run in runs.baselines(db)] == ["good"]
    assert [(issue.symptoms, issue.note) for issue in known.listed(db)] == [(("mismatch",), "driver")]


def test_twice_changes_nothing_and_sources_are_left_as_they_are(optrack, lab, tmp_path):
    sources = [lab, shard(1), shard(2, reached=1), shutil.copy(lab, "copy.db")]
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    optrack("merge", *sources)
    once = dump("results.db")
    assert optrack("merge", *reversed(sources)).out.startswith("0 runs added, 0 updated, 3 already here; 0 baselines")
    assert dump("results.db") == once
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir() if file.name != "results.db"} == before


def test_the_log_of_a_killed_writer_is_read_and_left_as_it_is(optrack, lab):
    write = "c = sqlite3.connect('lab.db'); c.execute(\"UPDATE runs SET label = 'late'\"); c.commit(); os._exit(0)"
    subprocess.run([sys.executable, "-c", f"import os, sqlite3; {write}"], check=True)
    before = lab.read_bytes(), Path("lab.db-wal").read_bytes()
    optrack("merge", lab)
    assert {run["label"] for run in listed(optrack)} == {"late"}
    assert (lab.read_bytes(), Path("lab.db-wal").read_bytes()) == before


def test_a_run_that_went_on_is_updated_and_an_older_copy_does_not_undo_that(optrack):
    with open_for_writing(Path("lab.db")) as db:
        store_run(db, {CASES[0]: "pass"}, plan=CASES[:2], complete=False)
        recording.journal_start(db, 1, CASES[1])
    shutil.copy("lab.db", "old.db")
    optrack("merge", "lab.db")
    with open_for_reading(Path("results.db")) as db:
        assert recording.unfinished_starts(db, 1) == {CASES[1]: 1}
    with open_for_writing(Path("lab.db")) as db:
        recording.record(db, 1, attempt(CASES[0], "crash"))
        recording.record(db, 1, attempt(CASES[1], "pass"))
        runs.update(db, 1, complete=True)
    optrack("merge", "lab.db", "old.db")
    shown = optrack("show", "1", "--json").json
    assert shown["run"]["status"] == "complete"
    assert [(r["outcome"], r["flaky"]) for r in shown["results"]] == [("crash", True), ("pass", False)]


def test_removing_and_adding_a_known_issue_again_both_travel(optrack, db, lab):
    optrack("merge", lab)
    (issue,) = known.listed(db)
    known.remove(db, [issue])
    optrack("merge", lab)
    assert known.listed(db) == []
    optrack("merge", db.path, "--db", lab)
    with open_for_writing(lab) as there:
        assert known.listed(there) == []
        add_known(there, issue)
    optrack("merge", lab)
    assert [(each.pattern, each.note) for each in known.listed(db)] == [("lerp", "driver")]


def test_the_baseline_accepted_last_wins_whatever_the_order_of_merging(optrack, db, lab, monkeypatch):
    with monkeypatch.context() as clock_ahead:
        clock_ahead.setattr("time.time_ns", lambda: 4 * 10**18)
        accept(db, store_run(db, {CASES[0]: "pass"}, label="here"))
    optrack("merge", lab)
    assert [run["label"] for run in optrack("baseline", "list", "--json").json["runs"]] == ["here"]
    optrack("baseline", "accept", "good")
    assert [run["label"] for run in optrack("baseline", "list", "--json").json["runs"]] == ["good"]


def test_pruned_runs_do_not_come_back(optrack, lab):
    files = lab, shard(1, 2), shard(2, 2)
    optrack("merge", *files)
    optrack("prune", "--runs", "--keep-last", "0", "--yes")
    kept = listed(optrack)
    assert "2 left out because they were pruned here" in optrack("merge", *files).out
    assert listed(optrack) == kept


def spoil(lab, how):
    if how == "newer":
        with closing(sqlite3.connect(lab)) as connection:
            connection.execute("PRAGMA user_version = 99")
    elif how == "missing":
        lab.unlink()
    else:
        content = lab.read_bytes()
        damaged = content[:8192] + b"\xff" * 4096 + content[12288:]
        lab.write_bytes({"empty": b"", "text": b"hello" * 99, "cut": content[:30_000], "damaged": damaged}[how])


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("missing", "There is no database"),
        ("empty", "empty file"),
        ("text", "not an SQLite file"),
        ("cut", "damaged"),
        ("damaged", "damaged"),
        ("newer", "format 99"),
    ],
)
def test_one_bad_source_means_that_nothing_is_written(optrack, lab, how, words):
    spoil(lab, how)
    reply = optrack("merge", shard(1), lab)
    assert (reply.code, words in reply.err, "lab.db" in reply.err) == (2, True, True)
    assert not Path("results.db").exists()
