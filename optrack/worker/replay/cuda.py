"""Launches a cubin through NVIDIA's driver API."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_float, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from .device import Argument, BuildError, DeviceError, group_size

_MAX_DYNAMIC_SHARED_SIZE, _SHARED_WITHOUT_ASKING = 8, 48 << 10
#: Filled before each timed launch. That empties the L2 cache, and keeps the GPU busy while the launch is queued.
_FILLER_BYTES, _FILLS = 128 << 20, 2


class _Kernel(NamedTuple):
    function: c_void_p
    metadata: Mapping[str, Any]
    #: The size of each parameter. None where the driver is too old to say.
    sizes: list[int] | None
    code: bytes


class Cuda:
    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        context, name = c_void_p(), ctypes.create_string_buffer(256)
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self._call("cuCtxSetCurrent", context)
        self._call("cuDeviceGetName", name, len(name), 0)
        self.name = name.value.decode()
        self._allocations: dict[str, tuple[c_uint64, int]] = {}
        self._events: list[c_void_p] = []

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
        return _Kernel(function, metadata, self._parameter_sizes(function), code)

    def binary(self, kernel: _Kernel) -> bytes:
        return kernel.code

    def _allocated(self, use: str, size: int) -> c_uint64:
        """Each use keeps its memory until it needs more."""
        address, held = self._allocations.get(use, (c_uint64(), 0))
        if size > held:
            if held:
                self._call("cuMemFree_v2", address)
            self._call("cuMemAlloc_v2", byref(address), c_size_t(size))
            self._allocations[use] = address, size
        return address

    def _launcher(
        self, kernel: _Kernel, grid: Sequence[int], base: c_uint64, arguments: Sequence[Argument]
    ) -> Callable[[], None]:
        values = [each if isinstance(each, bytes) else struct.pack("Q", base.value + each) for each in arguments]
        # Triton appends a pointer for each kind of scratch memory that its version knows.
        values += [bytes(8) for key in ("global_scratch_size", "profile_scratch_size") if key in kernel.metadata]
        if kernel.sizes not in (None, sizes := list(map(len, values))):
            raise DeviceError(f"The kernel takes arguments of {kernel.sizes} bytes, and the launch gives {sizes}.")
        # The array keeps the values alive. The driver reads as many bytes of each as the kernel takes.
        pointers = (ctypes.c_char_p * len(values))(*(value.ljust(8, b"\0") for value in values))
        shape = (*grid, group_size(kernel.metadata), 1, 1, kernel.metadata["shared"])
        return lambda: self._call("cuLaunchKernel", kernel.function, *shape, None, pointers, None)

    def launch(self, kernel: _Kernel, grid: Sequence[int], memory: bytes, arguments: Sequence[Argument]) -> bytes:
        base, size = self._allocated("launch", len(memory)), c_size_t(len(memory))
        start, result = self._launcher(kernel, grid, base, arguments), ctypes.create_string_buffer(len(memory))
        self._call("cuMemcpyHtoD_v2", base, memory, size)
        start()
        # The copy waits for the kernel, and reports its fault.
        self._call("cuMemcpyDtoH_v2", result, base, size)
        return result.raw

    def time(
        self, kernel: _Kernel, grid: Sequence[int], memory: bytes, arguments: Sequence[Argument], count: int
    ) -> list[float]:
        base, original = self._allocated("launch", len(memory)), self._allocated("original", len(memory))
        filler, size = self._allocated("filler", _FILLER_BYTES), c_size_t(len(memory))
        start = self._launcher(kernel, grid, base, arguments)
        while len(self._events) < 2 * count:
            self._call("cuEventCreate", byref(event := c_void_p()), 0)
            self._events.append(event)
        spans = list(zip(self._events[:count], self._events[count:]))
        self._call("cuMemcpyHtoD_v2", original, memory, size)
        for before, after in spans:
            self._call("cuMemcpyDtoDAsync_v2", base, original, size, None)
            for _ in range(_FILLS):
                self._call("cuMemsetD8Async", filler, 0, c_size_t(_FILLER_BYTES), None)
            self._call("cuEventRecord", before, None)
            start()
            self._call("cuEventRecord", after, None)
        self._call("cuEventSynchronize", spans[-1][1])
        samples, milliseconds = [], c_float()
        for before, after in spans:
            self._call("cuEventElapsedTime", byref(milliseconds), before, after)
            samples.append(1000 * milliseconds.value)
        return samples


DEVICE = Cuda
