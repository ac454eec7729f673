"""Weeks in a lab, on real pytest suites: whatever got worse fails the check, and nothing else does."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from real import results_of, start, suite, wait_until, write
from reports import junit

pytestmark = pytest.mark.workers

#: Each test does what the file `state` says: a message to fail with, or a list of them that it goes round.
STEERED = """
    import json
    @pytest.mark.parametrize("name", "ab")
    def test(name):
        steps = json.load(open("state")).get(name, "")
        steps = [steps] if isinstance(steps, str) else steps
        with open(f"count-{name}", "ab") as count:
            step = steps[count.tell() % len(steps)]
            count.write(b".")
        if step == "block":
            open("blocked", "w")
            time.sleep(600)
        if step:
            pytest.fail(step)
"""
A, B = "test_it.py::test[a]", "test_it.py::test[b]"
TICKET = "https://example.org/igc/1"


def wrong(count, error):
    return f"Tensor-likes are not close!\nMismatched elements: {count} / 50\nGreatest absolute difference: {error}"


def steer(**state):
    write("state", json.dumps(state))
    for count in Path().glob("count-*"):
        count.unlink()


@pytest.fixture
def week(optrack):
    arguments = suite(STEERED)

    def check(*options, **state):
        steer(**state)
        reply = optrack("check", "--confirm", 1, "-j", 1, "--json", *options, *arguments)
        if reply.json["base"] and "--accept" not in options:
            assert optrack("flips", "--json").json["flips"] == reply.json["flips"]
        return reply

    check.arguments = arguments
    return check


def flips(reply):
    return reply.code, {flip["case"]: (flip["change"], flip["worse"]) for flip in reply.json["flips"]}


def test_a_known_issue_that_comes_back_fails_until_it_is_reopened(optrack, week):
    week("--accept"), week(a="boom")
    optrack("known", "add", A, "--issue", TICKET)
    assert week("--accept", a="boom").code == week("--accept").code == 0
    back = week("--accept", a="boom")
    assert flips(back) == (1, {A: ("regressed", "came back")})
    assert TICKET in back.json["verdict"] and not back.json["new"]["accepted"]
    assert "optrack known reopen 1" in optrack("flips").out
    optrack("merge", "results.db", "--db", "other.db")
    assert optrack("flips", "--db", "other.db").code == 1
    assert optrack("known", "reopen", TICKET).code == optrack("flips").code == week(a="boom").code == 0
    optrack("merge", "results.db", "--db", "other.db")
    assert optrack("flips", "--db", "other.db").code == 0


def test_a_fixed_issue_does_not_cover_the_next_case_of_its_pattern(optrack, week):
    week("--accept", a="boom")
    optrack("known", "add", "test_it.py::test*", "--issue", TICKET)
    week("--accept")
    assert flips(week(b="boom")) == (1, {B: ("regressed", "came back")})


def test_a_standing_failure_may_wobble_but_not_grow_even_by_steps(optrack, week):
    week("--accept", a=wrong(1, 0.001))
    optrack("known", "add", A, "--issue", TICKET)
    assert flips(week("--accept", a=wrong(4, 0.004))) == (0, {})
    for worse in (wrong(12, 0.001), wrong(1, 0.012), wrong(1, "nan")):
        assert flips(week(a=worse)) == (1, {A: ("changed", "much worse")})
    assert "got worse" in optrack("flips").out


def test_a_flaky_case_that_now_always_fails_is_a_regression(week):
    week("--accept", "--confirm", 2, a=["boom", "boom", ""])
    assert flips(week(a=["boom"] * 4 + [""])) == (0, {A: ("flaky", None)})
    always = week(a="boom")
    assert flips(always) == (1, {A: ("regressed", "always fails")})
    assert always.json["flips"][0]["bad_attempts"] == 10


def test_a_resumed_check_confirms_and_gives_its_verdict(optrack, week):
    week("--accept")
    steer(a=["boom", "block", "", ""])
    process = start("check", "--confirm", 2, "-j", 1, "--report", "week.md", *week.arguments)
    wait_until(Path("blocked").exists)
    process.send_signal(signal.SIGINT)
    process.communicate()
    reply = optrack("run", "--resume", 2, "--json")
    assert flips(reply) == (1, {A: ("flaky", None)}) and reply.json["runs"][0]["status"] == "complete"
    assert results_of(optrack)["test[a]"]["attempts"] >= 3
    assert "1 turned flaky" in Path("week.md").read_text()


def test_a_baseline_in_which_nothing_passes_needs_force(optrack, week):
    refused = week("--accept", a="no compiler", b="no compiler")
    assert (refused.code, refused.json["base"], refused.json["new"]["accepted"]) == (3, None, False)
    assert optrack("baseline", "accept", 1).code == 3
    assert week("--accept", "--force", a="no compiler", b="no compiler").json["new"]["accepted"]


def test_what_a_budget_left_out_is_held_to_its_last_accepted_result(optrack, week):
    week("--accept", a="boom")
    write("suite/conftest.py", "import time\ndef pytest_runtest_setup(): time.sleep(2)")
    assert week("--accept", "--budget", "1s", a="boom").json["not_compared"] == 1
    write("suite/conftest.py", "")
    optrack("prune", "--runs", "--old-baselines", "--keep-last", 1, "--yes")
    reply = week(a="boom", b="boom")
    assert flips(reply) == (1, {B: ("regressed", None)}) and reply.json["flips"][0]["attempts"] == 2


def test_a_test_that_the_shell_deselects_has_vanished(week, monkeypatch):
    week("--accept")
    monkeypatch.setenv("PYTEST_ADDOPTS", f"--deselect {B}")
    reply = week()
    assert flips(reply) == (1, {B: ("vanished", None)})
    assert reply.json["changed"]["env.PYTEST_ADDOPTS"] == [None, f"--deselect {B}"]


def test_a_settling_run_does_not_hide_the_failed_check(optrack, week):
    week("--accept", "--stack", "driver=1", "--env", "IGC_A=1")
    value = "two\n  lines \n\x1b[1m"
    week("--baseline", 1, "--stack", "driver=2", "--env", "IGC_A=0", "--env", f"NOTE={value}", a="boom")
    settle = optrack("flips").out.partition("settle: ")[2].partition("\n  rerun:")[0]
    steer()
    subprocess.run(f"{sys.executable} -m {settle}", shell=True, check=True, capture_output=True)
    follow_up = optrack("show", 3, "--json").json["run"]
    assert (follow_up["stack"]["driver"], follow_up["env"]) == ("2", {"IGC_A": "1", "NOTE": value})
    reply = optrack("flips")
    assert reply.code == 1 and "Follows the toggle IGC_A (see run 3)" in reply.out
    assert optrack("baseline", "accept", 3).code == 2
    optrack("run", B, *week.arguments)
    assert "but the last check failed in run 2" in optrack("flips").out


def test_stacks_that_are_checked_side_by_side_keep_their_own_baselines(week):
    write("optrack.toml", 'default_stacks = ["old", "new"]\n[stacks.old]\n[stacks.new]')
    week("--accept")
    assert [check["base"]["id"] for check in week("--accept").json["checks"]] == [1, 2]


def test_a_variant_that_cannot_start_leaves_no_verdict_rather_than_a_usage_error(optrack, week):
    write("optrack.toml", 'default_stacks = ["here", "gone"]\n[stacks.here]\n[stacks.gone]\npython = "/no/python"')
    reply = week("--accept", "--report", "week.md")
    assert reply.code == 3 and "/no/python" in Path("week.md").read_text()


def test_prune_spares_the_baseline_of_a_running_check(optrack, week):
    week(), week()
    steer(a="block")
    process = start("check", "--baseline", 1, *week.arguments)
    wait_until(Path("blocked").exists)
    pruned = optrack("prune", "--runs", "--keep-last", 0, "--yes", "--json").json
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert [run["id"] for run in pruned["runs"]] == [2]


@pytest.mark.parametrize("first", [{A: "fail", B: "pass"}, {A: "fail"}])
def test_a_failure_that_an_imported_base_never_named_fails(optrack, first):
    new = "test_new.py::test_c"
    for name, outcomes in (("1.xml", first), ("2.xml", {**first, new: "fail"})):
        optrack("import", write(name, junit(outcomes)))
    assert flips(optrack("flips", "--json")) == (1, {new: ("appeared", None)})


def test_two_logs_that_name_only_failures(optrack):
    optrack("import", write("1.log", f"FAILED {A} - boom\n=== 1 failed, 1 passed in 0.1s ==="))
    optrack("import", write("2.log", f"FAILED {B} - boom\n=== 1 failed, 1 passed in 0.1s ==="))
    assert flips(optrack("flips", "--json")) == (1, {B: ("appeared", None)})


def test_between_plain_runs_a_failure_without_a_counterpart_is_named(optrack, week):
    steer(b="boom")
    optrack("run", A, *week.arguments), optrack("run", *week.arguments)
    reply = optrack("flips")
    assert reply.code == 0 and f"1 failing case not compared, being in run 2 only: {B}" in reply.out
    assert optrack("flips", "--json").json["failing_not_compared"] == [B]


def test_an_abort_at_exit_is_checked_like_a_case(optrack, week):
    write("suite/conftest.py", "import os\ndef pytest_unconfigure():\n    if os.path.exists('bad'): os.abort()")
    week("--accept")
    write("bad", "")
    assert flips(week()) == (1, {"@exit": ("regressed", None)})
    optrack("known", "add", "@exit", "--issue", TICKET)
    assert week("--accept").code == week().code == 0
    Path("bad").unlink()
    assert flips(week("--accept")) == (0, {"@exit": ("fixed", None)})
    write("bad", "")
    assert flips(week()) == (1, {"@exit": ("regressed", "came back")})


def test_other_arguments_are_no_way_round_a_failed_check(optrack, week):
    week("--accept"), steer(a="boom")
    reply = optrack("check", "--accept", "--confirm", 1, *week.arguments, "--json", "--", "-v")
    assert flips(reply) == (1, {A: ("regressed", None)}) and not reply.json["new"]["accepted"]


def test_a_lucky_week_does_not_make_a_flaky_case_steady(week):
    week("--accept", "--confirm", 3, a=["boom", "", "", ""])
    assert week("--accept", a=[""] * 5 + ["boom"]).code == week(a=["boom", "", ""]).code == 0


def test_a_retired_case_that_comes_back_has_to_pass(week):
    week("--accept", a="boom")
    write("suite/conftest.py", "def pytest_collection_modifyitems(items): del items[0]")
    week("--accept", "--force")
    write("suite/conftest.py", "")
    assert flips(week(a="boom")) == (1, {A: ("appeared", None)})


def test_a_confirmation_is_not_held_to_the_whole_suites_threshold(week):
    write(
        "suite/conftest.py",
        """
        ran = []
        def pytest_runtest_call(item): ran.append(item)
        def pytest_sessionfinish(session): session.exitstatus = session.exitstatus or int(len(ran) == 1)
        """,
    )
    week("--accept")
    assert flips(week(a="boom")) == (1, {A: ("regressed", None)})
