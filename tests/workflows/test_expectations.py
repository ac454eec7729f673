"""A check earns its OK: each kind of history that once got a false one, on a simulated machine."""

import pytest
from fake_lab import Health, Lab, blocking
from kernel_runs import kernel, using
from reports import junit, write
from stored import accept, attempt, store_run

from optrack.model.results import Inputs
from optrack.model.run_options import RunOptions
from optrack.model.selection import Selection, Selector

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
    assert any(len(reply.json["added"]) == reply.json["new"]["planned"] for reply in replies)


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


def test_force_loosens_only_what_it_was_about(lab):
    mistake = lab.week({A: SLIGHT}, "--accept", "--force").json["new"]["id"]
    lab.week({A: SLIGHT, B: SLIGHT}, "--accept", "--force"), lab("baseline", "revoke", mistake)
    assert blocking(lab.week({A: SLIGHT, B: SLIGHT})) == {A}


def test_each_shard_of_a_first_baseline_is_first_and_no_other_selection_is(optrack, monkeypatch):
    lab, failing = Lab(optrack, monkeypatch, CASES), dict.fromkeys(CASES[::2], SLIGHT)
    assert [lab.week(failing, "--accept", "--shard", f"{n}/2", driver=2).code for n in (1, 2)] == [0, 0]
    assert lab.week(failing).code == 0
    lab.cases += (new := ["cos:float32:0", "cos:float32:1"])
    assert lab.week({**failing, new[0]: SLIGHT}).code == lab("check", *new, "--device", "xpu", "--accept").code == 1


def test_a_case_that_has_only_ever_been_waived_cannot_vanish(lab):
    lab.cases.append(new := "cos:float32:0")
    lab.week({new: SLIGHT}), lab("known", "add", new, "--issue", "T")
    assert lab.check("--accept").code == 0
    assert [flip["change"] for flip in lab.week({new: Health("skip")}).json["flips"]] == ["vanished"]


def test_a_ticket_for_a_skip_is_found_in_any_shard_and_can_be_reopened(lab):
    skipped = dict.fromkeys(CASES[:4], Health("skip"))
    lab.cases += [f"cos:float32:{n}" for n in range(6)]
    lab.check("--accept")
    assert [lab.week(skipped, "--shard", f"{n}/2", driver=2).code for n in (1, 2)].count(1)
    lab("known", "add", "exp", "--issue", "T")
    assert lab.week(skipped, "--accept").code == lab("known", "reopen", "T").code == lab.week(skipped).code == 0
    lab("known", "remove", "T")
    assert blocking(lab.check("--quick")) == set(skipped)


def test_a_ticket_does_not_get_into_the_expectations_by_a_rollback(lab):
    old = lab.week({A: SLIGHT}, "--accept", "--force").json["new"]["id"]
    lab.week({}, "--accept"), ticket(lab, SLIGHT)
    lab("baseline", "accept", old, "--force"), lab("known", "remove", "T")
    assert lab.week({A: SLIGHT}).code == 1


def test_a_ticket_covers_a_flaky_case_that_now_fails_in_another_way(lab):
    lab.week({A: FLAKY}, "--accept", "--force"), ticket(lab, Health("crash"))
    assert lab.week({A: Health("crash")}).code == 0


def test_a_ticket_that_was_added_on_another_host_outlasts_a_removal_here(lab):
    lab("merge", "lab.db", db="other.db"), ticket(lab, SLIGHT), lab("known", "remove", "T")
    lab.check(db="other.db"), lab("known", "add", A, "--issue", "T", db="other.db"), lab("merge", "other.db")
    assert lab.check().code == 0


def test_revoking_a_run_keeps_the_numbers_of_those_after_it(lab):
    lab.week({}, "--accept"), lab("baseline", "revoke", 1)
    assert lab.week({A: Health(size=1090)}, "--accept").code == 0
    assert blocking(lab.week({A: Health(size=1180)})) == {A}


def verdict(optrack, db, outcomes, stack=None, **fields):
    store_run(db, {B: "pass", **outcomes}, stack, purpose="check", **fields)
    return optrack("flips").code


def accepted(db, outcomes, stack=None, **fields):
    accept(db, store_run(db, {B: "pass", **outcomes}, stack, **fields))


