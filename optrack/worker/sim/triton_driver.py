"""A driver for Intel's Triton that launches its SPIR-V on the CPU."""

from __future__ import annotations

import functools
import os
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from ..channel import Refusal
from ..hooks import wrap
from . import notes, settings

#: Triton's launcher passes a 16-bit float as a 32-bit one.
_SCALARS = {
    **{"i1": "b", "i8": "b", "i16": "h", "i32": "i", "i64": "q", "u1": "B", "u8": "B", "u16": "H", "u32": "I"},
    **{"u64": "Q", "fp16": "f", "bf16": "f", "fp32": "f", "f32": "f", "fp64": "d"},
}
_SPIRV_MAGIC = b"\x03\x02\x23\x07"
#: What a benchmark is told. A time on the CPU says nothing of a GPU, so the first candidate always wins.
MILLISECONDS = 1.0


@functools.cache
def _device() -> Any:
    from .device import Simulated

    return Simulated()


def _lacking(what: str) -> Exception:
    notes.lack(what)
    return NotImplementedError(what)


def _address(value: Any) -> int:
    if value is None or isinstance(value, int):
        return value or 0
    if getattr(getattr(value, "device", None), "type", "xpu") != "xpu":
        raise ValueError("Pointer argument doesn't reference XPU device memory (cpu tensor?)")
    return int(value.data_ptr())


def _arguments(kinds: Sequence[Any], values: Sequence[Any]) -> Iterator[int | bytes]:
    if len(kinds) != len(values):
        raise TypeError(f"The kernel takes {len(kinds)} arguments, and was given {len(values)}.")
    for kind, value in zip(kinds, values):
        if isinstance(kind, tuple):
            yield from _arguments(kind, value)
        elif kind.startswith("*"):
            yield _address(value)
        elif kind in _SCALARS:
            # Native, so that a float that is too large becomes infinite, as it does in C.
            yield struct.pack(_SCALARS[kind], value)
        elif kind != "constexpr":
            raise _lacking(f"a kernel has an argument of the type {kind}")


class _Function:
    """A kernel that Triton has loaded."""

    def __init__(self, name: str, code: bytes) -> None:
        self.name, self.code, self.built = name, code, None


class _Launcher:
    def __init__(self, source: Any, metadata: Any) -> None:
        self._kinds, self._metadata = list(source.signature.values()), metadata._asdict()

    def __call__(self, x: int, y: int, z: int, stream: Any, function: _Function, *rest: Any) -> None:
        _packed, described, on_entry, on_exit, *values = rest
        if not function.code.startswith(_SPIRV_MAGIC):
            raise _lacking(f"Triton was asked for the machine code of {function.name}, which only a GPU runs")
        # It may have been loaded in an earlier case.
        notes.kernel(function.code, self._metadata)
        arguments = list(_arguments(self._kinds, values))
        function.built = function.built or _device().load(function.name, function.code, self._metadata)
        if on_entry:
            on_entry(described)
        if x * y * z:
            # This runtime shares all the memory of its process.
            _device().launch(function.built, (x, y, z), arguments)
        if on_exit:
            on_exit(described)


def _load(original: Callable[[Any], None], kernel: Any) -> None:
    if kernel.module is None and kernel.kernel.startswith(_SPIRV_MAGIC):
        notes.kernel(kernel.kernel, kernel.metadata._asdict())
    original(kernel)


def _benchmark(call: Callable[[], Any], *_: Any, quantiles: Sequence[float] | None = None, **__: Any) -> Any:
    call()
    return [MILLISECONDS] * len(quantiles) if quantiles and len(quantiles) > 1 else MILLISECONDS


def _utilities(triton: Any) -> Any:
    properties = settings()["properties"]
    described = {
        "max_shared_mem": properties["local_mem_size"],
        "multiprocessor_count": properties["gpu_subslice_count"],
        "sm_clock_rate": 0,
        "mem_clock_rate": properties["memory_clock_rate"],
        "mem_bus_width": properties["memory_bus_width"],
        "max_work_group_size": properties["max_work_group_size"],
        "sub_group_sizes": properties["sub_group_sizes"],
    }
    # After the registers and the spills, later Tritons also ask for the most threads.
    asks_for_threads = "n_max_threads" in triton.compiler.CompiledKernel._init_handles.__code__.co_names
    limits = (0, 0, *[properties["max_work_group_size"]] * asks_for_threads)
    return SimpleNamespace(
        get_current_device=lambda: 0,
        get_device_properties=lambda device: described,
        load_binary=lambda name, code, *_: (name, _Function(name, code), *limits),
        unload_module=lambda module: None,
        wait=lambda: None,
    )


def import_triton(triton: Any, run: Callable[[], None]) -> None:
    try:
        run()
    except ImportError as error:
        raise Refusal(
            f"{sys.executable} cannot import Intel's Triton from {os.path.dirname(triton.__file__)}: {error}\n"
            "One that optrack has fetched fits only the version of Python that optrack itself runs in."
        ) from error
    intel, properties = triton.backends.backends["intel"], settings()["properties"]
    target = triton.backends.compiler.GPUTarget("xpu", properties, 32)
    # The backend builds a helper against SYCL only to name the architecture.
    helper = SimpleNamespace(parse_device_arch=lambda _: properties["arch"])
    intel.compiler.__init__.__globals__["compile_module_from_src"] = lambda *_, **__: helper
    # Or it would ask the ocloc on PATH, and the SPIR-V would depend on which that is.
    getattr(intel.compiler, "device_props", {})[properties["arch"]] = {}
    members = {
        "__init__": lambda driver: None,
        "launcher_cls": _Launcher,
        "utils": _utilities(triton),
        "get_current_target": lambda driver: target,
        "get_current_stream": lambda driver, device=None: 0,
        "get_benchmarker": lambda driver: _benchmark,
    }
    wrap(triton.compiler.CompiledKernel, "_init_handles", _load)
    triton.runtime.driver.set_active(type("SimulatedDriver", (intel.driver,), members)())
