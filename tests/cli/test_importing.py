"""What an import means for the run that it makes: its stack, its identity, and what can have vanished from it."""

from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from reports import Imported, flips, junit, opinfo, write
from stored import store_run

from optrack.model.runs import now
from optrack.model.secrets import mask_id
from optrack.model.selection import Selection, Selector

ENV = """TIMESTAMP=20251029031500
PYTORCH_COMMIT_ID=abc123"
TRITON_COMMIT_ID=def456
TRITON_BRANCH=main
LIBIGC1_VERSION=2.27.10-1222
LEVEL_ZERO_VERSION=1.24.2
AGAMA_VERSION=1222  # rolling
GPU_DEVICE=Intel(R) Arc(TM) A770 Graphics [0x56a0]
COMPILER_VERSION=2025.2.1
TORCH_VERSION=Not installed
API_TOKEN=hunter2hunter2
"""
BOTH = {"a.py::test_1": "pass", "a.py::test_2": "pass", "b.py::test_1": "pass"}
AT_SAMPLE_7 = "<failure>Exception: Scalars are not close!\nCaused by sample input at index 7: x</failure>"


@pytest.fixture
def artifact():
    write("reports/.env", ENV.replace("\n", "\r\n"))
    write("reports/language.xml", junit(BOTH, 'name="pytest" timestamp="2026-01-01T00:00:00"'))
    return "reports"


def test_env_fills_in_the_stack_and_the_date(optrack, artifact):
    run = Imported(optrack, artifact).run
    assert {name: value for name, value in run["stack"].items() if value} == {
        **{"torch_commit": "abc123", "triton_commit": "def456", "igc": "2.27.10-1222", "level_zero": "1.24.2"},
        **{"agama": "1222", "compiler": "2025.2.1", "device": "xpu"},
        "device_name": "Intel(R) Arc(TM) A770 Graphics [0x56a0]",
    }
    assert (run["started"], run["engine"], run["env"]) == ("2025-10-29T03:15:00Z", "import", {})
    assert b"hunter2" not in Path("results.db").read_bytes()


def test_options_outrank_the_files(optrack, artifact):
    options = "--stack", "agama=1146", "--env", "TRITON_INTEL_PREDICATED=", "--date", "2025-09-30", "--label", "old"
    run = Imported(optrack, artifact, *options).run
    assert (run["stack"]["agama"], run["started"], run["label"]) == ("1146", "2025-09-30T00:00:00Z", "old")
    assert run["env"] == {"TRITON_INTEL_PREDICATED": ""}


def test_last_months_results_take_their_place_in_history(optrack, artifact, db):
    local = store_run(db, BOTH)
    Imported(optrack, artifact)
    assert optrack("show", "latest", "--json").json["run"]["id"] == local.id


def test_importing_twice_adds_nothing_unless_it_is_said_to_be_another_run(optrack, artifact):
    Imported(optrack, artifact)
    again = optrack("import", artifact, "--label", "other")
    assert (again.code, again.out) == (0, "Already imported as run 1; nothing was added.\n")
    assert "'other' was not given" in again.err
    assert Imported(optrack, artifact, "--stack", "driver=2").run["id"] == 2
    assert Imported(optrack, artifact, "--env", "A=1").run["id"] == 3


def test_two_stacks_are_not_one_run(optrack, artifact):
    write("other/.env", "AGAMA_VERSION=1146")
    reply = optrack("import", artifact, "other")
    assert reply.code == 2 and "agama is '1222' in reports/.env and '1146' in other/.env" in reply.err
    assert Imported(optrack, artifact, "other", "--stack", "agama=1").run["stack"]["agama"] == "1"


@pytest.mark.parametrize(
    "options", [["--label", "7"], ["--stack", "drvier=1"], ["--env", "A"], ["--date", "01/02/2026"], ["bad.env"]]
)
def test_wrong_usage_writes_nothing(optrack, artifact, options):
    write("bad.env", "TIMESTAMP=yesterday")
    assert optrack("import", artifact, *options).code == 2
    assert not Path("results.db").exists()


