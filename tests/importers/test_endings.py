"""Logs in which the runner failed, though no test that they name did."""

import subprocess
from pathlib import Path

import pytest
from reports import Imported, junit, write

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
        (FAILS + "Got exit code 3\n" + FAILED, "fail", "fail"),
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


WITH_A_STATUS = [
    "##[error]Process completed with exit code {}.",
    "##[error]Bash exited with code '{}'.",
    "2026-02-11T04:15:02.118230Z 00O \x1b[31;1mERROR: Job failed: exit code {}\x1b[0;m",
    "ERROR: Job failed: command terminated with exit code {}",
    "04:15:02  ERROR: script returned exit code {}\n04:15:02  Finished: FAILURE",
    "\x1b_bk;t=1770783302118\x07\U0001f6a8 Error: The command exited with status {}",
    "Exited with code exit status {}",
    'The command "pytest" exited with {}.\n\nDone. Your build exited with 1.',
    "srun: error: node7: tasks 0-1: Exited with exit code {}",
    "FAILED: [code={}] check\nninja: build stopped: subcommand failed.",
    "  py: FAIL code {} (0.63=setup[0.63]+cmd[0.00] seconds)\n  evaluation failed :( (0.90 seconds)",
    "ERROR: InvocationError for command /bin/pytest (exited with code {})",
    "nox > Command pytest failed with exit code {}\nnox > Session tests failed.",
    'ERROR: failed to solve: process "/bin/sh -c pytest" did not complete successfully: exit code: {}',
    "error: builder for '/nix/store/a-b.drv' failed with exit code {};",
]


def exit_of(optrack, text):
    return imported(optrack, text).outcomes.get("@exit")


@pytest.mark.parametrize("words", WITH_A_STATUS)
def test_a_failed_test_explains_status_1_alone(optrack, words):
    assert exit_of(optrack, PASSES + words.format(1)) == "fail"
    for status, outcome in ((1, None), (2, "fail"), (124, "timeout"), (143, "crash")):
        assert exit_of(optrack, FAILS + words.format(status)) == outcome


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        ("ERROR: Job failed: execution took longer than 1h0m0s seconds", "timeout"),
        ("ERROR: Job failed (system failure): aborted: terminated", "fail"),
        ("Finished: ABORTED", "fail"),
        ("##[error]The operation was canceled.", "fail"),
        ("##[error]The job running on agent A ran longer than the maximum time of 60 minutes.", "timeout"),
        ("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-02-11T04:15:02 DUE TO TIME LIMIT ***", "timeout"),
        ("srun: error: n1: task 0: Out Of Memory", "crash"),
        ("The following tests FAILED:\nmake: *** [Makefile:71: test] Error 8\nERROR: Job failed: exit code 2", None),
        ("Finished: SUCCESS\nProcess completed with exit code 0.", None),
    ],
)
def test_other_endings_after_a_failed_test(optrack, words, outcome):
    assert exit_of(optrack, FAILS + words) == outcome


@pytest.mark.parametrize(
    ("recipe", "session", "outcome"),
    [
        ("exit 1", PASSES, "fail"),
        ("-exit 1", PASSES, None),
        ("exit 1", FAILS, None),
        ("exit 2", FAILS, "fail"),
        ("kill -TERM $$$$", FAILS, "crash"),
        ("timeout 0.01 sleep 9", FAILS, "timeout"),
    ],
)
def test_real_make_within_make(optrack, recipe, session, outcome):
    write("session", session)
    write("Makefile", f"all:\n\t$(MAKE) test\ntest:\n\tcat session\n\t{recipe}\n")
    made = subprocess.run(["make"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    job = f"ERROR: Job failed: exit code {made.returncode}" if made.returncode else "Job succeeded"
    assert exit_of(optrack, made.stdout) == exit_of(optrack, made.stdout + job) == outcome


def test_a_test_may_run_make_and_see_it_fail(optrack):
    log = PASSES.replace(" PASSED", "\nmake: *** [Makefile:2: a] Error 3\nPASSED")
    assert imported(optrack, log).outcomes == {TEST: "pass"}


@pytest.mark.parametrize(("of_test", "of_job"), [("pass", {"@exit": "fail"}), ("fail", {})])
def test_a_log_that_names_no_test_is_explained_only_by_another_file(optrack, of_test, of_job):
    Path("artifact").mkdir()
    write("artifact/job.log", "1 passed in 1s\nERROR: Job failed: exit code 1")
    assert optrack("import", "artifact").code == 2
    write("artifact/report.xml", junit({TEST: of_test}))
    assert Imported(optrack, "artifact").outcomes == {TEST: of_test, **of_job}


INTERRUPTED = f"{START}{TEST} \n\n!!! KeyboardInterrupt !!!\nt.py:3: KeyboardInterrupt\n=== no tests ran in 1800s ===\n"
TIME_IS_UP = "Command took >30min, returning 124\nGot exit code 124\n"


@pytest.mark.parametrize("top", ["", RUNNING])
@pytest.mark.parametrize(
    "hang", [INTERRUPTED + TIME_IS_UP, INTERRUPTED + "Got exit code 2\n", f"{START}{TEST} {TIME_IS_UP}"]
)
@pytest.mark.parametrize(
    ("retry", "outcome"),
    [("", "timeout"), (RETRY + PASSES, "pass flaky"), (f"{RETRY}{START}{TEST} PASSED", "pass flaky")],
)
def test_the_test_that_ran_out_of_time_is_charged_with_it(optrack, top, hang, retry, outcome):
    assert imported(optrack, top + hang + retry).outcomes == {TEST: outcome}
