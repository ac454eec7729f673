"""Cases that pass, and are slower or bigger, through the real check on a simulated machine."""

from pathlib import Path

import pytest
from fake_lab import Health, Lab, blocking
from stored import attempt, store_run

from optrack.compare.comparison import compare
from optrack.model.cases import Case
from optrack.model.findings import Finding, SavedFinding
from optrack.model.results import Inputs
from optrack.store import findings
from optrack.store.database import open_for_writing

A, B = "abs:float32:0", "cos:float32:0"


def takes(*ms, **others):
    return Health(measures={"latency_ms": ms, **{name: [value] for name, value in others.items()}})


def flips(reply):
    return {flip["case"]: (flip["change"], flip["blocking"]) for flip in reply.json["flips"]}


@pytest.fixture
def lab(optrack, monkeypatch):
    """With five steady weeks behind it."""
    lab = Lab(optrack, monkeypatch, [A, B])
    for ms in (100, 100.3, 99.8, 100.1, 99.9):
        week = lab.week({A: takes(ms, eager_latency_ms=200, compile_s=20), B: takes(ms)}, "--accept")
        assert week.code == 0
    return lab


def week(lab, a, *options, b=100, **others):
    health = takes(*a if isinstance(a, tuple) else [a], **{"eager_latency_ms": 200, "compile_s": 20, **others})
    return lab.week({A: health, B: takes(b)}, *options)


def test_a_slower_case_is_measured_again_and_fails_until_it_is_forced(lab):
    slower = week(lab, 108, "--accept", "--confirm", 3)
    assert (slower.code, flips(slower), lab.machine.tries) == (1, {A: ("slower", True)}, {A: 4, B: 1})
    assert slower.json["flips"][0]["shift"] | {"before": 100} == {
        "measure": "latency_ms", "before": 100, "after": 108, "speed": "slower", "limit": None, "like_eager": False,
    }  # fmt: skip
    assert "100 ms → 108 ms  8.0% slower" in lab("flips").out
    assert lab("show", "latest", A, "--json").json["results"][0]["measures"]["latency_ms"] == 108
    assert week(lab, 108, "--accept", "--force").code == 1
    assert [week(lab, ms).code for ms in (108, 115)] == [0, 1]
    assert lab("baseline", "revoke", 7).code == 0
    assert week(lab, 108).code == 1


def test_an_outlier_is_cleared_by_the_next_measurement(lab):
    assert (flips(week(lab, (160, 100), "--confirm", 5)), lab.machine.tries[A]) == ({}, 2)


def test_a_creep_fails_and_is_dated_from_the_last_good_run(lab):
    assert [week(lab, ms, "--accept").code for ms in (102, 104)] == [0, 0]
    crept = week(lab, 106)
    assert (crept.code, crept.json["flips"][0]["since"]) == (1, "run 6")


def test_accepting_a_faster_run_tightens_and_accepting_the_old_one_again_restores(lab):
    faster = week(lab, 80, "--accept")
    assert (faster.code, flips(faster)) == (0, {A: ("faster", False)})
    assert week(lab, 100).code == 1
    assert lab("baseline", "accept", 5, "--force").code == 0
    assert week(lab, 100).code == 0


def test_the_history_outlives_pruning_and_travels_with_a_merge(lab):
    assert lab("prune", "--keep-last", 1, "--runs", "--old-baselines", "--yes").code == 0
    assert len(lab("runs", "--json").json["runs"]) < 5
    assert lab("merge", "lab.db", db="other.db").code == 0
    lab.machine.health = {A: takes(107, eager_latency_ms=200, compile_s=20), B: takes(100)}
    assert [blocking(lab.check(db=db)) for db in ("lab.db", "other.db")] == [{A}, {A}]


def test_a_speed_that_is_no_longer_measured_is_unproven(lab):
    reply = lab.week({B: takes(100)})
    assert (reply.code, reply.json["unproven"]) == (3, [{"subject": A, "reason": "run 6 did not measure its latency"}])


def test_where_eager_moved_alike_the_report_says_so(lab):
    reply = week(lab, 120, eager_latency_ms=238)
    assert (reply.code, reply.json["flips"][0]["shift"]["like_eager"]) == (1, True)


def test_compile_time_fails_only_past_a_limit(lab):
    assert (week(lab, 100, compile_s=30).code, lab.machine.tries[A]) == (0, 1)
    lab.limits = "max_compile_growth = 25"
    assert week(lab, 100, "--accept", compile_s=24).code == 0
    past = week(lab, 100, compile_s=26)
    assert (past.code, past.json["flips"][0]["worse"]) == (1, "past a limit")


def test_with_no_baseline_the_series_up_to_the_base_is_what_is_expected(optrack, monkeypatch):
    lab = Lab(optrack, monkeypatch, [A])

    def run(ms):
        lab.machine.health = {A: takes(ms)}
        lab.run()
        return lab("flips", "--json")

    run(100)
    doubtful = run(120)
    assert (doubtful.code, flips(doubtful)) == (0, {A: ("slower", False)})
    assert blocking(run(120.2)) == {A}
    assert [flips(run(ms)) for ms in (119.9, 120.1, 120)] == [{}] * 3
    assert blocking(run(128)) == {A}
    assert flips(run(128)) == {}
    assert flips(lab("flips", 1, 2, "--json")) == {A: ("slower", False)}


def state(lab):
    return [ticket["state"] for ticket in lab("known", "list", "--json").json["tickets"]]


