"""Makes docs/json.md from what the commands print, and from the meanings in json_fields.toml.

To add a field, name it in that file and run scripts/reference. If nothing below prints it yet, add a call to one of the
scenes. A new command needs a table there that names it, and a call here.
"""

import os
import re
import sqlite3
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
import tomli
from kernel_runs import an_upgrade
from manual import ROOT, commands, hold_page_to
from real import fetched, suite, tool, write
from reports import junit
from stored import attempt, store_run

from optrack.model.cases import Case
from optrack.model.findings import Finding, SavedFinding
from optrack.model.run_options import RunOptions
from optrack.store import findings
from optrack.store.database import open_for_writing

INTRODUCTION = """# JSON

<!-- scripts/reference writes this page from what the commands print. -->

With `--json`, a command prints one JSON document on standard output, sends its progress to standard error, and exits as
usual. After an error there may be no document.

```sh
optrack flips --json | jq -r '.flips[] | select(.blocking) | .case'    # the cases that fail the comparison
```

Later versions may add fields, but will not rename them. A field is text unless its type is given, and it is null when
it is unknown or does not apply. An object's own fields are indented below it. A map's keys depend on your data. NaN and
the infinities are the strings `"NaN"`, `"Infinity"` and `"-Infinity"`, and times are in UTC. Sentences are meant for
people, so do not parse them.
"""
SCALARS = {str: "text", bool: "boolean", int: "number", float: "number"}


class Field:
    """One field, and the types that it has been seen to hold."""

    def __init__(self, name, hint, meaning):
        self.name, self.meaning = name, meaning
        container, self.hint = re.fullmatch("(map|list|) ?(.*)", hint).groups()
        self.is_map, self.containers = container == "map", (container,) if container else ()
        self.printed, self.leaves = False, set()

    def objects_in(self, value, containers=()):
        """Notes the type of a value, and yields the objects in it, whose own fields are still to be read."""
        self.containers = max(self.containers, containers, key=len)
        if isinstance(value, dict) and self.is_map and not containers:
            inner, items = "map", value.values()
        elif self.hint == "any" or value is None:
            return
        elif isinstance(value, list):
            inner, items = "list", value
        else:
            self.leaves.add(
                "number" if value in ("NaN", "Infinity", "-Infinity") else SCALARS.get(type(value), "object")
            )
            yield from [value] if isinstance(value, dict) else []
            return
        for item in items or [None]:
            yield from self.objects_in(item, (*containers, inner))

    @property
    def record(self):
        """The anchor of the table that describes the objects in it, if that is not its own."""
        return None if self.hint in ("", "any", *SCALARS.values()) else self.hint.replace(" ", "-")

    @property
    def type(self):
        assert len(self.leaves) <= 1, f"{self.name} held {self.leaves}"
        link = self.record and f"[{self.hint.removesuffix(' record')}](#{self.record})"
        leaf = link or min(self.leaves, default=self.hint)
        return " of ".join([*self.containers, leaf])


class Reference:
    """The tables of json_fields.toml by the anchors of their headings, and what has been seen of them."""

    def __init__(self):
        self.headings, self.about, self.fields, self.table_of_command = {}, {}, defaultdict(dict), {}
        self.seen_commands, self.undocumented = set(), set()
        for heading, rows in tomli.loads(Path(__file__).with_name("json_fields.toml").read_text("utf-8")).items():
            table = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            self.headings[table], self.about[table] = heading, rows.pop("about", "")
            self.table_of_command |= dict.fromkeys(re.findall("`(.+?)`", heading), table)
            for key, meaning in rows.items():
                names, _, hint = key.partition(": ")
                self.fields[table] |= {name: Field(name, hint, meaning) for name in names.split(", ")}

    def read(self, arguments, document):
        command = next(name for name in (" ".join(arguments[:2]), arguments[0]) if name in self.table_of_command)
        self.seen_commands.add(command)
        self._read_object(document, self.table_of_command[command])

    def _with_included(self, table):
        included = re.findall(r"also has the fields of .*?\(#(.+?)\)", self.about[table])
        return [table, *(each for other in included for each in self._with_included(other))]

    def _read_object(self, document, table, prefix=""):
        for key, value in document.items():
            name = prefix + key
            home = next((each for each in self._with_included(table) if name in self.fields[each]), None)
            if home is None:
                self.undocumented.add(f"{table}: {name}")
                continue
            field = self.fields[home][name]
            field.printed = True
            for inner in field.objects_in(value):
                self._read_object(inner, field.record or home, "" if field.record else f"{name}.")

    def page(self):
        parts = [INTRODUCTION.strip()]
        for table, heading in self.headings.items():
            parts += [f"## {heading}", self.about[table], "\n".join(rows(self.fields[table]))]
        return "\n\n".join(filter(None, parts)) + "\n"


