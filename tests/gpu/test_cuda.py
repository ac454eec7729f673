"""Through real Triton kernels. These need an NVIDIA GPU, and are skipped without one."""

import importlib.util
import zlib
from pathlib import Path

import pytest
from real import outcomes_of, results_of, suite, write

from optrack import Database
from optrack.store import kernels

pytestmark = pytest.mark.gpu

KERNELS = """
import torch, triton, triton.language as tl

@triton.jit
def mul_add(a, b, c, out, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, tl.load(a + i) * tl.load(b + i) + tl.load(c + i))

@triton.jit
def wild(out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N).to(tl.int64) * (1 << 36), 1.0)

@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_exact(dtype):
    torch.manual_seed(0)
    a, b, c = ((torch.randn(64, device="cuda") * 9).to(getattr(torch, dtype)) for _ in range(3))
    out = torch.empty_like(a)
    mul_add[(1,)](a, b, c, out, 64)
    torch.testing.assert_close(out, a * b + c, rtol=0, atol=0)

def test_illegal_access():
    wild[(1,)](torch.zeros(1, device="cuda"), 64)

def test_after():
    assert torch.ones(4, device="cuda").sum() == 4
"""


def evidence(optrack, run, case):
    result = optrack("show", run, case, "--json").json["results"][0]
    return {name: result[name] for name in ("outcome", "kernels", "inputs_hash", "output_hash", "error_ratio")}


def first_diffs(reply):
    return {flip["case"]: flip["first_diff"] for flip in reply.json["flips"]}


def test_hashes_are_the_same_in_any_order_and_with_reuse(optrack):
    # Bounds checks hold a path; scans and reductions are autotuned; the two of fmod share their kernels.
    cases = ["gather:float32:0", "cumsum:float32:0", "matmul:float32:5", "fmod:float32:6", "fmod:float32:7"]
    run = ("run", "--device", "cuda")
    optrack(*run, *cases, "-j", 1, "--reuse")
    optrack(*run, *cases, "-j", 1, "--reuse")
    optrack(*run, *reversed(cases), "-j", 5, "--no-reuse")
    for case in cases:
        first = evidence(optrack, 1, case)
        assert {kernel["stage"] for kernel in first["kernels"]} == {"source", "ttir", "ttgir", "llir", "ptx", "binary"}
        assert first == evidence(optrack, 2, case) == evidence(optrack, 3, case)


def test_identical_runs_show_no_difference(optrack):
    # dot and vdot decompose to one graph; meshgrid's samples come from a set.
    steady = ["dot:float32:0", "vdot:float32:0", "meshgrid_variadic_tensors:float32:0", "mm:float32:0"]
    # Atomics only in the backward graph, and only on integers.
    steady += ["gather:float32:0", "scatter_add:int64:0"]
    # Atomics in torch's own kernel, and in Triton's.
    varying = ["index_reduce_prod:float32:0", "scatter_add:float32:0"]
    optrack("run", *steady, *varying, "--device", "cuda", "-j", 1, "--reuse")
    optrack("run", *reversed(steady), *varying, "--device", "cuda", "-j", 4, "--no-reuse")
    assert optrack("flips", "--drift", "--json").json["flips"] == []
    assert [case for case, result in results_of(optrack).items() if result["output_varies"]] == varying
    for case in steady:
        assert evidence(optrack, 1, case) == evidence(optrack, 2, case)
    assert not any("vdot" in str(kernel) for kernel in evidence(optrack, 1, "dot:float32:0")["kernels"])
    assert any("vdot" in str(kernel) for kernel in evidence(optrack, 1, "vdot:float32:0")["kernels"])


def test_the_recorded_ptxas_is_the_one_that_made_the_binary(optrack, db):
    stack = optrack("run", "exp:float32:0", "--device", "cuda", "--json").json["runs"][0]["stack"]
    texts = [zlib.decompress(content) for (content,) in db.rows("SELECT content FROM texts")]
    binaries = [text for text in texts if text.startswith(b"\x7fELF")]
    assert binaries and all(f"V{stack['ptxas']}".encode() in binary for binary in binaries)

    broken = write("ptxas", '#!/bin/sh\n[ "$1" = --version ] && echo "Cuda compilation tools, release 12.8, V12.8.1"')
    doctor = optrack("doctor", "--device", "cuda", "--env", f"TRITON_PTXAS_PATH={broken}", "--json")
    assert (doctor.json["stack"]["ptxas"], doctor.json["env"]) == ("12.8.1", {})
    assert doctor.json["stack"]["ptxas_build"] != stack["ptxas_build"]
    assert doctor.code == 2 and "trial kernel" in doctor.json["problems"][0]


