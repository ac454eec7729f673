"""A new engine is one file and one entry in `ENGINES`. Nothing else knows an engine by its name."""

import ast
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from real import write
from toy_engine import Shell

import optrack as package
from optrack.engines import ENGINES


@pytest.fixture
def flipped(optrack, monkeypatch):
    monkeypatch.setitem(ENGINES, "shell", Shell("shell"))
    write("checks.txt", 'steady: true\nfragile: test -z "$TRITON_BREAK"\n')
    assert optrack("run", "--engine", "shell=checks.txt").code == 0
    assert optrack("run", "--engine", "shell=checks.txt", "--env", "TRITON_BREAK=1").code == 1
    return optrack("flips", 1, 2)


def command_after(label, reply):
    return reply.out.partition(label)[2].splitlines()[0]


def test_its_runs_are_stored_and_compared(optrack, flipped):
    document = optrack("flips", 1, 2, "--json").json
    assert [(flip["case"], flip["change"]) for flip in document["flips"]] == [("fragile", "regressed")]
    assert (flipped.code, document["new"]["engine"]) == (1, "shell")
    assert "TRITON_BREAK" in flipped.out


def test_its_rerun_command_runs_the_one_case_again(optrack, flipped):
    again = optrack(*shlex.split(command_after("rerun:", flipped))[1:], "--json")
    (run,) = again.json["runs"]
    assert (again.code, run["engine"], {name: n for name, n in run["counts"].items() if n}) == (1, "shell", {"fail": 1})


def test_its_native_command_is_its_own(flipped):
    command = command_after(" or:", flipped).strip()
    assert command == """TRITON_BREAK=1 sh -c 'test -z "$TRITON_BREAK"'"""
    assert subprocess.run(command, shell=True).returncode == 1


def test_its_runs_can_be_read_without_it(optrack, flipped, monkeypatch):
    monkeypatch.delitem(ENGINES, "shell")
    reply = optrack("flips", 1, 2)
    refused = optrack(*shlex.split(command_after("rerun:", reply))[1:])
    assert (reply.code, refused.code) == (1, 2)
    assert "--engine takes one of" in refused.err


def name_tests(source):
    """The lines that hold an engine's name against a string, or look something up by it."""

    def is_name(node):
        return isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node).endswith(("engine", "engine.name"))

    def tests_a_name(node):
        if isinstance(node, ast.Compare):
            parts = list(ast.walk(node))
            return any(map(is_name, parts)) and any(getattr(part, "value", None) in ENGINES for part in parts)
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "get":
            return any(map(is_name, node.args))
        return is_name(getattr(node, "slice", None) or getattr(node, "subject", None))

    return [node.lineno for node in ast.walk(ast.parse(source)) if tests_a_name(node)]


@pytest.mark.parametrize(
    "line", ['run.engine == "lit"', '"import" in (a.engine, b.engine)', "TABLE[engine]", "TABLE.get(run.engine, ())"]
)
def test_a_name_test_is_seen(line):
    assert name_tests(line) == [1]


def test_only_the_engines_know_their_names():
    root = Path(package.__file__).parent
    files = [file for file in root.rglob("*.py") if file.parent != root / "engines"]
    assert {str(file): lines for file in files if (lines := name_tests(file.read_text()))} == {}


def test_reading_an_engines_traits_loads_no_runner():
    code = "import sys, optrack.engines; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {name.split(".")[1] for name in loaded if name.startswith("optrack.")} == {"engines", "model"}