def rows(fields, parent=""):
    """Fields of one type and meaning share a row. An object's own fields are indented below it."""
    alike = defaultdict(list)
    for name, field in fields.items():
        if name.rpartition(".")[0] == parent:
            own = tuple(rows(fields, name))
            alike[field.type, field.meaning, own].append(f"`{name.rpartition('.')[2]}`")
    for (type_, meaning, own), names in alike.items():
        yield f"- {', '.join(names)}" + f" ({type_})" * (type_ != "text") + f": {meaning}" * bool(meaning)
        yield from (f"  {row}" for row in own)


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

    from optrack.worker import observer

    expected = torch.ones(2, 8)
    actual = expected * torch.tensor([0.0, 1.0] * 4)
    wrong = actual != expected
    record = observer.element_record("output", actual, expected, wrong)
    record["float64"] = observer.against_float64(actual, expected, expected.double(), wrong)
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
    call("import", write("results.xml", junit({"test_a.py::test_b": "pass", "test_a.py::test_d": "fail"})))
    call("known", "add", "test_a.py::test_d", "--issue", "T")
    call("known", "verify", "T")


def gaps(call, db):
    for entries in (["a"], ["a", "b"]):
        store_run(db, {"exp:float32:0": "pass"}, options=RunOptions(gaps=dict.fromkeys(entries, "There is none.")))
        call("baseline", "accept", "1", "--force")
    call("flips")


def numbers(call, db):
    for ms in (100, 150):
        measures = {"latency_ms": ms, "eager_latency_ms": 200}
        store_run(db, {"model::Bert": attempt("", "pass", measures=measures, output_hash=ms)})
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


ON_STORED_RUNS = (the_frozen_dump, kernel_statistics, known_issues, gaps, numbers)
ON_REAL_RUNS = (wrong_elements, a_real_suite, a_failure_that_once_passed, a_reduction)


@pytest.fixture
def printed_in(optrack, tmp_path, monkeypatch):
    def play(scenes):
        reference = Reference()

        def call(*arguments):
            reply = optrack(*arguments, "--json")
            assert reply.out, reply.err
            reference.read([str(argument) for argument in arguments], reply.json)

        for scene in scenes:
            (folder := tmp_path / scene.__name__).mkdir()
            monkeypatch.chdir(folder)
            monkeypatch.setenv("OPTRACK_DB", str(folder / "results.db"))
            with open_for_writing(folder / "results.db") as db:
                scene(call, db)
        return reference

    return play


def test_every_command_and_every_field_of_a_stored_run_is_documented(printed_in):
    reference = printed_in(ON_STORED_RUNS)
    with_json = {name for name, command in commands() if any("--json" in option.opts for option in command.params)}
    assert set(reference.table_of_command) == with_json
    assert sorted(reference.undocumented) == []


@pytest.mark.torch
@pytest.mark.tools
def test_the_reference_of_json_is_current(printed_in):
    reference = printed_in(ON_STORED_RUNS + ON_REAL_RUNS)
    assert sorted(reference.undocumented) == []
    assert reference.seen_commands == set(reference.table_of_command)
    fields = [(table, field) for table, fields in reference.fields.items() for field in fields.values()]
    assert [f"{table}: {field.name}" for table, field in fields if not field.printed] == []
    assert [f"{table}: {field.name}" for table, field in fields if not (field.leaves or field.hint)] == []
    hold_page_to("json.md", reference.page())
