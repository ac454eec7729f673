"""Holds docs/json.md to what the commands print, in both directions.

To add a field, give it a row on that page. If nothing below prints it yet, add a call to one of the `SCENES`, or add a
scene. A new command needs a heading there that names it, and a call here.

A row's type is `text`, `number`, `boolean`, `any`, `object` (whose fields are the rows `name.field`) or a link to
another table, after any number of `list of` and `map of`. A closing `or null` allows null at any depth. The words
"also has the fields of", followed by a link, take in another table.
"""

import os
import re
import sqlite3
import subprocess
import sys
from collections import defaultdict
from contextlib import closing

import pytest
from kernel_runs import an_upgrade
from real import fetched, suite, tool, write
from reports import junit
from stored import attempt, store_run
from test_project import ROOT, commands

from optrack.model.cases import Case
from optrack.model.findings import Finding, SavedFinding
from optrack.model.run_options import RunOptions
from optrack.store import findings
from optrack.store.database import open_for_writing

pytestmark = [pytest.mark.torch, pytest.mark.tools]

IS_A = {
    "text": lambda value: isinstance(value, str),
    "number": lambda value: type(value) in (int, float) or value in ("NaN", "Infinity", "-Infinity"),
    "boolean": lambda value: isinstance(value, bool),
}


class Reference:
    """The page's tables, by the anchors of their headings, and what has been seen of them."""

    def __init__(self, page):
        self.types, self.includes, self.table_of_command = defaultdict(dict), {}, {}
        self.seen_fields, self.seen_commands, self.problems = set(), set(), set()
        for section in page.split("\n### ")[1:]:
            heading = section.partition("\n")[0]
            table = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            self.table_of_command |= dict.fromkeys(re.findall("`(.+?)`", heading), table)
            self.includes[table] = re.findall(r"also\shas\sthe\sfields\sof\s\[.+?\]\(#(.+?)\)", section)
            for names, type_ in re.findall(r"(?m)^\| (`.+?) \| (.+?) \|", section):
                self.types[table] |= dict.fromkeys(re.findall("`(.+?)`", names), type_)

    def read(self, arguments, document):
        command = next(name for name in (" ".join(arguments[:2]), arguments[0]) if name in self.table_of_command)
        self.seen_commands.add(command)
        self._read_object(document, self.table_of_command[command])

    def never_printed(self):
        return sorted({(table, name) for table, types in self.types.items() for name in types} - self.seen_fields)

    def _with_included(self, table):
        return [table, *(each for included in self.includes[table] for each in self._with_included(included))]

    def _read_object(self, document, table, prefix=""):
        for key, value in document.items():
            name = prefix + key
            if home := next((each for each in self._with_included(table) if name in self.types[each]), None):
                self.seen_fields.add((home, name))
                self._read_value(value, self.types[home][name].removesuffix(" or null"), home, name)
            else:
                self.problems.add(f"{table}: {name} is not documented")

    def _read_value(self, value, type_, table, name):
        documented, link = self.types[table][name], re.fullmatch(r"\[.+\]\(#(.+)\)", type_)
        if type_ == "any" or (value is None and documented.endswith(" or null")):
            return
        if type_.startswith("list of ") and isinstance(value, list):
            for item in value:
                self._read_value(item, type_.removeprefix("list of "), table, name)
        elif type_.startswith("map of ") and isinstance(value, dict):
            for item in value.values():
                self._read_value(item, type_.removeprefix("map of "), table, name)
        elif type_ == "object" and isinstance(value, dict):
            self._read_object(value, table, f"{name}.")
        elif link and isinstance(value, dict):
            self._read_object(value, link[1])
        elif type_ not in IS_A or not IS_A[type_](value):
            self.problems.add(f"{table}: {name} is documented as {documented}, but holds {value!r}")


def the_frozen_dump(call, db):
    """It has rows in every table, so its results have kernels, logs and mismatch figures."""
    with closing(sqlite3.connect("dump.db")) as connection:
        connection.executescript((ROOT / "db/format-2.sql").read_text(encoding="utf-8"))
    case = "_chunk_cat:float64:7"
    call("flips")
    call("merge", "dump.db")
    call("runs")
    call("show", "week-3", case)
    call("history", case)
    call("flips", "week-2", "week-3")
    call("report", "week-2", "week-3")
    call("explain", "week-2", "week-3", case)
    call("baseline", "list")
    call("prune", "--runs", "--keep-last", "0")


