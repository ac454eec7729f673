"""Kernel statistics in `kernels`, `flips`, `check`, `baseline accept` and the reports."""

# ruff: noqa: E501

import pytest
from expecttest import assert_expected_inline
from kernel_runs import NEW_IGC, an_upgrade, kernel, recompiled, using
from real import fetched, write
from stored import accept, store_run

from optrack import Database
from optrack.model.kernel_limits import Limits
from optrack.model.kernels import Build
from optrack.model.selection import Selection, Selector
from optrack.workflows.check import conclude

A, B, C = (f"add:float32:{n}" for n in range(3))


def changes(optrack):
    found = optrack("kernels", 1, 2, "--json").json
    return [(k["name"], k["change"], k["cases"]) for k in found["kernels"]], found["same"], found["not_compared"]


def test_other_code_with_the_same_statistics_is_counted(db, optrack):
    for binaries in ((1, 2, 3), (1, 5, 6)):
        recompiled(db, [kernel(name)._replace(binary_hash=each) for name, each in zip("abc", binaries, strict=True)])
    assert "Kernels: 3 same; the code of 2 changed\n" in optrack("kernels", 1, 2).out
    assert optrack("kernels", 1, 2, "--json").json["code_changed"] == 2
    assert "Kernels: 3 same\n" in optrack("kernels", 1, 1).out


def test_an_upgrade_as_text(db, optrack):
    an_upgrade(db)
    reply = optrack("kernels", 1, 2)
    assert reply.code == 0
    assert_expected_inline(
        reply.out.replace("→", "->"),
        """\
run 1 -> run 2
  igc: 1.0.12504 -> 2.40

change   kernel                       detail
lost     kernel/gone@a84a10fbf1ec     no longer builds
hurt     kernel/softmax@281f0ba542fb  code 5,952 -> 7,808 bytes (+31.2%)
hurt     kernel/matmul@fb68d6217f65   code 37,376 -> 44,288 bytes (+18.5%); spills in both, in different units
hurt     kernel/add@f2f689a77361      code 3,712 -> 4,032 bytes (+8.6%)
changed  kernel/scan@aad90a9e100f     register mode 128 -> 256 (built again after spilling 3,584 bytes with 128 registers); no longer spills (was 190 in IGC's own units); code 31,936 -> 30,000 bytes (-6.1%)
gained   kernel/mended@2d7948e527e2   builds now; code 1,000 bytes, register mode 128
helped   kernel/fill@c3a3665e63e6     code 900 -> 800 bytes (-11.1%)

Kernels: 1 lost, 3 hurt, 1 changed, 1 gained, 1 helped, 1 same; 1 changed register mode, 1 stopped spilling
  Total code 80,876 -> 87,928 bytes (+8.7%) in 6 kernels
  The spills of 1 kernel are not compared, since the runs' units may differ
""",
    )
    assert_expected_inline(
        optrack("kernels").out,
        """\
kernel                       code bytes  registers  SIMD  spills       shared bytes  note
kernel/matmul@fb68d6217f65   44,288      128        16    3,328 bytes  ?
kernel/scan@aad90a9e100f     30,000      256        16    none         ?             built again after spilling 3,584 bytes with 128 registers
kernel/softmax@281f0ba542fb  7,808       128        16    none         ?
kernel/add@f2f689a77361      4,032       128        16    none         ?
kernel/copy@09b1b69b8869     1,000       128        16    none         ?
kernel/mended@2d7948e527e2   1,000       128        16    none         ?
kernel/fill@c3a3665e63e6     800         128        16    none         ?
kernel/gone@a84a10fbf1ec     no binary

run 2: 8 kernels, 88,928 bytes of code, 1 with spills, 1 with no binary
""",
    )


def test_an_upgrade_as_json(db, optrack):
    an_upgrade(db)
    found = optrack("kernels", 1, 2, "--json").json
    by_name = {each["name"]: each for each in found["kernels"]}
    assert (found["base"]["id"], found["new"]["id"], found["same"]) == (1, 2, 1)
    assert (by_name["gone"]["after"], by_name["mended"]["before"]) == (None, None)
    assert [by_name["matmul"][side]["spill_bytes"] for side in ("before", "after")] == [None, 3_328]
    assert by_name["scan"]["first_try"][1]["spill_bytes"] == 3_584 and list(found["totals"]) == ["code_bytes"]
    assert optrack("flips", 1, 2, "--json").json["statistics"]["kernels"] == found["kernels"]
    largest, *_, failed = optrack("kernels", 2, "--json").json["kernels"]
    assert (largest["stats"]["code_bytes"], largest["cases"]) == (44_288, [largest["kernel"]])
    assert (failed["has_binary"], set(failed["stats"].values())) == (False, {None})