@pytest.mark.parametrize(
    ("one", "other", "shared"),
    [
        ({"stack_name": "lts"}, {"stack_name": "next"}, False),
        ({"root": "/ci/kernels"}, {"root": "/ci/models"}, False),
        ({"args": ("--mode=fp32",)}, {"args": ("--mode=fp8",)}, False),
        ({"root": "/ci/kernels"}, {"root": "/home/kernels@2"}, True),
        ({"args": ("--mode", "fp32")}, {"args": ("-q", "--mode", "fp32", "--tb", "short", "-k", "a")}, True),
    ],
)
def test_a_lane_starts_from_the_last_and_then_goes_its_own_way(optrack, db, one, other, shared):
    first, second = ({"engine": "pytest", "options": RunOptions(**lane)} for lane in (one, other))
    accepted(db, {A: "pass"}, **first)
    assert verdict(optrack, db, {A: "crash"}, {"driver": "2"}, **second) == 1
    accepted(db, {A: "crash"}, {"driver": "2"}, **second)
    assert [verdict(optrack, db, {A: "crash"}, {"driver": "3"}, **lane) for lane in (first, second)] == [not shared, 0]


@pytest.mark.parametrize(
    ("bad", "good"), [("2.13.0.dev20260901", "2.13.0"), ("2.13.0a0+git9", "2.13.0"), ("2.14", "2.13")]
)
def test_a_fix_holds_on_the_stack_that_showed_it_and_under_every_variant(optrack, db, bad, good):
    for env in ({}, {"TRITON_X": "1"}):
        accepted(db, {A: "pass"}, {"torch": "2.12"}, env=env)
    verdict(optrack, db, {A: "mismatch"}, {"torch": bad}), optrack("known", "add", A, "--issue", "T")
    assert verdict(optrack, db, {A: "pass"}, {"torch": good}) == 0
    assert verdict(optrack, db, {A: "mismatch"}, {"torch": good, "driver": "2"}) == 1
    rolled_back = bad == "2.14"
    assert verdict(optrack, db, {A: "mismatch"}, {"torch": bad}, env={"TRITON_X": "1"}) == (not rolled_back)


def test_a_flaky_case_is_held_to_its_rate_also_one_attempt_a_week(optrack, db):
    accepted(db, {A: ["mismatch", *["pass"] * 29]})
    assert [verdict(optrack, db, {A: ["mismatch"] * n + ["pass"] * 3}, {"driver": str(n)}) for n in (2, 27)] == [0, 1]
    codes = []
    for week in range(10):
        verdict(optrack, db, {A: "mismatch"}, {"driver": f"30.{week}"})
        codes.append(optrack("baseline", "accept", "latest").code)
    assert codes == [0] * 9 + [1]


def test_a_result_that_says_less_loosens_nothing(optrack, db):
    for message in ("AssertionError: wrong", ""):
        accepted(db, {A: attempt("", "exception", message=message)})
    assert verdict(optrack, db, {A: attempt("", "exception", message="ModuleNotFoundError: torch")}) == 1


def test_a_kernel_under_another_name_is_held_to_the_one_that_it_replaced(optrack, db):
    write("optrack.toml", "kernels.max_code_growth = 10")
    accepted(db, {A: using(kernel("fused_add", 100))})
    assert [verdict(optrack, db, {A: using(kernel("fused_add_copy", size))}) for size in (105, 300)] == [0, 1]


def test_a_ticket_for_a_file_that_does_not_load_ends_with_that(optrack):
    def week(number, outcomes):
        optrack("import", write(f"{number}.xml", junit({"b.py::test_b": "pass", **outcomes})), "--covers", "all")
        return optrack("flips").code

    week(1, {"a.py::test_1": "pass", "a.py::test_2": "pass"}), optrack("baseline", "accept", 1)
    optrack("import", write("2.log", "b.py::test_b PASSED\nERROR a.py - ImportError: torch"), "--covers", "all")
    assert optrack("flips").code == 1
    optrack("known", "add", "a.py", "--issue", "T")
    assert (optrack("flips").code, week(3, {"a.py::test_1": "pass"})) == (0, 1)


