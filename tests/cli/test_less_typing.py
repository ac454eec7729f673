import pytest
from real import suite, write
from stored import accept, store_run

from optrack.model.errors import did_you_mean

CASE, TEST = "lerp:float16:0", "unit/test_attention.py::test_decode[64]"


def test_baseline_names_the_one_that_fits(optrack, db):
    for model in ("B580", "A770"):
        accept(db, store_run(db, {CASE: "pass"}, {"device_name": model}).id)
    for model in ("A770", "B580"):
        store_run(db, {CASE: "pass"}, {"device_name": model})
    assert optrack("show", "baseline", "--json").json["run"]["id"] == 1
    assert [optrack("flips", "baseline", new, "--json").json["base"]["id"] for new in (3, 4)] == [2, 1]
    store_run(db, {CASE: "pass"}, {"device_name": "Max"})
    assert "name one by its id: run 1, run 2." in optrack("flips", "baseline").err
    store_run(db, {CASE: "pass"}, label="baseline")
    assert optrack("show", "baseline", "--json").json["run"]["id"] == 6


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        (["history", TEST.replace("decode", "decod")], TEST),
        (["history", TEST.replace("attention", "atention")], TEST),
        (["history", "test_decod"], "unit/test_attention.py::test_decode"),
        (["history", "lerpp:float16:0"], CASE),
        (["show", 1, "lepr"], "lerp"),
        (["known", "add", "lepr:float16:0", "--issue", "T"], CASE),
        (["known", "show", "TICKET-13"], "TICKET-12"),
        (["show", "nihgtly"], "nightly"),
        (["flips", "basline"], "baseline"),
        (["show", "lastest"], "latest"),
        (["run", "--set", "smok"], "smoke"),
    ],
)
def test_a_slip_gets_a_hint(optrack, db, arguments, meant):
    store_run(db, {CASE: "pass", TEST: "pass"}, label="nightly")
    optrack("known", "add", "exp", "--issue", "TICKET-12")
    assert f"Did you mean {meant}" in optrack(*arguments).err


def test_the_nearest_of_many_names_is_found():
    names = [f"test_{n % 50}.py::test_add[{n}]" for n in range(5_000)]
    assert did_you_mean("test_49.py::test_ad[4999]", names).startswith(f" Did you mean {names[-1]},")


def test_doctor_counts_the_workers_that_a_run_would_start(optrack):
    tests = suite("def test_a(): pass")
    write("optrack.toml", "jobs = 7")
    assert optrack("doctor", *tests, "--json").json["jobs"] == 7


@pytest.mark.workers
def test_a_check_against_baseline_holds_each_variant_to_its_own(optrack):
    check = ("check", *suite("def test_a(): pass"), "--matrix", "IGC_A=0,1", "-j", 1)
    optrack(*check, "--accept")
    checks = optrack(*check, "--baseline", "baseline", "--json").json["checks"]
    assert [each["base"]["id"] for each in checks] == [1, 2]