def test_a_ticket_covers_a_slowdown_of_its_size_until_that_is_fixed(lab):
    week(lab, 120)
    assert lab("known", "add", A, "--issue", "T-1", "--json").json["known"][0]["kinds"] == ["slower"]
    covered = week(lab, 121, "--accept")
    assert (covered.code, covered.json["flips"][0]["known"], state(lab)) == (0, "T-1", ["failing"])
    assert week(lab, 130).json["flips"][0]["worse"] == "much worse"
    assert blocking(week(lab, 120, b=120)) == {B}
    assert blocking(lab.week({A: Health("crash"), B: takes(100)})) == {A}
    fixed = week(lab, 100)
    assert ([each["issue"] for each in fixed.json["mended"]], state(lab)) == (["T-1"], ["fixed"])
    assert (week(lab, 120).json["flips"][0]["worse"], state(lab)) == ("came back", ["came back"])
    assert (lab("known", "reopen", "T-1").code, week(lab, 120).code) == (0, 0)


def test_a_wildcard_takes_up_no_worse_slowdown_than_it_was_written_for(lab):
    week(lab, 120)
    lab("known", "add", "*", "--issue", "T-1")
    assert week(lab, 120, b=110).json["newly_waived"] == [B]
    assert blocking(week(lab, 120, b=150)) == {B}


def test_a_ticket_for_a_failure_does_not_cover_a_slowdown(lab):
    lab.week({A: Health("crash"), B: takes(100)})
    lab("known", "add", "*", "--issue", "T-1")
    assert blocking(week(lab, 120)) == {A}


def test_a_ticket_covers_a_kernel_past_its_limit(optrack, monkeypatch):
    lab = Lab(optrack, monkeypatch, [A], "max_code_growth = 10")
    lab.week({}, "--accept")
    assert lab.week({A: Health(size=1500)}).code == 1
    assert lab("known", "add", A, "--issue", "T-1", "--json").json["known"][0]["kinds"] == ["bigger"]
    assert [lab.week({A: Health(size=size)}, "--accept").code for size in (1500, 2000, 1000, 1500)] == [0, 1, 0, 1]


@pytest.mark.parametrize(("health", "kind"), [(Health(size=1500), "bigger"), (Health(bits=2), "drift")])
def test_a_ticket_follows_what_fails_no_check(optrack, monkeypatch, health, kind):
    lab = Lab(optrack, monkeypatch, [A])
    lab.week({}, "--accept")
    assert lab.week({A: health}).code == 0
    assert (lab("known", "add", A, "--issue", "T-1", "--json").json["known"][0]["kinds"], state(lab)) == (
        [kind],
        ["failing"],
    )
    (ticket,) = lab("known", "list", "--json").json["tickets"]
    assert (ticket["last_good"]["id"], ticket["first_bad"]["id"]) == (1, 2)
    lab.week({})
    assert state(lab) == ["fixed"]


def stored(db, ms, inputs=1, **fields):
    return store_run(db, {A: attempt(A, "pass", measures={"latency_ms": ms}, inputs=Inputs(inputs, ""))}, **fields)


def test_accepting_a_run_twice_is_no_second_measurement(optrack, db):
    for run in (stored(db, 100), *[stored(db, 80)] * 2):
        assert optrack("baseline", "accept", run.id).code == 0
    assert [optrack("flips", "baseline", stored(db, 100).id, "--json").json["flips"] for _ in "12"] == [[], []]


def test_accepting_the_old_baseline_again_undoes_a_forced_slowdown(optrack, db):
    for words in ([stored(db, 100).id], [stored(db, 130).id, "--force"], [1]):
        assert optrack("baseline", "accept", *words).code == 0
    assert [optrack("flips", 1, stored(db, 130).id).code for _ in "12"] == [0, 1]


def test_the_speeds_of_two_devices_are_not_compared(optrack, db):
    base, new = (stored(db, ms, stack={"device": kind, "device_name": None}) for ms, kind in ((1, "xpu"), (9, "cpu")))
    assert optrack("flips", base.id, new.id, "--json").json["flips"] == []


def test_a_ticket_keeps_each_variants_own_figures_and_inputs(optrack, db):
    def week(factor, inputs=1):
        sides = ((100, {}), (50, {"B": "1"}))
        return [stored(db, ms * factor, inputs, env=env, purpose="check") for ms, env in sides]

    def codes(runs):
        return [optrack("flips", "baseline", run.id).code for run in runs]

    for run in week(1):
        optrack("baseline", "accept", run.id)
    week(1.3)
    assert codes(week(1.3)) == [1, 1]
    optrack("known", "add", A, "--issue", "T")
    assert [codes(week(1.3)), codes(week(0.5, inputs=2)), codes(week(1.3))] == [[0, 0], [3, 3], [0, 0]]


def test_a_value_too_small_to_judge_is_shown_as_it_was_measured(db):
    base, new = (store_run(db, {A: attempt(A, "pass", measures={"compile_s": s})}) for s in (0.3, 2))
    assert compare(db, base, new).numbers.shifts[A][0][:3] == ("compile_s", 0.3, 2)


def test_a_ticket_for_a_number_shows_what_a_search_on_it_found(lab):
    week(lab, 120)
    lab("known", "add", A, "--issue", "T")
    with open_for_writing(Path("lab.db")) as db:
        found = Finding(["A=1"], "A=1 slows it.", measure="latency_ms")
        findings.save(db, SavedFinding(Case(A), "toggle", found, "pass", ()))
    assert "A=1 slows it." in lab("known", "show", "T").out
