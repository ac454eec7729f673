"""`bisect --passes` with both stock Tritons, the real compilers and Intel's OpenCL runtime."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from launches import BAD_DRIVER, launch_folder
from real import fetched, suite, write

from optrack import Database, Options, Passes
from optrack.backends.ocloc import OCLOC
from optrack.runner.llvm import Triton
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target

pytestmark = pytest.mark.tools

FAULTY = Path(__file__).parents[2] / "scripts/faulty_ocloc"
ONCE = ("--passes", "--repeat", 1, "-j", 1, "--json")


def copied(cache, name):
    return shutil.copytree(next(cache.glob(f"*/{name}.json")).parent, Path("kernels"))


def test_what_is_said_when_no_pass_is_to_blame(optrack, intel_triton, intel_kernels):
    folder = copied(intel_kernels, "chunk_f64")
    bisect = ("bisect", "chunk_f64", *ONCE, "--recompile", "kernels", "--tool", fetched("igc-new/ocloc"), "--arch")
    always, never = optrack(*bisect, "dg2"), optrack(*bisect, "pvc")
    assert (always.code, always.json["culprit"], never.code) == (3, None, 3)
    assert "with no LLVM pass run" in always.json["sentence"] and "does not fail" in never.json["sentence"]
    for file in folder.glob("*.tt*ir"):
        file.unlink()
    loose = optrack(*bisect, "dg2")
    assert (loose.code, "needs the .ttgir or .ttir of chunk_f64" in loose.err) == (2, True)


def test_intels_stages_get_the_target_as_newer_releases_read_it(optrack, intel_triton, intel_kernels):
    copied(intel_kernels, "add")
    write(
        "sitecustomize.py",
        """
        from triton.backends import backends
        backend = backends["intel"].compiler
        def make_spv(module, metadata, options, own=backend.make_spv):
            assert metadata["target"].arch["__intel_already_queried_extensions__"]
            return own(module, metadata, options)
        backend.make_spv = staticmethod(make_spv)
        """,
    )
    with closing(Scratch()) as scratch, closing(Triton(Target(), scratch)) as triton:
        module = triton.translate(
            Path("kernels/add.llir").read_bytes(), json.loads(Path("kernels/add.json").read_text())
        )
    assert OCLOC.flaw(module) is None


def test_a_module_that_fails_for_another_reason_is_skipped(optrack, intel_triton, intel_kernels):
    copied(intel_kernels, "chunk_f64")
    picky = write(
        "picky",
        f"""
        #!/bin/sh
        case "$*" in *chunk_f64.spv*) grep -q trunc chunk_f64.spv || {{ echo "error: too raw"; exit 1; }};; esac
        exec {FAULTY} "$@"
        """,
    )
    # Through a stored run, back to the folder that it came from.
    optrack("run", "--recompile", "kernels", "--tool", picky, "--arch", "pvc")
    found = optrack("bisect", "chunk_f64", *ONCE, "--recompile", 1, "--tool", picky).json
    assert found["culprit"] == "DivRemPairsPass"
    assert {step["name"]: step["state"] for step in found["steps"]}["with no pass"] == "untestable"


@pytest.mark.parametrize("release", ["triton-nvidia", "triton-nvidia-new"])
def test_nvidias_triton_and_ptxas_without_metadata(optrack, nvidia_kernels, release):
    copied(nvidia_kernels, "chunk_f64").joinpath("chunk_f64.json").unlink()
    # The kernel has 16-bit integers only once LLVM has seen that a remainder is small.
    ptxas = write(
        "ptxas",
        f"""
        #!/bin/sh
        case "$*" in *chunk_f64.ptx*) grep -q s16 chunk_f64.ptx && {{ echo "error: narrow"; exit 1; }};; esac
        exec {fetched("ptxas-new/ptxas")} "$@"
        """,
    )
    triton = ("--env", f"PYTHONPATH={fetched(release)}")
    # Triton writes the version of PTX that its own ptxas reads.
    triton += ("--env", f"TRITON_PTXAS_BLACKWELL_PATH={fetched('ptxas-new/ptxas')}")
    found = optrack("bisect", "chunk_f64", *ONCE, "--recompile", "kernels", "--tool", ptxas, *triton).json
    assert (found["culprit"], "srem i16" in found["diff"]) == ("CorrelatedValuePropagationPass", True)


@pytest.fixture
def bad_driver(opencl, intel_triton, monkeypatch):
    write("sitecustomize.py", BAD_DRIVER)
    monkeypatch.setenv("FAULT", "decomposed")


def test_a_replayed_launch(optrack, intel_kernels, bad_driver):
    i, x = np.arange(700), np.arange(1.0, 280)
    expected = np.where(i % 279 < 186, 1.5 * x[i // 279 * 93 + i % 279 % 93], 0)
    launch_folder("launches", intel_kernels, "chunk_f64", 3, [x], expected, 700)
    replay = ("--replay", "launches", "--device", "opencl")
    assert optrack("run", *replay).code == 1
    found = optrack("bisect", "chunk_f64", *ONCE, *replay).json
    assert (found["culprit"], found["steps"][0]["state"]) == ("DivRemPairsPass", "mismatch")
    assert [each["culprit"] for each in optrack("history", "launch/chunk_f64", "--json").json["findings"]] == [
        "DivRemPairsPass"
    ]


def test_the_second_kernel_of_a_test(optrack, bad_driver):
    cases = suite(
        """
        import torch, opencl_driver
        from sample_kernels import add, chunk_f64

        def test_two():
            ones = torch.ones(8)
            add[(1,)](ones, ones, ones, 8, 256)
            x, out = torch.ones(279, dtype=torch.float64), torch.zeros(512, dtype=torch.float64)
            chunk_f64[(2,)](x, out, 512, 256)
            assert out.sum() == 1.5 * 2 * 186
        """
    )
    found = optrack("bisect", "test_it.py::test_two", *ONCE, *cases).json
    assert found["sentence"].startswith("DivRemPairsPass exposes the failure in chunk_f64")


def test_a_resumed_search_measures_again_if_its_folder_has_changed(intel_triton, intel_kernels):
    folder = copied(intel_kernels, "chunk_f64")
    options = Options(cases=["chunk_f64"], recompile="kernels", tool=FAULTY, arch="pvc", repeat=1, jobs=1)

    def interrupt(step):
        if step.name == "with no pass":
            raise KeyboardInterrupt

    def run_of_the_first_module():
        with Database() as db:
            return db.bisect(Passes(), options, on_step=interrupt).steps[-1].run

    first = run_of_the_first_module()
    assert run_of_the_first_module() == first
    source = folder / "chunk_f64.ttgir"
    source.write_text(source.read_text().replace("1.500000e+00", "2.500000e+00"))
    assert run_of_the_first_module() > first
