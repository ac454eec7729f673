"""A lab in optrack.toml: sets of several engines, under one command."""

import os

import pytest
from real import suite, write

from optrack import InputError, Options
from optrack.config import settings
from optrack.workflows.sets import requests_of_sets

LAB = """
device = "cpu"
[sets]
ops = ["abs:float32,float64:0"]
[sets.unit]
pytest = "suite"
args = ["-k", "not slow"]
env = { FROM_THE_SET = "1" }
[sets.model]
script = "train.py"
timeout = 900
variants = ["a", "b"]
[variants]
a = {}
b = { env = { B = "1" } }
"""


@pytest.fixture
def asked():
    suite("def test_a(): pass")
    write("train.py", "")

    def asked(toml=LAB, **options):
        write("optrack.toml", toml)
        return requests_of_sets(Options(**options), settings.load())

    return asked


def sets(requests):
    return [(request.stored.set_name, request.target.engine) for request in requests]


def test_with_no_selection_a_lab_is_run_whole_each_set_with_its_own_options(asked):
    ops, unit, model, _ = requests = asked(env={"ALL": "1"})
    assert sets(requests) == [("ops", "builtin"), ("unit", "pytest"), ("model", "script"), ("model", "script")]
    assert (unit.target.args, unit.target.given.env) == (("-k", "not slow"), {"FROM_THE_SET": "1", "ALL": "1"})
    assert (ops.timeout, model.timeout, asked(timeout=5)[2].timeout) == (300, 900, 5)


def test_what_is_named_is_all_that_runs(asked):
    assert sets(asked(set_name="unit,ops")) == [("unit", "pytest"), ("ops", "builtin")]
    assert sets(asked('default_set = ["unit"]' + LAB)) == [("unit", "pytest")]
    assert sets(asked(dtypes=["float64"])) == [("ops", "builtin")]
    assert sets(asked(cases=["cos"]) + asked(script="train.py")) == [(None, "builtin"), (None, "script")]


def test_a_file_with_only_opinfo_sets_still_runs_the_smoke_set(asked):
    assert [request.selection.name for request in asked('sets.ops = ["abs"]')] == ["smoke"]


@pytest.mark.parametrize(
    ("toml", "options", "said"),
    [
        (LAB, {"set_name": "unit,modle"}, "no set named 'modle'.*Did you mean model"),
        (LAB, {"args": ["-x"]}, "go with one set at a time"),
        (LAB, {"set_name": "unit", "script": "train.py"}, "The set unit says what it runs"),
        ('sets.x = { pytest = "gone" }', {}, "In the set x: .*gone"),
        ('sets.x = { pytest = "suite", lit = "suite" }', {}, "sets.x has pytest and lit"),
        ('sets.x = { device = "cpu" }', {}, "sets.x holds no case"),
    ],
)
def test_a_mistake_names_its_set(asked, toml, options, said):
    with pytest.raises(InputError, match=said):
        asked(toml, **options)


@pytest.mark.workers
def test_one_job_gives_one_verdict_and_one_report(optrack, monkeypatch):
    suite("def test_a(): assert not os.path.exists('broken')")
    write("train.py", "print('trained')")
    write("optrack.toml", 'device = "cpu"\nconfirm = 1\nsets.unit.pytest = "suite"\nsets.model.script = "train.py"')
    first = optrack("check", "--accept")
    assert (first.code, first.out.splitlines()[-1]) == (0, "OK in 2 of 2 runs")
    write("broken", "")
    assert optrack("weekly").code == 1
    with open("reports/latest/report.md") as report:
        text = report.read()
    assert "FAIL in 1 of 2 runs" in text and "set unit" in text and "set model" in text
    os.remove("broken")
    assert optrack("weekly", "--trial").code == 0
    assert [run["id"] for run in optrack("runs", "--json").json["runs"] if run["accepted"]] == [1, 2]


def test_a_compiler_is_given_to_the_sets_that_call_one(asked):
    write("kernels/k.ptx", "")
    requests = asked('sets.unit.pytest = "suite"\nsets.corpus.recompile = "kernels"', tool="ptxas", arch="sm_90")
    assert [request.target.tool for request in requests] == [None, "ptxas"]
