"""Launches a cubin through NVIDIA's driver API."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Mapping, Sequence
from ctypes import byref, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from .device import Argument, BuildError, DeviceError, group_size

_MAX_DYNAMIC_SHARED_SIZE, _SHARED_WITHOUT_ASKING = 8, 48 << 10


class _Kernel(NamedTuple):
    function: c_void_p
    metadata: Mapping[str, Any]
    #: The size of each parameter. None where the driver is too old to say.
    sizes: list[int] | None


class Cuda:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        context, name = c_void_p(), ctypes.create_string_buffer(256)
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self._call("cuCtxSetCurrent", context)
        self._call("cuDeviceGetName", name, len(name), 0)
        self.name = name.value.decode()
        self._memory, self._size = c_uint64(), 0

    def _call(self, function: str, *arguments: Any, error: type[Exception] = DeviceError) -> None:
        if status := getattr(self._library, function)(*arguments):
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, byref(text))
            raise error(f"CUDA driver error: {(text.value or b'unknown').decode()} ({status} from {function})")

    def _parameter_sizes(self, function: c_void_p) -> list[int] | None:
        if not hasattr(self._library, "cuFuncGetParamInfo"):
            return None
        sizes: list[int] = []
        offset, size = c_size_t(), c_size_t()
        while not self._library.cuFuncGetParamInfo(function, c_size_t(len(sizes)), byref(offset), byref(size)):
            sizes.append(size.value)
        return sizes

    def load(self, name: str, code: bytes, metadata: Mapping[str, Any]) -> _Kernel:
        module, function = c_void_p(), c_void_p()
        self._call("cuModuleLoadData", byref(module), code, error=BuildError)
        self._call("cuModuleGetFunction", byref(function), module, name.encode(), error=BuildError)
        if metadata["shared"] > _SHARED_WITHOUT_ASKING:
            self._call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED_SIZE, metadata["shared"], error=BuildError)
        return _Kernel(function, metadata, self._parameter_sizes(function))

    def launch(self, kernel: _Kernel, grid: Sequence[int], memory: bytes, arguments: Sequence[Argument]) -> bytes:
        size = c_size_t(len(memory))
        if len(memory) > self._size:
            if self._size:
                self._call("cuMemFree_v2", self._memory)
            self._call("cuMemAlloc_v2", byref(self._memory), size)
            self._size = len(memory)
        values = [
            each if isinstance(each, bytes) else struct.pack("Q", self._memory.value + each) for each in arguments
        ]
        # Triton appends a pointer for each kind of scratch memory that its version knows.
        values += [bytes(8) for key in ("global_scratch_size", "profile_scratch_size") if key in kernel.metadata]
        if kernel.sizes not in (None, sizes := list(map(len, values))):
            raise DeviceError(f"The kernel takes arguments of {kernel.sizes} bytes, and the launch gives {sizes}.")
        held = [ctypes.create_string_buffer(value, 8) for value in values]
        pointers = (c_void_p * len(held))(*map(ctypes.addressof, held))
        group, result = (group_size(kernel.metadata), 1, 1), ctypes.create_string_buffer(len(memory))
        self._call("cuMemcpyHtoD_v2", self._memory, memory, size)
        self._call("cuLaunchKernel", kernel.function, *grid, *group, kernel.metadata["shared"], None, pointers, None)
        # The copy waits for the kernel, and reports its fault.
        self._call("cuMemcpyDtoH_v2", result, self._memory, size)
        return result.raw


DEVICE = Cuda