def wrong_elements(call, db):
    import torch

    from optrack.worker import elements

    expected = torch.ones(2, 8)
    actual = expected * torch.tensor([0.0, 1.0] * 4)
    wrong = actual != expected
    record = elements.record("output", actual, expected, wrong)
    record["float64"] = elements.against_float64(actual, expected, expected.double(), wrong)
    store_run(db, {"exp:float32:0": "pass"})
    store_run(db, {"exp:float32:0": attempt("", "mismatch", message="Tensor-likes are not close!", elements=record)})
    call("explain", "1", "2", "exp:float32:0")


def known_issues(call, db):
    store_run(db, {"exp:float32:0": "mismatch", "cos:float32:0": "mismatch"})
    call("known", "add", "exp", "--issue", "https://example.org/1")
    call("known", "reopen", "1")
    store_run(db, {"exp:float32:0": "pass", "cos:float32:0": "mismatch"}, {"driver": "1.6.200"})
    call("flips")
    call("skiplist", "--format", "pytorch")
    call("baseline", "accept", "2", "--force")
    write("skips.txt", "Cases:\nop_ut,test_a.TestA,test_b\n~~op_ut,test_a.TestA,test_c~~\n")
    call("known", "import", "skips.txt")
    findings.save(
        db, SavedFinding(Case("exp:float32:0"), "toggle", Finding(["A=1"], "A=1.", workaround="A=0"), "mismatch", ())
    )
    call("known", "list")
    call("known", "show", "1")
    call("known", "edit", "1", "--owner", "me")
    call("label", "2", "good", "--note", "rebooted")
    call("baseline", "revoke", "2")
    call("known", "remove", "1")
    call("import", write("results.xml", junit({"test_a.py::test_b": "pass"})))


def gaps(call, db):
    for entries in (["a"], ["a", "b"]):
        store_run(db, {"exp:float32:0": "pass"}, options=RunOptions(gaps=dict.fromkeys(entries, "There is none.")))
        call("baseline", "accept", "1", "--force")
    call("flips")


def a_real_suite(call, db):
    tests = suite("def test_a(): pass\ndef test_b(): assert os.environ.get('BREAK') != '1'")
    case = "test_it.py::test_b"
    call("doctor", *tests)
    call("list", *tests)
    call("run", *tests, "--matrix", "BREAK=0,1")
    call("check", *tests, "--matrix", "BREAK=1,2", "--baseline", "2", "--confirm", "1")
    call("check", *tests, "--diagnose")
    call("bisect", case, *tests, "--toggle", "BREAK=1", "--repeat", "1")
    call("bundle", "2", case, "-o", "ticket")
    call("diagnose", "--base", "1", "--run", "2", "--budget", "0.001s")
    call("history", case)


def a_failure_that_once_passed(call, db):
    tests = suite("def test_a(): pass\ndef test_b(): assert not os.path.exists(__file__ + '.log')")
    call("run", *tests)
    write("suite/test_it.py.log", "")
    call("check", *tests, "--accept", "--confirm", "1")


def kernel_statistics(call, db):
    an_upgrade(db)
    call("kernels")
    call("kernels", "1", "2")
    call("flips")


def a_reduction(call, db):
    triton = str(fetched("triton-intel"))
    env = {**os.environ, "PYTHONPATH": triton}
    subprocess.run([sys.executable, ROOT / "scripts/sample_kernels.py", "cache"], env=env, check=True)
    compiler = "--tool", fetched("igc-new/ocloc"), "--arch", "dg2", "--env", f"PYTHONPATH={triton}"
    call("run", "chunk_f64", "--recompile", "cache", *compiler)
    call("reduce", "1", "chunk_f64", "-o", "small", "--budget", "0.1s", "--llvm-reduce", tool("llvm-reduce-22"))


SCENES = (
    the_frozen_dump,
    kernel_statistics,
    wrong_elements,
    known_issues,
    gaps,
    a_real_suite,
    a_failure_that_once_passed,
)
SCENES += (a_reduction,)


def test_the_reference_has_every_field_that_is_printed_and_no_other(optrack, tmp_path, monkeypatch):
    reference = Reference((ROOT / "docs/json.md").read_text(encoding="utf-8"))
    with_json = {
        name.removeprefix("optrack ")
        for name, command in commands()
        if any("--json" in parameter.opts for parameter in command.params)
    }
    assert set(reference.table_of_command) == with_json

    def call(*arguments):
        reply = optrack(*arguments, "--json")
        assert reply.out, reply.err
        reference.read([str(argument) for argument in arguments], reply.json)

    for scene in SCENES:
        (folder := tmp_path / scene.__name__).mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setenv("OPTRACK_DB", str(folder / "results.db"))
        with open_for_writing(folder / "results.db") as db:
            scene(call, db)

    assert sorted(reference.problems) == []
    assert reference.seen_commands == with_json
    assert reference.never_printed() == []
