"""The vendors, and which of them a device belongs to."""

import re
from collections.abc import Mapping
from typing import Any

from optrack.backends import amd, cpu, intel, intel_sim, nvidia
from optrack.backends.interface import Backend, Installation
from optrack.model.stack import Stack

#: Add at the end: stages, disassemblers and cache folders are taken in this order.
BACKENDS = (cpu.BACKEND, intel.BACKEND, nvidia.BACKEND, amd.BACKEND, intel_sim.BACKEND)
GPU_DEVICES = tuple(sorted({backend.device for backend in BACKENDS if backend.is_gpu}))
#: By the stage that each reads.
COMPILERS = {backend.compiler.stage: backend.compiler for backend in BACKENDS if backend.compiler}
#: An imported run may name any device, or none.
_UNKNOWN = Backend(device="", binary_suffix="bin")


def _makes(backend: Backend, device_name: str | None) -> bool:
    return bool(backend.model_names and re.search(backend.model_names, device_name or ""))


def backend_of(device: str | None, device_name: str | None = None, probe: Mapping[str, Any] | None = None) -> Backend:
    """Of vendors that share a device, the first, unless the probe or the model's name points at another."""
    first, *others = [backend for backend in BACKENDS if backend.device == device] or [_UNKNOWN]
    return next((b for b in others if (probe or {}).get(b.probe_flag or "") or _makes(b, device_name)), first)


def torch_device(device: str | None) -> str:
    """The name that a test has for a run's device."""
    return backend_of(device).simulates or device or "cpu"


def backend_building(stage: str) -> Backend:
    return next(backend for backend in BACKENDS if backend.compiler and backend.compiler.stage == stage)


def device_of(device_name: str) -> str | None:
    # A name that lists several adapters means the card, and not the Intel graphics in the processor beside it.
    return next((backend.device for backend in reversed(BACKENDS) if _makes(backend, device_name)), None)


def versions(backend: Backend, installation: Installation) -> Stack:
    # A lit suite on the CPU may well be IGC's own; an NVIDIA or AMD GPU never meets IGC.
    gpu = backend if backend.is_gpu or backend.simulates else intel.BACKEND
    return {**gpu.versions(installation), **cpu.BACKEND.versions(installation)}
