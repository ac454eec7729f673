"""Hashes, diffs and validation of what Intel's real Triton makes, read by the real SPIRV-Tools."""

import json
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from real import fetched, tool, write
from stored import attempt, store_run

from optrack.backends.vendors import backend_of
from optrack.compare.explain import explain
from optrack.diagnose.subjects import test as reproducer
from optrack.kernels.hashing import normalize
from optrack.model.results import Artifact
from optrack.model.text import digest
from optrack.model.variant import Variant
from optrack.runner.target import Target

CASE = "_chunk_cat:float64:7"
STAGES = ("ttir", "ttgir", "llir", "spv")
SAMPLES = Path(__file__).parents[2] / "scripts/sample_kernels.py"


def stage_of(cache, kernel, stage):
    return next(cache.glob(f"*/{kernel}.{stage}")).read_bytes()


def store(db, symptom, kept=True, **stages):
    artifacts = [
        Artifact("k", stage, digest(normalize(stage, text)), text if kept else None) for stage, text in stages.items()
    ]
    return store_run(db, {CASE: attempt("", symptom, artifacts=tuple(artifacts))})


def changes(lines):
    return [line for line in lines if line[0] in "+-" and line[:3] not in ("+++", "---")]


@pytest.fixture(scope="module")
def edited_kernels(tmp_path_factory):
    """The same kernels from other lines of another file, with another factor in chunk_f64."""
    folder = tmp_path_factory.mktemp("edited")
    script = folder / "elsewhere.py"
    script.write_text("\n\n\n" + SAMPLES.read_text().replace("1.5 * tl.load", "2.5 * tl.load"))
    env = {**os.environ, "PYTHONPATH": str(fetched("triton-intel"))}
    subprocess.run([sys.executable, script, folder / "cache"], env=env, check=True)
    return folder / "cache"


@pytest.fixture
def healthy(intel_kernels):
    tool("spirv-dis")
    return stage_of(intel_kernels, "chunk_f64", "spv")


def reassembled(module, pattern, replacement):
    text = subprocess.check_output([tool("spirv-dis"), "--no-indent", "--raw-id", "-"], input=module).decode()
    edited, count = re.subn(pattern, replacement, text, count=1)
    assert count
    command = [tool("spirv-as"), "--target-env", "spv1.4", "--preserve-numeric-ids", "-o", "-", "-"]
    return subprocess.check_output(command, input=edited.encode())


def predicated(module):
    """With its one masked load as Triton 3.6 and later make it: a capability, and an opcode of its own."""
    words, at, loads = list(struct.unpack(f"<{len(module) // 4}I", module)), 5, []
    while at < len(words):
        loads += [at] if words[at] & 0xFFFF == 61 else []
        at += words[at] >> 16
    _, kind, result, pointer, *memory = words[loads[-1] : loads[-1] + 6]
    words[loads[-1] : loads[-1] + 6] = [8 << 16 | 6258, kind, result, pointer, pointer, pointer, *memory]
    words[5:5] = [2 << 16 | 17, 6257]
    return struct.pack(f"<{len(words)}I", *words)


@pytest.mark.tools
@pytest.mark.parametrize("stage", STAGES)
def test_a_kernels_place_is_noise_and_its_code_is_not(intel_kernels, edited_kernels, stage):
    for kernel in ("add", "softmax", "matmul", "scan", "chunk_f64"):
        here, there = (stage_of(cache, kernel, stage) for cache in (intel_kernels, edited_kernels))
        assert here != there
        assert (normalize(stage, here) == normalize(stage, there)) is (kernel != "chunk_f64")


@pytest.mark.tools
@pytest.mark.parametrize("first", STAGES)
def test_the_first_difference_and_its_diff(db, intel_kernels, edited_kernels, healthy, first):
    good = {stage: stage_of(intel_kernels, "chunk_f64", stage) for stage in STAGES}
    bad = good | {stage: stage_of(edited_kernels, "chunk_f64", stage) for stage in STAGES[STAGES.index(first) :]}
    found = explain(db, store(db, "pass", **good), store(db, "mismatch", **bad), CASE)
    lines = changes(found.diff)
    assert found.first_diff == first and 2 <= len(lines) <= 6
    assert all(re.search(r"1[._]5" if line[0] == "-" else r"2[._]5", line) for line in lines)


@pytest.mark.tools
def test_a_complaint_that_healthy_kernels_get_is_left_out(optrack, db, intel_kernels, healthy):
    assert b"TypeVector" in subprocess.run([tool("spirv-val"), "-"], input=healthy, capture_output=True).stderr
    # It has the same flaw on another line, in a vector of another type.
    other = stage_of(intel_kernels, "softmax", "spv")
    store(db, "pass", spv=healthy), store(db, "mismatch", spv=other)
    assert optrack("explain", 1, 2, CASE, "--json").json["spirv_validation"] == {}


@pytest.mark.tools
def test_a_complaint_that_only_the_bad_side_gets_is_shown(optrack, db, healthy):
    store(db, "pass", spv=healthy)
    store(db, "compile_error", spv=reassembled(healthy, r"OpCapability Float64\n", ""))
    store(db, "compile_error", spv=b"not SPIR-V")
    assert "Float64" in optrack("explain", 1, 2, CASE, "--json").json["spirv_validation"]["k"]
    assert "spirv-val on k: error" in optrack("explain", 1, 3, CASE).out
    assert optrack("explain", 2, 1, CASE, "--json").json["spirv_validation"] == {}


