"""`baseline revoke`, `label` and `prune --run`, also across merges."""

import shutil

import pytest
from cli.test_merge import shard
from stored import accept, dump, store_run

from optrack.model.run_options import RunOptions

CASE = "lerp:float16:0"


def listed(optrack, field, *more):
    return [run[field] for run in optrack("runs", "--json", *more).json["runs"]]


@pytest.fixture
def forced(optrack, db):
    """A regression that was accepted by mistake, and a copy of the database from that time."""
    for outcome in ("pass", "mismatch"):
        accept(db, store_run(db, {CASE: outcome, "exp:float32:0": "pass"}).id)
    store_run(db, {CASE: "mismatch", "exp:float32:0": "pass"}, purpose="check")
    optrack("merge", db.path, "--db", "lab.db")
    shutil.copy("lab.db", "old.db")


def test_after_a_revocation_the_check_fails_again_here_and_there(optrack, db, forced):
    assert optrack("flips").code == 0
    assert "The baseline is run 1" in optrack("baseline", "revoke", "baseline").out
    optrack("merge", "old.db")
    assert "Run 2 is no longer accepted" in optrack("merge", "old.db", db.path, "--db", "lab.db").out
    optrack("merge", "old.db", db.path, "--db", "third.db")
    for file in (db.path, "lab.db", "third.db"):
        assert (listed(optrack, "accepted", "--db", file), optrack("flips", "--db", file).code) == (
            [True, False, False],
            1,
        )
    optrack("baseline", "accept", 2, "--force", "--db", "lab.db")
    optrack("merge", "lab.db", "third.db")
    assert listed(optrack, "baseline") == [False, True, False]


def test_a_revocation_outlives_its_run(optrack, db, forced):
    assert "optrack baseline revoke 2" in optrack("prune", "--run", 2, "--force", "--yes").err
    optrack("baseline", "revoke", 2), optrack("prune", "--run", 2, "--yes")
    optrack("merge", "old.db"), optrack("merge", db.path, "--db", "lab.db")
    assert (listed(optrack, "id"), listed(optrack, "baseline", "--db", "lab.db")) == ([1, 3], [True, False, False])


def test_shards_that_were_joined_on_two_hosts_are_one_run_to_revoke_and_label(optrack):
    parts = [shard(number, 2) for number in (1, 2)]
    for file in ("results.db", "lab.db"):
        optrack("merge", *parts, "--db", file), optrack("baseline", "accept", 1, "--db", file)
    optrack("baseline", "revoke", 1), optrack("label", 1, "wrong")
    optrack("merge", "results.db", *parts, "--db", "lab.db"), optrack("merge", "lab.db")
    assert [listed(optrack, name, "--db", "lab.db") for name in ("accepted", "label")] == [[False], ["wrong"]]


def test_revoking_says_what_the_earlier_baseline_lets_stand(optrack, db):
    for outcome in ("mismatch", "pass"):
        accept(db, store_run(db, {CASE: outcome}).id)
    assert CASE in optrack("baseline", "revoke", 2).err
    assert "no baseline now" in optrack("baseline", "revoke", 1).out
    assert (optrack("baseline", "revoke", 1).code, optrack("show", "baseline").code) == (2, 3)


def test_after_a_rollback_only_the_baseline_that_holds_is_shown(optrack, db, forced):
    optrack("baseline", "accept", 1)
    assert (listed(optrack, "accepted"), listed(optrack, "baseline")) == ([True, True, False], [True, False, False])
    assert optrack("runs").out.count("baseline") == 1


def test_a_label_and_a_note_travel_and_can_be_removed(optrack, db, forced):
    optrack("label", 3, "first"), optrack("label", "first", "good"), optrack("label", 3, "--note", "wrong driver")
    for arguments in (["runs"], ["show", "good"], ["flips"]):
        assert "wrong driver" in optrack(*arguments).out
    for expected in ([None, None, "good"], [None] * 3):
        optrack("merge", "lab.db"), optrack("merge", db.path, "old.db", "--db", "lab.db")
        assert listed(optrack, "label") == listed(optrack, "label", "--db", "lab.db") == expected
        optrack("label", 3, "")
    assert listed(optrack, "note", "--db", "lab.db") == [None, None, "wrong driver"]
    optrack("label", 3, "twice")
    assert "run 3 is newer" in optrack("label", 1, "twice").err


