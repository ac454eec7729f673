"""Leaving out the MLIR passes of the real Tritons."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from real import fetched, suite, write

pytestmark = pytest.mark.tools
ONCE = ("--passes", "--repeat", 1, "-j", 1, "--json")


def test_the_pass_that_brings_what_the_compiler_refuses(optrack):
    triton = {"PYTHONPATH": f"{fetched('triton-nvidia')}:{Path(__file__).parents[2]}/scripts"}
    code = "import sample_kernels as s; s.compile_kernel(s.matmul, '*fp32 *fp32 *fp32', 16)"
    subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, **triton, "TRITON_CACHE_DIR": "kernels"}, check=True
    )
    ptxas = write(
        "ptxas",
        f"""
        #!/bin/sh
        case "$*" in *matmul.ptx*) grep -q mma.sync matmul.ptx && {{ echo "error: no matrix unit"; exit 1; }};; esac
        exec {fetched("ptxas-new/ptxas")} "$@"
        """,
    )
    asked = "--recompile", "kernels", "--tool", ptxas, "--env", f"PYTHONPATH={fetched('triton-nvidia')}"
    found = optrack("bisect", "matmul", *ONCE, *asked).json
    assert (found["culprit"], found["workaround"]) == ("accelerate_matmul", "OPTRACK_WITHOUT_PASSES=accelerate_matmul")
    assert "with no LLVM pass run" in found["sentence"]
    tried = [step["name"].removeprefix("Leaving out ") for step in found["steps"] if "Leaving" in step["name"]]
    # One that this kernel does not need, and one that no kernel can do without, cost no step.
    assert "pipeline" in tried and not {"loop_unroll", "convert_to_ttgpuir", "fence_insertion"} & {*tried}
    assert optrack("run", *asked, "--from", "source", "--env", found["workaround"]).code == 0


def test_a_test_whose_kernel_dies_in_a_pass_and_never_reaches_llvm(optrack, intel_triton):
    write("sitecustomize.py", "from triton._C.libtriton import passes\npasses.ttgpuir.add_prefetch = lambda _: 1 / 0\n")
    tests = "import sample_kernels as s\ndef test_it():\n    s.compile_kernel(*s.KERNELS[0])\n"
    found = optrack("bisect", "test_it.py::test_it", *ONCE, *suite(tests)).json
    assert (found["culprit"], "Leaving out prefetch fixes the case" in found["sentence"]) == ("prefetch", True)
