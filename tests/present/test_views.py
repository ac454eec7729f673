"""Every view of a verdict, also where its flips come from other runs, and after the database has gone."""

import csv
import io
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from stored import accept, add_known, store_run
from tui.driver import SMALL, asynchronous, tui

from optrack import Attempt, Database, KnownIssue, PrunePolicy
from optrack.model.run_options import RunOptions
from optrack.present.documents import review_document
from optrack.present.reports import FORMATS

A, B, C = "exp:float32:0", "exp:float16:0", "log:float32:0"
BOOM = Attempt("", "fail", "exception", "RuntimeError: boom")
GAP = RunOptions(gaps={"no_such_op": "it is not in this torch"})


def check(db, outcomes, **fields):
    return store_run(db, {A: "pass", B: "pass", C: "pass", **outcomes}, purpose="check", **fields)


def prune(*runs):
    with Database() as db:
        db.prune(db.plan_pruning(PrunePolicy(runs=tuple(run.id for run in runs), force=True)))


def unproven(db):
    accept(db, check(db, {}))
    check(db, {}, options=GAP)


def standing_gap(db):
    accept(db, check(db, {}, options=GAP))
    check(db, {}, options=GAP)


def newly_waived(db):
    accept(db, check(db, {}))
    add_known(db, KnownIssue("exp:*", "T-1"))
    check(db, {A: BOOM})


def found_earlier(db):
    accept(db, check(db, {}))
    earlier = check(db, {A: [BOOM, "pass", "pass"]})
    check(db, {})
    return earlier


def expected_earlier(db):
    """The baseline has only a lucky pass of a flaky case."""
    accept(db, check(db, {A: [BOOM, "pass", "pass"]}))
    accept(db, check(db, {}, stack={"driver": "1.6.200"}))
    check(db, {A: "crash"}, stack={"driver": "1.6.200"})


def found_in_a_pruned_run(db):
    prune(found_earlier(db))


def expected_of_a_pruned_run(db):
    expected_earlier(db)
    with Database() as opened:
        opened.prune(opened.plan_pruning(PrunePolicy(days=0, whole_runs=True, old_baselines=True)))
        assert [run.id for run in opened.runs()] == [2, 3]


#: What happened, the exit code, and what every view has to say.
STORIES = [
    (unproven, 3, ["unproven", "no_such_op", "it is not in this torch"]),
    (standing_gap, 0, ["standing gap", "no_such_op", "it is not in this torch"]),
    (newly_waived, 0, ["T-1", A]),
    (found_earlier, 1, ["run 2", "boom"]),
    (found_in_a_pruned_run, 1, ["run 2", A]),
    (expected_earlier, 1, ["run 1", "crash"]),
    (expected_of_a_pruned_run, 1, ["run 1", "crash"]),
]
each_story = pytest.mark.parametrize(("story", "code", "words"), STORIES, ids=[s[0].__name__ for s in STORIES])


def lacking(words, text):
    return [word for word in words if word.lower() not in text.lower()]


@each_story
def test_the_terminal_and_every_report_tell_it_and_junit_is_red_with_the_check(db, optrack, story, code, words):
    story(db)
    flips = optrack("flips")
    assert (flips.code, lacking(words, flips.out)) == (code, [])
    assert "is not in run" not in flips.out
    reports = {name: optrack("report", "--format", name).out for name in FORMATS}
    assert {name: lacking(words, text) for name, text in reports.items()} == dict.fromkeys(FORMATS, [])
    counts = ElementTree.fromstring(reports["junit"]).attrib
    assert (counts["failures"] != "0", counts["errors"] != "0") == (code == 1, code == 3)


@each_story
@asynchronous
async def test_the_tui_tells_it(db, story, code, words):
    story(db)
    async with tui(db.path) as user:
        assert lacking(words, user.screen) == []
        await user.press("l", "j")
        assert lacking(words[1:], "\n".join(user.pane("detail")) + user.screen) == []
        await user.press("enter", "3", "9", "7", "8", "2", "1")
        assert user.app.fault is None and not user.app.return_code


