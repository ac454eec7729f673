"""Kernels from the real Tritons, built by the real IGCs and ptxas."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from real import fetched, write
from stored import store_run

from optrack import Database
from optrack.model.kernels import Kernel
from optrack.model.results import Artifact, Attempt
from optrack.model.runs import Run
from optrack.model.stack import full_stack
from optrack.store import kernels, recording, runs

pytestmark = pytest.mark.tools


def folder_of(cache, *names, into="kernels"):
    for name in names:
        source = next(cache.glob(f"*/{name}.json")).parent
        shutil.copytree(source, Path(into, name))
    return into


def igc(age, arch="pvc"):
    return "--tool", fetched(f"igc-{age}/ocloc"), "--arch", arch


def results(optrack, run="latest"):
    found = optrack("show", run, "--json").json["results"]
    return {result["case"].removeprefix("kernel/").partition("@")[0]: result for result in found}


def built(run="latest"):
    with Database() as db:
        return {use.kernel.name: use.kernel for use in kernels.of_run(db.store, db.get_run(run).id).values()}


def wrapper(body):
    """The real ocloc, with a fault in front of it for every module but the one that optrack identifies it by."""
    real = fetched("igc-new/ocloc")
    script = write("faulty", f'#!/bin/sh\nocloc={real}\ncase "$*" in *empty.spv*) exec $ocloc "$@";; esac\n{body}\n')
    script.chmod(0o755)
    return "--tool", script, "--arch", "pvc"


def test_two_igcs_build_the_same_kernels_and_a_spill_is_built_again_with_more_registers(optrack, intel_kernels):
    folder = folder_of(intel_kernels, "add", "scan")
    old = optrack("run", "--recompile", folder, *igc("old"), "--json").json["runs"][0]
    shutil.rmtree(folder)
    new = optrack("run", "--recompile", "latest", "--tool", fetched("igc-new/ocloc"), "--json").json["runs"][0]
    assert (old["counts"]["pass"], new["counts"]["pass"], new["engine"]) == (2, 2, "recompile")
    assert old["stack"]["igc"].startswith("1.0.12504")
    assert new["stack"]["igc"].startswith("2.")
    assert (new["stack"]["device"], new["stack"]["device_name"], new["stack"]["torch"]) == ("xpu", "pvc", None)
    scan, add = built()["scan"], built()["add"]
    assert (scan.first_try.registers, scan.stats.registers, scan.build.flags) == (128, 256, "")
    assert scan.first_try.spill_bytes > scan.stats.spill_bytes
    assert (add.first_try, add.stats.simd, add.case) == (None, 32, built(1)["add"].case)
    assert add.binary_hash != built(1)["add"].binary_hash
    flips = optrack("flips", "--json")
    assert (flips.code, flips.json["flips"], set(flips.json["changed"])) == (0, [], {"igc", "igc_build", "ocloc_build"})


def test_two_ptxas_versions_take_the_architecture_from_the_kernel(optrack, nvidia_kernels):
    folder = folder_of(nvidia_kernels, "add", "softmax")
    for age, version in (("old", "12.8.61"), ("new", "12.9.86")):
        run = optrack("run", "--recompile", folder, "--tool", fetched(f"ptxas-{age}/ptxas"), "--json").json["runs"][0]
        assert (run["counts"]["pass"], run["stack"]["ptxas"], run["stack"]["device_name"]) == (2, version, "sm_90a")
    assert 0 < built()["add"].stats.registers < 64


def test_line_ends_do_not_make_another_kernel(optrack, nvidia_kernels):
    module = next(nvidia_kernels.glob("*/add.ptx")).read_bytes()
    folder = folder_of(nvidia_kernels, "add")
    # The copy lies beside the folder that holds the original.
    Path(folder, "add.ptx").write_bytes(module.replace(b"\n", b"\r\n"))
    assert optrack("list", "--recompile", folder, "--tool", fetched("ptxas-new/ptxas")).out.count("kernel/add@") == 1


def test_a_recompile_imports_neither_torch_nor_triton_and_finds_its_tool_on_path(intel_kernels):
    arguments = ["run", "--recompile", folder_of(intel_kernels, "add"), "--arch", "pvc"]
    env = {**os.environ, "PATH": f"{fetched('igc-new')}:{os.environ['PATH']}"}
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "optrack", *arguments], env=env, capture_output=True
    )
    imported = {line.split()[-1] for line in done.stderr.decode().splitlines() if line.startswith("import time")}
    assert (done.returncode, "yaml" in imported, imported & {"torch", "triton"}) == (0, True, set())


def test_the_compilers_refusal_fails_and_its_toggle_is_found(optrack, intel_kernels):
    asked = "--recompile", folder_of(intel_kernels, "add", "chunk_f64"), *igc("new", "dg2")
    assert optrack("run", *asked).code == 1
    failed = results(optrack)["chunk_f64"]
    assert (failed["outcome"], failed["kind"], results(optrack)["add"]["outcome"]) == ("fail", "compile_error", "pass")
    assert "Double type is not supported" in failed["message"].splitlines()[0]
    toggles = "--toggle", "IGC_DisableLoopUnroll=1", "--toggle", "IGC_EnableDPEmulation=1"
    found = optrack("bisect", failed["case"], *asked, *toggles, "--repeat", 1, "--json")
    assert found.json["culprit"] == ["IGC_EnableDPEmulation=1"]


def test_a_check_a_bisection_and_a_ticket_for_an_igc_that_breaks_a_kernel(optrack, intel_kernels):
    # The new IGC, made to build for a device without float64: its real error, as an upgrade's doing.
    _, broken, *_ = wrapper('exec $ocloc $(echo "$@" | sed s/pvc/dg2/)')
    write("optrack.toml", f'[stacks.a]\ntool = "{fetched("igc-old/ocloc")}"\n[stacks.b]\ntool = "./faulty"\n')
    asked = "--recompile", folder_of(intel_kernels, "add", "chunk_f64"), "--arch", "pvc"
    assert optrack("check", *asked, "--on", "a", "--accept").code == 0
    check = optrack("check", *asked, "--on", "b", "--json")
    (flip,) = check.json["flips"]
    assert (check.code, flip["change"], flip["case"]) == (1, "regressed", built(1)["chunk_f64"].case)
    assert optrack("bisect", "chunk_f64", *asked, "--stacks", "a,b", "--repeat", 1, "--json").json["culprit"] == "b"

    module = Path("kernels/chunk_f64/chunk_f64.spv").read_bytes()
    shutil.rmtree("kernels")
    assert optrack("bundle", 2, flip["case"], "-o", "ticket", "--json").json["reproduced"] is True
    ticket = Path("ticket/ticket.md").read_text()
    assert Path("ticket/chunk_f64.spv").read_bytes() == module
    assert "Last good: IGC 1.0.12504" in ticket
    assert "First bad: IGC 2." in ticket
    assert Path("ticket/repro.sh").read_text().splitlines()[-1] in ticket
    Path("bin").mkdir()
    Path("bin/ocloc").symlink_to(broken)
    done = subprocess.run("ticket/repro.sh", env={"PATH": f"{Path('bin').absolute()}:/bin"}, capture_output=True)
    assert (done.returncode, b"Double type is not supported" in done.stdout + done.stderr) == (245, True)

    wrapper('exec $ocloc "$@"')
    assert optrack("bundle", 2, flip["case"], "-o", "mended", "--json").json["reproduced"] is False
    broken.unlink()
    assert optrack("bundle", 2, flip["case"], "-o", "untried", "--json").json["reproduced"] is None
    assert "NOT tried again" in Path("untried/ticket.md").read_text()


def test_a_ticket_for_a_kernel_that_builds_is_about_its_code(optrack, intel_kernels):
    for age in ("new", "old"):
        optrack("run", "--recompile", folder_of(intel_kernels, "add", into=age), *igc(age))
    made = optrack("bundle", 1, built()["add"].case, "-o", "ticket", "--json").json
    assert (made["reproduced"], made["good"]) == (True, 2)
    sizes = " | ".join(f"{built(run)['add'].stats.code_bytes:,}" for run in (1, 2))
    assert f"| Code bytes | {sizes} |" in Path("ticket/ticket.md").read_text()


@pytest.mark.parametrize("named", [False, True])
def test_assembly_is_read_by_the_tool_of_a_run_which_is_not_on_path(optrack, intel_kernels, named):
    write("optrack.toml", f'[stacks.new]\ntool = "{fetched("igc-new/ocloc")}"\n' * named)
    folder = folder_of(intel_kernels, "add")
    optrack("run", "--recompile", folder, *(("--on", "new", "--arch", "pvc") if named else igc("new")))
    optrack("run", "--recompile", folder, *igc("old"))
    assert " mov (" in optrack("explain", 1, 2, "kernel/add", "--stage", "binary").out
    optrack("bundle", 1, "kernel/add", "-o", "ticket")
    assert " mov (" in Path("ticket/ticket.md").read_text()


def test_a_kernel_is_found_by_its_bare_name_and_an_op_of_that_name_comes_first(optrack, db, intel_kernels):
    optrack("run", "--recompile", folder_of(intel_kernels, "add"), *igc("new"))
    case = built()["add"].case
    for name in ("add", case.removeprefix("kernel/")):
        assert optrack("explain", 1, 1, name, "--json").json["case"] == case
    assert optrack("history", "ad").code == 2
    store_run(db, {"add:float32:0": "pass"})
    assert optrack("explain", 2, 2, "add", "--json").json["case"] == "add:float32:0"


@pytest.mark.parametrize(
    ("fault", "outcome", "words"),
    [
        ("exit 0", "fail", "status 0, but wrote no code"),
        ('$ocloc "$@"; : > add.bin', "fail", "status 0, but wrote no code"),
        ('$ocloc "$@"; truncate -s 500 add.bin', "fail", "status 0, but wrote no code"),
        ('$ocloc "$@"; exit 3', "fail", "status 3"),
        ("kill -SEGV $$", "crash", "SIGSEGV"),
        ("sh -c 'kill -ABRT $$'; exit $?", "crash", "SIGABRT"),
    ],
)
def test_a_compiler_that_goes_wrong_never_passes(optrack, intel_kernels, fault, outcome, words):
    assert optrack("run", "--recompile", folder_of(intel_kernels, "add"), *wrapper(fault)).code == 1
    result = results(optrack)["add"]
    assert (result["outcome"], words in result["message"]) == (outcome, True)


@pytest.mark.parametrize(("native", "outcome"), [(False, "pass"), (True, "fail")])
def test_only_the_driver_falls_back_when_its_retry_fails(optrack, intel_kernels, native, outcome):
    folder, metadata = folder_of(intel_kernels, "scan"), Path("kernels/scan/scan.json")
    metadata.write_text(json.dumps({**json.loads(metadata.read_text()), "generate_native_code": native}))
    optrack("run", "--recompile", folder, *wrapper('case "$*" in *256-GRF*) exit 1;; esac; exec $ocloc "$@"'))
    result = results(optrack)["scan"]
    assert (result["outcome"], "This was the retry" in (result["message"] or "")) == (outcome, native)


def test_a_build_that_fails_is_tried_with_more_registers_where_its_triton_would(optrack, intel_kernels):
    folder, metadata = folder_of(intel_kernels, "add"), Path("kernels/add/add.json")
    short_of_scratch = 'case "$*" in *256-GRF*) {};; esac; echo "error: no scratch space"; exit 1'
    asked = "run", "--recompile", folder, *wrapper(short_of_scratch.format('exec $ocloc "$@"'))
    assert optrack(*asked).code == 1
    metadata.write_text(json.dumps({**json.loads(metadata.read_text()), "triton_version": "3.7.1"}))
    assert (optrack(*asked).code, built()["add"].stats.registers) == (0, 256)
    assert "built again after the first build failed" in optrack("kernels", 2).out
    assert optrack("bundle", 2, "add", "-o", "ticket", "--json").json["reproduced"] is True
    Path("bin").mkdir()
    Path("bin/ocloc").symlink_to(Path("faulty").absolute())
    done = subprocess.run("ticket/repro.sh", env={"PATH": f"{Path('bin').absolute()}:/bin"}, capture_output=True)
    assert (done.returncode, Path("ticket/add.bin").exists()) == (0, True)

    wrapper(short_of_scratch.format('echo "error: another"; exit 2'))
    assert optrack(*asked).code == 1
    assert results(optrack)["add"]["message"].startswith("error: no scratch space")


def test_a_hung_compiler_times_out_and_leaves_no_process(optrack, intel_kernels, tmp_path):
    hung = wrapper(f"sleep 600 & echo $! > {tmp_path}/pid; wait")
    assert optrack("run", "--recompile", folder_of(intel_kernels, "add"), *hung, "--timeout", 1).code == 1
    assert results(optrack)["add"]["outcome"] == "timeout"
    pid = int(Path("pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_repeats_report_a_kernel_that_compiles_differently_twice(optrack, intel_kernels, tmp_path):
    folder = folder_of(intel_kernels, "add")
    assert "differently" not in optrack("run", "--recompile", folder, *igc("new"), "--repeat", 2).out
    unsteady = wrapper(f'mkdir {tmp_path}/once 2>/dev/null && exec $ocloc "$@"; exec {fetched("igc-old/ocloc")} "$@"')
    said = optrack("run", "--recompile", folder, *unsteady, "--repeat", 2).out
    assert "1 case compiled differently" in said
    assert "first differs at binary" in said


def test_damaged_and_foreign_files_are_named_and_counted(optrack, intel_kernels, nvidia_kernels):
    folder = folder_of(intel_kernels, "add", "softmax")
    module = Path("kernels/add/add.spv").read_bytes()
    Path("kernels/cut.spv").write_bytes(module[: len(module) // 8 * 4])
    Path("kernels/-o $(loose) é.spv").write_bytes(module)
    shutil.copytree("kernels/add", "kernels/twin")
    write("kernels/notes.spv", "hello")
    write("kernels/softmax/softmax.json", '{"hash": "')
    os.mkfifo("kernels/pipe.spv")
    Path("kernels/loop").symlink_to(".")
    shutil.copy(next(nvidia_kernels.glob("*/scan.ptx")), folder)
    reply = optrack("run", "--recompile", folder, *igc("new"), "--json")
    found = results(optrack)
    assert (reply.code, {name: result["outcome"] for name, result in found.items()}) == (
        1,
        {"add": "pass", "-o $(loose) é": "pass", "scan": "skip"}
        | dict.fromkeys(("cut", "notes", "pipe", "softmax"), "fail"),
    )
    for name, words in (("cut", "truncated"), ("notes", "not SPIR-V"), ("softmax", "softmax.json cannot be read")):
        assert words in found[name]["message"]
        assert f"{name}.spv" in found[name]["message"]
    assert "Choose ptxas or ocloc" in optrack("run", "--recompile", folder, "--arch", "pvc").err


def test_mistakes_are_refused_before_anything_is_written(optrack, intel_kernels, monkeypatch):
    folder = folder_of(intel_kernels, "add")
    Path("empty").mkdir()
    for arguments, words in [
        (("--recompile", "empty", *igc("new")), "holds no kernel"),
        (("--recompile", "nowhere", *igc("new")), "there is no folder 'nowhere'"),
        (("--recompile", folder, *igc("new")[:2]), "Give it with --arch"),
        (("--recompile", folder, "--tool", "./nothing", "--arch", "pvc"), "not an executable file"),
        (("--recompile", folder, "--arch", "pvc", "--env", "PATH=/nowhere"), "There is no ocloc on PATH"),
        (("--recompile", folder, "--tool", fetched("ptxas-new/ptxas"), "--arch", "pvc"), "is ptxas"),
        (("ad", "--recompile", folder, *igc("new")), "There is no kernel 'kernel/ad'"),
        (("--options=-g",), "goes with --recompile"),
        (("--arch", "pvc"), "go with --recompile"),
    ]:
        reply = optrack("run", *arguments)
        assert (reply.code, words in reply.err) == (2, True), reply.err
    assert not Path(os.environ["OPTRACK_DB"]).exists()


def test_a_kernel_that_leaves_its_folder_has_vanished_and_another_folder_has_its_own_baseline(optrack, intel_kernels):
    asked = "--recompile", folder_of(intel_kernels, "add", "softmax"), *igc("new")
    optrack("check", *asked, "--accept")
    assert optrack("check", "--recompile", folder_of(intel_kernels, "add", into="other"), *igc("new")).code == 3
    shutil.rmtree("kernels/softmax")
    check = optrack("check", *asked, "--json")
    assert (check.code, [flip["change"] for flip in check.json["flips"]]) == (1, ["vanished"])


def test_a_stored_runs_kernels_are_built_once_each_and_a_lost_text_is_no_pass(optrack, db, intel_kernels):
    optrack("run", "--recompile", folder_of(intel_kernels, "add"), *igc("new"), "--db", "first.db")
    with Database("first.db") as first:
        (add,) = (use.kernel for use in kernels.of_run(first.store, 1).values())
    lost, module = Kernel("lost", "spv", 5, add.build), Path("kernels/add/add.spv").read_bytes()
    run = runs.create(db, Run(full_stack({"device": "xpu"}), "builtin", complete=True))
    artifacts = Artifact("add", "spv", add.input_hash, module), Artifact("lost", "spv", 5)
    for case in ("add:float32:0", "add:float32:1"):
        recording.record(db, run.id, Attempt(case, "pass", artifacts=artifacts, kernels=(add, lost)), keep_texts=True)
    reply = optrack("run", "--recompile", 1, "--tool", fetched("igc-new/ocloc"), "--json")
    assert {name: result["outcome"] for name, result in results(optrack).items()} == {"add": "pass", "lost": "skip"}
    assert "Skipped 1 kernel" in reply.err
    assert built()["add"] == add
    optrack("run", "--recompile", "latest", "--tool", fetched("igc-old/ocloc"))
    for listed in (optrack("kernels", 3, "--json"), optrack("kernels", 2, 3, "--json")):
        assert [kernel["cases"] for kernel in listed.json["kernels"]] == [["add:float32:0", "add:float32:1"]]
    assert json.loads(reply.out)["runs"][0]["stack"]["device_name"] == "pvc"
