"""One ticket is one known issue, however many cases it has."""

import shutil
import time
from pathlib import Path

import pytest
from stored import STACK, accept, attempt, dump, store_run

from optrack import Case, Database, Finding, SavedFinding
from optrack.model.results import Inputs
from optrack.model.runs import days_ago
from optrack.store import findings
from optrack.store.database import open_for_writing

TICKET = "https://example.org/1"
CASES = [f"lerp:float16:{n}" for n in range(20)]
A, B = CASES[:2]


def week(db, driver, outcome, cases=CASES, model="Arc B580", **fields):
    return store_run(db, dict.fromkeys(cases, outcome), {"driver": driver, "device_name": model}, **fields)


def shown(optrack, which=TICKET, *more):
    return optrack("known", "show", which, "--json", *more).json["ticket"]


def states(optrack):
    return [state["sentence"].partition("; last ran")[0] for state in shown(optrack)["devices"]]


@pytest.fixture
def marked(db):
    accept(db, week(db, "1.1", "pass").id), week(db, "1.2", "mismatch")
    with Database(db.path) as opened:
        assert opened.mark_known(2, CASES, TICKET, owner="compiler team", note="predicated loads") == 20


def test_twenty_marked_cases_are_told_once(optrack, db, marked):
    assert optrack("known", "list").out.count("\n") == 2
    flips = optrack("flips")
    assert (flips.code, flips.out.count(TICKET)) == (0, 1) and flips.out.count("\n") <= 16
    week(db, "1.3", "pass", purpose="check")
    assert [len(fixed["cases"]) for fixed in optrack("flips", 2, 3, "--json").json["mended"]] == [20]
    week(db, "1.4", "mismatch", purpose="check")
    flips = optrack("flips")
    assert (flips.code, flips.out.count("optrack known reopen 1 --all")) == (1, 1)
    assert optrack("known", "reopen", 1, "--all").code == optrack("flips").code == 0


def test_what_the_meeting_needs(optrack, db, marked):
    for case, question, finding, symptom, device in [
        (A, "toggle", Finding(["X=1"], "X=1 breaks it.", workaround="X=0"), "mismatch", "xpu"),
        (B, "commit", Finding("abc", "An earlier guess."), "mismatch", "xpu"),
        (B, "commit", Finding("def", "Commit def is the first bad one."), "mismatch", "xpu"),
        (B, "commit", Finding(None, "Both ends fail."), "mismatch", "xpu"),
        (A, "pass", Finding("Other", "Another failure's."), "crash", "xpu"),
        ("exp:float32:0", "pass", Finding("Other", "Another case's."), "mismatch", "xpu"),
    ]:
        findings.save(db, SavedFinding(Case(case), question, finding, symptom, ({**STACK, "device": device},)))
    ticket = shown(optrack, 7)
    assert (ticket["id"], ticket["cases"], ticket["workarounds"]) == (1, CASES, ["X=0"])
    assert [found["culprit"] for found in ticket["findings"]] == ["def", ["X=1"]]
    assert [ticket[end]["stack"]["driver"] for end in ("last_good", "first_bad")] == ["1.1", "1.2"]
    told = ("compiler team", "predicated loads", "driver: 1.1 → 1.2", "first bad one", "X=0", "B580: still failing")
    for command in (("known", "show", 1), ("report", "--format", "md"), ("report", "--format", "html")):
        text = optrack(*command).out
        assert [words for words in told if words not in text] == []


def test_each_device_and_variant_has_its_own_state(optrack, db, marked):
    week(db, "1.2", "mismatch", model="A770"), week(db, "1.2", "pass", model="Max 1550")
    week(db, "1.2", "pass", env={"TRITON_X": "0"})
    for purpose in ("bisect", "follow-up"):
        week(db, "1.1", "pass", purpose=purpose)
    assert states(optrack) == ["A770: still failing", "Arc B580: still failing", "Max 1550: never failed"]
    week(db, "1.3", "pass", model="A770"), week(db, "1.3", "pass", CASES[:15])
    assert states(optrack)[:2] == ["Arc B580: still failing, 5 of 20 cases", "A770: fixed in driver 1.3 (run 8)"]
    week(db, "1.4", "crash", CASES[:2], model="A770")
    assert states(optrack)[0] == "A770: came back in driver 1.4 (run 10), 2 of 20 cases"


