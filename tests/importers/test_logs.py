from pathlib import Path

import pytest
from reports import Imported, write

FIXTURES = Path(__file__).parent / "fixtures"
START = "=== test session starts ===\n"
STAMP = "2026-05-08T13:46:10.1769910Z "
WRAPPERS = {
    "github": lambda line: STAMP + line,
    "gh run view": lambda line: f"linux (a770)\tRun tests\t{STAMP}{line}",
    "jenkins": lambda line: f"[2026-05-08T13:46:10.176Z] {line}",
    "time": lambda line: f"13:46:10 {line}",
    "quoted": lambda line: f"> {line}",
    "quoted twice with stamps": lambda line: f"> > {STAMP}{line}",
    "indented": lambda line: f"    {line}",
    "colours": lambda line: f"\x1b[1m{line.replace('FAILED', chr(27) + '[31mFAILED')}\x1b[0m",
    "no-break spaces": lambda line: line.replace(" ", "\xa0"),
    "nix": lambda line: f"python3.12-triton> {line}".rstrip(),
    "nix under github": lambda line: f"{STAMP}torch-2.9.0+xpu> {line}",
    "nix's last lines": lambda line: f"       > {line}",
    "buildkit": lambda line: f"#14 203.7 {line}",
    "compose": lambda line: f"tests-1  | {line}",
    "ctest": lambda line: f"12: {line}",
    "ctest under github": lambda line: f"{STAMP}3: {line}".rstrip(),
    "ctest in buildkit": lambda line: f"#14 203.7 1204: {line}",
    "trailing spaces": lambda line: line + "  ",
    "crlf": lambda line: line + "\r",
}


def outcomes(optrack, text):
    return Imported(optrack, write("job.log", text)).outcomes


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", ["opinfo-pytest.log", "opinfo-unittest.log", "rerunfailures.log"])
def test_what_is_put_around_a_log_changes_nothing(optrack, name, wrapper):
    lines = (FIXTURES / name).read_text().splitlines()
    dressed = "\ufeff" + "\n".join(map(WRAPPERS[wrapper], lines))
    assert Imported(optrack, write("job.log", dressed)).results == Imported(optrack, FIXTURES / name).results


def test_the_first_time_stamp_dates_the_run(optrack):
    assert Imported(optrack, write("a.log", f"{STAMP}t.py::test_a PASSED")).run["started"] == "2026-05-08T13:46:10Z"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"unit\lang\test_x.py::test_a[c\d] PASSED [ 5%]", {r"unit/lang/test_x.py::test_a[c\d]": "pass"}),
        (r"FAILED C:\ci\test_x.py::test_a - assert 0", {"C:/ci/test_x.py::test_a": "fail"}),
        ("../my tests/test_x.py::test_a PASSED", {"my tests/test_x.py::test_a": "pass"}),
        ("t.py::C::test_a <- ../base.py PASSED [0.0310s] [  1%]", {"t.py::C::test_a": "pass"}),
        ("- `FAILED t.py::test_a[1]`", {"t.py::test_a[1]": "fail"}),
        ("```\nFAILED [2.1000s] t.py::test_a - x\n```", {"t.py::test_a": "fail"}),
        ("t.py::test_a[1] [L0] loaded\nmore\nPASSED", {"t.py::test_a[1]": "pass"}),
        ("t.py::test_a no newlinePASSED  [ 5%]", {"t.py::test_a": "pass"}),
        ("t.py::test_a \nnoise[gw1] [ 5%] PASSED t.py::test_a", {"t.py::test_a": "pass"}),
        (b"\xfft.py::test_a \xfe\nPASSED", {"t.py::test_a": "pass"}),
        ("t.py::test_a build PASSED\nFAILED", {"t.py::test_a": "fail"}),
        ("t.py::test_a x\nPASSED\nERROR: in a logger", {"t.py::test_a": "pass"}),
        ("t.py::test_a x\nself-check PASSED\nSegmentation fault (core dumped)", {"t.py::test_a": "crash"}),
        ("t.py::test_a child: Segmentation fault\nPASSED", {"t.py::test_a": "pass"}),
        ("t.py::test_a \nWindows fatal exception: access violation", {"t.py::test_a": "crash"}),
        ("t.py::test_a \nCommand took >30min, returning 124", {"t.py::test_a": "timeout"}),
        ("t.py::test_a FAILED\nt.py::test_a PASSED", {"t.py::test_a": "pass flaky"}),
        ("FAILED t.py::test_a - x\nt.py::test_a PASSED", {"t.py::test_a": "pass flaky"}),
        ("t.py::test_a RERUN\nt.py::test_a ", {"t.py::test_a": "fail"}),
        ("test_a (__main__.C) ... ok\ntest_b (m.C) ... FAIL", {"C::test_a": "pass", "m.py::C::test_b": "fail"}),
        ("___ C.test_a[1] ___\nE   ValueError: x", {"C::test_a[1]": "fail"}),
        ("FAILED CONSISTENTLY: test/t.py::C::test_a", {"test/t.py::C::test_a": "fail"}),
    ],
)
def test_excerpts(optrack, text, expected):
    assert outcomes(optrack, text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "t.py::test_b ",
        "t.py::test_b self-check PASSED",
        "t.py::test_b \n##[error]The operation was canceled.",
        f"t.py::test_b PASSED\n{START}t.py::test_b ",
        "t.py::test_b \nt.py::test_c \n[gw1] [ 50%] SKIPPED t.py::test_c",
        "test_b (t.C) ... ",
        "test_b (t.C) ... the device is ok",
    ],
)
def test_unfinished(optrack, text):
    imported = Imported(optrack, write("job.log", f"t.py::test_a PASSED\n{text}"))
    assert [case for case, outcome in imported.outcomes.items() if outcome != "skip"] == ["t.py::test_a"]
    assert "test_b started and never reported" in imported.run["stopped"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rerunfailures.log", {"test_td2": "fail", "test_flaky": "pass flaky"}),
        ("timeout-signal.log", {"test_a": "pass", "test_b": "timeout", "test_c": "pass"}),
        ("timeout-thread.log", {"test_a": "pass", "test_b": "timeout"}),
        ("subtests.log", {"test_a": "fail", "test_ok": "pass", "test_sub": "fail"}),
    ],
)
def test_plugins(optrack, name, expected):
    found = Imported(optrack, FIXTURES / name).outcomes
    assert {case.rpartition("::")[2]: outcome for case, outcome in found.items()} == expected


