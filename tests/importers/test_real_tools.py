"""Runs pytest, xdist, unittest and lit, and imports what they really write."""

import sys
from pathlib import Path

import pytest
from reports import Imported, flips, python, run_pytest, write

pytestmark = pytest.mark.workers

SUITE = """
import numpy, pytest

def test_ok(): print("driver: FAILED to open a cache")

@pytest.mark.parametrize("text", ["a b", "x - y", "a::b[1]", "PASSED", "c/d.py", "[", "*"])
def test_text(text): assert text == "a b", "not it"

def test_numbers():
    print("RuntimeError: out of memory\\nother/test_x.py::test_nested PASSED")
    numpy.testing.assert_allclose([1.0, 2.0], [1.0, 2.5])

@pytest.mark.skip(reason="no fp64")
def test_skipped(): pass

@pytest.mark.xfail(reason="driver")
def test_expected(): assert 0

@pytest.mark.xfail(strict=True)
def test_unexpected(): pass

@pytest.fixture
def leaky():
    yield
    raise RuntimeError("in teardown")

def test_teardown(leaky): pass

def test_both(leaky): raise KeyError("own")

class TestOuter:
    class TestInner:
        def test_deep(self): raise ValueError("deep")
"""
FILE = "unit/language/test_core.py"
OUTCOMES = {
    f"{FILE}::{name}": outcome
    for name, outcome in {
        "test_ok": "pass",
        "test_text[a b]": "pass",
        **{f"test_text[{text}]": "fail" for text in ("x - y", "a::b[1]", "PASSED", "c/d.py", "[", "*")},
        "test_skipped": "skip",
        "test_expected": "xfail",
        "test_unexpected": "xpass",
        **dict.fromkeys(("test_numbers", "test_teardown", "test_both", "TestOuter::TestInner::test_deep"), "fail"),
    }.items()
}
CRASHING = """
import os, signal
def test_before(): pass
def test_dies(): os.kill(os.getpid(), signal.{})
def test_after(): pass
"""
UNITTEST = """
import os, sys, unittest
class Maths(unittest.TestCase):
    def test_ok(self): pass
    def test_noisy(self):
        "A docstring."
        print("driver: ERROR", file=sys.stderr)
    def test_wrong(self): self.assertEqual(1, 2)
    def test_parts(self):
        for i in range(3):
            with self.subTest(i=i):
                if i == 2: self.skipTest("last")
                assert i != 1, "the middle one"
    @unittest.skip("why")
    def test_skipped(self): pass
    @unittest.expectedFailure
    def test_expected(self): assert 0
    @unittest.expectedFailure
    def test_unexpected(self): pass
class NoDevice(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise RuntimeError("no device")
    def test_never(self): pass
class Dies(unittest.TestCase):
    def test_a(self): pass
    def test_b(self): os.abort()
"""


@pytest.fixture(autouse=True)
def suite():
    write("pytest.ini", "[pytest]\n")
    write(FILE, SUITE)


@pytest.mark.parametrize(
    "options",
    [
        "-v",
        "-v --color=yes --tb=short -rA",
        "-vv --tb=native -rN",
        "-v -p xdist.plugin -n2",
        "-v -o junit_family=xunit1",
    ],
)
def test_log_and_junit_of_one_session_agree(optrack, options):
    write("out.log", run_pytest(*options.split(), "--junitxml=out.xml"))
    for paths in (["out.log"], ["out.xml"], ["out.log", "out.xml"]):
        imported = Imported(optrack, *paths)
        assert imported.outcomes == OUTCOMES
        assert imported.run["status"] == "complete"
        numbers = imported.results[f"{FILE}::test_numbers"]
        assert numbers["kind"] == "mismatch"
        assert numbers["mismatch"] == {"count": 1, "total": 2, "max_abs": 0.5, "max_rel": 0.2}
        assert imported.results[f"{FILE}::test_both"]["message"] == "KeyError: 'own'"
    assert imported.results[f"{FILE}::test_skipped"]["message"] == "no fp64"
    assert flips(optrack, 1, 2) == ({}, 0)


