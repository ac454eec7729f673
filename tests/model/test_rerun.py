"""A printed command gives a run every option that decides a case's result."""

import json
from dataclasses import fields, replace

import pytest
from real import suite, without_optrack, write

from optrack import Options
from optrack.cli.run import run_command
from optrack.cli.run_options import options_from
from optrack.config.settings import Settings
from optrack.model.repro import arguments_in, optrack_command, rerun_options
from optrack.model.run_options import RunOptions
from optrack.model.run_spec import Aim, AimFlags, Pace, PaceFlags, values_of
from optrack.model.runs import Run
from optrack.model.stack import full_stack
from optrack.model.variant import Variant
from optrack.runner.request import request_of
from optrack.workflows.requests import requests_from

#: A rerun names its own cases and toggles, and is paced and kept as today's user likes. Any other option is carried.
LEFT_OUT = {
    *("ops", "dtypes", "samples", "set_name", "everything", "shard", "budget", "variants", "matrix"),
    *("label", "jobs", "repeat", "scheduler", "keep", "reuse", "record", "keep_values"),
}
ENGINES = ("pytorch", "pytest", "lit", "script", "recompile", "replay", "another")
STORED = RunOptions(
    **{"path": "/suite", "args": ("-q",), "python": "/python", "tool": "/ocloc", "arch": "pvc", "stage": "ttir"},
    **{
        "timed": True,
        "stack_name": "lts",
        "overrides": {"driver": "1"},
        "timeout": 1234.5678,
        "tool_options": "-g -O1",
        "results": "out/*.csv",
    },
)


def run_of(engine):
    return Run(full_stack({"device": "xpu"}), engine, Variant({"A": "1", "B": None}, {"x.y": "2"}), options=STORED)


def parsed(words):
    flags = run_command.make_context("run", words).params
    return options_from({name: value for name, value in flags.items() if name not in ("resume", "db", "as_json")})


def test_each_option_is_carried_or_left_out_on_purpose():
    reruns, names = [rerun_options(run_of(engine), ["a"]) for engine in ENGINES], {f.name for f in fields(Options)}
    carried = {name for name in names for rerun in reruns if getattr(rerun, name) != getattr(Options(), name)}
    assert names - carried == LEFT_OUT


@pytest.mark.parametrize("engine", ENGINES)
def test_the_command_line_reads_back_what_is_printed(engine):
    options = rerun_options(run_of(engine), ["a"])
    assert parsed(arguments_in(options)) == options
    others = {"ops": ["b", "c"], "set_name": "s", "everything": True, "matrix": {"M": ["0", "1"]}, "reuse": False}
    options = replace(options, **others, variants=["v"], jobs=2, keep="all", timeout=900.0)
    assert parsed(arguments_in(options)) == options


def test_a_resumed_run_gets_back_every_field_that_was_stored():
    paced = {
        "shard": "2/3",
        "jobs": 5,
        "scheduler": "lab",
        "keep": "bad",
        "keep_values": True,
        "repeat": 2,
        "budget": 9.0,
    }
    stored = replace(STORED, **paced, device="xpu:1", only_arch="dg2", reuse=True, record=True, side_by_side=True)
    for part in (Aim, Pace):
        assert not [name for name, usual in values_of(part, part()).items() if getattr(stored, name) == usual]
    read = RunOptions.from_json(json.loads(json.dumps(replace(stored, stack_name=None).to_json())))
    again = request_of(replace(run_of("pytest"), options=read), Settings()).options()
    assert values_of(Aim, again) | values_of(Pace, again) == values_of(Aim, stored) | values_of(Pace, stored)


def test_a_flag_of_the_run_spec_is_stored_as_it_was_given():
    given = {"tool": "/ocloc", "tool_options": "-g", "arch": "pvc", "device": "xpu", "python": "/python"}
    given |= {"shard": "2/3", "jobs": 5, "scheduler": "lab", "keep": "bad"}
    # A recompile records nothing, and writes no results of its own.
    unset = {"keep_values": False, "results": None}
    (request,) = requests_from(parsed(arguments_in(Options(recompile="/kernels", **given))), Settings())
    assert values_of(AimFlags, request.options()) | values_of(PaceFlags, request.options()) == given | unset


def test_a_case_of_a_quick_check_is_rerun_without_the_stage_of_its_replay():
    assert "--from" not in optrack_command(run_of("pytest"), "a")
    assert "--from ttir" in optrack_command(run_of("replay"), "a")


@pytest.mark.torch
@pytest.mark.parametrize("engine", ["pytest", "script"])
def test_the_native_command_sets_inductors_config(optrack, engine):
    tell = "import torch._inductor.config as c; print(f'<{c.triton.max_tiles!r} {c.debug!r}>'); assert 0"
    write("program.py", tell)
    arguments = suite(f"def test_a(): {tell}") if engine == "pytest" else ("--device", "cpu", "--script", "program.py")
    optrack("run", *arguments, "-j1", "--config", "triton.max_tiles=7", "--config", "debug=true")
    assert "<7 True>" in without_optrack(optrack, "test_it.py::test_a" if engine == "pytest" else "program.py::main")
