"""A check earns its OK: each kind of history that once got a false one, on a simulated machine."""

import pytest
from fake_lab import Health, Lab, blocking
from reports import junit, write
from stored import accept, attempt, store_run

from optrack.model.results import Inputs
from optrack.model.run_options import RunOptions

CASES = A, B, *_ = [f"exp:float32:{n}" for n in range(6)]
SLIGHT, FLAKY = Health("mismatch", 1), Health("mismatch", 1, flaky=True)


@pytest.fixture
def lab(optrack, monkeypatch):
    made = Lab(optrack, monkeypatch, CASES, "max_code_growth = 10")
    assert made.check("--accept").code == 0
    return made


def ticket(lab, health, *options, pattern=A):
    assert lab.week({A: health}).code == 1
    lab("known", "add", pattern, "--issue", "T", *options)
    assert lab("flips").code == 0


def test_a_fix_that_was_accepted_in_shards_holds_however_the_set_is_split(lab):
    lab.week({A: SLIGHT}, "--accept", "--force")
    assert [lab.week({}, "--accept", "--shard", f"{n}/2", driver=3).code for n in (1, 2)] == [0, 0]
    assert blocking(lab.week({A: SLIGHT})) == {A}
    assert sorted(lab.check("--shard", f"{n}/3").code for n in (1, 2, 3)) == [0, 0, 1]


def test_a_shard_that_has_only_new_cases_passes_with_the_others(lab):
    lab.cases += [f"cos:float32:{n}" for n in range(12)]
    replies = [lab.check("--shard", f"{n}/5") for n in range(1, 6)]
    assert {reply.code for reply in replies} == {0}
    assert any(len(reply.json["flips"]) == reply.json["new"]["planned"] for reply in replies)


def test_pruning_lets_no_error_and_no_kernel_creep(lab):
    lab.week({A: SLIGHT}, "--accept", "--force")
    assert lab.week({A: Health("mismatch", 4), B: Health(size=1060)}, "--accept").code == 0
    lab("prune", "--runs", "--old-baselines", "--keep-last", 0, "--yes")
    assert blocking(lab.week({A: Health("mismatch", 16), B: Health(size=1120)})) == {A, B}


def test_a_kernel_keeps_its_numbers_while_its_case_is_away_or_fails(lab):
    ticket(lab, Health("crash"))
    assert lab.week({A: Health("crash"), B: Health("skip")}, "--accept", "--force").code == 1
    assert blocking(lab.week({A: Health(size=3000), B: Health(size=3000)})) == {A, B}


def test_accepting_an_earlier_baseline_again_restores_its_expectations(lab):
    old = lab.week({A: SLIGHT, B: Health(size=1090)}, "--accept", "--force").json["new"]["id"]
    assert lab.week({B: Health(size=500)}, "--accept").code == 0
    assert [lab("baseline", "accept", old, *force).code for force in ([], ["--force"])] == [1, 0]
    assert lab.week({A: SLIGHT, B: Health(size=1090)}).code == 0
    assert blocking(lab.week({B: Health(size=1120)})) == {B}


def test_a_revoked_baseline_whose_forerunner_was_pruned_makes_no_first_baseline(lab):
    second = lab.week({}, "--accept").json["new"]["id"]
    lab("prune", "--runs", "--old-baselines", "--keep-last", 0, "--yes"), lab("baseline", "revoke", second)
    reply = lab.week({A: SLIGHT}, "--accept")
    assert (reply.code, blocking(reply), reply.json["new"]["accepted"]) == (1, {A}, False)


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_waived_failure_is_never_accepted_for_good(lab, force):
    ticket(lab, SLIGHT, "--versions", "driver=..3")
    assert lab.week({A: SLIGHT}, "--accept", *force).code == 0
    assert [each["known"] for each in lab.check().json["standing"]] == ["T"]
    assert lab.week({A: SLIGHT}).code == 1
    lab("known", "remove", "T")
    assert lab.week({A: SLIGHT}, driver=3).code == 1
    (cluster,) = lab("flips", "--json").json["clusters"]
    assert cluster["attribution"]["sentence"].startswith("Since run 1: Follows the driver")


