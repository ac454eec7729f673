"""Logs in which the runner failed, though no test that they name did."""

import pytest
from reports import Imported, write

START = "=== test session starts ===\ncollected 1 item\n"
FILE, TEST = "nn/test_x.py", "nn/test_x.py::test_a"
RUNNING = "Running nn/test_x 1/1 ... [2026-02-11 04:15:02.118230]\n"
PASSES = f"{START}{TEST} PASSED [100%]\n=== 1 passed in 1s ===\n"
FAILS = f"{START}{TEST} FAILED [100%]\n=== 1 failed in 1s ===\n"
DIES = f"{START}{TEST} Fatal Python error: Aborted\nGot exit code -6 (SIGIOT)\n"
SIGNAL, RETRY, FAILED = "Got exit code -11 (SIGSEGV)\n", "Retrying single test...\n", "nn/test_x 1/1 failed!\n"
UNITTEST = "test_a (m.C) ... ok\n"


def imported(optrack, text):
    return Imported(optrack, write("job.log", text))


@pytest.mark.parametrize(
    ("text", "of_test", "of_file"),
    [
        (PASSES + FAILED, "pass", "fail"),
        (PASSES + SIGNAL, "pass", "crash"),
        (PASSES + SIGNAL + RETRY + PASSES + SIGNAL + "FAILED CONSISTENTLY: nn/test_x\n" + FAILED, "pass", "crash"),
        (PASSES + "FAILED CONSISTENTLY: nn/test_x", "pass", "fail"),
        (PASSES + "The following tests failed consistently: ['nn/test_x']", "pass", "fail"),
        (PASSES + "nn/test_x 1/1 failed! Received signal: SIGIOT", "pass", "crash"),
        (PASSES + "RuntimeError: nn/test_x failed!", "pass", "fail"),
        (PASSES + "Command took >30min, returning 124\nGot exit code 124\n" + FAILED, "pass", "timeout"),
        (PASSES + FAILED + "nn/test_x 2/2 was successful, full logs can be found", "pass", "fail"),
        (PASSES + SIGNAL + RETRY + PASSES, "pass", "pass flaky"),
        (PASSES + "Command took >30min, retrying (retries left=1)\n" + PASSES, "pass", "pass flaky"),
        (PASSES + "nn/test_x 1/1 was successful, full logs can be found", "pass", None),
        (FAILS + "Got exit code 1\n" + FAILED + "Process completed with exit code 1.", "fail", None),
        (FAILS + "Got exit code 1\n" + RETRY + PASSES, "pass flaky", None),
        (FAILS + SIGNAL + FAILED, "fail", "crash"),
        (DIES + "nn/test_x 1/1 failed! Received signal: SIGIOT", "crash", None),
        (DIES + RETRY + PASSES, "pass flaky", None),
        ("ImportError: libze_loader.so.1\n" + FAILED, None, "fail"),
    ],
)
def test_run_test_py_on_a_file(optrack, text, of_test, of_file):
    expected = {case: outcome for case, outcome in ((TEST, of_test), (FILE, of_file)) if outcome}
    assert imported(optrack, RUNNING + text).outcomes == expected


def test_a_failure_in_a_file_of_the_same_name_explains_nothing(optrack):
    assert imported(optrack, FAILS + "test_x 1/1 failed!").outcomes == {TEST: "fail", "test_x.py": "fail"}


def test_a_file_is_spelled_as_its_tests_are(optrack):
    log = PASSES.replace(TEST, f"test/{TEST}") + SIGNAL + FAILED
    assert imported(optrack, log).outcomes == {f"test/{TEST}": "pass", f"test/{FILE}": "crash"}


@pytest.mark.parametrize(
    ("text", "bad"),
    [
        (PASSES + "Segmentation fault (core dumped)", {"@exit": "crash"}),
        ("..  [100%]\n2 passed in 1s\nAborted (core dumped)", {"@exit": "crash"}),
        (FAILS + "Fatal Python error: Aborted", {TEST: "fail", "@exit": "crash"}),
        (PASSES + "##[error]Process completed with exit code 1.", {"@exit": "fail"}),
        (UNITTEST + "Ran 1 test in 0.1s\n\nOK\nAborted (core dumped)", {"@exit": "crash"}),
        (UNITTEST + "ERROR: tearDownClass (m.C)\nOSError: x\nRan 1 test in 1s\nFAILED (errors=1)", {"m.py": "fail"}),
        (UNITTEST + "ERROR: tearDownModule (__main__)\nOSError: x\nRan 1 test in 1s", {"@exit": "fail"}),
        ("Segmentation fault in an earlier step\n" + PASSES, {}),
    ],
)
def test_failures_of_no_test(optrack, text, bad):
    found = imported(optrack, text)
    assert {case: outcome for case, outcome in found.outcomes.items() if outcome != "pass"} == bad
    assert found.run["status"] == "complete"


@pytest.mark.parametrize(
    ("text", "stopped"),
    [
        (PASSES.replace("1 passed", "1 passed, 1 error"), "pytest counts 1 failed, and the log names 0"),
        (f"FAILED {TEST} - x\n2 failed in 1s", "pytest counts 2 failed, and the log names 1"),
        (
            UNITTEST + "Ran 3 tests in 1s\nFAILED (failures=1, errors=1)",
            "unittest counts 2 failed, and the log names 0",
        ),
        (f"FAILED {TEST} - x\nERROR {TEST} - y\n1 failed, 1 error in 1s", None),
    ],
)
def test_failures_that_are_counted_and_not_named(optrack, text, stopped):
    assert imported(optrack, text).run["stopped"] == (stopped and f"job.log: {stopped}")