def test_another_autotuning_candidate_sums_in_another_order(optrack):
    optrack("run", "cumsum:float32:0-1", "matmul:float32:5", "--device", "cuda", "--matrix", "OPTRACK_AUTOTUNE=0,1,2")
    assert len({tuple(r["output_hash"] for r in results_of(optrack, run).values()) for run in (1, 2, 3)}) > 1


def test_an_injected_bug_is_a_flip(optrack):
    matrix = "triton.inject_relu_bug_TESTING_ONLY=@unset,accuracy"
    assert optrack("run", "nn_functional_relu:float32:1", "--device", "cuda", "--matrix", matrix).code == 1
    assert first_diffs(optrack("flips", "--json")) == {"nn_functional_relu:float32:1": "source"}


def test_an_assembler_gone_bad_is_caught_with_reuse_on_and_reproduced(optrack, tmp_path):
    ptxas = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/bin/ptxas"
    tamper = r"""[[ $source == *.ptx && $PTXAS_BUG ]] && sed -i 's/mul\(\.rn\)\?\.f32/add.f32/' "$source" """
    wrapper = write("ptxas", f'#!/bin/bash\nfor source in "$@"; do {tamper}; done\nexec {ptxas} "$@"\n')
    case = "mul:float32:4"
    run = ("run", case, "--device", "cuda", "--env", f"TRITON_PTXAS_PATH={wrapper}", "--reuse")
    run += ("--env", "TORCH_LOGS=torch._functorch._aot_autograd.autograd_cache")
    assert optrack(*run, "--matrix", "PTXAS_BUG=@unset,1").code == 1
    assert "cache hit" in optrack("show", 2, case).out
    assert first_diffs(optrack("flips", "--json")) == {case: "binary"}
    bundled = optrack("bundle", 2, case, "--good", 1, "-o", "ticket", "--json").json
    assert (bundled["reproduced"], bundled["mode"]) == (True, "direct")
    assert "Under the good run's toggles it passed" in bundled["sentence"]


def test_a_triton_suite_under_a_real_toggle(optrack):
    optrack("run", *suite(KERNELS)[2:], "--device", "cuda", "-j", 1, "--matrix", "TRITON_DEFAULT_FP_FUSION=0,@unset")
    passing = dict.fromkeys(("test_exact[float32]", "test_exact[int32]", "test_after"), "pass")
    assert outcomes_of(optrack, 1) == {**passing, "test_illegal_access": "fail"}
    assert results_of(optrack)["test_illegal_access"]["kind"] == "driver_error"
    assert first_diffs(optrack("flips", "--json")) == {"test_it.py::test_exact[float32]": "ptx"}
    assert "fma.rn.f32" in optrack("explain", 1, 2, "test_it.py::test_exact[float32]").out


def test_statistics_are_the_drivers_and_a_recompile_gives_the_same_code(optrack):
    asking = """
def test_registers():
    a = torch.ones(64, device="cuda")
    kernel = mul_add[(1,)](a, a, a, torch.empty_like(a), 64)
    from triton.backends.nvidia.compiler import get_ptxas
    open("told", "w").write(f"{kernel.n_regs} {get_ptxas(kernel.metadata.target.arch).path}")
"""
    optrack("run", *suite(KERNELS + asking)[2:], "--device", "cuda", "--", "-k", "test_registers")
    registers, ptxas = Path("told").read_text().split()
    assert optrack("run", "--recompile", "latest", "--tool", ptxas).code == 0
    with Database() as db:
        (ran,), (rebuilt,) = ([use.kernel for use in kernels.of_run(db.store, run).values()] for run in (1, 2))
    assert ran.stats.registers == int(registers)
    assert rebuilt == ran
