import pytest
from stored import add_known, attempt, store_run

from optrack.compare.comparison import compare
from optrack.model.known import KnownIssue
from optrack.model.results import Artifact, Inputs
from optrack.model.run_options import RunOptions
from optrack.present.review import Review

CASE = "_chunk_cat:float64:7"
DRIVER, COMMIT, TOGGLE = {"driver": "1.6.200"}, {"triton_commit": "bbbb"}, {"TRITON_X": "1"}


def review(db, base, new):
    return Review(db, compare(db, base, new))


def against_passes(db, outcomes, **fields):
    return review(db, store_run(db, dict.fromkeys(outcomes, "pass")), store_run(db, outcomes, **fields))


def attribution(found):
    return found.attribution(found.comparison.flips[0])


def test_four_hundred_failures_of_one_error_are_one_cluster(db):
    def error(n, code):
        return attempt("", "driver_error", message=f"Error {code} at 0x7f00{n:08x} in /tmp/run{n}/k.spv")

    outcomes = {f"op{n}:float32:0": error(n, "0x70000004") for n in range(400)}
    found = against_passes(db, {"abs:bool:0": error(0, "0x78000011"), **outcomes})
    assert [group.title for group in found.clusters] == [
        "400 cases regressed, driver_error: Error 0x70000004 at <address> in <path>",
        "1 case regressed, driver_error: Error 0x78000011 at <address> in <path>",
    ]


@pytest.mark.parametrize(
    ("fails", "traits"),
    [
        (lambda dtype, sample: dtype == "float64", ["float64 only"]),
        (lambda dtype, sample: sample == 1, ["sample 1 only"]),
        (lambda dtype, sample: (dtype == "float64") == (sample == 1), []),
        (lambda dtype, sample: True, []),
    ],
)
def test_what_members_share_and_their_passing_neighbours_do_not(db, fails, traits):
    points = [(dtype, sample) for dtype in ("float32", "float64") for sample in range(2)]
    found = against_passes(db, {f"cat:{d}:{s}": "mismatch" if fails(d, s) else "pass" for d, s in points})
    assert found.traits(found.clusters[0]) == traits


@pytest.mark.parametrize(("named", "trait"), [(True, "head=128 only"), (False, "parameter 2=128 only")])
def test_one_value_of_a_pytest_parameter(db, named, trait):
    outcomes = {
        f"a.py::t[{batch}-{head}]": attempt(
            "", "crash" if head == "128" else "pass", params={"batch": batch, "head": head} if named else {}
        )
        for batch in "12"
        for head in ("64", "128")
    }
    found = against_passes(db, outcomes)
    assert found.traits(found.clusters[0]) == [trait]


def test_the_only_thing_that_changed(db):
    found = attribution(against_passes(db, {CASE: "mismatch"}, env=TOGGLE))
    assert found.sentence == "Follows the toggle TRITON_X (the only thing that changed)."


def test_where_history_cannot_tell_it_names_the_run_that_would(db):
    found = against_passes(db, {CASE: "mismatch"}, stack=DRIVER, env=TOGGLE)
    assert attribution(found).candidates == ("driver", "env.TRITON_X")
    assert attribution(found).next_run == f"optrack run {CASE} --device xpu --unset TRITON_X --follow-up"
    store_run(db, {CASE: "pass"}, stack=DRIVER)
    assert attribution(found).sentence == "Follows the toggle TRITON_X (see run 3)."


