"""Recompiles of several architectures, and of earlier recompiles, with the real IGC and ptxas."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from real import fetched, write

from optrack import Database, Options
from optrack.model.kernels import Build, Kernel
from optrack.model.repro import optrack_command
from optrack.model.results import Artifact, Attempt
from optrack.model.runs import Run
from optrack.model.stack import full_stack
from optrack.store import recording, results, runs
from optrack.store.database import open_for_writing
from optrack.workflows.requests import requests_from

pytestmark = pytest.mark.tools


@pytest.fixture
def ptxas():
    return "--tool", fetched("ptxas-new/ptxas"), "-j", 1


def module(name, arch):
    return f".version 8.0\n.target {arch}\n.address_size 64\n.visible .entry {name}()\n{{\n  ret;\n}}\n"


def kernels(**archs):
    for name, arch in archs.items():
        write(f"k/{name}.ptx", module(name, arch))
    return "--recompile", "k"


def made(reply):
    """By architecture, the outcome of each kernel."""
    found = {}
    with Database() as db:
        for run in reply.json["runs"]:
            of_run = results.of_run(db.store, run["id"])
            found[run["stack"]["device_name"]] = {r.case[len("kernel/") :].partition("@")[0]: r.outcome for r in of_run}
    return found


def passing(names):
    return dict.fromkeys(names, "pass")


def gaps(**options):
    with Database() as db:
        return [list(request.stored.gaps) for request in requests_from(Options(**options), db.settings)]


def test_one_module_for_two_architectures_is_built_for_both_and_each_run_can_be_followed_up(optrack, intel_kernels):
    for place, arch in (("1", "pvc"), ("2", "dg2")):
        metadata = (
            shutil.copytree(next(intel_kernels.glob("*/chunk_f64.json")).parent, Path("k", place)) / "chunk_f64.json"
        )
        metadata.write_text(json.dumps({**json.loads(metadata.read_text()), "arch": arch}))
    tool = "--tool", fetched("igc-new/ocloc")
    reply = optrack("run", "--recompile", "k", *tool, "--json")
    assert (reply.code, made(reply)) == (1, {"dg2": {"chunk_f64": "fail"}, "pvc": {"chunk_f64": "pass"}})
    assert made(optrack("run", "--recompile", 1, *tool, "--json")) == {"dg2": {"chunk_f64": "fail"}}
    assert optrack("bundle", 1, "kernel/chunk_f64", "-o", "ticket", "--json").json["reproduced"] is True
    assert "-device dg2" in Path("ticket/repro.sh").read_text()

    with Database() as db:
        again = shlex.split(optrack_command(db.get_run(1), runs.plan(db.store, 1)[0]))
    assert made(optrack(*again[1:], "--json")) == {"dg2": {"chunk_f64": "fail"}}
    search = "bisect", "chunk_f64", "--recompile", "k", *tool, "--toggle", "IGC_EnableDPEmulation=1", "--repeat", 1
    assert "--arch" in optrack(*search).err
    assert optrack(*search, "--arch", "dg2", "--json").json["culprit"] == ["IGC_EnableDPEmulation=1"]


def test_a_second_architecture_leaves_the_first_its_baseline_and_its_damaged_files(optrack, ptxas):
    asked = *kernels(a="sm_90"), *ptxas
    write("k/notes.ptx", "hello")
    optrack("check", *asked, "--accept", "--force")
    kernels(b="sm_80")
    both = {"sm_80": {"b": "pass", "notes": "fail"}, "sm_90": {"a": "pass", "notes": "fail"}}
    assert made(optrack("run", *asked, "--json")) == both
    assert optrack("flips", 1, 3, "--json").json["flips"] == []
    with Database() as db:
        assert db.get_run(1).baseline_key == db.get_run(3).baseline_key
    assert optrack("list", *asked[:4]).out.count("kernel/") == 3
    write("cc", f'#!/bin/sh\ncase "$*" in *a.ptx*) exit 1;; esac\nexec {ptxas[1]} "$@"').chmod(0o755)
    assert optrack("check", "--recompile", "k", "--tool", "./cc", "--confirm", 1).code == 1


def test_each_given_architecture_builds_every_kernel_under_a_name_of_its_own(optrack, ptxas):
    asked = "run", *kernels(a="sm_90", b="sm_80"), *ptxas, "--json"
    assert made(optrack(*asked, "--arch", "sm_90, sm_80")) == {
        "sm_90": passing("ab"),
        "sm_80": {"a": "fail", "b": "pass"},
    }
    assert list(made(optrack(*asked, "--stack", "device_name=lab"))) == ["lab (sm_80)", "lab (sm_90)"]
    assert optrack(*asked, "--arch", "sm_90,").code == 2


def test_a_stated_device_model_stays_with_its_architecture_when_others_come_and_go(optrack, ptxas):
    asked = *kernels(a="sm_90"), *ptxas, "--stack", "device_name=lab"
    optrack("check", *asked, "--accept")
    kernels(b="sm_80")
    optrack("check", *asked, "--accept")
    assert made(optrack("run", *asked, "--json")) == {"lab": passing("a"), "lab (sm_80)": passing("b")}
    Path("k/a.ptx").unlink()
    reply = optrack("run", *asked, "--json")
    assert (reply.code, made(reply)) == (3, {"lab (sm_80)": passing("b")})


def test_a_named_kernel_is_built_where_it_is_there(optrack, ptxas):
    asked = *kernels(a="sm_90", b="sm_80", c="sm_80"), *ptxas, "--json"
    assert made(optrack("run", "a", *asked)) == {"sm_90": passing("a")}
    assert made(optrack("run", "a", "kernel/b@*", *asked)) == {"sm_80": passing("b"), "sm_90": passing("a")}
    for names in (["z"], ["a", "z"]):
        reply = optrack("run", *names, *asked)
        assert (reply.code, "There is no kernel 'kernel/z'" in reply.err) == (2, True)


def test_the_runs_say_their_architecture_and_a_shard_may_have_no_kernel_of_one(optrack, ptxas):
    asked = *kernels(**dict.fromkeys("abcd", "sm_90"), e="sm_80"), *ptxas
    replies = [optrack("run", *asked, "--shard", shard) for shard in ("1/2", "2/2")]
    assert [reply.code for reply in replies] == [0, 0]
    assert any("no results (sm_80, no toggles)" in reply.out for reply in replies)


def test_a_run_of_one_architecture_resumes(optrack, ptxas):
    optrack("run", *kernels(a="sm_90", b="sm_80", c="sm_80"), *ptxas)
    with Database() as db, open_for_writing(db.path) as store:
        runs.create(store, replace(db.get_run(1), uid="", complete=False, counts={}), runs.plan(store, 1))
    assert made(optrack("run", "--resume", 3, "--json")) == {"sm_80": passing("bc")}


def test_an_accepted_architecture_that_has_no_kernel_left_is_a_gap(optrack, ptxas):
    asked = *kernels(a="sm_90", b="sm_80"), *ptxas
    assert optrack("check", *asked, "--accept").code == 0
    assert optrack("check", *asked, "--arch", "sm_90a", "--accept").code == 0
    assert optrack("check", "--recompile", "latest", *ptxas, "--accept").code == 0
    assert gaps(recompile="k") == [[], []]
    Path("k/b.ptx").unlink()
    assert gaps(recompile="k") == gaps(recompile="k", cases=["a", "b"]) == [["architecture sm_80"]]
    shutil.copytree("k", "other")
    for narrower in ({"cases": ["a"]}, {"arch": "sm_90"}, {"recompile": 2}, {"recompile": "other"}):
        assert gaps(**{"recompile": "k", **narrower}) == [[]]
    assert optrack("run", *asked).code == 3


def test_a_stored_run_that_built_one_module_for_two_architectures_gives_both(optrack, db, ptxas):
    run, text = runs.create(db, Run(full_stack({"device": "cuda"}), "pytest", complete=True)), module("a", "sm_80")
    for arch in ("sm_80", "sm_90", None):
        kernel, artifact = Kernel("a", "ptx", 5, Build(arch=arch)), Artifact("a", "ptx", 5, text.encode())
        attempt = Attempt(f"t.py::{arch}", "pass", artifacts=(artifact,), kernels=(kernel,))
        recording.record(db, run.id, attempt, keep_texts=True)
    assert made(optrack("run", "--recompile", 1, *ptxas, "--json")) == {"sm_80": passing("a"), "sm_90": passing("a")}


@pytest.mark.parametrize("source", ["k", "2"])
@pytest.mark.parametrize("part", [("--shard", "1/2"), ("--budget", "1s"), ("a",)])
def test_a_recompile_of_some_kernels_stands_for_all_of_its_architecture(optrack, ptxas, source, part):
    write("k/notes.ptx", "hello")
    optrack("run", *kernels(**dict.fromkeys("abcd", "sm_90"), e="sm_80"), *ptxas)
    pause = 1.1 if "--budget" in part else 0
    write("cc", f'#!/bin/sh\ncase "$*" in *.ptx*) sleep {pause};; esac\nexec {ptxas[1]} "$@"').chmod(0o755)
    some = made(optrack("run", *part, "--recompile", source, "--tool", "./cc", "-j", 1, "--json"))
    assert len(some["sm_90"]) < 5
    whole = made(optrack("run", "--recompile", "latest", *ptxas, "--json"))
    assert whole == {"sm_90": {**passing("abcd"), "notes": "fail"}}
    with Database() as db:
        assert db.get_run("latest").baseline_key == db.get_run(2).baseline_key


@pytest.mark.parametrize("kept", [False, True])
def test_a_kernel_whose_source_is_gone_is_built_from_another_run_or_skipped(optrack, ptxas, kept):
    asked = *kernels(**dict.fromkeys("abcd", "sm_90")), *ptxas
    optrack("run", *asked)
    built = made(optrack("run", *asked, "--shard", "1/2", "--json"))["sm_90"]
    shutil.rmtree("k")
    assert kept or optrack("prune", "--run", 1, "--yes").code == 0
    reply = optrack("run", "--recompile", 2, *ptxas, "--json")
    assert 0 < len(built) < 4
    assert made(reply) == {"sm_90": dict.fromkeys("abcd", "pass" if kept else "skip") | built}
    assert (reply.code, gaps(recompile=2)) == ((0, [[]]) if kept else (3, [["kernel texts"]]))
