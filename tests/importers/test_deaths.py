"""A test that killed its process is one test, and a crash, in whichever words the log has it."""

import pytest
from reports import Imported, junit, write

START = "=== test session starts ===\n2 workers [2 items]\n"
GOOD, TEST = "test_x.py::TestX::test_a", "test_x.py::TestX::test_b[1-a::b]"
CRASHED = f"worker 'gw7' crashed while running 'deep/torch-ops/{TEST}'"
DOWN = "[gw7] node down: Not properly terminated\n"
PASSES = f"{GOOD} \n[gw0] [ 50%] PASSED {GOOD} \n"
ACCOUNT = f"=== FAILURES ===\n___ deep/torch-ops/test_x.py ___\n[gw7] linux -- Python 3.12.1 /bin/python\n{CRASHED}\n"
SUMMARY = f"=== short test summary info ===\nFAILED {TEST} - wor...\n=== 1 failed, 1 passed in 4s ===\n"
VERBOSE = f"{START}{PASSES}{TEST} \n{DOWN}[gw7] [100%] FAILED {TEST} \n{ACCOUNT}{SUMMARY}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (VERBOSE, {GOOD: "pass", TEST: "crash"}),
        (f"{START}.{DOWN}F\n{ACCOUNT}{SUMMARY}", {TEST: "crash"}),
        (f"{TEST} \n{CRASHED}", {TEST: "crash"}),
        (f"{TEST} \nnoise{DOWN}{PASSES}[gw7] [100%] FAILED {TEST} ", {GOOD: "pass", TEST: "crash"}),
        (f"{DOWN}[gw0] [ 50%] FAILED {GOOD}\n[gw7] [100%] FAILED {TEST}", {GOOD: "fail", TEST: "crash"}),
        (f"{DOWN}[gw7] [ 50%] RERUN {TEST}\n[gw8] [100%] PASSED {TEST}\n{CRASHED}", {TEST: "pass flaky"}),
        (f"{TEST} RERUN [ 5%]\n{TEST} Fatal Python error: Aborted", {TEST: "crash"}),
        (f"{TEST} RERUN [ 5%]\n{TEST} \nCommand took >30min, returning 124", {TEST: "timeout"}),
        (f"{TEST} Segmentation fault\n{TEST} FAILED [ 5%]\nFAILED {TEST} - device lost", {TEST: "crash"}),
        (f"FAILED {TEST} - RuntimeError: the child said Segmentation fault", {TEST: "fail"}),
    ],
)
def test_pytest(optrack, text, expected):
    assert Imported(optrack, write("job.log", text)).outcomes == expected


@pytest.mark.parametrize(
    "words",
    [
        "Memory access fault by GPU node-1 (Agent handle: 0x1) on address 0x2. Reason: Unknown.",
        ":0:rocdevice.cpp:2: Callback: Queue 0x7f aborting with error : HSA_STATUS_ERROR_MEMORY_FAULT",
        "terminate called after throwing an instance of 'sycl::_V1::exception'",
        "free(): invalid pointer",
        "malloc(): unaligned tcache chunk detected",
        "munmap_chunk(): invalid pointer",
        "*** stack smashing detected ***: terminated",
        "\nRuntimeError: test_nn failed! Received signal: SIGBUS",
    ],
)
@pytest.mark.parametrize("start", ["t.py::C::test_a ", "test_a (t.C) ... "])
def test_last_words(optrack, start, words):
    assert Imported(optrack, write("job.log", start + words)).outcomes == {"t.py::C::test_a": "crash"}


def test_a_log_and_its_junit_file_name_the_crash_once(optrack):
    error = f'<error message="failed on setup with &quot;{CRASHED}&quot;">{CRASHED}</error>'
    good, test = (f"deep/torch-ops/{name}" for name in (GOOD, TEST))
    imported = Imported(optrack, write("a.log", VERBOSE), write("a.xml", junit({good: "pass", test: error})))
    assert imported.outcomes == {good: "pass", test: "crash"}


def test_a_worker_that_died_in_no_named_test_gives_no_verdict(optrack):
    assert Imported(optrack, write("job.log", PASSES + DOWN)).run["status"] == "incomplete"


@pytest.mark.parametrize("prefix", ["tests  | ", "tests-1  | ", "tests_1 | ", "xpu        | "])
def test_a_crash_in_a_container(optrack, prefix):
    text = "".join(f"{prefix}{line}\n" for line in VERBOSE.split("\n"))
    assert Imported(optrack, write("job.log", text)).outcomes == {GOOD: "pass", TEST: "crash"}