@pytest.mark.parametrize(
    "arguments",
    [
        *(["label", 3, *text] for text in ([], ["7"], ["latest~1"], ["baseline"], [" "])),
        *(["prune", "--yes", *more] for more in (["--run", 9], ["--run", 3, "--run", 1], ["--force"])),
        ["prune", "--yes", "--run", 3, "--older-than", "1d"],
    ],
)
def test_wrong_usage_changes_nothing(optrack, db, forced, arguments):
    before = dump(db.path)
    assert (optrack(*arguments).code, dump(db.path)) == (2, before)


def test_a_named_run_goes_only_when_agreed(optrack, db, forced):
    assert "Would drop 1 run" in optrack("prune", "--run", "latest").out and listed(optrack, "id") == [1, 2, 3]
    optrack("prune", "--run", "latest", "--yes")
    assert (listed(optrack, "id"), db.rows("PRAGMA foreign_key_check")) == ([1, 2], [])


def test_pruning_does_not_hide_that_a_known_issue_came_back(optrack, db):
    accept(db, store_run(db, {CASE: "pass"}).id), store_run(db, {CASE: "mismatch"})
    optrack("known", "add", CASE, "--issue", "T")
    for outcome in ("mismatch", "mismatch", "pass", "mismatch", "mismatch"):
        store_run(db, {CASE: outcome}, purpose="check")
    assert "is evidence for T" in optrack("prune", "--run", 5, "--yes").err
    optrack("prune", "--runs", "--keep-last", 1, "--yes")
    assert (listed(optrack, "id"), optrack("flips").code) == ([1, 2, 4, 5, 6, 7], 1)
    assert optrack("prune", "--run", 5, "--force", "--yes").code == 0 and 5 not in listed(optrack, "id")


def test_what_an_unfinished_run_needs_takes_force(optrack, db):
    base = store_run(db, {CASE: "pass"})
    store_run(db, {CASE: "pass"}, complete=False, options=RunOptions(baseline=base.uid))
    store_run(db, {CASE: "pass"}, complete=False, stopped="interrupted")
    assert [optrack("prune", "--run", run, "--yes").code for run in (1, 2, 3)] == [2, 2, 0]


@pytest.mark.parametrize(
    ("case", "history"),
    [
        (CASE, [("pass", "run"), ("pass", "check"), ("pass", "run"), ("mismatch", "check")]),
        (CASE, [("pass", "follow-up"), ("pass", "check"), ("mismatch", "follow-up")]),
        (CASE, [(way, "check") for way in ("pass", ["mismatch", "pass"], "pass", "mismatch")]),
        ("@exit", [(None, "check"), ("mismatch", "check")]),
    ],
)
def test_pruning_keeps_the_fix_that_counts(optrack, db, case, history):
    def store(way, purpose):
        return store_run(db, {"exp:float32:0": "pass", **({case: way} if way else {})}, purpose=purpose)

    accept(db, store("pass" if case == CASE else None, "check").id), store("mismatch", "check")
    optrack("known", "add", case, "--issue", "T")
    for way, purpose in history:
        store(way, purpose)
    optrack("prune", "--runs", "--keep-last", 0, "--yes")
    store("mismatch", "check")
    assert optrack("flips").code == 1


def test_another_models_baseline_does_not_stand_in_for_a_revoked_one(optrack, db):
    for model in ("A770", "B580"):
        accept(db, store_run(db, {CASE: "mismatch"}, {"device_name": model}).id)
    optrack("baseline", "revoke", 2)
    assert [optrack("flips", base, "latest").code for base in ("baseline", 1)] == [3, 0]


def test_a_mistake_is_gone_with_its_revocation_though_later_runs_were_accepted(optrack, db, forced):
    optrack("baseline", "accept", 3)
    assert optrack("baseline", "revoke", 2).err == ""
    store_run(db, {CASE: "mismatch", "exp:float32:0": "pass"}, purpose="check")
    assert optrack("flips").code == 1
