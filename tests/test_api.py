"""The Python API, and the page that documents it."""

import ast
import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from real import suite, write
from stored import store_run

import optrack

PAGE = (Path(__file__).parent.parent / "docs/api.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"(?s)```python\n(.*?)```\n\n```text\n(.*?)```", PAGE)
EXPORTED = [getattr(optrack, name) for name in optrack.__all__]


def written(exported):
    """From the source, since a dataclass makes up a docstring, and annotations name what is imported only for mypy."""
    return ast.parse(inspect.getsource(exported)).body[0]


def public_methods(exported):
    return [node for node in written(exported).body if isinstance(node, ast.FunctionDef) and node.name[0] != "_"]


@pytest.mark.workers
@pytest.mark.parametrize("number", range(PAGE.count("```python")))
def test_each_example_prints_what_the_page_says(number, capsys):
    suite("""
        def test_other(): pass
        def test_kernel():
            assert os.environ.get("IGC_BUG") != "1" and "2.26" not in os.environ.get("LD_LIBRARY_PATH", "")
    """)
    for version in ("2.24", "2.25", "2.26", "2.27"):
        write(f"igc/{version}/README", "")
    code, output = EXAMPLES[number]
    exec(code, {})
    assert capsys.readouterr().out == output


def test_the_page_names_every_method():
    methods = [name for name, value in vars(optrack.Database).items() if callable(value) and name[0] != "_"]
    assert [name for name in methods if f"`{name}`" not in PAGE] == []


def test_every_type_in_a_public_signature_is_exported():
    sources = (file.read_text(encoding="utf-8") for file in Path(optrack.__file__).parent.rglob("*.py"))
    private = {name for source in sources for name in re.findall(r"(?m)^class (\w+)", source)} - set(optrack.__all__)
    signatures = {
        f"{exported.__name__}.{method.name}": f"{ast.unparse(method.args)} {ast.unparse(method.returns)}"
        for exported in EXPORTED
        # Only optrack's own axes call a search's methods.
        if exported is not optrack.Search
        for method in public_methods(exported)
    }
    # These are there for optrack's own code.
    del signatures["Database.store"], signatures["Database.views"], signatures["Database.settings"]
    del (
        signatures["Run.traits"],
        signatures["KnownIssue.shifts"],
        signatures["Review.numbers"],
        signatures["Review.effects"],
    )
    lacking = {name: private.intersection(re.findall(r"\w+", text)) for name, text in signatures.items()}
    assert {name: types for name, types in lacking.items() if types} == {}


def test_every_record_is_frozen():
    records = filter(dataclasses.is_dataclass, EXPORTED)
    assert [record.__name__ for record in records if not record.__dataclass_params__.frozen] == []


def test_every_class_and_every_method_of_a_database_has_a_docstring():
    methods = [method for method in public_methods(optrack.Database) if not method.decorator_list]
    assert [node.name for node in (*map(written, EXPORTED), *methods) if not ast.get_docstring(node)] == []


def test_every_name_is_there_without_torch_or_textual():
    script = """if True:
        import sys, optrack
        print([name for name in optrack.__all__ if getattr(optrack, name).__name__ != name])
        print(sorted({"torch", "triton", "textual"} & set(sys.modules)))
    """
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n[]\n"


def test_a_database_that_is_opened_before_it_exists_sees_what_is_written_later(request):
    with optrack.Database("results.db") as opened:
        assert opened.runs() == [] and not Path("results.db").exists()
        store_run(request.getfixturevalue("db"), {"exp:float32:3": "mismatch"})
        (result,) = opened.results()
    assert (result.case.opinfo.sample, result.case.test, result.kind) == (3, "exp:float32", "mismatch")


def test_the_command_line_and_the_tui_never_take_the_connection():
    taken = [
        f"{file.name}:{node.lineno}"
        for front_end in ("cli", "tui")
        for file in (Path(optrack.__file__).parent / front_end).glob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in ("store", "_writing", "_opened", "_db")
    ]
    assert taken == []


@pytest.mark.workers
def test_a_lone_value_stands_for_a_list_and_a_number_for_its_text():
    suite('def test_kernel(): assert os.environ.get("IGC_BUG") != "10"')
    case, place = "test_it.py::test_kernel", {"pytest": "suite", "device": "cpu"}
    with optrack.Database("lab.db") as db, optrack.Database("all.db") as other:
        options = optrack.Options(
            **place, matrix={"IGC_BUG": [0, 10], "IGC_A": "on"}, stack={"agama": 1222}, budget=600
        )
        good, bad = db.run(options).runs
        assert (bad.variant.env, bad.stack["agama"]) == ({"IGC_BUG": "10", "IGC_A": "on"}, "1222")
        assert db.mark_known(bad, case, "T-1", base=good) == 1
        assert list(db.add_known_issue("test_it.py::*", "T-2", kinds="crash").symptoms) == ["crash"]
        assert len(other.merge("lab.db").added) == 2
        found = db.bisect(optrack.Toggles("IGC_BUG=10"), optrack.Options(**place, cases=case, repeat=1))
    assert found.culprit == ["IGC_BUG=10"]
    options = optrack.Options(samples=[3, "5-6"], config={"max_autotune": True})
    assert (options.samples, options.config) == (("3", "5-6"), {"max_autotune": "True"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: optrack.Options(jobs=-1), "jobs must be a whole number from 1"),
        (lambda _: optrack.Options(timeout=-1), "timeout must be a number of seconds"),
        (lambda _: optrack.Options(repeat=0), "repeat must be a whole number from 1"),
        (lambda _: optrack.Options(keep="most"), "keep takes one of"),
        (lambda _: optrack.Options(env={"A=B": "1"}), "'A=B' is not a variable's name"),
        (lambda _: optrack.Options(matrix={"A": []}), "no value for A"),
        (lambda _: optrack.PrunePolicy(keep_last=-1), "must be a"),
        (lambda opened: opened.check(confirm=-1), "confirm must be a whole number from 1"),
        (lambda opened: opened.import_results("a.xml", covers="most"), "covers takes one of"),
        (lambda opened: opened.explain(1, 1, "exp:float32:0", stage="spirv"), "There is no stage 'spirv'"),
    ],
)
def test_what_the_command_line_refuses_is_refused_here_too(db, call, message):
    store_run(db, {"exp:float32:0": "pass"})
    with optrack.Database("results.db") as opened, pytest.raises(optrack.InputError, match=message):
        call(opened)


def test_reduce_takes_the_baseline_of_the_run_that_it_is_given(db, monkeypatch):
    monkeypatch.setattr("optrack.diagnose.reduction.reduce.reduce_case", lambda subject, *_: subject.facts)
    with optrack.Database() as database:
        for model in ("Arc B580", "Max 1550"):
            database.accept(store_run(db, {"add:float32:0": "pass"}, {"device_name": model}))
            store_run(db, {"add:float32:0": "mismatch"}, {"device_name": model})
        assert database.reduce(2, "add:float32:0", "small", good="baseline").good.id == 1
