"""Trials, and `known verify`, which is one."""

import pytest
from fake_lab import Health, Lab, blocking
from stored import store_run

A, B = "abs:float32:0", "cos:float32:0"
WRONG = Health("mismatch", 5)


@pytest.fixture
def lab(optrack, monkeypatch):
    lab = Lab(optrack, monkeypatch, [A, B])
    lab.week({}, "--accept")
    return lab


def ticket(lab):
    return lab("known", "show", "T", "--json").json["ticket"]


def with_ticket(lab, health=WRONG, *options):
    lab.week({A: health}, *options)
    lab("known", "add", A, "--issue", "T")


def verify(lab, health):
    lab.machine.health, lab.machine.driver = health, lab.machine.driver + 1
    reply = lab("known", "verify", "T", "--json")
    return reply.code, [(each["state"], each["detail"]) for each in reply.json["cases"]]


def test_a_trial_is_compared_and_confirmed_and_leaves_no_trace_in_a_verdict(lab):
    trial = lab.week({A: WRONG}, "--trial")
    assert (trial.code, blocking(trial), trial.json["flips"][0]["attempts"]) == (1, {A}, 2)
    assert lab("flips", 1, 2).code == 1
    assert [each["run"]["id"] for each in lab("history", A, "--json").json["history"]] == [1]
    assert lab("baseline", "accept", 2, "--force").code == lab.week({}, "--trial", "--accept").code == 2
    # After a check, this failure would stand on its driver.
    lab.machine.health = {A: Health("skip")}
    lab.cases = [B]
    quiet = lab.check()
    assert (quiet.code, quiet.json["failed_checks"]) == (0, [])


def test_a_trial_neither_fixes_a_ticket_nor_brings_it_back(lab):
    with_ticket(lab)
    assert (lab.week({}, "--trial").code, ticket(lab)["state"]) == (0, "failing")
    assert lab.week({A: WRONG}).code == 0
    lab.week({})
    assert (lab.week({A: WRONG}, "--trial").code, ticket(lab)["state"]) == (1, "fixed")


def test_verify_runs_only_the_tickets_cases_and_changes_nothing(lab):
    with_ticket(lab)
    before = ticket(lab)
    assert verify(lab, {A: WRONG}) == (1, [("failing", "mismatch")])
    assert verify(lab, {A: Health("crash")}) == (1, [("failing", "crash, in another way")])
    assert verify(lab, {A: Health("skip")}) == (3, [("unproven", "it was skipped")])
    assert (verify(lab, {B: WRONG}), lab.machine.tries) == ((0, [("fixed", "")]), {A: 1})
    assert ticket(lab) == before


def test_a_flaky_ticket_takes_more_than_one_pass(lab):
    with_ticket(lab, Health("mismatch", 5, flaky=True))
    assert verify(lab, {})[0] == 0
    assert lab.machine.tries[A] > 5


def test_a_pass_on_another_model_shows_nothing(lab):
    with_ticket(lab)
    lab.machine.model = "Max 1100"
    assert verify(lab, {}) == (3, [("unproven", "it passes, but it never failed on Max 1100")])


def test_a_ticket_for_a_number_is_verified_by_that_number(lab):
    with_ticket(lab, Health(size=2000))
    assert [verify(lab, {A: Health(size=size)})[0] for size in (2000, 1400, 1000)] == [1, 3, 0]


def test_a_ticket_with_no_failure_on_record_gives_no_verdict(lab):
    lab("known", "add", A, "--issue", "T", "--kind", "crash")
    reply = lab("known", "verify", "T")
    assert (reply.code, "No failure of T is on record" in reply.err) == (3, True)


def test_a_failed_check_is_mentioned_only_beside_runs_of_its_cases(optrack, db):
    def run(outcomes, **fields):
        return store_run(db, outcomes, **fields).id

    optrack("baseline", "accept", run({"kernel/k@1": "pass"}, engine="recompile"))
    failed = run({"kernel/k@1": "compile_error"}, engine="recompile", purpose="check")
    assert optrack("flips", run({A: "pass"}), run({A: "pass"}), "--json").json["failed_checks"] == []
    assert optrack("flips", 1, run({"kernel/k@1": "pass"}, engine="recompile"), "--json").json["failed_checks"] == [
        failed
    ]


def test_trials_push_no_check_out_of_those_that_are_kept(lab):
    lab.week({})
    for _ in range(2):
        lab.week({}, "--trial")
    assert lab("prune", "--keep-last", 1, "--runs", "--yes").code == 0
    assert lab("show", 2).code == 0


def test_a_trials_shard_is_no_part_of_a_checks_sweep(lab):
    lab.check("--shard", "1/2")
    lab.check("--shard", "2/2", "--trial", db="trial.db")
    lab("merge", "trial.db")
    listed = lab("runs", "--json").json["runs"]
    assert [run["id"] for run in listed if run["status"] == "complete" and not run["shard"]] == [1]
