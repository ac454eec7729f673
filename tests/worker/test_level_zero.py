"""No Intel GPU takes part. The declarations are held to the real ze_api.h, and the calls go to a stand-in loader."""

import ast
import ctypes
import json
import os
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

#: Shows a device that is no GPU and a GPU on one driver, and two GPUs on another. It reads a kernel's parameters from
#: its SPIR-V, holds the arguments to them, and does the work of `add`. The processor cannot touch its device pointers.
LOADER = r"""
#include <level_zero/ze_api.h>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>
using std::string;
#define OK ZE_RESULT_SUCCESS
#define ENTER if (setting("LOSE_IN") == __func__) return ZE_RESULT_ERROR_DEVICE_LOST
#define IS(p, type) assert((p)->stype == ZE_STRUCTURE_TYPE_##type && !(p)->pNext)
#define SAY(format, ...) fprintf(stderr, format "\n", ##__VA_ARGS__)
static string setting(const char *name) { return getenv(name) ? getenv(name) : ""; }

struct _ze_driver_handle_t { uint32_t first; } drivers[] = {{0}, {2}};
struct _ze_device_handle_t { const char *name; } devices[] = {{"NPU"}, {"GPU 0"}, {"GPU 1"}, {"GPU 2"}};
struct _ze_context_handle_t { ze_driver_handle_t driver; } context;
struct _ze_command_list_handle_t {} commands;
struct _ze_module_build_log_handle_t { string text; };
struct _ze_module_handle_t { string code, flags; };
struct _ze_kernel_handle_t { string name, flags, kinds; std::map<uint32_t, string> values; uint32_t group; };
struct _ze_event_pool_handle_t {} pool;
struct _ze_event_handle_t { bool signalled; uint64_t launches; } event;
static const uint64_t BASE = 0xff00000000200000;
static string memory;
static bool allocated;
static char *on_device(uint64_t address, size_t size) {
    assert(allocated && address >= BASE && address - BASE + size <= memory.size());
    return &memory[address - BASE];
}

ze_result_t zeInit(ze_init_flags_t flags) { ENTER; assert(flags == ZE_INIT_FLAG_GPU_ONLY); return OK; }
ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *out) {
    for (uint32_t i = 0; out && i < *count; i++) out[i] = &drivers[i];
    *count = setting("NO_GPU").empty() ? 2 : 0;
    return OK;
}
ze_result_t zeDeviceGet(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *out) {
    for (uint32_t i = 0; out && i < *count; i++) out[i] = &devices[driver->first + i];
    *count = 2;
    return OK;
}
ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t *out) {
    IS(out, DEVICE_PROPERTIES);
    out->type = device == devices ? ZE_DEVICE_TYPE_VPU : ZE_DEVICE_TYPE_GPU;
    strcpy(out->name, device->name);
    out->timerResolution = 80;
    out->kernelTimestampValidBits = 32;
    return OK;
}
ze_result_t zeDeviceGetCommandQueueGroupProperties(
    ze_device_handle_t, uint32_t *count, ze_command_queue_group_properties_t *out) {
    for (uint32_t i = 0; out && i < *count; i++) {
        IS(out + i, COMMAND_QUEUE_GROUP_PROPERTIES);
        out[i].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY | i * ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
    }
    *count = 2;
    return OK;
}
ze_result_t zeContextCreate(ze_driver_handle_t driver, const ze_context_desc_t *desc, ze_context_handle_t *out) {
    IS(desc, CONTEXT_DESC);
    (*out = &context)->driver = driver;
    return OK;
}
ze_result_t zeCommandListCreateImmediate(
    ze_context_handle_t c, ze_device_handle_t d, const ze_command_queue_desc_t *desc, ze_command_list_handle_t *out) {
    IS(desc, COMMAND_QUEUE_DESC);
    assert((d - devices) / 2 == c->driver - drivers);
    assert(desc->ordinal == 1 && desc->mode == ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS);
    *out = &commands;
    return OK;
}
ze_result_t zeModuleCreate(ze_context_handle_t, ze_device_handle_t, const ze_module_desc_t *desc,
                           ze_module_handle_t *out, ze_module_build_log_handle_t *log) {
    ENTER;
    IS(desc, MODULE_DESC);
    string code((const char *)desc->pInputModule, desc->inputSize), flags = desc->pBuildFlags;
    bool native = desc->format == ZE_MODULE_FORMAT_NATIVE;
    string size = flags.find("256") == string::npos ? "small" : "large";
    SAY("build %s [%s]", native ? "native" : "spirv", flags.c_str());
    *log = new _ze_module_build_log_handle_t{"error: the " + size + " build failed"};
    // A zebin holds the SPIR-V that it was made from.
    size_t start = code.find("\x03\x02\x23\x07");
    if (start == string::npos || native != (start > 0) || setting("FAIL").find(size) != string::npos)
        return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
    (*log)->text = "";
    *out = new _ze_module_handle_t{code.substr(start), flags};
    return OK;
}
ze_result_t zeModuleBuildLogGetString(ze_module_build_log_handle_t log, size_t *size, char *text) {
    if (text) { assert(*size > log->text.size()); strcpy(text, log->text.c_str()); }
    *size = log->text.size() + 1;
    return OK;
}
ze_result_t zeModuleBuildLogDestroy(ze_module_build_log_handle_t log) { delete log; return OK; }
ze_result_t zeModuleGetNativeBinary(ze_module_handle_t module, size_t *size, uint8_t *out) {
    string binary = "\177ELF" + module->code;
    if (out) { assert(*size == binary.size()); memcpy(out, binary.data(), *size); }
    *size = binary.size();
    return OK;
}
ze_result_t zeEventPoolCreate(ze_context_handle_t, const ze_event_pool_desc_t *desc, uint32_t count,
                              ze_device_handle_t *on, ze_event_pool_handle_t *out) {
    IS(desc, EVENT_POOL_DESC);
    assert(desc->flags == (ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP) && desc->count);
    assert(count == 1 && *on == devices + 1);
    *out = &pool;
    return OK;
}
ze_result_t zeEventCreate(ze_event_pool_handle_t in, const ze_event_desc_t *desc, ze_event_handle_t *out) {
    IS(desc, EVENT_DESC);
    assert(in == &pool && desc->index == 0);
    *out = &event;
    return OK;
}
ze_result_t zeEventHostSynchronize(ze_event_handle_t e, uint64_t timeout) {
    ENTER;
    assert(e->signalled && timeout == UINT64_MAX);
    return OK;
}
// Each launch takes 100 ticks more than the last, and the second runs over the end of the clock's 32 bits.
ze_result_t zeEventQueryKernelTimestamp(ze_event_handle_t e, ze_kernel_timestamp_result_t *out) {
    assert(e->signalled);
    uint32_t start = e->launches == 2 ? UINT32_MAX - 7 : 5;
    *out = {};
    out->global.kernelStart = start;
    out->global.kernelEnd = uint32_t(start + 100 * e->launches);
    return OK;
}
ze_result_t zeEventHostReset(ze_event_handle_t e) { e->signalled = false; return OK; }
ze_result_t zeModuleDestroy(ze_module_handle_t module) { SAY("destroy [%s]", module->flags.c_str()); return OK; }
ze_result_t zeKernelDestroy(ze_kernel_handle_t kernel) { kernel->name = "destroyed"; return OK; }
ze_result_t zeKernelCreate(ze_module_handle_t module, const ze_kernel_desc_t *desc, ze_kernel_handle_t *out) {
    IS(desc, KERNEL_DESC);
    enum { EntryPoint = 15, TypeInt = 21, TypePointer = 32, Function = 54, Parameter = 55, Label = 248, Workgroup = 4 };
    std::map<uint32_t, char> kind_of;
    uint32_t entry = 0, function = 0;
    string kinds;
    auto *w = (const uint32_t *)module->code.data() + 5, *end = w - 5 + module->code.size() / 4;
    for (; w < end && *w >> 16; w += *w >> 16) {
        uint32_t op = *w & 0xffff;
        if (op == EntryPoint && !strcmp((const char *)(w + 3), desc->pKernelName)) entry = w[2];
        if (op == TypeInt) kind_of[w[1]] = '0' + w[2] / 8;
        if (op == TypePointer) kind_of[w[1]] = w[2] == Workgroup ? 'L' : 'P';
        if (op == Function) function = w[2];
        if (op == Parameter && function == entry) kinds += kind_of[w[1]];
        if (op == Label && function == entry) {
            if (!setting("KINDS").empty()) kinds = setting("KINDS");
            *out = new _ze_kernel_handle_t{desc->pKernelName, module->flags, kinds};
            return OK;
        }
    }
    return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
}
ze_result_t zeKernelGetProperties(ze_kernel_handle_t kernel, ze_kernel_properties_t *out) {
    IS(out, KERNEL_PROPERTIES);
    out->numKernelArgs = kernel->kinds.size();
    out->spillMemSize = atoi(setting("SPILL").c_str());
    return OK;
}
ze_result_t zeKernelSetGroupSize(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z) {
    assert(y == 1 && z == 1);
    kernel->group = x;
    return OK;
}
ze_result_t zeKernelSetArgumentValue(ze_kernel_handle_t kernel, uint32_t index, size_t size, const void *value) {
    char kind = kernel->kinds.at(index);
    assert((kind == 'L') == !value);
    if (value && size != size_t(kind == 'P' ? 8 : kind - '0')) return ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE;
    uint64_t n = 0;
    if (value) memcpy(&n, value, size);
    if (kind == 'L') kernel->values[index] = "local=" + std::to_string(size);
    else if (kind == 'P') kernel->values[index] = n ? "+" + std::to_string(n - BASE) : "null";
    else kernel->values[index] = std::to_string(n);
    return OK;
}
ze_result_t zeMemAllocDevice(ze_context_handle_t, const ze_device_mem_alloc_desc_t *desc, size_t size, size_t alignment,
                             ze_device_handle_t, void **out) {
    ENTER;
    IS(desc, DEVICE_MEM_ALLOC_DESC);
    assert(size && !allocated && !(alignment & (alignment - 1)));
    memory.assign(size, '?');
    allocated = true;
    *out = (void *)BASE;
    return OK;
}
ze_result_t zeMemFree(ze_context_handle_t, void *at) { assert(at == (void *)BASE); allocated = false; return OK; }
ze_result_t zeCommandListAppendMemoryCopy(ze_command_list_handle_t list, void *to, const void *from, size_t size,
                                          ze_event_handle_t signal, uint32_t waits, ze_event_handle_t *) {
    ENTER;
    assert(list == &commands && !signal && !waits);
    if ((uint64_t)to >= BASE) memcpy(on_device((uint64_t)to, size), from, size);
    else memcpy(to, on_device((uint64_t)from, size), size);
    return OK;
}
ze_result_t zeCommandListAppendLaunchKernel(ze_command_list_handle_t list, ze_kernel_handle_t k,
    const ze_group_count_t *grid, ze_event_handle_t signal, uint32_t waits, ze_event_handle_t *) {
    ENTER;
    assert(list == &commands && !waits && k->values.size() == k->kinds.size());
    if (signal) {
        assert(!signal->signalled);
        *signal = {true, signal->launches + 1};
        SAY("timed on %g", *(float *)on_device(BASE, 4));
    }
    string all;
    for (auto &value : k->values) all += " " + value.second;
    SAY("launch %s [%s] %ux%ux%u of %u:%s", k->name.c_str(), k->flags.c_str(),
        grid->groupCountX, grid->groupCountY, grid->groupCountZ, k->group, all.c_str());
    for (int i = 0; k->name == "add" && i < stoi(k->values[3]); i++) {
        auto at = [&](int argument) { return (float *)on_device(BASE + stoi(k->values[argument]) + 4 * i, 4); };
        *at(2) = *at(0) + *at(1);
    }
    return OK;
}
"""

