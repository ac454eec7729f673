"""The simulated XPU, which is the OpenCL runtime for CPUs under another name. That runtime is not under test."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import pyopencl as cl

from ..replay.device import Argument, BuildError, Unsupported, appended_arguments, group_size
from ..replay.opencl import OpenCl
from . import notes, settings


class Simulated(OpenCl):
    def __init__(self, index: int = 0) -> None:
        super().__init__(index)
        self.name = settings()["properties"]["name"]
        self._launching = threading.Lock()

    def load(self, name: str, code: bytes, metadata: Mapping[str, Any]) -> Any:
        try:
            with notes.building(name):
                return super().load(name, code, metadata)
        except (BuildError, Unsupported) as error:
            uses_matrix_unit = b"matrix_mad" in code or b"MatrixMultiplyAccumulate" in code
            why = "it uses the matrix unit" if uses_matrix_unit else " ".join(str(error).split())[:300].rstrip(".")
            notes.lack(said := f"the OpenCL runtime for CPUs cannot build {name} ({why})")
            raise Unsupported(said) from error

    def launch_in_place(self, kernel: Any, grid: Sequence[int], arguments: Sequence[Argument]) -> None:
        """A pointer is an address here. This runtime shares all the memory of its process."""
        function, metadata, _program = kernel
        null_pointers, local_bytes = appended_arguments(metadata, len(arguments), function.num_args)
        values = [each if isinstance(each, bytes) else _pointer(each) for each in (*arguments, *[0] * null_pointers)]
        group = group_size(metadata)
        with self._launching:
            for position, value in enumerate(values + ([cl.LocalMemory(local_bytes)] if local_bytes else [])):
                function.set_arg(position, value)
            cl.enqueue_nd_range_kernel(self._queue, function, (grid[0] * group, *grid[1:]), (group, 1, 1)).wait()


def _pointer(address: int) -> Any:
    return cl.SVM(memoryview((ctypes.c_char * 1).from_address(address))) if address else None


DEVICE = Simulated