def test_output_between_id_and_status(optrack):
    write("out.log", run_pytest("-vs", "-k", "not numbers"))
    assert Imported(optrack, "out.log").outcomes == {k: v for k, v in OUTCOMES.items() if "numbers" not in k}


@pytest.mark.parametrize("options", [[], ["-q"], ["--tb=no"]])
def test_a_quiet_log_says_nothing_of_the_tests_that_passed(optrack, options):
    write("out.log", run_pytest(*options, "--junitxml=out.xml"))
    Imported(optrack, "out.xml")
    imported = Imported(optrack, "out.log")
    assert set(imported.outcomes) == {test for test, outcome in OUTCOMES.items() if outcome in ("fail", "xpass")}
    assert imported.run["coverage"]
    changes, not_compared = flips(optrack, 1, 2)
    assert not_compared == 4
    assert "vanished" not in changes.values()


@pytest.mark.parametrize("order", [("out.log", "out.xml"), ("out.xml", "out.log")])
def test_a_log_from_a_subfolder_compares_with_its_junit(optrack, order):
    write("out.log", run_pytest("-v", "--junitxml=../out.xml", cwd="unit"))
    for path in order:
        Imported(optrack, path)
    assert flips(optrack, 1, 2) == ({}, 0)
    assert Imported(optrack, *order, "--db", "results.db").outcomes == OUTCOMES


def test_one_name_in_two_files_keeps_its_own_message(optrack):
    for name in "ab":
        write(f"test_{name}.py", f"def test_same(): raise ValueError('from {name}')")
    results = Imported(optrack, write("out.log", run_pytest("-v", "-rN", "test_b.py", "test_a.py"))).results
    assert {case: result["message"] for case, result in results.items()} == {
        "test_a.py::test_same": "ValueError: from a",
        "test_b.py::test_same": "ValueError: from b",
    }


def test_a_collection_error_is_a_failure(optrack):
    write("unit/test_broken.py", "import no_such_module")
    write("out.log", run_pytest("--junitxml=out.xml"))
    for path in ("out.log", "out.xml"):
        imported = Imported(optrack, path)
        assert imported.outcomes == {"unit/test_broken.py": "fail"}
        assert "no_such_module" in imported.results["unit/test_broken.py"]["message"]


def test_a_worker_crash_is_charged_to_its_test(optrack):
    write("test_c.py", CRASHING.format("SIGSEGV"))
    write("out.log", run_pytest("-v", "-p", "xdist.plugin", "-n1", "test_c.py", "--junitxml=out.xml"))
    for path in ("out.log", "out.xml"):
        imported = Imported(optrack, path)
        assert imported.outcomes == {
            "test_c.py::test_before": "pass",
            "test_c.py::test_dies": "crash",
            "test_c.py::test_after": "pass",
        }
        assert imported.run["status"] == "complete"


@pytest.mark.parametrize(("signal", "last"), [("SIGSEGV", "crash"), ("SIGKILL", None), ("SIGINT", None)])
def test_a_test_that_never_reported_is_no_pass(optrack, signal, last):
    write("test_c.py", CRASHING.format(signal))
    imported = Imported(optrack, write("out.log", run_pytest("-v", "test_c.py")))
    assert imported.outcomes == {"test_c.py::test_before": "pass", **({"test_c.py::test_dies": last} if last else {})}
    assert (imported.run["status"], imported.run["planned"]) == ("incomplete", 2)
    assert optrack("baseline", "accept", "1").code == 3


def test_stopping_at_the_first_failure_is_incomplete(optrack):
    assert "stopping after 1" in Imported(optrack, write("out.log", run_pytest("-vx"))).run["stopped"]