def test_kernels_are_paired_by_hash_and_then_by_case_and_name(db, optrack):
    shared, flagged = kernel("shared"), kernel("flagged", 1_100)._replace(build=Build("-cl-opt-disable"))
    store_run(db, {A: using(shared, kernel("dropped")), B: using(shared, kernel("flagged")), C: using(kernel("moved"))})
    outcomes = {
        A: using(shared, kernel("moved", 900)),
        B: using(kernel("shared", 2_000, "edited"), flagged),
        C: using(kernel("dropped", source="another case's")),
    }
    store_run(db, outcomes)
    expected = [
        ("dropped", "lost", [A]),
        ("shared", "hurt", [B]),
        ("flagged", "hurt", [B]),
        ("dropped", "gained", [C]),
        ("moved", "helped", [A]),
    ]
    assert changes(optrack) == (expected, 1, 0)


def test_autotuned_kernels_of_one_name_are_paired_by_size(db, optrack):
    for source in "ab":
        store_run(db, {A: using(*(kernel("tuned", code, f"{source}{code}") for code in (500, 1_000, 2_000, 4_000)))})
    assert changes(optrack) == ([], 4, 0)


def test_what_only_one_run_ran_or_measured_is_neither_lost_nor_gained(db, optrack):
    both = kernel("both")
    store_run(db, {A: using(both, kernel("unread")), B: using(kernel("skipped")), "cos:bool:0": using(kernel("old"))})
    store_run(db, {A: using(both, kernel("unread", None)), B: "skip", C: using(kernel("new"))})
    assert changes(optrack) == ([], 1, 4)


def test_a_compiler_that_builds_nothing_loses_everything(db, optrack):
    store_run(db, {A: using(kernel("refused")), B: using(kernel("crashed"))})
    store_run(db, {A: using(kernel("refused", None), way="compile_error"), B: "crash"})
    assert changes(optrack) == ([("crashed", "lost", [B]), ("refused", "lost", [A])], 0, 0)


def test_without_statistics_there_is_no_verdict(db, optrack):
    store_run(db, {A: "pass"}), store_run(db, {A: using(kernel("k"))}), store_run(db, {B: using(kernel("other"))})
    store_run(db, {A: using(kernel("k"))}, complete=False)
    for arguments, words in (
        ([1], "run 1 has no kernel statistics"),
        ([1, 2], "run 1 has no kernel statistics"),
        ([2, 3], "share no kernel"),
        ([2, 4], "run 4 is incomplete"),
    ):
        reply = optrack("kernels", *arguments, "--json")
        assert (reply.code, reply.json["kernels"]) == (3, []) and words in reply.err
    assert optrack("kernels", 9).code == 2
    assert "ernel" not in optrack("flips", 1, 2).out and optrack("flips", 1, 2, "--json").json["statistics"] is None
    write("optrack.toml", "kernels.max_code_growth = 5")
    assert (
        "NO VERDICT: add:float32:0 is unproven (the limits on kernels cannot be applied" in optrack("flips", 1, 2).out
    )


def test_a_long_list_is_folded_but_not_what_has_to_be_named(db, optrack):
    recompiled(db, [kernel("wider"), *(kernel(f"k{n}") for n in range(60))])
    recompiled(db, [kernel("wider", simd=32), *(kernel(f"k{n}", 2_000 + n) for n in range(60))])
    for command, hidden in (("kernels", 20), ("flips", 55), ("report", 55)):
        out = optrack(command, 1, 2).out
        assert "SIMD width 16 → 32" in out and f"+{hidden} more kernels" in out
    assert optrack("kernels", 1, 2, "--all").out.count("kernel/") == 61


def test_a_kernels_name_stays_text(db, optrack):
    name = "<script>|`\x1b[31m"
    recompiled(db, [kernel(name)]), recompiled(db, [kernel(name, 2_000)])
    assert "\x1b" not in optrack("kernels", 1, 2).out + optrack("kernels").out
    page = optrack("report", 1, 2, "--format", "html").out
    assert "Kernels: 1 hurt" in page and "kernel/&lt;script&gt;" in page and "kernel/<script>" not in page
    assert "| hurt | ``kernel/<script>\\|`@" in optrack("report", 1, 2).out


