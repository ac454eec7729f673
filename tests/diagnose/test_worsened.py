"""`diagnose`, `bundle` and `--matrix` on cases that pass, through the real commands on a simulated machine."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import pytest
from fake_lab import Health, Lab, Machine
from stored import store_run

from optrack.compare.history import stored_case
from optrack.runner import session

SLOW, BIG, DRIFTS = CASES = "abs:float32:0", "cos:float32:0", "exp:float32:0"
STEADY = {SLOW: Health(measures={"latency_ms": [100], "eager_latency_ms": [100], "compile_s": [10]})}
WORSE = {
    SLOW: Health(measures={"latency_ms": [130], "eager_latency_ms": [200], "compile_s": [30]}),
    BIG: Health(size=1500),
    DRIFTS: Health(bits=2),
}


@pytest.fixture
def lab(optrack, monkeypatch):
    """Its cases are worse under IGC_BAD, and IGC_IDLE does nothing."""
    lab, found = Lab(optrack, monkeypatch, CASES), Machine.found

    def hosts(request, *_):
        given = request.target.given
        lab.machine.health = WORSE if given.env.get("IGC_BAD") == "1" else STEADY
        monkeypatch.setattr(Machine, "found", property(lambda machine: replace(found.fget(machine), variant=given)))
        return nullcontext([lab.machine])

    monkeypatch.setattr(session, "open_hosts", hosts)
    return lab


def diagnosed(lab, *words):
    return {each["case"]: each for each in lab("diagnose", *words, "--json").json["diagnoses"]}


@pytest.fixture
def worse(lab):
    lab.run()
    lab.run("--env", "IGC_BAD=1", "--env", "IGC_IDLE=1")
    return lab


def test_with_no_failure_the_worst_of_each_kind_is_diagnosed(worse):
    made = diagnosed(worse)
    found = [(case, each["measure"], each["culprit"]) for case in made for each in made[case]["findings"]]
    assert found == [
        (*each, ["IGC_BAD=@unset"]) for each in zip(CASES, ("latency_ms", "code_bytes", "bits"), strict=True)
    ]
    ticket = Path(made[SLOW]["ticket"]).read_text()
    assert "latency 100 → 130 ms" in ticket.splitlines()[0] and "Workaround: `IGC_BAD=@unset`" in ticket
    assert "gave 130 ms, 130 ms, 130 ms, which shows the change" in ticket and "## History" in ticket
    assert "speeds up the case" in worse("flips").out and "improves the case" in worse("explain", BIG).out


def test_a_case_with_a_ticket_is_diagnosed_only_by_name(worse):
    worse("known", "add", BIG, "--issue", "T-1")
    assert list(diagnosed(worse)) == [SLOW, DRIFTS] and list(diagnosed(worse, BIG)) == [BIG]
    assert list(diagnosed(worse, "--measure", "bits")) == [DRIFTS]
    assert "worse by the measure bits" in worse("diagnose", BIG, "--measure", "bits").err


def test_a_change_that_no_longer_shows_is_not_searched_for_or_called_reproduced(worse, monkeypatch):
    monkeypatch.setitem(WORSE, SLOW, STEADY[SLOW])
    made = diagnosed(worse, SLOW)[SLOW]
    assert not made["findings"] and "does not do as in run 2" in made["unanswered"][0]
    assert worse("bundle", SLOW, "-o", "slow", "--json").json["reproduced"] is False


def test_a_bundle_takes_a_drift_and_refuses_a_case_that_is_no_worse(worse):
    made = worse("bundle", DRIFTS, "-o", "drift", "--json").json
    assert (made["reproduced"], made["good"]) == (True, 1)
    assert "The same inputs give other bits" in Path("drift/ticket.md").read_text()
    assert "nothing to report" in worse("bundle", 1, BIG, "--good", 2, "-o", "better").err


@pytest.mark.parametrize("order", [1, -1])
def test_a_matrix_shows_the_numbers_that_differ_either_way(lab, order):
    matrix = "--matrix", f"IGC_BAD={','.join('01'[::order])}"
    assert [(row["case"], row["values"][::order]) for row in lab.run(*matrix).json["matrix_measures"]] == [
        (SLOW, [100, 130]),
        (BIG, [1000, 1500]),
        (DRIFTS, ["1", "2"]),
    ]
    said = lab("run", "--set", "weekly", "--device", "xpu", *matrix).out
    assert "3 cases differ" in said and "1,500 bytes" in said


def test_a_kernels_short_name_is_settled_within_the_run(db):
    first, second = (store_run(db, {f"kernel/k@{tag}": "pass"}) for tag in "ab")
    assert [stored_case(db, "k", run) for run in (first, second)] == ["kernel/k@a", "kernel/k@b"]