def test_two_devices_are_not_one_run(optrack):
    write("a.xml", junit({opinfo("add", device="cpu"): "pass", opinfo("add"): "fail"}))
    reply = optrack("import", "a.xml")
    assert reply.code == 2 and "--stack device=xpu" in reply.err
    for device, outcome in (("xpu", "fail"), ("cpu", "pass")):
        imported = Imported(optrack, "a.xml", "--stack", f"device={device}")
        assert imported.outcomes == {"add:float32": outcome}
        assert "Left out 1 OpInfo result" in imported.run["warnings"][0]


def test_a_device_whose_tests_were_all_skipped_does_not_count(optrack):
    imported = Imported(optrack, write("a.xml", junit({opinfo("add", device="cpu"): "skip", opinfo("add"): "pass"})))
    assert (imported.outcomes, imported.run["stack"]["device"]) == ({"add:float32": "pass"}, "xpu")


def test_a_whole_test_compares_with_a_local_run_of_its_samples(optrack, db):
    samples = {f"{test}:{n}": "pass" for test in ("_chunk_cat:float64", "lerp:float16") for n in range(8)}
    store_run(db, samples, selection=Selection((Selector("_chunk_cat", ("float64",)), Selector("lerp"))))
    Imported(optrack, write("a.xml", junit({opinfo("_chunk_cat", "float64"): AT_SAMPLE_7, opinfo("add"): "pass"})))
    assert flips(optrack, 1, 2) == ({"_chunk_cat:float64": "regressed"}, 9)
    assert flips(optrack, 2, 1) == ({"_chunk_cat:float64": "fixed"}, 9)


def test_a_log_imported_first_compares_with_a_later_local_run(optrack, db):
    Imported(optrack, write("a.log", "FAILED language/test_core.py::test_noinline[shared] - assert 0"))
    tests = [f"python/test/unit/language/test_core.py::test_noinline[{mode}]" for mode in ("shared", "simple")]
    store_run(db, dict.fromkeys(tests, "pass"), engine="pytest")
    assert flips(optrack, 1, 2) == ({tests[0]: "fixed"}, 1)


def test_a_short_path_that_fits_two_files_is_left_alone(optrack, db):
    store_run(db, {"intel/test_core.py::test_a": "pass", "language/test_core.py::test_a": "pass"})
    assert Imported(optrack, write("a.log", "FAILED test_core.py::test_a")).outcomes == {"test_core.py::test_a": "fail"}


def test_two_files_of_one_name_stay_apart(optrack):
    log = write("a.log", "test_ops.py::test_a FAILED\nfunctorch/test_ops.py::test_a PASSED")
    outcomes = Imported(optrack, log, write("b.log", "t.py::test_a PASSED")).outcomes
    assert (outcomes["test_ops.py::test_a"], outcomes["functorch/test_ops.py::test_a"]) == ("fail", "pass")


@pytest.mark.parametrize(
    ("covers", "vanished"),
    [
        ("listed", []),
        ("files", ["a.py::test_2", "mul:float32"]),
        ("all", ["a.py::test_2", "mul:float32", "b.py::test_1"]),
    ],
)
def test_what_vanishes_from_a_junit_file(optrack, covers, vanished):
    Imported(optrack, write("a.xml", junit(BOTH | {opinfo("add"): "pass", opinfo("mul"): "pass"})))
    Imported(optrack, write("b.xml", junit({"a.py::test_1": "pass", opinfo("add"): "pass"})), "--covers", covers)
    assert flips(optrack, 1, 2) == (dict.fromkeys(vanished, "vanished"), 3 - len(vanished))


@pytest.mark.parametrize(("collected", "gone"), [(2, {"a.py::test_2": "vanished"}), (3, {})])
def test_only_a_log_that_names_all_it_collected_can_lose_a_test(optrack, collected, gone):
    Imported(optrack, write("a.xml", junit(BOTH)))
    lines = [f"collected {collected} items", "a.py::test_1 PASSED", "b.py::test_1 PASSED", "== 2 passed in 1s =="]
    Imported(optrack, write("b.log", "\n".join(["== test session starts ==", *lines])))
    assert flips(optrack, 1, 2)[0] == gone


