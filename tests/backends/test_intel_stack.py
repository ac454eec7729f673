"""Finding Intel's driver stack and toggles, on the real libraries of two IGCs and of the compute runtime."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from real import fetched, need, suite
from stored import store_run

from optrack.backends import intel_stack
from optrack.backends.intel_stack import driver_stack, oneapi_stack
from optrack.backends.variables import toggles_in
from optrack.model.errors import InputError
from optrack.runner.detect.devices import choose_device

OLD_IGC, NEW_IGC = ("igc-old", "libigc.so.1"), ("igc-new", "libigc.so.2")
OLD_RUNTIME, NEW_OCLOC = ("igc-old", "libze_intel_gpu.so.1"), ("igc-new", "libocloc.so")


def library(tool, name):
    return fetched(f"{tool}/root/usr/lib/x86_64-linux-gnu/{name}")


def loading(*libraries):
    """An environment with these on the library path, in this order, and without the C libraries beside them."""
    for tool, name in libraries:
        Path(f"with-{name}").mkdir(exist_ok=True)
        if not Path(f"with-{name}", name).exists():
            Path(f"with-{name}", name).symlink_to(library(tool, name))
    return {**os.environ, "LD_LIBRARY_PATH": ":".join(os.path.abspath(f"with-{name}") for _, name in libraries)}


@pytest.mark.tools
@pytest.mark.parametrize(
    ("libraries", "igc"),
    [
        ((NEW_IGC, OLD_IGC, OLD_RUNTIME), "1.0.12504.6+local."),
        ((OLD_IGC, NEW_IGC, NEW_OCLOC), "2.40."),
        ((OLD_IGC, NEW_IGC), "1.0.12504.6+local."),
        ((NEW_IGC, OLD_IGC), "2.40."),
    ],
)
def test_of_two_igcs_the_one_that_the_runtime_opens_is_named(libraries, igc):
    assert driver_stack(loading(*libraries))["igc"].startswith(igc)


@pytest.mark.tools
def test_a_driver_with_a_part_swapped_in_has_no_agama(monkeypatch):
    need(next(Path("/usr/lib").glob("*/libigc.so.1"), None), "libigc1")
    installed = intel_stack._package_version
    monkeypatch.setattr(
        intel_stack, "_package_version", lambda name: "26.22.38646.6-0" if name == "intel-ocloc" else installed(name)
    )
    assert driver_stack(loading())["agama"] == "38646.6"
    for swapped in (OLD_IGC, NEW_IGC, OLD_RUNTIME):
        assert driver_stack(loading(swapped)).get("agama") is None


def test_sycl_is_the_library_that_the_python_under_test_has_loaded(tmp_path):
    def stack(folder, release):
        """Laid out as Intel's wheels are, with the compiler's own mark."""
        (tmp_path / folder).mkdir()
        source = f'const char* mark = "Intel(R) oneAPI DPC++/C++ Compiler {release} ({release}.20261118)";'
        files = [tmp_path / folder / name for name in ("libsycl.so.9", "libur_loader.so.0")]
        for file, rest in zip(files, (".0.0", ".12.0"), strict=True):
            subprocess.run(["g++", "-xc++", "-shared", "-o", file, "-"], input=source, text=True, check=True)
            shutil.copy(file, f"{file}{rest}")
        Path(f"{files[0]}.0.0-gdb.py").touch()
        probe = (
            "import ctypes, sys; from optrack.worker.vendors.intel import VENDOR; list(map(ctypes.CDLL, sys.argv[1:]))"
        )
        command = [sys.executable, "-c", f"{probe}; print(VENDOR.probe(None))", *files]
        return oneapi_stack(ast.literal_eval(subprocess.check_output(command, text=True))["libraries"])

    old, new = stack("one venv", "2026.1.0"), stack("another", "2026.2.1")
    assert (old["oneapi"], new["oneapi"]) == ("2026.1.0", "2026.2.1")
    assert new["sycl"].startswith("9.0.0+local.") and new["unified_runtime"].startswith("0.12.0+local.")
    assert old["sycl"] != new["sycl"] and oneapi_stack({}) == {}


def test_a_baseline_from_before_oneapi_was_recorded_still_holds(optrack, db):
    base = store_run(db, {"a:bool:0": "pass"})
    db.execute("UPDATE runs SET stack = json_remove(stack, '$.oneapi', '$.sycl', '$.unified_runtime')")
    new = store_run(db, {"a:bool:0": "pass"}, stack={"oneapi": "2025.3.1", "sycl": "8.0.0"})
    store_run(db, {"a:bool:0": "mismatch"}, stack={"oneapi": "2026.2.1", "sycl": "9.0.0"})
    assert base.baseline_key == new.baseline_key and optrack("flips", 1, 2, "--json").json["changed"] == {}
    assert set(optrack("flips", 2, 3, "--json").json["changed"]) == {"oneapi", "sycl"}
    assert "oneAPI" in optrack("explain", 2, 3, "a:bool:0", "--json").json["attribution"]


@pytest.mark.tools
def test_debug_keys_are_toggles_where_the_runtime_reads_them():
    keys = {"ForceLargeGrfCompilationMode": "1", "MakeAllBuffersResident": "1", "NodeOrdinal": "4"}
    always = {"ZEX_NUMBER_OF_CCS": "0:4"}
    env = {**loading(OLD_RUNTIME), **keys, **always, "ImageVersion": "20261201.1", "ZE_AFFINITY_MASK": "0"}
    assert toggles_in(env) == always
    assert toggles_in({**env, "NEOReadDebugKeys": "1"}) == {**keys, **always, "NEOReadDebugKeys": "1"}


def test_a_run_records_the_debug_keys_of_its_shell(optrack, monkeypatch):
    toggles = {"NEOReadDebugKeys": "1", "ForceLargeGrfCompilationMode": "1", "ZEX_NUMBER_OF_CCS": "0:4"}
    for name, value in toggles.items():
        monkeypatch.setenv(name, value)
    reply = optrack("run", *suite("def test_a(): assert os.environ['ForceLargeGrfCompilationMode']"), "--json")
    assert (reply.code, reply.json["runs"][0]["env"]) == (0, toggles)


def masks(mask, selector, gpus=2):
    probe = {
        "torch": {"built_for": "xpu"},
        "gpus": [{"name": "Intel(R) Arc(TM) B580", "driver": "1", "capabilities": {}}] * gpus,
    }
    return choose_device("xpu", probe, {"ZE_AFFINITY_MASK": mask, "ONEAPI_DEVICE_SELECTOR": selector}).masks


@pytest.mark.parametrize(
    ("mask", "selector", "narrowed"),
    [
        ("", "level_zero:2,3", ["level_zero:2", "level_zero:3"]),
        ("4,5,6", "level_zero:2,0", ["level_zero:0", "level_zero:2"]),
        ("", "opencl:cpu;LEVEL_ZERO:10;level_zero:9", ["level_zero:9;opencl:cpu", "level_zero:10;opencl:cpu"]),
        ("", "*:1,3", ["*:1", "*:3"]),
        ("", "level_zero:gpu;!level_zero:0", ["level_zero:1;!level_zero:0", "level_zero:2;!level_zero:0"]),
        ("", "!*:1", ["*:0;!*:1", "*:2;!*:1"]),
        ("", "level_zero:1.*", ["level_zero:1.0", "level_zero:1.1"]),
    ],
)
def test_a_selector_that_numbers_its_gpus_is_narrowed_and_gets_no_mask_on_top(mask, selector, narrowed):
    assert masks(mask, selector) == tuple({"ONEAPI_DEVICE_SELECTOR": each} for each in narrowed)


@pytest.mark.parametrize(
    ("mask", "selector", "narrowed"),
    [
        ("", "level_zero:gpu", ["0", "1"]),
        ("", "level_zero:*;opencl:1", ["0", "1"]),
        ("10, 2,2", "", ["2", "10"]),
        ("0.0,0.1,3.1", "", ["0.0,0.1", "3.1"]),
    ],
)
def test_otherwise_the_mask_is_narrowed_in_the_drivers_order(mask, selector, narrowed):
    assert masks(mask, selector) == tuple({"ZE_AFFINITY_MASK": each} for each in narrowed)


def test_gpus_that_cannot_be_told_apart_are_refused():
    assert masks("", "level_zero:*.*", gpus=1) == ({},)
    with pytest.raises(InputError, match=r"xpu:0 under ONEAPI_DEVICE_SELECTOR=level_zero:\*\.\*"):
        masks("", "level_zero:*.*")