def test_a_ticket_covers_its_own_case_device_and_error(lab):
    lab.machine.model = "A770"
    lab.check("--accept")
    lab.machine.model, wrong = "Arc B580", Health("exception", error="AssertionError: 3 values are wrong")
    ticket(lab, wrong, pattern="exp")
    assert lab.week({A: wrong._replace(error="AssertionError: 45 values are wrong")}).code == 0
    for error in ("ModuleNotFoundError: 3 values are wrong", "AssertionError: the shape is wrong"):
        assert lab.week({A: wrong._replace(error=error)}).code == 1
    assert blocking(lab.week({A: wrong, B: wrong})) == {B}
    lab.machine.model = "A770"
    assert lab.week({A: wrong}).code == 1
    lab("known", "add", "exp", "--issue", "T", "--device", "xpu")
    assert lab("flips").code == 0


def test_a_wildcard_names_the_case_that_it_takes_up_and_holds_it_to_that(lab):
    ticket(lab, SLIGHT, pattern="exp:*")
    assert lab.week({A: SLIGHT, B: Health("crash")}).code == 1
    assert lab.week({A: SLIGHT, B: Health("mismatch", 4)}).json["newly_waived"] == [B]
    assert lab.week({A: SLIGHT, B: Health("mismatch", 16)}).json["newly_waived"] == []
    assert blocking(lab.week({A: SLIGHT, B: Health("mismatch", 64)})) == {B}


def test_a_ticket_with_no_failure_on_record_covers_none(lab):
    assert "covers nothing" in lab("known", "add", A, "--issue", "T").err
    assert lab.week({A: SLIGHT}).code == 1
    lab("known", "reopen", "T")
    assert [lab.week({A: health}).code for health in (SLIGHT, Health("crash"))] == [0, 1]


@pytest.mark.parametrize(("passes_on", "state", "code"), [(1, "failing", 0), (3, "came back", 1)])
def test_a_rollback_is_no_fix_and_a_plain_run_is_one(lab, passes_on, state, code):
    ticket(lab, SLIGHT)
    lab.machine.health, lab.machine.driver = {}, passes_on
    for number in (1, 2):
        lab.run("--shard", f"{number}/2")
    lab("merge")
    assert lab.week({A: SLIGHT}, driver=4).code == code
    assert lab("known", "show", "T", "--json").json["ticket"]["state"] == state


def test_two_hosts_that_open_one_ticket_keep_both_openings_and_notes(lab):
    lab("merge", "lab.db", db="other.db")
    ticket(lab, SLIGHT, "--note", "on B580")
    lab.machine.model = "A770"
    lab.week({}, "--accept", db="other.db"), lab.week({A: SLIGHT}, db="other.db")
    lab("known", "add", A, "--issue", "T", "--note", "on A770", db="other.db"), lab("merge", "other.db")
    for lab.machine.model in ("A770", "Arc B580"):
        assert lab.week({A: SLIGHT}).code == 0
    assert [each["note"] for each in lab("known", "list", "--json").json["known"]] == ["on B580; on A770"]


def test_a_merge_keeps_the_notes_of_both_hosts(lab):
    ticket(lab, SLIGHT, "--note", "first")
    lab("label", 1, "--note", "first"), lab("merge", "lab.db", db="other.db")
    for db in ("lab.db", "other.db"):
        lab("known", "edit", "T", "--note", db, db=db), lab("label", 1, "--note", db, db=db)
    lab("merge", "other.db")
    notes = lab("known", "list", "--json").json["known"][0]["note"], lab("show", 1, "--json").json["run"]["note"]
    assert notes == ("lab.db; other.db",) * 2