#: Imports the package on its own, in a Python with nothing installed.
DRIVE = """
import ast, os, sys
sys.path.append(sys.argv[1])
from replay.device import BuildError, DeviceError
from replay.xpu import DEVICE
name, code, metadata, launches = ast.literal_eval(sys.stdin.read())
answer = {}
try:
    device = DEVICE()
    answer["name"] = device.name
    kernel = device.load(name, code, metadata)
    answer["memory"] = [device.launch(kernel, *launch) for launch in launches]
    if "TIME" in os.environ:
        answer["times"] = device.time(device.load(name, device.binary(kernel), metadata), *launches[0], 3)
except (BuildError, DeviceError) as error:
    answer["error"] = f"{type(error).__name__}: {error}"
print(answer)
"""


def compile_against_header(source, output, *options):
    real.need(Path("/usr/include/level_zero/ze_api.h").exists(), "ze_api.h, from libze-dev")
    command = [real.tool("g++"), "-std=c++17", "-x", "c++", "-", "-o", output, *options]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr


def floats(*values):
    return struct.pack(f"{len(values)}f", *values)


TWO = struct.pack("i", 2)
ADD = ([1, 1, 1], floats(1, 2, 10, 20, 0, 0), [0, 8, 16, TWO])
SOFTMAX = ([5, 3, 2], floats(1, 2, 0, 0), [0, 8, TWO])


