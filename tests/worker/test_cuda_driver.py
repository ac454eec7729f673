"""No NVIDIA GPU takes part. The calls go to a stand-in driver that is compiled against the real cuda.h."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest
import real

from optrack.worker.replay import cuda

pytestmark = pytest.mark.tools

#: Its one kernel adds a scalar to a number in memory, and takes as many microseconds as that number then is.
DRIVER = r"""
#include <cuda.h>
#include <cassert>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#undef cuEventElapsedTime
#define OK return CUDA_SUCCESS
struct CUevent_st { float at; bool done; };
static std::map<CUdeviceptr, std::string> held;
static std::map<CUevent, bool> events;
static CUdeviceptr next = 0x7f0000000000;
static float now;
static bool busy;
static char *at(CUdeviceptr address, size_t size) {
    auto block = --held.upper_bound(address);
    assert(address - block->first + size <= block->second.size());
    return &block->second[address - block->first];
}
CUresult cuInit(unsigned) { OK; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *, CUdevice) { OK; }
CUresult cuCtxSetCurrent(CUcontext) { OK; }
CUresult cuDeviceGetName(char *name, int, CUdevice) { strcpy(name, "GPU"); OK; }
CUresult cuModuleLoadData(CUmodule *, const void *) { OK; }
CUresult cuModuleGetFunction(CUfunction *out, CUmodule, const char *) { *out = (CUfunction)0x7e0000000000; OK; }
CUresult cuMemAlloc(CUdeviceptr *out, size_t size) { held[*out = next += 1ull << 32].resize(size); OK; }
CUresult cuMemAllocHost(void **out, size_t size) { *out = malloc(size); OK; }
CUresult cuMemFree(CUdeviceptr address) { assert(held.erase(address)); OK; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { memcpy(at(to, size), from, size); OK; }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { memcpy(to, at(from, size), size); OK; }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    assert(!stream);
    memcpy(at(to, size), at(from, size), size);
    now += 1000;
    OK;
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char, size_t size, CUstream stream) {
    assert(!stream && at(to, size) && size > 50 << 20);
    now += 1000;
    busy = true;
    OK;
}
CUresult cuEventCreate(CUevent *out, unsigned flags) { assert(flags == CU_EVENT_DEFAULT); *out = new CUevent_st; OK; }
CUresult cuEventRecord(CUevent event, CUstream stream) { assert(!stream); *event = {now}; events[event]; OK; }
CUresult cuEventSynchronize(CUevent last) {
    for (auto &each : events) each.first->done |= each.first->at <= last->at;
    OK;
}
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    assert(start->done && end->done);
    *milliseconds = (end->at - start->at) / 1000;
    OK;
}
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned ty,
                        unsigned tz, unsigned shared, CUstream stream, void **values, void **extra) {
    assert(function == (CUfunction)0x7e0000000000 && x == 5 && y == 3 && z == 2 && threads == 128 && ty * tz == 1);
    assert(shared == 16 && !stream && !extra && !*(CUdeviceptr *)values[2]);
    // An idle GPU would wait for the host's call.
    now += (busy ? 0 : 500) + (*(int *)at(*(CUdeviceptr *)values[0], 4) += *(int *)values[1]);
    busy = false;
    OK;
}
"""
DRIVE = """
import struct, sys
sys.path.append(sys.argv[1])
from replay.cuda import DEVICE
device = DEVICE()
metadata = {"shared": 16, "num_warps": 4, "target": {"warp_size": 32}, "global_scratch_size": 0}
kernel = device.load("add", b"cubin", metadata)
base = device.allocate(12)
def given(*numbers):
    return [base + 4, struct.pack("i", 256)], lambda: device.write(base, struct.pack(f"{len(numbers)}i", *numbers))
arguments, fill = given(1, 2)
fill()
device.launch(kernel, [5, 3, 2], arguments)
device.copy(base + 8, base, 4)
print([
    struct.unpack("3i", device.read(base, 12)),
    [round(each) for each in device.time(kernel, [5, 3, 2], *given(1, 44), 2)],
    [round(each) for each in device.time(kernel, [5, 3, 2], *given(1, 144, 0), 3)],
    device.binary(kernel),
])
"""


def test_only_the_kernel_is_timed_and_always_on_new_memory(tmp_path):
    headers = real.fetched("triton-nvidia") / "triton/backends/nvidia/include"
    command = [real.tool("g++"), "-x", "c++", "-", "-I", headers, "-shared", "-fPIC", "-o", tmp_path / "libcuda.so.1"]
    built = subprocess.run(command, input=DRIVER, text=True, capture_output=True)
    assert built.returncode == 0, built.stderr
    done = subprocess.run(
        [sys.executable, "-ISB", "-c", DRIVE, Path(cuda.__file__).parents[1]],
        env={"LD_LIBRARY_PATH": str(tmp_path)},
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr
    assert ast.literal_eval(done.stdout) == [(1, 258, 1), [300, 300], [400, 400, 400], b"cubin"]