@pytest.mark.parametrize(
    ("history", "state"),
    [
        (["mismatch", "skip"], "failing"),
        (["mismatch", "crash"], "failing"),
        (["mismatch", "xfail"], "failing"),
        (["mismatch", "pass", "mismatch", "mismatch"], "came back"),
        (["mismatch", "pass", "mismatch", "pass"], "fixed"),
        ([["mismatch", "pass"], "pass"], "passing"),
        ([["mismatch", "pass"], "pass", "mismatch"], "failing"),
        ([attempt("", "mismatch", inputs=Inputs(1, "a")), attempt("", "pass", inputs=Inputs(2, "b"))], "passing"),
        (["crash", "pass"], None),
        ([attempt("", "skip", flaky=True)], None),
    ],
)
def test_only_a_steady_failure_that_passes_is_fixed(optrack, db, history, state):
    optrack("known", "add", "lerp", "--issue", TICKET, "--kind", "mismatch" if "crash" in history else "any")
    for outcome in history:
        week(db, "1.1", outcome, [A])
    assert shown(optrack)["state"] == state


def test_an_experiment_between_checks_is_no_fix(optrack, db, marked):
    week(db, "1.1", "pass"), week(db, "1.2", "mismatch", purpose="check")
    assert (states(optrack), optrack("flips").code) == (["Arc B580: still failing"], 0)


def test_a_log_that_has_the_whole_test_speaks_for_its_samples(optrack, db, marked):
    week(db, "1.3", "pass", ["lerp:float16"], engine="import")
    assert states(optrack) == ["Arc B580: fixed in driver 1.3 (run 3)"]


def test_editing_reopens_nothing(optrack, db, marked):
    week(db, "1.3", "pass", purpose="check"), week(db, "1.4", "mismatch", purpose="check")
    optrack("known", "edit", 3, "--issue", "T-2", "--owner", "runtime team", "--note", "")
    (ticket,) = optrack("known", "list", "--json").json["tickets"]
    assert [ticket[name] for name in ("id", "issue", "owner", "note")] == [1, "T-2", "runtime team", None]
    assert (len(ticket["patterns"]), optrack("flips").code) == (20, 1)


def test_edits_travel_with_a_merge_and_an_old_copy_does_not_undo_them(optrack, db, marked):
    optrack("merge", db.path, "--db", "lab.db")
    shutil.copy("lab.db", "old.db")
    for edit in (["--issue", "T-2"], ["--issue", TICKET], ["--issue", "T-3", "--owner", "", "--note", "new"]):
        optrack("known", "edit", 1, *edit)
        optrack("merge", "old.db")
        optrack("merge", db.path, "old.db", "--db", "lab.db")
        for file in (db.path, "lab.db"):
            (ticket,) = optrack("known", "list", "--json", "--db", file).json["tickets"]
            assert (ticket["issue"], len(ticket["patterns"])) == (edit[1], 20)
    assert (ticket["owner"], ticket["note"]) == (None, "new")


def test_patterns_join_and_leave_a_ticket(optrack, marked):
    assert optrack("known", "add", "exp", "--issue", TICKET, "--json").json["known"][0]["owner"] == "compiler team"
    optrack("known", "add", A, "--issue", "duplicate")
    assert "belongs to 2 tickets" in optrack("known", "show", A).err
    optrack("known", "edit", "duplicate", "--issue", TICKET)
    assert "has 20 other patterns: optrack known remove 2 --all" in optrack("known", "remove", 1).out
    optrack("known", "remove", 2, "--all")
    assert (optrack("known", "list", "--json").json, optrack("flips").code) == ({"known": [], "tickets": []}, 1)


@pytest.mark.parametrize(
    "arguments", [["edit", 1], ["edit", 1, "--issue", " "], ["edit", 99, "--note", "x"], ["show", 99]]
)
def test_wrong_usage_changes_nothing(optrack, db, marked, arguments):
    before = dump(db.path)
    assert (optrack("known", *arguments).code, dump(db.path)) == (2, before)


def test_a_tickets_words_stay_text(optrack, db, marked):
    evil = "<script>x</script> [a](b) \x1b[31m"
    optrack("known", "edit", 1, "--owner", evil, "--note", evil, "--issue", "javascript:alert(1)")
    page, markdown = (optrack("report", "--format", format).out for format in ("html", "md"))
    assert "<script>x" not in page and 'href="javascript' not in page
    assert "<script>x" not in markdown and "[a](b)" not in markdown
    assert "\x1b" not in page + markdown + optrack("known", "show", 1).out