RUN_TEST = f"""Running inductor/test_x 1/1 ...
{START}collecting ... collected 4 items
Running 4 items in this shard: test/inductor/test_x.py::C::test_a, test/inductor/test_x.py::C::test_b
inductor/test_x.py::C::test_a PASSED [1.5000s] [ 25%]
inductor/test_x.py::C::test_b Fatal Python error: Aborted
Got exit code -6 (SIGIOT)
Retrying single test...
{START}collecting ... collected 4 items / 3 deselected / 1 selected
stepcurrent: skipping 1 already run items. Running only test/inductor/test_x.py::C::test_b
inductor/test_x.py::C::test_b PASSED [0.1000s] [100%]
=== 1 passed, 3 deselected in 1.0s ===
{START}collecting ... collected 4 items / 2 deselected / 2 selected
stepcurrent: skipping 2 already run items.
inductor/test_x.py::C::test_c ('RERUN', {{'yellow': True}}) [0.2000s] [ 50%]
inductor/test_x.py::C::test_c FAILED [0.2000s] [ 50%]
=== RERUNS ===
___ C.test_c ___
ValueError: first try
=== FAILURES ===
___ C.test_c ___
ValueError: last try
=== short test summary info ===
FAILED [0.2000s] inductor/test_x.py::C::test_c - ValueError: la...
!!! stopping after 1 failures !!!
=== 1 failed, 2 deselected, 1 rerun in 1.0s ===
FAILED CONSISTENTLY: test/inductor/test_x.py::C::test_c
"""
GOES_ON = f"""{START}collecting ... collected 4 items / 3 deselected / 1 selected
stepcurrent: skipping 3 already run items.
inductor/test_x.py::C::test_d SKIPPED [0.0001s] (requires a GPU) [100%]
=== 1 skipped, 3 deselected in 1.0s ===
The following tests failed and then succeeded when run in a new process['test/inductor/test_x.py::C::test_b']
The following tests failed consistently: ['test/inductor/test_x.py::C::test_c']
"""


def test_run_test_py_retries_and_goes_on(optrack):
    imported = Imported(optrack, write("job.log", RUN_TEST + GOES_ON))
    expected = {"a": "pass", "b": "pass flaky", "c": "fail", "d": "skip"}
    assert imported.outcomes == {f"inductor/test_x.py::C::test_{name}": word for name, word in expected.items()}
    assert imported.results["inductor/test_x.py::C::test_a"]["seconds"] == 1.5
    assert imported.results["inductor/test_x.py::C::test_c"]["message"] == "ValueError: last try"
    assert imported.run["status"] == "complete"


def test_run_test_py_that_stops_at_a_failure_is_incomplete(optrack):
    assert Imported(optrack, write("job.log", RUN_TEST)).run["status"] == "incomplete"


def test_ids_in_warnings_and_durations_start_nothing(optrack):
    tail = "=== warnings summary ===\nt.py::test_b\n=== slowest 5 durations ===\n0.5s call t.py::test_c\n"
    imported = Imported(optrack, write("job.log", f"{START}t.py::test_a PASSED\n{tail}=== 1 passed in 1s ==="))
    assert (imported.outcomes, imported.run["status"]) == ({"t.py::test_a": "pass"}, "complete")


def test_a_status_after_megabytes_of_output_on_one_line(optrack):
    log = b"t.py::test_a " + b"\xff\x00 noise " * 400_000 + b"PASSED [100%]\n"
    assert outcomes(optrack, log) == {"t.py::test_a": "pass"}


def test_the_end_of_a_huge_traceback_is_kept(optrack):
    frames = '  File "a.py", line 1, in f\n' * 50_000
    log = f"ERROR: test_a (m.C)\nTraceback (most recent call last):\n{frames}MemoryError: no more\n"
    assert Imported(optrack, write("job.log", log)).results["m.py::C::test_a"]["kind"] == "oom"
