"""Kernels as reporters have them: IR as text, IGC's dumps, SPIRVRunner's folders, and flags of their own."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from real import fetched, tool, write

from optrack import Database
from optrack.store import kernels

pytestmark = pytest.mark.tools

LARGE = "-cl-intel-256-GRF-per-thread"


def built():
    with Database() as db:
        return {use.kernel.name: use.kernel for use in kernels.of_run(db.store, db.get_run("latest").id).values()}


@pytest.fixture
def module(intel_kernels):
    return next(intel_kernels.glob("*/add.spv"))


@pytest.fixture
def recompile(optrack):
    return lambda *more: optrack("run", "--tool", fetched("igc-new/ocloc"), "--recompile", *more)


def test_ir_as_text_gives_the_code_that_its_module_does(recompile, intel_triton, module):
    for name in ("a.llir", "b.ll", "c.ttir", "a.ttir"):
        write(f"texts/{name}", module.with_suffix(".ttir" if "ttir" in name else ".llir").read_text())
    subprocess.run([tool("spirv-dis"), module, "-o", "texts/d.spvasm"], check=True)
    assert recompile(module, "--arch", "pvc").code == 0
    size = built()["add"].stats.code_bytes
    assert recompile("texts", "--arch", "pvc").code == 0
    assert {name: kernel.stats.code_bytes for name, kernel in built().items()} == dict.fromkeys("abcd", size)
    refused = recompile(write("cut.ll", "define spir_kernel void @cut("), "--arch", "pvc")
    assert (refused.code, "cut.ll cannot be translated" in refused.err) == (2, True)


def test_nvidias_ir_as_text(optrack, nvidia_kernels):
    text = shutil.copy(next(nvidia_kernels.glob("*/add.llir")), ".")
    asked = "run", "--recompile", text, "--tool", fetched("ptxas-new/ptxas")
    asked += "--env", f"PYTHONPATH={fetched('triton-nvidia')}"
    assert "--arch sm_90a" in optrack(*asked).err
    assert (optrack(*asked, "--arch", "sm_90a").code, built()["add"].stage) == (0, "ptx")


def test_a_shader_dump_has_its_name_its_device_and_its_options(recompile, module):
    dumping = {
        "PATH": "/usr/bin:/bin",
        "IGC_ShaderDumpEnable": "1",
        "IGC_DumpToCustomDir": str(Path("dump").absolute()),
    }
    command = ["compile", "-file", module, "-spirv_input", "-device", "bmg-g21", "-options", LARGE]
    subprocess.run([fetched("igc-new/ocloc"), *command], env=dumping, check=True, capture_output=True)
    assert recompile("dump").code == 0
    ((name, kernel),) = built().items()
    assert (name, kernel.build.flags, kernel.build.arch[:4], kernel.stats.registers) == ("add", LARGE, "0xe2", 256)


def test_a_folder_for_spirvrunner_has_its_options(recompile, module):
    described = write("runner/args_data.json", json.dumps({"spv_name": "add.spv", "build_flags": LARGE}))
    shutil.copy(module, "runner")
    assert (recompile("runner", "--arch", "pvc").code, built()["add"].stats.registers) == (0, 256)
    described.write_text("{")
    assert recompile("runner", "--arch", "pvc").code == 1


def test_options_make_other_kernels_with_a_baseline_and_a_rerun_of_their_own(optrack, module):
    asked = "--recompile", module, "--tool", fetched("igc-new/ocloc"), "--arch", "pvc"
    assert optrack("check", *asked, "--accept").code == 0
    assert optrack("check", *asked, f"--options={LARGE}", "--accept").code == 0
    kernel = built()["add"]
    assert (kernel.build.flags, kernel.stats.registers) == (LARGE, 256)
    assert "128 → 256" in optrack("kernels", 1, 2).out
    rerun = optrack("show", "latest", kernel.case).out.partition("optrack run ")[2].partition("\n")[0]
    assert (optrack("run", *shlex.split(rerun)).code, built()) == (0, {"add": kernel})
    assert optrack("check", *asked).code == 0


def test_a_kernel_that_is_only_text_is_built_beside_the_modules(recompile, intel_triton, module):
    shutil.copytree(module.parent, "mixed")
    write("mixed/other.llir", module.with_suffix(".llir").read_text())
    assert recompile("mixed", "--arch", "pvc").code == 0
    assert sorted(built()) == ["add", "other"]