def test_a_removal_outlasts_a_new_address_on_another_host(lab):
    ticket(lab, SLIGHT)
    lab("merge", "lab.db", db="other.db"), lab("known", "edit", "T", "--issue", "U", db="other.db")
    lab("known", "remove", "T"), lab("merge", "other.db")
    assert lab("flips").code == 1


def test_a_failure_stands_on_its_stack_until_it_is_shown_gone(lab):
    assert lab.week({A: FLAKY}).code == 1
    lab.machine.health = {}
    lab.run()
    assert [flip["worse"] for flip in lab("flips", "--json").json["flips"]] == ["stands"]
    steady = lab.check()
    assert steady.code == 0 and lab("show", "latest", A, "--json").json["results"][0]["attempts"] == 5


def test_a_quick_check_does_not_forget_what_no_replay_sees(lab):
    hidden = Health("exception", error="KeyError", hidden=True)
    ticket(lab, hidden)
    assert lab.check("--accept").code == lab.check("--quick").code == 0
    lab("known", "remove", "T")
    assert blocking(lab.check("--quick")) == {A}


def test_a_bad_exit_is_shown_gone_only_by_the_cases_that_ran_then(optrack, db):
    everything = dict.fromkeys(CASES, "pass")
    accept(db, store_run(db, everything))
    store_run(db, {**everything, "@exit": "crash"}, {"driver": "2"}, purpose="check")
    for outcomes, options, code in (({A: "pass"}, RunOptions(budget=1), 1), (everything, RunOptions(), 0)):
        run = store_run(db, outcomes, {"driver": "2"}, purpose="check", options=options)
        db.execute("UPDATE runs SET found_id = (SELECT found_id FROM runs WHERE id = 1) WHERE id = ?", [run.id])
        assert optrack("flips").code == code


def test_a_pass_on_other_inputs_holds_for_those_inputs_only(optrack, db):
    def week(way, inputs):
        return store_run(db, {A: attempt("", way, inputs=Inputs(inputs, str(inputs))), B: "pass"})

    accept(db, week("mismatch", 1)), accept(db, week("pass", 2))
    assert [optrack("flips", "baseline", week("mismatch", inputs).id).code for inputs in (1, 2)] == [0, 1]


def test_a_gap_gives_no_verdict_until_it_is_accepted_and_again_once_it_was_closed(optrack, db):
    def week(**gaps):
        store_run(db, {A: "pass"}, purpose="check", options=RunOptions(gaps=gaps))
        return optrack("flips", "--json")

    week(cumsumm="There is no such op.")
    assert [optrack("baseline", "accept", 1, *force).code for force in ([], ["--force"])] == [3, 0]
    standing = week(cumsumm="There is no such op.")
    assert (standing.code, [gap["subject"] for gap in standing.json["standing_gaps"]]) == (0, ["cumsumm"])
    assert week().code == optrack("baseline", "accept", "latest").code == 0
    assert week(cumsumm="There is no such op.").code == 3


@pytest.mark.parametrize(("covers", "code"), [([], 3), (["--covers", "listed"], 0), (["--covers", "all"], 1)])
@pytest.mark.parametrize("accepted", [False, True])
def test_an_import_that_lacks_a_file(optrack, covers, code, accepted):
    optrack("import", write("1.xml", junit({"a.py::test_a": "pass", "b.py::test_b": "pass"})))
    if accepted:
        optrack("baseline", "accept", 1)
    optrack("import", write("2.xml", junit({"a.py::test_a": "pass"})), *covers)
    assert optrack("flips").code == code


def test_prune_names_the_recordings_that_go_and_spares_a_labelled_one(lab):
    lab.run("--record", "--label", "model"), lab.run("--record")
    plan = lab("prune", "--keep-last", 0).out
    assert "keep: a labelled recording" in plan and "drop its kernel texts and its 6 recorded launches" in plan