def test_what_is_unproven_has_a_section_and_a_test_of_its_own(db, optrack):
    unproven(db)
    assert "\n1 unproven\n  no_such_op  it is not in this torch\n" in optrack("flips").out
    assert "### Unproven\n" in optrack("report").out and "<h2>Unproven</h2>" in optrack("report", "--format=html").out
    rows = csv.DictReader(io.StringIO(optrack("report", "--format=csv").out))
    assert [row["case"] for row in rows if row["change"] == "unproven"] == ["no_such_op"]
    tests = ElementTree.fromstring(optrack("report", "--format=junit").out).iter("testcase")
    assert [test.get("name") for test in tests if test.find("error") is not None] == ["has a verdict", "no_such_op"]


@asynchronous
async def test_the_tui_lists_and_filters_what_is_unproven_after_what_fails(db):
    accept(db, check(db, {C: BOOM}))
    check(db, {A: BOOM}, options=GAP)
    async with tui(db.path, size=SMALL) as user:
        assert [line for line in user.pane("flips") if "unproven" in line or "?" in line or "exp" in line] == [
            f"✓→✗ {A}",
            "▾ 1 unproven",
            "? no_such_op",
        ]
        assert "note: No_such_op" not in user.screen and user.pane("flips")[-1] == f"✗→✓ {C}"
        await user.press("slash")
        await user.type("change:unproven")
        assert user.pane("flips") == ["▌▾ 1 unproven", "? no_such_op"]


def all_that_is_said(opened, review):
    flips = [(review.row(flip), review.attribution(flip), review.findings(flip)) for flip in review.flips]
    return flips, review_document(review), review.standing, [opened.report(review, format=name) for name in FORMATS]


@pytest.mark.parametrize("end", ["close", "prune", "prune through another Database"])
def test_a_review_outlives_its_database_and_its_runs(db, end):
    standing = {"abs:float32:0": replace(BOOM, message="ValueError: as ever")}
    new_stack = {"driver": "1.6.200", "triton_commit": "bbbb"}
    add_known(db, KnownIssue("abs:*", "T-1"))
    check(db, {C: "crash", **standing})
    check(db, {A: BOOM, **standing}, stack={"driver": new_stack["driver"]})
    check(db, {A: BOOM, **standing}, stack=new_stack)
    path = Path(db.path)
    db.close()
    with Database(path) as opened:
        expected, review = all_that_is_said(opened, opened.compare(1, 3)), opened.compare(1, 3)
        if end != "close":
            pruning = opened if end == "prune" else Database(path)
            pruning.prune(pruning.plan_pruning(PrunePolicy(runs=(1, 2, 3), force=True)))
            assert opened.runs() == []
    path.unlink()
    assert all_that_is_said(opened, review) == expected
    assert review.attribution(review.flips[0]).sentence == "Follows the driver (see run 2)."
    assert review.traits(review.clusters[0]) == ["float32 only"] and "boom" in review.summary(review.flips[0])


@asynchronous
async def test_the_tui_acts_on_the_run_that_failed_and_reports_on_the_pair(db):
    earlier = found_earlier(db)
    async with tui(db.path) as user:
        await user.press("w")
        assert f"a reproducer from {earlier.title}" in user.screen
        await user.press("escape", "W")
        assert "report-1-3.html" in user.screen
        await user.press("escape", "m")
        await user.type("T-1")
        await user.press("enter")
    with Database() as opened:
        assert [issue.pattern for issue in opened.known_issues()] == [A]
        assert opened.compare().exit_code == 0


@pytest.mark.parametrize("story", [found_earlier, found_in_a_pruned_run])
def test_a_diagnosis_takes_the_run_that_failed_or_says_that_it_is_gone(db, optrack, story):
    story(db)
    [made] = optrack("diagnose", "--budget", "0.001s", "--json").json["diagnoses"]
    if story is found_earlier:
        assert Path(made["ticket"]).parent.name.startswith("2-") and "boom" in Path(made["ticket"]).read_text()
    else:
        assert made["ticket"] is None and made["unanswered"] == ["It failed in run 2, which has been pruned."]
