"""Intel's GPUs, through Level Zero and ctypes alone.

This has not run on an Intel GPU. It follows the source of Intel's Triton, and its tests hold it to ze_api.h and drive
it on Intel's real driver, in a mode that builds kernels and executes nothing.
"""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Callable, Mapping, Sequence
from ctypes import POINTER, c_char, c_char_p, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from functools import cached_property
from typing import Any, NamedTuple

from .device import (
    Argument,
    BuildError,
    DeviceError,
    Unsupported,
    appended_arguments,
    group_size,
    plain,
    triton_version,
)

ZE_INIT_FLAG_GPU_ONLY = ZE_DEVICE_TYPE_GPU = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE = 1
ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS = ZE_KERNEL_FLAG_FORCE_RESIDENCY = 1
ZE_MODULE_FORMAT_IL_SPIRV, ZE_MODULE_FORMAT_NATIVE = 0, 1
ZE_EVENT_POOL_FLAG_HOST_VISIBLE, ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, ZE_EVENT_SCOPE_FLAG_HOST = 1, 4, 4
ZE_RESULT_ERROR_DEVICE_LOST, ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET = 0x70000001, 0x70000006

_SELECTOR = "ONEAPI_DEVICE_SELECTOR"
_REGISTER_FLAG = re.compile(r" ?-cl-intel-(\d+-GRF-per-thread|enable-auto-large-GRF-mode)")
_ALIGNMENT, _FOREVER = 4096, 2**64 - 1


def _structure(name: str, stype: int, fields: str, /, **wider: Any) -> Any:
    """A structure of ze_api.h that sets its own `stype`. A field has 32 bits unless `wider` gives its type."""

    def start(self: Any, **values: Any) -> None:
        ctypes.Structure.__init__(self, stype, **values)

    own = [(field, wider.get(field, c_uint32)) for field in fields.split()]
    members = {"_fields_": [("stype", c_uint32), ("pNext", c_void_p), *own], "__init__": start}
    return type(f"ze_{name}_t", (ctypes.Structure,), members)


# fmt: off
DeviceProperties = _structure(
    "device_properties", 0x3,
    "type vendorId deviceId flags subdeviceId coreClockRate maxMemAllocSize maxHardwareContexts "
    "maxCommandQueuePriority numThreadsPerEU physicalEUSimdWidth numEUsPerSubslice numSubslicesPerSlice numSlices "
    "timerResolution timestampValidBits kernelTimestampValidBits uuid name",
    maxMemAllocSize=c_uint64, timerResolution=c_uint64, uuid=c_uint8 * 16, name=c_char * 256)
QueueGroup = _structure(
    "command_queue_group_properties", 0x6, "flags maxMemoryFillPatternSize numQueues",
    maxMemoryFillPatternSize=c_size_t)
ContextDesc = _structure("context_desc", 0xD, "flags")
QueueDesc = _structure("command_queue_desc", 0xE, "ordinal index flags mode priority")
EventPoolDesc = _structure("event_pool_desc", 0x10, "flags count")
EventDesc = _structure("event_desc", 0x11, "index signal wait")
MemoryDesc = _structure("device_mem_alloc_desc", 0x15, "flags ordinal")
ModuleDesc = _structure(
    "module_desc", 0x1B, "format inputSize pInputModule pBuildFlags pConstants",
    inputSize=c_size_t, pInputModule=c_char_p, pBuildFlags=c_char_p, pConstants=c_void_p)
KernelDesc = _structure("kernel_desc", 0x1D, "flags pKernelName", pKernelName=c_char_p)
KernelProperties = _structure(
    "kernel_properties", 0x1E,
    "numKernelArgs requiredGroupSizeX requiredGroupSizeY requiredGroupSizeZ requiredNumSubGroups requiredSubgroupSize "
    "maxSubgroupSize maxNumSubgroups localMemSize privateMemSize spillMemSize uuid",
    uuid=c_uint8 * 32)
# fmt: on

