"""Chooses the device, and the masks that give each worker one GPU."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from optrack.backends import cpu
from optrack.backends.interface import Backend
from optrack.backends.tools import first_match
from optrack.backends.vendors import GPU_DEVICES, backend_of
from optrack.model.errors import InputError, NoVerdict
from optrack.model.launches import OPENCL, XPU_SIM


@dataclass(frozen=True)
class Device:
    kind: str
    name: str
    driver: str | None = None
    capabilities: Mapping[str, str] = field(default_factory=dict)
    #: For each GPU of this model, the variables that leave only it visible.
    masks: tuple[Mapping[str, str], ...] = ({},)
    #: Its place among the GPUs that the probe found.
    index: int = 0

    @property
    def backend(self) -> Backend:
        return backend_of(self.kind, self.name)


def check_device(text: str) -> str:
    if not re.fullmatch(rf"auto|cpu|{XPU_SIM}|({'|'.join(GPU_DEVICES)}|{OPENCL})(:[0-9]{{1,3}})?", text):
        *choices, last = "auto", "cpu", XPU_SIM, *(f"{device}[:N]" for device in (*GPU_DEVICES, OPENCL))
        raise InputError(f"Unknown device {text!r}. Choose {', '.join(choices)} or {last}.")
    return text


def _mask(backend: Backend, index: int, env: Mapping[str, str]) -> dict[str, str]:
    if backend.one_gpu:
        if (mask := backend.one_gpu(env, index)) is None:
            given = " and ".join(f"{name}={env[name]}" for name in backend.places if env.get(name))
            raise InputError(
                f"Cannot tell which GPU is {backend.device}:{index} under {given}. List the GPUs there by number."
            )
        return mask
    names = backend.masks
    name = next((name for name in names if env.get(name)), names[-1])
    # torch's index counts within a mask that is already set.
    return {name: env[name].split(",")[index].strip() if env.get(name) else str(index)}


def choose_device(wanted: str, probe: Mapping[str, Any], env: Mapping[str, str]) -> Device:
    kind, _, index = wanted.partition(":")
    gpus, built_for = probe["gpus"], probe["torch"] and probe["torch"]["built_for"]
    reason = f": {probe['gpu_error']}" if "gpu_error" in probe else ""
    backend = backend_of(built_for, probe=probe)
    if kind == "auto" and backend.never_falls_back and not gpus:
        name = built_for.upper()
        raise NoVerdict(
            f"This is an {name} build of torch, but it finds no {name}{reason}. --device cpu tests the CPU."
        )
    if kind == "cpu" or (kind == "auto" and not gpus):
        return Device("cpu", cpu.model_name())
    if kind == OPENCL and not gpus:
        raise InputError(f"There is no OpenCL device{reason}.")
    if kind == XPU_SIM:
        if "gpu_error" in probe:
            raise InputError(f"The simulated XPU does not work{reason}.")
        return Device(kind, gpus[0]["name"], gpus[0]["driver"], gpus[0]["capabilities"])
    if not gpus:
        why = (
            f"torch finds none{reason}" if built_for == kind else f"the Python under test has no torch built for {kind}"
        )
        raise InputError(f"There is no {kind} device: {why}.")
    if int(index or 0) >= len(gpus):
        raise InputError(f"There is no {wanted}: the devices are 0 to {len(gpus) - 1}.")
    chosen = gpus[int(index or 0)]
    if kind == OPENCL:
        return Device(kind, chosen["name"], chosen["driver"], index=int(index or 0))
    indices = [int(index)] if index else [n for n, gpu in enumerate(gpus) if gpu["name"] == chosen["name"]]
    masks = tuple(_mask(backend, n, env) for n in indices) if len(gpus) > 1 else ({},)
    driver = chosen["driver"] or (first_match(*backend.driver_file) if backend.driver_file else None)
    return Device(built_for, chosen["name"], driver, chosen["capabilities"], masks, indices[0])
