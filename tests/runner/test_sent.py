"""An ordinary run records each kernel's build and statistics, from a real Triton."""

import base64
import os
from pathlib import Path

import pytest
from real import fetched, outcomes_of, suite

from optrack.backends.ocloc import OCLOC
from optrack.backends.ptxas import PTXAS
from optrack.kernels.triton_input import stored_input
from optrack.runner.sent import read_sent
from optrack.store import interned, kernels

pytestmark = pytest.mark.tools

SUITE = """
    from sample_kernels import KERNELS, compile_kernel

    @pytest.mark.parametrize("cache", ["cold", "warm"])
    def test_compile(cache):
        for options in {options}:
            compile_kernel(*KERNELS[{kernel}], **options)
"""
ADD, SCAN = 0, 4


@pytest.fixture
def recorded(optrack, db):
    def record(triton, kernel, options, *more):
        path = os.pathsep.join([str(fetched(triton)), str(Path(__file__).parents[2] / "scripts")])
        optrack("run", "-j", 1, "--env", f"PYTHONPATH={path}", *more, *suite(SUITE.format(**locals())))
        return list(kernels.of_run(db, 1).values())

    return record


def test_each_build_of_one_name_is_a_kernel_with_its_own_statistics(recorded, db, tmp_path):
    options = [{"num_warps": 1, "enable_fp_fusion": False}, {"num_warps": 8}]
    dump = ("--env", "TRITON_KERNEL_DUMP=1", "--env", f"TRITON_DUMP_DIR={tmp_path / 'dump'}")
    uses = recorded("triton-nvidia", ADD, options, *dump)
    assert [len(use.cases) for use in uses] == [2, 2]
    wide, narrow = sorted((use.kernel for use in uses), key=lambda kernel: kernel.build.flags)
    assert (wide.name, wide.build.flags, narrow.build.flags) == ("add", "-lineinfo", "-lineinfo --fmad=false")
    assert narrow.stats.registers > wide.stats.registers and wide.build.arch == "sm_90a"
    assert PTXAS.flaw(interned.text(db, wide.input_hash)) is None


def test_a_kernel_that_fails_to_build_is_still_recorded(recorded, optrack):
    (use,) = recorded("triton-nvidia", ADD, [{"ptx_options": "--no-such-option"}])
    assert set(outcomes_of(optrack).values()) == {"fail"}
    assert (use.kernel.build.arch, use.kernel.binary_hash, use.kernel.stats) == ("sm_90a", None, None)


def test_spirv_with_no_binary_has_a_build_and_no_statistics(recorded, db, intel_kernels):
    ((kernel, _),) = recorded("triton-intel", SCAN, [{"grf_mode": "large"}])
    assert kernel.build.flags == "-cl-intel-256-GRF-per-thread" and kernel.build.shared_bytes and not kernel.stats
    assert interned.text(db, kernel.input_hash) == next(intel_kernels.glob("*/scan.spv")).read_bytes()


def test_native_code_in_the_spv_file_is_recorded_as_both_stages(recorded, db, monkeypatch):
    monkeypatch.setenv("PATH", str(fetched("igc-new")), prepend=os.pathsep)
    ((kernel, _),) = recorded("triton-intel", SCAN, [{"generate_native_code": True}])
    # Triton has built it a second time, because it spilled.
    assert kernel.build.flags == "" and kernel.stats.registers == 256
    module, binary = (interned.text(db, key) for key in (kernel.input_hash, kernel.binary_hash))
    assert OCLOC.flaw(module) is None and OCLOC.unpack(binary) == (module, binary)


def test_a_kernel_that_is_compiled_from_ir_keeps_its_name(nvidia_kernels):
    content = base64.b64encode(next(nvidia_kernels.glob("*/add.ptx")).read_bytes()).decode()
    sent = read_sent([{"folder": "f", "kernel": "@add", "stage": "ptx", "content": content}], "/cache")
    assert (sent.kernels[0].name, sent.artifacts[0].kernel) == ("add", "add")


def test_a_second_copy_without_triton_ir_does_not_take_the_place_of_the_first(intel_kernels):
    folder = next(intel_kernels.glob("*/add.json")).parent

    def copy(name, *suffixes):
        contents = {suffix: base64.b64encode((folder / f"add.{suffix}").read_bytes()).decode() for suffix in suffixes}
        stages = {"metadata" if suffix == "json" else suffix: content for suffix, content in contents.items()}
        return [{"folder": name, "kernel": "add", "stage": stage, "content": text} for stage, text in stages.items()]

    sent = read_sent([*copy("cache", "json", "ttir", "spv"), *copy("note", "json", "spv")], "/cache")
    kept = stored_input(sent.kernels[0], {each.hash: each.content for each in sent.artifacts}.get)
    assert kept.texts == {"ttir": (folder / "add.ttir").read_bytes()}