_HANDLE, _OUT, _COUNT, _EVENTS = c_void_p, POINTER(c_void_p), POINTER(c_uint32), (c_void_p, c_uint32, c_void_p)
_NO_EVENTS = (None, 0, None)
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "zeInit": (c_uint32,),
    "zeDriverGet": (_COUNT, _OUT),
    "zeDeviceGet": (_HANDLE, _COUNT, _OUT),
    "zeDeviceGetProperties": (_HANDLE, POINTER(DeviceProperties)),
    "zeDeviceGetCommandQueueGroupProperties": (_HANDLE, _COUNT, POINTER(QueueGroup)),
    "zeContextCreate": (_HANDLE, POINTER(ContextDesc), _OUT),
    "zeCommandListCreateImmediate": (_HANDLE, _HANDLE, POINTER(QueueDesc), _OUT),
    "zeModuleCreate": (_HANDLE, _HANDLE, POINTER(ModuleDesc), _OUT, _OUT),
    "zeModuleBuildLogGetString": (_HANDLE, POINTER(c_size_t), c_char_p),
    "zeModuleBuildLogDestroy": (_HANDLE,),
    "zeModuleGetNativeBinary": (_HANDLE, POINTER(c_size_t), c_char_p),
    "zeModuleDestroy": (_HANDLE,),
    "zeKernelCreate": (_HANDLE, POINTER(KernelDesc), _OUT),
    "zeKernelGetProperties": (_HANDLE, POINTER(KernelProperties)),
    "zeKernelSetGroupSize": (_HANDLE, c_uint32, c_uint32, c_uint32),
    "zeKernelSetArgumentValue": (_HANDLE, c_uint32, c_size_t, c_void_p),
    "zeKernelDestroy": (_HANDLE,),
    "zeMemAllocDevice": (_HANDLE, POINTER(MemoryDesc), c_size_t, c_size_t, _HANDLE, _OUT),
    "zeMemFree": (_HANDLE, c_void_p),
    "zeCommandListAppendMemoryCopy": (_HANDLE, c_void_p, c_void_p, c_size_t, *_EVENTS),
    "zeCommandListAppendLaunchKernel": (_HANDLE, _HANDLE, POINTER(c_uint32 * 3), *_EVENTS),
    "zeEventPoolCreate": (_HANDLE, POINTER(EventPoolDesc), c_uint32, _OUT, _OUT),
    "zeEventCreate": (_HANDLE, POINTER(EventDesc), _OUT),
    "zeEventHostSynchronize": (_HANDLE, c_uint64),
    "zeEventQueryKernelTimestamp": (_HANDLE, POINTER(c_uint64 * 4)),
    "zeEventHostReset": (_HANDLE,),
}


class _Kernel(NamedTuple):
    module: c_void_p
    handle: c_void_p
    properties: Any
    metadata: Mapping[str, Any]


def _selected(count: int) -> int:
    """Which of Level Zero's GPUs is torch's first. Only SYCL reads the selector, so the loader still shows them all."""
    selector = os.environ.get(_SELECTOR, "").strip()
    terms = [term.partition(":") for term in selector.lower().replace(" ", "").split(";") if term]

    def named(*backends: str) -> set[str]:
        return {entry for backend, _, entries in terms if backend in backends for entry in entries.split(",")}

    accepted = named("level_zero", "*") if any(backend[:1] != "!" for backend, _, _ in terms) else {"*"}
    discarded = named("!level_zero", "!*")
    if not all(re.fullmatch(r"0|[1-9][0-9]*|\*|gpu|cpu|fpga", entry) for entry in accepted | discarded):
        raise DeviceError(f"a replay can follow only whole GPUs in {_SELECTOR}={selector}; use ZE_AFFINITY_MASK")
    for index in range(count):
        names = {str(index), "*", "gpu"}
        if names & accepted and not names & discarded:
            return index
    raise DeviceError(f"{_SELECTOR}={selector} leaves no GPU of Level Zero" if count else "Level Zero shows no GPU")


def _most_registers(metadata: Mapping[str, Any]) -> int:
    device = metadata.get("target", {}).get("arch")
    is_cri = isinstance(device, dict) and device.get("arch") == "cri"
    return 512 if is_cri and triton_version(metadata)[:2] > (3, 8) else 256


def _tolerated_spill(metadata: Mapping[str, Any]) -> float:
    """How many spilled bytes this Triton accepts before it turns to a build with more registers."""
    release = triton_version(metadata)[:2] or (3, 9)
    if release > (3, 8) and metadata.get("is_lts") is False:
        # Sixteen dwords a lane, rounded down.
        return 17 * 4 * int(metadata.get("threads_per_warp") or 32) - 1
    if release > (3, 8) or (release < (3, 6) and metadata.get("generate_native_code")):
        return 0
    # 3.3 makes the second build as it loads, and then launches the first.
    return 1000 if release > (3, 3) else float("inf")