def test_an_import_that_spells_its_paths_more_fully_keeps_its_expectations(optrack):
    for number, (folder, first, code) in enumerate([("", "pass", 0), ("unit/", "pass", 0), ("test/unit/", "fail", 1)]):
        outcomes = {f"{folder}a.py::test_1": first, f"{folder}a.py::test_2": "pass", f"{folder}a.py::test_3": "fail"}
        optrack("import", write(f"{number}.xml", junit(outcomes)))
        assert optrack("baseline", "accept", "latest").code == code
    assert blocking(optrack("flips", "--json")) == {"test/unit/a.py::test_1"}


def test_a_ticket_tells_a_namesake_from_another_spelling(optrack):
    def week(number, outcomes):
        optrack("import", write(f"{number}.xml", junit(outcomes)))
        return optrack("baseline", "accept", "latest").code

    def both(top, below, name="a.py"):
        return {f"{name}::test_1": top, "sub/a.py::test_1": below, "sub/a.py::test_2": "pass"}

    assert [week(1, both("pass", "pass")), week(2, both("fail", "pass"))] == [0, 1]
    optrack("known", "add", "a.py::test_1", "--issue", "T")
    assert [week(3, both("fail", "fail")), week(4, both("fail", "pass")), week(5, both("pass", "pass"))] == [1, 0, 0]
    assert week(6, both("fail", "pass", "test/a.py")) == 1


@pytest.mark.parametrize("ticketed", [False, True])
def test_one_sets_bad_exit_forgives_no_other_sets(optrack, db, ticketed):
    def check(op, crashes):
        outcomes = {f"{op}:float32:0": "pass", **({"@exit": "crash"} if crashes else {})}
        return store_run(db, outcomes, purpose="check", selection=Selection((Selector(op),)))

    accept(db, check("exp", False)), accept(db, check("cos", not ticketed))
    if ticketed:
        check("cos", True), optrack("known", "add", "@exit", "--issue", "T")
    assert [optrack("flips", "baseline", check(op, True).id).code for op in ("cos", "exp")] == [0, 1]


def test_a_named_stack_with_a_past_of_its_own_takes_no_fix_from_another(optrack, db):
    unnamed, lts, newer = ({"options": RunOptions(stack_name=name)} for name in (None, "lts", "next"))
    accepted(db, {A: "pass", B: "mismatch"}, **unnamed), accepted(db, {A: "pass", B: "mismatch"}, **lts)
    verdict(optrack, db, {A: "mismatch", B: "mismatch"}, **lts), optrack("known", "add", A, "--issue", "T")
    accepted(db, {A: "pass", B: "pass"}, {"driver": "2"}, **newer)
    assert verdict(optrack, db, {A: "mismatch", B: "mismatch"}, {"driver": "3"}, **lts) == 0
    assert verdict(optrack, db, {A: "pass", B: "mismatch"}, **unnamed) == 0


def test_accepting_an_earlier_run_again_undoes_a_force_without_one(lab):
    lab.week({A: FLAKY}, "--accept", "--force")
    assert lab("baseline", "accept", 1).code == 0
    assert blocking(lab.week({A: FLAKY})) == {A}


def test_a_revoked_build_binds_no_run_that_was_accepted_afterwards(lab):
    small = lab.week({A: Health(size=500)}, "--accept").json["new"]["id"]
    lab("baseline", "revoke", small)
    assert [lab.week({}, "--accept").code for _ in range(2)] == [0, 0]


def test_a_ticket_from_one_attempt_learns_that_its_case_is_flaky(optrack, db):
    accepted(db, {A: "pass"}), verdict(optrack, db, {A: "mismatch"}), optrack("known", "add", A, "--issue", "T")
    weeks = enumerate([["mismatch", "pass"], "pass", ["mismatch", "pass"]], 2)
    assert [verdict(optrack, db, {A: week}, {"driver": str(n)}) for n, week in weeks] == [0, 0, 0]


def test_a_case_that_passed_on_a_retry_may_not_crash(optrack, db):
    accepted(db, {A: attempt("", "pass", flaky=True)})
    assert verdict(optrack, db, {A: ["crash", "pass"]}) == 1
