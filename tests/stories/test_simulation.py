"""The simulated XPU, with real torch and Intel's real Triton, IGC and OpenCL runtime."""

import pytest
from real import results_of, suite, write

pytestmark = [pytest.mark.torch, pytest.mark.tools]

KERNELS = """
    import torch, triton, triton.language as tl

    @triton.jit
    def add(x, out, amount, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at) + amount)

    @triton.jit
    def product(a, out):
        at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        tl.store(out + at, tl.dot(tl.load(a + at), tl.load(a + at)))

    def added(amount, size=64):
        x = torch.arange(float(size), device="xpu")
        add[(1,)](x, out := torch.empty_like(x), amount, size)
        return (out - x).unique().tolist()
"""


def test_a_suite_runs_its_kernels_and_skips_what_cannot_be_simulated(optrack, xpu_sim):
    write("suite/kernels.py", KERNELS)
    *_, flag, folder = suite("""
        import torch, kernels

        def test_right():
            assert kernels.added(2.0) == [2.0]

        def test_wrong():
            assert kernels.added(2.0) == [3.0]

        def test_child():
            code = "import kernels; assert kernels.added(5.0, 128) == [5.0]"
            subprocess.run([sys.executable, "-c", code], cwd="suite", env={}, check=True)

        def test_matrix_unit():
            a = torch.ones(32, 32, device="xpu", dtype=torch.float16)
            with pytest.raises(Exception):
                kernels.product[(1,)](a, torch.empty(32, 32, device="xpu"))

        def test_eager_lacks():
            torch.ones(2, device="xpu").to_sparse()
    """)
    assert optrack("run", *xpu_sim, flag, folder, "--arch", "bmg", "-j", 1).code == 1
    results = results_of(optrack)
    assert {case: result["outcome"] for case, result in results.items()} == {
        **{"test_right": "pass", "test_wrong": "fail", "test_child": "pass"},
        **{"test_matrix_unit": "skip", "test_eager_lacks": "skip"},
    }
    assert "Not simulated" in optrack("show", 1, "test_it.py::test_matrix_unit").out
    assert "it uses the matrix unit" in optrack("show", 1, "test_it.py::test_matrix_unit").out
    kernels = optrack("kernels", 1).out
    assert "3 kernels" in kernels and "test_child" in kernels and "test_matrix_unit" in kernels
    assert "simulated Intel Arc Pro B60 (bmg)" in optrack("show", 1).out


def test_a_script_trains_a_compiled_model(optrack, xpu_sim):
    script = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU()).to("xpu")
        x = torch.randn(4, 8, device="xpu")
        sides = [torch.autograd.grad(f(x).sum(), list(model.parameters())) for f in (torch.compile(model), model)]
        torch.testing.assert_close(*sides)
    """
    assert optrack("run", *xpu_sim, "--script", write("train.py", script)).code == 0
    assert "gelu_backward" in optrack("kernels", 1).out
    assert optrack("run", *xpu_sim, "--replay", 1).code == 0
    assert "gelu_backward" in optrack("kernels", 2).out