@pytest.mark.parametrize("pattern", [A, "lerp", "*:0", "re:lerp.*"])
def test_a_whole_test_goes_by_the_sample_that_it_stopped_at(optrack, db, pattern):
    week(db, "1.1", attempt("", "mismatch", sample=0), ["lerp:float16"], engine="import")
    optrack("known", "add", pattern, "--issue", TICKET)
    assert (shown(optrack)["cases"], shown(optrack)["state"]) == (["lerp:float16"], "failing")


@pytest.mark.parametrize(("driver", "state", "code"), [("1.2", "failing", 0), ("1.4", "came back", 1)])
def test_a_rollback_into_its_versions_is_no_return(optrack, db, driver, state, code):
    accept(db, week(db, "1.1", "pass").id), week(db, "1.2", "mismatch", purpose="check")
    optrack("known", "add", "lerp", "--issue", TICKET, "--versions", "driver=1.2")
    week(db, "1.3", "pass", purpose="check"), week(db, driver, "mismatch", purpose="check")
    assert (shown(optrack)["state"], optrack("flips").code) == (state, code)


def both_ways(optrack, db):
    optrack("merge", "lab.db"), optrack("merge", db.path, "--db", "lab.db")
    return [optrack("known", "list", "--json", "--db", file).json["tickets"] for file in (db.path, "lab.db")]


@pytest.mark.parametrize(("change", "left"), [(["remove", TICKET], []), (["edit", 1, "--issue", "T-2"], ["T-2"])])
def test_a_note_elsewhere_does_not_bring_a_ticket_back(optrack, db, marked, change, left):
    optrack("merge", db.path, "--db", "lab.db")
    optrack("known", *change), optrack("known", "edit", 1, "--note", "asked again", "--db", "lab.db")
    assert [[ticket["issue"] for ticket in side] for side in both_ways(optrack, db)] == [left, left]
    optrack("known", "add", A, "--issue", TICKET, "--db", "lab.db")
    assert [len(side) for side in both_ways(optrack, db)] == [len(left) + 1] * 2


@pytest.mark.parametrize("owners", [["IGC"], ["runtime", "IGC"]])
def test_an_owner_from_one_host_and_a_note_from_another(optrack, db, owners):
    optrack("known", "add", A, "--issue", TICKET), optrack("merge", db.path, "--db", "lab.db")
    for owner in owners:
        optrack("known", "edit", 1, "--owner", owner)
    optrack("known", "edit", 1, "--note", "asked", "--db", "lab.db")
    assert [(ticket["owner"], ticket["note"]) for (ticket,) in both_ways(optrack, db)] == [("IGC", "asked")] * 2
    assert "0 known issues" in optrack("merge", "lab.db").out


@pytest.mark.parametrize("correction", ["root cause: LICM", None])
@pytest.mark.parametrize("owner_edits", [2, 3])
def test_a_note_that_was_corrected_after_a_merge_stays_corrected(optrack, db, owner_edits, correction):
    optrack("known", "add", A, "--issue", TICKET), optrack("merge", db.path, "--db", "lab.db")
    for number in range(owner_edits):
        optrack("known", "edit", 1, "--owner", f"team {owner_edits - number}")
    optrack("known", "edit", 1, "--note", "suspect driver", "--db", "lab.db"), optrack("merge", "lab.db")
    optrack("known", "edit", 1, "--note", correction or "", "--db", "lab.db")
    assert [(ticket["owner"], ticket["note"]) for (ticket,) in both_ways(optrack, db)] == [("team 1", correction)] * 2


def later(monkeypatch, days):
    monkeypatch.setattr("time.time_ns", lambda: int((time.time() + days * 86_400) * 10**9))


