"""`optrack check` on real pytest suites, which start far faster than torch."""

import pytest
from real import results_of, suite, write
from stored import accept, store_run

from optrack.model.kernel_limits import NO_LIMITS
from optrack.model.run_options import RunOptions
from optrack.workflows.check import conclude

pytestmark = pytest.mark.workers


def flips_of(reply):
    return {flip["case"].removeprefix("test_it.py::"): flip for flip in reply.json["flips"]}


def test_without_a_baseline_there_is_no_verdict(optrack):
    check = ("check", *suite("def test_a(): pass"))
    assert optrack(*check, "--env", "IGC_Key=1", "--accept").code == 0
    reply = optrack(*check)
    assert reply.code == 3 and "near match, run 1: under IGC_Key=1" in reply.out
    assert optrack(*check, "--json").json["base"] is None
    assert optrack(*check, "--baseline", 1).code == 0
    assert optrack(*check, "--baseline", 99).code == optrack(*check, "--report", "out.pdf").code == 2
    assert len(optrack("runs", "--json").json["runs"]) == 4


def test_order_dependence_is_told_from_chance(optrack):
    arguments = suite("""
        state, new = [], os.path.exists("new")
        def test_1_pollutes(): state.append(1)
        def test_2_victim(): assert not (new and state)
        def test_3_once():
            if new and not os.path.exists("failed"):
                open("failed", "w")
                assert False
    """)
    check = ("check", *arguments, "-j", 1, "--confirm", 2)
    optrack(*check, "--accept")
    write("new", "")
    reply = optrack(*check, "--json", "--accept")
    flips = flips_of(reply)
    assert (reply.code, reply.json["new"]["accepted"]) == (1, False)
    assert {case: (flip["change"], flip["order_dependent"]) for case, flip in flips.items()} == {
        "test_2_victim": ("regressed", True),
        "test_3_once": ("flaky", False),
    }
    assert results_of(optrack)["test_1_pollutes"]["attempts"] == 1
    assert "passes alone, fails after other cases" in optrack("flips").out


def test_a_large_cluster_is_sampled_and_accepting_hides_nothing(optrack):
    arguments = suite("""
        @pytest.mark.parametrize("n", range(30))
        def test_n(n):
            if os.path.exists("new"):
                raise RuntimeError("ZE_RESULT_ERROR_MODULE_BUILD_FAILURE")
    """)
    check = ("check", *arguments, "--confirm", 1)
    optrack(*check, "--accept", "--stack", "driver=1.0")
    write("new", "")
    reply = optrack(*check, "--stack", "driver=2.0")
    assert reply.code == 1 and "8 of 30 flips ran 1 more time alone" in reply.out and "a sample of 8" in reply.out
    assert sorted(result["attempts"] for result in results_of(optrack).values()) == [1] * 22 + [2] * 8

    optrack("baseline", "accept", "latest", "--force")
    later = optrack(*check, "--stack", "driver=3.0", "--json")
    assert later.code == 0 and len(later.json["standing"]) == 30
    assert later.json["standing"][0]["last_passed"]["stack"]["driver"] == "1.0"


def test_the_weekly_job_checks_each_named_variant(optrack, tmp_path):
    check = (
        "check",
        *suite("def test_a(): assert not (os.path.exists('new') and 'FAST' in os.environ)"),
        "--confirm",
        1,
    )
    write("optrack.toml", 'default_variants = ["plain", "fast"]\n[variants.plain]\n[variants.fast]\nenv = {FAST = "1"}')
    assert optrack(*check, "--accept").code == 0
    write("new", "")
    reply = optrack(*check, "--json", "--report", "week.html")
    assert reply.code == 1 and reply.json["new"]["env"] == {"FAST": "1"}
    assert [(one["base"]["id"], len(one["flips"])) for one in reply.json["checks"]] == [(1, 0), (2, 1)]
    assert "test_a" in (tmp_path / "week.html").read_text()


def test_a_baseline_that_was_revoked_meanwhile_gives_no_green(optrack, db):
    for outcome in ("pass", "mismatch"):
        accept(db, (base := store_run(db, {"exp:float32:0": outcome})).id)
    run = store_run(db, {"exp:float32:0": "mismatch"}, purpose="check", options=RunOptions(baseline=base.uid))
    assert conclude(db, run, NO_LIMITS).exit_code == 0
    optrack("baseline", "revoke", base.id)
    assert conclude(db, run, NO_LIMITS).exit_code == 1
