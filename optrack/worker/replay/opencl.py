"""Builds and launches SPIR-V on any OpenCL device."""

from __future__ import annotations

import re
import struct
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from .device import Argument, BuildError, DeviceError, Unsupported, appended_arguments, group_size

_OP_EXTENSION, _OP_EXECUTION_MODE, _OP_CAPABILITY = 10, 16, 17
_KERNEL_ATTRIBUTES, _MAX_WORKGROUP_SIZE = 5892, 5893
#: A missing built-in function, such as those of a GPU's matrix unit, is found only when the code is linked.
_LACKS_FEATURE = re.compile(r"(?i)unsupported|not supported|does not support|unimplemented function|symbols not found")


def devices() -> list[Any]:
    return [device for platform in cl.get_platforms() for device in platform.get_devices()]


def is_gpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.GPU)


def _without_size_hint(module: bytes) -> bytes:
    """Triton states its largest work-group, which changes no result, and which Intel's CPU runtime refuses."""
    kept, at = [module[:20]], 20
    while at < len(module):
        instruction = module[at : at + 4 * (int.from_bytes(module[at + 2 : at + 4], "little") or 1)]
        opcode, _, first, second = struct.unpack_from("<HHII", instruction.ljust(12, b"\0"))
        at += len(instruction)
        if not (
            (opcode, first) == (_OP_CAPABILITY, _KERNEL_ATTRIBUTES)
            or (opcode, second) == (_OP_EXECUTION_MODE, _MAX_WORKGROUP_SIZE)
            or (opcode == _OP_EXTENSION and b"SPV_INTEL_kernel_attributes" in instruction)
        ):
            kept.append(instruction)
    return b"".join(kept)


class OpenCl:
    def __init__(self, index: int = 0) -> None:
        warnings.simplefilter("ignore", cl.CompilerWarning)
        self._device = devices()[index]
        self.name = self._device.name.strip()
        self._context = cl.Context([self._device])
        self._queue = cl.CommandQueue(self._context)

    def load(self, name: str, code: bytes, metadata: Mapping[str, Any]) -> Any:
        device = self._device
        # Only shared virtual memory lets an argument point into the middle of a buffer.
        if "SPIR-V" not in getattr(device, "il_version", "") or not device.svm_capabilities:
            raise Unsupported("It needs an OpenCL device with SPIR-V and shared virtual memory.")
        if group_size(metadata) > device.max_work_group_size or metadata["shared"] > device.local_mem_size:
            raise Unsupported("It needs a larger work-group or more local memory.")
        # Triton's flags are for Intel's GPU compiler.
        module, flags = (code, metadata.get("build_flags") or "") if is_gpu(device) else (_without_size_hint(code), "")
        try:
            return cl.Kernel(cl.Program(self._context, module).build(flags), name), metadata
        except cl.Error as error:
            lacking = [line.strip() for line in str(error).splitlines() if _LACKS_FEATURE.search(line)]
            raise (Unsupported(lacking[0]) if lacking else BuildError(str(error))) from error

    def launch(self, kernel: Any, grid: Sequence[int], memory: bytes, arguments: Sequence[Argument]) -> bytes:
        function, metadata = kernel
        try:
            shared = cl.csvm_empty(self._context, len(memory), np.uint8, alignment=128)
            cl.enqueue_copy(self._queue, cl.SVM(shared), np.frombuffer(bytearray(memory), np.uint8))
            values: list[Any] = [each if isinstance(each, bytes) else cl.SVM(shared[each:]) for each in arguments]
            null_pointers, local_bytes = appended_arguments(metadata, len(values), function.num_args)
            values += [None] * null_pointers + ([cl.LocalMemory(local_bytes)] if local_bytes else [])
            for position, value in enumerate(values):
                function.set_arg(position, value)
            group = group_size(metadata)
            cl.enqueue_nd_range_kernel(self._queue, function, (grid[0] * group, *grid[1:]), (group, 1, 1)).wait()
            result = np.empty(len(memory), np.uint8)
            cl.enqueue_copy(self._queue, result, cl.SVM(shared))
        except cl.Error as error:
            raise DeviceError(f"OpenCL error: {error}") from error
        return bytes(result.tobytes())


DEVICE = OpenCl