@pytest.mark.parametrize("into_lab", [False, True])
def test_a_ticket_that_was_removed_elsewhere_lends_nothing_to_a_new_one(optrack, db, marked, monkeypatch, into_lab):
    optrack("merge", db.path, "--db", "lab.db")
    optrack("known", "remove", TICKET), optrack("known", "add", A, "--issue", TICKET)
    week(db, "1.3", "pass", [A], purpose="check"), week(db, "1.4", "mismatch", [A], purpose="check")
    with open_for_writing(Path("lab.db")) as lab:
        week(lab, "1.3", "pass", [A], "Arc A770")
    later(monkeypatch, 1)
    for change in (["edit", TICKET, "--note", "wontfix"], ["reopen", TICKET], ["remove", TICKET]):
        assert optrack("known", *change, "--db", "lab.db").code == 0
    source, target = (db.path, "lab.db") if into_lab else ("lab.db", db.path)
    optrack("merge", source, "--db", target)
    (issue,) = optrack("known", "list", "--json", "--db", target).json["known"]
    flips = optrack("flips", 3 + into_lab, 4 + into_lab, "--db", target)
    assert (issue["note"], flips.code, "no longer covered" in flips.out) == (None, 1, True)


def test_the_later_opening_holds_on_both_hosts(optrack, db, marked, monkeypatch):
    week(db, "1.3", "pass", purpose="check"), week(db, "1.4", "mismatch", purpose="check")
    optrack("merge", db.path, "--db", "lab.db")
    later(monkeypatch, 1)
    optrack("known", "reopen", TICKET, "--db", "lab.db")
    assert optrack("flips").code == 1
    both_ways(optrack, db)
    assert [optrack("flips", "--db", file).code for file in (db.path, "lab.db")] == [0, 0]


def test_a_ticket_that_takes_a_removed_one_s_url_takes_nothing_else(optrack, db, marked, monkeypatch):
    week(db, "1.3", "pass", purpose="check"), week(db, "1.4", "mismatch", purpose="check")
    later(monkeypatch, 1)
    optrack("known", "add", A, "--issue", "T-2"), optrack("known", "edit", "T-2", "--note", "wontfix")
    optrack("merge", db.path, "--db", "lab.db")
    optrack("known", "remove", "T-2"), optrack("known", "edit", TICKET, "--issue", "T-2")
    assert [ticket["note"] for (ticket,) in both_ways(optrack, db)] == ["predicated loads"] * 2
    assert "FAIL: 20 regressed" in optrack("flips").out


def test_a_skip_list_that_a_job_imports_afresh_changes_no_ticket(optrack, db):
    case = "test/unit/test_a.py::test_x"
    Path("skips.txt").write_text(f"# https://github.com/a/b/issues/1\n# flaky on A770\n{case}\n")
    accept(db, week(db, "1.1", "pass", [case]).id), week(db, "1.2", "mismatch", [case], purpose="check")
    optrack("known", "import", "skips.txt"), optrack("known", "edit", 1, "--note", "root cause: LICM")
    week(db, "1.3", "pass", [case], purpose="check")
    with open_for_writing(Path("job.db")) as job:
        week(job, "1.4", "mismatch", [case], purpose="check", started=days_ago(0))
    optrack("known", "import", "skips.txt", "--db", "job.db"), optrack("merge", "job.db")
    assert (shown(optrack, 1)["note"], optrack("flips", 3, 4).code) == ("root cause: LICM", 1)


def test_an_owner_that_a_new_pattern_inherits_is_no_edit(optrack, db, marked, monkeypatch):
    optrack("merge", db.path, "--db", "lab.db")
    optrack("known", "add", "exp", "--issue", TICKET), optrack("known", "edit", TICKET, "--owner", "IGC")
    later(monkeypatch, 1)
    optrack("known", "add", "exp", "--issue", TICKET, "--db", "lab.db")
    assert [ticket["owner"] for (ticket,) in both_ways(optrack, db)] == ["IGC"] * 2


@pytest.mark.parametrize("second", [A, B])
def test_two_notes_that_share_some_words_both_stay_whole(optrack, second):
    notes = "A770; fixed in 2.28; B580; still fails", "PVC; still fails; LNL; fixed in 2.28"
    optrack("known", "add", A, "--issue", TICKET, "--note", notes[0])
    optrack("known", "add", second, "--issue", "duplicate", "--note", notes[1])
    optrack("known", "edit", "duplicate", "--issue", TICKET)
    assert shown(optrack)["note"] == "; ".join(notes)


def test_a_regular_expression_that_is_too_large(optrack):
    assert optrack("known", "add", "re:a{99999999999999}", "--issue", TICKET).code == 2