@pytest.mark.tools
def test_without_the_good_sides_text_no_complaint_is_known_to_be_new(db, intel_kernels, healthy):
    base = store(db, "pass", kept=False, spv=stage_of(intel_kernels, "add", "spv"))
    assert explain(db, base, store(db, "mismatch", spv=healthy), CASE).validation == {}


@pytest.mark.tools
def test_predicated_loads_are_diffed_whatever_the_age_of_the_tools(db, healthy):
    found = explain(db, store(db, "pass", spv=healthy), store(db, "mismatch", spv=predicated(healthy)), CASE)
    capability, removed, added = changes(found.diff)
    assert re.match(r"-%\d+ = OpLoad %v1double %\d+ Aligned 8", removed)
    assert re.match(r"\+%\d+ = OpPredicatedLoadINTEL %v1double %\d+ %\d+ %\d+ ", added)
    if "PredicatedIOINTEL" not in capability:
        assert "SPIRV-Tools 2026.3 or later" in capability
        assert found.validation["k"].startswith("not checked; predicated loads")


@pytest.mark.tools
def test_any_unknown_instruction_is_listed_and_a_truncated_module_is_not(db, healthy):
    base, later = store(db, "pass", spv=healthy), healthy + struct.pack("<3I", 3 << 16 | 65000, 7, 9)
    assert changes(explain(db, base, store(db, "crash", spv=later), CASE).diff) == ["+OpUnknown(65000) 7 9"]
    assert "no installed disassembler" in explain(db, base, store(db, "crash", spv=later[:-4]), CASE).diff[-1]


@pytest.mark.tools
def test_without_the_tools_it_says_so(db, edited_kernels, healthy, monkeypatch):
    base, new = store(db, "pass", spv=healthy), store(db, "pass", spv=stage_of(edited_kernels, "chunk_f64", "spv"))
    monkeypatch.setenv("PATH", "")
    found = explain(db, base, new, CASE)
    assert found.validation == {} and "no installed disassembler" in found.diff[-1]


@pytest.mark.torch
def test_another_driver_is_no_change_in_inductors_source():
    from torch._inductor.runtime.hints import DeviceProperties

    def source(driver, name="Intel(R) Arc(TM) A770 Graphics", size=64):
        # On XPU, `cc` is all of torch.xpu.get_device_capability(), in the order of its names.
        cc = {
            "driver_version": driver,
            "name": name,
            "platform_name": "Intel(R) oneAPI Unified Runtime over Level-Zero",
        }
        cc |= {"sub_group_sizes": [8, 16, 32], "vendor": "Intel(R) Corporation", "version": driver}
        device = DeviceProperties("xpu", 0, 32, cc, warp_size=32)
        return normalize("source", f"triton_meta={ {'device': device, 'constants': {'N': (size,)}} },\n".encode())

    assert source("1.6.33578+15") == b"triton_meta={'device': DeviceProperties(), 'constants': {'N': (64,)}},\n"
    assert source("1.13.35563+7") == source("1.6.33578+15") == source("1", 'it\'s "odd" :)') != source("1", size=32)


@pytest.mark.tools
def test_each_kernels_dump_for_spirv_runner_has_its_own_module(tmp_path):
    """Triton's own dump code, given what its launcher would give it, on two kernels of one name."""
    repro = write(
        "repro.py",
        f"""
        import collections, os, runpy, sys, tempfile, torch
        assert __name__ == "__main__" and sys.argv[1:] == ["direct"]
        samples = runpy.run_path({str(SAMPLES)!r})
        with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
            for block in (128, 256):
                kernel = samples["compile_kernel"](samples["add"], "*fp32 *fp32 *fp32", block)
                open(f"{{block}}.spv", "wb").write(kernel.asm["spv"])
                launcher = object.__new__(samples["backends"]["intel"].driver.__init__.__globals__["XPULauncher"])
                launcher.constants, launcher.signature = kernel.src.constants, kernel.src.signature
                launcher.mod = collections.namedtuple("Device", "launch")(len)
                arguments = *torch.ones(3, 1024), 1024, block
                launcher(1024 // block, 1, 1, 0, 0, kernel.packed_metadata, None, None, None, *arguments)
        """,
    )
    dumps = backend_of("xpu").dumps
    env = {name: value.format(tmp_path) for name, value in dumps.variables.items()}
    target = Target(given=Variant({"PYTHONPATH": str(fetched("triton-intel"))}))
    trial = reproducer.tried(repro.parent, "direct", target, 60, env, dumps.script)
    assert trial.symptom == "pass", trial.output
    files = list(tmp_path.glob("spirv-runner/*/args_data.json"))
    assert len(files) == 2
    for file in files:
        launch = json.loads(file.read_text())
        assert (file.parent / launch["spv_name"]).read_bytes() == Path(f"{1024 // launch['gridX']}.spv").read_bytes()
        assert (file.parent / "tensor_2.pt").is_file()