def test_a_log_of_failures_says_nothing_of_the_others(optrack):
    Imported(optrack, write("a.xml", junit(BOTH | {opinfo("add"): "pass", opinfo("mul"): "pass"})))
    Imported(optrack, write("b.log", f"FAILED a.py::test_1 - x\nFAILED {opinfo('add')} - y\n2 failed, 3 passed in 1s"))
    assert flips(optrack, 1, 2) == ({"a.py::test_1": "regressed", "add:float32": "regressed"}, 3)
    assert flips(optrack, 2, 1) == ({"a.py::test_1": "fixed", "add:float32": "fixed"}, 3)


def test_an_unfinished_import_gives_no_verdict(optrack):
    Imported(optrack, write("a.xml", junit(BOTH)))
    Imported(optrack, write("b.log", "a.py::test_1 PASSED\na.py::test_2 "))
    assert flips(optrack, 1, 2) == ({}, 2)
    assert optrack("flips", 1, 2).code == 3


def hours_ahead(hours):
    return (datetime.now(timezone.utc) + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%S")


@pytest.mark.parametrize("hours", [5, 9000])
def test_a_report_from_the_future_does_not_stay_latest(optrack, hours):
    run = Imported(optrack, write("a.xml", junit(BOTH, f'timestamp="{hours_ahead(hours)}"'))).run
    assert run["started"] <= now() and "in the future" in run["warnings"][0]
    Imported(optrack, write("b.xml", junit(BOTH)))
    assert optrack("show", "latest", "--json").json["run"]["id"] == 2


def test_a_date_may_be_at_most_a_day_ahead(optrack, artifact):
    reply = optrack("import", artifact, "--date", hours_ahead(25))
    assert reply.code == 2 and "in the future" in reply.err
    assert Imported(optrack, artifact, "--date", hours_ahead(13)).run["started"] <= now()


@pytest.mark.parametrize("options", [[], ["--label", "nightly"]])
def test_an_undated_report_is_a_repeat_only_of_the_latest_run(optrack, options):
    good, bad = write("good.xml", junit(BOTH)), write("bad.xml", junit(BOTH | {"a.py::test_1": "fail"}))
    for week, report in enumerate((good, bad, good, bad), 1):
        assert Imported(optrack, report, *options).run["id"] == week
        again = Imported(optrack, report, *options)
        assert (again.run["id"], again.reply.json["added"]) == (week, False)
        assert "--date or a new --label" in again.reply.err
    assert flips(optrack, 3, 4) == ({"a.py::test_1": "regressed"}, 0)
    assert Imported(optrack, bad, "--label", "another").run["id"] == 5


def test_a_merge_tells_this_weeks_undated_report_from_an_equal_one_and_takes_it_once(optrack):
    good, bad = write("good.xml", junit(BOTH)), write("bad.xml", junit(BOTH | {"a.py::test_1": "fail"}))
    for week, report in enumerate((bad, good, bad)):
        optrack("import", report, "--db", f"{week}.db")
        optrack("merge", f"{week}.db")
    optrack("merge", "0.db", "1.db", "2.db")
    assert len(optrack("runs", "--json").json["runs"]) == 3
    assert flips(optrack, "latest~1", "latest") == ({"a.py::test_1": "regressed"}, 0)


def test_ids_are_masked_as_a_local_run_masks_them(optrack, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "hunter2hunter2")
    tests = [f"a.py::test_1[{text}]" for text in ("https://me:swordfish1@host", "hunter2hunter2", "hunter2hunter2-b")]
    log = write("a.log", f"{tests[0]} PASSED\n{tests[1]} FAILED\n{tests[2]} ")
    masked = [mask_id(test, ["hunter2hunter2"]) for test in tests]
    imported = Imported(optrack, log)
    assert imported.outcomes == {masked[0]: "pass", masked[1]: "fail"}
    assert masked[2] in imported.run["stopped"]
    assert not any(secret in Path("results.db").read_bytes() for secret in (b"hunter2", b"swordfish"))


def test_shortening_a_line_does_not_expose_half_a_secret(optrack):
    words = "Segmentation fault".ljust(178, ".") + " https://me:swordfish1swordfish1@host"
    imported = Imported(optrack, write("a.log", f"a.py::test_1 {words}"))
    assert "sword" not in imported.results["a.py::test_1"]["message"]