@pytest.mark.parametrize(
    ("witnesses", "candidates"),
    [
        ([(DRIVER, "mismatch")], ("driver",)),
        ([(DRIVER, "pass")], ("triton",)),
        ([(DRIVER, "pass"), (COMMIT, "pass")], ()),
        ([(DRIVER, ["mismatch", "pass"])], ("triton", "driver")),
        ([(DRIVER, "crash")], ("triton", "driver")),
        ([({"driver": "1.6.150"}, "mismatch")], ("triton", "driver")),
        ([({"driver": None}, "mismatch")], ("triton", "driver")),
        ([(DRIVER | {"device_name": "A770"}, "mismatch")], ("triton", "driver")),
        ([(DRIVER, attempt("", "pass", inputs=Inputs(2, "other")))], ("triton", "driver")),
    ],
)
def test_commit_or_driver(db, witnesses, candidates):
    base = store_run(db, {CASE: attempt("", "pass", inputs=Inputs(1, "x"))})
    new = store_run(db, {CASE: attempt("", "mismatch", inputs=Inputs(1, "x"))}, stack=DRIVER | COMMIT)
    for stack, symptom in witnesses:
        store_run(db, {CASE: symptom}, stack=stack)
    assert attribution(review(db, base, new)).candidates == candidates


def weeks(db, *symptoms):
    stored = [store_run(db, {CASE: symptom}, stack={"driver": f"1.{n}"}) for n, symptom in enumerate(symptoms, start=1)]
    return review(db, *stored[-2:])


def test_a_standing_failure_has_the_last_stack_on_which_it_passed(db):
    found = weeks(db, "pass", "pass", ["pass", "crash"], "crash", "crash")
    (failure,) = found.standing
    assert failure.describe_last_pass(found.comparison.new) == "last passed in run 2 on driver 1.2"
    assert found.verdict == "OK: no new regression (1 failing in all)"


@pytest.mark.parametrize("pattern", [CASE, "_chunk_cat", "_ch*:float64", "*:7", "re:_chunk.*"])
def test_a_known_issue_passes_since(db, pattern):
    add_known(db, KnownIssue(pattern, "ticket", stack_field="driver", high="1.1"))
    (fixed,) = weeks(db, "mismatch", "pass", "skip", "pass").fixed_issues
    assert (fixed.cases, fixed.since) == ([CASE], "driver 1.2 (run 2)")


@pytest.mark.parametrize(
    "symptoms",
    [
        ("pass", "pass"),
        (["mismatch", "pass"], "pass"),
        ("mismatch", ["pass", "mismatch"]),
        (attempt("", "mismatch", inputs=Inputs(1, "a")), attempt("", "pass", inputs=Inputs(2, "b"))),
    ],
)
def test_luck_or_other_inputs_mend_no_issue(db, symptoms):
    add_known(db, KnownIssue(CASE, "ticket"))
    assert weeks(db, *symptoms).fixed_issues == []


@pytest.mark.parametrize(
    ("fields", "note"),
    [
        ({"purpose": "check"}, "Did the upgrade take?"),
        ({"engine": "pytorch"}, "The engines differ (builtin, pytorch)"),
        ({"stack": {"igc": "2.27"}}, "so they may have changed unseen: igc."),
        ({"warnings": ("TRITON_X is not read",)}, "run 2: TRITON_X is not read"),
        ({"options": RunOptions(reuse=True)}, "generated code was on in run 2"),
    ],
)
def test_notes(db, fields, note):
    (only,) = against_passes(db, {CASE: "pass"}, **fields).notes
    assert note in only


@pytest.mark.parametrize(("kernel", "output", "said"), [(1, 1, True), (2, 1, False), (1, 2, False), (None, 1, False)])
def test_a_toggle_had_no_effect_only_when_that_was_measured(db, kernel, output, said):
    def ran(kernel, output):
        return {CASE: attempt("", "pass", output_hash=output, artifacts=kernel and (Artifact("k", "binary", kernel),))}

    found = review(db, store_run(db, ran(1, 1)), store_run(db, ran(kernel, output), env=TOGGLE))
    assert any("no effect" in note for note in found.notes) is said


def clusters_of(optrack):
    clusters = optrack("flips", 1, 2, "--json").json["clusters"]
    return [(group["cases"], group["first_diff"], group["attribution"]["candidates"]) for group in clusters]