class LevelZero:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libze_loader.so.1")
            for function, types in SIGNATURES.items():
                getattr(self._library, function).argtypes = types
        except (OSError, AttributeError) as error:
            raise DeviceError(f"cannot load Level Zero: {error}") from None
        self._call("zeInit", ZE_INIT_FLAG_GPU_ONLY)
        gpus = []
        for driver in self._list("zeDriverGet", c_void_p):
            for device in self._list("zeDeviceGet", c_void_p, driver):
                self._call("zeDeviceGetProperties", device, properties := DeviceProperties())
                if properties.type == ZE_DEVICE_TYPE_GPU:
                    gpus.append((driver, device, properties))
        driver, self._device, self._properties = gpus[_selected(len(gpus))]
        self.name: str = self._properties.name.decode(errors="replace")
        self._context = self._create("zeContextCreate", driver, ContextDesc())
        groups = self._list("zeDeviceGetCommandQueueGroupProperties", QueueGroup, self._device)
        computing = [n for n, group in enumerate(groups) if group.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE]
        if not computing:
            raise DeviceError(f"{self.name} has no queue that runs kernels")
        # Whatever is appended to this list has finished when the call returns.
        queue = QueueDesc(ordinal=computing[0], mode=ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS)
        self._commands = self._create("zeCommandListCreateImmediate", self._context, self._device, queue)
        self._host = ctypes.create_string_buffer(1)

    def _call(self, function: str, *arguments: Any, failure: type[Exception] = DeviceError) -> None:
        if result := getattr(self._library, function)(*arguments):
            lost = result in (ZE_RESULT_ERROR_DEVICE_LOST, ZE_RESULT_ERROR_DEVICE_REQUIRES_RESET)
            raise (DeviceError if lost else failure)(f"L0 runtime error: {result:#x} in {function}")

    def _create(self, function: str, *arguments: Any, failure: type[Exception] = DeviceError) -> c_void_p:
        self._call(function, *arguments, handle := c_void_p(), failure=failure)
        return handle

    def _list(self, function: str, kind: Any, *owner: Any) -> list[Any]:
        self._call(function, *owner, count := c_uint32(), None)
        items = (kind * count.value)(*(kind() for _ in range(count.value)))
        self._call(function, *owner, count, items)
        return list(items[: count.value])

    def _text(self, log: c_void_p) -> str:
        size = c_size_t()
        if not log or self._library.zeModuleBuildLogGetString(log, size, None):
            return ""
        self._library.zeModuleBuildLogGetString(log, size, text := ctypes.create_string_buffer(size.value + 1))
        return text.value.decode(errors="replace")

    def _build(self, name: str, code: bytes, form: int, flags: str, metadata: Mapping[str, Any]) -> _Kernel:
        source = ModuleDesc(format=form, inputSize=len(code), pInputModule=code, pBuildFlags=flags.encode())
        entry = KernelDesc(flags=ZE_KERNEL_FLAG_FORCE_RESIDENCY, pKernelName=name.encode())
        module, log = c_void_p(), c_void_p()
        try:
            self._call("zeModuleCreate", self._context, self._device, source, module, log, failure=BuildError)
            handle = self._create("zeKernelCreate", module, entry, failure=BuildError)
        except BuildError as error:
            if module:
                self._library.zeModuleDestroy(module)
            raise BuildError(f"{error}\n{self._text(log)}".strip()) from None
        finally:
            if log:
                self._library.zeModuleBuildLogDestroy(log)
        self._call("zeKernelGetProperties", handle, properties := KernelProperties())
        return _Kernel(module, handle, properties, metadata)

    def load(self, name: str, code: bytes, metadata: Mapping[str, Any]) -> _Kernel:
        flags = metadata.get("build_flags") or ""
        if code.startswith(b"\x7fELF"):
            return self._build(name, code, ZE_MODULE_FORMAT_NATIVE, flags, metadata)
        # Where the user left the choice to Triton, the flag only tells of the compiler that made the recording.
        if metadata.get("grf_mode") == "default" or isinstance(metadata.get("grf_mode"), (list, tuple)):
            flags = _REGISTER_FLAG.sub("", flags)
        chosen = _REGISTER_FLAG.search(flags)

        def build(extra: str = "") -> _Kernel:
            return self._build(name, code, ZE_MODULE_FORMAT_IL_SPIRV, f"{flags} {extra}".strip(), metadata)

        try:
            first: _Kernel | BuildError = build()
        except BuildError as error:
            # From 3.7.1 on, a build that fails is tried again too.
            if chosen or () < triton_version(metadata) < (3, 7, 1):
                raise
            first = error
        if isinstance(first, _Kernel) and (chosen or first.properties.spillMemSize <= _tolerated_spill(metadata)):
            return first
        try:
            second = build(f"-cl-intel-{_most_registers(metadata)}-GRF-per-thread")
        except BuildError:
            if isinstance(first, BuildError):
                raise first from None
            return first
        if isinstance(first, _Kernel):
            self._call("zeKernelDestroy", first.handle)
            self._call("zeModuleDestroy", first.module)
        return second

    def binary(self, kernel: _Kernel) -> bytes:
        self._call("zeModuleGetNativeBinary", kernel.module, size := c_size_t(), None)
        self._call("zeModuleGetNativeBinary", kernel.module, size, code := ctypes.create_string_buffer(size.value))
        return code.raw

    def allocate(self, size: int) -> int:
        # A driver has several codes for a size that it cannot give, and none of them harms the device.
        described = self._context, MemoryDesc(), size, _ALIGNMENT, self._device
        return self._create("zeMemAllocDevice", *described, failure=Unsupported).value or 0

    def free(self, address: int) -> None:
        self._call("zeMemFree", self._context, address)

    def write(self, address: int, content: bytes) -> None:
        self._call("zeCommandListAppendMemoryCopy", self._commands, address, content, len(content), *_NO_EVENTS)

    def copy(self, to: int, source: int, size: int) -> None:
        self._call("zeCommandListAppendMemoryCopy", self._commands, to, source, size, *_NO_EVENTS)

    def read(self, address: int, size: int) -> Any:
        if size > len(self._host):
            self._host = ctypes.create_string_buffer(size)
        self._call("zeCommandListAppendMemoryCopy", self._commands, self._host, address, size, *_NO_EVENTS)
        return memoryview(self._host)[:size]

    def _launcher(
        self, kernel: _Kernel, grid: Sequence[int], arguments: Sequence[Argument]
    ) -> Callable[[c_void_p | None], None]:
        """What launches the kernel and signals an event."""
        pointers, local = appended_arguments(kernel.metadata, len(arguments), kernel.properties.numKernelArgs)
        given = [*plain(arguments, kernel.metadata), *[0] * pointers]
        for index, value in enumerate(bytes(c_void_p(each)) if isinstance(each, int) else each for each in given):
            self._call("zeKernelSetArgumentValue", kernel.handle, index, len(value), value)
        if local:
            self._call("zeKernelSetArgumentValue", kernel.handle, len(given), local, None)
        self._call("zeKernelSetGroupSize", kernel.handle, group_size(kernel.metadata), 1, 1)
        launch = "zeCommandListAppendLaunchKernel", self._commands, kernel.handle, (c_uint32 * 3)(*[*grid, 1, 1][:3])
        return lambda event: self._call(*launch, event, 0, None)

    def launch(self, kernel: _Kernel, grid: Sequence[int], arguments: Sequence[Argument]) -> None:
        self._launcher(kernel, grid, arguments)(None)

    @cached_property
    def _event(self) -> c_void_p:
        described = EventPoolDesc(flags=ZE_EVENT_POOL_FLAG_HOST_VISIBLE | ZE_EVENT_POOL_FLAG_KERNEL_TIMESTAMP, count=1)
        pool = self._create("zeEventPoolCreate", self._context, described, 1, c_void_p(self._device))
        return self._create("zeEventCreate", pool, EventDesc(wait=ZE_EVENT_SCOPE_FLAG_HOST))

    def time(
        self, kernel: _Kernel, grid: Sequence[int], arguments: Sequence[Argument], reset: Callable[[], None], count: int
    ) -> list[float]:
        samples, start = [], self._launcher(kernel, grid, arguments)
        for _ in range(count):
            reset()
            start(self._event)
            self._call("zeEventHostSynchronize", self._event, _FOREVER)
            # The start and the end by the device's global clock come first. That clock wraps round.
            self._call("zeEventQueryKernelTimestamp", self._event, stamps := (c_uint64 * 4)())
            self._call("zeEventHostReset", self._event)
            ticks = (stamps[1] - stamps[0]) % (1 << self._properties.kernelTimestampValidBits)
            # In this version of the structure, the resolution is in nanoseconds.
            samples.append(ticks * self._properties.timerResolution / 1000)
        return samples


DEVICE = LevelZero