@pytest.mark.parametrize(
    ("limits", "code"),
    [
        ("", 0),
        ("max_code_growth = 20", 0),
        ("max_code_growth = 19.9", 1),
        ("max_spill_growth = 50", 1),
        ('fail_on = "first_spill"', 1),
        ('fail_on = ["simd", "register_mode"]', 0),
    ],
)
def test_only_a_limit_fails_a_comparison_or_stops_a_baseline(db, optrack, limits, code):
    accept(db, store_run(db, {A: using(kernel("k")), B: using(kernel("k")), C: "pass"}).id)
    worse = using(kernel("k", 1_200, spills=True, spill_bytes=64))
    store_run(db, {A: worse, B: worse, C: "pass"})
    write("optrack.toml", f"[kernels]\n{limits}")
    reply = optrack("flips")
    assert reply.code == code and "first spill (64 bytes)" in reply.out
    assert ("FAIL: 2 with a kernel past a limit" in reply.out) == bool(code)
    assert optrack("report", "--format", "junit").out.count("<failure") == 2 * code
    accepted = optrack("baseline", "accept", 2)
    assert (accepted.code, "past the limits" in accepted.err) == (code, bool(code))
    assert optrack("baseline", "accept", 2, "--force").code == 0


def test_a_check_past_a_limit_is_not_accepted_or_forgotten(db, optrack):
    accept(db, recompiled(db, [kernel("k")]).id)
    run = recompiled(db, [kernel("k", 1_200)], purpose="check").with_options(accept=True)
    check = conclude(db, run, Limits(max_code_growth=10))
    assert (check.exit_code, check.run.accepted) == (1, False)
    write("optrack.toml", "kernels.max_code_growth = 10")
    recompiled(db, [kernel("k")])
    assert "the last check failed in run 2" in optrack("flips").out


def test_neither_a_known_issue_nor_another_set_gets_round_a_limit(db, optrack):
    accept(db, store_run(db, {A: using(kernel("k"), way="mismatch"), B: "pass"}).id)
    assert optrack("known", "add", A, "--issue", "https://example.org/1").code == 0
    outcomes = {A: using(kernel("k", 1_200), way="mismatch"), B: "pass"}
    store_run(db, outcomes)
    write("optrack.toml", "kernels.max_code_growth = 10")
    (flip,) = optrack("flips", "--json").json["flips"]
    assert (flip["worse"], flip["blocking"], flip["known"]) == ("past a limit", True, None)
    store_run(db, outcomes, selection=Selection((Selector("add"),), ("add",)))
    assert optrack("baseline", "accept", 3).code == 1


def test_small_steps_do_not_creep_past_a_limit(db, optrack):
    write("optrack.toml", "kernels.max_code_growth = 10")
    for week, (code, verdict) in enumerate([(1_000, 0), (1_060, 0), (1_120, 1), (1_180, 0)], start=1):
        store_run(db, {A: using(kernel("k", code, f"week {week}"))}, NEW_IGC)
        assert optrack("baseline", "accept", week).code == verdict
        if verdict:
            assert "code +12.0% since run 1, and max_code_growth is 10" in optrack("flips").out
            optrack("baseline", "accept", week, "--force")


def test_the_api(db):
    base, new = an_upgrade(db)
    with Database() as api:
        assert api.compare_kernels(base, new).counts == api.compare(base, new).kernels.counts
        assert api.compare_kernels(base).counts["hurt"] == 3 and len(api.kernels().kernels) == 8


@pytest.mark.tools
def test_a_check_of_a_real_igc_upgrade(optrack, intel_kernels):
    def check(igc, *flags):
        tool = fetched(f"{igc}/ocloc")
        return optrack("check", "--recompile", intel_kernels, "--arch", "pvc", "--tool", tool, "--accept", *flags)

    assert check("igc-old").code == 0
    write("optrack.toml", "kernels.max_code_growth = 25")
    reply = check("igc-new", "--json")
    assert (reply.code, reply.json["new"]["accepted"]) == (1, False)
    assert [flip["case"].partition("@")[0] for flip in reply.json["flips"]] == ["kernel/softmax"]
    found = {each["name"]: each for each in optrack("kernels", 1, 2, "--json").json["kernels"]}
    assert (found["softmax"]["change"], found["scan"]["events"]) == ("hurt", ["spill_gone"])
    assert [first["spill_bytes"] is None for first in found["scan"]["first_try"]] == [True, False]
    write("optrack.toml", "")
    assert optrack("baseline", "accept", 2).code == 0
