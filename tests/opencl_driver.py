"""A driver for Intel's Triton that runs its SPIR-V on the OpenCL CPU runtime, for the suites that tests record.

With no GPU, this is all that stands in: Triton compiles, its launcher is called, and the kernel really runs.
"""

import ctypes
import struct
import types

import triton
from sample_kernels import target

from optrack.worker.replay.opencl import OpenCl

TARGET, DEVICE = target(), OpenCl()


class Launcher:
    def __init__(self, source, metadata):
        self.types, self.metadata = list(source.signature.values()), metadata._asdict()

    def __call__(self, x, y, z, stream, function, packed, described, enter, leave, *values):
        memory, places, arguments = bytearray(), {}, []
        for kind, value in zip(self.types, values, strict=True):
            if kind.startswith("*"):
                storage = value.untyped_storage()
                start, size = storage.data_ptr(), storage.nbytes()
                if start not in places:
                    places[start] = len(memory), size
                    memory += ctypes.string_at(start, size) + bytes(-size % 128)
                arguments.append(places[start][0] + value.data_ptr() - start)
            elif kind != "constexpr":
                arguments.append(struct.pack({"i32": "i", "fp32": "f"}[kind], value))
        DEVICE.write(base := DEVICE.allocate(len(memory)), memory)
        arguments = [each if isinstance(each, bytes) else base + each for each in arguments]
        DEVICE.launch(DEVICE.load(*function, self.metadata), (x, y, z), arguments)
        memory = bytes(DEVICE.read(base, len(memory)))
        DEVICE.free(base)
        for start, (at, size) in places.items():
            ctypes.memmove(start, memory[at : at + size], size)


triton.runtime.driver.set_active(
    types.SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: TARGET,
        launcher_cls=Launcher,
        utils=types.SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 1 << 16},
            load_binary=lambda name, code, *_: (name, (name, code), 0, 0),
        ),
    )
)