def test_unittest(optrack):
    write("pkg/test_u.py", UNITTEST)
    imported = Imported(optrack, write("out.log", python("-m", "unittest", "-v", "pkg.test_u.Maths")))
    assert {case.removeprefix("pkg/test_u.py::Maths::test_"): word for case, word in imported.outcomes.items()} == {
        **{"ok": "pass", "noisy": "pass", "wrong": "fail", "parts": "fail"},
        **{"skipped": "skip", "expected": "xfail", "unexpected": "xpass"},
    }
    assert imported.results["pkg/test_u.py::Maths::test_wrong"]["message"] == "AssertionError: 1 != 2"
    assert (imported.run["status"], imported.run["coverage"]) == ("complete", None)


def test_unittest_as_a_script_takes_the_file_from_stored_cases(optrack):
    write("test_u.py", UNITTEST + "unittest.main()")
    write("script.log", python("test_u.py", "Maths"))
    assert "Maths::test_wrong" in Imported(optrack, "script.log").outcomes
    Imported(optrack, write("pytest.log", run_pytest("-v", write("test_u.py", UNITTEST), "-k", "Maths")))
    assert "test_u.py::Maths::test_wrong" in Imported(optrack, "script.log", "--env", "AGAIN=1").outcomes


def test_unittest_errors_that_are_no_test(optrack):
    write("test_u.py", UNITTEST)
    log = python("-m", "unittest", "-v", "test_u.NoDevice", "test_u.Maths.test_ok", "test_missing")
    imported = Imported(optrack, write("out.log", log))
    assert imported.outcomes == {"test_u.py::Maths::test_ok": "pass", "test_missing.py": "fail"}
    assert "setUpClass (test_u.NoDevice) failed: RuntimeError: no device" in imported.run["stopped"]


def test_unittest_crash(optrack):
    write("test_u.py", UNITTEST)
    imported = Imported(optrack, write("out.log", python("-X", "faulthandler", "-m", "unittest", "-v", "test_u.Dies")))
    assert imported.outcomes == {"test_u.py::Dies::test_a": "pass", "test_u.py::Dies::test_b": "crash"}
    assert imported.run["status"] == "incomplete"


def test_lit(optrack):
    config = (
        "import lit.formats\nconfig.name = 'IGC'\nconfig.suffixes = ['.ll']\nconfig.test_format = lit.formats.ShTest()"
    )
    write("igc/lit.cfg", config)
    tests = {
        "top.ll": ("; RUN: true", "pass"),
        "spv/bad.ll": ("; RUN: echo 'bad.ll:3: error: no match' && false", "fail"),
        "spv/slow.ll": ("; RUN: sleep 30", "timeout"),
        "spv/no-run.ll": ("", "fail"),
        "spv/needs.ll": ("; REQUIRES: gpu\n; RUN: true", "skip"),
        "spv/expected.ll": ("; XFAIL: *\n; RUN: false", "xfail"),
        "spv/unexpected.ll": ("; XFAIL: *\n; RUN: true", "xpass"),
        "v1.2/retry.ll": ("; ALLOW_RETRIES: 1\n; RUN: test -e %t || touch %t /none/x", "pass flaky"),
    }
    for name, (text, _) in tests.items():
        write(f"igc/{name}", text + "\n")
    lit = Path(sys.executable).with_name("lit")
    write("out.log", python(lit, "-av", "-j1", "--timeout=2", "--xunit-xml-output=out.xml", "igc"))
    expected = {f"IGC/{name}": outcome for name, (_, outcome) in tests.items()}
    assert Imported(optrack, "out.log").outcomes == expected
    # lit's JUnit writes these two as plain passes, and the folder as v1_2.
    from_junit = Imported(optrack, "out.xml")
    assert from_junit.outcomes == expected | {"IGC/spv/expected.ll": "pass", "IGC/v1.2/retry.ll": "pass"}
    assert from_junit.results["IGC/spv/bad.ll"]["message"] == "bad.ll:3: error: no match"
    assert list(from_junit.run["pass_rates"]["suites"]) == ["IGC"]
    assert Imported(optrack, "out.log", "out.xml").outcomes == expected

    python(lit, "--filter=top", "--xunit-xml-output=some.xml", "igc")
    assert Imported(optrack, "some.xml").outcomes == {"IGC/top.ll": "pass"}
    assert flips(optrack, 2, 4) == ({}, 7)
