"""What goes wrong before a worker's first case and after its last."""

import signal
import sys
from pathlib import Path

import psutil
import pytest
from real import outcomes_of, results_of, start, suite, wait_until, write

pytestmark = pytest.mark.workers

ABORT_AT_EXIT = "import atexit, os\natexit.register(os.abort)"
HANG_AT_EXIT = """
    import atexit, os, pathlib, time
    @atexit.register
    def linger():
        pathlib.Path("lingering").write_text(str(os.getpid()))
        time.sleep(600)
"""


@pytest.mark.parametrize(
    ("conftest", "outcome", "words"),
    [
        (ABORT_AT_EXIT, "crash", "SIGABRT"),
        ("import os\ndef pytest_unconfigure(): print('unloading'), os.abort()", "crash", "unloading"),
        ("def pytest_sessionfinish(session): session.exitstatus = 1", "fail", "status 1"),
        ("def pytest_unconfigure(): import no_such_module", "fail", "no_such_module"),
        (HANG_AT_EXIT, "timeout", "in linger"),
    ],
    ids=["atexit", "unconfigure", "status", "exception", "hang"],
)
def test_a_bad_ending_is_charged_to_the_run(optrack, monkeypatch, conftest, outcome, words):
    if outcome == "timeout":
        monkeypatch.setattr("optrack.runner.host._LEAST_EXIT_SECONDS", 0)
    write("suite/conftest.py", conftest)
    assert optrack("run", *suite("def test_a(): pass"), "-j", 1, "--timeout", 3).code == 1
    assert outcomes_of(optrack) == {"test_a": "pass", "@exit": outcome}
    assert words in optrack("show", 1, "@exit").out


@pytest.mark.parametrize("source", ["def test_a(): assert False", "import no_such_module"])
def test_a_failure_is_not_charged_twice(optrack, source):
    assert optrack("run", *suite(source), "-j", 1).code == 1
    assert list(outcomes_of(optrack).values()) == ["fail"]


def test_endings_count_on_growth_and_on_a_change_of_cache(optrack, monkeypatch):
    monkeypatch.setattr("optrack.runner.host._MOST_GROWTH", 50 << 20)
    write("suite/conftest.py", ABORT_AT_EXIT)
    arguments = suite("""
        kept = []
        def test_1(): pass
        def test_2(): kept.append(b"x" * (100 << 20))
        def test_3(): pass
    """)
    optrack("run", *arguments, "-j", 1, "--repeat", 2)
    assert results_of(optrack)["@exit"]["bad_attempts"] == 4


def test_ctrl_c_does_not_wait_for_an_ending_and_resuming_does(optrack, monkeypatch):
    write("suite/conftest.py", HANG_AT_EXIT)
    process = start("run", *suite("def test_a(): pass"), "-j", 1)
    worker = wait_until(lambda: Path("lingering").exists() and Path("lingering").read_text())
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode == 3 and not psutil.pid_exists(int(worker))
    assert outcomes_of(optrack) == {"test_a": "pass"}
    monkeypatch.setattr("optrack.runner.host._LEAST_EXIT_SECONDS", 0)
    assert optrack("run", "--resume", 1, "--timeout", 3).code == 1
    assert outcomes_of(optrack) == {"test_a": "pass", "@exit": "timeout"}


def test_a_worker_killed_at_its_start_is_no_usage_error(optrack):
    arguments = suite("def test_a(): open('doomed', 'w')")
    write("suite/conftest.py", "import os\nif os.path.exists('doomed'): os.kill(os.getpid(), 9)")
    later = optrack("run", *arguments, "-j", 1, "--repeat", 2, "--json")
    assert later.code == 3 and "SIGKILL" in later.json["runs"][0]["stopped"]
    for python in (sys.executable, write("python", "#!/bin/sh\nkill -9 $$")):
        first = optrack("run", *arguments, "--python", python)
        assert first.code == 3 and "SIGKILL" in first.err


def test_a_python_that_goes_missing_leaves_an_incomplete_run(optrack):
    python = write("python", f'#!/bin/sh\nexec {sys.executable} "$@"')
    reply = optrack("run", *suite("def test_a(): os.remove('python')"), "--python", python, "-j", 1, "--repeat", 2)
    assert reply.code == 3 and outcomes_of(optrack) == {"test_a": "pass"}


def test_an_empty_scheduler_is_refused(optrack):
    reply = optrack("run", *suite("def test_a(): pass"), "--scheduler", "")
    assert reply.code == 2 and "--scheduler is empty" in reply.err