@pytest.mark.parametrize(("edit", "note"), [([], "first; analysis"), (["--note", "new"], "first; new")])
def test_a_duplicate_that_is_folded_in_loses_no_words(optrack, edit, note):
    for case in (A, B):
        optrack("known", "add", case, "--issue", TICKET, "--owner", "IGC", "--note", "first")
    optrack("known", "add", A, "--issue", "duplicate", "--owner", "runtime", "--note", "analysis")
    optrack("known", "edit", "duplicate", "--issue", TICKET, *edit)
    ticket = shown(optrack)
    assert (len(ticket["patterns"]), ticket["owner"], ticket["note"]) == (2, "IGC; runtime", note)


def test_a_duplicate_that_is_folded_in_still_covers_its_failure(optrack, db, marked):
    week(db, "1.3", "pass", purpose="check"), week(db, "1.4", "mismatch", purpose="check")
    with Database(db.path) as opened:
        opened.mark_known(4, CASES, "duplicate")
    assert optrack("flips").code == 0
    optrack("known", "edit", "duplicate", "--issue", TICKET)
    assert optrack("flips").code == 0


def test_a_removed_ticket_that_is_added_again_starts_afresh(optrack, db, marked):
    optrack("merge", db.path, "--db", "lab.db")
    optrack("known", "remove", TICKET), optrack("known", "add", A, "--issue", TICKET)
    assert [(ticket["owner"], ticket["note"]) for (ticket,) in both_ways(optrack, db)] == [(None, None)] * 2


def test_a_ticket_that_was_added_again_takes_another_host_s_note(optrack, db):
    optrack("known", "add", A, "--issue", TICKET), optrack("known", "remove", TICKET)
    optrack("known", "add", A, "--issue", TICKET), optrack("merge", db.path, "--db", "lab.db")
    optrack("known", "edit", TICKET, "--owner", "IGC"), optrack("known", "reopen", TICKET)
    optrack("known", "edit", TICKET, "--note", "analysis", "--db", "lab.db")
    assert [(ticket["owner"], ticket["note"]) for (ticket,) in both_ways(optrack, db)] == [("IGC", "analysis")] * 2


def test_two_duplicates_that_are_folded_in_repeat_no_words(optrack):
    for case in (A, B):
        optrack("known", "add", case, "--issue", TICKET, "--owner", "IGC", "--note", "fixed in 2.28; ask again")
    for case, owner, note in ((A, "runtime", ["--note", "analysis"]), (B, "driver", [])):
        optrack("known", "add", case, "--issue", "duplicate", "--owner", owner, *note)
        optrack("known", "edit", "duplicate", "--issue", TICKET)
    ticket = shown(optrack)
    assert (ticket["owner"], ticket["note"]) == ("IGC; runtime; driver", "fixed in 2.28; ask again; analysis")


def test_one_limited_pattern_does_not_speak_for_the_ticket(optrack):
    optrack("known", "add", A, "--issue", TICKET, "--kind", "any")
    assert "any failure" not in optrack("known", "list").out
    optrack("known", "add", B, "--issue", TICKET, "--kind", "oom")
    assert "any failure +1 more" in optrack("known", "list").out


def test_a_ticket_for_a_vanished_case_says_so(optrack, db):
    week(db, "1.1", "pass", [A]), week(db, "1.2", "skip", [A])
    with Database(db.path) as opened:
        opened.mark_known(2, [A], TICKET, base=1)
    assert "vanished" in optrack("known", "list").out


def test_a_pass_under_other_toggles_is_not_denied(optrack, db):
    week(db, "1.1", "pass"), week(db, "1.1", "mismatch", env={"TRITON_X": "1"})
    optrack("known", "add", A, "--issue", TICKET)
    assert "no earlier pass is stored for that device model and variant" in optrack("known", "show", 1).out


@pytest.mark.parametrize("parameter", ["a*b?", "a\x9b31m", "\x1b[31m", "a\r\nb"])
def test_a_marked_case_is_covered_whatever_its_name(optrack, db, parameter):
    cases = [f"t/test_x.py::test_y[{parameter}]"]
    week(db, "1.1", "pass", cases), week(db, "1.2", "mismatch", cases)
    assert optrack("flips").code == 1
    with Database(db.path) as opened:
        opened.mark_known(2, cases, TICKET)
    assert optrack("flips").code == 0


def test_a_fix_that_does_not_follow_the_only_change(optrack, db):
    week(db, "1.1", "pass"), week(db, "1.1", "mismatch"), week(db, "1.2", "pass")
    assert "Does not follow the driver (see run 1)." in optrack("flips", 2, 3).out