@pytest.fixture(scope="module")
def drive(tmp_path_factory, intel_kernels):
    folder = tmp_path_factory.mktemp("loader")
    compile_against_header(LOADER, folder / "libze_loader.so.1", "-shared", "-fPIC")

    def run(name="add", launches=(ADD,), env=(), code=None, entry=None, **changes):
        module = next(intel_kernels.glob(f"*/{name}.spv"))
        metadata = {**json.loads(module.with_suffix(".json").read_text()), **changes}
        done = subprocess.run(
            [sys.executable, "-ISB", "-c", DRIVE, Path(xpu.__file__).parents[1]],
            input=repr((entry or name, module.read_bytes() if code is None else code, metadata, launches)),
            env={"LD_LIBRARY_PATH": os.pathsep.join([str(folder), os.environ.get("LD_LIBRARY_PATH", "")]), **dict(env)},
            text=True,
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr
        return {**ast.literal_eval(done.stdout), "calls": done.stderr.splitlines()}

    return run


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
    compile_against_header("\n".join(lines), tmp_path / "declarations", "-lze_loader")


@pytest.mark.tools
def test_each_launch_works_on_its_own_copy_of_memory(drive):
    in_place = ([7], floats(1, 2, 3), [4, 4, 4, TWO])
    answer = drive(launches=[ADD, in_place, ([4, 0, 1], *ADD[1:]), ([1, 1, 1], b"", [0, 0, 0, bytes(4)])])
    assert answer["name"] == "GPU 0"
    assert answer["memory"] == [floats(1, 2, 10, 20, 11, 22), floats(1, 4, 6), ADD[1], b""]
    assert answer["calls"] == [
        "build spirv []",
        "launch add [] 1x1x1 of 128: +0 +8 +16 2",
        "launch add [] 7x1x1 of 128: +4 +4 +4 2",
        "launch add [] 1x1x1 of 128: +0 +0 +0 0",
    ]


@pytest.mark.tools
@pytest.mark.parametrize(
    ("version", "kinds", "appended"),
    [
        ("3.3.0", "", "local=16"),
        ("3.5.0", "PP4PL", "null local=16"),
        ("3.7.1", "PP4PPL", "null null local=16"),
        ("3.8.0", "PP4PP", "null null"),
    ],
)
def test_scratch_pointers_come_before_shared_memory(drive, version, kinds, appended):
    answer = drive("softmax", [SOFTMAX], {"KINDS": kinds}, triton_version=version)
    assert answer["calls"][-1] == f"launch softmax [] 5x3x2 of 128: +0 +8 2 {appended}"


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
    in_place = ([1, 1, 1], floats(3, 4), [0, 0, 0, TWO])
    answer = drive(launches=[in_place], env={"TIME": "1"})
    assert answer["times"] == [8.0, 16.0, 24.0]
    assert [call for call in answer["calls"][2:] if "launch" not in call] == ["build native []", *["timed on 3"] * 3]
    lost = drive(env={"TIME": "1", "LOSE_IN": "zeEventHostSynchronize"})
    assert lost["error"] == "DeviceError: L0 runtime error: 0x70000001 in zeEventHostSynchronize"


@pytest.mark.tools
def test_a_missing_argument_is_not_made_up(drive):
    answer = drive(launches=[(*ADD[:2], [0, 8, 16])])
    assert (
        answer["error"] == "DeviceError: the kernel takes 4 arguments, but the launch gives 3 and its Triton appends 0"
    )
    assert answer["calls"] == ["build spirv []"]


@pytest.mark.tools
def test_a_zebin_is_loaded_as_it_is(drive, intel_kernels, tmp_path):
    module = next(intel_kernels.glob("*/add.spv"))
    options = ["-spirv_input", "-device", "pvc", "-output", "add", "-output_no_suffix", "--format", "zebin"]
    subprocess.run([real.fetched("igc-new/ocloc"), "compile", "-file", module, *options], cwd=tmp_path, check=True)
    answer = drive(code=(tmp_path / "add.bin").read_bytes(), env={"SPILL": "5000"}, triton_version="3.4.0")
    assert answer["calls"][:-1] == ["build native []"]
    assert answer["memory"] == [floats(1, 2, 10, 20, 11, 22)]


@pytest.mark.tools
@pytest.mark.parametrize(
    ("version", "env", "changes", "flags"),
    [
        ("3.3.1", {"SPILL": "5000"}, {}, ""),
        ("3.3.1", {"SPILL": "64"}, {"generate_native_code": True}, LARGE),
        ("3.4.0", {"SPILL": "1000"}, {}, ""),
        ("3.4.0", {"SPILL": "1001"}, {"build_flags": "-cl-opt-disable"}, f"-cl-opt-disable {LARGE}"),
        ("3.8.0", {"SPILL": "1000"}, {"generate_native_code": True}, ""),
        ("3.9.0", {"SPILL": "64"}, {}, LARGE),
        ("3.9.0", {"SPILL": "64", "FAIL": "large"}, {}, ""),
        ("3.9.0", {"SPILL": "2175"}, {"is_lts": False, "threads_per_warp": 32}, ""),
        ("3.9.0", {"SPILL": "2176"}, {"is_lts": False, "threads_per_warp": 32}, LARGE),
        ("3.7.1", {"FAIL": "small"}, {}, LARGE),
        ("3.8.0", {}, {"grf_mode": "default", "build_flags": f" {LARGE}"}, ""),
        ("3.8.0", {"SPILL": "5000"}, {"grf_mode": "256", "build_flags": f" {LARGE}"}, LARGE),
    ],
)
def test_the_build_that_runs_is_the_one_triton_would_run(drive, version, env, changes, flags):
    kinds = "PPP4PP" if version > "3.6" else "PPP4"
    answer = drive(env={"KINDS": kinds, **env}, triton_version=version, **changes)
    assert answer["calls"][-1].startswith(f"launch add [{flags}] ")
    assert f"destroy [{flags}]" not in answer["calls"]


def classes_of(error):
    return [name for name, pattern in BACKEND.errors.items() if re.search(pattern, error)]


@pytest.mark.tools
@pytest.mark.parametrize(("version", "failing"), [("3.7.0", "small"), ("3.8.0", "small large")])
def test_a_failed_build_gives_the_first_log(drive, version, failing):
    error = drive(env={"FAIL": failing}, triton_version=version)["error"]
    assert error == "BuildError: L0 runtime error: 0x70000004 in zeModuleCreate\nerror: the small build failed"
    assert classes_of(error)[0] == "compile_error"


@pytest.mark.tools
def test_a_module_without_the_kernel_is_a_build_error(drive):
    answer = drive(entry="subtract")
    assert answer["error"] == "BuildError: L0 runtime error: 0x78000011 in zeKernelCreate"
    assert answer["calls"][-1] == "destroy []"


@pytest.mark.tools
@pytest.mark.parametrize(
    "function",
    [
        "zeInit",
        "zeModuleCreate",
        "zeMemAllocDevice",
        "zeCommandListAppendMemoryCopy",
        "zeCommandListAppendLaunchKernel",
    ],
)
def test_a_lost_device_is_a_driver_error(drive, function):
    error = drive(env={"LOSE_IN": function})["error"]
    assert error == f"DeviceError: L0 runtime error: 0x70000001 in {function}"
    assert classes_of(error) == ["driver_error"]


@pytest.mark.tools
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
def test_the_gpu_is_the_one_that_sycl_would_take(drive, selector, gpu):
    answer = drive(env={SELECTOR: selector})
    assert (answer["name"], answer.get("error")) == (f"GPU {gpu}", None)


@pytest.mark.tools
@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ({SELECTOR: "level_zero:3"}, "leaves no GPU"),
        ({SELECTOR: "opencl:gpu"}, "leaves no GPU"),
        ({SELECTOR: "level_zero:0.1"}, "only whole GPUs"),
        ({SELECTOR: "level_zero:*;!level_zero:0.0"}, "only whole GPUs"),
        ({"NO_GPU": "1"}, "shows no GPU"),
    ],
)
def test_no_other_gpu_is_taken_instead(drive, env, reason):
    answer = drive(env=env)
    assert "name" not in answer
    assert answer["error"].startswith("DeviceError") and reason in answer["error"]
