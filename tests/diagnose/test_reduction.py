"""Reductions by the real llvm-reduce, Tritons, IGC, ptxas and OpenCL runtime."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from launches import add_launch, subtracting
from real import fetched, results_of, start, suite, tool, wait_until, write

from optrack import Database
from optrack.diagnose.reduction.llvm_reduce import portable
from optrack.runner.llvm import Triton, Untranslatable
from optrack.runner.scratch import Scratch
from optrack.runner.target import Target
from optrack.worker.engines.regrid import inferred

DOUBLE = "Double type is not supported"
REPLAY = ("run", "--replay", "launches", "--device", "opencl", "-j", 1)
#: Adds 1 to what the second program of `add` and those after it have written.
BAD_DRIVER = """
    import os
    if os.environ.get("IGC_Fault"):
        import numpy, pyopencl

        launch, copy, programs = pyopencl.enqueue_nd_range_kernel, pyopencl.enqueue_copy, []

        def launched(queue, kernel, size, group):
            programs.append(size[0] // group[0])
            return launch(queue, kernel, size, group)

        def copied(queue, into, source):
            copy(queue, into, source)
            if isinstance(into, numpy.ndarray) and programs[-1] > 1:
                into.view("f4")[(2 * (11264 + 8192) + 4096) // 4 + 1500] += 1

        pyopencl.enqueue_nd_range_kernel, pyopencl.enqueue_copy = launched, copied
"""


@pytest.fixture
def reducer():
    return tool("llvm-reduce-22")


def copied(cache, name):
    return shutil.copytree(next(cache.glob(f"*/{name}.llir")).parent, Path("kernels"))


def recompile(optrack, arch, source="kernels"):
    return optrack("run", "--recompile", source, "--tool", fetched("igc-new/ocloc"), "--arch", arch)


def repro(folder, compiler):
    env = {**os.environ, "PATH": f"{compiler}:{os.environ['PATH']}"}
    return subprocess.run([f"{folder}/repro.sh"], env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.tools
def test_a_real_error_of_igc_is_kept_and_the_result_builds_on_the_good_side(
    optrack, intel_kernels, intel_triton, reducer
):
    copied(intel_kernels, "chunk_f64")
    recompile(optrack, "pvc")
    assert "nothing to reduce" in optrack("reduce", 1, "chunk_f64", "-o", "small").err
    # Through two runs, back to the folder.
    recompile(optrack, "dg2", "1")
    made = optrack("reduce", 2, "chunk_f64", "-o", "small", "--json").json
    assert (made["stopped"], made["unit"], made["before"] > 50, made["after"] <= 3) == (None, "instruction", True, True)
    assert made["good"].endswith("for pvc") and DOUBLE in made["error"] and int(made["llvm"][:2]) >= 21
    assert "double" in Path("small/chunk_f64.llir").read_text()
    assert DOUBLE in repro("small", fetched("igc-new")).stdout
    assert recompile(optrack, "pvc", "small/chunk_f64.spv").code == 0
    assert "not an empty folder" in optrack("reduce", 2, "chunk_f64", "-o", "small").err


@pytest.mark.tools
def test_a_spill_is_kept_though_tritons_retry_hides_it(optrack, intel_kernels, intel_triton, reducer):
    copied(intel_kernels, "scan")
    recompile(optrack, "pvc")
    made = optrack("reduce", 1, "scan", "-o", "small", "--budget", "15s", "--json").json
    assert made["after"] <= made["before"] and made["error"].startswith("It spills ")
    assert "with 128 registers" in made["sentence"]
    again = repro("small", fetched("igc-new"))
    assert (again.returncode, "spilled" in again.stdout) == (0, True)


@pytest.mark.tools
def test_a_crash_of_ptxas_stays_a_crash_that_the_good_one_does_not_have(optrack, nvidia_kernels, monkeypatch, reducer):
    monkeypatch.setenv("PYTHONPATH", str(fetched("triton-nvidia")), prepend=os.pathsep)
    real = fetched("ptxas-new/ptxas")
    wrapper = '#!/bin/sh\nfor f in *.ptx; do case "$*" in *.ptx*) {};; esac; done\nexec ' + f'{real} "$@"'
    bad = write(
        "bad/ptxas", wrapper.format("grep -q mul.f64 $f && kill -SEGV $$; grep -q st.global $f || kill -ABRT $$")
    )
    good = write("good/ptxas", wrapper.format("grep -q ld.global $f || exit 1"))
    copied(nvidia_kernels, "chunk_f64")
    optrack("run", "--recompile", "kernels", "--tool", good)
    optrack("run", "--recompile", "kernels", "--tool", bad)
    refused = optrack("reduce", 2, "chunk_f64", "-o", "small", "--good-tool", bad)
    assert (refused.code, "does not build chunk_f64 either" in refused.err, Path("small").exists()) == (2, True, False)
    made = optrack("reduce", 2, "chunk_f64", "-o", "small", "--json").json
    assert made["after"] < made["before"] / 4 and "SIGSEGV" in made["error"] and "ptxas 12.9" in made["good"]
    assert (repro("small", bad.parent).returncode in (-11, 139), repro("small", good.parent).returncode) == (True, 0)


@pytest.mark.tools
def test_the_budget_and_ctrl_c_leave_the_best_result_and_no_process(optrack, intel_kernels, intel_triton, reducer):
    copied(intel_kernels, "chunk_f64")
    # It hangs once a smaller module has been kept.
    hang = f"[ -e {Path.cwd()}/small/repro.sh ] && [ $(wc -c <{Path.cwd()}/small/chunk_f64.spv) -lt 3000 ]"
    slow = write(
        "ocloc", f'#!/bin/sh\n{hang} && touch {Path.cwd()}/hung && sleep 600\nexec {fetched("igc-new/ocloc")} "$@"'
    )
    optrack("run", "--recompile", "kernels", "--tool", slow, "--arch", "dg2")
    with Database() as db:
        made = db.reduce(1, "chunk_f64", "whole", budget=0)
    assert (made.stopped, made.after, "budget ran out" in made.sentence) == ("budget", made.before, True)
    process = start("reduce", 1, "chunk_f64", "-o", "small")
    wait_until(Path("hung").exists)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert ("It was interrupted" in process.communicate()[0], process.returncode) == (True, 3)
    wait_until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    assert Path("small/chunk_f64.llir").stat().st_size < Path("whole/chunk_f64.llir").stat().st_size
    assert DOUBLE in repro("small", fetched("igc-new")).stdout


@pytest.mark.tools
def test_what_is_missing_is_named(optrack, intel_kernels, monkeypatch, reducer):
    ir = (copied(intel_kernels, "chunk_f64") / "chunk_f64.llir").rename("elsewhere.ll")
    recompile(optrack, "dg2")

    def refusal(*flags, code=2):
        reply = optrack("reduce", 1, "chunk_f64", "-o", "small", *flags)
        assert (reply.code, Path("small").exists()) == (code, False)
        return reply.err

    assert "chunk_f64.llir: put that beside the module" in refusal()
    assert "Cannot read --llir" in refusal("--llir", "nowhere")
    assert "A budget is a time" in refusal("--budget", "soon")
    bare = write("bare", f'#!/bin/sh\nexec {sys.executable} -I -S "$@"')
    assert "no Triton" in refusal("--llir", ir, "--python", bare)
    monkeypatch.setenv("PYTHONPATH", str(fetched("triton-intel")), prepend=os.pathsep)
    assert "LLVM 21 or later. LLVM 14" in refusal("--llir", ir, "--llvm-reduce", tool("llvm-reduce-14"))
    assert "failed to parse IR" in refusal("--llir", write("junk.ll", "junk"), code=3)
    assert "in the same way" in refusal("--llir", next(intel_kernels.glob("*/add.llir")), code=3)
    assert "no error to keep" in refusal("--arch", "pvc", code=3)


@pytest.mark.tools
def test_an_older_triton_reads_what_a_newer_llvm_writes(intel_kernels, intel_triton, reducer):

    command = [Path(reducer).resolve().with_name("opt"), "-S", next(intel_kernels.glob("*/softmax.llir"))]
    ir = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    with closing(Scratch()) as scratch, closing(Triton(Target(), scratch)) as triton:
        with pytest.raises(Untranslatable):
            triton.translate(ir.encode(), {"stage": "spv"})
        assert b"softmax" in triton.translate(portable(ir).encode(), {"stage": "spv"})


@pytest.mark.tools
def test_a_tests_kernel_and_a_replayed_one_are_reduced_from_the_stored_ir(optrack, opencl, intel_triton, reducer):
    cases = suite("""
        import torch, opencl_driver
        from sample_kernels import add, chunk_f64
        def test_it():
            x = torch.ones(16, dtype=torch.float64)
            add[(1,)](*torch.ones(3, 16), 16, 1024)
            chunk_f64[(1,)](x, x.clone(), 16, 256)
            assert not os.environ.get("IGC_Fault"), "ZE_RESULT_ERROR_MODULE_BUILD_FAILURE"
    """)
    optrack("run", *cases, "--record", "--env", "IGC_Fault=1")
    write(
        "sitecustomize.py",
        "import os\nif os.environ.get('IGC_Crash'):\n  import pyopencl\n  pyopencl.Kernel = lambda *_: os.abort()",
    )
    optrack("run", "chunk_f64", "--replay", 1, "--device", "opencl", "--env", "IGC_Crash=1")
    flags = "--tool", fetched("igc-new/ocloc"), "--budget", "0.01s", "--json"
    assert "--arch" in optrack("reduce", 1, "test_it.py::test_it", "-o", "small", *flags).err
    for run, case in ((1, "test_it.py::test_it"), (2, "chunk_f64")):
        made = optrack("reduce", run, case, "-o", f"small{run}", "--arch", "dg2", *flags).json
        assert made["kernel"] == "chunk_f64" and DOUBLE in made["error"]


@pytest.mark.tools
def test_wrong_values_shrink_to_the_first_program_that_has_them(optrack, opencl, intel_kernels, intel_triton):
    add_launch("launches", intel_kernels)
    write("sitecustomize.py", BAD_DRIVER)
    assert (optrack(*REPLAY).code, optrack(*REPLAY, "--env", "IGC_Fault=1").code) == (0, 1)
    made = optrack("reduce", 2, "add", "-o", "small", "--json").json
    assert (made["grid"], made["before"], made["after"], "from spv" in made["good"]) == ([2, 1, 1], 3, 2, True)
    small = ("run", "--replay", "small/launch", "--device", "opencl")
    assert (optrack(*small).code, optrack(*small, "--env", "IGC_Fault=1").code) == (0, 1)
    assert [result["mismatch"]["count"] for result in results_of(optrack).values()] == [1]


@pytest.mark.tools
def test_without_a_good_side_the_expected_memory_is_inferred(optrack, opencl, intel_kernels):
    module = add_launch("launches", intel_kernels) / "add.spv"
    right = module.read_bytes()
    module.write_bytes(subtracting(right))
    optrack(*REPLAY)
    assert "does not pass on" in optrack("reduce", 1, "add", "-o", "small", "--good-device", "opencl").err
    assert "inferred from the recording" in optrack("reduce", 1, "add", "-o", "small").out
    assert json.loads(Path("small/launch/launch.json").read_text())["grid"] == [1, 1, 1]
    done = subprocess.run(["small/replay.sh"], env={**os.environ, "PYTHON": sys.executable}, capture_output=True)
    assert (done.returncode, b"1024 / 2800" in done.stdout) == (1, True)
    Path("small/launch/add.spv").write_bytes(right)
    assert optrack("run", "--replay", "small/launch", "--device", "opencl").code == 0


@pytest.mark.tools
def test_where_triton_makes_another_kernel_the_recorded_one_is_the_good_side(
    optrack, opencl, intel_kernels, intel_triton
):
    ttir = add_launch("launches", intel_kernels) / "add.ttir"
    ttir.write_text(ttir.read_text().replace("arith.addf", "arith.subf"))
    write("sitecustomize.py", "import sample_kernels\nsample_kernels.target()")
    assert optrack(*REPLAY, "--from", "ttir").code == 1
    made = optrack("reduce", 1, "add", "-o", "small", "--json").json
    assert made["grid"] == [1, 1, 1] and made["good"].endswith("from spv, with the good run's kernel")


@pytest.mark.tools
def test_a_tests_wrong_launch_comes_from_the_good_runs_recording(optrack, opencl, intel_triton):
    cases = suite("""
        import torch, opencl_driver
        from sample_kernels import add
        def test_it():
            x, y, out = torch.ones(2800), torch.ones(2800), torch.zeros(2800)
            add[(3,)](x, y, out, 2800, 1024)
            torch.testing.assert_close(out, x + y)
    """)
    fault = "pyopencl.Program.__init__ = lambda self, context, module: build(self, context, subtracting(module))"
    lines = ["import pyopencl", "from launches import subtracting", "build = pyopencl.Program.__init__", fault]
    write("sitecustomize.py", "\n  ".join(["import os\nif os.environ.get('IGC_Fault'):", *lines]))
    optrack("run", *cases, "--env", "IGC_Fault=1")
    reply = optrack("reduce", 1, "test_it.py::test_it", "-o", "small")
    assert (reply.code, "--record" in reply.err) == (3, True)
    optrack("run", *cases, "--keep-values")
    # 1 - 1 leaves the zeros that were there, which only a good side can tell from a program that was dropped.
    made = optrack("reduce", 1, "test_it.py::test_it", "-o", "small", "--json").json
    assert (made["grid"], "1024 / 2800" in made["error"], bool(made["good"])) == ([1, 1, 1], True, True)


@pytest.mark.parametrize(
    ("after", "part", "whole", "expected"),
    [
        ([1, 2], [9, 0], [9, 2], [1, 0]),
        ([1, 2], [1, 0], [1, 9], [1, 0]),
        # Both programs add to the first element; and the second element is never written.
        ([2, 0], [1, 0], [9, 0], None),
        ([1, 2], [9, 0], [9, 0], None),
    ],
)
def test_what_a_part_of_a_grid_should_leave(after, part, whole, expected):
    found = inferred([np.array(each, "f4").tobytes() for each in ([0, 0], after, part, whole)], 4)
    assert (found and np.frombuffer(found, "f4").tolist()) == expected
