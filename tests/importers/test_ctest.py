"""Logs of runners that CTest started."""

import subprocess
import sys
from itertools import zip_longest
from pathlib import Path

import pytest
from real import tool
from reports import Imported, write

from optrack.importers import lines

OUTCOMES = {
    "a.py::test_a[1]": "pass",
    "a.py::test_a[2]": "fail",
    "b.py::test_b[1]": "fail",
    "b.py::test_b[2]": "pass",
}


def session(number, name, words):
    """As pytest writes it under -vs, where a test's status has a line of its own."""
    failing = words.index("FAILED") + 1
    said = [
        *("Test command: /usr/bin/python3 -m pytest -vs", "=== test session starts ===", "collected 2 items", ""),
        *(
            line
            for n, word in enumerate(words, 1)
            for line in (f"{name}.py::test_{name}[{n}] loading", "7: a lane", word)
        ),
        *("=== FAILURES ===", f"___ test_{name}[{failing}] ___", f"E   ValueError: in {name}"),
        "=== 1 failed, 1 passed in 0.10s ===",
    ]
    return [*(f"{number}: {line}" for line in said), f"1/2 Test #{number}: {name} ......***Failed    0.44 sec"]


def taking_turns():
    both = zip_longest(session(1, "a", ["PASSED", "FAILED"]), session(12, "b", ["FAILED", "PASSED"]))
    return [line for pair in both for line in pair]


@pytest.mark.parametrize("chunk", [1 << 20, 50])
@pytest.mark.parametrize("stamp", ["", "2026-05-08T13:46:10.1769910Z "])
def test_tests_that_ran_side_by_side_are_read_one_by_one(optrack, monkeypatch, stamp, chunk):
    monkeypatch.setattr(lines, "_CHUNK", chunk)
    imported = Imported(optrack, write("job.log", "".join(f"{stamp}{line}\n" for line in taking_turns())))
    assert (imported.outcomes, imported.run["status"]) == (OUTCOMES, "complete")
    (failure,) = optrack("show", "latest", "b.py::test_b[1]", "--json").json["results"]
    assert failure["message"] == "ValueError: in b" and "7: a lane" in failure["log"]


def test_a_log_that_ends_while_tests_run_keeps_their_results(optrack):
    imported = Imported(optrack, write("job.log", "\n".join(taking_turns()[:20])))
    assert (imported.outcomes, imported.run["status"]) == (OUTCOMES, "incomplete")


@pytest.mark.tools
def test_what_ctest_really_writes(optrack):
    for name, good in (("a", 1), ("b", 2)):
        test = f"@pytest.mark.parametrize('n', [1, 2])\ndef test_{name}(n): print('x'); assert n == {good}"
        write(f"{name}.py", f"import pytest\n{test}\n")
    pytest_words = f'"{sys.executable}" -m pytest -vs --disable-plugin-autoload'
    write("CTestTestfile.cmake", "".join(f"add_test({name} {pytest_words} {name}.py)\n" for name in "ab"))
    Path("job.log").write_bytes(subprocess.run([tool("ctest"), "-V", "-j2"], capture_output=True).stdout)
    imported = Imported(optrack, "job.log")
    assert (imported.outcomes, imported.run["status"]) == (OUTCOMES, "complete")


def ctest_log(*commands):
    """Each command is Python, or else a program's path."""
    write("a.py", "def test_1(): pass\ndef test_2(): pass\n")
    write("b.py", "def test_1(): pass\ndef test_2(): assert False\n")
    runner = "import os, pytest; run = lambda file: pytest.main(['-v', '--disable-plugin-autoload', file]); "
    words = [each if each[0] == "/" else f'"{sys.executable}" -uc "{runner}{each}"' for each in commands]
    write("CTestTestfile.cmake", "".join(f"add_test(t{number} {each})\n" for number, each in enumerate(words)))
    return write("job.log", subprocess.run([tool("ctest"), "-V", "-j2"], capture_output=True).stdout)


@pytest.mark.parametrize(
    ("neighbour", "command", "ending"),
    [
        ("exit(run('b.py'))", "run('a.py'); os.kill(os.getpid(), 9)", "crash"),
        ("exit(run('b.py'))", "import no_such_module", "fail"),
        ("exit(run('b.py'))", "/no/such/program", "fail"),
        ("exit(run('b.py'))", "pass", None),
        ("pass", "run('a.py'); exit(1)", "fail"),
    ],
)
@pytest.mark.tools
def test_a_command_that_ends_badly_with_no_test_to_blame(optrack, neighbour, command, ending):
    assert Imported(optrack, ctest_log(neighbour, command)).outcomes.get("@exit") == ending


@pytest.mark.parametrize(("words", "ending"), [("Timeout", "timeout"), ("Skipped", None), ("Not Run (Disabled)", None)])
def test_other_verdicts_after_the_totals(optrack, words, ending):
    log = "\n".join(session(1, "a", ["PASSED", "FAILED"])).replace("***Failed", f"***{words}")
    assert Imported(optrack, write("job.log", log)).outcomes.get("@exit") == ending
