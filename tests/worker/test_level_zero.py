"""No Intel GPU takes part. The calls go to Intel's real driver in its AUB mode, which builds but executes nothing."""

import ast
import ctypes
import json
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import real

from optrack.backends.intel import BACKEND
from optrack.backends.intel_masks import SELECTOR, one_gpu
from optrack.worker.replay import xpu
from optrack.worker.replay.device import DeviceError, appended_arguments

LARGE = "-cl-intel-256-GRF-per-thread"
AUB_MODE = {
    "NEOReadDebugKeys": "1",
    # Only 1 keeps to this process. Other values look for a simulator on the network.
    "SetCommandStreamReceiver": "1",
    "UseAubStream": "0",
    "ProductFamilyOverride": "pvc",
    "HardwareInfoOverride": "2x4x8",
    "NEO_CACHE_PERSISTENT": "0",
    "ZE_ENABLE_VALIDATION_LAYER": "1",
    "ZE_ENABLE_PARAMETER_VALIDATION": "1",
}
TWO = struct.pack("i", 2)
ADD = ([1, 1, 1], bytes(24), [0, 8, 16, TWO])
SOFTMAX = ([5, 3, 2], bytes(16), [0, 8, TWO])


@pytest.fixture
def drive(intel_kernels):
    def run(name="add", launches=(ADD,), env=(), code=None, entry=None, **changes):
        libraries = real.fetched("level-zero") / "root/usr/lib/x86_64-linux-gnu"
        module = next(intel_kernels.glob(f"*/{name}.spv"))
        metadata = {**json.loads(module.with_suffix(".json").read_text()), **changes}
        # The driver needs a newer C library than the system may have, and brings it along.
        python = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, sys.executable, "-ISB"]
        done = subprocess.run(
            [*python, Path(__file__).with_name("drive_level_zero.py"), Path(xpu.__file__).parents[1]],
            input=repr((entry or name, module.read_bytes() if code is None else code, metadata, launches)),
            env={**AUB_MODE, "ZE_ENABLE_ALT_DRIVERS": str(libraries / "libze_intel_gpu.so.1"), **dict(env)},
            text=True,
            capture_output=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return ast.literal_eval(done.stdout.splitlines()[-1])

    return run


def launches_of(answer):
    return [call for call in answer["calls"] if call.startswith("launch")]


def module_taking(kinds):
    """SPIR-V with the parameters that a later Triton gives a kernel: P is a pointer, and L is shared memory."""
    text = [
        "OpCapability Addresses\nOpCapability Kernel\nOpMemoryModel Physical64 OpenCL",
        'OpEntryPoint Kernel %kernel "add"\n%void = OpTypeVoid\n%I = OpTypeInt 32 0',
        "%P = OpTypePointer CrossWorkgroup %I\n%L = OpTypePointer Workgroup %I",
        f"%type = OpTypeFunction %void {' '.join(f'%{kind}' for kind in kinds)}\n%kernel = OpFunction %void None %type",
        *(f"%p{number} = OpFunctionParameter %{kind}" for number, kind in enumerate(kinds)),
        "%start = OpLabel",
        *(f"OpStore %p{number} %p{kinds.index('I')}" for number, kind in enumerate(kinds) if kind != "I"),
        "OpReturn\nOpFunctionEnd",
    ]
    command = [real.tool("spirv-as"), "--target-env", "spv1.0", "-", "-o", "-"]
    return subprocess.run(command, input="\n".join(text).encode(), capture_output=True, check=True).stdout


@pytest.mark.tools
def test_every_declaration_agrees_with_the_header(tmp_path):
    structures = [v for v in vars(xpu).values() if isinstance(v, type) and issubclass(v, ctypes.Structure)]
    constants = [name for name in vars(xpu) if name.startswith("ZE_")]
    assert structures and constants

    def same(declared, kind):
        yield f"sizeof({declared}) == {ctypes.sizeof(kind)}"
        typed = issubclass(kind, ctypes._Pointer)
        yield f"is_pointer_v<{declared}> == {int(typed or kind in (ctypes.c_void_p, ctypes.c_char_p))}"
        if typed:
            target = f"remove_const_t<remove_pointer_t<{declared}>>"
            yield from same(target, kind._type_)
            if kind._type_ in structures:
                yield f"is_same_v<{target}, {kind._type_.__name__}>"

    claims = [f"{name} == {getattr(xpu, name)}" for name in constants]
    claims += [f"offsetof(ze_group_count_t, groupCount{axis}) == {4 * n}" for n, axis in enumerate("XYZ")]
    for structure in structures:
        name = structure.__name__
        claims += [*same(name, structure), f"ZE_STRUCTURE_TYPE_{name[3:-2].upper()} == {structure().stype}"]
        for field, kind in structure._fields_:
            claims += same(f"decltype({name}::{field})", kind)
            claims.append(f"offsetof({name}, {field}) == {getattr(structure, field).offset}")
    for function, kinds in xpu.SIGNATURES.items():
        parameters = f"decltype(parameters({function}))"
        claims.append(f"tuple_size_v<{parameters}> == {len(kinds)}")
        for index, kind in enumerate(kinds):
            claims += same(f"tuple_element_t<{index}, {parameters}>", kind)
    lines = [
        "#include <level_zero/ze_api.h>\n#include <tuple>\nusing namespace std;",
        "template <class... A> tuple<A...> parameters(ze_result_t (*)(A...));",
        f"static_assert(sizeof(ze_result_t) == {ctypes.sizeof(ctypes.c_int)});",
        *(f"static_assert({claim});" for claim in claims),
        # The real loader must export each of them, too.
        f"void *used[] = {{{', '.join(f'(void *){function}' for function in xpu.SIGNATURES)}}};\nint main() {{}}",
    ]
    real.need(Path("/usr/include/level_zero/ze_api.h").exists(), "ze_api.h, from libze-dev")
    command = [real.tool("g++"), "-std=c++17", "-x", "c++", "-", "-o", tmp_path / "declarations", "-lze_loader"]
    done = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.tools
def test_each_launch_works_on_its_own_copy_of_memory(drive):
    in_place = ([7], b"twelve bytes", [4, 4, 4, TWO])
    answer = drive(launches=[ADD, in_place])
    assert answer["name"].startswith("Intel(R)")
    # This driver copies nothing.
    assert list(map(len, answer["memory"])) == [24, 12]
    assert answer["calls"] == [
        "build spirv []",
        *["write 24", "launch [] 1x1x1 of 128: +0 +8 +16 2", "read 24", "free"],
        *["write 12", "launch [] 7x1x1 of 128: +4 +4 +4 2", "read 12", "free"],
    ]


@pytest.mark.tools
@pytest.mark.parametrize(
    ("version", "kinds", "appended"),
    [
        ("3.3.0", None, "local=16"),
        ("3.5.0", "PPIPL", "null local=16"),
        ("3.7.1", "PPIPPL", "null null local=16"),
        ("3.8.0", "PPIPP", "null null"),
    ],
)
def test_scratch_pointers_come_before_shared_memory(drive, version, kinds, appended):
    other = {"code": module_taking(kinds), "entry": "add"} if kinds else {}
    answer = drive("softmax", [SOFTMAX], triton_version=version, **other)
    assert (launches_of(answer), answer.get("error")) == ([f"launch [] 5x3x2 of 128: +0 +8 2 {appended}"], None)


@pytest.mark.parametrize(
    ("metadata", "fitting"),
    [
        ({"triton_version": "3.3.1", "shared": 0}, {0: (0, 0)}),
        ({"triton_version": "3.3.1", "shared": 8}, {1: (0, 8)}),
        ({"triton_version": "3.4.0", "shared": 8}, {1: (0, 8), 2: (1, 8)}),
        ({"triton_version": "3.5.0", "shared": 0}, {1: (1, 0)}),
        ({"triton_version": "3.5.0", "shared": 0, "profile_scratch_size": 0}, {2: (2, 0)}),
        ({"triton_version": "3.10.0+git1", "shared": 8}, {2: (2, 0), 3: (2, 8)}),
        ({}, {0: (0, 0), 1: (1, 0)}),
    ],
)
def test_only_the_counts_of_the_kernels_own_triton_fit(metadata, fitting):
    for extra in range(-1, 5):
        if extra in fitting:
            assert appended_arguments(metadata, 4, 4 + extra) == fitting[extra]
        else:
            with pytest.raises(DeviceError, match=f"takes {4 + extra} arguments, but the launch gives 4"):
                appended_arguments(metadata, 4, 4 + extra)


@pytest.mark.tools
def test_a_kept_binary_is_timed_on_new_memory_by_the_kernels_timestamps(drive):
    answer = drive(launches=[], env={"TIME": repr(ADD)})
    # This GPU's clock ticks every 83 ns.
    assert answer["times"] == [8.3, 16.6, 24.9]
    timed = ["write 24", "launch [] 1x1x1 of 128: +0 +8 +16 2"]
    assert answer["calls"] == ["build spirv []", "build native []", *timed * 3]


@pytest.mark.tools
def test_a_missing_argument_is_not_made_up(drive):
    answer = drive(launches=[(*ADD[:2], [0, 8, 16])])
    assert (
        answer["error"] == "DeviceError: the kernel takes 4 arguments, but the launch gives 3 and its Triton appends 0"
    )
    assert answer["calls"] == ["build spirv []", "write 24"]


@pytest.mark.tools
def test_a_zebin_of_ocloc_is_loaded_as_it_is_though_it_spills(drive, intel_kernels, tmp_path):
    module = next(intel_kernels.glob("*/scan.spv"))
    options = ["-spirv_input", "-device", "pvc", "-output", "scan", "-output_no_suffix", "--format", "zebin"]
    subprocess.run([real.fetched("igc-new/ocloc"), "compile", "-file", module, *options], cwd=tmp_path, check=True)
    answer = drive("scan", [SOFTMAX], code=(tmp_path / "scan.bin").read_bytes(), triton_version="3.4.0")
    assert answer["spill"] > 1000
    assert answer["calls"][:3] == ["build native []", "write 16", "launch [] 5x3x2 of 128: +0 +8 2 local=512"]


@pytest.mark.parametrize(
    ("version", "changes", "tolerated"),
    [
        ("3.3.1", {}, float("inf")),
        ("3.3.1", {"generate_native_code": True}, 0),
        ("3.4.0", {}, 1000),
        ("3.8.0", {"generate_native_code": True}, 1000),
        ("3.9.0", {}, 0),
        ("3.9.0", {"is_lts": False, "threads_per_warp": 32}, 2175),
    ],
)
def test_each_triton_tolerates_its_own_spill(version, changes, tolerated):
    assert xpu._tolerated_spill({"triton_version": version, **changes}) == tolerated


@pytest.mark.tools
@pytest.mark.parametrize(
    ("name", "version", "failing", "changes", "builds", "flags"),
    [
        ("scan", "3.3.1", "", {}, 1, ""),
        ("scan", "3.4.0", "", {"build_flags": "-cl-mad-enable"}, 2, f"-cl-mad-enable {LARGE}"),
        ("scan", "3.9.0", "large", {}, 2, ""),
        ("scan", "3.8.0", "", {"grf_mode": "128", "build_flags": "-cl-intel-128-GRF-per-thread"}, 1, None),
        ("add", "3.9.0", "", {}, 1, ""),
        ("add", "3.7.1", "small", {}, 2, LARGE),
        ("add", "3.8.0", "", {"grf_mode": "default", "build_flags": f" {LARGE}"}, 1, ""),
    ],
)
def test_the_build_that_runs_is_the_one_triton_would_run(drive, name, version, failing, changes, builds, flags):
    """`scan` really spills, unless it has the larger register file."""
    flags = changes["build_flags"] if flags is None else flags
    answer = drive(name, [], {"FAIL": failing}, triton_version=version, **changes)
    assert (answer["flags"], sum(call.startswith("build") for call in answer["calls"])) == (flags, builds)
    assert f"destroy [{flags}]" not in answer["calls"]
    assert (answer["spill"] > 1000) == (name == "scan" and LARGE not in flags)


def classes_of(error):
    return [name for name, pattern in BACKEND.errors.items() if re.search(pattern, error)]


@pytest.mark.tools
@pytest.mark.parametrize(("version", "builds"), [("3.7.0", 1), ("3.8.0", 2)])
def test_a_failed_build_gives_the_first_log(drive, version, builds):
    answer = drive(env={"FAIL": "small large"}, triton_version=version)
    assert answer["error"].startswith("BuildError: L0 runtime error: 0x70000004 in zeModuleCreate\n")
    assert "in kernel 'add': Unsupported required sub group size" in answer["error"]
    assert classes_of(answer["error"])[0] == "compile_error"
    assert len(answer["calls"]) == builds


@pytest.mark.tools
def test_a_module_without_the_kernel_is_a_build_error(drive):
    answer = drive(entry="subtract")
    assert answer["error"].startswith("BuildError: L0 runtime error: 0x78000011 in zeKernelCreate")
    assert answer["calls"][-1] == "destroy []"


@pytest.mark.tools
@pytest.mark.parametrize("function", ["zeModuleCreate", "zeCommandListAppendLaunchKernel", "zeEventHostSynchronize"])
def test_a_lost_device_is_a_driver_error(drive, function):
    error = drive(env={"LOSE_IN": function, "TIME": repr(ADD)})["error"]
    assert error == f"DeviceError: L0 runtime error: 0x70000001 in {function}"
    assert classes_of(error) == ["driver_error"]


@pytest.mark.tools
def test_the_selected_one_of_the_drivers_gpus_is_used(drive):
    answer = drive(env={"CreateMultipleRootDevices": "3", SELECTOR: "level_zero:2"})
    assert (answer["gpu"], answer.get("error")) == (2, None)


@pytest.mark.parametrize(
    ("selector", "gpu"),
    [
        ("", 0),
        ("level_zero:gpu", 0),
        ("opencl:1;level_zero:*", 0),
        ("Level_Zero:2,1", 1),
        ("!level_zero:0", 1),
        ("*:*;!*:0,1", 2),
        (one_gpu({SELECTOR: "level_zero:0,2;opencl:0"}, 1)[SELECTOR], 2),
        (one_gpu({SELECTOR: "!level_zero:0"}, 1)[SELECTOR], 2),
    ],
)
def test_the_gpu_is_the_one_that_sycl_would_take(monkeypatch, selector, gpu):
    monkeypatch.setenv(SELECTOR, selector)
    assert xpu._selected(3) == gpu


@pytest.mark.parametrize(
    ("selector", "gpus", "reason"),
    [
        ("level_zero:3", 3, "leaves no GPU"),
        ("opencl:gpu", 3, "leaves no GPU"),
        ("level_zero:0.1", 3, "only whole GPUs"),
        ("level_zero:*;!level_zero:0.0", 3, "only whole GPUs"),
        ("", 0, "shows no GPU"),
    ],
)
def test_no_other_gpu_is_taken_instead(monkeypatch, selector, gpus, reason):
    monkeypatch.setenv(SELECTOR, selector)
    with pytest.raises(DeviceError, match=reason):
        xpu._selected(gpus)
