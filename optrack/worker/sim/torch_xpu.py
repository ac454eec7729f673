"""Makes a torch that was built without XPU believe in one Intel GPU. shim.cpp is the other half."""

from __future__ import annotations

import ctypes
import fcntl
import hashlib
import math
import os
import runpy
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..channel import Refusal
from . import settings
from .triton_driver import MILLISECONDS

_SOURCE = Path(__file__).with_name("shim.cpp")
#: The oneAPI that torch 2.13 for XPU is built with.
_ONEAPI = "20250302"


def _unfit(version: str, why: str) -> Refusal:
    return Refusal(
        f"The simulated XPU does not fit torch {version}: {why}\n"
        "It is known to fit torch 2.13 and 2.14, built for the CPU or for CUDA. Name such a Python with --python."
    )


def _built_shim(torch_folder: Path, version: str) -> Path:
    """It takes some ten seconds, once for each build of torch."""
    libraries = torch_folder / "lib"
    states = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in libraries.glob("lib[ct]*.so")]
    key = hashlib.sha256(_SOURCE.read_bytes() + repr((torch_folder, sorted(states))).encode()).hexdigest()[:16]
    shim = Path(settings()["cache"], f"{key}.so")
    shim.parent.mkdir(parents=True, exist_ok=True)
    # A run's workers all get here at once.
    with open(shim.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shim.exists():
            options = ["-std=c++20", "-shared", "-fPIC", f"-I{torch_folder}/include", f"-L{libraries}"]
            linked = [f"-Wl,-rpath,{libraries}", "-Wl,--no-as-needed", "-lc10", "-ltorch_cpu"]
            command = [settings()["compiler"], str(_SOURCE), *options, *linked, "-o", f"{shim}.new"]
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
            if done.returncode:
                said = next((line for line in done.stderr.splitlines() if "error" in line), done.stderr[-500:])
                raise _unfit(version, f"{settings()['compiler']} could not build its C++ part. {said}")
            os.replace(f"{shim}.new", shim)
    return shim


def _returning(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


def _add_device(torch: Any) -> None:
    properties, generator = settings()["properties"], torch.default_generator

    class Stream(torch.Stream):  # type: ignore[misc]
        sycl_queue = 0

        def __new__(cls, *_: Any, **__: Any) -> Any:
            return super().__new__(cls, device="xpu")

    class Event(torch.Event):  # type: ignore[misc]
        def __new__(cls, *_: Any, **__: Any) -> Any:
            return super().__new__(cls, device="xpu")

        def record(self, stream: Any = None) -> None:
            self.at = time.perf_counter()

        def elapsed_time(self, end: Any) -> float:
            return float(1000 * (end.at - self.at))

    answers = {
        **dict.fromkeys(["_is_compiled", "is_available", "is_initialized", "is_bf16_supported"], True),
        **dict.fromkeys(["_is_in_bad_fork", "is_tf32_supported", "is_current_stream_capturing"], False),
        **dict.fromkeys(["current_device", "_exchange_device", "_maybe_exchange_device"], 0),
        **dict.fromkeys(["memory_allocated", "max_memory_allocated", "memory_reserved", "max_memory_reserved"], 0),
        **dict.fromkeys(["_lazy_init", "init", "set_device", "synchronize", "set_stream", "_set_stream_by_id"]),
        **dict.fromkeys(["empty_cache", "reset_peak_memory_stats", "reset_accumulated_memory_stats"]),
        "device_count": 1,
        "memory_stats": {},
        "mem_get_info": (properties["total_memory"],) * 2,
        "get_device_properties": SimpleNamespace(**properties),
        "get_device_name": properties["name"],
        "get_device_capability": properties,
        "get_arch_list": [properties["arch"]],
    }
    members = {
        **{name: _returning(value) for name, value in answers.items()},
        "Stream": Stream,
        "Event": Event,
        "current_stream": lambda device=None: Stream(),
        # The device draws from the CPU's generator.
        "default_generators": (generator,),
        "manual_seed": lambda seed: generator.manual_seed(int(seed)),
        "manual_seed_all": lambda seed: generator.manual_seed(int(seed)),
        "initial_seed": lambda: generator.initial_seed(),
        "get_rng_state": lambda device=None: generator.get_state(),
        "get_rng_state_all": lambda: [generator.get_state()],
        "set_rng_state": lambda state, device=None: generator.set_state(state),
        "set_rng_state_all": lambda states: generator.set_state(*states),
    }
    vars(torch.xpu).update(members)
    vars(torch.version).update(xpu=_ONEAPI, cuda=None, hip=None)
    torch.cuda._is_compiled, torch._C._has_cuda = _returning(False), False
    torch._C._xpu_getCurrentRawStream = _returning(0)
    torch._C._dynamo.guards._empty_strided_xpu = lambda size, stride, dtype: torch.empty_strided(
        size, stride, dtype=dtype, device="xpu"
    )


def _add_attention(torch: Any) -> None:
    """Its choice of a fused kernel is compiled out of this torch, so the device takes the plain formula."""
    op, composite = torch.ops.aten.scaled_dot_product_attention.default, torch._C.DispatchKey.CompositeImplicitAutograd

    def attention(query: Any, key: Any, value: Any, attn_mask: Any = None, *args: Any, **kwargs: Any) -> Any:
        if not query.is_xpu:
            return op._op_dk(composite, query, key, value, attn_mask, *args, **kwargs)
        if attn_mask is not None and attn_mask.dtype == torch.bool:
            attn_mask = torch.where(attn_mask, 0.0, -math.inf).to(query.dtype)
        return torch.ops.aten._scaled_dot_product_attention_math(query, key, value, attn_mask, *args, **kwargs)[0]

    torch.library.impl(op.name(), ("XPU", "AutogradXPU"), attention)
    # Tracing calls the composite kernel directly.
    op.py_impl(composite)(attention)


def import_torch(torch: Any, run: Callable[[], None]) -> None:
    folder = Path(torch.__file__).parent
    facts = runpy.run_path(str(folder / "version.py"))
    version = facts["__version__"]
    if facts.get("xpu") or "xpu" in version:
        raise _unfit(version, "it is built for a real XPU, whose place the simulation would take.")
    try:
        # Before torch, which looks for its XPU only once.
        shim = ctypes.CDLL(str(_built_shim(folder, version)))
    except OSError as error:
        raise _unfit(version, f"its C++ part cannot be built or loaded ({error}).") from error
    # Or Inductor would ask for IGC's machine code, which only a GPU runs.
    os.environ["TORCHINDUCTOR_XPU_KERNEL_FORMAT"] = "spv"
    # A program would otherwise prefer a real GPU, which this torch can no longer use.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    run()
    shim.register_kernels()
    try:
        _add_device(torch)
        _add_attention(torch)
    except (AttributeError, TypeError) as error:
        raise _unfit(version, f"{error}.") from error


def import_benchmarking(module: Any, run: Callable[[], None]) -> None:
    run()
    # IGC builds every candidate. The OpenCL runtime, which can take minutes over a large one, gets only the winner.
    module.benchmarker.benchmark_gpu = _returning(MILLISECONDS)
