"""The simulated XPU, with real torch and Intel's real Triton, IGC and OpenCL runtime."""

from pathlib import Path

import pytest
from real import fetched, outcomes_of, results_of, suite, write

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

        def test_error_on_a_gpu_too():
            torch.ones(2, device="xpu") & torch.ones(2, device="xpu")

        def test_quoted_lack():
            with pytest.raises(RuntimeError, match="not implemented for 'Half'"):
                raise RuntimeError("something else")

        def test_no_kernel_for_the_cpu():
            torch.nn.LSTMCell(2, 2).xpu()(torch.ones(1, 2, device="xpu"))

        def test_two_devices():
            torch.ones(2, device="xpu") + torch.ones(2)

        def test_attention():
            q, mask = torch.randn(1, 2, 4, 8), torch.ones(4, 4).tril().bool()
            attend = torch.nn.functional.scaled_dot_product_attention
            torch.testing.assert_close(attend(*[q.xpu()] * 3, mask.xpu()).cpu(), attend(q, q, q, mask))

        def test_z_runtime_crashes(monkeypatch):
            monkeypatch.setattr("pyopencl.Program.build", lambda *_: os.abort())
            kernels.added(2.0, 32)
    """)
    assert optrack("run", *xpu_sim, flag, folder, "--arch", "bmg", "-j", 1).code == 1
    results = results_of(optrack)
    assert {case: result["outcome"] for case, result in results.items()} == {
        **{"test_right": "pass", "test_wrong": "fail", "test_child": "pass"},
        **{"test_matrix_unit": "skip", "test_eager_lacks": "skip", "test_z_runtime_crashes": "skip"},
        **{"test_two_devices": "fail", "test_attention": "pass"},
        **{"test_error_on_a_gpu_too": "fail", "test_quoted_lack": "fail", "test_no_kernel_for_the_cpu": "skip"},
    }
    assert results["test_matrix_unit"]["message"].endswith("(it uses the matrix unit).")
    assert results["test_z_runtime_crashes"]["message"].startswith("Not simulated, because the OpenCL runtime crashed")
    assert "  # on an Intel GPU" in optrack("show", 1, "test_it.py::test_wrong").out
    kernels = optrack("kernels", 1).out
    assert "4 kernels" in kernels and "test_child" in kernels and "test_matrix_unit" in kernels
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


def test_what_cannot_be_simulated_hides_no_wrong_graph_before_it(optrack, xpu_sim):
    script = """
        import torch
        torch.compile(lambda x: torch.relu(x) * 2)(x := torch.randn(64, device="xpu"))
        x.to_sparse()
    """
    bug = "--config", "triton.inject_relu_bug_TESTING_ONLY=accuracy"
    assert optrack("run", *xpu_sim, "--script", write("train.py", script), *bug, "--no-record").code == 1
    assert sorted(each["kind"] or each["outcome"] for each in results_of(optrack).values()) == ["mismatch", "skip"]
    assert "simulated" in optrack("kernels", 1).out


def test_samples_are_judged_as_on_the_gpu_that_is_simulated(optrack, xpu_sim):
    # Eager on the CPU rounds within the first, lacks the second, and gives the third statistics of another dtype.
    as_on_a_gpu = [
        "nn_functional_avg_pool2d:float16:0",
        "nn_functional_silu:float16:0",
        "fft_ifft2:float16:0",
        "native_layer_norm:float16:0",
    ]
    forgiven = ["asin:float16:0", "nn_functional_conv2d:float32:0"]
    lacking = ["exp:float64:0", "exp:complex128:0", "softmax_with_dtype:float32:0"]
    optrack("run", *as_on_a_gpu, *forgiven, *lacking, *xpu_sim, "--arch", "dg2", "-j", 1)
    assert outcomes_of(optrack) == dict.fromkeys(as_on_a_gpu + forgiven, "pass") | dict.fromkeys(lacking, "skip")
    assert results_of(optrack)["exp:float64:0"]["message"] == "This device has no float64."


def test_wrong_code_from_inductor_fails_and_has_a_reproducer(optrack, xpu_sim):
    case, bug = "nn_functional_relu:float32:1", ("--config", "triton.inject_relu_bug_TESTING_ONLY=accuracy")
    # Left to itself, the OpenCL runtime's vectoriser crashes on the square root of this one.
    norm = "norm_fro:float32:0"
    assert optrack("run", case, norm, *xpu_sim, *bug, "-j", 1).code == 1
    assert (results_of(optrack)[case]["kind"], outcomes_of(optrack)[norm]) == ("mismatch", "pass")
    assert optrack("bundle", case, "-o", "ticket", "--json").json["reproduced"] is True
    assert "IGC's machine code never ran" in Path("ticket/ticket.md").read_text()


@pytest.mark.parametrize(
    ("version", "said"), [("2.13.0+xpu", "it is built for a real XPU"), ("1.0", "could not build its C++ part")]
)
def test_a_torch_that_does_not_fit_is_refused(optrack, xpu_sim, version, said):
    write("other/torch/__init__.py", "")
    other = write("other/torch/version.py", f"__version__ = {version!r}").parents[1]
    reply = optrack("run", "abs:float32:0", *xpu_sim, "--env", f"PYTHONPATH={other}")
    assert (reply.code, f"does not fit torch {version}: " in reply.err, said in reply.err) == (2, True, True)
    assert not Path("results.db").exists()


def test_an_architecture_that_cannot_be_had_is_refused(optrack, xpu_sim):
    assert "takes pvc, bmg or dg2" in optrack("run", *xpu_sim, "--arch", "lnl").err
    reply = optrack("run", *xpu_sim, "--arch", "bmg", "--tool", fetched("igc-old/ocloc"))
    assert (reply.code, "does not know bmg" in reply.err) == (2, True)


def test_a_real_crash_of_igc_goes_from_the_check_to_a_ticket(optrack, xpu_sim):
    """IGC 1.0 aborts on a kernel that checks its indices."""
    fetched("igc-old")
    crashing, good = "index_select:float32:1", "_chunk_cat:float64:7"
    check, old = ("check", crashing, good, *xpu_sim, "-j", 1, "--confirm", 1), ("--on", "igc-old")
    assert optrack(*check, "--accept").code == 0
    assert optrack("run", "--recompile", 1, "--tool", fetched("igc-new/ocloc"), "-j", 1).code == 0

    quick = optrack(*check, *old, "--quick", "--label", "old", "--json")
    assert (quick.code, outcomes_of(optrack, "old")) == (1, {crashing: "fail"})
    flips = optrack("flips", 1, "old").out
    assert all(part in flips for part in ("on simulated Intel", "killed by SIGABRT", "Follows IGC")), flips
    assert "first diff: binary" in flips
    assert "no longer builds" in optrack("kernels", 1, "old").out

    (diagnosis,) = optrack("diagnose", "--run", "old", "--json").json["diagnoses"]
    assert [found["culprit"] for found in diagnosis["findings"] if found["question"] == "layer"] == [["compiler"]]
    ticket = Path(diagnosis["ticket"]).read_text()
    assert "was run again on triton_poi_fused_index_" in ticket and "does NOT reproduce" not in ticket

    found = optrack("bisect", crashing, *xpu_sim, "--stacks", "igc-new,igc-old", "--repeat", 1, "--json").json
    assert "igc-old" in found["culprit"]
