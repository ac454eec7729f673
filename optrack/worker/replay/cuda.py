"""Launches a cubin through NVIDIA's driver API."""

from __future__ import annotations

import ctypes
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref, c_float, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from .device import SCRATCH, Argument, BuildError, Descriptor, DeviceError, Unsupported, group_size

_MAX_DYNAMIC_SHARED_SIZE, _SHARED_WITHOUT_ASKING = 8, 48 << 10
#: Filled before each timed launch. That empties the L2 cache, and keeps the GPU busy while the launch is queued.
_FILLER_BYTES, _FILLS = 128 << 20, 2
_OUT_OF_MEMORY, _SMALL_BYTES = 2, 2 << 20
_TENSOR_MAP_BYTES, _NOT_INTERLEAVED, _L2_PROMOTION_128_BYTES = 128, 0, 2
#: Triton's metadata has the device's numbers for the element types, and the driver's differ for these.
_TENSOR_MAP_TYPES = {8: 10, 9: 8, 10: 9}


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
        self._allocations: dict[str, tuple[int, int]] = {}
        #: The blocks that small launches use, and whether each is in use.
        self._small: dict[int, bool] = {}
        self._pinned, self._pinned_bytes = c_void_p(), _SMALL_BYTES
        self._call("cuMemAllocHost_v2", byref(self._pinned), c_size_t(self._pinned_bytes))
        self._events: list[c_void_p] = []

    def _call(self, function: str, *arguments: Any, error: type[Exception] = DeviceError) -> None:
        self._check(getattr(self._library, function)(*arguments), function, error)

    def _check(self, status: int, function: str, error: type[Exception] = DeviceError) -> None:
        if status:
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

    def _allocate(self, size: int) -> int:
        address = c_uint64()
        if (status := self._library.cuMemAlloc_v2(byref(address), c_size_t(size))) == _OUT_OF_MEMORY:
            raise Unsupported(f"It needs {size >> 20:,} MiB of memory, which is not free.")
        self._check(status, "cuMemAlloc_v2")
        return address.value

    def allocate(self, size: int) -> int:
        """Asking the driver would take longer than a small launch."""
        if size > _SMALL_BYTES:
            return self._allocate(size)
        address = next((at for at, used in self._small.items() if not used), 0) or self._allocate(_SMALL_BYTES)
        self._small[address] = True
        return address

    def free(self, address: int) -> None:
        if address in self._small:
            self._small[address] = False
        else:
            self._call("cuMemFree_v2", c_uint64(address))

    def _standing(self, use: str, size: int) -> int:
        """Each use keeps its memory until it needs more."""
        address, held = self._allocations.get(use, (0, 0))
        if size > held:
            if held:
                self.free(self._allocations.pop(use)[0])
            self._allocations[use] = (address := self._allocate(size)), size
        return address

    def write(self, address: int, content: bytes) -> None:
        self._call("cuMemcpyHtoD_v2", c_uint64(address), content, c_size_t(len(content)))

    def copy(self, to: int, source: int, size: int) -> None:
        self._call("cuMemcpyDtoDAsync_v2", c_uint64(to), c_uint64(source), c_size_t(size), None)

    def read(self, address: int, size: int) -> Any:
        """Into pinned memory, which is several times as quick. The copy waits for the kernel, and reports its fault."""
        if size > self._pinned_bytes:
            self._call("cuMemFreeHost", self._pinned)
            self._pinned_bytes = 1 << (size - 1).bit_length()
            self._call("cuMemAllocHost_v2", byref(self._pinned), c_size_t(self._pinned_bytes))
        self._call("cuMemcpyDtoH_v2", self._pinned, c_uint64(address), c_size_t(size))
        return (ctypes.c_char * size).from_address(self._pinned.value or 0)

    def _tensor_map(self, given: Descriptor, layout: Mapping[str, Any] | None) -> bytes:
        if not layout:
            raise Unsupported("It was recorded with a tensor descriptor that this build of it does not take.")
        rank, room = len(given.shape), ctypes.create_string_buffer(2 * _TENSOR_MAP_BYTES)
        start = -ctypes.addressof(room) % _TENSOR_MAP_BYTES
        # The driver lists the dimensions from the innermost, and leaves that one's stride out.
        shape = [given.shape[-1] * (2 if layout.get("fp4_padded") else 1), *given.shape[-2::-1]]
        strides = [stride * layout["elem_size"] for stride in given.strides[-2::-1]]
        self._call(
            "cuTensorMapEncodeTiled",
            byref(room, start),
            *(_TENSOR_MAP_TYPES.get(layout["elem_type"], layout["elem_type"]), rank, c_uint64(given.address)),
            *((c_uint64 * rank)(*each) for each in (shape, strides)),
            *((c_uint32 * rank)(*each) for each in (layout["block_size"][::-1], [1] * rank)),
            *(_NOT_INTERLEAVED, layout["swizzle"], _L2_PROMOTION_128_BYTES, given.padding == "nan"),
        )
        return room.raw[start : start + _TENSOR_MAP_BYTES]

    def _launcher(self, kernel: _Kernel, grid: Sequence[int], arguments: Sequence[Argument]) -> Callable[[], None]:
        metadata, layouts = kernel.metadata, iter(kernel.metadata.get("tensordesc_meta") or ())
        needs = {key: (metadata[key] or 0) * math.prod(grid) for key in SCRATCH if key in metadata}
        scratch = [size and self._standing(key, size) for key, size in needs.items()]

        def packed(given: Argument) -> bytes:
            if isinstance(given, Descriptor):
                return self._tensor_map(given, next(layouts, None))
            return given if isinstance(given, bytes) else struct.pack("Q", given)

        values = list(map(packed, (*arguments, *scratch)))
        if kernel.sizes not in (None, sizes := list(map(len, values))):
            raise DeviceError(f"The kernel takes arguments of {kernel.sizes} bytes, and the launch gives {sizes}.")
        # The array keeps the values alive. The driver reads as many bytes of each as the kernel takes.
        pointers = (ctypes.c_char_p * len(values))(*(value.ljust(8, b"\0") for value in values))
        shape = (*grid, group_size(metadata), 1, 1, metadata["shared"])
        return lambda: self._call("cuLaunchKernel", kernel.function, *shape, None, pointers, None)

    def launch(self, kernel: _Kernel, grid: Sequence[int], arguments: Sequence[Argument]) -> None:
        self._launcher(kernel, grid, arguments)()

    def time(
        self, kernel: _Kernel, grid: Sequence[int], arguments: Sequence[Argument], reset: Callable[[], None], count: int
    ) -> list[float]:
        filler, start = c_uint64(self._standing("filler", _FILLER_BYTES)), self._launcher(kernel, grid, arguments)
        while len(self._events) < 2 * count:
            self._call("cuEventCreate", byref(event := c_void_p()), 0)
            self._events.append(event)
        spans = list(zip(self._events[:count], self._events[count:]))
        for before, after in spans:
            reset()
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