def test_two_bugs_that_first_differ_at_other_stages_are_two_clusters(optrack, db):
    def built(symptom, source, binary):
        return attempt("", symptom, artifacts=(Artifact("k", "source", source), Artifact("k", "binary", binary)))

    one, other = "exp:float32:0", "sin:float32:0"
    store_run(db, {one: built("pass", 1, 2), other: built("pass", 3, 4)})
    store_run(db, {one: built("mismatch", 5, 6), other: built("mismatch", 3, 7)}, {"torch": "3", "driver": "2"})
    store_run(db, {one: "pass", other: "mismatch"}, {"driver": "2"})
    assert clusters_of(optrack) == [([one], "source", ["torch"]), ([other], "binary", ["driver"])]


def test_a_cluster_is_attributed_from_all_its_members(optrack, db):
    cases = [f"exp:float32:{n}" for n in range(3)]
    store_run(db, dict.fromkeys(cases, "pass"))
    store_run(db, dict.fromkeys(cases, "mismatch"), {"torch": "3", "driver": "2"})
    store_run(db, {cases[2]: "mismatch"}, {"driver": "2"})
    assert "Follows the driver (see run 3, for 1 of the 3 cases)" in optrack("flips", 1, 2).out
    store_run(db, {cases[0]: "pass"}, {"driver": "2"})
    assert clusters_of(optrack) == [(cases, None, ["torch", "driver"])]
    assert "These cases follow different things" in optrack("flips", 1, 2).out


def test_a_flip_on_the_cpu_does_not_follow_igc(optrack, db):
    for symptom, version in (("pass", "1"), ("mismatch", "2")):
        store_run(
            db, {"exp:float32:0": symptom}, {"device": "cpu", "igc": version, "agama": version, "compiler": version}
        )
    assert clusters_of(optrack) == [(["exp:float32:0"], None, ["compiler"])]


def test_no_effect_is_not_claimed_where_nothing_was_recorded(optrack, db):
    for value in "01":
        store_run(db, {"test_a.py::test_a": attempt("", "pass", artifacts=())}, env={"IGC_Key": value})
    assert "no effect" not in optrack("flips").out


def test_a_case_that_the_base_never_ran_is_blamed_on_nothing(optrack, db):
    store_run(db, {"abs:float32:0": "pass"})
    store_run(db, {"abs:float32:0": "pass", "exp:float32:0": "mismatch"}, {"driver": "2"})
    said = optrack("flips").out
    assert "Follows" not in said and "# on the stack of run 1" in said


def test_other_inputs_are_named_only_where_both_runs_recorded_them(db):
    def run_with(*keys):
        passes = (attempt("", "pass", inputs=key and Inputs(key, str(key))) for key in keys)
        return store_run(db, {f"exp:float32:{sample}": each for sample, each in enumerate(passes)})

    found = review(db, run_with(1, 1, 1, 1, None, None), run_with(1, 2, 3, None, 2, None, 4))
    assert [(view.effect.stage, view.effect.cases) for view in found.effects] == [
        ("inputs", ["exp:float32:1", "exp:float32:2"])
    ]


def test_a_check_of_a_toggle_asks_about_no_upgrade(db):
    assert against_passes(db, {CASE: "pass"}, purpose="check", env=TOGGLE).notes == []


@pytest.mark.parametrize(
    ("before", "after", "title"),
    [
        ("xfail", "pass", "1 case fixed, was expected to fail: boom"),
        ("xfail", "xpass", "1 case fixed, was expected to fail: boom"),
        ("exception", "pass", "1 case fixed, was exception: boom"),
        ("exception", None, "1 case vanished, no longer there"),
    ],
)
def test_a_failure_that_is_over_is_told_in_the_past(db, before, after, title):
    base = store_run(db, {CASE: attempt("", before, message="boom"), "exp:float32:0": "pass"})
    found = review(db, base, store_run(db, {"exp:float32:0": "pass", **({CASE: after} if after else {})}))
    assert (found.clusters[0].title, found.row(found.flips[0]).summary) == (title, "was: boom")
